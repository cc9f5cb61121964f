"""An arithmetic of single numbers, applied to the elements of one row at once."""

from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Generic

import numpy as np

from .arithmetic import Arithmetic, N, Rows
from .formats import Array


def _each(operation: Callable[..., object], *operands: object) -> Array:
    result: Array = np.frompyfunc(operation, len(operands), 1)(*operands)
    return result


class OnRow(Arithmetic[Array], Generic[N]):
    """Its numbers are arrays of those of `a`: one for each element, or a single one that they share."""

    def __init__(self, a: Arithmetic[N]) -> None:
        self.a = a

    def number(self, value: object) -> Array:
        return _each(self.a.number, np.array(value, object, ndmin=1))

    def setting(self, value: object) -> Array:
        return _each(self.a.setting, np.array(value, object, ndmin=1))

    def mean(self, v: Array, rows: Rows) -> Array:
        return np.array([reduce(add, (self.a.share(item, len(v)) for item in v))], object)

    def row_length(self, v: Array, rows: Rows) -> Array:
        return self.number(len(v))

    def sqrt(self, v: Array) -> Array:
        return _each(self.a.sqrt, v)

    def square(self, v: Array) -> Array:
        return _each(self.a.square, v)

    def sign(self, v: Array) -> Array:
        return _each(self.a.sign, v)

    def rounded(self, v: Array) -> Array:
        return _each(self.a.rounded, v)

    def power(self, v: Array, n: int) -> Array:
        return _each(self.a.power, v, n)

    def total_weight(self, decay: Array, rounds: int) -> Array:
        return _each(self.a.total_weight, decay, rounds)

    def noise(self, v: Array, roundings: int) -> Array:
        return _each(self.a.noise, v, roundings)

    def maximum(self, p: Array, q: Array) -> Array:
        return _each(self.a.maximum, p, q)

    def add(self, p: Array, held: Array) -> Array:
        return _each(self.a.add, p, held)

    def sum(self, *terms: Array) -> Array:
        return _each(self.a.sum, *terms)

    def quotient(self, p: Array, q: Array, divisor: Array) -> Array:
        return _each(self.a.quotient, p, q, divisor)
