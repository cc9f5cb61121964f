"""What a watch keeps of a run, for the diagnosis."""

from collections.abc import Mapping

import numpy as np

from rmsproof_spec.formats import Array, FormatName
from rmsproof_spec.rules import Rule, Settings

from ...model.observation import Observation
from ..explaining import observation

SAMPLED_ROUNDS = 64  # from the first watched step, so that a diagnosis sees the run begin


class Sample:
    """A few coordinates' run, for as long as it is one unbroken run with the same settings."""

    def __init__(
        self, columns: Array, rounds: int, settings: Settings, state: Mapping[str, Array]
    ) -> None:
        self.columns, self.rounds, self.settings = columns, rounds, settings
        self.state = {slot: row[0, columns] for slot, row in state.items()}
        self.steps: list[tuple[float, Array, Array, Array]] = []  # η, x, g, and x after

    def extend(self, lr: float, settings: Settings, rows: Mapping[str, Array]) -> None:
        if len(self.steps) < self.rounds:
            before, g, after = (rows[name].take(self.columns) for name in ("x", "g", "after"))
            joins = not self.steps or self.steps[-1][3].tobytes() == before.tobytes()
            if joins and settings == self.settings:
                self.steps.append((lr, before, g, after))
            else:
                self.rounds = 0

    def observation(self, rule: Rule, dtype: FormatName) -> Observation:
        lr, before, grads, after = map(np.array, zip(*self.steps, strict=True))
        x = np.concatenate([before[:1], after])
        return observation(rule, dtype, self.settings, lr, x, grads, self.state)
