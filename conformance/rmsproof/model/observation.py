"""What an implementation was seen to do: all that a diagnosis may look at."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from rmsproof_spec.band.bounds import Band, Judgement, judge, judge_state
from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import Array
from rmsproof_spec.tracing.scan import band

from .case import Case


class Observation(Struct, frozen=True):
    case: Case
    x: Array  # (T+1, d) float64
    state: Mapping[str, Array] = {}  # (T, d) float64, for each slot that is exposed
    stored: Band | None = None  # the reference rule's band, where it is known already

    def columns(self, index: Array) -> "Observation":
        """These, and the rest of any row that they would break."""
        if width := self.case.width:
            rows = np.asarray(index) // width
            whole = np.ravel(width * rows[::width, None] + np.arange(width))
            if not np.array_equal(index, whole):
                index = np.ravel(width * np.unique(rows)[:, None] + np.arange(width))
        return Observation(
            self.case.columns(index),
            self.x[:, index],
            {name: values[:, index] for name, values in self.state.items()},
            None if self.stored is None else self.stored[:, index],
        )

    def band(self, formula: Formula) -> Band:
        if self.stored is not None and all(change.deviation.option for change in formula.changes):
            return self.stored
        return band(formula.rule, self.case.model, self.case.run(self.x))

    def held_to(self, formula: Formula, bounds: Band | None = None) -> "Assessment":
        bounds = self.band(formula) if bounds is None else bounds
        steps = judge(bounds, self.x, self.case.model.under(formula.rule).parameters)
        if self.case.stays_finite:
            steps = replace(steps, wrong=steps.wrong | ~np.isfinite(self.x[1:]))
        # On a hazard only the result counts: the state is the very thing that cannot be held.
        exposed = {} if self.case.tier == "hazard" else self.state
        strayed = {name: judge_state(*bounds.state[name], v) for name, v in exposed.items()}
        return Assessment(bounds, steps, strayed)


class Assessment(Struct, frozen=True):
    """An observation held to a formula. The arrays are (T, d)."""

    band: Band
    steps: Judgement
    strayed: Mapping[str, Array]  # where each exposed slot left its band

    @property
    def wrong(self) -> Array:
        return np.asarray(np.logical_or.reduce([self.steps.wrong, *self.strayed.values()]))
