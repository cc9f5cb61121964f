"""One tensor of one trial: the unit that a cause has to account for."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import Array

from ..model.observation import Observation
from ..model.outcome import Outcome
from ..model.report import Result

MOST_COLUMNS = 200  # of one tensor, that a search is given


class Specimen:
    def __init__(self, outcome: Outcome, result: Result, tensor: int) -> None:
        self.outcome, self.result, self.trial = outcome, result, outcome.trial
        self.part, sighting = outcome.trial.parts[tensor], outcome.sightings[tensor]
        self.seen, self.column = sighting.observation, sighting.column
        self.options = self.seen.case.extensions
        self._wrong: dict[Formula, Array] = {}

    @property
    def length(self) -> int:
        return len(self.column)

    @property
    def is_flat(self) -> bool:
        """Whether there is no doubt about the order in which a kernel meets its positions."""
        return not (self.part.transposed or self.part.crosswise or self.part.sparse)

    @cached_property
    def circumstances(self) -> list[str]:
        """What is unusual in the way it is run."""
        part, trial = self.part, self.trial
        formats = {other.case.dtype for other in trial.parts}
        present = {
            "sparse gradients": part.sparse,
            "a transposed tensor": part.transposed,
            "a gradient with other strides": part.crosswise,
            "a tensor added late": part.joins,
            "missed rounds": len(part.absent) > part.joins,
            "a resumed run": trial.resume_before is not None,
            "η as a tensor": "tensor-lr" in trial.features,
            "mixed formats": len(formats) > 1,
            "several tensors": len(trial.parts) > 1,
        }
        return [words for words, holds in present.items() if holds]

    def wrong_columns(self, formula: Formula) -> Array:
        """For each column of the observation, whether a step leaves the formula's band."""
        formula = formula.under(self.options)
        if formula not in self._wrong:
            self._wrong[formula] = np.asarray(self.seen.held_to(formula).steps.wrong.any(axis=0))
        return self._wrong[formula]

    def wrong_positions(self, formula: Formula) -> Array:
        return np.asarray(self.wrong_columns(formula)[self.column])

    def refutes(self, formula: Formula) -> bool:
        return bool(self.wrong_columns(formula).any())

    def where_wrong(self, formula: Formula) -> Observation:
        wrong = np.flatnonzero(self.wrong_columns(formula))
        return self.seen.columns(self.some(wrong, MOST_COLUMNS))

    def some(self, places: Array, most: int) -> Array:
        """About so many of these columns or positions, evenly, and in whole rows."""
        width = self.seen.case.width or 1
        rows = evenly(np.unique(places // width), max(most // width, 2))
        return np.ravel(width * rows[:, None] + np.arange(width))

    def typical(self) -> Observation:
        """Each coordinate as most of its copies have it."""
        if self.seen.case.width:  # a row cannot be pieced together from several
            return self.seen.columns(np.arange(min(len(self.part.case.x), self.length)))
        copies = np.bincount(self.column)
        coordinate = np.zeros(len(copies), int)
        coordinate[self.column] = self.part.index
        commonest = np.argsort(-copies, kind="stable")
        return self.seen.columns(commonest[np.unique(coordinate[commonest], return_index=True)[1]])


def results(specimens: Iterable[Specimen]) -> list[Result]:
    """Those of their trials that failed."""
    return [specimen.result for specimen in specimens if specimen.result.status == "fail"]


def evenly(columns: Array, most: int) -> Array:
    return np.unique(columns[np.linspace(0, len(columns) - 1, most).astype(int)])
