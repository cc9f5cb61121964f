"""Faults of behaviour. Each rereads a tensor's run as the one that such a fault would really make."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import compress, product
from typing import TypeAlias

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from rmsproof_spec.arithmetic import Floating, Number
from rmsproof_spec.band.bounds import Run, band, judge_steps, rounds
from rmsproof_spec.deviations import Formula, catalogue
from rmsproof_spec.deviations.deviation import AnyArithmetic, AnyRound, AnyStage
from rmsproof_spec.formats import Array
from rmsproof_spec.rules import Rule

from ..model.case import Case
from ..model.observation import Observation
from ..model.trial import Part
from .specimens import Specimen

POSITIONS = 96  # of a tensor, that are reread
Around: TypeAlias = Callable[[AnyStage, AnyArithmetic, AnyRound, Number], Number]


class Reading(Struct, frozen=True):
    """That a rule, on these inputs, took x from `before` to `after` in each round."""

    rule: Rule
    run: Run
    before: Array
    after: Array

    def holds(self, case: Case) -> bool:
        fmt = case.model.under(self.rule).parameters
        with np.errstate(all="ignore"):
            slack = fmt.ulp(self.before) + fmt.ulp(self.after)
            steps = np.broadcast_arrays(*(s for s, _ in rounds(self.rule, Floating(), self.run)))
            error = abs(self.before - self.after - steps)
            if np.mean(error <= slack + np.abs(steps) / 8) < 0.75:  # far cheaper than a band
                return False
            bounds = band(self.rule, case.model, self.run)
            return not judge_steps(bounds, self.before, self.after, slack, fmt).wrong.any()


Readings: TypeAlias = Iterator[tuple[str, Reading]]  # each with what it says has happened


class Rereading(Struct, frozen=True):
    id: str
    fix: str
    readings: Callable[[Formula, Specimen], Readings]


def reread(
    formula: Formula, wrong: list[Specimen], right: list[Specimen]
) -> Iterator[tuple[Rereading, str, list[Specimen]]]:
    """The faults that reproduce some of the wrong tensors, and that no right one contradicts.

    The one that accounts for most comes first.
    """

    def readings(fault: Rereading, specimen: Specimen) -> dict[str, list[Reading]]:
        found = defaultdict(list)
        if specimen.trial.section == "behaviour" and specimen.seen.case.grads.size:
            for says, reading in fault.readings(formula.under(specimen.options), specimen):
                found[says].append(reading)
        return found

    def holds(ways: list[Reading], specimen: Specimen) -> bool:
        return any(reading.holds(specimen.seen.case) for reading in ways)

    fits: dict[tuple[Rereading, str], list[Specimen]] = defaultdict(list)
    for fault, specimen in product(REREADINGS, wrong):
        for says, ways in readings(fault, specimen).items():
            if holds(ways, specimen):
                fits[fault, says].append(specimen)
    while any(fits.values()):
        (fault, says), own = max(fits.items(), key=lambda item: len(item[1]))
        others = ((readings(fault, specimen).get(says), specimen) for specimen in right)
        if any(ways and not holds(ways, specimen) for ways, specimen in others):
            del fits[fault, says]
            continue
        yield fault, says, own
        fits = {key: [s for s in some if s not in own] for key, some in fits.items()}


def wrapped(rule: Rule, stage: str, wrapper: Around) -> Rule:
    return replace(rule, edits={**rule.edits, stage: (*rule.edits.get(stage, ()), wrapper)})


def _positions(specimen: Specimen) -> Array:
    return specimen.some(np.arange(specimen.length), POSITIONS)


def _at(specimen: Specimen, positions: Array) -> Observation:
    return specimen.seen.columns(specimen.column[positions])


def _reading(rule: Rule, specimen: Specimen, **inputs: object) -> Reading:
    seen = _at(specimen, _positions(specimen))
    return Reading(rule, replace(seen.case.run(seen.x), **inputs), seen.x[:-1], seen.x[1:])


# ---- State


def _forgetting(rule: Rule, kept: int, slots: list[str], recount: bool) -> Rule:
    """After so many rounds these slots start again, and perhaps the count of rounds too."""

    def step(old: AnyStage, a: AnyArithmetic, at: AnyRound, g: Number) -> Number:
        if at.t == kept + 1:
            first = {name: at.s.get(rule.state[name].start or "", a.number(0)) for name in slots}
            at = replace(at, before={**at.before, **first})
        return old(a, replace(at, t=at.t - kept) if recount and at.t > kept else at, g)

    return wrapped(rule, "step", step)


def _before_resuming(specimen: Specimen) -> int:
    return int(specimen.part.present[: specimen.trial.resume_before or 0].sum())


def _state_lost(formula: Formula, specimen: Specimen) -> Readings:
    if kept := _before_resuming(specimen):
        rule = formula.rule
        slots = list(rule.slots(specimen.seen.case.settings))
        losses = [("the optimizer", slots, True), ("all but the count of steps", slots, False)]
        for what, lost, recount in losses + [(f"the {name}", [name], False) for name in slots]:
            reading = _reading(_forgetting(rule, kept, lost, recount), specimen)
            yield f"after saving and loading, {what} starts afresh", reading


def _count_lost(formula: Formula, specimen: Specimen) -> Readings:
    if kept := _before_resuming(specimen):
        reading = _reading(_forgetting(formula.rule, kept, [], recount=True), specimen)
        yield "after saving and loading, the count of steps starts afresh", reading


def _turns(specimen: Specimen) -> list[tuple[int, int, int]]:
    """Each update of the trial, in order: its round, its tensor, and that tensor's own round."""
    return sorted(
        (int(when), i, t)
        for i, part in enumerate(specimen.trial.parts)
        for t, when in enumerate(np.flatnonzero(part.present))
    )


