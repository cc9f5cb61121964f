"""`identify`: the formula that a black box computes, and that formula as a dialect."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rmsproof_spec.deviations import Formula, catalogue
from rmsproof_spec.dialects import DEVIATION_OF, FORMS, Convention, Declared, form_of
from rmsproof_spec.formats import FORMATS
from rmsproof_spec.rules import Algorithm

from ..cases.drafting import CaseBuilder, Draft, spread
from ..diagnosis import diagnose
from ..diagnosis.evidence import batches
from ..diagnosis.search import Search
from ..diagnosis.wording import dialects_declaring
from ..errors import UsageError
from ..model.job import Target
from ..model.options import Options
from ..model.report import Finding
from ..model.trial import Part, Trial
from ..render.formulas import lines
from .checking import Examination, examine, rules_to_check
from .constants import constants
from .omissions import outside_the_dialect, refusals, why_nothing
from .running import Runner

# Besides its settings, what an optimizer built with no arguments may do differently.
_BY_DEFAULT = ("eps-inside-root", "initial-accumulator", "hidden-momentum", "hidden-weight-decay")
_BEYOND_A_DIALECT = ("unexplained", "exception", "crash", "hang", "bad-answer")


class Identity(Struct, frozen=True, kw_only=True):
    algorithm: Algorithm
    formula: tuple[str, ...]  # empty if no known formula reproduces the target
    extended: tuple[str, ...] = ()  # with every extension that it has
    at_defaults: tuple[str, ...] = ()
    dialects: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()  # how it differs from the dialect that it was held to
    convention: Convention | None = None  # None unless a dialect can say all that it does
    skipped: tuple[str, ...] = ()  # what the target refused or the dialect lacks


def identify(target: Target, options: Options) -> list[Identity]:
    rules, unchecked = rules_to_check(target, options)
    if unchecked:
        raise UsageError("; ".join(unchecked))
    identities = []
    lacking = tuple(outside_the_dialect(target.description, options).values())
    for rule in rules:
        seen = examine(target, rule, options)
        identity = _identity(target, seen, options.strict)
        identities.append(replace(identity, skipped=(*lacking, *refusals(seen.results))))
    return identities


def _identity(target: Target, seen: Examination, strict: bool) -> Identity:
    algorithm = seen.formula.algorithm
    if reason := why_nothing(seen.results):
        raise UsageError(f"{algorithm}: {reason}")
    diagnosis = diagnose(seen.formula, seen.convention, seen.judged, strict)
    findings = tuple(diagnosis.findings)
    if not diagnosis.formulas or not any(result.judged for result in seen.results):
        return Identity(algorithm=algorithm, formula=(), findings=findings)
    formula = diagnosis.formulas[0]
    for other in diagnosis.formulas[1:]:  # a coarser format may be the only one to round badly
        formula = formula.changed(*(c for c in other.changes if c.deviation.loosens))
    answered = [outcome for outcome in seen.outcomes if outcome.sightings]
    sharpest = max((o.trial.case for o in answered), key=lambda case: case.format.precision)
    for name, value in constants(target, sharpest).items():
        formula = formula.having(f"{name}-fixed", value)
    extensions = sorted({o for outcome in answered for o in outcome.trial.case.extensions})
    by_default = _at_defaults(target, seen, formula)
    convention = _convention(formula, seen.convention, extensions, _defaults(formula, by_default))
    scheduled = [o for o in seen.outcomes if "schedule" in o.trial.needs]
    no_schedule = not any(o.sightings for o in scheduled) and bool(scheduled)
    convention = replace(
        convention,
        schedule=seen.convention.schedule and not no_schedule,
        overwrites_gradients=seen.convention.overwrites_gradients
        or any(f.id == "gradient-overwritten" for f in findings),
    )
    excused = {o.trial.case.id for o in scheduled if no_schedule}
    beyond = any(f.id in _BEYOND_A_DIALECT and not excused >= {*f.cases} for f in findings)
    return Identity(
        algorithm=algorithm,
        formula=lines(formula),
        extended=lines(formula, [o for o in extensions if o != "maximize"]) if extensions else (),
        at_defaults=lines(by_default) if by_default else (),
        dialects=dialects_declaring(formula),
        findings=findings,
        convention=None if beyond else convention,
    )


def _defaults(formula: Formula, by_default: Formula | None) -> dict[str, float | None] | None:
    """A dialect can declare them only if nothing but the settings differs by default."""
    names = {f"{name}-fixed" for name in formula.base.core}
    fixed = [c for c in by_default.changes if c.name in names] if by_default else []
    if formula.changed(*fixed) != by_default:
        return None
    return {change.name.removesuffix("-fixed"): change.value for change in fixed}


def _at_defaults(target: Target, seen: Examination, formula: Formula) -> Formula | None:
    """The formula with the numbers that the target uses when it is given as few as it allows."""
    rule = formula.base
    answered = (outcome for outcome in seen.outcomes if outcome.sightings)
    sharpest = max(answered, key=lambda outcome: outcome.trial.case.format.precision)
    runner = Runner(target, rule, sharpest.trial.case.dtype, sharpest.path)
    for trial in _with_defaults(CaseBuilder(rule, FORMATS[runner.dtype], "defaults")):
        trial = replace(trial, defaulted=trial.defaulted - runner.offer.constants)
        if sightings := runner.attempt(trial).sightings:
            start = formula
            for name in trial.defaulted:
                start = start.having(f"{name}-fixed", rule.settings[name].typical)
            moves = [f"{name}-fixed" for name in sorted(trial.defaulted)]
            moves += (name for name in _BY_DEFAULT if name in catalogue(rule))
            evidence = batches([sightings[0].observation])
            return Search(formula, evidence, most=len(moves), among=moves).explanation(start)
    return None


def _with_defaults(b: CaseBuilder) -> Iterator[Trial]:
    histories = [b.values(4, e) for e in spread(max(-40, 4 - b.top // 2), 4, 45)]
    # Odd values, that no default will equal: a setting that is not then fitted has no effect.
    draft = Draft(
        "unknown", histories, lr=0.0123, rho=0.876, eps=3.21e-3, x=b.values(len(histories), -30)
    )
    case = b.inputs(draft, "The defaults.").case()
    names = b.rule.core
    for required in range(len(names)):
        yield Trial(
            (Part(case),), "behaviour", frozenset({"defaults"}), None, frozenset(names[required:])
        )


def _convention(
    formula: Formula,
    held_to: Convention,
    extensions: list[str],
    defaults: dict[str, float | None] | None,
) -> Convention:
    changes = {change.name: change for change in formula.changes}

    def declared(name: str) -> bool:
        return changes.pop(name, None) is not None

    fields: dict[str, Any] = {"centered": "centered" in extensions}
    if declared("eps-inside-root"):
        fields["epsilon"] = "inside"
    elif held_to.epsilon == "absent" and declared("eps-absent"):
        fields["epsilon"] = "absent"
    if "initial-accumulator" in changes:
        fields["start"] = changes.pop("initial-accumulator").value
    for option in FORMS.keys() & extensions:
        fields[option] = form_of(formula, option)
        changes.pop(DEVIATION_OF.get(fields[option], ""), None)
    deviations = tuple(Declared(change.name, change.value) for change in changes.values())
    return Convention(**fields, defaults=defaults, deviations=deviations)
