"""What `rmsproof.watch` adds to a step, as a multiple of the optimizer's own unfused step.

Run: python benchmarks/watch_speed.py
"""

import statistics
import time

import torch
from torch.optim import Adagrad, RMSprop

import rmsproof

RUNS = [
    # the optimizer, its settings, the format, and how many tensors of what size
    (RMSprop, {}, torch.float32, 1, 100),
    (RMSprop, {}, torch.float32, 20, 1_000),
    (RMSprop, {}, torch.float32, 10, 100_000),
    (RMSprop, {}, torch.float32, 1, 4_000_000),
    (RMSprop, {}, torch.float32, 20, 20_000),
    (RMSprop, {}, torch.float32, 1, 1_000_000),
    (Adagrad, {}, torch.float32, 1, 1_000_000),
    (Adagrad, {}, torch.float32, 1, 4_000_000),
    (RMSprop, {"momentum": 0.9}, torch.float32, 1, 4_000_000),
    (RMSprop, {"momentum": 0.9}, torch.float32, 1, 1_000_000),
    (RMSprop, {}, torch.float64, 1, 1_000_000),
    (RMSprop, {}, torch.bfloat16, 1, 1_000_000),
]


def step_time(optimizer):
    times = []
    while len(times) < 9 or (sum(times) < 0.5 and len(times) < 300):
        start = time.perf_counter()
        optimizer.step()
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:])


def main():
    print("| optimizer | tensors | step | with watch | added |\n| --- |" + " ---: |" * 4)
    for kind, settings, dtype, count, size in RUNS:
        torch.manual_seed(0)
        parameters = [torch.randn(size, dtype=dtype) for _ in range(count)]
        for p in parameters:
            p.grad = torch.randn_like(p)
        optimizer = kind(parameters, foreach=False, **settings)
        plain = step_time(optimizer)
        with rmsproof.watch(optimizer) as watch:
            watched = step_time(optimizer)
        assert watch.report.passed
        name = ", ".join([kind.__name__, str(dtype).removeprefix("torch."), *settings])
        times = f"{1e3 * plain:.3g} ms | {1e3 * watched:.3g} ms | {watched / plain - 1:.1f}×"
        print(f"| {name} | {count} × {size:,} | {times} |")


if __name__ == "__main__":
    main()
