"""One update's verdict as straight-line code, traced from the rule, the model and the judge."""

from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from rmsproof_spec.arithmetic import Arithmetic
from rmsproof_spec.band.bounds import JUDGED_WITHIN, Band, judge_steps
from rmsproof_spec.band.intervals import Interval, ends_of
from rmsproof_spec.formats import FLOAT32
from rmsproof_spec.rules import Round, Settings, State, advance, begin
from rmsproof_spec.tracing.tracer import Graph, Term, Undecided, Varies, needed, recurring

from . import screen
from .codes import BINS, EDGES, Bin, Kind
from .estimates import Estimate, Estimating, Precision
from .plan import SWITCHES, Held, HeldFloating, HeldRounding, Plan, models

FIELDS = ("accumulator", "mean", "buffer", "estimate")  # of a `State`


class Details(NamedTuple):
    """What is said of an update that no screen clears."""

    code: Any
    observed: Any  # x after the round, or the part of the state that left its band
    lo: Any
    hi: Any
    size: Any  # of the exact step, or of that part of the state


class Carried(NamedTuple):
    """One number that goes from round to round."""

    field: str
    term: Term
    initial: Term


class Program:
    """Inputs are `fixed` for a run, `scheduled` by round, `streams` of the trace, or `carried`.

    `details` and `following`, the next value of each number carried, are right for every update.
    `screens` are quicker ways to the same for most.
    """

    def __init__(self, plan: Plan) -> None:
        native, wide = models(plan)
        self.plan, self.format = plan, native.parameters
        graph = self.graph = Graph(plan.dtype, regroup=True)
        self.held: dict[str, Any] = {
            name: self._held(Varies.BY_RUN, 1 if name in ("rho", "momentum") else np.inf)
            for name in plan.numbers
        }
        self.lr = self._held(Varies.BY_ROUND, np.inf)
        self.t: Any = graph.input(Varies.BY_ROUND, 0)  # the number of earlier rounds
        self.before, self.after, self.g = self._input(), self._input(), self._input()
        self.own = {field: (self._input(field), self._input()) for field in FIELDS}
        self._carried: dict[int, Carried] = {}  # by the index of the term
        self._next: dict[int, Term] = {}  # of each of those, as the last `_advance` left it

        exact, precisions = HeldFloating(graph), screen.precisions(plan)
        exact_state = self._state(exact)
        self.step, _ = self._advance(exact, exact_state)
        read = {term.index for term in needed([self.step])}
        self.counts_rounds = self.t.index in read
        self.fields = [f for f, v in zip(FIELDS, exact_state, strict=True) if v.index in read]

        narrower, wider = HeldRounding(native, graph), HeldRounding(wide, graph, wide=True)
        native_state, wide_state = self._state(narrower), self._state(wider)
        self.own = {field: self.own[field] for field in self.fields if plan.exposed}
        names = {*plan.settings, *(change.name for change in plan.formula.changes)}
        steady = precisions and not names & {"centered", "weight_decay", "eps-absent"}
        if plan.format == FLOAT32 and steady:
            # Here the exact accumulator is a float64 one, whose band is a billionth of the step's.
            wide_state[0] = wider.number(exact_state[0])
        self.native, self.state, self.void = self._band(narrower, native_state)
        self.wide, _, _ = self._band(wider, wide_state)
        self.details = Details(*map(graph.term, self._details()))
        self.carried = [self._carried[index] for index in recurring(self.details, self._next)]
        self.following = self._following()
        self.screens = [self._screen(p, exact_state, native_state, wide_state) for p in precisions]
        self.fixed: list[Term] = [term for held in self.held.values() for term in held]
        self.scheduled: list[Term] = [*self.lr, self.t]
        self.streams: list[Term] = [self.before, self.after, self.g, *sum(self.own.values(), ())]

    def _held(self, varies: Varies, high: float) -> Held:
        return Held(*(self.graph.input(varies, 0, high) for _ in Held._fields))

    def _input(self, field: str = "") -> Any:
        return self.graph.input(Varies.BY_COORDINATE, 0 if field == "accumulator" else -np.inf)

    def _begin(self, a: Arithmetic) -> tuple[Settings, State]:
        switches: dict[str, Any] = {name: True for name in self.plan.settings if name in SWITCHES}
        return begin(self.plan.formula.rule, a, Settings(**switches, **self.held))

    def _state(self, a: Arithmetic) -> list[Any]:
        """What a round starts from: the optimizer's own state, or new numbers to be carried."""
        if self.plan.exposed:
            return [a.number(self.own[field][0]) for field in FIELDS]
        state, (_, first) = [], self._begin(a)
        for field in FIELDS:
            v = self._input(field)
            if isinstance(a, HeldRounding):
                v = Interval(a.ends, v, self._input(field), field == "accumulator")
            for term, initial in zip(ends_of(v), ends_of(getattr(first, field)), strict=True):
                self._carried[term.index] = Carried(field, term, initial)
                self._next[term.index] = term
            state.append(v)
        return state

    def _round(self, a: Arithmetic, before: list[Any], taken: Any) -> tuple[Any, State]:
        x, g = a.number(self.before), a.number(self.g)
        at = Round(self._begin(a)[0], State(taken, *before), a.setting(self.lr), x, g)
        return advance(self.plan.formula.rule, a, at)

    def _advance(self, a: Arithmetic, before: list[Any]) -> tuple[Any, State]:
        """One round of the rule, whose new state is carried on."""

        def from_round(taken: Any) -> list[Any]:
            step, state = self._round(a, before, taken)
            return [step, *(getattr(state, field) for field in FIELDS)]

        try:
            step, *after = from_round(self.t)
        except Undecided:  # the rule treats the first round apart
            both = zip(from_round(0), from_round(np.maximum(self.t, 1)), strict=True)
            step, *after = (_chosen(self.t == 0, *pair) for pair in both)
        for old, new in zip(before, after, strict=True):
            self._carry(old, new)
        return step, State(0, *after)

    def _carry(self, old: Any, new: Any) -> None:
        if self.plan.exposed or (isinstance(old, Interval) and old.lo is old.hi):  # it is borrowed
            return
        for term, value in zip(ends_of(old), ends_of(new), strict=True):
            self._next[term.index] = value

    def _following(self) -> list[Term]:
        return [self._next[carried.term.index] for carried in self.carried]

    def _band(self, a: HeldRounding, before: list[Any]) -> tuple[Band, State, Any]:
        step, state = self._advance(a, before)
        r = state.accumulator
        void = reduce(or_, (~(v == v) for v in (step.lo, step.hi, r.lo, r.hi)), a.void)
        # Void is for ever, as NaN is: that spares a carried flag.
        poisoned = Interval(a.ends, r.lo, np.where(void, np.nan, r.hi), r.nonnegative)
        self._carry(before[0], poisoned)
        lo, hi = np.where(void, -np.inf, step.lo), np.where(void, np.inf, step.hi)
        return Band(self.step, lo, hi, r.lo, r.hi), state, void

    def _details(self) -> Details:
        fmt, before, after, size = self.format, self.before, self.after, abs(self.step)
        slack = fmt.ulp(before) + fmt.ulp(after)
        native, wide = (judge_steps(b, before, after, slack, fmt) for b in (self.native, self.wide))
        kind = np.where(_finite(after), np.where(wide.wrong, Kind.IMPRECISE, Kind.FINE), Kind.BLOWN)
        lo = before - np.where(native.wrong, self.native.step_hi, self.wide.step_hi) - slack
        hi = before - np.where(native.wrong, self.native.step_lo, self.wide.step_lo) + slack
        shown = [after, lo, hi, size]
        for field in reversed([field for field in self.own if field.upper() in Kind.__members__]):
            band, observed = getattr(self.state, field), self.own[field][1]
            strayed = ~(_inside(band, observed) | self.void | native.wrong)
            instead = (observed, band.lo, band.hi, band.magnitude)
            shown = [np.where(strayed, *pair) for pair in zip(instead, shown, strict=True)]
            kind = np.where(strayed, Kind[field.upper()], kind)
        kind = np.where(native.wrong, Kind.X, kind)
        kind = np.where(_finite(before) & _finite(self.g), kind, Kind.UNUSABLE)

        error = sum((np.where(native.error > edge, 1, 0) for edge in EDGES), int(Bin.ERROR))
        drowned = np.where(slack > JUDGED_WITHIN * size, Bin.DROWNED, Bin.WIDE)
        judged, unjudged = (
            np.where(size == 0, Bin.ZERO, error),
            np.where(self.void, Bin.VOID, drowned),
        )
        return Details(np.where(native.judged, judged, unjudged) + BINS * kind, *shown)

    def _screen(
        self, precision: Precision, exact: list[Any], native: list[Any], wide: list[Any]
    ) -> screen.Screen:
        """From the exact state, and its band under each model."""
        (model, wide_model), graph, exposed = models(self.plan), self.graph, self.plan.exposed
        wider = HeldRounding(wide_model, graph, wide=True)

        def estimated(a: Estimating, bands: list[Any]) -> tuple[Estimate, State, list[Any]]:
            before = [
                (a.number(v) if exposed else a.carried(v, band)) if field in self.fields else None
                for field, v, band in zip(FIELDS, exact, bands, strict=True)
            ]
            return *self._round(a, before, self.t), before

        a = Estimating(HeldRounding(model, graph), precision)
        step, state, before = estimated(a, native)
        steps = step, estimated(Estimating(wider, precision), wide)[0]
        conditions = a.conditions + ([] if exposed else a.unflushed("buffer" in self.fields))
        for field, (_, observed) in self.own.items():
            conditions.append(screen.state_is_right(observed, getattr(state, field), self.format))
        x, after, g = map(a.number, (self.before, self.after, self.g))
        inputs = [g, *filter(None, before)]
        cleared, counts = screen.screened(x, after, steps, inputs, conditions, self.format)

        # Where it is cleared, nothing is flushed or void, and the bands go on more cheaply.
        unflushed = replace(model, state=model.state.unbounded(), step=model.step.unbounded())
        self._advance(HeldRounding(unflushed, graph), native)
        self._advance(wider, wide)
        return screen.Screen(cleared, counts, self._following())


def _chosen(condition: Any, p: Any, q: Any) -> Any:
    if not isinstance(p, Interval):
        return np.where(condition, p, q)
    lo, hi = np.where(condition, p.lo, q.lo), np.where(condition, p.hi, q.hi)
    return Interval(p.ends, lo, hi, p.nonnegative and q.nonnegative)


def _inside(band: Interval, v: Any) -> Any:
    return (band.lo <= v) & (v <= band.hi)


def _finite(v: Any) -> Any:
    return abs(v) < np.inf
