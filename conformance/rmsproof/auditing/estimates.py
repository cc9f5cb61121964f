"""An arithmetic that brackets the rounding model's band, at little more than the rule's own cost.

It holds only for the rules that `screen.precisions` admits, and only within the limits below. There
nothing overflows, even in float32, and all the flushes that the model admits move a divisor by less
than 2⁻¹⁶ of itself, and a step by far less than `FAINT` besides. So it leaves flushes out.
"""

from collections.abc import Sequence
from enum import Enum, auto
from functools import reduce
from operator import add, and_
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from rmsproof_spec.arithmetic import Arithmetic
from rmsproof_spec.band.intervals import Interval
from rmsproof_spec.band.rounding import APPROXIMATE_ROUNDINGS, SUM_ROUNDINGS, gamma
from rmsproof_spec.formats import FLOAT32
from rmsproof_spec.tracing.tracer import Term, Varies, narrow, residue

from .plan import HeldFloating, HeldRounding
from .twofold import Twofold

LARGEST_INPUT, LARGEST_SETTING = 2.0**40, 2.0**10
SMALLEST_RATE, SMALLEST_DIVISOR = 2.0**-40, 2.0**-36
DEEPEST_CANCELLATION = 2.0**20  # the width of a band, over its value
FAINT = 2.0**-70
STEADY = 2.0**-6  # an accumulator known this closely needs no bounds of its own


class Precision(Enum):
    """That in which each coordinate's values are computed."""

    NARROW = auto()  # float32, or float64 for float64: quick, with an error that must be counted
    WORKING = auto()  # the full model's
    TWOFOLD = auto()  # in place of `long double`, which has no vectors


class Estimate(Struct, frozen=True):
    """A band that reaches value ± inner·size, and lies within value ± outer·size.

    The exact number lies within value ± error·size.
    """

    a: "Estimating"
    value: Any
    size: Any  # about |value|
    nonnegative: bool
    zero: Any  # whether the band is exactly zero
    inner: Any = 0
    outer: Any = 0
    error: Any = 0

    def scaled(self, inner: Any, outer: Any, error: Any = 0) -> "Estimate":
        """Times a factor of 1 with these bounds. The inner one is that of the nearer end."""
        inner, outer = self.inner * (1 - inner) + inner, self.outer * (1 + outer) + outer
        return replace(self, inner=inner, outer=outer, error=self.error + error)

    def off_by(self, error: Any) -> "Estimate":
        """With a value that has been moved by up to this share."""
        return self.scaled(-error, error, error)

    def __neg__(self) -> "Estimate":
        return replace(self, value=-self.value, nonnegative=False)

    def __add__(self, other: "Estimate") -> "Estimate":
        return self.a.total([self, other])

    def __rsub__(self, constant: int) -> "Estimate":
        difference = self.a.number(constant) + -self
        return replace(difference, nonnegative=self.value.high <= constant)

    def __mul__(self, other: "Estimate") -> "Estimate":
        return self.a.product(self, other)


