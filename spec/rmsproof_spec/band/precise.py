"""The band on mpmath numbers: the same on every platform, and so the one that vectors store."""

import math
from collections.abc import Iterator
from typing import Any

from mpmath import MPContext
from msgspec import Struct

from ..rules import Rule
from .bounds import Run, rounds
from .intervals import End, Ends, Flag
from .rounding import Model, Rounding

PRECISION = 128


class MpmathEnds(Ends):
    def __init__(self) -> None:
        self.context = MPContext()  # private: mpmath's global precision is neither read nor changed
        self.context.prec = PRECISION
        self.epsilon = self.context.ldexp(1, 1 - PRECISION)

    def convert(self, value: Any) -> End:
        return self.context.convert(value.item() if hasattr(value, "item") else value)

    def sqrt(self, v: End) -> End:
        return self.context.sqrt(v)

    def minimum(self, p: End, q: End) -> End:
        return self.convert(min(p, q))

    def maximum(self, p: End, q: End) -> End:
        return self.convert(max(p, q))

    def where(self, condition: Flag, then: Any, otherwise: Any) -> End:
        return then if condition else otherwise

    def nonnegative(self, v: End) -> bool:
        return bool(v >= 0)

    def power_of_two(self, value: Any) -> Flag:
        return abs(math.frexp(value)[0]) == 0.5


_ENDS = MpmathEnds()


class Bounds(Struct, frozen=True):
    """The band of one round of one coordinate, rounded outward to float64."""

    step_lo: float
    step_hi: float
    accumulator_lo: float
    accumulator_hi: float
    void: bool
    underflow: bool


def precise_band(rule: Rule, model: Model, run: Run) -> Iterator[Bounds]:
    """The band of a run of one coordinate, whose arrays have shape (T,)."""
    a = Rounding(model.under(rule), _ENDS)
    for step, state in rounds(rule, a, run):
        r = state.accumulator
        yield Bounds(
            _down(step.lo), _up(step.hi), _down(r.lo), _up(r.hi), bool(a.void), bool(a.underflow)
        )


def _up(v: End) -> float:
    nearest = float(v)
    return math.nextafter(nearest, math.inf) if nearest < v else nearest


def _down(v: End) -> float:
    return 0.0 - _up(-v)
