"""Which inputs an implementation is required to get right."""

import numpy as np

from ..formats import Array
from ..rules import Rule
from .bounds import JUDGED_WITHIN, Run, rounds
from .intervals import ArrayEnds
from .rounding import Model, Rounding


def dependable_rounds(rule: Rule, model: Model, run: Run) -> Array:
    """For each coordinate, how many leading rounds stay in range and have a narrow band."""
    a = Rounding(model, ArrayEnds())  # float64 ends: the same answer on every platform
    dependable = np.ones(run.grads.shape[1], bool)
    count = np.zeros(run.grads.shape[1], int)
    with np.errstate(all="ignore"):
        for step, _ in rounds(rule, a, run):
            narrow = step.hi - step.lo <= JUDGED_WITHIN * abs(step.hi + step.lo)
            dependable &= narrow & ~np.asarray(a.void | a.underflow)
            count += dependable
    return count
