"""Each operation of the rounding model gives the interval and the flags that R11 to R14 state.

The theorems show that the band is wide enough. This shows it no wider, and covers what they leave out:
a setting's radius, and the allowance for a subnormal intermediate of a quotient.
"""

from functools import partial
from itertools import product
from math import inf, isclose, sqrt

import numpy as np
from machine import Machine
from msgspec.structs import replace

from rmsproof_spec.band.intervals import ArrayEnds, Interval
from rmsproof_spec.band.rounding import Model, Rounding
from rmsproof_spec.formats import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from rmsproof_spec.rules import RMSPROP

UNIT = "operations of the model, against the text of the specification"
U, TINY, HUGE, SUBNORMAL = 2.0**-11, 2.0**-14, 65504.0, 2.0**-24  # of float16
POINTS = (0.0, 0.3, -0.7, 2.0, -0.5, TINY, TINY / 3, -TINY / 3, 0.007, 255.9, 300.0, HUGE, 7e4)
SPANS = [
    *((v, v) for v in POINTS),
    *((0.3, 0.9), (-0.9, -0.3), (-0.3, 0.9), (-0.9, 0.3), (0.0, 0.9), (-0.9, 0.0), (TINY / 3, 7e4)),
]


def gamma(n):
    return n * U / (1 - n * U)


def hull(values):
    values = list(values)
    return min(values), max(values)


def times(p, q):
    return hull(x * y for x in p for y in q)


def scaled(v, relative):
    return times(v, (1 - relative, 1 + relative))


def size(v):
    return max(map(abs, v))


def flags(*values):
    """Whether one of these can overflow, and whether one can be subnormal."""
    void = any(size(v) > HUGE for v in values)
    return void, any(v[0] < TINY and v[1] > -TINY and size(v) > 0 for v in values)


def padded(v, amount, *operands):
    """An error never makes a result negative, if no operand can be."""
    floor = 0 if all(lo >= 0 for lo, _ in operands) else -inf
    return max(v[0] - amount, floor), v[1] + amount


def stored(v, *operands):
    void, subnormal = flags(v)
    return padded(v, TINY if subnormal else 0, *operands), void, subnormal


# ---- What the specification says of each operation: the interval, void and underflow


def square(v):
    exact = hull(x * x for x in (*v, min(max(v[0], 0), v[1])))
    return exact, *flags(scaled(exact, U))


def total(*terms):
    rounded = [scaled(term, gamma(5)) for term in terms]
    flushed = 3 * TINY if any(map(size, terms)) else 0
    result = padded([sum(ends) for ends in zip(*rounded, strict=True)], flushed, *terms)
    return result, *flags(result, *rounded)


def add(p, held):
    errors = [(x + y, min(U * abs(x + y), abs(x))) for x in p for y in held]
    return stored(hull(v + side * error for v, error in errors for side in (1, -1)), p, held)


def rounded(v):
    return stored(scaled(v, U), v)


def root(v):
    return scaled([sqrt(max(x, 0)) for x in v], gamma(5)), v[0] < 0, False


def quotient(p, q, divisor):
    if divisor[0] <= 0:
        return None, True, None
    relative = gamma(5 + sum(v not in ((2, 2), (-0.5, -0.5), (TINY, TINY)) for v in (p, q)))
    inverse = hull(1 / d for d in divisor)
    result = scaled(times(times(p, q), inverse), relative)
    partial_results = (inverse, times(p, inverse), times(p, q), times(q, inverse))
    void, subnormal = flags(q, result, *(scaled(v, relative) for v in partial_results))
    if subnormal and size(q) > 0:
        further = 5 * (1 + size(p)) * (1 + size(q)) * (1 + size(inverse)) * SUBNORMAL
        result = hull((0, *padded(result, further, p, q)))
    return result, void, subnormal


def noise(v):
    return (-gamma(2) * size(v), gamma(2) * size(v)), False, False


def maximum(p, q):
    return hull(max(x, y) for x in p for y in q), False, False


def sign(v):
    return hull(np.sign(v)), False, False


def cube(v):
    return hull(abs(x) ** 3 for x in (*v, min(max(v[0], 0), v[1]))), False, False


def total_weight(decay):
    power = scaled(
        [(x * (1 + side * U)) ** 3 for x, side in zip(decay, (-1, 1), strict=True)], gamma(3)
    )
    return scaled((1 - power[1], 1 - power[0]), U), False, False


def share(v, n):
    """One of the n terms of a mean, which is within n + 1 roundings in any order."""
    if (n + 1) * U > 1 / 4:
        return None, True, None
    term = scaled(v, gamma(n + 1))
    whole, part = ([end * factor for end in term] for factor in (n, 1 / n))
    return padded(part, 2 * TINY if size(v) else 0, v), *flags(whole, part)


