"""`check`: run a target through the suite, judge it, and diagnose what fails."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rmsproof_spec.deviations import Formula
from rmsproof_spec.dialects import DIALECTS, Convention, Dialect, best_fit, choices_in_words
from rmsproof_spec.formats import FORMATS, FormatName
from rmsproof_spec.rules import RULES, Rule

from ..errors import UsageError
from ..model.case import Case
from ..model.job import Target
from ..model.options import Options, Trait, from_keywords
from ..model.outcome import Outcome
from ..model.report import Comparison, Finding, Report, Result
from ..render.text import CheckReport
from ..targets import open_target
from ..vectors.store import load_cases
from . import defaults
from .constants import constants
from .crossing import cross
from .limits import with_doubts, within_limits
from .omissions import skipped, unmet_requests, why_nothing
from .precision import at_visible_state, formats_to_check, state_notes
from .request import rerun_command
from .rowwise import misnamed
from .running import Runner
from .selection import trials_for


def check(
    target: object,
    algorithm: str | Iterable[str] | None = None,
    dtype: object = None,
    dialect: str | Path | Dialect = "reference",
    **keywords: object,
) -> Report:
    """Hold a callable, a class or a TARGET string to the specification, in this process.

    The keywords are the command line's options, such as `strict`, `replay` and `device`.
    `arguments` and `names` are its `--set` and `--map`, and `cases` is its `--case`.
    """
    keywords |= {"algorithm": algorithm, "dtype": dtype, "dialect": dialect}
    request = from_keywords(keywords, lacking=Trait.GATE)
    target = os.fspath(target) if isinstance(target, os.PathLike) else target
    nameable = isinstance(target, str) and not any(
        isinstance(v, Dialect | Rule) for v in request.values()
    )
    if nameable:
        request["target"] = target
    options = Options.of(request)
    with open_target(target, options) as opened:
        report = check_target(opened, options)
    return replace(report, command=rerun_command(request, options)) if nameable else report


class Examination(Struct):
    """All that was seen of one algorithm, and the formula that it is held to."""

    convention: Convention
    formula: Formula
    outcomes: list[Outcome]
    results: list[Result]
    editions: list[str]
    visible: dict[FormatName, FormatName]  # the wider state that was seen, by format

    @property
    def judged(self) -> list[tuple[Outcome, Result]]:
        return list(zip(self.outcomes, self.results, strict=True))


def check_target(target: Target, options: Options) -> Report:
    rules, unchecked = rules_to_check(target, options)
    description = target.description
    results: list[Result] = []
    findings: list[Finding] = []
    comparisons: list[Comparison] = []
    notes: list[str] = []
    advice: list[str] = []
    editions: list[str] = []
    blown_up: list[str] = []
    conventions: dict[str, str] = {}
    default_moves: dict[str, dict[str, str]] = {}
    for rule in rules:
        algorithm, seen = rule.name, examine(target, rule, options)
        results += seen.results
        editions += seen.editions
        if binding := description.offers[algorithm].binding:
            notes.append(f"{algorithm}: {binding}")
        notes += (f"{algorithm}: {n}" for n in state_notes(seen.outcomes, seen.visible, options))
        notes += (f"{algorithm}: the dialect declares {limit}" for limit in seen.convention.limits)
        for name, value in _own_constants(target, seen).items():
            symbol = rule.settings[name].symbol
            notes.append(f"{algorithm}: no argument for {symbol}, so checked at its own: {value}")
            conventions[f"{algorithm}/{name}"] = value
        advice += _advice(target, seen, options)
        unchecked += _unjudged(seen, options)
        for runner, hazards in _with_defaults(target, seen):
            blown_up += defaults.blown_up(runner, hazards)
            name = f"{algorithm}/{runner.dtype}"
            default_moves[name] = default_moves.get(name) or defaults.moves(runner)
        formula = seen.formula
        failures = [
            r
            for r in seen.results
            if r.status == "fail" and (options.strict or r.tier == "required")
        ]
        if other_rule := misnamed(target, rule, failures):
            findings.append(other_rule)
        elif failures:
            from ..diagnosis import diagnose

            diagnosis = diagnose(seen.formula, seen.convention, seen.judged, options.strict)
            findings += with_doubts(diagnosis.findings, description.offers[algorithm])
            if comparison := diagnosis.comparison:
                passing = (
                    n for n in comparison.dialects if _has_defaults_of(n, target, rule, options)
                )
                comparisons.append(replace(comparison, dialects=tuple(passing)))
            formula = next(iter(diagnosis.formulas), formula)
        if chosen := _chosen_conventions(seen, formula):
            notes += choices_in_words(rule, chosen)
            conventions |= {f"{algorithm}/{option}": choice for option, choice in chosen.items()}
    unchecked += unmet_requests(results, options)
    if not results:
        raise UsageError("; ".join(unchecked) or "no case matches what was asked for")
    return CheckReport(
        target=description.name,
        dialect=options.dialect.name,
        strict=options.strict,
        results=tuple(results),
        findings=tuple(findings),
        comparisons=tuple(comparisons),
        notes=tuple(notes),
        advice=tuple(advice),
        versions=description.versions,
        vectors=hashlib.sha256("".join(editions).encode()).hexdigest()[:12]
        if any(editions)
        else "",
        unchecked="; ".join(unchecked) or why_nothing(results),
        skipped=tuple(skipped(description, results, options)),
        blown_up=tuple(dict.fromkeys(blown_up)),
        conventions=conventions,
        default_moves={name: moves for name, moves in default_moves.items() if moves},
    )


def rules_to_check(target: Target, options: Options) -> tuple[list[Rule], list[str]]:
    """Those that both target and dialect have; and, for any other that was named, why not."""
    offers, dialect = target.description.offers, options.dialect
    rules, reasons = [], []
    for algorithm in options.algorithms or offers:
        if algorithm not in offers:
            reasons.append(f"the target has no {algorithm}")
        elif algorithm not in dialect.conventions:
            reasons.append(f"the dialect {dialect.name!r} has no {algorithm}")
        else:
            rules.append(RULES[algorithm])
    if not rules:
        raise UsageError("; ".join(reasons) or f"the target has none of {', '.join(RULES)}")
    return rules, reasons if options.algorithms else []


def examine(target: Target, rule: Rule, options: Options) -> Examination:
    convention = options.dialect.convention(rule)
    target = within_limits(target, rule, convention)
    offer = target.description.offers[rule.name]
    outcomes: list[Outcome] = []
    editions, visible = [], {}
    for dtype in _with_those_named(formats_to_check(offer, options), options):
        trials, edition = trials_for(rule, dtype, offer.features, options)
        editions.append(edition)
        for path in offer.paths:
            runner = Runner(
                target, rule, dtype, path, convention.formulas(rule), options.state_dtype
            )
            outcomes += (runner.attempt(t) for t in trials if t.case.tier == "required")
            outcomes += cross(runner, options)
            outcomes += (runner.attempt(t) for t in trials if t.case.tier == "hazard")
        if trials and not options.state_dtype and (state := runner.visible_state()):
            visible[dtype] = state

    @cache
    def result(i: int, formula: Formula) -> Result:
        return outcomes[i].result(formula)

    def results(formula: Formula) -> list[Result]:
        return [result(i, formula.under(settled | o.trial.needs)) for i, o in enumerate(outcomes)]

    def failures(formula: Formula) -> int:
        pairs = zip(outcomes, results(formula), strict=True)
        return _failures([r for o, r in pairs if o.trial.needs.intersection(convention.open)])

    settled = set(rule.options) - set(convention.open)
    formula = best_fit(convention.formulas(rule), failures)
    for dtype, state in visible.items():
        own = [i for i, outcome in enumerate(outcomes) if outcome.trial.case.dtype == dtype]
        wider = at_visible_state([outcomes[i] for i in own], state, formula)
        for i, outcome in zip(own, wider or (), strict=False):
            outcomes[i] = outcome
        result.cache_clear()
    return Examination(convention, formula, outcomes, results(formula), editions, visible)


def _has_defaults_of(dialect: str, target: Target, rule: Rule, options: Options) -> bool:
    """A dialect adds a case of its own, which the diagnosis has not seen."""
    alone = replace(options, dialect=DIALECTS[dialect], cases=("defaults",), replay=())
    return not _failures([r for r in examine(target, rule, alone).results if r.tier == "required"])


def _with_those_named(offered: tuple[FormatName, ...], options: Options) -> tuple[FormatName, ...]:
    """A format that a selected id or a replayed case names counts as asked for."""
    if options.dtypes:
        return offered
    ids = [*options.cases, *(case.id for path in options.replay for case in load_cases(path))]
    named = (FORMATS[part].name for id in ids for part in id.split("/") if part in FORMATS)
    return tuple(dict.fromkeys((*offered, *named)))


def _failures(results: list[Result]) -> int:
    return sum(result.status == "fail" for result in results)


def _chosen_conventions(seen: Examination, formula: Formula) -> dict[str, str]:
    """By option, where the dialect leaves it open and `formula` reproduces the option's cases."""
    shown = {
        result.family.replace("-", "_")
        for result in seen.results
        if result.status == "pass" or (result.judged and formula != seen.formula)
    }
    return seen.convention.chosen(formula, shown)