class Estimating(Arithmetic):
    """Follows `model`, operation for operation. Its estimates hold where all `conditions` do."""

    def __init__(self, model: HeldRounding, precision: Precision) -> None:
        self.model, self.precision = model, precision
        self.state, self.step = model.model.state, model.model.step
        self.fine = self.step.precision >= FLOAT32.precision  # then loose bounds decide nearly all
        self.narrow_u = min(self.step.u, FLOAT32.u)
        self.conditions: list[Any] = []
        self.sums: list[Estimate] = []
        self.numerators: list[Estimate] = []

    def unflushed(self, quotients: bool) -> list[Any]:
        """Where flushes change the model's sums, and its quotients, by less than their own rounding."""
        return [v.zero | (v.size >= FAINT) for v in self.sums + self.numerators * quotients]

    def number(self, value: Any) -> Estimate:
        v = self.model.graph.term(value)
        size = abs(rough(v))
        return Estimate(self, self._lifted(v) if _varies(v) else v, size, v.low >= 0, size == 0)

    def setting(self, value: Any) -> Estimate:
        held = self.model.setting(value)
        v = self.number(HeldFloating(self.model.graph).setting(value))
        self.conditions.append(v.size <= LARGEST_SETTING)
        radius = (held.hi - held.lo) * 0.5
        return self._with_radii(v, radius, radius, 0)

    def carried(self, exact: Term, band: Interval) -> Estimate:
        """A part of the state, whose band is known."""
        v = self.number(exact)
        if self.fine and v.nonnegative:
            self.conditions.append(rough(band.hi - band.lo) <= STEADY * v.size)
            return replace(v, outer=STEADY)
        below, above = exact - band.lo, band.hi - exact
        inner, outer = rough(np.minimum(below, above)), rough(np.maximum(below, above))
        v = replace(v, zero=rough(band.magnitude) == 0)
        return self._rounded_here(self._with_radii(v, inner, outer, 0))

    def alike(self, terms: Sequence[Estimate]) -> Sequence[Estimate]:
        """In one precision. What is the same for all coordinates is computed in the working one."""
        if self.precision is Precision.WORKING or not any(_varies(v.value) for v in terms):
            return terms

        def lifted(v: Estimate) -> Estimate:
            lost = abs(residue(v.value)) / (v.size + FLOAT32.tiny)
            v = replace(v, value=self._lifted(v.value))
            return v.off_by(lost) if self.precision is Precision.NARROW else v

        return [v if _varies(v.value) else lifted(v) for v in terms]

    def product(self, p: Estimate, q: Estimate) -> Estimate:
        p, q = self.alike((p, q))
        value, nonnegative = p.value * q.value, p.nonnegative and q.nonnegative
        size = value if nonnegative and self.precision is Precision.NARROW else p.size * q.size
        exact = replace(p, value=value, size=size, nonnegative=nonnegative, zero=p.zero | q.zero)
        exact = exact.scaled(q.inner, q.outer, q.error)
        return exact if value is q.value else self._rounded_here(exact)  # a product with 1 is exact

    def total(self, terms: Sequence[Estimate]) -> Estimate:
        """Of one term or two."""
        if len(terms) == 1:
            return terms[0]
        terms = self.alike(terms)
        value, zero = reduce(add, (v.value for v in terms)), reduce(and_, (v.zero for v in terms))
        nonnegative = all(v.nonnegative for v in terms)
        size = rough(value) if nonnegative else abs(rough(value))
        total = Estimate(self, value, size, nonnegative, zero)
        inner, outer, error = zip(*((v.inner, v.outer, v.error) for v in terms), strict=True)
        if self.fine and nonnegative and not any(map(_varies, outer)):
            # Without the weights, the bounds are the same for all coordinates, and cost nothing.
            total = total.scaled(np.minimum(*inner), np.maximum(*outer), np.maximum(*error))
        else:
            p, q = (v.size for v in terms)
            total = self._with_radii(total, *(p * v + q * w for v, w in (inner, outer, error)))
        return self._rounded_here(total)

    def square(self, v: Estimate) -> Estimate:
        one_signed = replace(v, inner=np.minimum(v.inner, 1), nonnegative=True)
        return one_signed * one_signed

    def sum(self, *terms: Estimate) -> Estimate:
        error = gamma(SUM_ROUNDINGS, self.state.u)
        self.sums.append(total := self.total([term.scaled(error, error) for term in terms]))
        return total

    def add(self, p: Estimate, held: Estimate) -> Estimate:
        return (p + held).scaled(0, self.step.u)

    def rounded(self, v: Estimate) -> Estimate:
        return v.scaled(self.step.u, self.step.u)

    def sqrt(self, v: Estimate) -> Estimate:
        if not v.nonnegative:
            self.conditions.append(v.zero | ((v.outer <= 0.5) & (rough(v.value) >= FAINT)))
        value = v.value.sqrt() if isinstance(v.value, Twofold) else np.sqrt(v.value)
        # 1 + δ/2 − δ²/8 ≤ √(1 + δ), and 1 − δ/2 − δ²/2 ≤ √(1 − δ) or 0.
        bounds = v.inner * (0.5 - v.inner * 0.125), v.outer * (0.5 + v.outer * 0.5), v.error * 0.5
        root = self._rounded_here(Estimate(self, value, rough(value), True, v.zero, *bounds))
        error = gamma(APPROXIMATE_ROUNDINGS, self.step.u)
        return root.scaled(error, error)

    def quotient(self, p: Estimate, q: Estimate, divisor: Estimate) -> Estimate:
        self.conditions += p.size >= SMALLEST_RATE, divisor.size >= SMALLEST_DIVISOR
        self.conditions.append(divisor.outer <= 0.5)
        self.numerators.append(q)
        top, bottom = self.alike((p * q, divisor))
        value, i, o = top.value / bottom.value, bottom.inner, bottom.outer
        result = self._rounded_here(replace(top, value=value, size=abs(rough(value)), zero=q.zero))
        # 1/(1 + δ) ≤ 1 − δ + δ², and 1/(1 − δ) ≤ 1 + δ + 2δ² up to δ = ½.
        result = result.scaled(i * (1 - i), o * (1 + 2 * o), bottom.error)
        # Either product may be with a power of two, and so exact.
        return result.scaled(*(gamma(APPROXIMATE_ROUNDINGS + n, self.step.u) for n in (0, 2)))

    def noise(self, v: Estimate, roundings: int) -> Estimate:
        error = gamma(roundings, self.step.u)
        return replace(self.number(0), size=v.size, zero=v.zero, inner=error, outer=error)

    def maximum(self, p: Estimate, q: Estimate) -> Estimate:
        raise NotImplementedError("no rule that is screened takes a maximum")

    def sign(self, v: Estimate) -> Estimate:
        raise NotImplementedError("no rule that is screened takes a sign")

    def _lifted(self, v: Term) -> Any:
        if self.precision is Precision.TWOFOLD:
            return Twofold(narrow(v), residue(v))
        return narrow(v) if self.precision is Precision.NARROW else v

    def _rounded_here(self, v: Estimate) -> Estimate:
        """Count the screen's own rounding of the operation that gave this value."""
        counts = self.precision is Precision.NARROW and _varies(v.value)
        return v.off_by(self.narrow_u) if counts else v

    def _with_radii(self, v: Estimate, inner: Any, outer: Any, error: Any) -> Estimate:
        """From bounds that are not yet shares of the size."""
        inverse = 1 / (v.size + FLOAT32.tiny)
        self.conditions.append(outer * inverse <= DEEPEST_CANCELLATION)
        return replace(v, inner=inner * inverse, outer=outer * inverse, error=error * inverse)


def _varies(v: Any) -> bool:
    """From coordinate to coordinate."""
    return isinstance(v, Twofold) or (isinstance(v, Term) and v.varies == Varies.BY_COORDINATE)


def rough(value: Any) -> Any:
    """In the narrow precision, which is enough for a bound."""
    return value.head if isinstance(value, Twofold) else narrow(value) if _varies(value) else value
