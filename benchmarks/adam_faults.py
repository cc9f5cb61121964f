"""Faults planted in an independent Adam: how many each test catches, and how many are named.

Usage: python benchmarks/adam_faults.py
"""

from collections import Counter

import beside_tests  # noqa: F401
import numpy as np

import rmsproof
from oracles.adams import ADAM_FAULTS, faithful_adam, planted_adam
from rmsproof_spec.formats import FORMATS


def usual_comparison(adam, dtype):
    """100 random steps at torch's default settings, within torch.testing's default tolerances."""
    rng, settings = np.random.default_rng(0), {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
    x, grads = (rng.normal(size=shape).astype(dtype) for shape in (1000, (100, 1000)))
    expected = faithful_adam()(x.astype(float), grads.astype(float), lr=[1e-3] * 100, **settings)
    tolerances = (1.3e-6, 1e-5) if dtype == "float32" else (1e-7, 1e-7)
    with np.errstate(all="ignore"):
        return np.allclose(adam(x, grads, lr=[1e-3] * 100, **settings), expected, *tolerances)


def main():
    print("| format | faults | rmsproof catches | and names | 100 random steps catch |")
    print("| --- | --- | --- | --- | --- |")
    for dtype in ("float32", "float64"):
        biases = [("lr-scaled", 1 + n * FORMATS[dtype].u) for n in (32, -32)]
        tally = Counter()
        for fault, k in (*ADAM_FAULTS.items(), *biases):
            adam = planted_adam(fault, k)
            report = rmsproof.check(adam, dtype=dtype)
            found = [finding.id for finding in report.findings]
            tally.update(faults=1, caught=int(report.exit_status == 1), named=int(found == [fault]))
            tally.update(usual=int(not usual_comparison(adam, dtype)))
            if found != [fault]:
                print(f"<!-- {dtype}: {fault} gives {found} -->")
        counts = (tally[name] for name in ("faults", "caught", "named", "usual"))
        print(f"| {dtype} | {' | '.join(map(str, counts))} |")


if __name__ == "__main__":
    main()
