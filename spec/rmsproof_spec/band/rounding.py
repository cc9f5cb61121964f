"""The rounding model: the arithmetic whose intervals hold every faithful floating-point result.

Errors are counted in roundings: n of them change a value by a factor within 1 ± γ(n).
"""

from functools import reduce
from operator import add, or_
from typing import Generic, cast, overload

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import ArrayLike

from ..arithmetic import Arithmetic, Rows, row_sums
from ..formats import FLOAT32, FLOAT64, FORMATS, Array, Format
from ..rules import Rule
from .intervals import E, Ends, Flag, Interval, size

# Admits r + (1−ρ)(g² − r) for ρ ≥ ½, which rounds 1−ρ, g², the difference, the product and the sum.
SUM_ROUNDINGS = 5
# That form can flush three intermediates to zero, even where its result is normal.
SUM_FLUSHES = 3
# Root and division may be 2 ulp from the correctly rounded result, as on GPUs: 2½ ulp ≤ 5u in all.
APPROXIMATE_ROUNDINGS = 5
# With one more for each round, these admit a `pow` that is as approximate, from round 2 on.
POWER_ROUNDINGS = 3


@overload
def gamma(n: int, u: float) -> float: ...
@overload
def gamma(n: E, u: float) -> E: ...
def gamma(n: E | int, u: float) -> E | float:
    """The classical bound on (1 + u)ⁿ − 1."""
    return n * u / (1 - n * u)


def setting_error(fmt: Format, value: ArrayLike) -> Array:
    """No format that contains this one rounds further, but a wider one may round the other way."""
    value = np.asarray(value, np.float64)
    error: Array = abs(np.where(abs(value) < fmt.tiny, 0, fmt.nearest(value)) - value)
    return error


class Model(Struct, frozen=True):
    """The narrowest format that each part of an implementation may use. Wider is never a fault."""

    settings: Format
    state: Format
    step: Format
    parameters: Format

    @classmethod
    def native(cls, fmt: Format) -> "Model":
        """For required cases: everything may be in the format under test."""
        return cls(fmt, fmt, fmt, fmt)

    @classmethod
    def mixed(cls, fmt: Format, state: Format) -> "Model":
        """For mixed precision: only x and g are in the format under test."""
        return cls(state, state, state, fmt)

    @classmethod
    def wide(cls, fmt: Format) -> "Model":
        """For hazards: settings and state are wider, and no intermediate leaves the range."""
        wider = (FLOAT32 if fmt.precision < FLOAT32.precision else FLOAT64).unbounded()
        return cls(wider, wider, fmt.unbounded(), fmt)

    def under(self, rule: Rule) -> "Model":
        """This model, with the parts that `rule` declares to be held in a narrower format."""
        narrower = {
            part: FORMATS[name]
            for part, name in rule.narrow.items()
            if FORMATS[name].precision < getattr(self, part).precision
        }
        return replace(self, **narrower)


