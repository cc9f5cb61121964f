"""Outward-rounded intervals, whose ends may be NumPy arrays, mpmath numbers or symbols."""

from abc import ABC, abstractmethod
from typing import Generic, Protocol, Self, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from ..arithmetic import whole_power
from ..formats import Array


class Flags(Protocol):
    """The result of comparing ends: one truth, an array of them, or a symbolic claim."""

    def __and__(self, other: "Flag", /) -> "Flag": ...
    def __rand__(self, other: "Flag", /) -> "Flag": ...
    def __invert__(self) -> "Flag": ...
    def __or__(self, other: "Flag", /) -> "Flag": ...
    def __ror__(self, other: "Flag", /) -> "Flag": ...


Flag: TypeAlias = Flags | bool | Array


class End(Protocol):
    """A number that an interval's ends are computed in. Its `+ - * /` round to nearest."""

    def __add__(self, other: Self | float, /) -> Self: ...
    def __radd__(self, other: float, /) -> Self: ...
    def __sub__(self, other: Self | float, /) -> Self: ...
    def __rsub__(self, other: float, /) -> Self: ...
    def __mul__(self, other: Self | float, /) -> Self: ...
    def __rmul__(self, other: float, /) -> Self: ...
    def __truediv__(self, other: Self | float, /) -> Self: ...
    def __rtruediv__(self, other: float, /) -> Self: ...
    def __neg__(self) -> Self: ...
    def __abs__(self) -> Self: ...
    def __lt__(self, other: Self | float, /) -> Flag: ...
    def __le__(self, other: Self | float, /) -> Flag: ...
    def __gt__(self, other: Self | float, /) -> Flag: ...


E = TypeVar("E", bound=End)


def size(v: E) -> E:
    """`abs`, which mypy cannot follow through a type variable."""
    return v.__abs__()


class Ends(ABC, Generic[E]):
    """What else can be done with one kind of end."""

    epsilon: (
        E | float
    )  # twice their unit roundoff: a relative nudge by this moves at least one place
    smallest: E | float = 0  # the most that one operation loses by underflow, if it can underflow

    @abstractmethod
    def convert(self, value: object) -> E: ...

    @abstractmethod
    def sqrt(self, v: E) -> E: ...

    @abstractmethod
    def power(self, v: E, n: int) -> E:
        """vⁿ, within n roundings."""

    @abstractmethod
    def minimum(self, p: E, q: E | float) -> E: ...

    @abstractmethod
    def maximum(self, p: E, q: E | float) -> E: ...

    @abstractmethod
    def where(self, condition: Flag, then: E | float, otherwise: E | float) -> E: ...

    @abstractmethod
    def nonnegative(self, v: E) -> bool:
        """Whether v ≥ 0 is known. False is always safe, and only costs time."""

    def power_of_two(self, v: E) -> Flag:
        """Whether an input is known to be ±2ⁿ. False is always safe, and only costs width."""
        return False


class ArrayEnds(Ends[Array]):
    def __init__(self, dtype: DTypeLike = np.float64) -> None:
        self.dtype, limits = dtype, np.finfo(cast(np.dtype[np.floating], dtype))
        self.epsilon = np.asarray(limits.eps)
        # Subnormals of `long double` are very slow, and far below anything that a format holds.
        wide = limits.bits > 64
        self.smallest = np.asarray(limits.smallest_normal if wide else limits.smallest_subnormal)

    def convert(self, value: object) -> Array:
        return np.asarray(value, self.dtype)

    def sqrt(self, v: Array) -> Array:
        root: Array = np.sqrt(v)
        return root

    def power(self, v: Array, n: int) -> Array:
        return whole_power(v, n)

    def minimum(self, p: Array, q: Array | float) -> Array:
        smaller: Array = np.minimum(p, q)
        return smaller

    def maximum(self, p: Array, q: Array | float) -> Array:
        larger: Array = np.maximum(p, q)
        return larger

    def where(self, condition: Flag, then: Array | float, otherwise: Array | float) -> Array:
        return np.where(condition, then, otherwise)  # type: ignore[arg-type]

    def nonnegative(self, v: Array) -> bool:
        return not (v < 0).any()

    def power_of_two(self, v: Array) -> Flag:
        half: Array = np.abs(np.frexp(v)[0]) == 0.5
        return half


