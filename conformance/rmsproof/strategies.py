"""Hypothesis strategies for cases that an implementation is required to get right."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

from rmsproof_spec.formats import FLOAT16, FORMATS
from rmsproof_spec.rules import OPTIONS

from .case import Case
from .errors import UsageError
from .options import algorithms_named, dtypes_named
from .suite.drafting import Bench, Draft
from .suite.trial import pattern
from .vectors.design import trimmed
from .vectors.format import Inputs

HUNTS = "Found by search."
_SIGNIFICANDS = st.integers(0, 2**52 - 1).map(lambda bits: 1 + math.ldexp(bits, -52))


def cases(
    algorithm: str = "rmsprop",
    dtype: Any = "float32",
    features: Iterable[str] = ("schedule",),
    least_rho: float = 0.0,
) -> st.SearchStrategy[Case]:
    """Required cases. `features` may name schedule, accumulator, layout and any extension."""
    return inputs(algorithm, dtype, features, least_rho).map(Inputs.case)


def inputs(
    algorithm: str, dtype: Any, features: Iterable[str], least_rho: float = 0.0
) -> st.SearchStrategy[Inputs]:
    """The same, in the form in which cases are saved."""
    if not 0 <= least_rho < 1:
        raise UsageError(f"least_rho: must be at least 0 and less than 1, got {least_rho}")
    bench = Bench(algorithms_named(algorithm)[0], FORMATS[dtypes_named(dtype)[0]], "fuzz")
    return _inputs(bench, frozenset(features), least_rho)


def _sizes(low: int, high: int, around: int = 0) -> st.SearchStrategy[float]:
    """Positive numbers, spread over the binades from `around + low` to `around + high`."""
    exponents = st.integers(low, high).map(lambda e: max(min(around + e, 1000), -1000))
    return st.builds(math.ldexp, st.one_of(st.just(1.0), _SIGNIFICANDS), exponents)


def _numbers(reach: int, around: int) -> st.SearchStrategy[float]:
    signed = st.builds(math.copysign, _sizes(-reach, reach, around), st.sampled_from((1, -1)))
    return st.one_of(st.integers(-9, 9).map(float), signed, signed, st.floats(-100, 100))


@st.composite
def _inputs(draw: st.DrawFn, b: Bench, features: frozenset[str], least_rho: float) -> Inputs:
    reach = 3 if b.fmt is FLOAT16 else 12
    scale = draw(st.one_of(st.just(0), st.integers(reach - b.top // 2, b.top // 2 - reach)))
    rounds, d = draw(st.integers(1, 8)), draw(st.integers(1, 4))

    def several(values: st.SearchStrategy[float], count: int) -> list[float]:
        return [draw(values) for _ in range(count)]

    gradients, rates = _numbers(reach, scale), _sizes(-2 * reach, reach // 2)
    histories = np.array([several(gradients, rounds) for _ in range(d)])
    lr = several(rates, rounds if "schedule" in features and draw(st.booleans()) else 1)
    x = np.array(several(st.one_of(st.just(0.0), _numbers(reach, math.frexp(lr[0])[1])), d))
    start = None
    if "accumulator" in features and draw(st.booleans()):
        start = np.array(several(_sizes(-reach, reach, 2 * scale), d))
    options = {
        name: draw(_option(name, reach))
        for name in OPTIONS[b.algorithm]
        if name in features and (name, start is None) != ("start", False) and draw(_rarely(3))
    }
    # A signed moving average in the form m + (1−ρ)(g − m) is admitted only from ρ = ½.
    least = max(least_rho, 0.5 * ("centered" in options))
    usual = st.sampled_from((0.5, 0.9, 0.99, 0.999)).map(lambda rho: max(rho, least))
    rho = draw(st.one_of(usual, st.floats(least, 1, exclude_max=True)))
    eps = draw(st.one_of(st.just(b.eps), _sizes(-3 * reach, reach, scale)))
    repeats = draw(st.integers(1, 200)) if draw(_rarely(40)) else 0
    index = pattern(
        d, d + (draw(st.integers(0, 600)) if "layout" in features and draw(_rarely(5)) else 0)
    )

    draft = Draft(
        "case",
        histories[index].tolist(),
        lr if len(lr) > 1 else lr[0],
        rho,
        eps,
        x[index].tolist(),
        None if start is None else start[index].tolist(),
        rounds + repeats if repeats else None,
        rounds,
        options,
    )
    required = trimmed(b.inputs(draft, HUNTS))
    assume(required)
    assert required
    return required


def _rarely(one_in: int) -> st.SearchStrategy[bool]:
    return st.sampled_from([False] * (one_in - 1) + [True])


def _option(name: str, reach: int) -> st.SearchStrategy[bool | float]:
    if name in ("centered", "maximize"):
        return st.just(True)
    return st.floats(2.0**-reach, 0.99) if name == "momentum" else _sizes(-2 * reach, 1)
