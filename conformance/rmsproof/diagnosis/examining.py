"""Accounting for each failure of a check: the plain rule first, then extensions, then behaviour."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from msgspec.structs import replace

from rmsproof_spec.deviations import Formula, catalogue
from rmsproof_spec.dialects import Convention
from rmsproof_spec.formats import FORMATS

from ..model.observation import Observation
from ..model.outcome import Outcome
from ..model.report import HAZARD_FIX, Comparison, Finding, Result
from . import positions, wording
from .evidence import batches
from .rereadings import REREADINGS
from .search import EXPANSIONS, MOST_CHANGES, Search, differences

Judged: TypeAlias = tuple[Outcome, Result]
ENOUGH_CASES = 12  # with fewer, several changes together could be fitted to almost anything


def explain(
    expected: Formula, observations: list[Observation]
) -> tuple[list[Finding], Comparison | None]:
    """The deviations that reproduce these observations of one format; none if nothing known does."""
    observed = Search(expected, batches(observations), most=3).explanation(expected)
    if observed is None or observed == expected:
        return [], None
    dtypes = (observations[0].case.dtype,)
    findings = [
        replace(found, dtypes=dtypes) for _, found in wording.deviations(expected, observed)
    ]
    return findings, wording.comparison(expected, observed)


def diagnose(
    expected: Formula, convention: Convention, judged: list[Judged], strict: bool = False
) -> "Diagnosis":
    diagnosis = Diagnosis(expected, convention)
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
    def __init__(self, expected: Formula, convention: Convention) -> None:
        self.expected = expected
        self.conforming = convention.formulas(expected.base)
        self.found: list[Finding] = []
        self.formulas: list[Formula] = []  # that reproduced some format and path
        self.expansions = EXPANSIONS

    @property
    def findings(self) -> list[Finding]:
        return wording.merged(self.found)

    @property
    def comparison(self) -> Comparison | None:
        pairs = ((self._nearest(formula), formula) for formula in self.formulas)
        return next((wording.comparison(*pair) for pair in pairs if pair[0] != pair[1]), None)

    def account_for(self, judged: list[Judged]) -> None:
        """The required cases of one format on one code path."""
        answered = [(o, _of_numbers(o, r, self.expected)) for o, r in judged if o.sightings]
        answered = [pair for pair in answered if pair[1].tier == "required"]
        core, extensions, behaviour = (
            [pair for pair in answered if pair[1].section == section]
            for section in ("core", "extension", "behaviour")
        )
        silent = _failing([pair for pair in judged if not pair[1].violation])
        formula = self._plain_rule(core, _failing(answered))
        if formula is not None:
            formula = self._extensions(formula, extensions)
            self.formulas.append(formula)
            explained = _failing(answered)
            if any(change.name == "narrow-parameters" for change in formula.changes):
                explained += [result for result in silent if result.cause == "start-changed"]
                silent = [result for result in silent if result.cause != "start-changed"]
            self._state_deviations(formula, explained)
            self._behaviour(formula, behaviour)
            self._stored_accumulator(core)
        self.found += wording.by_cause(silent)
        covered = {case for f in self.found if _on_path(f, judged[0][1].path) for case in f.cases}
        if left := [result for result in _failing(judged) if result.case not in covered]:
            self.found.append(wording.unexplained(left))

    def _plain_rule(self, core: list[Judged], failing: list[Result]) -> Formula | None:
        if not _failing(core):
            return self.expected
        outcomes = [outcome for outcome, _ in core]
        observations = [outcome.sightings[0].observation for outcome in outcomes]
        if not positions.inconsistent(outcomes):
            return self._search(observations)
        region = positions.affected(outcomes, self.expected)
        if region is None:
            remark = "the same inputs give different results in different positions or runs"
            self.found.append(wording.unexplained(failing, remark))
            return None
        says = f"results depend on position, and are wrong in {region}"
        fix = "make every code path agree"
        self.found.append(wording.finding("position-dependent", says, failing, fix=fix))
        wrong = (
            np.flatnonzero(o.held_to(self.expected).wrong.any(axis=0))[:200] for o in observations
        )
        there = [
            o.columns(index) for o, index in zip(observations, wrong, strict=True) if len(index)
        ]
        if formula := self._search(there):
            for _, found in wording.deviations(self.expected, formula):
                found = replace(found, message=f"in {region}, {found.message}")
                self.found.append(wording.about(found, failing))
        return None

    def _search(self, observations: list[Observation]) -> Formula | None:
        evidence = batches(observations)
        most = MOST_CHANGES if len(observations) >= ENOUGH_CASES else 1
        for start in dict.fromkeys((*self.formulas[-1:], self.expected)):
            search = Search(self.expected, evidence, most, self.expansions)
            if formula := search.explanation(start):
                return formula
        self.expansions = 2  # what defied one format will rarely yield in a coarser one
        return None

    def _extensions(self, formula: Formula, extensions: list[Judged]) -> Formula:
        """Family by family, so that one that nothing explains does not hide the others."""
        families: dict[str, list[Judged]] = defaultdict(list)
        for pair in extensions:
            families[pair[1].family].append(pair)
        settled: list[Observation] = []
        among = [name for name, d in catalogue(formula.base).items() if d.option]
        for pairs in families.values() if _failing(extensions) else ():
            seen = [*settled, *(outcome.sightings[0].observation for outcome, _ in pairs)]
            if better := Search(formula, batches(seen), among=among).explanation(formula):
                formula, settled = better, seen
            elif failing := _failing(pairs):
                self.found.append(wording.unexplained(failing))
        return formula

    def _nearest(self, formula: Formula) -> Formula:
        """Of the formulas that conform, the one that this differs least from."""
        return min(self.conforming, key=lambda expected: len(differences(expected, formula)))

    def _state_deviations(self, formula: Formula, failing: list[Result]) -> None:
        for change, found in wording.deviations(self._nearest(formula), formula):
            option = change.deviation.option
            words = (option, option.replace("_", "-")) if option else ("",)
            if own := [r for r in failing if any(word in r.case for word in words)]:
                self.found.append(wording.about(found, own))

    def _stored_accumulator(self, core: list[Judged]) -> None:
        if self.formulas[-1] == self.expected and (failing := _failing(core)):
            says = "the steps are right, but the accumulator that is stored is not"
            fix = "store r itself, as the expected formula has it"
            self.found.append(wording.finding("accumulator-misstored", says, failing, fix=fix))

    def _behaviour(self, formula: Formula, behaviour: list[Judged]) -> None:
        def still_wrong(outcome: Outcome) -> bool:
            return any(s.observation.held_to(formula).steps.wrong.any() for s in outcome.sightings)

        left = [pair for pair in behaviour if pair[1].status == "fail" and still_wrong(pair[0])]
        for outcome, result in left:
            if result.family == "defaults":
                self.found += _wrong_defaults(formula, outcome, result)
            elif fault := next((r for r in REREADINGS if r.reproduces(formula, outcome)), None):
                self.found.append(wording.finding(fault.id, fault.says, [result], fix=fault.fix))
                if fault.id == "state-shared":  # between tensors of unlike length too, in some way
                    kin = [r for _, r in left if r.family == result.family]
                    self.found[-1] = wording.about(self.found[-1], kin)
        named = {case for f in self.found if _of_behaviour(f) for case in f.cases}
        if rest := [result for _, result in left if result.case not in named]:
            self.found.append(wording.unexplained(rest))


def _of_numbers(outcome: Outcome, result: Result, expected: Formula) -> Result:
    if result.cause != "gradient-overwritten":
        return result
    sightings = tuple(replace(seen, overwritten=False) for seen in outcome.sightings)
    return replace(outcome, sightings=sightings).result(expected)


def _of_behaviour(found: Finding) -> bool:
    return found.id.startswith("default-") or any(found.id == r.id for r in REREADINGS)


def _wrong_defaults(formula: Formula, outcome: Outcome, result: Result) -> Iterator[Finding]:
    evidence = batches([outcome.sightings[0].observation])
    fixed = [f"{name}-fixed" for name in formula.base.core]
    observed = Search(formula, evidence, among=fixed).explanation(formula)
    for change in differences(formula, observed or formula):
        name, value = change.name.removesuffix("-fixed"), change.value
        says, fix = f"the default of {name} is {value!r}", "use the dialect's default"
        yield wording.finding(f"default-{name}", says, [result], value=value, fix=fix)


def _failing(judged: list[Judged]) -> list[Result]:
    return [result for _, result in judged if result.status == "fail"]


def _on_path(found: Finding, path: str) -> bool:
    return not path or path in found.paths
