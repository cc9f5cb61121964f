"""Time and memory of `rmsproof audit` on traces of up to 4 GB in $TMPDIR. For Linux.

Run: python benchmarks/audit_memory.py
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap

# Wide and then long and thin, each at two sizes.
SHAPES = [(10, 5_000_000), (10, 50_000_000), (1_000_000, 8), (10_000_000, 8)]
PERIOD = 1000  # of a long run: with ρ = ½ the accumulator has forgotten its start long before


def write(folder, rounds, size):
    """A real run on a block of coordinates and one period of gradients, repeated to fill the trace."""
    rng, one = np.random.default_rng(0), np.float32
    height, width = min(rounds, PERIOD), min(size, 1_000_000)
    grads = rng.standard_normal((height, width), one)
    if rounds > PERIOD:
        grads[height // 2 :] = -grads[: height // 2]  # so that x stays near its start
    files = [
        open_memmap(folder / f"{name}.npy", "w+", one, (rows, size))
        for name, rows in (("x", rounds + 1), ("grads", rounds))
    ]
    x, all_grads = (file.reshape(len(file), -1, width) for file in files)
    x[0], r = rng.standard_normal(width, one), np.zeros(width, one)
    steps = np.empty_like(grads)
    for t in range(0, rounds, height):
        for i, g in enumerate(grads if t <= height else ()):
            r = (r + g * g) / 2
            steps[i] = one(0.01) * g / (np.sqrt(r) + one(1e-8))
        x[t : t + height + 1] = np.subtract.accumulate(np.vstack([x[t, :1], steps]))[:, None]
        all_grads[t : t + height] = grads[:, None]
    for file in files:
        file.flush()
    return sum(file.nbytes for file in files)


def measure(folder):
    """Seconds, and the peak of the memory that is not mapped from a file."""
    settings = ["--lr", "0.01", "--rho", "0.5", "--eps", "1e-8"]
    start, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "rmsproof", "audit", folder, *settings]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *(1024 * int(n) for n in re.findall(r"RssAnon:\s*(\d+)", status))])
            time.sleep(0.01)
    assert process.returncode == 0
    return time.perf_counter() - start, peak


def main():
    print("| T | d | trace | whole process | memory beyond mapped pages |\n|" + " ---: |" * 5)
    for rounds, size in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            stored = write(Path(folder), rounds, size)
            seconds, peak = measure(folder)
        print(
            f"| {rounds:,} | {size:,} | {stored / 1e9:.2f} GB | {seconds:.2f} s | {peak / 1e6:.0f} MB |"
        )


if __name__ == "__main__":
    main()
