"""Running a formula as an implementation would, feeding its own rounded x back."""

import numpy as np

from rmsproof_spec.arithmetic import Floating
from rmsproof_spec.band.bounds import rounds
from rmsproof_spec.formats import Array
from rmsproof_spec.rules import Rule

from ..model.case import Case


def simulate(rule: Rule, a: Floating, case: Case) -> Array:
    """The trajectory, (T+1, d), with each x rounded to the case's format."""
    x = np.empty((len(case.grads) + 1, len(case.x)))
    x[0] = case.x
    with np.errstate(all="ignore"):
        for t, (step, _) in enumerate(rounds(rule, a, case.run(x))):  # lazily: it reads x[t] now
            x[t + 1] = (x[t] - step).astype(case.format.dtype)
    return x