def _count_shared(formula: Formula, specimen: Specimen) -> Readings:
    def counting(counts: list[int]) -> Reading:
        def step(old: AnyStage, a: AnyArithmetic, at: AnyRound, g: Number) -> Number:
            return old(a, replace(at, t=counts[at.t - 1]), g)

        return _reading(wrapped(formula.rule, "step", step), specimen)

    parts = specimen.trial.parts
    if len(parts) > 1:
        turns = enumerate(_turns(specimen), 1)
        own = [(n, when + 1) for n, (when, i, _) in turns if parts[i] is specimen.part]
        yield "the count of steps also advances without a gradient", counting([t for _, t in own])
        yield "the count of steps advances once for each tensor", counting([n for n, _ in own])


def _one_state(formula: Formula, specimen: Specimen) -> Readings:
    sightings = specimen.outcome.sightings
    kinds = {
        (len(s.column), s.observation.case.width, s.observation.case.settings) for s in sightings
    }
    if len(sightings) > 1 and len(kinds) == 1:
        seen = [s.observation.columns(s.column[_positions(specimen)]) for s in sightings]
        rows = [
            (seen[i].case.lr[t], *seen[i].x[t : t + 2], seen[i].case.grads[t])
            for _, i, t in _turns(specimen)
        ]
        lr, before, after, grads = map(np.array, zip(*rows, strict=True))
        reading = Reading(
            formula.rule, replace(seen[0].case.run(before), lr=lr, grads=grads), before, after
        )
        yield "different tensors use one and the same state", reading


# ---- Several tensors


def _rates(part: Part) -> Array:
    """In each round of the job."""
    return np.asarray(part.case.lr[np.maximum(np.cumsum(part.present) - 1, 0)])


def _borrowed_settings(formula: Formula, specimen: Specimen) -> Readings:
    own, parts = specimen.part.case, specimen.trial.parts
    for whose, lender in (("first", parts[0]), ("last", parts[-1])):
        if lender is specimen.part:
            continue
        theirs, lr = lender.case.settings, _rates(lender)[specimen.part.present]
        until_set = np.where(np.cumsum(own.lr != own.lr[0]), own.lr, lr)
        loans = [("lr", own.settings, rates) for rates in (lr, until_set)]
        loans += [(n, own.settings | {n: theirs.get(n)}, own.lr) for n in own.rule.settings]
        loans += [("settings", theirs, rates) for rates in (lr, until_set, own.lr)]
        for what, settings, rates in loans:
            if settings != own.settings or (rates != own.lr).any():
                says = f"the {whose} group or optimizer lends its {what} to the others"
                yield says, _reading(formula.rule, specimen, settings=settings, lr=rates)


def _never_moved(formula: Formula, specimen: Specimen) -> Readings:
    if (specimen.seen.x == specimen.seen.x[0]).all():
        still = wrapped(formula.rule, "step", lambda old, a, at, g: a.number(0) * old(a, at, g))
        yield "a tensor with a gradient never moves", _reading(still, specimen)


def _absent_as_zero(formula: Formula, specimen: Specimen) -> Readings:
    part, seen = specimen.part, _at(specimen, _positions(specimen))
    if part.absent:
        x, grads = (
            seen.x[np.append(0, np.cumsum(part.present))],
            np.zeros((len(part.present), len(seen.case.x))),
        )
        grads[part.present] = seen.case.grads
        for first in {0, part.joins}:
            run = replace(seen.case.run(x[first:]), lr=_rates(part)[first:], grads=grads[first:])
            reading = Reading(formula.rule, run, x[first:-1], x[first + 1 :])
            yield "the state of a tensor without a gradient decays", reading


# ---- Strides


def _strides_ignored(formula: Formula, specimen: Specimen) -> Readings:
    part, here = specimen.part, _positions(specimen)
    if not (part.shape and (part.transposed or part.crosswise)):
        return
    by_columns = np.arange(specimen.length).reshape(part.shape, order="F").ravel()
    plain = _reading(formula.rule, specimen)
    for order in (by_columns, np.argsort(by_columns)):
        there = _at(specimen, order[here])
        read = _reading(formula.rule, specimen, grads=there.case.grads)
        yield "x is paired with its gradient in memory order, whatever their strides", read
        moved = replace(plain, before=there.x[:-1], after=there.x[1:])
        yield "the step is written in memory order, whatever the strides of x", moved
        stored = replace(plain, after=there.x[1:])
        yield "the new x is written in memory order, whatever its strides", stored


