"""The mutation score of the suite, beside those of three usual recipes, in float32 and float64."""

import re
import sys
from pathlib import Path

import beside_tests  # noqa: F401
import numpy as np
from mutants import SOURCES, compiled, mutants
from recipes import RECIPES

from oracles.faithful import ONE_AT_A_TIME, faithful
from oracles.planted import FAULTS, planted
from rmsproof.conform.checking import examine
from rmsproof.model.options import Options
from rmsproof.targets import open_target
from rmsproof_spec.rules import RULES

NOT_NEGATIVE = r"(1 - )?rho|eps|lr\[t\]|root( \+ eps)?|.*\*\* 2|(rho \* )?r\[start:stop\]"
NO_LATER = r"(start|0)( [-/%] \d+)?( \+ (0|9[56]))?"  # than the block's end
# Patterns of the mutants that compute the very same function, with model-written reasons.
EQUIVALENT = {
    rf"(?<!np.)abs\(({NOT_NEGATIVE})\)|maximum\(({NOT_NEGATIVE}), -1000000.0\)": "it is never negative",
    r"minimum\((1 - )?rho, 1000000.0\)": "it is at most 1",
    r"(\(-g\)|abs\(g\)) \*\* 2": "the square loses the sign",
    r"^out = np.ones": "every element is overwritten",
    r"^r = np.zeros\(d \+ 1|range\(0, d \+ 1, 96\)|else d \+ 1$": "what is added is never used",
    rf"^stop = start \+ 96 if (True|96 < d|start \+ 96 (<= d|!= d|< d \+ 1)|{NO_LATER} < d) else d$": (
        "slices stop at d anyway, and the else branch is still taken only in the last block"
    ),
}
ENDURANCE = Path(__file__).parents[1] / "examples/endurance.json"


def is_equivalent(line):
    return "np.where" not in line and any(re.search(pattern, line) for pattern in EQUIVALENT)


def _passes(function, algorithm, options):
    """The verdict of `check`, without the time that a diagnosis takes."""
    with open_target(function, options) as target:
        results = examine(target, RULES[algorithm], options).results
    statuses = {result.status for result in results if result.tier == "required"}
    return "pass" in statuses and "fail" not in statuses


def suite_passes(function, algorithm, dtype):
    chosen = {"algorithms": (algorithm,), "dtypes": (np.dtype(dtype).name,)}
    first_hurdle, whole = Options(**chosen, cases=("mixed", "epsilon")), Options(**chosen)
    return all(_passes(function, algorithm, options) for options in (first_hurdle, whole))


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


def endures(algorithm, name):
    """Whether a mutant passes the run of more than 2¹⁶ rounds, which is too slow for every check."""
    function = dict(mutants(algorithm)).get(name)
    options = Options(algorithms=(algorithm,), dtypes=("float32",), replay=(ENDURANCE,))
    return not function or _passes(function, algorithm, options)


def main():
    mechanical = failed(mutants)
    rows = {
        "known faults caught": failed(catalogued),
        "mechanical mutants caught": {
            k: v for k, v in mechanical.items() if not is_equivalent(k[1])
        },
        "equivalent mutants failed": {k: v for k, v in mechanical.items() if is_equivalent(k[1])},
        "faithful implementations failed": failed(right),
    }
    print(f"| | {' | '.join(JUDGES)} |\n| --- |{' --- |' * len(JUDGES)}")
    errors = []
    for title, outcomes in rows.items():
        counts = (sum(judge in by for by in outcomes.values()) for judge in JUDGES)
        print(f"| {title}, of {len(outcomes)} | {' | '.join(map(str, counts))} |")
        errors += (k for k, by in outcomes.items() if ("rmsproof" in by) != ("caught" in title))
    endured = [(a, name) for a, name in errors if not is_equivalent(name) and not endures(a, name)]
    print(
        f"\nOf the {len(errors)} that rmsproof misjudges, the endurance case fails {len(endured)}."
    )
    for algorithm, name in errors:
        print(f"misjudged: {algorithm}: {name}", file=sys.stderr)
    return len(errors) > len(endured)


if __name__ == "__main__":
    sys.exit(main())
