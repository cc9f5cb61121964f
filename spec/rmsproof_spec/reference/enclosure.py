"""An arithmetic on intervals of MPFR numbers, each rounded outward."""

from fractions import Fraction
from functools import cache
from typing import Any, TypeAlias

import gmpy2
from gmpy2 import is_signed
from msgspec import Struct

from ..arithmetic import Arithmetic

Mpfr: TypeAlias = Any  # gmpy2 has no types, for its numbers or for their contexts


class Unbounded(ArithmeticError):
    """At this precision, a divisor may be zero or a radicand negative."""


@cache
def contexts(bits: int) -> tuple[Mpfr, Mpfr]:
    """Rounding down and up. They are private: no global precision is read or changed."""
    modes = (gmpy2.RoundDown, gmpy2.RoundUp)
    down, up = (gmpy2.context(precision=bits, round=mode) for mode in modes)
    return down, up


class Enclosure(Struct, gc=False):
    """Ends that hold an exact number, and the contexts that round them."""

    lo: Mpfr
    hi: Mpfr
    down: Mpfr
    up: Mpfr

    def __add__(self, other: "Enclosure") -> "Enclosure":
        down, up = self.down, self.up
        return Enclosure(down.add(self.lo, other.lo), up.add(self.hi, other.hi), down, up)

    def __sub__(self, other: "Enclosure") -> "Enclosure":
        down, up = self.down, self.up
        return Enclosure(down.sub(self.lo, other.hi), up.sub(self.hi, other.lo), down, up)

    def __rsub__(self, constant: int) -> "Enclosure":
        down, up = self.down, self.up
        return Enclosure(down.sub(constant, self.hi), up.sub(constant, self.lo), down, up)

    def __neg__(self) -> "Enclosure":
        return Enclosure(self.down.minus(self.hi), self.up.minus(self.lo), self.down, self.up)

    def __mul__(self, other: "Enclosure") -> "Enclosure":
        down, up, lo, hi = self.down, self.up, other.lo, other.hi
        if not is_signed(self.lo):
            least = down.mul(self.hi if is_signed(lo) else self.lo, lo)
            return Enclosure(least, up.mul(self.lo if is_signed(hi) else self.hi, hi), down, up)
        corners = [(p, q) for p in (self.lo, self.hi) for q in (lo, hi)]
        least = min(down.mul(p, q) for p, q in corners)
        return Enclosure(least, max(up.mul(p, q) for p, q in corners), down, up)


class Enclosing(Arithmetic[Enclosure]):
    def __init__(self, bits: int) -> None:
        self.down, self.up = contexts(bits)
        self.zero = self.down.plus(0.0)

    def number(self, value: object) -> Enclosure:
        down, up = self.down, self.up
        if isinstance(value, float):
            exact = down.plus(value)
            return Enclosure(exact, exact, down, up)
        ratio = gmpy2.mpq(value)
        return Enclosure(down.add(self.zero, ratio), up.add(self.zero, ratio), down, up)

    def between(self, lo: Fraction, hi: Fraction) -> Enclosure:
        return Enclosure(self.number(lo).lo, self.number(hi).hi, self.down, self.up)

    def square(self, v: Enclosure) -> Enclosure:
        down, up = self.down, self.up
        if is_signed(v.hi):
            return Enclosure(down.square(v.hi), up.square(v.lo), down, up)
        if is_signed(v.lo):
            return Enclosure(self.zero, max(up.square(v.lo), up.square(v.hi)), down, up)
        return Enclosure(down.square(v.lo), up.square(v.hi), down, up)

    def sqrt(self, v: Enclosure) -> Enclosure:
        if v.lo < self.zero:
            raise Unbounded
        return Enclosure(self.down.sqrt(v.lo), self.up.sqrt(v.hi), self.down, self.up)

    def power(self, v: Enclosure, n: int) -> Enclosure:
        if v.lo < self.zero:
            raise Unbounded
        return Enclosure(self.down.pow(v.lo, n), self.up.pow(v.hi, n), self.down, self.up)

    def quotient(self, p: Enclosure, q: Enclosure, divisor: Enclosure) -> Enclosure:
        if divisor.lo <= self.zero:
            raise Unbounded
        down, up, top = self.down, self.up, p * q
        least = down.div(top.lo, divisor.lo if is_signed(top.lo) else divisor.hi)
        most = up.div(top.hi, divisor.hi if is_signed(top.hi) else divisor.lo)
        return Enclosure(least, most, down, up)

    def maximum(self, p: Enclosure, q: Enclosure) -> Enclosure:
        return Enclosure(max(p.lo, q.lo), max(p.hi, q.hi), self.down, self.up)

    def sign(self, v: Enclosure) -> Enclosure:
        return self.between(Fraction(gmpy2.sign(v.lo)), Fraction(gmpy2.sign(v.hi)))
