"""What an implementation was seen to do: all that a diagnosis may look at."""

import numpy as np
from msgspec import Struct

from rmsproof_spec.band.bounds import Band, Judgement, band, judge, judge_accumulator
from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import Array

from .case import Case


class Observation(Struct, frozen=True):
    case: Case
    x: Array  # (T+1, d) float64
    accumulator: Array | None = None  # (T, d) float64, where it is exposed
    stored: Band | None = None  # the reference rule's band, where it is known already

    def columns(self, index: Array) -> "Observation":
        return Observation(
            self.case.columns(index),
            self.x[:, index],
            None if self.accumulator is None else self.accumulator[:, index],
            None if self.stored is None else self.stored[:, index],
        )

    def band(self, formula: Formula) -> Band:
        if self.stored is not None and all(change.deviation.option for change in formula.changes):
            return self.stored
        return band(formula.rule, self.case.model, self.case.run(self.x))

    def held_to(self, formula: Formula, bounds: Band | None = None) -> "Verdict":
        bounds = self.band(formula) if bounds is None else bounds
        steps = judge(bounds, self.x, self.case.model.under(formula.rule).parameters)
        # On a hazard only the result counts: the accumulator is the very thing that cannot be held.
        if self.accumulator is None or self.case.tier == "hazard":
            return Verdict(bounds, steps, np.zeros_like(steps.wrong))
        return Verdict(bounds, steps, judge_accumulator(bounds, self.accumulator))


class Verdict(Struct, frozen=True):
    """An observation held to a formula. The arrays are (T, d)."""

    band: Band
    steps: Judgement
    accumulator_wrong: Array

    @property
    def wrong(self) -> Array:
        return np.asarray(self.steps.wrong | self.accumulator_wrong)
