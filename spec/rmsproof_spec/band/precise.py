"""The band on mpmath numbers: the same on every platform, and so the one that vectors store."""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from mpmath import MPContext
from msgspec import Struct

from ..rows import OnRow
from ..rules import Rule
from .bounds import Run, rounds
from .intervals import Ends, Flag, Interval
from .rounding import Model, Rounding

PRECISION = 128

Mpf: TypeAlias = Any  # mpmath has no types


class MpmathEnds(Ends[Mpf]):
    def __init__(self) -> None:
        self.context = MPContext()  # private: mpmath's global precision is neither read nor changed
        self.context.prec = PRECISION
        self.epsilon = self.context.ldexp(1, 1 - PRECISION)

    def convert(self, value: object) -> Mpf:
        return self.context.convert(value.item() if hasattr(value, "item") else value)

    def sqrt(self, v: Mpf) -> Mpf:
        return self.context.sqrt(v)

    def power(self, v: Mpf, n: int) -> Mpf:
        return v**n

    def minimum(self, p: Mpf, q: Mpf) -> Mpf:
        return self.convert(min(p, q))

    def maximum(self, p: Mpf, q: Mpf) -> Mpf:
        return self.convert(max(p, q))

    def where(self, condition: Flag, then: Mpf, otherwise: Mpf) -> Mpf:
        return then if condition else otherwise

    def nonnegative(self, v: Mpf) -> bool:
        return bool(v >= 0)

    def power_of_two(self, v: Mpf) -> Flag:
        return abs(math.frexp(v)[0]) == 0.5


_ENDS = MpmathEnds()


class RoundBand(Struct, frozen=True):
    """The band of one round of one coordinate, rounded outward to float64."""

    step: tuple[float, float]
    state: dict[str, tuple[float, float]]
    void: bool
    underflow: bool


def precise_band(rule: Rule, model: Model, run: Run) -> Iterator[list[RoundBand]]:
    """The band of each element of one row, which may have just one, in each round."""
    a = Rounding(model.under(rule), _ENDS)
    for steps, state in rounds(rule, OnRow(a), run):
        slots = {name: np.broadcast_to(v, steps.shape) for name, v in state.items()}
        yield [
            RoundBand(
                _outward(step),
                {name: _outward(v[j]) for name, v in slots.items()},
                bool(a.void),
                bool(a.underflow),
            )
            for j, step in enumerate(steps)
        ]


def _outward(v: Interval[Mpf]) -> tuple[float, float]:
    return _down(v.lo), _up(v.hi)


def _up(v: Mpf) -> float:
    nearest = float(v)
    return math.nextafter(nearest, math.inf) if nearest < v else nearest


def _down(v: Mpf) -> float:
    return 0.0 - _up(-v)
