"""What a family of cases is written with."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from random import Random
from typing import TypeAlias

import numpy as np
from msgspec import Struct

from rmsproof_spec.formats import FLOAT16, Format
from rmsproof_spec.rules import Rule

from ..model.case import Tier
from ..model.stored import Inputs

History: TypeAlias = Sequence[float]  # one coordinate's gradients, round by round


class Draft(Struct, frozen=True):
    """A case, before its numbers are rounded to the format."""

    name: str
    histories: Sequence[History]
    lr: float | Sequence[float] = 0.1
    rho: float = 0.9  # dropped for a rule that has none
    eps: float | None = None  # None: the usual one for the format
    x: float | Sequence[float] = 0.0  # at 0, x drowns no part of the first step
    accumulator: Sequence[float] | None = None
    rounds: int | None = None  # to go on past the histories, repeating the last `period` rounds
    period: int = 1
    options: dict[str, bool | float] = {}
    hunts: str = ""  # in place of the family's


class CaseBuilder:
    """A rule, a format, and random numbers that are the same on every platform."""

    def __init__(self, rule: Rule, fmt: Format, family: str, seed: int = 0) -> None:
        self.rule, self.fmt, self.family = rule, fmt, family
        self._random = Random(f"{rule.name}/{fmt.name}/{family}/{seed}").random
        self.top = math.frexp(fmt.huge)[1] - 1  # the exponent of the highest binade
        self.eps = 1e-3 if fmt is FLOAT16 else 1e-8

    def value(self, exponent: int = 0) -> float:
        """A number of either sign, from 2^exponent up to twice that in size."""
        return math.ldexp(math.copysign(1 + self._random(), self._random() - 0.5), exponent)

    def values(self, count: int, exponent: int = 0) -> list[float]:
        return [self.value(exponent) for _ in range(count)]

    def varied(self, count: int) -> list[float]:
        """Ordinary gradients, which every format handles: from ½ to 8 in size."""
        return [self.value(int(4 * self._random()) - 1) for _ in range(count)]

    def near(self, size: float, count: int) -> list[float]:
        return self.values(count, math.frexp(size)[1] - 1)

    def inputs(self, draft: Draft, hunts: str, tier: Tier = "required") -> Inputs:
        grads = np.array(draft.histories, float).T
        stored, d = grads.shape

        def held(values: object) -> list:  # type: ignore[type-arg]
            rounded = self.fmt.nearest(np.asarray(values, float))
            return list(np.clip(rounded, -self.fmt.huge, self.fmt.huge).tolist())

        return Inputs(
            id=f"{self.rule.name}/{self.fmt.name}/{self.family}/{draft.name}",
            tier=tier,
            hunts=draft.hunts or hunts,
            rounds=draft.rounds or stored,
            period=draft.period if draft.rounds else 0,
            lr=np.broadcast_to(np.asarray(draft.lr, float), stored).tolist(),
            rho=float(draft.rho) if "rho" in self.rule.settings else None,
            eps=self.eps if draft.eps is None else float(draft.eps),
            options=draft.options,
            x=held(np.broadcast_to(draft.x, d)),
            accumulator=None if draft.accumulator is None else held(draft.accumulator),
            grads=held(grads),
        )


class Family(Struct, frozen=True):
    hunts: str
    drafts: Callable[[CaseBuilder], Iterable[Draft]]
    tier: Tier = "required"


def spread(low: int, high: int, count: int) -> Iterator[int]:
    """At most `count` integers, evenly from `low` to `high`."""
    yield from dict.fromkeys(low + (high - low) * i // (count - 1) for i in range(count))
