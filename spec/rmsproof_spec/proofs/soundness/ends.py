"""Runs `Interval` and `Rounding` on symbols, to get the very expressions that the band evaluates."""

import operator
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import sympy

from ...band.intervals import Ends, Interval
from ...band.rounding import Model, Rounding
from ..terms import Abs, Claim, Max, Min, Term, Where

# The unit roundoffs of the step's format and of the accumulator's, and their range.
u, u_state, tiny, huge = sympy.symbols("u uᵣ tiny huge")


def term(value: Any) -> Term:
    if isinstance(value, float):
        return sympy.Rational(value)
    return value.term if isinstance(value, SymbolicEnd) else sympy.sympify(value, strict=True)


def _lifted(operation: Callable[..., Term], reflected: bool = False) -> Any:
    def method(*operands: Any) -> Any:
        result = operation(*map(term, operands[::-1] if reflected else operands))
        return SymbolicEnd(result) if isinstance(result, sympy.Expr) else result

    return method


class SymbolicEnd:
    """A term that the band's code can compute with. Its `abs` is the kernel's, and not SymPy's."""

    def __init__(self, value: Any) -> None:
        self.term = term(value)

    __add__ = __radd__ = _lifted(operator.add)
    __mul__ = __rmul__ = _lifted(operator.mul)
    __sub__, __rsub__ = _lifted(operator.sub), _lifted(operator.sub, reflected=True)
    __truediv__, __rtruediv__ = _lifted(operator.truediv), _lifted(operator.truediv, reflected=True)
    __pow__, __neg__, __abs__ = _lifted(operator.pow), _lifted(operator.neg), _lifted(Abs)
    __le__, __gt__, __ge__ = _lifted(operator.le), _lifted(operator.gt), _lifted(operator.ge)
    __eq__ = _lifted(partial(sympy.Eq, evaluate=False))

    def __lt__(self, other: Any) -> Any:
        return sympy.true if other is np.inf else self.term < term(other)  # every end is real

    def __array_ufunc__(self, function: Any, method: str, *operands: Any) -> "SymbolicEnd":
        return SymbolicEnd({np.maximum: Max}[function](*map(term, operands)))

    def __array_function__(
        self, function: Any, types: Any, operands: Any, keywords: Any
    ) -> "SymbolicEnd":
        return SymbolicEnd({np.where: Where}[function](*map(term, operands)))

    def __bool__(self) -> bool:
        raise TypeError("the band may not branch on the value of an end")


class SymbolicEnds(Ends[SymbolicEnd]):
    """Exact ends. Where the band asks whether one is known to be ≥ 0, the answer is `known`."""

    epsilon = 0

    def __init__(self, known: bool = False) -> None:
        self.known = known

    def convert(self, value: Any) -> SymbolicEnd:
        return SymbolicEnd(value)

    def sqrt(self, v: Any) -> SymbolicEnd:
        return SymbolicEnd(sympy.sqrt(term(v)))

    def power(self, v: Any, n: int) -> SymbolicEnd:
        return SymbolicEnd(term(v) ** n)

    def minimum(self, p: Any, q: Any) -> SymbolicEnd:
        return SymbolicEnd(Min(term(p), term(q)))

    def maximum(self, p: Any, q: Any) -> SymbolicEnd:
        return SymbolicEnd(Max(term(p), term(q)))

    def where(self, condition: Any, then: Any, otherwise: Any) -> SymbolicEnd:
        if condition in (True, False):
            return SymbolicEnd(then if condition else otherwise)
        return SymbolicEnd(Where(condition, term(then), term(otherwise)))

    def nonnegative(self, v: Any) -> bool:
        return self.known


def interval(
    lo: Term, hi: Term, nonnegative: bool, power_of_two: Any = False
) -> Interval[SymbolicEnd]:
    return Interval(
        SymbolicEnds(nonnegative), SymbolicEnd(lo), SymbolicEnd(hi), nonnegative, power_of_two
    )


def any_model(smallest: Term = tiny) -> Model:
    """Any two formats. Each operation reads only one of them."""

    def format_with(roundoff: Term) -> Any:
        ends = {"u": roundoff, "tiny": smallest, "huge": huge, "subnormal": 2 * roundoff * smallest}
        return SimpleNamespace(**{name: SymbolicEnd(value) for name, value in ends.items()})

    step, state = format_with(u), format_with(u_state)
    return Model(state, state, step, step)


def rounding() -> Rounding[SymbolicEnd]:
    return Rounding(any_model(), SymbolicEnds())


def inside(value: Term, band: Interval[SymbolicEnd]) -> tuple[Claim, ...]:
    """The value is in the interval, and the interval keeps any promise not to be negative."""
    lo, hi = term(band.lo), term(band.hi)
    return (*([lo >= 0] if band.nonnegative else []), lo <= value, value <= hi)
