"""What a rule may do with numbers.

The operators `+`, `-`, `*` and `**` are always exact. The methods below mark the places where a
floating-point implementation rounds: here they are exact too, and `rounding.Rounding` overrides each
with the error that it admits.
"""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np

Number: TypeAlias = Any  # whatever the arithmetic in use computes with


class Arithmetic(ABC):
    @abstractmethod
    def number(self, value: Any) -> Number:
        """An input that the format holds exactly: x, g or an accumulator."""

    @abstractmethod
    def sqrt(self, v: Number) -> Number: ...

    @abstractmethod
    def maximum(self, p: Number, q: Number) -> Number: ...

    @abstractmethod
    def sign(self, v: Number) -> Number: ...

    def setting(self, value: Any) -> Number:
        """An input that an implementation may round: η, ρ, ε and the like."""
        return self.number(value)

    def minimum(self, p: Number, q: Number) -> Number:
        return -self.maximum(-p, -q)

    def absolute(self, v: Number) -> Number:
        return self.maximum(self.maximum(v, -v), self.number(0))  # the 0 tells intervals its sign

    def square(self, v: Number) -> Number:
        """v², on its way into a `sum`."""
        return v * v

    def sum(self, *terms: Number) -> Number:
        """A sum of products, evaluated in any order: one update of an accumulator."""
        return sum(terms[1:], terms[0])

    def add(self, p: Number, held: Number) -> Number:
        """One addition, to a number that the implementation holds in a variable."""
        return p + held

    def rounded(self, v: Number) -> Number:
        """The result of any other single operation."""
        return v

    def quotient(self, p: Number, q: Number, divisor: Number) -> Number:
        """p·q / divisor, evaluated in any order."""
        return p * q / divisor

    def noise(self, v: Number, roundings: int) -> Number:
        """Zero, give or take the error of rounding v that many times."""
        return self.number(0)


class Floating(Arithmetic):
    """Plain NumPy arithmetic: quick, with no guarantee."""

    def __init__(self, dtype: Any = np.float64) -> None:
        self.dtype = dtype

    def number(self, value: Any) -> Number:
        return np.asarray(value, self.dtype)

    def sqrt(self, v: Number) -> Number:
        return np.sqrt(v)

    def maximum(self, p: Number, q: Number) -> Number:
        return np.maximum(p, q)

    def sign(self, v: Number) -> Number:
        return np.sign(v)
