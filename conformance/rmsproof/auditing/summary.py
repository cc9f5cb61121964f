"""The fields of an audit's report, and the outcome that follows from them."""

from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import Struct

from rmsproof_spec.formats import FormatName

from ..model.report import Comparison, Finding

How: TypeAlias = Literal["lost", "swapped", "narrowed", "altered", "recounted"]


class Update(Struct, frozen=True, kw_only=True):
    """One update that is amiss. Rounds and coordinates count from 1; `index` is NumPy's, from 0."""

    tensor: str
    round: int
    coordinate: int
    index: tuple[int, ...]
    quantity: str  # x, or a part of the state
    x: float  # before that round
    gradient: float
    observed: float
    lo: float
    hi: float
    beyond: float  # how far outside the band, as a share of the step, or of that part of the state


class Hazard(Struct, frozen=True, kw_only=True):
    id: Literal["imprecise", "not-finite"]
    count: int
    first: Update


class StateChange(Struct, frozen=True, kw_only=True):
    """State that was not as the step before this round had left it."""

    round: int
    how: How
    tensors: tuple[str, ...]


class Bar(Struct, frozen=True):
    """The judged steps whose error is at most `up_to` u, and more than the bar before allows."""

    up_to: int | None
    count: int


class Unjudged(Struct, frozen=True):
    drowned: int  # the rounding of x is more than a quarter of the step
    wide: int  # the band is
    void: int  # the format may not hold an intermediate
    not_finite: int  # x, the gradient or the state was not finite already
    skipped: int  # in rounds that the optimizer left out, for a gradient that was not finite


class AuditedTensor(Struct, frozen=True, kw_only=True):
    name: str
    shape: tuple[int, ...]
    dtype: FormatName
    updates: int
    judged: int
    violations: int
    first: Update | None


class AuditSummary(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    algorithm: str
    dialect: str
    strict: bool
    rounds: int
    updates: int
    judged: int
    zero_steps: int  # of those judged
    unjudged: Unjudged
    histogram: tuple[Bar, ...]
    violations: int
    first: Update | None
    worst: Update | None
    hazards: tuple[Hazard, ...]
    tensors: tuple[AuditedTensor, ...]
    not_finite: Update | None = None  # the first whose inputs are not finite
    state_changes: tuple[StateChange, ...] = ()
    min_judged: float = 0.0  # the share that was demanded
    findings: tuple[Finding, ...] = ()
    comparison: Comparison | None = None
    notes: tuple[str, ...] = ()
    unchecked: str = ""  # why part of the run could not be audited at all

    @property
    def judged_share(self) -> float:
        return self.judged / self.updates if self.updates else 0.0

    @property
    def breakdowns(self) -> int:
        """The updates in which the optimizer turned finite numbers into NaN or ∞, with no band."""
        return sum(hazard.count for hazard in self.hazards if hazard.id == "not-finite")

    @property
    def doubt(self) -> str:
        """Why a run in which nothing is wrong would still not pass."""
        if self.unchecked:
            return self.unchecked
        if 2 * (self.unjudged.not_finite + self.unjudged.skipped) > self.updates:
            return "most updates had inputs that were not finite"
        moving = self.judged - self.zero_steps
        if not moving:
            return (
                "nothing moved"
                if 0 < self.judged == self.updates
                else "no step could be vouched for"
            )
        if (
            self.unjudged.void > moving
        ):  # so a wrong optimizer could not fail, and may agree by chance
            return "more steps had no band to hold them to than could be judged"
        if moving < self.min_judged * self.updates:
            return f"less was judged than the {100 * self.min_judged:g}% that was demanded"
        return ""

    @property
    def exit_status(self) -> int:
        hazardous = self.hazards or self.state_changes
        if self.violations or self.breakdowns or (self.strict and hazardous):
            return 1
        return 2 if self.doubt else 0

    @property
    def passed(self) -> bool:
        return self.exit_status == 0

    def as_json(self) -> dict[str, Any]:
        derived = {name: getattr(self, name) for name in ("passed", "exit_status", "judged_share")}
        return {"version": self.version, **derived, **msgspec.to_builtins(self)}
