"""The binary floating-point formats that implementations are judged in."""

import math
from functools import singledispatch
from typing import Any, Literal, TypeAlias

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]
FormatName = Literal["float64", "float32", "float16", "bfloat16"]


@singledispatch
def binade(values: Array) -> Array:
    """The largest power of two that is at most each magnitude; ½ where there is none."""
    return np.asarray(np.ldexp(0.5, np.frexp(values)[1]))


class Format(Struct, frozen=True):
    """A precision and an exponent range."""

    name: FormatName
    precision: int  # bits of significand, the hidden one included
    tiny: float  # the smallest normal number
    huge: float  # the largest finite number

    @property
    def u(self) -> float:
        """The unit roundoff."""
        return 2.0**-self.precision

    @property
    def subnormal(self) -> float:
        """The smallest positive number."""
        return self.tiny * (2 * self.u)

    @property
    def dtype(self) -> np.dtype[np.floating]:
        if self.name == "bfloat16":
            import ml_dtypes  # noqa: F401 (teaches NumPy the name, and is slow to import)
        return np.dtype(self.name)

    def exceeds(self, other: "Format") -> bool:
        """Whether it holds every number of the other, and more."""
        return self.precision > other.precision and self.huge >= other.huge

    def unbounded(self) -> "Format":
        """The same precision, with neither underflow nor overflow."""
        return Format(self.name, self.precision, 0.0, math.inf)

    def nearest(self, values: ArrayLike) -> Array:
        """Round to this precision, ties to even, as float64. Overflow is the caller's concern."""
        values = np.asarray(values, np.float64)
        spacing = np.maximum(self._normal_spacing(values), self.subnormal)
        return np.asarray(np.rint(values / spacing) * spacing)

    def ulp(self, values: Array) -> Array:
        """The gap above each magnitude; below `tiny`, all that a flush to zero may lose."""
        return np.where(np.abs(values) < self.tiny, self.tiny, binade(values) * (2 * self.u))

    def _normal_spacing(self, values: Array) -> Array:
        exponent = np.frexp(values)[1] - self.precision
        return np.asarray(np.ldexp(1.0, np.maximum(exponent, -1074)))


def _ieee(name: FormatName, precision: int, max_exponent: int) -> Format:
    huge = math.ldexp(2 - 2.0 ** (1 - precision), max_exponent)
    return Format(name, precision, 2.0 ** (1 - max_exponent), huge)


FLOAT64 = _ieee("float64", 53, 1023)
FLOAT32 = _ieee("float32", 24, 127)
FLOAT16 = _ieee("float16", 11, 15)
BFLOAT16 = _ieee("bfloat16", 8, 127)
FORMATS: dict[str, Format] = {f.name: f for f in (FLOAT64, FLOAT32, FLOAT16, BFLOAT16)}
FORMAT_WITH_BITS: dict[int, FormatName] = {f.precision: f.name for f in FORMATS.values()}
