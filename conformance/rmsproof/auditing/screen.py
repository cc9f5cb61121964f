"""Cheap tests that clear most updates, with the verdict that the full model would give them.

An update is cleared if it is right by the inner estimate of its bands, and if the inner and outer
estimates agree on whether it counts as judged. That takes one root and one division, not five each.
"""

from collections.abc import Iterable
from functools import reduce
from operator import and_, or_
from typing import Any, NamedTuple

import numpy as np

from rmsproof_spec.band.bounds import JUDGED_WITHIN
from rmsproof_spec.formats import FLOAT32, FLOAT64, Format
from rmsproof_spec.tracing.tracer import Term, narrow

from .codes import EDGES, Bin
from .estimates import FAINT, LARGEST_INPUT, Estimate, Precision, rough
from .plan import Plan

MARGIN = 2.0**-12  # for the estimates' own rounding, and for the flushes that they leave out
LARGEST_ERROR = 16  # in u: larger ones are rare, and each bin costs time
# The changes to a rule for which the limits in `estimates` hold: those that dialects choose among.
CONVENTIONS = {
    "eps-inside-root",
    "eps-absent",
    "initial-accumulator",
    "lr-inside-momentum",
    "decoupled-decay",
}


class Count(NamedTuple):
    """The updates with this flag belong in a bin, and so no longer in the one they were counted in."""

    flag: Term
    bin: int
    instead_of: int | None = None


class Screen(NamedTuple):
    """Where `cleared` holds, `counts` give an update's bin, and `following` what is carried on."""

    cleared: Term
    counts: list[Count]
    following: list[Term]


def precisions(plan: Plan) -> list[Precision]:
    """One for each screen, in the order in which they run."""
    conventional = {change.name for change in plan.formula.changes} <= CONVENTIONS
    if not conventional or plan.format.tiny > FLOAT32.tiny:  # in float16, flushes are everywhere
        return []
    if plan.format.precision < FLOAT32.precision:
        return [Precision.NARROW]
    if not plan.exposed:  # what is carried needs the working precision anyway
        return [Precision.WORKING]
    return [Precision.NARROW, Precision.TWOFOLD if plan.format == FLOAT64 else Precision.WORKING]


def state_is_right(observed: Term, expected: Estimate, fmt: Format) -> Any:
    narrowing = 0 if expected.a.precision is Precision.NARROW else expected.a.narrow_u
    room = (expected.inner * (1 - MARGIN) - narrowing) * expected.size
    # Any sum but zero has room for a flush too, though never for a change of its known sign.
    half = expected.size * 0.5
    if expected.nonnegative:
        room = np.minimum(room + fmt.tiny, half)
    else:
        room += np.minimum(fmt.tiny, half)
    return abs(narrow(observed) - rough(expected.value)) <= room


def screened(
    before: Estimate,
    after: Estimate,
    steps: tuple[Estimate, Estimate],
    inputs: Iterable[Estimate],
    conditions: Iterable[Any],
    fmt: Format,
) -> tuple[Term, list[Count]]:
    """Whether an update is surely right, and its bin. The `steps` are the native and the wide one."""
    (step, wide), u, graph = steps, fmt.u, before.size.graph
    size, miss = step.size, abs(rough(before.value + -after.value + -step.value))
    # For a subnormal x the slack is less than the judge's, by far less than `FAINT`.
    binades = [graph.apply("binade", rough(x.value)) for x in (before, after)]
    slack = sum(binades) * (2 * u)
    excess = miss - np.where(before.zero, 0, slack)
    if step.a.precision is Precision.NARROW:
        # It can tell only that the rounding of x explains all, as it does unless x is near zero.
        doubt = step.error + 1.25 * step.a.narrow_u  # with that of the subtraction, and of flushes
        right = miss + doubt * size <= np.minimum(*binades) * (4 * u * (1 - MARGIN)) - FAINT
        padding, edges = slack, list[int]()
    else:
        allowed = np.minimum(wide.inner * (1 - MARGIN), LARGEST_ERROR * u)
        doubt = MARGIN * miss + np.minimum(miss, fmt.tiny)  # a subnormal has fewer digits
        right = excess + doubt <= allowed * size
        padding, edges = np.maximum(slack, FAINT), [e for e in EDGES if e < LARGEST_ERROR]

    judged = padding <= (JUDGED_WITHIN - MARGIN - step.outer) * size
    drowned = slack >= (JUDGED_WITHIN + MARGIN) * size
    counts = [Count(judged, Bin.ERROR), Count(drowned, Bin.DROWNED)]
    if not step.a.fine:
        too_wide = slack > (JUDGED_WITHIN + MARGIN - step.inner) * size
        counts.append(Count(too_wide & (slack < (JUDGED_WITHIN - MARGIN) * size), Bin.WIDE))
    known = reduce(or_, (count.flag for count in counts))
    counts.append(Count(step.zero, Bin.ZERO, Bin.DROWNED))

    moderate = sum((v.size for v in inputs), sum(binades)) <= LARGEST_INPUT
    flags = map(graph.term, (*conditions, right, known, moderate))
    cleared = reduce(and_, sorted(flags, key=lambda flag: flag.varies))  # so that most are hoisted
    counts = [count._replace(flag=count.flag & cleared) for count in counts]
    error: Any = np.where(judged & cleared, excess / size, 0)
    counts += (Count(error > edge * u, k + 1, k) for k, edge in enumerate(edges, Bin.ERROR))
    return cleared, counts
