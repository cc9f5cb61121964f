"""How often the diagnosis names seeded random combinations of one to three faults exactly.

Usage: python benchmarks/diagnosis.py [COUNT [SEED]]
"""

import math
import sys
import time
from collections import Counter

import beside_tests  # noqa: F401
import numpy as np

import rmsproof
from oracles.planted import planted, random_faults
from rmsproof.diagnosis import Diagnosis  # noqa: F401 (loaded before the clock starts)
from rmsproof_spec.deviations import catalogue
from rmsproof_spec.rules import RULES

CATALOGUE = {name: d for rule in RULES.values() for name, d in catalogue(rule).items()}


def named_exactly(faults, findings):
    found = {finding.id: finding.value for finding in findings}
    wanted = {CATALOGUE[name].finding: value for name, value in faults.items()}
    return found.keys() == wanted.keys() and all(
        value is None or math.isclose(found[name], value, rel_tol=0.01)
        for name, value in wanted.items()
    )


def indistinguishable(algorithm, faults, findings, rng):
    """Whether the named faults, planted in turn, behave like the true ones on fresh inputs."""
    stated = {
        name: finding.value
        for finding in findings
        for name, d in CATALOGUE.items()
        if d.finding == finding.id and d.describe(finding.value) == finding.message
    }
    for _ in range(30):
        x, grads = rng.normal(size=20), rng.normal(size=(8, 20)) * 10 ** rng.uniform(-4, 4, 20)
        grads *= rng.random(grads.shape) < 0.8
        settings = {"lr": rng.uniform(0.01, 2, 8).tolist(), "eps": 10 ** rng.uniform(-8, 1)}
        settings |= {"rho": rng.uniform(0, 1)} if algorithm == "rmsprop" else {}
        with np.errstate(all="ignore"):
            runs = [planted(algorithm, f)(x, grads, **settings) for f in (faults, stated)]
        if not np.allclose(*runs, rtol=1e-4, atol=0, equal_nan=True):
            return False
    return True


def verdict(algorithm, faults, report, rng):
    if named_exactly(faults, report.findings):
        return "named exactly"
    if any(finding.id == "unexplained" for finding in report.findings):
        named = {finding.id for finding in report.findings} - {"unexplained"}
        return "unexplained" if named <= {CATALOGUE[name].finding for name in faults} else "wrong"
    return (
        "named as an equivalent"
        if indistinguishable(algorithm, faults, report.findings, rng)
        else "wrong"
    )


def main(count=300, seed=2028):
    tally, seconds = Counter(), []
    for i in range(count):
        rng = np.random.default_rng([seed, i])
        algorithm = str(rng.choice(["rmsprop", "adagrad"]))
        faults = random_faults(rng, algorithm, 1 + i % 3)
        start = time.process_time()
        report = rmsproof.check(planted(algorithm, faults), algorithm)
        seconds.append(time.process_time() - start)
        outcome = verdict(algorithm, faults, report, rng)
        tally[outcome] += 1
        if outcome in ("wrong", "unexplained"):
            found = [(f.id, f.value, *f.dtypes) for f in report.findings]
            print(f"{i} {outcome}: {algorithm} {faults} -> {found}", file=sys.stderr)
    print("| outcome | combinations | share |\n| --- | --- | --- |")
    for outcome in ("named exactly", "named as an equivalent", "unexplained", "wrong"):
        print(f"| {outcome} | {tally[outcome]} | {tally[outcome] / count:.1%} |")
    print(f"\nSeconds a check: median {np.median(seconds):.1f}, longest {max(seconds):.1f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
