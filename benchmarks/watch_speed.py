"""What `rmsproof.watch` adds to a whole training iteration: forward, backward and step.

Run: python benchmarks/watch_speed.py

The watch does all its work inside `step`, so its cost is the difference between the steps of two
optimizers that take turns, one of them watched. Times are medians, after iterations to warm up.
"""

import statistics
import time

import torch
from torch import bfloat16, float16, float32, float64, nn
from torch.optim import Adagrad, RMSprop

import rmsproof

TOKENS, WIDTH = (128, 8), 256
WARM_UP, ITERATIONS = 2, 7
PATIENCE = 8  # seconds for one optimizer's passes, which in float16 are very slow on most CPUs
OPTIMIZERS = [
    (RMSprop, {}, float32),
    (Adagrad, {}, float32),
    (RMSprop, {"momentum": 0.9}, float32),
    (RMSprop, {"momentum": 0.9, "centered": True, "weight_decay": 1e-4}, float32),
    (RMSprop, {}, float64),
    (RMSprop, {}, bfloat16),
    (RMSprop, {"eps": 1e-3}, float16),
]


def timed(work):
    """Seconds on the clock, and of the CPUs."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def measure(kind, settings, dtype):
    """On a transformer of 3.2 million parameters: its passes, its step, and a watched step."""
    torch.manual_seed(0)
    layers = (nn.TransformerEncoderLayer(WIDTH, 4, 1024, dropout=0) for _ in range(4))
    model = nn.Sequential(*layers).to(dtype)
    plain, watched = (kind(model.parameters(), lr=1e-4, **settings) for _ in range(2))

    def passes():
        model.zero_grad()
        inputs = torch.randn(*TOKENS, WIDTH).to(dtype)
        (model(inputs) - inputs.flip(0)).square().mean().backward()

    times = {passes: [], plain.step: [], watched.step: []}
    with rmsproof.watch(watched) as watch:
        for step in [plain.step, watched.step] * (WARM_UP + ITERATIONS):
            if sum(wall for wall, _ in times[passes]) < PATIENCE:  # else the gradients stay
                times[passes].append(timed(passes))
            times[step].append(timed(step))
    assert watch.report.updates and not watch.report.violations, watch.report
    medians = [map(statistics.median, zip(*t[-ITERATIONS:], strict=True)) for t in times.values()]
    return list(zip(*medians, strict=True))


def main():
    print(f"A batch of {TOKENS[0] * TOKENS[1]:,} tokens, on {torch.get_num_threads()} threads.\n")
    print("| optimizer | iteration | watch | added | in CPU time |\n| --- |" + " ---: |" * 4)
    for kind, settings, dtype in OPTIMIZERS:
        clocks = measure(kind, settings, dtype)
        costs = [(passes + step, watched - step) for passes, step, watched in clocks]
        name = [kind.__name__, str(dtype).removeprefix("torch.")]
        cells = [", ".join(name + [s for s in settings if s != "eps"])]
        cells += (f"{1e3 * seconds:,.0f} ms" for seconds in costs[0])
        cells += (f"{added / iteration:.1%}" for iteration, added in costs)
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
