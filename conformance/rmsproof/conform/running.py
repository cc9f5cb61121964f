"""Putting trials to a target, and telling what it cannot do from what it gets wrong."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import FLOAT32, FLOAT64, FORMATS, FormatName
from rmsproof_spec.rules import SETTINGS, SLOTS, Domain, Rule

from ..cases.drafting import CaseBuilder, Draft
from ..cases.extensions import usual
from ..model.job import (
    ADAPTER_FEATURES,
    FEATURES,
    Sparse,
    Target,
    TargetFailure,
    Trace,
    Unsupported,
)
from ..model.outcome import Outcome, sighting
from ..model.trial import Part, Trial
from .constants import at_constants

_OUTSIDE = {Domain.POSITIVE: (-0.1,), Domain.FRACTION: (1.5, -0.5)}
_PROBED = {*SETTINGS, *SLOTS, "schedule", "sparse"}  # what a trivial case can use
NOT_OFFERED = "the target does not offer"


class Runner:
    """One target, in one algorithm and format, on one of its code paths."""

    def __init__(
        self,
        target: Target,
        rule: Rule,
        dtype: FormatName,
        path: str,
        conforming: Sequence[Formula] = (),
        state_dtype: FormatName | None = None,
    ) -> None:
        self.conforming = conforming
        wider = state_dtype and FORMATS[state_dtype].exceeds(FORMATS[dtype])
        self.state_dtype = state_dtype if wider else None
        self._state_is_settled = state_dtype is not None
        self.target, self.rule, self.dtype, self.path = target, rule, dtype, path
        self.offer = target.description.offers[rule.name]
        self._refusals: dict[frozenset[str], str] = {}
        if dtype in self.offer.declined:
            self._refusals[frozenset()] = f"the target has no {dtype}"

    def __str__(self) -> str:
        return f"{self.rule.name} in {self.dtype}" + (f" ({self.path})" if self.path else "")

    def attempt(self, trial: Trial) -> Outcome:
        trial = at_constants(self.target, trial.with_state(self.state_dtype))
        trial = trial.in_rows(self.offer.row_unit)
        if missing := sorted(trial.needs - self.offer.features):
            return Outcome(trial, self.path, unsupported=not_offered(missing[0]))
        if trial.case.id in self.offer.unasked:
            return Outcome(trial, self.path, unsupported="newer than the exported inputs")
        if refusal := self._refusals.get(frozenset()) or self._unfit_format(trial):
            return Outcome(trial, self.path, unsupported=refusal)
        try:
            traces = self._run(trial)
            if len(trial.case.grads):  # having taken a step, it can no longer refuse the format
                self._refusals[frozenset()] = ""
            if len(traces) != len(trial.parts):
                raise TargetFailure(
                    "wrong-shape", f"{len(traces)} answers for {len(trial.parts)} tensors"
                )
            sightings = tuple(map(sighting, trial.parts, traces))
            return Outcome(trial, self.path, sightings, departure=self._departure(trial, traces))
        except TargetFailure as failure:
            if failure.cause == "exception" and self._takes_only_wider_state():
                return self.attempt(trial)
            if failure.cause == "exception" and (refusal := self._excuse(trial, failure)):
                return Outcome(trial, self.path, unsupported=refusal)
            return Outcome(trial, self.path, failure=failure)

    def _run(self, trial: Trial) -> list[Trace]:
        try:
            return self.target.run(trial.job(self.path))
        except Unsupported as reason:
            raise TargetFailure("exception", str(reason), "deliberate") from None

    def _takes_only_wider_state(self) -> bool:
        """Whether it raises on a trivial case, and not once its state is wider. It then gets that."""
        settled, self._state_is_settled = self._state_is_settled, True
        if settled or not self._trivial_error(frozenset()):
            return False
        for fmt in (FLOAT32, FLOAT64):
            self.state_dtype = fmt.name
            if fmt.exceeds(FORMATS[self.dtype]) and not self._trivial_error(frozenset()):
                return True
        self.state_dtype = None
        return False

    def visible_state(self) -> FormatName | None:
        """The format in which it is seen to keep its state, if that is wider than x's."""
        has_stepped = self._refusals.get(frozenset()) == ""
        if not has_stepped or self.state_dtype or self.offer.declared:
            return None
        try:
            traces = self.target.run(replace(self.trivial().job(self.path), inspect=True))
        except (TargetFailure, Unsupported):
            return None
        seen = traces[0].state_dtype
        return seen if seen and FORMATS[seen].exceeds(FORMATS[self.dtype]) else None

    def _unfit_format(self, trial: Trial) -> str:
        """A tensor in another format may fail the trial only if it passes on its own."""
        for case in (part.case for part in trial.parts if part.case.dtype != self.dtype):
            alone = Runner(self.target, self.rule, case.dtype, self.path).attempt(
                Trial((Part(case),))
            )
            if not any(alone.result(formula).status == "pass" for formula in self.conforming):
                return f"a {case.dtype} tensor does not pass alone, so none is put beside another"
        return ""

    def _departure(self, trial: Trial, resumed: list[Trace]) -> str:
        """How a resumed run differs from an uninterrupted one, if two of those do not differ."""
        if trial.resume_before is None:
            return ""
        whole = replace(trial, resume_before=None)
        uninterrupted = self._run(whole)
        difference = _difference(resumed, uninterrupted)
        if not difference or _difference(self._run(whole), uninterrupted):
            return ""
        return f"after saving and loading, {difference} as in an uninterrupted run"

    def _excuse(self, trial: Trial, error: TargetFailure) -> str:
        """A target may refuse a format, an option or a behaviour, but not pick among their cases."""
        if refusal := self.refusal():
            return refusal
        if "tensor-lr" in trial.needs:  # nothing promises that η may be a tensor
            return f"with η as a tensor: {_reason(error)}"
        if error.intent == "accident":
            return ""
        if "formats" in trial.needs or (error.intent, trial.section) == ("deliberate", "behaviour"):
            return _reason(error)
        return self.refusal(trial.needs & _PROBED)

    def refusal(self, needs: frozenset[str] = frozenset()) -> str:
        """Why the target refuses even a trivial use of these capabilities; empty if it does not."""
        if needs not in self._refusals:
            error = self._trivial_error(needs)
            refused = error and self._is_refusal(error, needs)
            self._refusals[needs] = _reason(error) if error and refused else ""
        return self._refusals[needs]

    def _is_refusal(self, error: TargetFailure, needs: frozenset[str]) -> bool:
        """An unclear error refuses only what no signature promises: a format, or sparse gradients."""
        if error.intent != "unclear" or self.offer.declared:
            return error.intent == "deliberate"
        if needs:
            return "sparse" in needs
        others = (Runner(self.target, self.rule, f.name, self.path) for f in FORMATS.values())
        return any(not other._trivial_error(needs) for other in others)

    def _trivial_error(self, needs: frozenset[str]) -> TargetFailure | None:
        try:
            self._run(self.trivial(needs))
        except TargetFailure as failure:
            return failure if failure.cause == "exception" else None
        return None

    def trivial(self, needs: frozenset[str] = frozenset()) -> Trial:
        fmt = FORMATS[self.dtype]
        draft = Draft(
            "trivial",
            [[1, 1]] * 4,
            lr=[0.5, 0.25] if "schedule" in needs else 0.5,
            rho=0.5,
            eps=0.125,
            x=1,
            accumulator=[1] * 4 if "accumulator" in needs else None,
            options=usual(self.rule, needs.intersection(self.rule.options)),
        )
        case = CaseBuilder(self.rule, fmt, "probe").inputs(draft, "A refusal.").case()
        if "sparse" not in needs:
            part = Part(case)
        else:
            gradient = Sparse(np.arange(2, dtype=np.int64), np.ones((2, 2), fmt.dtype))
            part = Part(case, shape=(2, 2), sparse=(gradient, gradient))
        return Trial((part,)).with_state(self.state_dtype).in_rows(self.offer.row_unit)

    def ignores_closure(self) -> bool:
        try:
            self.target.run(replace(self.trivial().job(self.path), closure=True))
        except (TargetFailure, Unsupported) as error:
            return isinstance(error, TargetFailure) and error.cause == "closure-ignored"
        return False

    def accepted_outside_domain(self) -> Iterator[str]:
        """The senseless settings that the target takes without complaint."""
        job = self.trivial().job(self.path)
        (tensor,) = job.tensors
        given = (name for name in self.rule.core if name not in self.offer.constants)
        core = ((name, self.rule.settings[name].domain) for name in given)
        for name, value in ((name, v) for name, domain in core for v in _OUTSIDE.get(domain, ())):
            if name == "lr":
                senseless = replace(tensor, lr=(value,) * len(tensor.lr))
            else:
                senseless = replace(tensor, settings=tensor.settings | {name: value})
            try:
                self.target.run(replace(job, tensors=(senseless,)))
            except (TargetFailure, Unsupported):
                continue
            yield f"{name}={value}"


def not_offered(feature: str) -> str:
    return f"{NOT_OFFERED} {(FEATURES | ADAPTER_FEATURES).get(feature, feature)}"


def _difference(ours: list[Trace], theirs: list[Trace]) -> str:
    """The first value in which two runs of a job differ at all."""
    for p, q in zip(ours, theirs, strict=False):
        pairs = {"x": (p.x[1:], q.x[1:])}
        pairs |= {f"the {name}": (v, q.state.get(name, v)) for name, v in p.state.items()}
        for name, (u, v) in pairs.items():
            unequal = (u != v) & ~(np.isnan(u) & np.isnan(v))
            if unequal.any():
                at = np.unravel_index(unequal.argmax(), u.shape)
                return f"{name} after round {at[0] + 1} is {float(u[at])!r}, not {float(v[at])!r}"
    return ""


def _reason(refusal: TargetFailure) -> str:
    return refusal.message or "the target gives no reason"
