"""A witness: one plain evaluation of a rule, which shows that a step is in its band without the band.

A band is an interval, and holds every faithful evaluation. So whatever lies between two of them is in
it. A witness computes in float64 with the exact settings, which is faithful under every model, also
that of the hazards. It can clear an update, and never fails one.
"""

import numpy as np

from ..arithmetic import Floating, whole_power
from ..formats import FLOAT64, Array
from .rounding import APPROXIMATE_ROUNDINGS, SUM_ROUNDINGS, Model

# What the witness's own arithmetic uses up of the roundings that the model admits, in float64's u.
OWN_IN_QUOTIENT = 2  # the division, and the leaning; its product is admitted apart
OWN_IN_SUM = 4  # three in a term, as in (1−ρ)·g², and the addition
MODERATE = 2.0**400  # the square of this, or of its inverse, is far inside float64's range


class Witness(Floating):
    """With a `lean` of +1 or −1, every quotient errs up or down as far as the model admits."""

    def __init__(self, model: Model, lean: int = 0) -> None:
        super().__init__(np.float64)
        self._lean = lean * (APPROXIMATE_ROUNDINGS * model.step.u - OWN_IN_QUOTIENT * FLOAT64.u)
        self._spare = SUM_ROUNDINGS * model.state.u - OWN_IN_SUM * FLOAT64.u
        self._sums: list[tuple[Array, tuple[Array, ...]]] = []

    def quotient(self, p: Array, q: Array, divisor: Array) -> Array:
        result = super().quotient(p, q, divisor)
        leaning: Array = result + self._lean * abs(result)
        return leaning

    def square(self, v: Array) -> Array:
        """NaN, which clears nothing from then on, where float64 itself could leave its range."""
        moderate = (abs(v) < MODERATE) & ((abs(v) > 1 / MODERATE) | (v == 0))
        return np.where(moderate, v * v, np.nan)

    def power(self, v: Array, n: int) -> Array:
        return rounded_power(v, n)

    def sum(self, *terms: Array) -> Array:
        total = super().sum(*terms)
        self._sums.append((total, terms))
        return total

    def leeway(self, total: Array) -> Array | None:
        """How far to either side this number would be faithful too, if it was the result of a sum."""
        for known, terms in self._sums:
            if known is total:
                return self._spare * super().sum(*map(abs, terms))
        return None


def rounded_power(v: Array, n: int | Array) -> Array:
    """vⁿ, with the error of repeated squaring no larger than the band's own."""
    return whole_power(np.asarray(v, np.longdouble), n).astype(np.float64)


def clears_step(low: Array, high: Array, before: Array, after: Array, slack: Array) -> Array:
    """Whether x moved by a step between two faithful ones, where `slack` is as in `judge_steps`."""
    step = before - after
    cleared: Array = (low - slack <= step) & (step <= high + slack)
    return cleared


def clears_state(low: Array, high: Array, leeway: Array, observed: Array, tiny: float) -> Array:
    """Whether a sum that the optimizer shows is between two faithful ones, or within their leeway.

    In place of a sum below `tiny`, any number of its sign up to `tiny` is faithful, and so is zero.
    """
    near = (low - leeway <= observed) & (observed <= high + leeway)
    flushed_down = (low > 0) & (low < tiny) & (observed >= 0) & (observed <= tiny)
    flushed_up = (-tiny < high) & (high < 0) & (-tiny <= observed) & (observed <= 0)
    cleared: Array = near | flushed_down | flushed_up
    return cleared
