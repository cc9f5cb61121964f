"""A program for `--exec`: the two rules in float64, and a choice of ways to misbehave.

It runs each Python statement of its command line where the option's name says.
"""

import argparse
import json
import math
import sys


def run(algorithm, tensor):
    x, r = [tensor["x"]], [tensor.get("accumulator", [0.0] * len(tensor["x"]))]
    rho = tensor.get("rho")
    keep, weight = (rho, 1 - rho) if algorithm == "rmsprop" else (1, 1)
    for lr, grads in zip(tensor["lr"], tensor["grads"], strict=False):
        r.append([keep * v + weight * g * g for v, g in zip(r[-1], grads, strict=True)])
        divisors = [divisor(v, tensor["eps"]) for v in r[-1]]
        x.append([v - lr * g / d for v, g, d in zip(x[-1], grads, divisors, strict=True)])
    return {"x": x, "accumulator": r[1:]}


def divisor(r, eps):
    return math.sqrt(r) + eps


def line(message):
    text = json.dumps(message)
    for word in ("NaN", "Infinity"):
        text = text.replace(word, f'"{word}"').replace(f'-"{word}"', f'"-{word}"')
    return text


def answer_to(request):
    tensors = [run(request["algorithm"], tensor) for tensor in request["tensors"]]
    return {"id": request["id"], "tensors": tensors}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for hook in ("--greeting", "--answering", "--triggered"):
        parser.add_argument(hook, default="")
    hooks = parser.parse_args()
    can = {"dtypes": ["float64"], "features": ["schedule", "accumulator"]}
    greeting = {"protocol": 1, "algorithms": {"rmsprop": can, "adagrad": can}}
    hello = json.loads(sys.stdin.readline())
    exec(f"import os, time\n{hooks.greeting}")
    print(line(greeting), flush=True)
    for request in map(json.loads, sys.stdin):
        answer = answer_to(request)
        out = answer["tensors"][0]
        exec(hooks.answering)
        if request["tensors"][0]["x"][0] == 7:
            exec(hooks.triggered)
        print(line(answer), flush=True)
