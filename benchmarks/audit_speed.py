"""`rmsproof.audit` beside a float64 replay in torch, compared with `assert_close` at each step.

Run: python benchmarks/audit_speed.py
"""

import time

import torch

import rmsproof

RUNS = [
    # rounds, parameters, format, the size of x, and torch's settings beyond its defaults
    (10, 1_000, torch.float32, 1, {}),
    (10, 400_000, torch.float32, 1, {}),
    (10, 4_000_000, torch.float32, 1, {}),
    (10, 4_000_000, torch.float32, 0.02, {}),
    (1_000, 40_000, torch.float32, 1, {}),
    (10_000, 100, torch.float32, 1, {}),
    (10, 1_000_000, torch.float32, 1, {"momentum": 0.9}),
    (10, 1_000_000, torch.float64, 1, {}),
    (10, 1_000_000, torch.bfloat16, 0.02, {}),
]


def record(rounds, size, dtype, scale, settings):
    torch.manual_seed(0)
    p, grads = (scale * torch.randn(size)).to(dtype), torch.randn(rounds, size).to(dtype)
    optimizer, x = torch.optim.RMSprop([p], **settings), [p.clone()]
    for p.grad in grads:
        optimizer.step()
        x.append(p.clone())
    return torch.stack(x), grads


def replay(x, grads, settings):
    p = x[0].to(torch.float64, copy=True)
    optimizer = torch.optim.RMSprop([p], **settings)
    tolerance = 0.1 if x.dtype == torch.bfloat16 else 1e-3  # loose enough for these runs to pass
    for after, g in zip(x[1:], grads, strict=True):
        p.grad = g.double()
        optimizer.step()
        torch.testing.assert_close(after, p.to(x.dtype), rtol=tolerance, atol=tolerance)


def audit(x, grads, settings):
    assert rmsproof.audit(x, grads, lr=0.01, rho=0.99, eps=1e-8, **settings).passed


def seconds(way, *arguments):
    """The best of several runs, after one to warm up."""
    way(*arguments)
    times = []
    while len(times) < 3 or (sum(times) < 1 and len(times) < 30):
        start = time.perf_counter()
        way(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def main():
    print(f"Millions of updates a second, on {torch.get_num_threads()} threads.\n")
    print("| run | T | d | audit | replay | ratio |\n| --- |" + " ---: |" * 5)
    for rounds, size, dtype, scale, settings in RUNS:
        x, grads = record(rounds, size, dtype, scale, settings)
        ours, theirs = (
            grads.numel() / seconds(w, x, grads, settings) / 1e6 for w in (audit, replay)
        )
        name = ", ".join([str(dtype).removeprefix("torch."), f"x about {scale}", *settings])
        print(
            f"| {name} | {rounds:,} | {size:,} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.1f}× |"
        )


if __name__ == "__main__":
    main()
