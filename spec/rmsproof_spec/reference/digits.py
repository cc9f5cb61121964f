"""Correctly rounded decimal digits, of a rational or of all the numbers in an interval."""

from decimal import MAX_EMAX, MIN_EMIN, ROUND_HALF_EVEN, Context, Decimal
from fractions import Fraction
from functools import lru_cache

from gmpy2 import get_exp, is_signed

from .enclosure import Enclosure, Mpfr, contexts


class Digits:
    """Exactly `count` significant digits, ties to even, from ends of about `bits` bits."""

    def __init__(self, count: int, bits: int) -> None:
        self.count, (self.down, self.up) = count, contexts(bits)
        self.decimal = Context(count, ROUND_HALF_EVEN, MIN_EMIN, MAX_EMAX, traps=[])
        self.half, self.limit = self.down.div(1, 2), self.down.exp10(count)
        self.scales = lru_cache(256)(self._scales)

    def of_rational(self, value: Fraction) -> Decimal:
        rounded = self.decimal.divide(value.numerator, value.denominator)
        last_place = Decimal((0, (1,), rounded.adjusted() - self.count + 1))
        return self.decimal.quantize(rounded, last_place) if rounded else Decimal(0)

    def between(self, lo: Fraction, hi: Fraction) -> Decimal | None:
        """What every number from lo to hi rounds to, if they all agree."""
        low, high = self.of_rational(lo), self.of_rational(hi)
        return low if low == high else None

    def of_interval(self, v: Enclosure) -> Decimal | None:
        """The same for an enclosure, and quickly unless there may be a tie."""
        lo, hi = v.lo, v.hi
        down, up, half, negative = self.down, self.up, self.half, is_signed(hi)
        small, large = (down.minus(hi), up.minus(lo)) if negative else (lo, hi)
        if small > 0:
            for below, above, units in self.scales(get_exp(small)):
                # Halves go down at one end and up at the other, so a tie makes them differ.
                n = down.rint_ceil(down.fms(small, below, half))
                if n < self.limit:
                    if n == up.rint_floor(up.fma(large, above, half)):
                        return self.decimal.multiply(int(n), units[negative])
                    break
        elif not (lo or hi):
            return Decimal(0)
        ends = (Fraction(*map(int, end.as_integer_ratio())) for end in (lo, hi))
        return self.between(*ends)

    def _scales(self, exponent: int) -> list[tuple[Mpfr, Mpfr, tuple[Decimal, Decimal]]]:
        """Bounds on the two powers of ten that may give `count` whole digits in this binade."""
        places = (
            self.count
            - 1
            - int(self.down.rint_floor(self.down.log10(self.down.exp2(exponent - 1))))
        )
        return [
            (self.down.exp10(k), self.up.exp10(k), (Decimal((0, (1,), -k)), Decimal((1, (1,), -k))))
            for k in (places, places - 1)
        ]
