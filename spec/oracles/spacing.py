"""The formats' limits, roundings and ulps, against NumPy's and ml_dtypes' own."""

from functools import partial

import ml_dtypes
import numpy as np
from machine import Machine, every_finite

from rmsproof_spec.formats import FORMAT_WITH_BITS, FORMATS, binade

UNIT = "numbers, rounded or measured"


def numbers(name, stride):
    """All the numbers of a 16-bit format; of a wider one, those around each power of two."""
    limits = ml_dtypes.finfo(name)
    if limits.bits == 16:
        return np.unique(abs(every_finite(name)))[::stride]
    powers = np.ldexp(1.0, np.arange(limits.minexp - limits.nmant, limits.maxexp)).astype(name)
    return np.concatenate([np.nextafter(powers, 0), powers, np.nextafter(powers, np.inf)])


def one_format(name, stride):
    fmt, limits = FORMATS[name], ml_dtypes.finfo(name)
    theirs = (limits.eps / 2, limits.smallest_subnormal, limits.smallest_normal, limits.max)
    assert (fmt.u, fmt.subnormal, fmt.tiny, fmt.huge) == tuple(map(float, theirs)), "its limits"
    assert fmt.dtype == limits.dtype and FORMAT_WITH_BITS[limits.nmant + 1] == name, "its name"

    held = np.append(numbers(name, stride), fmt.tiny).astype(name)
    held = held[held < limits.max]
    v, above = held.astype(float), np.nextafter(held, limits.max).astype(float)
    even = held.view(f"u{held.itemsize}") % 2 == 0
    rounded = [(v, v)]
    if name != "float64":
        middle = (v + above) / 2
        rounded += [(np.nextafter(middle, 0), v), (np.nextafter(middle, np.inf), above)]
        rounded += [(middle, np.where(even, v, above))]
    for side in (1, -1):
        for exact, nearest in rounded:
            assert (fmt.nearest(side * exact) == side * nearest).all(), "the nearest number"
            assert (Machine(name)(side * exact) == side * nearest).all(), "the oracle's rounding"
        assert (fmt.ulp(side * v) == np.where(v < fmt.tiny, fmt.tiny, above - v)).all(), "an ulp"
    assert (fmt.unbounded().nearest(v) == v).all(), "rounding with no underflow"
    exceeded = {other for other in FORMATS if fmt.exceeds(FORMATS[other])}
    assert exceeded == {other for other in FORMATS if ml_dtypes.finfo(other).bits < limits.bits}
    assert fmt.unbounded().exceeds(FORMATS["bfloat16"].unbounded()) == (name != "bfloat16")
    assert binade(np.array(0.0)) == 0.5, "the binade of 0"
    return len(v)


def checks(stride=1):
    for name in ("float16", "bfloat16", "float32", "float64"):
        yield name, partial(one_format, name, stride)
