"""AdaGrad in float64, as a program that speaks version 1 of the `--exec` protocol."""

import json
import math
import sys


def answer(request):
    (tensor,) = request["tensors"]
    if tensor.get("start"):
        return {"id": request["id"], "error": "only a start of 0 is supported"}
    x, total = [tensor["x"]], tensor.get("accumulator", [0.0] * len(tensor["x"]))
    for lr, grads in zip(tensor["lr"], tensor["grads"], strict=False):
        total = [r + g * g for r, g in zip(total, grads, strict=True)]
        steps = [lr * g / (math.sqrt(r) + tensor["eps"]) for r, g in zip(total, grads, strict=True)]
        x.append([v - step for v, step in zip(x[-1], steps, strict=True)])
    return {"id": request["id"], "tensors": [{"x": x}]}


if __name__ == "__main__":
    assert json.loads(input()) == {"protocol": 1, "arguments": {}}
    can = {"dtypes": ["float64"], "features": ["schedule", "accumulator", "start"]}
    print(json.dumps({"protocol": 1, "algorithms": {"adagrad": can}}), flush=True)
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line))), flush=True)
