"""A case: inputs only."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from rmsproof_spec.band.bounds import Run
from rmsproof_spec.band.rounding import Model
from rmsproof_spec.formats import FORMATS, Array, Format, FormatName
from rmsproof_spec.rules import Algorithm, Settings

Tier = Literal["required", "hazard"]


class Case(Struct, frozen=True, kw_only=True):
    """The arrays are float64, and hold x, the gradients and the accumulator exactly."""

    id: str  # algorithm/format/family/name
    hunts: str
    tier: Tier = "required"
    algorithm: Algorithm
    dtype: FormatName
    settings: Settings
    lr: Array  # (T,)
    x: Array  # (d,)
    grads: Array  # (T, d)
    accumulator: Array | None = None  # (d,)

    @property
    def family(self) -> str:
        return self.id.split("/")[2]

    @property
    def format(self) -> Format:
        return FORMATS[self.dtype]

    @property
    def model(self) -> Model:
        return (Model.native if self.tier == "required" else Model.wide)(self.format)

    def run(self, trajectory: Array) -> Run:
        """These inputs, with the x that an implementation went through."""
        return Run(self.settings, self.lr, trajectory, self.grads, self.accumulator)

    def columns(self, index: Array | list[int]) -> "Case":
        """The same case on a choice of its coordinates, which may repeat."""
        accumulator = None if self.accumulator is None else self.accumulator[index]
        return replace(self, x=self.x[index], grads=self.grads[:, index], accumulator=accumulator)
