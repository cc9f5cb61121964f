"""Hypothesis strategies for cases that an implementation is required to get right."""

import math
from collections.abc import Iterable
from functools import cache

import numpy as np
from hypothesis import reject
from hypothesis import strategies as st
from msgspec.structs import replace

from rmsproof_spec.domain import rule_named
from rmsproof_spec.formats import FLOAT16, FORMATS
from rmsproof_spec.rules import Domain, Setting

from .cases.design import trimmed
from .cases.drafting import CaseBuilder, Draft
from .errors import UsageError
from .model.case import Case
from .model.options import dtypes_named
from .model.stored import Inputs
from .model.trial import pattern

HUNTS = "Found by search."
_integers = cache(st.integers)  # building a strategy costs more than drawing from it
_EVERYDAY, _FRACTIONS = st.floats(-100, 100), st.floats(0, 1, exclude_max=True)


def cases(
    algorithm: str = "rmsprop",
    dtype: object = "float32",
    features: Iterable[str] = ("schedule",),
    least_rho: float = 0.0,
) -> st.SearchStrategy[Case]:
    """Required cases. `features` may name schedule, accumulator, layout and any extension."""
    return inputs(algorithm, dtype, features, least_rho).map(Inputs.case)


def inputs(
    algorithm: str, dtype: object, features: Iterable[str], least_rho: float = 0.0
) -> st.SearchStrategy[Inputs]:
    """The same, in the form in which cases are saved."""
    if not 0 <= least_rho < 1:
        raise UsageError(f"least_rho: must be at least 0 and less than 1, got {least_rho}")
    bench = CaseBuilder(rule_named(algorithm), FORMATS[dtypes_named(dtype)[0]], "fuzz")
    return _inputs(bench, frozenset(features), least_rho)


class _Choices:
    """Each choice shrinks toward its plainest: zero, one, and no."""

    def __init__(self, draw: st.DrawFn) -> None:
        self.draw = draw

    def integer(self, low: int, high: int) -> int:
        return self.draw(_integers(low, high))

    def once_in(self, times: int) -> bool:
        return self.integer(1, times) == times

    def size(self, low: int, high: int, around: int = 0) -> float:
        """A positive number, from the binades `around + low` to `around + high`."""
        # Hypothesis favours small integers of a wide range, so the leading bits are drawn apart.
        significand = 1 + (self.integer(0, 63) + math.ldexp(self.integer(0, 2**46 - 1), -46)) / 64
        return math.ldexp(significand, max(min(around + self.integer(low, high), 1000), -1000))

    def number(self, reach: int, around: int) -> float:
        match self.integer(0, 3):
            case 0:
                return self.integer(-9, 9)
            case 1:
                return self.draw(_EVERYDAY)
            case kind:
                return self.size(-reach, reach, around) * (1 if kind == 2 else -1)

    def option(self, setting: Setting, reach: int) -> bool | float:
        if setting.is_switch:
            return True
        return (
            self.integer(1, 990) / 1000
            if setting.domain is Domain.FRACTION
            else self.size(-2 * reach, 1)
        )

    def rho(self, least: float) -> float:
        if self.once_in(2):
            return min(least + (1 - least) * self.draw(_FRACTIONS), math.nextafter(1, 0))
        return max(least, (0.5, 0.9, 0.99, 0.999)[self.integer(0, 3)])


@st.composite
def _inputs(draw: st.DrawFn, b: CaseBuilder, features: frozenset[str], least_rho: float) -> Inputs:
    c = _Choices(draw)

    def uses(feature: str, once_in: int) -> bool:
        return feature in features and c.once_in(once_in)

    reach = 3 if b.fmt is FLOAT16 else 12
    scale = c.integer(reach - b.top // 2, b.top // 2 - reach) if c.once_in(2) else 0
    rounds, d = c.integer(1, 8), c.integer(1, 4)
    histories = np.array([[c.number(reach, scale) for _ in range(rounds)] for _ in range(d)])
    lr = [c.size(-2 * reach, reach // 2) for _ in range(rounds if uses("schedule", 2) else 1)]
    x = np.array([c.number(reach, math.frexp(lr[0])[1]) if c.once_in(2) else 0 for _ in range(d)])
    options = {
        name: c.option(b.rule.settings[name], reach) for name in b.rule.options if uses(name, 3)
    }
    start = None
    if "start" not in options and "start" in b.rule.options and uses("accumulator", 2):
        start = np.array([c.size(-reach, reach, 2 * scale) for _ in range(d)])
    others = {
        name: c.rho(least_rho) if setting.domain is Domain.FRACTION else c.size(-2 * reach, 1)
        for name, setting in b.rule.settings.items()
        if not setting.optional and name not in ("lr", "rho", "eps")
    }
    index = pattern(d, d + (c.integer(0, 600) if uses("layout", 5) else 0))
    width = 0
    if b.rule.by_rows:
        width, index = len(index), pattern(d, len(index) * c.integer(1, 3))
    draft = Draft(
        "case",
        histories[index].tolist(),
        lr,
        # A signed moving average in the form m + (1−ρ)(g − m) is admitted only from ρ = ½.
        c.rho(max(least_rho, 0.5 * ("centered" in options))),
        c.size(-3 * reach, reach, scale) if c.once_in(2) else b.eps,
        x[index].tolist(),
        None if start is None else start[index].tolist(),
        rounds + c.integer(1, 200) if c.once_in(50) else None,
        rounds,
        options,
        settings=others,
    )
    return trimmed(replace(b.inputs(draft, HUNTS), width=width)) or reject()