def _own_constants(target: Target, seen: Examination) -> dict[str, str]:
    """Each setting that is fixed in the target's code, by format if it depends on that."""
    found: dict[str, dict[str, float]] = {}
    for case in (outcome.trial.case for outcome in seen.outcomes if outcome.sightings):
        for name, value in constants(target, case).items():
            found.setdefault(name, {})[case.dtype] = value
    said = {}
    for name, by_format in found.items():
        values = {f"{value:.6g}" for value in by_format.values()}
        each = " and ".join(f"{value:.6g} in {dtype}" for dtype, value in by_format.items())
        said[name] = values.pop() if len(values) == 1 else each
    return said


def _with_defaults(target: Target, seen: Examination) -> Iterator[tuple[Runner, list[Case]]]:
    """If the target has defaults: each format and path that answered, with its stored hazards."""
    algorithm = seen.formula.algorithm
    if "defaults" not in target.description.offers[algorithm].features:
        return
    answered = [(o.trial.case, o.path) for o in seen.outcomes if o.sightings]
    for dtype, path in dict.fromkeys((case.dtype, path) for case, path in answered):
        own = (case for case, on in answered if (case.dtype, on) == (dtype, path))
        yield Runner(target, seen.formula.base, dtype, path), [c for c in own if c.tier == "hazard"]


