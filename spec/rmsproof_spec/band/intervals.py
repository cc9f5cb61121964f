"""Outward-rounded intervals, whose ends may be NumPy arrays, mpmath numbers or symbols."""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np

End: TypeAlias = Any  # a number of the `Ends` in use
Flag: TypeAlias = Any  # the result of comparing two of them; combines with & and |


class Ends(ABC):
    """The numbers that an interval's ends are computed in. Their `+ - * /` round to nearest."""

    epsilon: Any  # twice their unit roundoff: a relative nudge by this moves at least one place

    @abstractmethod
    def convert(self, value: Any) -> End: ...

    @abstractmethod
    def sqrt(self, v: End) -> End: ...

    @abstractmethod
    def minimum(self, p: End, q: End) -> End: ...

    @abstractmethod
    def maximum(self, p: End, q: End) -> End: ...

    @abstractmethod
    def where(self, condition: Flag, then: Any, otherwise: Any) -> End: ...

    @abstractmethod
    def nonnegative(self, v: End) -> bool:
        """Whether v ≥ 0 is known. False is always safe, and only costs time."""

    def power_of_two(self, value: Any) -> Flag:
        """Whether an input is known to be ±2ⁿ. False is always safe, and only costs width."""
        return False


class ArrayEnds(Ends):
    def __init__(self, dtype: Any = np.float64) -> None:
        self.dtype = dtype
        self.epsilon = np.finfo(dtype).eps

    def convert(self, value: Any) -> End:
        return np.asarray(value, self.dtype)

    def sqrt(self, v: End) -> End:
        return np.sqrt(v)

    def minimum(self, p: End, q: End) -> End:
        return np.minimum(p, q)

    def maximum(self, p: End, q: End) -> End:
        return np.maximum(p, q)

    def where(self, condition: Flag, then: Any, otherwise: Any) -> End:
        return np.where(condition, then, otherwise)

    def nonnegative(self, v: End) -> bool:
        return not (v < 0).any()

    def power_of_two(self, value: Any) -> Flag:
        return np.abs(np.frexp(value)[0]) == 0.5


class Interval:
    """All the reals from `lo` to `hi`. The operators enclose the exact result."""

    __slots__ = ("ends", "hi", "lo", "nonnegative", "power_of_two")

    def __init__(
        self, ends: Ends, lo: End, hi: End, nonnegative: bool, power_of_two: Flag = False
    ) -> None:
        self.ends, self.lo, self.hi = ends, lo, hi
        self.nonnegative = nonnegative  # known to be: this spares most of the case analysis
        self.power_of_two = power_of_two  # known to be one, so that a product with it is exact

    @classmethod
    def point(cls, ends: Ends, value: Any) -> "Interval":
        v = ends.convert(value)
        return cls(ends, v, v, ends.nonnegative(v), ends.power_of_two(value))

    @property
    def magnitude(self) -> End:
        """The largest |v|."""
        return self.hi if self.nonnegative else self.ends.maximum(-self.lo, self.hi)

    @property
    def mignitude(self) -> End:
        """The smallest |v|."""
        ends = self.ends
        return self.lo if self.nonnegative else ends.maximum(ends.maximum(self.lo, -self.hi), 0)

    def scaled(self, relative: Any) -> "Interval":
        """All v·(1 + δ) with |δ| ≤ relative < 1."""
        return self._spread(relative + 2 * self.ends.epsilon)

    def padded(self, below: End, above: End | None = None) -> "Interval":
        """Wider by these amounts. Rounding never changes a sign, so neither does this."""
        lo = self.lo - below
        lo = self.ends.maximum(lo, 0) if self.nonnegative else lo
        return self._like(lo, self.hi + (below if above is None else above))._outward()

    def sqrt(self) -> "Interval":
        """The roots of the part that is not negative."""
        ends = self.ends
        lo, hi = (v if self.nonnegative else ends.maximum(v, 0) for v in (self.lo, self.hi))
        return Interval(ends, ends.sqrt(lo), ends.sqrt(hi), True)._outward()

    def reciprocal(self) -> "Interval":
        """Meaningful only where `lo` is positive."""
        ends = self.ends
        lo, hi = (ends.where(self.lo > 0, v, 1) for v in (self.lo, self.hi))
        return Interval(ends, 1 / ends.convert(hi), 1 / ends.convert(lo), True)._outward()

    def __neg__(self) -> "Interval":
        return Interval(self.ends, -self.hi, -self.lo, False, self.power_of_two)

    def __add__(self, other: "Interval") -> "Interval":
        nonnegative = self.nonnegative and other.nonnegative
        return Interval(self.ends, self.lo + other.lo, self.hi + other.hi, nonnegative)._outward()

    def __rsub__(self, constant: int) -> "Interval":
        lo = constant - self.hi
        return Interval(self.ends, lo, constant - self.lo, self.ends.nonnegative(lo))._outward()

    def __mul__(self, other: "Interval") -> "Interval":
        ends = self.ends
        if self.nonnegative and other.nonnegative:
            return self._like(self.lo * other.lo, self.hi * other.hi)._outward()
        p, q = (other, self) if other.nonnegative else (self, other)
        lo = ends.minimum(p.lo * q.lo, p.hi * q.lo)
        hi = ends.maximum(p.lo * q.hi, p.hi * q.hi)
        if not p.nonnegative:
            lo = ends.minimum(lo, ends.minimum(p.lo * q.hi, p.hi * q.hi))
            hi = ends.maximum(hi, ends.maximum(p.lo * q.lo, p.hi * q.lo))
        return Interval(ends, lo, hi, False)._outward()

    def __pow__(self, n: int) -> "Interval":
        """|v|ⁿ: the rules raise only to even powers, or numbers that are not negative."""
        return Interval(self.ends, self.mignitude**n, self.magnitude**n, True)._outward()

    def _like(self, lo: End, hi: End) -> "Interval":
        return Interval(self.ends, lo, hi, self.nonnegative)

    def _outward(self) -> "Interval":
        """Cover the rounding of the ends themselves."""
        return self._spread(self.ends.epsilon)

    def _spread(self, relative: Any) -> "Interval":
        lo, hi = (self.lo, self.hi) if self.nonnegative else (abs(self.lo), abs(self.hi))
        return self._like(self.lo - lo * relative, self.hi + hi * relative)


def ends_of(v: Any) -> tuple[Any, ...]:
    """Those of an interval, or a plain number itself."""
    return (v.lo, v.hi) if isinstance(v, Interval) else (v,)
