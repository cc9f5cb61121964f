"""Exact arithmetic, on SymPy's symbols, rationals and radicals."""

from fractions import Fraction
from typing import Any

import sympy
from gmpy2 import is_square, isqrt

from .arithmetic import Arithmetic, Number


class Symbolic(Arithmetic):
    """Terms just as the rule writes them: what theorems speak of, and what formulas show."""

    def number(self, value: Any) -> Number:
        return value if isinstance(value, sympy.Basic) else sympy.Rational(Fraction(value))

    def sqrt(self, v: Number) -> Number:
        return sympy.sqrt(v)

    def maximum(self, p: Number, q: Number) -> Number:
        return sympy.Max(p, q)

    def sign(self, v: Number) -> Number:
        return sympy.sign(v)


class Exact(Symbolic):
    """Numbers, kept as flat sums of rationals times roots, in which equal terms cancel."""

    def sqrt(self, v: Number) -> Number:
        if v.is_negative:
            raise ArithmeticError("the root of a negative number")
        return sympy.sqrt(v)

    def sum(self, *terms: Number) -> Number:
        return sympy.Add(*map(_flat, terms))

    def rounded(self, v: Number) -> Number:
        return _flat(v)

    def quotient(self, p: Number, q: Number, divisor: Number) -> Number:
        if divisor.is_zero:
            raise ArithmeticError("division by zero")
        rational, root = divisor.as_coeff_Add()
        if root and (root**2).is_Rational and root**2 != rational**2:
            return _flat(p * q / (root**2 - rational**2) * (root - rational))
        return _flat(p * q / divisor)


def _flat(v: Number) -> Number:
    return sympy.expand_mul(v, deep=False) if v.is_Mul else v


def size(v: Number) -> int:
    """The bits that the rationals in an exact number take."""
    return sum(int(r.p).bit_length() + int(r.q).bit_length() for r in v.atoms(sympy.Rational))


def as_rational(v: Number) -> Fraction | None:
    """The value of an exact number if it is rational, however it is written."""
    # Roots of rationals whose pairwise products are not squares are linearly independent over ℚ.
    # SymPy only looks for small square factors, so group the roots here, with no factoring.
    coefficients = {1: Fraction(0)}
    for root, coefficient in v.as_coefficients_dict().items():
        radicand = root**2
        if not radicand.is_Integer:
            return _nested_as_rational(v)
        n = int(radicand)
        m = next((m for m in coefficients if is_square(m * n)), n)
        term = Fraction(coefficient.p, coefficient.q) * Fraction(int(isqrt(m * n)), m)
        coefficients[m] = coefficients.get(m, Fraction(0)) + term
    rational = coefficients.pop(1)
    return None if any(coefficients.values()) else rational


def _nested_as_rational(v: Number) -> Fraction | None:
    polynomial = sympy.minimal_polynomial(v, polys=True)
    if polynomial.degree() > 1:
        return None
    slope, intercept = polynomial.all_coeffs()
    return Fraction(-int(intercept), int(slope))
