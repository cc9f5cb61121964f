"""A case: inputs only."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from rmsproof_spec.band.bounds import Run
from rmsproof_spec.band.rounding import Model
from rmsproof_spec.formats import FORMATS, Array, Format, FormatName
from rmsproof_spec.rules import Rule, Settings

Tier = Literal["required", "hazard"]


class Case(Struct, frozen=True, kw_only=True):
    """The arrays are float64, and hold x, the gradients and the state exactly."""

    id: str  # algorithm/format/family/name
    hunts: str
    tier: Tier = "required"
    rule: Rule
    dtype: FormatName
    settings: Settings
    lr: Array  # (T,)
    x: Array  # (d,)
    grads: Array  # (T, d)
    state: Mapping[str, Array] = {}  # (d,) for each slot that is given a first value
    width: int = 0  # of the rows that the coordinates form, for a rule that goes by rows
    stays_finite: bool = False  # x must be finite even where the band is void
    state_dtype: FormatName | None = None  # a wider format, to which state and arithmetic are held

    @property
    def algorithm(self) -> str:
        return self.rule.name

    @property
    def extensions(self) -> frozenset[str]:
        return self.rule.extensions(self.settings)

    @property
    def family(self) -> str:
        return self.id.split("/")[2]

    @property
    def format(self) -> Format:
        return FORMATS[self.dtype]

    @property
    def model(self) -> Model:
        if self.state_dtype:
            return Model.mixed(self.format, FORMATS[self.state_dtype])
        if self.tier == "hazard" and not self.stays_finite:
            return Model.wide(self.format)
        return Model.native(self.format)

    def with_state(self, dtype: FormatName) -> "Case":
        """Held to this state, if it is wider. That cures the hazards, so they become required."""
        if not FORMATS[dtype].exceeds(self.format):
            return self
        return replace(self, state_dtype=dtype, tier="required")

    def run(self, trajectory: Array) -> Run:
        """These inputs, with the x that an implementation went through."""
        rows = np.full(len(self.x) // self.width, self.width) if self.width else None
        return Run(self.settings, self.lr, trajectory, self.grads, self.state, rows)

    def whole_rows(self, chosen: Array) -> Array:
        """A mask of coordinates, with the rest of each row that it touches."""
        width = self.width or 1
        return np.repeat(chosen.reshape(-1, width).any(axis=1), width)

    def columns(self, index: Array | list[int]) -> "Case":
        """The same case on a choice of its coordinates, which may repeat. Rows must stay whole."""
        state = {name: values[index] for name, values in self.state.items()}
        return replace(self, x=self.x[index], grads=self.grads[:, index], state=state)
