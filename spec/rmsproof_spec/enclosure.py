"""Arithmetic on mpmath intervals, and correctly rounded decimal digits from an enclosure."""

from decimal import MAX_EMAX, MIN_EMIN, ROUND_HALF_EVEN, Context, Decimal
from fractions import Fraction
from functools import cache, reduce
from operator import add, mul
from typing import Any

from mpmath.ctx_iv import MPIntervalContext
from mpmath.libmp import to_rational

from .arithmetic import Arithmetic, Number


class Enclosure(Arithmetic):
    """Each result contains the exact one. Where that is undefined, or may be, it is unbounded."""

    def __init__(self, bits: int) -> None:
        self.iv = MPIntervalContext()  # private: mpmath's global precision plays no part
        self.iv.prec = bits

    def number(self, value: Any) -> Number:
        exact = Fraction(value)
        return self.iv.mpf(exact.numerator) / exact.denominator

    def square(self, v: Number) -> Number:
        return v**2

    def sqrt(self, v: Number) -> Number:
        return self.iv.sqrt(v) if v.a >= 0 else self.iv.mpf(["-inf", "inf"])

    def quotient(self, p: Number, q: Number, divisor: Number) -> Number:
        return self.iv.mpf(["-inf", "inf"]) if 0 in divisor else p * q / divisor

    def maximum(self, p: Number, q: Number) -> Number:
        return self.iv.mpf([max(p.a, q.a), max(p.b, q.b)])

    def sign(self, v: Number) -> Number:
        return self.iv.mpf([int(end > 0) - int(end < 0) for end in (v.a, v.b)])

    def of(self, v: Any) -> Number:
        """Enclose an exact SymPy number."""
        if v.is_Rational:
            return self.number(Fraction(v.p, v.q))
        if v.is_Pow:
            base = self.of(v.base)
            for _ in range(v.exp.q.bit_length() - 1):  # the rules take only square roots
                base = self.sqrt(base)
            return base ** int(v.exp.p)
        return reduce(add if v.is_Add else mul, map(self.of, v.args))


enclosure = cache(Enclosure)


@cache
def _context(digits: int) -> Context:
    return Context(digits, ROUND_HALF_EVEN, MIN_EMIN, MAX_EMAX, traps=[])


def round_rational(value: Fraction, digits: int) -> Decimal:
    """To exactly `digits` significant digits, ties to even."""
    return _round(digits, value.numerator, value.denominator)


def round_enclosure(v: Number, digits: int) -> Decimal | None:
    """The digits that every number in `v` rounds to, if they all agree."""
    if any(not mantissa and exponent for _, mantissa, exponent, _ in v._mpi_):  # infinite
        return None
    lo, hi = (_round(digits, *map(int, to_rational(end))) for end in v._mpi_)
    return lo if lo == hi else None


def _round(digits: int, numerator: int, denominator: int) -> Decimal:
    context = _context(digits)
    value = context.divide(numerator, denominator)
    last_place = Decimal((0, (1,), value.adjusted() - digits + 1))
    return context.quantize(value, last_place) if value else Decimal(0)
