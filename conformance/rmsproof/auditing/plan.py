"""What a kernel is made for, and the arithmetics in which the settings arrive only when it runs."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from rmsproof_spec.band.bounds import working_dtype
from rmsproof_spec.band.intervals import ArrayEnds, Interval
from rmsproof_spec.band.rounding import Model, Rounding, setting_error
from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import Array, Format
from rmsproof_spec.tracing.tracer import Graph, TracedEnds, TracedFloating

SWITCHES = ("centered", "maximize")


class Plan(Struct, frozen=True, cache_hash=True):
    formula: Formula
    format: Format
    settings: tuple[str, ...]  # the names of those in use
    exposed: bool = False  # each round starts from the optimizer's own state, which is judged too

    @property
    def numbers(self) -> list[str]:
        return [name for name in self.settings if name not in SWITCHES]

    @property
    def dtype(self) -> Any:
        return working_dtype(models(self)[0])

    def held(self, values: Array) -> Array:
        """For each of these settings, a row with the columns of `Held`."""
        rows = np.empty((len(values), len(Held._fields)), self.dtype)
        rows.T[:2] = values, ArrayEnds().power_of_two(values)
        with np.errstate(all="ignore"):
            errors = [setting_error(model.settings, values) for model in models(self)]
        rows.T[2::2], rows.T[3::2] = rows.T[0] - errors, rows.T[0] + errors
        return rows


@cache
def models(plan: Plan) -> tuple[Model, Model]:
    """The one whose band must not be left, and the one whose band it is a hazard to leave."""
    rule = plan.formula.rule
    return Model.native(plan.format).under(rule), Model.wide(plan.format).under(rule)


class Held(NamedTuple):
    """A setting, and what an implementation may hold in its place under each model."""

    value: Any
    power_of_two: Any
    native_lo: Any
    native_hi: Any
    wide_lo: Any
    wide_hi: Any


class HeldFloating(TracedFloating):
    def setting(self, value: Any) -> Any:
        return value.value if isinstance(value, Held) else super().setting(value)


class HeldRounding(Rounding):
    def __init__(self, model: Model, graph: Graph, wide: bool = False) -> None:
        super().__init__(model, TracedEnds(graph))
        self.graph, self.wide = graph, wide

    def setting(self, value: Any) -> Interval:
        if not isinstance(value, Held):
            return super().setting(value)
        lo, hi = (value.wide_lo, value.wide_hi) if self.wide else (value.native_lo, value.native_hi)
        held = Interval(self.ends, lo, hi, True, value.power_of_two > 0)
        self._leaves_range(self.model.settings, held)
        return held
