"""With rounded ends, each operation on intervals holds the exact result, and hardly more.

The theorems take the ends to be exact. Here they are each kind that the band uses, down to numbers
whose products underflow, and the exact result is computed in rationals.
"""

import operator
from functools import partial
from itertools import combinations_with_replacement, product

import numpy as np
from gmpy2 import mpq
from mpmath.libmp import to_rational

from rmsproof_spec.band.intervals import ArrayEnds, Ends, Interval
from rmsproof_spec.band.precise import MpmathEnds

UNIT = "operations on intervals, against rationals"
SIZES = (1 / 3, 0.7, 1.0, 1.9, 2.0, 1e-170, 3e-162, 7 * 5e-324, 2.3e-308, 1e150)
# For each kind of end, its unit roundoff, and the most that the band may add for an underflow.
KINDS = {
    "float64": (ArrayEnds, 2.0**-53, mpq(2) ** -1071),
    "long double": (
        partial(ArrayEnds, np.longdouble),
        float(np.finfo(np.longdouble).eps) / 2,
        mpq(2) ** -1071,
    ),
    "mpmath": (MpmathEnds, 2.0**-128, 0),
}


def rational(end):
    if hasattr(end, "_mpf_"):
        return mpq(*to_rational(end._mpf_))
    assert np.isfinite(end), f"an end is {end}"
    return mpq(*np.asarray(end)[()].as_integer_ratio())


def intervals(ends, sizes):
    """Each interval with such ends; one that is not negative comes both flagged and not."""
    values = sorted({0.0, *sizes, *(-v for v in sizes[::2])})
    for lo, hi in combinations_with_replacement(values, 2):
        for flag in {False, lo >= 0}:
            yield Interval(ends, ends.convert(lo), ends.convert(hi), flag)


def members(v):
    """Where an operation that is monotonic on each side of zero has its extremes."""
    lo, hi = rational(v.lo), rational(v.hi)
    return [lo, hi, min(max(lo, 0), hi)]


def within(result, exact, roundings, kind, degree=1):
    """Hold the ends, raised to `degree`, to the least and the greatest of the exact results."""
    _, u, underflow = KINDS[kind]
    lo, hi = rational(result.lo), rational(result.hi)
    assert lo >= 0 or not result.nonnegative, "it is wrongly known not to be negative"
    for end, extreme, side in ((lo, min(exact), -1), (hi, max(exact), 1)):
        excess = side * (end**degree - extreme)
        assert excess >= 0, f"{float(end)} leaves out an exact result"
        allowed = roundings * mpq(u) * abs(extreme) + (underflow if any(exact) else 0)
        assert excess <= allowed, f"{float(end)} is too far out"


def unary(kind):
    ends, count = KINDS[kind][0](), 0
    for v in intervals(ends, SIZES):
        held, count = members(v), count + 1
        assert rational(v.magnitude) == max(map(abs, held)), "the magnitude"
        assert rational(v.mignitude) == min(map(abs, held)), "the mignitude"
        within(-v, [-x for x in held], 0, kind)
        within(1 - v, [1 - x for x in held], 4, kind)
        within(v.square(), [x * x for x in held], 4, kind)
        within(v.sqrt(), [max(x, 0) for x in held], 8, kind, degree=2)
        assert v.sqrt().nonnegative and v.square().nonnegative, "a root or a square is signed"
        assert (1 - v).nonnegative == (max(held) <= 1), "the sign of a complement"
        for relative in (2.0**-8, 0.3):
            scaled = [x * (1 + side * mpq(relative)) for x in held for side in (1, -1)]
            within(v.scaled(relative), scaled, 10, kind)
        for below, above in ((0.1, 0.1), (0.1, 0.6)):
            padded = [x + mpq(pad) for x in held for pad in (-below, above)]
            padded = [max(x, 0) for x in padded] if v.nonnegative else padded
            pads = map(ends.convert, dict.fromkeys((below, above)))
            within(v.padded(*pads), padded, 4, kind)
        if min(held) > 1e-308:
            within(v.reciprocal(), [1 / x for x in held], 4, kind)
    return count


def inverses(kind):
    """The reciprocal of the largest numbers underflows. That of an interval with 0 in it is finite."""
    ends, values = KINDS[kind][0](), [1.7e308 / n for n in range(1, 4)]
    for value in values:
        inverse = Interval.point(ends, value).reciprocal()
        within(inverse, [1 / mpq(value)], 4, kind)
        assert inverse.nonnegative, "a reciprocal is signed"
    for lo in (0.0, -2.0):
        inverse = Interval(ends, ends.convert(lo), ends.convert(3.0), False).reciprocal()
        assert 0 < rational(inverse.lo) <= rational(inverse.hi), "the reciprocal of 0"
    return len(values)


def powers(kind):
    ends, count = KINDS[kind][0](), 0
    for v, n in product(intervals(ends, (0.3, 0.999, 0.61)), (0, 1, 2, 7, 600)):
        within(v.power(n), [abs(x) ** n for x in members(v)], 3 * n + 4, kind)
        assert v.power(n).nonnegative, "a power is signed"
        count += 1
    return count


def binary(kind, operation, sizes):
    operands = list(intervals(KINDS[kind][0](), sizes))
    for p, q in product(operands, repeat=2):
        result = operation(p, q)
        within(result, [operation(x, y) for x in members(p) for y in members(q)], 4, kind)
        signed = operation is operator.sub or not (p.nonnegative and q.nonnegative)
        assert result.nonnegative != signed, "the sign that is known"
        assert not result.power_of_two, "it is wrongly known to be a power of two"
    return len(operands) ** 2


def points(kind):
    ends, values = KINDS[kind][0](), (0.0, 0.25, -2.0, 0.3, -3.0, 1.0)
    assert not Ends.power_of_two(ends, 3.0), "by default, every number is taken for ±2ⁿ"
    for value in values:
        point = Interval.point(ends, value)
        assert rational(point.lo) == rational(point.hi) == value, f"the point {value}"
        assert point.nonnegative == (value >= 0), f"the sign of {value}"
        for v in (point, -point):
            assert v.power_of_two == (abs(value) in (0.25, 1, 2)), f"whether {value} is ±2ⁿ"
    return len(values)


def checks(stride=1):
    for kind in KINDS:
        for check in (points, inverses, powers, unary):
            yield f"{check.__name__}, with {kind} ends", partial(check, kind)
        for operation in (operator.add, operator.sub, operator.mul):
            for sizes in ((1 / 3, 0.7, 1.9), (3e-162, 1e-170)):
                title = f"{operation.__name__} of {sizes}, with {kind} ends"
                yield title, partial(binary, kind, operation, sizes)
