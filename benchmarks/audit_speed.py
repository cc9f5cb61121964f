"""`rmsproof.audit` beside a float64 replay in torch, compared with `assert_close` at each step.

Run: python benchmarks/audit_speed.py
"""

import time

import torch
from torch import bfloat16, float16, float32, float64

import rmsproof

RUNS = [
    # rounds, parameters, format, the size of x, and torch's settings beyond its defaults
    (10, 1_000, float32, 1, {}),
    (10, 4_000_000, float32, 1, {}),
    (10, 4_000_000, float32, 0.02, {}),
    (10, 1_000_000, float32, 1, {"momentum": 0.9}),
    (10, 1_000_000, float64, 1, {}),
    (10, 1_000_000, bfloat16, 0.02, {}),
    (10, 1_000_000, float16, 0.02, {"eps": 1e-3}),
    (10, 1_000_000, float32, 1, {"betas": (0.9, 0.999)}),
    (600, 40_000, float32, 1, {"momentum": 0.9, "weight_decay": 0.01}),
    (1_000, 40_000, float32, 1, {}),
    (3_000, 1_000, float32, 1, {}),
]


def optimizer_of(p, settings):
    kind = torch.optim.Adam if "betas" in settings else torch.optim.RMSprop
    return kind([p], lr=0.01, **settings)


def record(rounds, size, dtype, scale, settings):
    torch.manual_seed(0)
    p, grads = (scale * torch.randn(size)).to(dtype), torch.randn(rounds, size).to(dtype)
    optimizer, x = optimizer_of(p, settings), [p.clone()]
    for p.grad in grads:
        optimizer.step()
        x.append(p.clone())
    return torch.stack(x), grads


def replay(x, grads, settings):
    p = x[0].to(float64, copy=True)
    optimizer = optimizer_of(p, settings)
    tolerance = 0.1 if x.dtype.itemsize == 2 else 1e-3  # loose enough for these runs to pass
    for after, g in zip(x[1:], grads, strict=True):
        p.grad = g.double()
        optimizer.step()
        torch.testing.assert_close(after, p.to(x.dtype), rtol=tolerance, atol=tolerance)


def audit(x, grads, settings):
    rule = {"algorithm": "adam"} if "betas" in settings else {"rho": 0.99}
    assert rmsproof.audit(x, grads, **{"lr": 0.01, "eps": 1e-8} | rule | settings).passed


def seconds(way, *arguments):
    """On the clock and of the CPUs: each the best of several runs, after one to warm up."""
    way(*arguments)
    wall, cpu = [], []
    while len(wall) < 3 or (sum(wall) < 1 and len(wall) < 30):
        start = time.perf_counter(), time.process_time()
        way(*arguments)
        wall.append(time.perf_counter() - start[0])
        cpu.append(time.process_time() - start[1])
    return min(wall), min(cpu)


def main():
    print(f"Millions of updates a second, on {torch.get_num_threads()} threads.\n")
    print("| run | T | d | audit | replay | ratio | in CPU time |\n| --- |" + " ---: |" * 6)
    for rounds, size, dtype, scale, settings in RUNS:
        x, grads = record(rounds, size, dtype, scale, settings)
        ours, theirs = (seconds(way, x, grads, settings) for way in (audit, replay))
        name = [str(dtype).removeprefix("torch."), f"x about {scale}"]
        cells = [
            ", ".join(name + [s.replace("betas", "Adam") for s in settings if s != "eps"]),
            f"{rounds:,}",
            f"{size:,}",
        ]
        cells += (f"{grads.numel() / wall / 1e6:,.0f}" for wall, _ in (ours, theirs))
        cells += (f"{slow / fast:.1f}×" for fast, slow in zip(ours, theirs, strict=True))
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
