"""What `rmsproof.watch` adds to a step, as a multiple of the optimizer's own unfused step.

Run: python benchmarks/watch_speed.py

Spells with and without the watch alternate, so that both meet the same state of the allocator and the
machine. Each time is the lower quartile: glibc now and then returns the step's temporaries to the
system, and faulting them in again takes several times as long as the step.
"""

import statistics
import time

import torch
from torch import bfloat16, float16, float32, float64, nn
from torch.optim import Adagrad, RMSprop

import rmsproof

MOMENTUM = {"momentum": 0.9}
EVERYTHING = {"momentum": 0.9, "centered": True, "weight_decay": 1e-4}
SIZES = [(1, 100), (20, 1_000), (20, 20_000), (10, 100_000), (1, 10**6), (1, 4 * 10**6), (4, 10**7)]
OPTIMIZERS = [
    (RMSprop, {}, float32),
    (Adagrad, {}, float32),
    (RMSprop, MOMENTUM, float32),
    (RMSprop, EVERYTHING, float32),
    (RMSprop, {}, float64),
    (RMSprop, {}, bfloat16),
    (RMSprop, {"eps": 1e-3}, float16),
]


def tensors(count, size, dtype):
    """Weights of a usual size, whose gradients take turns."""
    parameters = [(0.05 * torch.randn(size)).to(dtype) for _ in range(count)]
    grads = [[torch.randn_like(p) for p in parameters] for _ in range(2)]

    def backward():
        grads.reverse()
        for p, g in zip(parameters, grads[0], strict=True):
            p.grad = g

    return parameters, backward


def network(dtype):
    """A transformer of 3.2 million parameters, with a forward and a backward pass between steps."""
    layers = (nn.TransformerEncoderLayer(256, 4, 1024, dropout=0) for _ in range(4))
    model = nn.Sequential(*layers).to(dtype)

    def backward():
        model.zero_grad()
        inputs = torch.randn(4, 2, 256).to(dtype)
        (model(inputs) - inputs.flip(0)).square().mean().backward()

    return list(model.parameters()), backward


def spell(optimizer, backward):
    times = []
    while len(times) < 6 or (sum(times) < 0.1 and len(times) < 30):
        backward()
        start = time.perf_counter()
        optimizer.step()
        times.append(time.perf_counter() - start)
    return times[2:]


def cell(kind, settings, parameters, backward):
    optimizer, plain, watched = kind(parameters, lr=1e-3, foreach=False, **settings), [], []
    for _ in range(5):
        plain += spell(optimizer, backward)
        with rmsproof.watch(optimizer) as watch:
            watched += spell(optimizer, backward)
        assert not watch.report.violations and watch.report.updates
    plain, watched = (statistics.quantiles(times)[0] for times in (plain, watched))
    return f"{watched / plain - 1:.1f}× ({1e3 * plain:.3g})"


def main():
    print("Each cell is what the watch adds: a multiple of the step (whose milliseconds follow).\n")
    heads = ["optimizer", *(f"{count} × {size:,}" for count, size in SIZES), "transformer"]
    print(f"| {' | '.join(heads)} |\n| --- |" + " ---: |" * (len(heads) - 1))
    for kind, settings, dtype in OPTIMIZERS:
        torch.manual_seed(0)
        cells = [cell(kind, settings, *tensors(*size, dtype)) for size in SIZES]
        cells.append(cell(kind, settings, *network(dtype)))
        name = [
            kind.__name__,
            str(dtype).removeprefix("torch."),
            *(s for s in settings if s != "eps"),
        ]
        print(f"| {', '.join(name)} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