class Interval(Generic[E]):
    """All the reals from `lo` to `hi`. The operators enclose the exact result."""

    __slots__ = ("ends", "hi", "lo", "nonnegative", "power_of_two")

    def __init__(
        self, ends: Ends[E], lo: E, hi: E, nonnegative: bool, power_of_two: Flag = False
    ) -> None:
        self.ends, self.lo, self.hi = ends, lo, hi
        self.nonnegative = nonnegative  # known to be: this spares most of the case analysis
        self.power_of_two = power_of_two  # known to be one, so that a product with it is exact

    @classmethod
    def point(cls, ends: Ends[E], value: object) -> "Interval[E]":
        v = ends.convert(value)
        return cls(ends, v, v, ends.nonnegative(v), ends.power_of_two(v))

    @property
    def magnitude(self) -> E:
        """The largest |v|."""
        return self.hi if self.nonnegative else self.ends.maximum(-self.lo, self.hi)

    @property
    def mignitude(self) -> E:
        """The smallest |v|."""
        ends = self.ends
        return self.lo if self.nonnegative else ends.maximum(ends.maximum(self.lo, -self.hi), 0)

    def scaled(self, relative: E | float) -> "Interval[E]":
        """All v·(1 + δ) with |δ| ≤ relative < 1."""
        return self._spread(relative + 2 * self.ends.epsilon)._underflowed(self)

    def padded(self, below: E, above: E | None = None) -> "Interval[E]":
        """Wider by these amounts. Rounding never changes a sign, so neither does this."""
        lo = self.lo - below
        lo = self.ends.maximum(lo, 0) if self.nonnegative else lo
        return self._like(lo, self.hi + (below if above is None else above))._outward()

    def sqrt(self) -> "Interval[E]":
        """The roots of the part that is not negative."""
        ends = self.ends
        lo, hi = (v if self.nonnegative else ends.maximum(v, 0) for v in (self.lo, self.hi))
        return Interval(ends, ends.sqrt(lo), ends.sqrt(hi), True)._outward()

    def reciprocal(self) -> "Interval[E]":
        """Meaningful only where `lo` is positive."""
        ends = self.ends
        lo, hi = (ends.where(self.lo <= 0, 1, v) for v in (self.lo, self.hi))  # a NaN stays one
        inverse = Interval(ends, 1 / ends.convert(hi), 1 / ends.convert(lo), True)
        return inverse._outward()._underflowed()

    def __neg__(self) -> "Interval[E]":
        return Interval(self.ends, -self.hi, -self.lo, False, self.power_of_two)

    def __add__(self, other: "Interval[E]") -> "Interval[E]":
        nonnegative = self.nonnegative and other.nonnegative
        return Interval(self.ends, self.lo + other.lo, self.hi + other.hi, nonnegative)._outward()

    def __sub__(self, other: "Interval[E]") -> "Interval[E]":
        return self + -other

    def __rsub__(self, constant: int) -> "Interval[E]":
        lo = constant - self.hi
        return Interval(self.ends, lo, constant - self.lo, self.ends.nonnegative(lo))._outward()

    def __mul__(self, other: "Interval[E]") -> "Interval[E]":
        ends = self.ends
        if self.nonnegative and other.nonnegative:
            return (
                self._like(self.lo * other.lo, self.hi * other.hi)
                ._outward()
                ._underflowed(self, other)
            )
        p, q = (other, self) if other.nonnegative else (self, other)
        lo = ends.minimum(p.lo * q.lo, p.hi * q.lo)
        hi = ends.maximum(p.lo * q.hi, p.hi * q.hi)
        if not p.nonnegative:
            lo = ends.minimum(lo, ends.minimum(p.lo * q.hi, p.hi * q.hi))
            hi = ends.maximum(hi, ends.maximum(p.lo * q.lo, p.hi * q.lo))
        return Interval(ends, lo, hi, False)._outward()._underflowed(self, other)

    def square(self) -> "Interval[E]":
        lo, hi = self.mignitude, self.magnitude
        return Interval(self.ends, lo * lo, hi * hi, True)._outward()._underflowed(self)

    def power(self, n: int) -> "Interval[E]":
        """|v|ⁿ, for |v| ≤ 1 or not far above it."""
        ends = self.ends
        power = Interval(ends, ends.power(self.mignitude, n), ends.power(self.magnitude, n), True)
        return power._spread((n + 1) * ends.epsilon)._underflowed(self)

    def _like(self, lo: E, hi: E) -> "Interval[E]":
        return Interval(self.ends, lo, hi, self.nonnegative)

    def _outward(self) -> "Interval[E]":
        """Cover the rounding of the ends themselves."""
        return self._spread(self.ends.epsilon)

    def _underflowed(self, *factors: "Interval[E]") -> "Interval[E]":
        """Cover an underflow of the ends, which no relative nudge does. A product with 0 is exact."""
        ends = self.ends
        if not ends.smallest:
            return self
        lost = ends.convert(ends.smallest)
        for factor in factors:
            lost = ends.minimum(lost, factor.magnitude)
        lo = self.lo - lost
        return self._like(ends.maximum(lo, 0) if self.nonnegative else lo, self.hi + lost)

    def _spread(self, relative: E | float) -> "Interval[E]":
        lo, hi = (self.lo, self.hi) if self.nonnegative else (size(self.lo), size(self.hi))
        return self._like(self.lo - lo * relative, self.hi + hi * relative)
