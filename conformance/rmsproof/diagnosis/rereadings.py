"""Faults of behaviour. Each rereads a trial as the runs that such a fault would really make."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from rmsproof_spec.arithmetic import Number
from rmsproof_spec.band.bounds import Run, judge
from rmsproof_spec.deviations import Formula, catalogue
from rmsproof_spec.deviations.deviation import AnyArithmetic, AnyRound, AnyStage
from rmsproof_spec.formats import Array
from rmsproof_spec.rules import SETTINGS, Rule
from rmsproof_spec.tracing.scan import band

from ..model.observation import Observation
from ..model.outcome import Outcome

# A rule, its inputs with the x before each round, and the x after each round.
Reading: TypeAlias = tuple[Rule, Run, Array]


class Rereading(Struct, frozen=True):
    id: str
    families: tuple[str, ...]
    says: str
    fix: str
    readings: Callable[[Formula, Outcome], Iterator[Reading]]

    def reproduces(self, formula: Formula, outcome: Outcome) -> bool:
        case = outcome.trial.case
        readings = list(self.readings(formula, outcome)) if case.family in self.families else []
        for rule, run, after in readings:
            bounds = band(rule, case.model, run)
            for t, pair in enumerate(zip(run.x, after, strict=False)):
                if judge(bounds[t : t + 1], np.array(pair), case.format).wrong.any():
                    return False
        return bool(readings)


def _seen(outcome: Outcome) -> list[Observation]:
    return [sighting.observation for sighting in outcome.sightings]


def _reading(
    rule: Rule, seen: Observation, span: slice = slice(None), **changes: object
) -> Reading:
    run = Run(seen.case.settings, seen.case.lr[span], seen.x[:-1][span], seen.case.grads[span])
    return rule, replace(run, **changes), seen.x[1:][span]


def _restarted(formula: Formula, outcome: Outcome) -> Iterator[Reading]:
    at = outcome.trial.resume_before
    for seen in _seen(outcome):
        yield from (_reading(formula.rule, seen, span) for span in (slice(at), slice(at, None)))


def _one_state(formula: Formula, outcome: Outcome) -> Iterator[Reading]:
    seen = _seen(outcome)
    if len({(len(s.case.x), s.case.settings) for s in seen}) == 1:
        turns = sorted(
            (when, i, t)
            for i, part in enumerate(outcome.trial.parts)
            for t, when in enumerate(np.flatnonzero(part.present))
        )
        rows = [
            (seen[i].case.lr[t], *seen[i].x[t : t + 2], seen[i].case.grads[t]) for _, i, t in turns
        ]
        lr, before, after, grads = map(np.array, zip(*rows, strict=True))
        yield formula.rule, Run(seen[0].case.settings, lr, before, grads), after


def _settings_of(which: int, *names: str) -> Callable[[Formula, Outcome], Iterator[Reading]]:
    def readings(formula: Formula, outcome: Outcome) -> Iterator[Reading]:
        lender = _seen(outcome)[which].case
        borrowed = {name: lender.settings.get(name) for name in names if name != "lr"}
        for seen in _seen(outcome):
            lr = (lender if "lr" in names else seen.case).lr
            yield _reading(formula.rule, seen, settings=seen.case.settings | borrowed, lr=lr)

    return readings


def _never_moved(formula: Formula, outcome: Outcome) -> Iterator[Reading]:
    still = formula.having("step-missing").rule
    for seen in _seen(outcome):
        yield _reading(still if (seen.x == seen.x[0]).all() else formula.rule, seen)


def _absent_as_zero(formula: Formula, outcome: Outcome) -> Iterator[Reading]:
    for part, seen in zip(outcome.trial.parts, _seen(outcome), strict=True):
        tensor = part.tensor()
        x = seen.x[np.append(0, np.cumsum(part.present))]
        yield (
            formula.rule,
            Run(tensor.settings, np.array(tensor.lr), x, tensor.grads.astype(float)),
            x[1:],
        )


def _strides_ignored(formula: Formula, outcome: Outcome) -> Iterator[Reading]:
    (part,), (seen,) = outcome.trial.parts, _seen(outcome)
    if part.transposed and part.shape:
        in_memory = np.arange(len(seen.case.x)).reshape(part.shape, order="F").ravel()
        yield _reading(formula.rule, seen, grads=seen.case.grads[:, in_memory])


def _dense(outcome: Outcome, put: Callable[[Array, Array, Array], None]) -> Array:
    """The sparse gradients, made dense by `put(into, rows, values)`."""
    (part,) = outcome.trial.parts
    assert part.sparse and part.shape
    dense = np.zeros((len(part.sparse), *part.shape))
    for into, gradient in zip(dense, part.sparse, strict=True):
        put(into, gradient.rows, gradient.values.astype(float))
    return dense.reshape(len(dense), -1)


def _last_duplicate(formula: Formula, outcome: Outcome) -> Iterator[Reading]:
    yield _reading(formula.rule, _seen(outcome)[0], grads=_dense(outcome, np.ndarray.__setitem__))


def _squared_apart(formula: Formula, outcome: Outcome) -> Iterator[Reading]:
    norms = np.sqrt(_dense(outcome, lambda into, rows, values: np.add.at(into, rows, values**2)))
    rule = formula.rule

    def of_norms(old: AnyStage, a: AnyArithmetic, at: AnyRound, g: Number) -> Number:
        return old(a, at, a.rounded(a.number(norms[at.t - 1])))

    edits = (*rule.edits.get("accumulate", ()), of_norms)
    apart = replace(rule, edits={**rule.edits, "accumulate": edits})
    yield _reading(apart, _seen(outcome)[0])


def _as_given(formula: Formula, outcome: Outcome) -> Iterator[Reading]:
    yield _reading(formula.rule, _seen(outcome)[0])


def _lazy(formula: Formula) -> Formula:
    name = "no-decay-at-zero-gradient"
    return formula.having(name) if name in catalogue(formula.base) else formula


def _lazily(
    readings: Callable[[Formula, Outcome], Iterator[Reading]],
) -> Callable[[Formula, Outcome], Iterator[Reading]]:
    return lambda formula, outcome: readings(_lazy(formula), outcome)


_SUM_FIRST = "sum the duplicates of each row before using the gradient"
REREADINGS = (
    Rereading(
        "state-lost-on-resume",
        ("resume",),
        "after saving and loading, the optimizer starts afresh",
        "save and restore all of the state",
        _restarted,
    ),
    Rereading(
        "state-shared",
        ("tensors", "absent", "late", "instances", "resume"),
        "different tensors use one and the same accumulator",
        "key the state by the parameter itself, within each optimizer",
        _one_state,
    ),
    *(
        Rereading(
            "settings-shared",
            ("groups", "instances"),
            f"the {whose} group or optimizer lends its {what} to the others",
            "read each setting from the parameter's own group",
            _settings_of(which, *names),
        )
        for what, names in (
            *((name, [name]) for name in SETTINGS),
            ("settings", list(SETTINGS)),
        )
        for whose, which in (("first", 0), ("last", -1))
    ),
    Rereading(
        "tensor-not-updated",
        ("shapes", "tensors", "groups", "late", "absent", "resume", "instances", "sparse"),
        "a tensor with a gradient never moves",
        "update each parameter itself, not a copy; and include those that are added later",
        _never_moved,
    ),
    Rereading(
        "missing-gradient-as-zero",
        ("absent", "late"),
        "the accumulator of a tensor without a gradient decays",
        "skip a tensor that has no gradient",
        _absent_as_zero,
    ),
    Rereading(
        "strides-ignored",
        ("shapes",),
        "a transposed tensor is paired with its gradient in memory order",
        "honour the strides, or make both contiguous",
        _strides_ignored,
    ),
    Rereading(
        "sparse-rows-not-decayed",
        ("sparse",),
        "rows that a sparse gradient skips do not decay",
        "multiply every row's accumulator by ρ",
        _lazily(_as_given),
    ),
    *(
        Rereading("sparse-duplicates-not-summed", ("sparse",), says, _SUM_FIRST, form)
        for says, readings in (
            ("of duplicate rows in a sparse gradient, only the last counts", _last_duplicate),
            ("duplicate rows in a sparse gradient are squared one by one", _squared_apart),
        )
        for form in (readings, _lazily(readings))
    ),
)
