"""What a family of cases is written with."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from random import Random
from typing import TypeAlias

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from rmsproof_spec.formats import BFLOAT16, FLOAT16, Format
from rmsproof_spec.rules import Rule

from ..model.case import Tier
from ..model.stored import Inputs

History: TypeAlias = Sequence[float]  # one coordinate's gradients, round by round


class Draft(Struct, frozen=True):
    """A case, before its numbers are rounded to the format."""

    name: str
    histories: Sequence[History]
    lr: float | Sequence[float] = 0.1
    rho: float = 0.9  # also Adam's β₂; dropped for a rule that has neither
    eps: float | None = None  # None: the usual one for the format
    x: float | Sequence[float] = 0.0  # at 0, x drowns no part of the first step
    accumulator: Sequence[float] | None = None
    rounds: int | None = None  # to go on past the histories, repeating the last `period` rounds
    period: int = 1
    options: dict[str, bool | float] = {}
    hunts: str = ""  # in place of the family's
    settings: dict[str, float] = {}  # the rule's others; those left out take their usual values

    def having(self, **values: object) -> "Draft":
        """With other values for some fields, or for any of the rule's core settings."""
        fields = {name: v for name, v in values.items() if name in self.__struct_fields__}
        others = {name: v for name, v in values.items() if name not in fields}
        return replace(self, **{"settings": self.settings | others} | fields)


class CaseBuilder:
    """A rule, a format, and random numbers that are the same on every platform."""

    def __init__(self, rule: Rule, fmt: Format, family: str, seed: int = 0) -> None:
        self.rule, self.fmt, self.family = rule, fmt, family
        self._random = Random(f"{rule.name}/{fmt.name}/{family}/{seed}").random
        self.top = math.frexp(fmt.huge)[1] - 1  # the exponent of the highest binade
        self.eps = 1e-3 if fmt is FLOAT16 else 1e-8

    @property
    def decays(self) -> bool:
        """Whether the rule has a moving average of g², for which a draft's ρ is meant."""
        return not self.rule.settings.keys().isdisjoint({"rho", "beta2"})

    def _others(self, draft: Draft, tier: Tier) -> dict[str, float]:
        """The core settings besides η, ρ and ε."""
        others = {}
        for name in self.rule.core:
            if name not in ("lr", "rho", "eps"):
                values = self.rule.settings[name].values
                usual = draft.rho if name == "beta2" else values[0]
                if self.fmt is BFLOAT16 and tier == "required":  # a short memory keeps bands narrow
                    usual = min(usual, *values)
                others[name] = float(draft.settings.get(name, usual))
        return others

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
        eps = self.eps if draft.eps is None else float(draft.eps)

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
            eps=eps if "eps" in self.rule.settings else None,
            settings=self._others(draft, tier),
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