class Rounding(Arithmetic[Interval[E]], Generic[E]):
    """Evaluates a rule to its band. As in IEEE 754, two sticky flags record what went by.

    `void`: an overflow, a division by zero or the root of a negative number was possible, so the
    band promises nothing from here on. `underflow`: a subnormal was possible; the band allows for it.
    """

    def __init__(self, model: Model, ends: Ends[E]) -> None:
        self.model, self.ends = model, ends
        self.void: Flag = False
        self.underflow: Flag = False

    def number(self, value: object) -> Interval[E]:
        return Interval.point(self.ends, value)

    def setting(self, value: object) -> Interval[E]:
        fmt, ends, exact = self.model.settings, self.ends, self.number(value)
        error = ends.convert(setting_error(fmt, np.asarray(value)))
        lo, hi = exact.lo - error, exact.hi + error  # both exact: the error is a multiple of an ulp
        held = Interval(ends, lo, hi, exact.nonnegative, exact.power_of_two)
        self._leaves_range(fmt, held)
        return held

    def square(self, v: Interval[E]) -> Interval[E]:
        square = v.square()
        self._leaves_range(self.model.state, square.scaled(self.model.state.u))
        return square  # its rounding is counted by the sum that it enters

    def sum(self, *terms: Interval[E]) -> Interval[E]:
        fmt = self.model.state
        rounded = [term.scaled(gamma(SUM_ROUNDINGS, fmt.u)) for term in terms]
        nonzero = reduce(or_, (term.magnitude > 0 for term in terms))
        total = reduce(add, rounded).padded(self._if(nonzero, SUM_FLUSHES * fmt.tiny))
        self._leaves_range(fmt, *rounded, total)
        return total

    def add(self, p: Interval[E], held: Interval[E]) -> Interval[E]:
        # `held` is itself a candidate for the nearest float, so the error is also at most |p|.
        # Both bounds on the result rise with p and with `held`, so each end answers for itself.
        exact, u = p + held, self.model.step.u
        ends = ((exact.lo, p.lo), (exact.hi, p.hi))
        errors = (self.ends.minimum(size(total) * u, size(part)) for total, part in ends)
        return self._allow_underflow(exact.padded(*errors))

    def rounded(self, v: Interval[E]) -> Interval[E]:
        return self._allow_underflow(v.scaled(self.model.step.u))

    def sqrt(self, v: Interval[E]) -> Interval[E]:
        if not v.nonnegative:
            self.void = self.void | (v.lo < 0)
        return v.sqrt().scaled(gamma(APPROXIMATE_ROUNDINGS, self.model.step.u))

    def quotient(self, p: Interval[E], q: Interval[E], divisor: Interval[E]) -> Interval[E]:
        fmt, ends = self.model.step, self.ends
        self.void = self.void | (divisor.lo <= 0)
        inverse = divisor.reciprocal()
        # The longest order, (1/D)·p·q, has one division and two products.
        roundings = APPROXIMATE_ROUNDINGS + self._products(p) + self._products(q)
        relative = gamma(roundings, fmt.u)
        multiplier = p * inverse
        result = (multiplier * q).scaled(relative)
        partial = (v.scaled(relative) for v in (inverse, multiplier, p * q, q * inverse))
        lost = self._leaves_range(fmt, q, *partial, result) & (q.magnitude > 0)
        # A subnormal intermediate may be flushed, or be off by a few units that the rest then scales.
        cofactor = (1 + p.magnitude) * (1 + q.magnitude) * (1 + inverse.hi)
        result = result.padded(self._if(lost, APPROXIMATE_ROUNDINGS * fmt.subnormal * cofactor))
        lo = ends.where(lost, ends.minimum(result.lo, 0), result.lo)
        hi = ends.where(lost, ends.maximum(result.hi, 0), result.hi)
        return Interval(ends, lo, hi, result.nonnegative)

    def noise(self, v: Interval[E], roundings: int) -> Interval[E]:
        error = v.magnitude * gamma(roundings, self.model.step.u)
        return Interval(self.ends, -error, error, False)

    def power(self, v: Interval[E], n: int) -> Interval[E]:
        return v.power(n)

    def total_weight(self, decay: Interval[E], rounds: int) -> Interval[E]:
        # A running product rounds once a round. Should the power underflow, it is lost beside 1.
        u = self.model.state.u
        power = decay.scaled(u).power(rounds).scaled(gamma(POWER_ROUNDINGS, u))
        return (1 - power).scaled(u)

    def mean(self, v: Interval[E], rows: Rows) -> Interval[E]:
        if rows is None:
            return v
        shares = self.share(v, cast(int, np.repeat(rows, rows)))
        lo, hi = (cast(E, row_sums(cast(Array, end), rows)) for end in (shares.lo, shares.hi))
        # An overflow in one element reaches all of its row.
        self.void = row_sums(cast(Array, self.void), rows) > 0
        return Interval(self.ends, lo, hi, shares.nonnegative)

    def share(self, v: Interval[E], n: int) -> Interval[E]:
        # n − 1 additions, and a product with a rounded 1/n. The ends are added as often.
        fmt, count = self.model.state, self.number(n)
        too_many = (count.hi + 1) * fmt.u > 0.25
        self.void = self.void | too_many
        roundings = self.ends.where(too_many, 0, count.hi + 1)
        term = v.scaled(gamma(roundings, fmt.u) + count.hi * self.ends.epsilon)
        share = term * count.reciprocal()
        self._leaves_range(fmt, term * count, share)  # the division may come first or last
        return share.padded(self._if(v.magnitude > 0, 2 * fmt.tiny))

    def maximum(self, p: Interval[E], q: Interval[E]) -> Interval[E]:
        lo, hi = self.ends.maximum(p.lo, q.lo), self.ends.maximum(p.hi, q.hi)
        return Interval(self.ends, lo, hi, p.nonnegative or q.nonnegative)

    def sign(self, v: Interval[E]) -> Interval[E]:
        lo, hi = (self._if(end > 0, 1) - self._if(end < 0, 1) for end in (v.lo, v.hi))
        return Interval(self.ends, lo, hi, v.nonnegative)

    def _products(self, factor: Interval[E]) -> E:
        """The roundings that a product with `factor` costs."""
        return 1 - self._if(factor.power_of_two, 1)

    def _allow_underflow(self, v: Interval[E]) -> Interval[E]:
        fmt = self.model.step
        return v.padded(self._if(self._leaves_range(fmt, v), fmt.tiny))

    def _leaves_range(self, fmt: Format, *values: Interval[E]) -> Flag:
        """Raise the flags that these values call for, and say where one may be subnormal."""
        subnormal: Flag = False
        for v in values:
            magnitude = v.magnitude
            self.void = self.void | (magnitude > fmt.huge)
            subnormal = subnormal | ((v.mignitude < fmt.tiny) & (magnitude > 0))
        self.underflow = self.underflow | subnormal
        return subnormal

    def _if(self, condition: Flag, value: E | float) -> E:
        return self.ends.convert(self.ends.where(condition, value, 0))
