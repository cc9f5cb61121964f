"""Exact arithmetic, on SymPy's symbols, rationals and radicals."""

from fractions import Fraction
from functools import reduce
from operator import add, mul
from typing import Any, TypeAlias

import sympy
from gmpy2 import is_square, isqrt
from mpmath.ctx_iv import MPIntervalContext
from mpmath.libmp import to_rational

from ..arithmetic import Arithmetic

Expression: TypeAlias = Any  # SymPy has no types

FACTORED_BITS = 256  # SymPy looks for square factors in a radicand, which is slow for larger ones
# Under coupled weight decay each root holds the last, and is ten times as long.
DEEPEST_ROOT = 4


class Symbolic(Arithmetic[Expression]):
    """Terms just as the rule writes them: what theorems speak of, and what formulas show."""

    def number(self, value: Expression) -> Expression:
        return value if isinstance(value, sympy.Basic) else sympy.Rational(Fraction(value))

    def sqrt(self, v: Expression) -> Expression:
        return sympy.sqrt(v)

    def power(self, v: Expression, n: int) -> Expression:
        return v**n

    def quotient(self, p: Expression, q: Expression, divisor: Expression) -> Expression:
        return p * q / divisor

    def maximum(self, p: Expression, q: Expression) -> Expression:
        return sympy.Max(p, q)

    def sign(self, v: Expression) -> Expression:
        return sympy.sign(v)


class Root(sympy.Function):  # type: ignore[misc]
    """The root of a large integer that is not a square. `doit` makes it SymPy's own."""

    is_positive = is_irrational = is_algebraic = True

    def doit(self, **hints: object) -> Expression:
        return sympy.sqrt(self.args[0])

    def _eval_power(self, n: Expression) -> Expression:
        return self.args[0] ** (n // 2) * (self if n % 2 else 1) if n.is_Integer else None

    def _eval_evalf(self, bits: int) -> Expression:
        return sympy.sqrt(self.args[0]._eval_evalf(bits + 8))

    def _sympystr(self, printer: Any) -> str:
        return f"sqrt({printer.doprint(self.args[0])})"


class Exact(Symbolic):
    """Numbers, kept as flat sums of rationals times roots, in which equal terms cancel."""

    def sqrt(self, v: Expression) -> Expression:
        if _depth(v) >= DEEPEST_ROOT:
            raise OverflowError(f"exact roots may be nested at most {DEEPEST_ROOT} deep")
        if v.is_negative:
            raise ArithmeticError("the root of a negative number")
        if not v.is_Rational or (n := v.p * v.q).bit_length() <= FACTORED_BITS:
            return sympy.sqrt(v)
        return (sympy.Integer(int(isqrt(n))) if is_square(n) else Root(n)) / v.q

    def sum(self, *terms: Expression) -> Expression:
        return sympy.Add(*map(_flat, terms))

    def rounded(self, v: Expression) -> Expression:
        return _flat(v)

    def quotient(self, p: Expression, q: Expression, divisor: Expression) -> Expression:
        if divisor.is_zero:
            raise ArithmeticError("division by zero")
        rational, root = divisor.as_coeff_Add()
        if root and (root**2).is_Rational and root**2 != rational**2:
            return _flat(p * q / (root**2 - rational**2) * (root - rational))
        return _flat(p * q / divisor)


def _flat(v: Expression) -> Expression:
    return sympy.expand_mul(v, deep=False) if v.is_Mul else v


def _depth(v: Expression) -> int:
    """Of roots within roots."""
    is_root = isinstance(v, Root) or (v.is_Pow and not v.exp.is_Integer)
    return int(is_root) + max(map(_depth, v.args), default=0)


def is_small(v: Expression, bits: int) -> bool:
    """Whether an exact number can be written in about that many bits."""
    for part in sympy.preorder_traversal(v):
        bits -= int(part.p).bit_length() + int(part.q).bit_length() if part.is_Rational else 4
        if bits < 0:
            return False
    return True


def bounds(v: Expression, bits: int) -> tuple[Fraction, Fraction]:
    """Rationals on either side of an exact number, computed with at least that precision."""
    iv = MPIntervalContext()  # private: mpmath's global precision plays no part

    def root(v: Any) -> Any:
        return iv.sqrt(iv.mpf([max(v.a, 0), v.b]))  # the exact radicand is not negative

    def enclosed(v: Expression) -> Any:
        if v.is_Rational:
            return iv.mpf(int(v.p)) / int(v.q)
        if isinstance(v, Root):
            return root(enclosed(v.args[0]))
        if v.is_Pow:
            base = enclosed(v.base)
            for _ in range(v.exp.q.bit_length() - 1):  # the rules take only square roots
                base = root(base)
            return base ** int(v.exp.p)
        return reduce(add if v.is_Add else mul, map(enclosed, v.args))

    iv.prec = bits
    while not (result := enclosed(v)).delta < iv.inf:  # a divisor's interval held zero
        iv.prec *= 2
    lo, hi = (Fraction(*map(int, to_rational(end))) for end in result._mpi_)
    return lo, hi


def as_rational(v: Expression) -> Fraction | None:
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


def _nested_as_rational(v: Expression) -> Fraction | None:
    polynomial = sympy.minimal_polynomial(v.doit(), polys=True)
    if polynomial.degree() > 1:
        return None
    slope, intercept = polynomial.all_coeffs()
    return Fraction(-int(intercept), int(slope))
