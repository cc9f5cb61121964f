"""The JSON form of cases and vectors. `vectors/schema.json` is generated from these types."""

from collections.abc import Iterable
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct, json

from rmsproof_spec import DomainError, domain
from rmsproof_spec.formats import FORMATS, Array, FormatName
from rmsproof_spec.rules import CORE_RULES, Algorithm, Domain

from ..io.files import SCHEMA_DRAFT
from .case import Case, Tier

MAX_UPDATES = 2_000_000  # rounds × coordinates of one case

Id = Annotated[str, Meta(description="Stable: algorithm/format/family/name.")]
Bounds = Annotated[
    list[float | None], Meta(description="Rounded outward, one per coordinate; null is no bound.")
]
ExactValues = Annotated[
    list[str], Meta(description="Exact values, correctly rounded to 30 digits.")
]


class Inputs(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A case. Each number is a float64; x, grads and accumulator are exact in the case's format."""

    id: Id
    tier: Tier
    hunts: Annotated[str, Meta(description="The fault that this case is meant to expose.")]
    rounds: Annotated[int, Meta(ge=0, description="T. It may exceed the number of rows of grads.")]
    period: Annotated[
        int, Meta(ge=0, description="After the last row of lr and grads, this many of them repeat.")
    ] = 0
    lr: Annotated[list[float], Meta(description="One for each row of grads.")]
    rho: float | None = None
    eps: float | None = None
    settings: Annotated[
        dict[str, float], Meta(description="The rule's others, such as beta1.")
    ] = {}
    options: Annotated[dict[str, bool | float], Meta(description="Extensions, by name.")] = {}
    width: Annotated[
        int, Meta(ge=0, description="Of the rows of a row-wise rule; 0 is all of x.")
    ] = 0
    x: list[float]
    accumulator: Annotated[list[float] | None, Meta(description="Before round 1, if given.")] = None
    grads: list[list[float]]

    def inputs(self) -> "Inputs":
        """Without the answers, if this is a vector."""
        return Inputs(**{name: getattr(self, name) for name in Inputs.__struct_fields__})

    def case(self) -> Case:
        """These inputs in full, once they are found to be within the domain."""
        try:
            return self._case()
        except DomainError as error:
            raise DomainError(f"case {self.id!r}: {error}") from None

    def _case(self) -> Case:
        parts = self.id.split("/")
        if len(parts) != 4 or parts[1] not in FORMATS:
            raise DomainError("id: expected algorithm/format/family/name")
        rule, fmt = domain.rule_named(parts[0]), FORMATS[parts[1]]
        if unknown := set(self.options) - set(rule.options):
            raise DomainError(f"options: {rule.name} has no extension {min(unknown)!r}")
        if misplaced := set(self.settings) - (set(rule.core) - {"rho", "eps"}):
            raise DomainError(f"settings: {rule.name} has no {min(misplaced)!r} there")
        if self.accumulator is not None and "start" not in rule.options:
            raise DomainError(f"accumulator: {rule.name} starts from its own")
        settings = domain.float_settings(
            rule, {"rho": self.rho, "eps": self.eps, **self.settings, **self.options}
        )
        for rate in set(self.lr):
            domain.within(Domain.POSITIVE, rate, "lr")
        rows, d = self._rows(), len(self.x)
        if self.accumulator is not None and any(r < 0 for r in self.accumulator):
            raise DomainError("accumulator: must not be negative")

        def held(name: str, values: list[list[float]]) -> Array:
            if not d or any(len(row) != d for row in values):
                raise DomainError(f"{name}: needs as many coordinates as x, and at least one")
            array = np.array(values, np.float64).reshape(-1, d)
            inexact = ~(abs(array) <= fmt.huge) | (fmt.nearest(array) != array)
            if inexact.any():
                raise DomainError(f"{name}: {array[inexact][0]} is not a finite {fmt.name} number")
            return array

        if self.width and (not rule.by_rows or d % self.width):
            raise DomainError(
                f"width: {rule.name} cannot take {d} coordinates {self.width} to a row"
            )
        start = self.accumulator
        return Case(
            id=self.id,
            hunts=self.hunts,
            tier=self.tier,
            rule=rule,
            dtype=fmt.name,
            settings=settings,
            width=self.width or d if rule.by_rows else 0,
            lr=np.array(self.lr, np.float64)[rows],
            x=held("x", [self.x])[0],
            grads=held("grads", self.grads)[rows],
            state={} if start is None else {"accumulator": held("accumulator", [start])[0]},
        )

    def _rows(self) -> Array:
        """The row of lr and grads that each round uses."""
        stored = len(self.grads)
        if len(self.lr) != stored:
            raise DomainError(f"lr: has {len(self.lr)} values for {stored} rows of grads")
        if self.rounds * max(len(self.x), 1) > MAX_UPDATES:
            raise DomainError(f"rounds × coordinates may be at most {MAX_UPDATES:,}")
        if self.rounds < stored or (self.rounds > stored and not 0 < self.period <= stored):
            raise DomainError(f"rounds: {self.rounds} does not suit {stored} rows and their period")
        t = np.arange(self.rounds)
        return np.where(t < stored, t, stored - self.period + (t - stored) % max(self.period, 1))


class ExpectedSlot(Struct, frozen=True, forbid_unknown_fields=True):
    """One part of the state after a round."""

    exact: ExactValues
    lo: Bounds
    hi: Bounds


class Expected(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The outcome of one round."""

    round: Annotated[int, Meta(ge=1, description="t, counted from 1.")]
    x: ExactValues
    accumulator: ExactValues = []
    step: Annotated[list[float], Meta(description="The exact x_t − x_{t+1}, to float64.")]
    step_lo: Bounds
    step_hi: Bounds
    accumulator_lo: Bounds = []
    accumulator_hi: Bounds = []
    state: Annotated[
        dict[str, ExpectedSlot], Meta(description="The other slots, such as mean.")
    ] = {}

    def slots(self) -> dict[str, ExpectedSlot]:
        if not self.accumulator:
            return self.state
        accumulator = ExpectedSlot(self.accumulator, self.accumulator_lo, self.accumulator_hi)
        return {"accumulator": accumulator, **self.state}


class Vector(Inputs, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A case with its exact values and bands."""

    kills: Annotated[list[str], Meta(description="The catalogued faults that fail this case.")]
    expected: Annotated[list[Expected], Meta(description="Every round, except in long runs.")]


class VectorFile(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The vectors of one algorithm in one format."""

    version: Annotated[Literal[1, 2], Meta(description="Of this format: 2 has settings and state.")]
    edition: Annotated[str, Meta(description="A digest of the vectors below.")]
    license: str = "MIT"
    dialect: str
    algorithm: Algorithm
    dtype: FormatName
    precision: Annotated[int, Meta(description="Bits of significand, the hidden one included.")]
    tiny: Annotated[float, Meta(description="The smallest normal number.")]
    seed: Annotated[int | None, Meta(description="Of the designed families; null for others.")]
    vectors: list[Vector]


class CaseFile(Struct, frozen=True, forbid_unknown_fields=True):
    """Cases without their answers: what `fuzz` saves, and what a user's own set is built from."""

    version: Literal[1, 2]
    cases: list[Inputs]


def version_for(algorithms: Iterable[str]) -> Literal[1, 2]:
    """The earliest version of these formats that can hold these rules."""
    return 1 if set(algorithms) <= {rule.name for rule in CORE_RULES} else 2


def schema() -> bytes:
    dialect = {"$schema": SCHEMA_DRAFT}
    return json.format(json.encode(dialect | json.schema(VectorFile))) + b"\n"


def encode(file: VectorFile) -> bytes:
    """With one vector to a line, so that a diff names the ones that changed."""
    return json.encode(file).replace(b'{"id":', b'\n{"id":') + b"\n"