# The operation, what it should give, the part of the model that it reads, and its operands.
SOME = SPANS[1::3]
DECAYS = [(0.0, 0.0), (0.5, 0.5), (0.8, 0.9)]
OPERATIONS = {
    "square": (Rounding.square, square, "state", [SPANS]),
    "sum of one term": (Rounding.sum, total, "state", [SPANS]),
    "sum": (Rounding.sum, total, "state", [SPANS, [(0.0, 0.0), (-7e4, -7e4), *SOME]]),
    "addition": (Rounding.add, add, "step", [SPANS, [*SPANS[:5], *SPANS[6:11], *SPANS[12:]]]),
    "rounding": (Rounding.rounded, rounded, "step", [SPANS]),
    "root": (Rounding.sqrt, root, "step", [SPANS]),
    "quotient": (Rounding.quotient, quotient, "step", [SPANS[1:5], SPANS, SPANS[::5] + SOME]),
    "small quotient": (Rounding.quotient, quotient, "step", [SPANS[5:13:2] + SPANS[8:12]] * 3),
    "wide quotient": (Rounding.quotient, quotient, "step", [SPANS[13:], SPANS[13:], SOME]),
    "noise": (partial(Rounding.noise, roundings=2), noise, "step", [SPANS]),
    "maximum": (Rounding.maximum, maximum, "step", [SPANS, SOME]),
    "sign": (Rounding.sign, sign, "step", [SPANS]),
    "total weight": (partial(Rounding.total_weight, rounds=3), total_weight, "state", [DECAYS]),
    **{
        f"share in {n}": (partial(Rounding.share, n=n), partial(share, n=n), "state", [SPANS])
        for n in (3, 511, 512)
    },
    "power": (partial(Rounding.power, n=3), cube, "step", [SPANS]),
}


def arithmetic(part):
    """Only one part is in float16, so that reading another shows."""
    return Rounding(replace(Model.native(FLOAT32), **{part: FLOAT16}), ArrayEnds())


def agrees(a, result, expected, what):
    ends, void, underflow = expected
    assert bool(a.void) == void, f"void is {a.void} for {what}"
    if ends is not None:
        assert bool(a.underflow) == underflow, f"underflow is {a.underflow} for {what}"
        assert result.lo >= 0 or not result.nonnegative, f"the sign of {what}"
        for ours, theirs in zip((result.lo, result.hi), ends, strict=True):
            assert isclose(ours, theirs, rel_tol=1e-11, abs_tol=1e-300), f"{ours} for {what}"


def operation(name):
    method, stated, part, choices = OPERATIONS[name]
    cases = list(product(*choices))
    for operands in cases:
        a = arithmetic(part)
        intervals = (
            a.number(lo) if lo == hi else Interval(a.ends, np.array(lo), np.array(hi), lo >= 0)
            for lo, hi in operands
        )
        result = method(a, *intervals)
        agrees(a, result, stated(*operands), operands)
        known = (any if name == "maximum" else all)(lo >= 0 for lo, _ in operands)
        assert result.nonnegative or not known or name == "noise", f"the sign is lost: {operands}"
    for flag in ("void", "underflow"):
        setattr(a := arithmetic(part), flag, True)
        method(a, *(a.number(1.0) for _ in choices))
        assert getattr(a, flag), f"{flag} is lowered"
    return len(cases)


def settings():
    values = (0.0, 0.5, 0.9, 0.999, -0.3, TINY, 0.9 * TINY, 1e-8, HUGE, 65510.0)
    for value in values:
        a, radius = arithmetic("settings"), abs(float(Machine("float16")(value)) - value)
        radius = abs(value) if abs(value) < TINY else radius
        ends, result = (value - radius, value + radius), a.setting(value)
        agrees(a, result, (ends, *flags(ends)), value)
        assert result.power_of_two == (value in (0.5, TINY)), f"whether {value} is ±2ⁿ"
    return len(values)


def long_row():
    """The ends of n shares are added in their own type, which may cost as much as the model's sum."""
    n, u = 1024, 2.0**-53
    a = Rounding(Model.native(FLOAT64), ArrayEnds())
    term = a.share(a.number(1.0), n)
    assert min(1 - n * term.lo, n * term.hi - 1) >= (n + 1 + n) * u, "no room for the ends' sum"
    return 1


def models():
    """R16 and R17, and the parts that a rule declares to be narrower."""
    pairs = ((BFLOAT16, FLOAT32), (FLOAT16, FLOAT32), (FLOAT32, FLOAT64), (FLOAT64, FLOAT64))
    for fmt, wider in pairs:
        assert Model.native(fmt) == Model(fmt, fmt, fmt, fmt), f"the model of {fmt.name}"
        assert Model.mixed(fmt, wider) == Model(wider, wider, wider, fmt), f"mixed {fmt.name}"
        state, step = (replace(v, tiny=0.0, huge=inf) for v in (wider, fmt))
        assert Model.wide(fmt) == Model(state, state, step, fmt), f"the hazards of {fmt.name}"
    rule = replace(RMSPROP, narrow={"state": "float16"})
    assert Model.native(FLOAT32).under(rule) == Model(FLOAT32, FLOAT16, FLOAT32, FLOAT32)
    for model in (Model.native(BFLOAT16), Model.native(FLOAT16.unbounded())):
        assert model.under(rule) == model, "a format that is no narrower takes another's place"
    return len(pairs)


def checks(stride=1):
    yield "the models", models
    yield "a setting", settings
    yield "a long row", long_row
    for name in OPERATIONS:
        yield f"the {name}", partial(operation, name)
