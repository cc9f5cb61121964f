"""The mutation score of the suite, beside those of three usual recipes, in float32 and float64."""

import sys

import numpy as np
from faithful import ONE_AT_A_TIME, faithful
from mutants import SOURCES, compiled, mutants
from planted import FAULTS, planted
from recipes import RECIPES

from rmsproof.checking import examine
from rmsproof.options import Options
from rmsproof.targets import open_target

# Mutants that compute the very same function, each with the (model-written) reason.
EQUIVALENT = {}


def suite_passes(function, algorithm, dtype):
    """The verdict of `check`, without the time that a diagnosis takes."""
    for cases in (("mixed", "epsilon"), ()):  # most wrong functions fall at the first hurdle
        options = Options(algorithms=(algorithm,), dtypes=(np.dtype(dtype).name,), cases=cases)
        with open_target(function, options) as target:
            results = examine(target, algorithm, options).results
        statuses = {result.status for result in results if result.tier == "required"}
        if "fail" in statuses or "pass" not in statuses:
            return False
    return True


JUDGES = {"rmsproof": suite_passes, **RECIPES}


def catalogued(algorithm):
    rng = np.random.default_rng(0)
    for name, (_, algorithms, draw) in FAULTS.items():
        if algorithm in algorithms:
            yield name, planted(algorithm, {name: draw and draw(rng)})


def right(algorithm):
    yield "unmutated", compiled(algorithm, SOURCES[algorithm])
    yield from ((str(style), faithful(algorithm, **style)) for style in ONE_AT_A_TIME)


def failed(functions):
    """For each function, by algorithm and name, the judges that fail it."""
    return {
        (algorithm, name): {
            judge
            for judge, passes in JUDGES.items()
            if not all(passes(function, algorithm, dtype) for dtype in (np.float32, np.float64))
        }
        for algorithm in SOURCES
        for name, function in functions(algorithm)
    }


def main():
    mechanical = failed(mutants)
    rows = {
        "known faults caught": failed(catalogued),
        "mechanical mutants caught": {
            k: v for k, v in mechanical.items() if k[1] not in EQUIVALENT
        },
        "equivalent mutants failed": {k: v for k, v in mechanical.items() if k[1] in EQUIVALENT},
        "faithful implementations failed": failed(right),
    }
    print(f"| | {' | '.join(JUDGES)} |\n| --- |{' --- |' * len(JUDGES)}")
    errors = []
    for title, outcomes in rows.items():
        counts = (sum(judge in by for by in outcomes.values()) for judge in JUDGES)
        print(f"| {title}, of {len(outcomes)} | {' | '.join(map(str, counts))} |")
        errors += (k for k, by in outcomes.items() if ("rmsproof" in by) != ("caught" in title))
    for algorithm, name in errors:
        print(f"misjudged: {algorithm}: {name}", file=sys.stderr)
    return bool(errors)


if __name__ == "__main__":
    sys.exit(main())
