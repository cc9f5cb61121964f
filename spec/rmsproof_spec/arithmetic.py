"""What a rule may do with numbers.

The operators `+`, `-` and `*` are always exact. The methods below mark the places where a
floating-point implementation rounds: here they are exact too, and `band.rounding.Rounding` overrides
each with the error that it admits.
"""

from abc import ABC, abstractmethod
from functools import singledispatch
from typing import Generic, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from .formats import Array


class Number(Protocol):
    """Whatever an arithmetic computes with. It has no division, no order, and no mixing with floats."""

    def __add__(self, other: Self, /) -> Self: ...
    def __sub__(self, other: Self, /) -> Self: ...
    def __mul__(self, other: Self, /) -> Self: ...
    def __neg__(self) -> Self: ...
    def __rsub__(self, constant: int, /) -> Self: ...


N = TypeVar("N", bound=Number)

# The lengths of the rows that lie end to end along an array's last axis. None: each element is one.
Rows: TypeAlias = Array | None


class Arithmetic(ABC, Generic[N]):
    @abstractmethod
    def number(self, value: object) -> N:
        """An input that the format holds exactly: x, g or a part of the state."""

    @abstractmethod
    def sqrt(self, v: N) -> N: ...

    @abstractmethod
    def power(self, v: N, n: int) -> N:
        """vⁿ, exactly, for v ≥ 0 and a count of rounds n."""

    @abstractmethod
    def maximum(self, p: N, q: N) -> N: ...

    @abstractmethod
    def sign(self, v: N) -> N: ...

    @abstractmethod
    def quotient(self, p: N, q: N, divisor: N) -> N:
        """p·q / divisor, evaluated in any order."""

    def setting(self, value: object) -> N:
        """An input that an implementation may round: η, ρ, ε and the like."""
        return self.number(value)

    def minimum(self, p: N, q: N) -> N:
        return -self.maximum(-p, -q)

    def absolute(self, v: N) -> N:
        return self.maximum(self.maximum(v, -v), self.number(0))  # the 0 tells intervals its sign

    def square(self, v: N) -> N:
        """v², on its way into a `sum`."""
        return v * v

    def sum(self, *terms: N) -> N:
        """A sum of products, evaluated in any order: one update of an accumulator."""
        total = terms[0]
        for term in terms[1:]:
            total = total + term
        return total

    def add(self, p: N, held: N) -> N:
        """One addition, to a number that the implementation holds in a variable."""
        return p + held

    def rounded(self, v: N) -> N:
        """The result of any other single operation."""
        return v

    def total_weight(self, decay: N, rounds: int) -> N:
        """1 − decay^rounds: what the weights of a moving average add up to."""
        return 1 - self.power(decay, rounds)

    def mean(self, v: N, rows: Rows) -> N:
        """For each element, the mean of its row, summed in any order."""
        return v

    def share(self, v: N, n: int) -> N:
        """v / n, as one of the n terms of such a mean."""
        return self.quotient(self.number(1), v, self.number(n))

    def row_length(self, v: N, rows: Rows) -> N:
        return self.number(1 if rows is None else np.repeat(rows, rows))

    def noise(self, v: N, roundings: int) -> N:
        """Zero, give or take the error of rounding v that many times."""
        return self.number(0)


@singledispatch
def whole_power(v: Array, n: int | Array) -> Array:
    """vⁿ by repeated squaring, within n roundings.

    NumPy's own `power` is not correctly rounded, and gives other bits on other processors.
    """
    bits = np.asarray(n, np.int64)
    result = np.where(bits & 1, v, np.ones_like(v))
    while (bits := bits >> 1).any():
        v = v * v
        result = np.where(bits & 1, result * v, result)
    return result


def row_sums(v: Array, rows: Array) -> Array:
    """For each element, the sum of its row."""
    return np.repeat(np.add.reduceat(v, np.cumsum(rows) - rows, axis=-1), rows, axis=-1)


class Floating(Arithmetic[Array]):
    """Plain NumPy arithmetic: quick, with no guarantee."""

    def __init__(self, dtype: DTypeLike = np.float64) -> None:
        self.dtype = dtype

    def number(self, value: object) -> Array:
        return np.asarray(value, self.dtype)

    def sqrt(self, v: Array) -> Array:
        root: Array = np.sqrt(v)
        return root

    def power(self, v: Array, n: int) -> Array:
        return whole_power(v, n)

    def maximum(self, p: Array, q: Array) -> Array:
        larger: Array = np.maximum(p, q)
        return larger

    def mean(self, v: Array, rows: Rows) -> Array:
        return v if rows is None else row_sums(v, rows) / self.row_length(v, rows)

    def sign(self, v: Array) -> Array:
        return np.where(v < 0, -1, np.where(v > 0, 1, 0 * v))

    def quotient(self, p: Array, q: Array, divisor: Array) -> Array:
        result: Array = p * q / divisor
        return result
