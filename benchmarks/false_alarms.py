"""Faithful implementations under the fuzzer's own strategy. Any failure is a false alarm.

Usage: python benchmarks/false_alarms.py [EXAMPLES [ALGORITHM ...]]
"""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import beside_tests  # noqa: F401
import hypothesis
import numpy as np

from oracles import adams
from oracles.faithful import EVERY_STYLE, faithful
from rmsproof import strategies
from rmsproof.model.observation import Observation
from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import FORMATS

CHUNK = 1250  # examples to a seed


def search(task):
    algorithm, dtype, seed = task
    tally, rng = Counter(), np.random.default_rng(seed)

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=CHUNK,
        deadline=None,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategies.cases(algorithm, dtype))
    def run(case):
        styles = adams.EVERY_STYLE if algorithm == "adam" else EVERY_STYLE
        style = styles[rng.integers(len(styles))]
        function = (
            adams.faithful_adam(**style) if algorithm == "adam" else faithful(algorithm, **style)
        )
        x, grads = (v.astype(case.format.dtype) for v in (case.x, case.grads))
        with np.errstate(all="ignore"):
            rows = function(x, grads, lr=case.lr.tolist(), **case.settings)
        verdict = Observation(case, rows.astype(float)).held_to(Formula(case.rule))
        tally.update(
            examples=1, judged=int(verdict.steps.judged.sum()), alarms=int(verdict.wrong.any())
        )
        if verdict.wrong.any():
            print(style, case, file=sys.stderr)

    run()
    return tally


def main(examples=100_000, *algorithms):
    examples, algorithms = int(examples), algorithms or ("rmsprop", "adagrad")
    seeds = range(-(-examples // (CHUNK * len(algorithms) * len(FORMATS))))
    with ProcessPoolExecutor() as pool:
        tally = sum(pool.map(search, product(algorithms, FORMATS, seeds)), Counter())
    print("| examples | steps judged | false alarms |\n| --- | --- | --- |")
    print(f"| {tally['examples']:,} | {tally['judged']:,} | {tally['alarms']} |")
    return tally["alarms"] > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
