"""Settings that a target has no argument for, such as an ε that is written into its code."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from rmsproof_spec.deviations import Change, Formula, catalogue
from rmsproof_spec.formats import FORMATS, FormatName
from rmsproof_spec.rules import Domain, Rule, Settings

from ..cases.drafting import CaseBuilder, spread
from ..model.case import Case
from ..model.job import Target, TargetFailure, Unsupported
from ..model.outcome import sighting
from ..model.trial import Part, Trial

_PLACEMENTS = ("eps-inside-root",)  # so common that a search also sets out from there


def constants(target: Target, case: Case) -> Mapping[str, float]:
    """Their values in the formats of this case, or as float32 shows them if those are too narrow."""
    own = _fitted(target, case.rule, case.dtype, case.state_dtype)
    if own or case.format.precision >= FORMATS["float32"].precision:
        return own
    return _fitted(target, case.rule, "float32", None)


@lru_cache(maxsize=16)
def _fitted(
    target: Target, rule: Rule, dtype: FormatName, state: FormatName | None
) -> Mapping[str, float]:
    """One that has no effect on the steps, or fits no formula, is left out."""
    offer = target.description.offers[rule.name]
    if not offer.constants:
        return {}
    from ..diagnosis.evidence import batches
    from ..diagnosis.search import Search

    try:
        trials = (Trial((Part(case),)).with_state(state) for case in _probes(rule, dtype))
        seen = [
            sighting(trial.parts[0], target.run(trial.job(offer.paths[0]))[0]).observation
            for trial in trials
        ]
    except (TargetFailure, Unsupported):
        return {}  # the cases will say what went wrong
    evidence, plain, known = batches(seen), Formula(rule), catalogue(rule)
    start = plain
    for name in offer.constants:
        start = start.having(f"{name}-fixed", rule.settings[name].typical)
    fixed = [change.name for change in start.changes]
    # Of a constant, it means nothing to say that it is scaled or squared.
    others = [n for n, d in known.items() if d.part not in offer.constants and "squared" not in n]
    placed = [start, *(start.having(name) for name in _PLACEMENTS if name in known)]
    searches = [
        *((usual, fixed) for usual in placed),
        *((usual, fixed + others) for usual in placed),
    ]
    fits = (Search(plain, evidence, among=among).explanation(first) for first, among in searches)
    formula = next(filter(None, fits), plain)

    def matters(change: Change) -> bool:
        at_zero = formula.changed(Change(change.deviation, 0.0))
        return any(batch.misfits(at_zero).any() for batch in evidence)

    found = (c for c in formula.changes if c.name in fixed and matters(c))
    return {change.name.removesuffix("-fixed"): change.value for change in found if change.value}


def _probes(rule: Rule, dtype: FormatName) -> Iterator[Case]:
    """Gradients of every size. With no memory too, since a large start value would drown ε."""
    b = CaseBuilder(rule, FORMATS[dtype], "constants")
    sizes = spread(max(-56, 4 - b.top // 2), 4, 61)
    grads = b.fmt.nearest(np.array([b.values(4, e) for e in sizes]).T)
    # Odd values, that no constant will equal.
    usual = {name: 0.987 * rule.settings[name].values[0] for name in rule.core if name != "lr"}
    forgetful = {name: 0.0 for name in usual if rule.settings[name].domain is Domain.FRACTION}
    for settings in dict.fromkeys((Settings(**usual), Settings(**usual | forgetful))):
        yield Case(
            id=f"{rule.name}/{dtype}/probe/constants",
            hunts="A constant.",
            rule=rule,
            dtype=dtype,
            settings=settings,
            lr=np.full(len(grads), 0.3),
            x=np.zeros(grads.shape[1]),
            grads=grads,
        )


def at_constants(target: Target, trial: Trial) -> Trial:
    """The trial with the target's own values, except where it is about the dialect's defaults."""

    def moved(part: Part) -> Part:
        own = constants(target, part.case)
        own = {name: value for name, value in own.items() if name not in trial.defaulted}
        if not own:
            return part
        return replace(part, case=replace(part.case, settings=part.case.settings | own), band=None)

    return replace(trial, parts=tuple(map(moved, trial.parts)))
