"""The report of a check: the one object that every output format renders."""

from typing import Literal

from msgspec import Struct

from rmsproof_spec.formats import FormatName
from rmsproof_spec.rules import Algorithm

from .case import Tier

HAZARD_FIX = "hold the settings, the accumulator and the intermediates in a wider format"

Section = Literal["core", "extension", "behaviour"]
# unjudged: nothing was wrong, but no band was narrow enough to vouch for a step.
Status = Literal["pass", "fail", "unjudged", "unsupported"]


class Violation(Struct, frozen=True, kw_only=True):
    """The first value of a case that left its band. Rounds and coordinates count from 1."""

    round: int
    coordinate: int
    length: int
    tensor: int | None = None  # where the case has several
    quantity: str  # x, or a slot of the state
    observed: str  # text, as it may be "nan" or "inf"
    lo: float
    hi: float
    settings: dict[str, float | bool]  # with that round's lr
    x: float  # before that round
    grads: tuple[float, ...]  # that coordinate's, the last few up to that round
    accumulator: float | None = None  # where the case starts from one


class Result(Struct, frozen=True, kw_only=True):
    """One case, on one code path."""

    case: str
    path: str = ""
    family: str
    section: Section
    tier: Tier
    algorithm: Algorithm
    dtype: FormatName
    hunts: str
    status: Status
    cause: str = ""  # of a failure: outside-band, not-finite, or a `TargetFailure` cause
    message: str = ""
    updates: int = 0  # rounds × coordinates
    judged: int = 0
    error: float = 0.0  # the worst among the judged steps, in u
    allowed: float = 0.0  # the half-width of that step's band, in u
    violation: Violation | None = None
    known: str = ""  # the baseline's reason for accepting this failure

    @property
    def label(self) -> str:
        return f"{self.case} ({self.path})" if self.path else self.case


class Finding(Struct, frozen=True, kw_only=True):
    """One thing that is wrong. Its id is stable."""

    id: str
    message: str
    value: float | None = None  # the fitted constant
    fix: str = ""
    algorithm: Algorithm
    dtypes: tuple[FormatName, ...] = ()
    paths: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()  # the failing cases that it accounts for


class Comparison(Struct, frozen=True, kw_only=True):
    """The formula that was expected, beside one that reproduces what was observed."""

    algorithm: Algorithm
    expected: tuple[str, ...]
    observed: tuple[str, ...]
    dialects: tuple[str, ...] = ()  # the built-in ones that declare the observed formula


class Report(Struct, frozen=True, kw_only=True):
    target: str
    dialect: str
    strict: bool
    results: tuple[Result, ...]
    findings: tuple[Finding, ...] = ()
    comparisons: tuple[Comparison, ...] = ()
    notes: tuple[str, ...] = ()  # how the target was bound, and the conventions that it chose
    advice: tuple[str, ...] = ()  # never affects the verdict
    versions: dict[str, str] = {}  # of the libraries under test
    vectors: str = ""  # the version of the set
    command: tuple[str, ...] = ()  # reruns this check; add `--case ID` for one case
    unchecked: str = ""  # what was asked for by name and could not be checked
    skipped: tuple[str, ...] = ()  # what else was not checked, and why
    blown_up: tuple[str, ...] = ()  # hazards that give NaN or ∞ at the target's default settings
    conventions: dict[str, str] = {}  # those that the target chose, by algorithm/option
    # By algorithm/format and gradient: where two rounds at its default settings take x from 0.
    default_moves: dict[str, dict[str, str]] = {}
    drift: tuple[str, ...] = ()  # each way in which the run differs from its baseline
    update: tuple[str, ...] = ()  # the command that makes the baseline match the run

    def counts(self, result: Result) -> bool:
        """Whether a failure of this case would count against the target."""
        return self.strict or result.tier == "required"

    @property
    def failures(self) -> list[Result]:
        """The results that fail the run."""
        return [r for r in self.results if r.status == "fail" and self.counts(r) and not r.known]

    @property
    def hazards(self) -> list[Result]:
        return [r for r in self.results if r.status == "fail" and r.tier == "hazard"]

    @property
    def exit_status(self) -> int:
        if self.failures or self.drift:
            return 1
        vouched = any(r.judged and (r.status == "pass" or r.known) for r in self.results)
        return 0 if vouched and not self.unchecked else 2

    @property
    def passed(self) -> bool:
        return self.exit_status == 0
