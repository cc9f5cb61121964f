"""A cheap test that clears most updates of the plain rules, with the verdict of the full model.

Where nothing cancels and nothing leaves the normal range, the real bands lie between two multiples
of the exact step. If those two agree on an update, so do the real ones. That takes one root, not five.
"""

from typing import Any

import numpy as np

from rmsproof_spec.band import JUDGED_WITHIN
from rmsproof_spec.formats import FLOAT32
from rmsproof_spec.intervals import Interval
from rmsproof_spec.rounding import APPROXIMATE_ROUNDINGS, SUM_ROUNDINGS

from .codes import EDGES, Bin
from .plan import Plan

# In u. The division alone makes a step's band wider than this, and the sum an accumulator's.
INNER = min(APPROXIMATE_ROUNDINGS, SUM_ROUNDINGS) - 1
OUTER = 2.0**-5  # an accumulator known this closely gives a step that is known more closely

# Within these limits no intermediate of the quotient leaves the normal range of float32, and what a
# flush to zero may take from the accumulator is less than the rounding of its band's own ends.
SETTINGS = 2.0**-40, 2.0**20
ACCUMULATORS = 2.0**-70, 2.0**60
SMALLEST_STEP, LARGEST_X = 2.0**-60, 2.0**100


def applies(plan: Plan) -> bool:
    changes = {change.name for change in plan.formula.changes}
    return (
        plan.format.precision >= FLOAT32.precision
        and changes <= {"eps-inside-root", "initial-accumulator"}
        and set(plan.settings) <= {"eps", "rho", "start", "maximize"}
    )


def _narrow(*terms: Any) -> list[Any]:
    return [term.graph.apply("narrow", term) for term in terms]


def ceiling(lr: Any, eps: Any, rho: Any, u: float) -> Any:
    """The largest accumulator that may be cleared: none, unless the settings are within limits."""
    tame = (np.minimum(lr, eps) >= SETTINGS[0]) & (np.maximum(lr, eps) <= SETTINGS[1])
    return np.where(tame & (4 * u <= OUTER * (1 - rho)), ACCUMULATORS[1], -1)


def carried_accumulator(r: Interval, ceiling: Any) -> Any:
    """Whether the new band is narrow and within the limits, or else exactly zero."""
    return r.hi <= np.minimum(ceiling, np.where(r.hi < ACCUMULATORS[0], 0, r.lo * (1 + OUTER)))


def own_accumulator(before: Any, after: Any, g: Any, r: Any, ceiling: Any, u: float) -> Any:
    """The same of one round from a known value, and whether that round is surely right."""
    before, after, g, r = _narrow(before, after, g, r)  # which takes the u that `INNER` leaves
    tame = (r <= ceiling) & ((r >= ACCUMULATORS[0]) | ((before == 0) & (g == 0)))
    return tame & (before >= 0) & (abs(after - r) <= INNER * u * r)


def step(before: Any, after: Any, g: Any, exact: Any, u: float) -> tuple[Any, dict[int, Any]]:
    """Whether a step from such an accumulator is surely right, in a known bin; and in which."""
    before, after, g, size, miss = _narrow(before, after, g, exact, before - after - exact)
    size, miss, zero = abs(size), abs(miss), g == 0
    # For a subnormal x this is less than the judge's slack, by far less than the smallest step.
    slack = (g.graph.apply("binade", before) + g.graph.apply("binade", after)) * (2 * u)
    excess = miss - np.where(before == 0, 0, slack)
    # The second term covers the narrowing, where the slack dwarfs the step.
    right = (excess + 4 * u * miss <= INNER * u * size) & (slack < LARGEST_X * u)
    drowned = (slack > JUDGED_WITHIN * size) & ~zero
    judged = (slack <= (JUDGED_WITHIN - OUTER) * size) & ~zero
    bins: dict[int, Any] = {Bin.ZERO: zero, Bin.DROWNED: drowned}
    higher = judged
    for k, edge in enumerate(EDGES[: EDGES.index(INNER)]):
        exceeds = excess > edge * u * size
        bins[Bin.ERROR + k], higher = higher & ~exceeds, higher & exceeds
    bins[Bin.ERROR + EDGES.index(INNER)] = higher
    return right & (zero | ((size >= SMALLEST_STEP) & (drowned | judged))), bins