def _advice(target: Target, seen: Examination, options: Options) -> Iterator[str]:
    algorithm = seen.formula.algorithm
    answered = next((outcome for outcome in seen.outcomes if outcome.sightings), None)
    live = "layout" in target.description.offers[algorithm].features
    if answered and live and not (options.cases or options.replay):
        case = answered.trial.case
        runner = Runner(target, case.rule, case.dtype, answered.path, (), case.state_dtype)
        if accepted := ", ".join(runner.accepted_outside_domain()):
            yield f"{algorithm} accepts settings outside the domain: {accepted}"
        if "closure" in runner.offer.features and runner.ignores_closure():
            yield (
                f"{algorithm}'s step takes a closure and never calls it, so a training loop that"
                " computes its gradients there will not train"
            )


def _unjudged(seen: Examination, options: Options) -> Iterator[str]:
    """Why nothing was judged in a format that was named, or else in the whole algorithm."""
    algorithm = seen.formula.algorithm
    for dtype in options.dtypes:
        own = [result for result in seen.results if result.dtype == dtype]
        if own and (reason := why_nothing(own)):
            yield f"{algorithm} in {dtype}: {reason}"
        elif not own and not (options.cases or options.replay):
            yield f"{algorithm} in {dtype}: the set has no such vectors"
    # A selection may hold only options that this algorithm lacks, and that is no fault.
    plain = [result for outcome, result in seen.judged if not outcome.trial.needs]
    if not options.dtypes and plain and (reason := why_nothing(seen.results)):
        yield f"{algorithm}: {reason}"
    answered = any(result.judged or result.violation for result in seen.results)
    if _failures(plain) and not (answered or options.cases or options.replay):
        yield f"{algorithm} gave no usable answer"
