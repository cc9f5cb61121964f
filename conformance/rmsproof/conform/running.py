"""Putting trials to a target, and telling what it cannot do from what it gets wrong."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from rmsproof_spec.formats import FORMATS, FormatName
from rmsproof_spec.rules import Algorithm

from ..cases.drafting import Bench, Draft
from ..cases.extensions import USUAL
from ..model.job import FEATURES, Sparse, Target, TargetFailure, Unsupported
from ..model.outcome import Outcome, sighting
from ..model.trial import Part, Trial

_OUTSIDE_THE_DOMAIN = (("lr", -0.1), ("rho", 1.5), ("rho", -0.5), ("eps", -0.001))


class Runner:
    """One target, in one algorithm and format, on one of its code paths."""

    def __init__(self, target: Target, algorithm: Algorithm, dtype: FormatName, path: str) -> None:
        self.target, self.algorithm, self.dtype, self.path = target, algorithm, dtype, path
        self.offer = target.description.offers[algorithm]
        self._refusals: dict[frozenset[str], str] = {}
        if dtype in self.offer.declined:
            self._refusals[frozenset()] = f"the target has no {dtype}"
        self._answered: set[frozenset[str]] = set()

    def attempt(self, trial: Trial) -> Outcome:
        needs = trial.needs
        if missing := sorted(needs - self.offer.features):
            lacking = FEATURES.get(missing[0], missing[0])
            return Outcome(trial, self.path, unsupported=f"the target does not offer {lacking}")
        # The format and the options are found out by trying; the rest is promised by the interface.
        probed = needs & {*USUAL, "sparse"}
        if refusal := self._refusals.get(frozenset()) or self._refusals.get(probed):
            return Outcome(trial, self.path, unsupported=refusal)
        try:
            traces = self.target.run(trial.job(self.path))
            self._answered |= {frozenset(), probed}
            if len(traces) != len(trial.parts):
                raise TargetFailure(
                    "wrong-shape", f"{len(traces)} answers for {len(trial.parts)} tensors"
                )
            return Outcome(trial, self.path, tuple(map(sighting, trial.parts, traces)))
        except Unsupported as refused:
            return self._declined(trial, needs, str(refused) or "the target declines it")
        except TargetFailure as failure:
            if failure.cause == "exception":
                refusal = self.refusal() or self.refusal(probed)
            return Outcome(trial, self.path, failure=failure, unsupported=refusal or "")

    def _declined(self, trial: Trial, needs: frozenset[str], reason: str) -> Outcome:
        """A target may decline a whole format or capability, but may not pick among its cases."""
        if trial.section == "behaviour" or self.refusal() or self.refusal(needs):
            return Outcome(trial, self.path, unsupported=reason)
        failure = TargetFailure(
            "exception", f"declined, though a trivial case is accepted: {reason}"
        )
        return Outcome(trial, self.path, failure=failure)

    def refusal(self, needs: frozenset[str] = frozenset()) -> str:
        """Why the target refuses even a trivial use of these capabilities; empty if it does not."""
        if needs not in self._refusals and needs not in self._answered:
            try:
                self.target.run(self._probe(needs).job(self.path))
                self._refusals[needs] = ""
            except Unsupported as refused:
                self._refusals[needs] = str(refused) or "the target declines it"
            except TargetFailure as failure:
                refused_it = failure.cause == "exception"
                self._refusals[needs] = f"a trivial case raises {failure.message}" * refused_it
        return self._refusals.get(needs, "")

    def _probe(self, needs: frozenset[str]) -> Trial:
        fmt = FORMATS[self.dtype]
        draft = Draft(
            "trivial",
            [[1, 1]] * 4,
            lr=[0.5, 0.25] if "schedule" in needs else 0.5,
            rho=0.5,
            eps=0.125,
            x=1,
            accumulator=[1] * 4 if "accumulator" in needs else None,
            options={name: USUAL[name] for name in needs & set(USUAL)},
        )
        case = Bench(self.algorithm, fmt, "probe").inputs(draft, "A refusal.").case()
        if "sparse" not in needs:
            return Trial((Part(case),))
        gradient = Sparse(np.arange(2, dtype=np.int64), np.ones((2, 2), fmt.dtype))
        return Trial((Part(case, shape=(2, 2), sparse=(gradient, gradient)),))

    def accepted_outside_domain(self) -> Iterator[str]:
        """The senseless settings that the target takes without complaint."""
        job = self._probe(frozenset()).job(self.path)
        (tensor,) = job.tensors
        for name, value in _OUTSIDE_THE_DOMAIN:
            if name == "lr":
                senseless = replace(tensor, lr=(value,) * len(tensor.lr))
            elif getattr(tensor.settings, name) is not None:
                senseless = replace(tensor, settings=replace(tensor.settings, **{name: value}))
            else:
                continue
            try:
                self.target.run(replace(job, tensors=(senseless,)))
            except (TargetFailure, Unsupported):
                continue
            yield f"{name}={value}"