# ---- Sparse gradients


def _entries(specimen: Specimen) -> tuple[Array, Array]:
    """The first, second, … value that each round gives each position; and whether it gives one."""
    part = specimen.part
    assert part.sparse and part.shape
    rows, columns = np.divmod(_positions(specimen), part.shape[1])
    gradients = list(compress(part.sparse, part.present))
    most = max(np.bincount(gradient.rows).max() for gradient in gradients)
    values, given = np.zeros((2, most, len(gradients), len(rows)))
    for t, gradient in enumerate(gradients):
        hit = gradient.rows[:, None] == rows
        entry, position = np.nonzero(hit)
        nth = np.cumsum(hit, axis=0)[entry, position] - 1
        values[nth, t, position] = gradient.values[entry, columns[position]]
        given[nth, t, position] = 1
    return values, given


def _in_turn(rule: Rule, values: Array, given: Array) -> Rule:
    """A whole update for each value that is given, and none where there is no value."""

    def step(old: AnyStage, a: AnyArithmetic, at: AnyRound, g: Number) -> Number:
        total, state = a.number(0), at.before
        for value, taken in zip(values[:, at.t - 1], given[:, at.t - 1], strict=True):
            g, new, kept = a.number(value), a.number(taken), a.number(1 - taken)
            turn = replace(at, before=state, x=at.x - total, g=g, after={})
            total = total + new * (old(a, turn, g) + a.noise(turn.x, 1))
            state = {name: new * v + kept * state[name] for name, v in turn.after.items()}
        at.after.update(state)
        return total

    return wrapped(rule, "step", step)


def _lazy(formula: Formula, grads: Array, hit: Array) -> Iterator[Rule]:
    """The ways of passing over the rows that a gradient skips."""
    yield _in_turn(formula.rule, grads[None], hit[None])
    for deviation in catalogue(formula.base).values():
        if deviation.part == "skipping":
            yield formula.having(deviation.name).rule


def _skipped_rows(formula: Formula, specimen: Specimen) -> Readings:
    if specimen.part.sparse:
        values, given = _entries(specimen)
        for rule in _lazy(formula, values.sum(axis=0), given[0]):
            yield "rows that a sparse gradient skips do not decay", _reading(rule, specimen)


def _duplicates(formula: Formula, specimen: Specimen) -> Readings:
    if not specimen.part.sparse:
        return
    values, given = _entries(specimen)
    if len(values) == 1:
        return
    last = np.take_along_axis(values, given.sum(axis=0, dtype=int)[None] - 1, axis=0)[0]
    for which, grads in (("last", last), ("first", values[0])):
        for rule in (formula.rule, *_lazy(formula, grads, given[0])):
            says = f"of duplicate rows in a sparse gradient, only the {which} counts"
            yield says, _reading(rule, specimen, grads=grads)

    norms = np.sqrt((values**2).sum(axis=0))

    def of_norms(old: AnyStage, a: AnyArithmetic, at: AnyRound, g: Number) -> Number:
        return old(a, at, a.rounded(a.number(norms[at.t - 1])))

    for rule in (formula.rule, *_lazy(formula, values.sum(axis=0), given[0])):
        says = "duplicate rows in a sparse gradient are squared one by one"
        yield says, _reading(wrapped(rule, "accumulate", of_norms), specimen)
    for taken in (given, np.vstack([np.ones_like(given[:1]), given[1:]])):
        says = "each duplicate row in a sparse gradient gets an update of its own"
        yield says, _reading(_in_turn(formula.rule, values, taken), specimen)


REREADINGS = (
    Rereading(
        "tensor-not-updated",
        "update each parameter itself, not a copy; and include those that are added later",
        _never_moved,
    ),
    Rereading("state-lost-on-resume", "save and restore all of the state", _state_lost),
    Rereading("step-count-lost-on-resume", "save and restore the count too", _count_lost),
    Rereading(
        "state-shared", "key the state by the parameter itself, within each optimizer", _one_state
    ),
    Rereading(
        "settings-shared", "read each setting from the parameter's own group", _borrowed_settings
    ),
    Rereading("missing-gradient-as-zero", "skip a tensor that has no gradient", _absent_as_zero),
    Rereading("step-count-shared", "count the steps of each tensor apart", _count_shared),
    Rereading("strides-ignored", "honour the strides, or make both contiguous", _strides_ignored),
    Rereading("sparse-rows-not-decayed", "update the state of every row", _skipped_rows),
    Rereading(
        "sparse-duplicates-not-summed",
        "sum the duplicates of each row before using the gradient",
        _duplicates,
    ),
)
