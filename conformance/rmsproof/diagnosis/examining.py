"""The findings of a whole check, or of a real run."""

from collections import defaultdict
from functools import cache
from typing import TypeAlias

from msgspec.structs import replace

from rmsproof_spec.deviations import Formula
from rmsproof_spec.dialects import Convention
from rmsproof_spec.formats import FORMATS

from ..model.observation import Observation
from ..model.outcome import Outcome
from ..model.report import HAZARD_FIX, Comparison, Finding, Result
from . import positions, wording
from .evidence import batches
from .inquiry import Inquiry
from .search import Search, differences
from .specimens import Specimen

Judged: TypeAlias = tuple[Outcome, Result]


def explain(
    expected: Formula, observations: list[Observation]
) -> tuple[list[Finding], Comparison | None]:
    """The deviations that reproduce these observations of one format; none if nothing known does."""
    search = Search(expected, batches(observations), most=3)
    observed = search.explanation(expected)
    if observed and len(differences(expected, observed)) > 1:
        # Its first guess knew only the first rounds, and may have been patched up ever since.
        again = search.explanation(expected) or observed
        observed = min(observed, again, key=lambda formula: len(differences(expected, formula)))
    if observed is None or observed == expected:
        return [], None
    dtypes = (observations[0].case.dtype,)
    findings = [
        replace(found, dtypes=dtypes) for _, found in wording.deviations(expected, observed)
    ]

    def passes(convention: Convention) -> bool:
        return not any(convention.undefined(seen.case.settings) for seen in observations) and any(
            not any(seen.held_to(formula).wrong.any() for seen in observations)
            for formula in convention.formulas(expected.base)
        )

    return findings, wording.comparison(expected, observed, passes)


def diagnose(
    expected: Formula, convention: Convention, judged: list[Judged], strict: bool = False
) -> "Diagnosis":
    counted = [outcome for outcome, result in judged if strict or result.tier == "required"]
    diagnosis = Diagnosis(expected, convention, counted)
    groups: dict[tuple[str, str], list[Judged]] = defaultdict(list)
    for outcome, result in judged:
        if result.tier == "required":
            groups[result.dtype, result.path].append((outcome, result))
    for key in sorted(groups, key=lambda key: -FORMATS[key[0]].precision):  # the sharpest first
        diagnosis.account_for(groups[key])
    if strict and (hazards := _failing([pair for pair in judged if pair[1].tier == "hazard"])):
        names = ", ".join(dict.fromkeys(result.case.rpartition("/")[2] for result in hazards))
        answered = [
            o for o, r in judged if r.tier == "hazard" and r.status == "fail" and o.sightings
        ]
        if any(positions.inconsistent([outcome]) for outcome in answered):
            names += "; in some, the result depends on the position"
        diagnosis.found.append(
            wording.finding("hazard", f"these hazards fail: {names}", hazards, fix=HAZARD_FIX)
        )
    return diagnosis


class Diagnosis:
    def __init__(self, expected: Formula, convention: Convention, counted: list[Outcome]) -> None:
        self.expected, self.counted = expected, counted
        self.conforming = convention.formulas(expected.base)
        self.found: list[Finding] = []
        self.inquiries: list[Inquiry] = []
        self._fails = cache(lambda i, formula: counted[i].result(formula).status == "fail")

    @property
    def findings(self) -> list[Finding]:
        return wording.merged(self.found)

    @property
    def formulas(self) -> list[Formula]:
        """Those that reproduced the whole plain rule, in some format and on some path."""
        return [i.formula for i in self.inquiries if i.formula and i.is_whole]

    @property
    def comparison(self) -> Comparison | None:
        for formula in filter(None, (inquiry.formula for inquiry in self.inquiries)):
            if formula not in self.conforming:
                nearest = wording.nearest(self.conforming, formula)
                return wording.comparison(nearest, formula, self._passes)
        return None

    def account_for(self, judged: list[Judged]) -> None:
        """The required cases of one format on one code path."""
        answered = [(o, _of_numbers(o, r, self.expected)) for o, r in judged if o.sightings]
        specimens = [
            Specimen(outcome, result, i)
            for outcome, result in answered
            if result.tier == "required"
            for i in range(len(outcome.sightings))
        ]
        inquiry = Inquiry(self.expected, self.conforming, specimens, self.inquiries)
        self.inquiries.append(inquiry)
        found = inquiry.findings()
        symptoms = [result for result in _failing(judged) if not result.violation]
        for i, finding in enumerate(found):
            if finding.id == "narrow-parameters":  # so narrow that x itself is rounded
                found[i] = wording.about(
                    finding, [r for r in symptoms if r.cause == "start-changed"]
                )
                symptoms = [r for r in symptoms if r.cause != "start-changed"]
        self.found += [*found, *wording.by_cause(symptoms)]

    def _passes(self, convention: Convention) -> bool:
        """Whether all that was seen would pass in this convention, its defaults aside."""
        defined = [
            i
            for i, trial in enumerate(outcome.trial for outcome in self.counted)
            if not trial.defaulted
            and not any(convention.undefined(part.case.settings) for part in trial.parts)
        ]
        return any(
            not any(self._fails(i, formula.under(self.counted[i].trial.needs)) for i in defined)
            for formula in convention.formulas(self.expected.base)
        )


def _of_numbers(outcome: Outcome, result: Result, expected: Formula) -> Result:
    """The result, but for an overwritten gradient."""
    if result.cause != "gradient-overwritten":
        return result
    sightings = tuple(replace(seen, overwritten=False) for seen in outcome.sightings)
    return replace(outcome, sightings=sightings).result(expected)


def _failing(judged: list[Judged]) -> list[Result]:
    return [result for _, result in judged if result.status == "fail"]
