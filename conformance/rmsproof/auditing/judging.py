"""What becomes of each update, by three tests. Each takes only what the ones before it leave.

1. The witness clears nearly every update of a right run.
2. The band of wide settings and state holds the others that are neither violations nor hazards.
3. The format's own band tells those two apart.

An update that passes either of the first two counts as judged if that test itself was narrow enough.
All three are traced from the specification, so they serve any rule.
"""

from collections.abc import Mapping
from enum import IntEnum
from functools import cache, cached_property, reduce
from operator import and_
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from rmsproof_spec.arithmetic import Floating
from rmsproof_spec.band.bounds import (
    JUDGED_WITHIN,
    Band,
    enclosing,
    judge_state,
    judge_steps,
    working_dtype,
)
from rmsproof_spec.band.intervals import Flag, Interval
from rmsproof_spec.band.rounding import Model
from rmsproof_spec.band.witness import clears_state, clears_step
from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import FLOAT32, Array, Format
from rmsproof_spec.rules import Domain, Settings, begin
from rmsproof_spec.tracing.loop import Loop
from rmsproof_spec.tracing.recurrence import (
    Recurrence,
    TracedFloating,
    TracedRounding,
    TracedWitness,
)
from rmsproof_spec.tracing.tracer import Graph, TracedTerm, Varies

from . import kernels
from .tally import EDGES, EVENT, Bin, Kind

LARGE = 1 << 21  # updates, from which compiling is worth its second or two
CALL = 1 << 12  # updates that NumPy could have judged in the time that a call of it takes anyway


class Test(IntEnum):
    WITNESS = 0
    WIDE = 1
    NATIVE = 2


class Plan(Struct, frozen=True):
    """All that the tests are traced for. The values of the settings arrive when they run."""

    formula: Formula
    format: Format
    settings: tuple[str, ...]  # the names of those in use
    given: tuple[str, ...] = ()  # the slots that do not begin at their start value
    exposed: bool = False  # those are given before each round, and after it to be judged too


class Schedule:
    """What all coordinates share in some consecutive rounds, which follow `taken` earlier ones."""

    def __init__(self, settings: Settings, lr: Array, taken: int) -> None:
        self.inputs = {**settings, "lr": lr, "t": taken + 1 + np.arange(len(lr))}
        self.table = cache(lambda loop: loop.table(self.inputs, len(lr)))


class Tile(NamedTuple):
    """Some rounds of some columns. The streams are `x`, `after` and `g`, and any exposed state."""

    schedule: Schedule
    rows: slice  # of the schedule
    streams: Mapping[str, Array]  # (rounds, columns) each


class Verdicts(NamedTuple):
    bins: Array  # (rounds, columns)
    latest: Array | None  # the flat places that the last test took; None for all
    events: Array  # whose rounds and columns are the tile's own


def before_key(slot: str) -> str:
    return f"{slot} before"


def after_key(slot: str) -> str:
    return f"{slot} after"


class Judge:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.rule = plan, plan.formula.rule
        self.model = Model.native(plan.format).under(self.rule)
        self.work = 0  # updates so far, or soon to come

    @property
    def counts_rounds(self) -> bool:
        """Whether the number of a round enters it, as in a decaying learning rate."""
        return "t" in self._witness.reads

    @cached_property
    def slots(self) -> tuple[str, ...]:
        """The state that the rule keeps under these settings."""
        typical = {name: self.rule.settings[name].values[0] for name in self.plan.settings}
        return tuple(begin(self.rule, Floating(), typical)[1])

    def start(self, last: Test, inputs: Mapping[str, float | Array], columns: int) -> list[Array]:
        """What each test up to the last carries into round 1, from the settings and the given slots."""
        return [self._loop(Test(test)).start(inputs, columns) for test in range(last + 1)]

    def verdicts(self, tile: Tile, states: list[Array]) -> Verdicts:
        """By as many tests as there are states, which are advanced."""
        self.work += tile.streams["x"].size + CALL * len(states)
        outputs = []
        for test, state in zip(Test, states, strict=False):
            loop = self._loop(test)
            table = tile.schedule.table(loop)[tile.rows]
            outputs.append(kernels.run(loop, table, tile.streams, state, self.work >= LARGE))
        (bins,), *bands = outputs
        if not bands:
            return Verdicts(bins, None, _NO_EVENTS)

        places = np.flatnonzero(bins == Bin.LEFT.value)
        if not len(places):
            return Verdicts(bins, places, _NO_EVENTS)
        index = np.divmod(places, bins.shape[1])
        with np.errstate(all="ignore"):
            left = _Left(self, {k: v[index].astype(np.float64) for k, v in tile.streams.items()})
            wide, *native = (v.reshape(len(v), -1).take(places, axis=1) for v in bands)
            bins[index] = by_wide = left.by_wide_band(wide)
            if not native:
                return Verdicts(bins, places, _NO_EVENTS)
            by_native, events = left.by_native_band(native[0])
        held = by_wide != Bin.LEFT
        bins[index] = np.where(held & (events["kind"] != Kind.NOT_FINITE_INPUT), by_wide, by_native)
        events["round"], events["column"] = index
        return Verdicts(bins, places[~held], events[events["kind"] > 0])

    # ---- The three loops

    def _loop(self, test: Test) -> Loop:
        if test is Test.WITNESS:
            return self._witness
        return self._wide if test is Test.WIDE else self._native

    @cached_property
    def _witness(self) -> Loop:
        """Its one output is the bin."""
        graph, fmt = Graph(), self.model.parameters
        recurrence = self._recurrence(graph)
        down, up = (TracedWitness(graph, self.model, lean) for lean in (-1, 1))
        level = recurrence.round(TracedWitness(graph, self.model, 0))
        low, high = recurrence.round(down, level), recurrence.round(up, level)
        # Which of the two steps is the larger depends on the rule.
        band = Band(level.step, np.minimum(low.step, high.step), np.maximum(low.step, high.step))
        x, after = graph.array(graph.inputs["x"]), _stream(graph, "after")
        slack = fmt.ulp(x) + fmt.ulp(after)
        cleared = [clears_step(band.step_lo, band.step_hi, x, after, slack)]
        for slot in self.plan.given if self.plan.exposed else ():
            observed, pair = _stream(graph, after_key(slot)), (low.after[slot], high.after[slot])
            below, above = down.leeway(pair[0]), up.leeway(pair[1])
            if below is None or above is None:
                cleared.append(observed == level.after[slot])
            else:
                ends, leeway = (np.minimum(*pair), np.maximum(*pair)), np.minimum(below, above)
                cleared.append(clears_state(*ends, leeway, observed, self.model.state.tiny))
        bins = np.where(reduce(and_, cleared), _binned(band, x, after, slack, fmt), Bin.LEFT)
        return Loop(graph, [bins], np.uint8)

    @cached_property
    def _wide(self) -> Loop:
        """Its outputs are the exact step, the flag of a void band, and the band's ends."""
        graph = Graph(working_dtype(self.model))
        model = Model.wide(self.plan.format)
        if self.plan.exposed and self.plan.format == FLOAT32:
            # Narrow state is a hazard for the error that piles up in it, and one round shows none.
            # The step does read the state as it was stored: with momentum and a small gradient, no
            # quotient's error hides that rounding. The model of 16 bits admits it already.
            model = replace(model, state=FLOAT32.unbounded())
        a = TracedRounding(graph, model.under(self.rule))
        recurrence = self._recurrence(graph)
        exact, step = recurrence.round(TracedFloating(graph)).step, recurrence.round(a).step
        return Loop(graph, [exact, recurrence.sticky(a.void), step.lo, step.hi])

    @cached_property
    def _native(self) -> Loop:
        """Its outputs are what NaN or ∞ would be put down to, the void flag, and each band's ends."""
        graph = Graph(working_dtype(self.model))
        a, recurrence = _NotingCauses(graph, self.model), self._recurrence(graph)
        traced = recurrence.round(a)
        inputs = [*recurrence.round(TracedFloating(graph)).before.values()]
        inputs += (graph.array(graph.inputs[name]) for name in ("x", "g"))
        finite = reduce(and_, (abs(v) < np.inf for v in inputs))
        bands = [
            traced.step,
            *(traced.after[slot] for slot in self.plan.given if self.plan.exposed),
        ]
        ends = (end for band in bands for end in (band.lo, band.hi))
        cause = np.where(finite, a.cause, Kind.NOT_FINITE_INPUT)
        return Loop(graph, [cause, recurrence.sticky(a.void), *ends])

    def _recurrence(self, graph: Graph) -> Recurrence:
        graph.input("t", Varies.BY_ROUND, 1)
        graph.input("x", Varies.BY_COORDINATE)
        graph.input("g", Varies.BY_COORDINATE)
        settings: dict[str, TracedTerm | bool] = {}
        for name in ("lr", *self.plan.settings):
            declared = self.rule.settings[name]
            high = 1 if declared.domain is Domain.FRACTION else np.inf
            settings[name] = declared.is_switch or graph.input(name, Varies.BY_ROUND, 0, high)
        del settings["lr"]
        state = {}
        for slot in self.plan.given:
            low = 0 if self.rule.state[slot].nonnegative else -np.inf
            state[slot] = graph.input(before_key(slot), Varies.BY_COORDINATE, low)
        return Recurrence(self.rule, graph, settings, state, carried=not self.plan.exposed)


judge_for = cache(Judge)
_NO_EVENTS = np.empty(0, EVENT)


def _stream(graph: Graph, name: str) -> Array:
    return graph.array(graph.input(name, Varies.BY_COORDINATE))


def edges_exceeded(error: Array) -> Array:
    if isinstance(error, TracedTerm):
        return error.graph.array(error.graph.call(edges_exceeded, error))
    return np.searchsorted(EDGES, error)


def _binned(band: Band, x: Array, after: Array, slack: Array, fmt: Format) -> Array:
    judgement, size = judge_steps(band, x, after, slack, fmt), abs(band.step)
    error = edges_exceeded(judgement.error) + int(Bin.ERROR)
    unjudged = np.where(slack > JUDGED_WITHIN * size, Bin.DROWNED, Bin.WIDE)
    return np.where(judgement.judged, np.where(size == 0, Bin.ZERO, error), unjudged)


class _NotingCauses(TracedRounding):
    """Notes which of the usual causes of NaN or ∞ are possible in this very round."""

    overflow: Flag = False
    negative_root: Flag = False
    zero_divisor: Flag = False

    @property
    def cause(self) -> Array:
        cause = np.where(self.graph.array(self.zero_divisor), Kind.ZERO_DIVISOR, Kind.OUT_OF_RANGE)
        cause = np.where(self.graph.array(self.negative_root), Kind.NEGATIVE_ROOT, cause)
        return np.where(self.graph.array(self.overflow), Kind.OVERFLOW, cause)

    def sum(self, *terms: Interval[Array]) -> Interval[Array]:
        return self._noting_overflow(super().sum(*terms))

    def square(self, v: Interval[Array]) -> Interval[Array]:
        return self._noting_overflow(super().square(v))

    def sqrt(self, v: Interval[Array]) -> Interval[Array]:
        self.negative_root |= v.lo < 0
        return super().sqrt(v)

    def quotient(
        self, p: Interval[Array], q: Interval[Array], divisor: Interval[Array]
    ) -> Interval[Array]:
        self.zero_divisor |= divisor.lo <= 0
        return super().quotient(p, q, divisor)

    def _noting_overflow(self, v: Interval[Array]) -> Interval[Array]:
        if v.nonnegative:  # a sum of squares, and not a buffer that a division has made infinite
            self.overflow |= v.hi > self.model.state.huge
        return v


class _Left:
    """The updates that the witness left, in one row."""

    def __init__(self, judge: Judge, values: Mapping[str, Array]) -> None:
        self.values, self.format = values, judge.model.parameters
        self.slots = list(judge.plan.given) if judge.plan.exposed else []
        self.x, self.after = values["x"], values["after"]
        self.slack = self.format.ulp(self.x) + self.format.ulp(self.after)
        self.step = self.x, self.after, self.slack

    def by_wide_band(self, outputs: Array) -> Array:
        band = self.wide = enclosing(outputs[0], outputs[2:3], outputs[3:], outputs[1] > 0, [])
        held = clears_step(band.step_lo, band.step_hi, *self.step) & np.isfinite(band.step_hi)
        return np.where(held, _binned(band, *self.step, self.format), Bin.LEFT)

    def by_native_band(self, outputs: Array) -> tuple[Array, Array]:
        """The bins, and a record of `EVENT` for each update, whose kind is 0 if nothing is amiss."""
        x, after, slack = self.step
        band = enclosing(self.wide.step, outputs[2::2], outputs[3::2], outputs[1] > 0, self.slots)
        cause, events = outputs[0].astype(int), np.zeros(len(x), EVENT)
        events["x"], events["g"] = x, self.values["g"]

        def note(where: Array, kind: Array | Kind, quantity: str, *shown: Array) -> None:
            """The first note on an update is the one that stays."""
            chosen = np.flatnonzero(where & (events["kind"] == 0))
            observed, lo, hi, size = (v[chosen] for v in shown)
            beyond = np.maximum(lo - observed, observed - hi) / size
            events["kind"][chosen] = np.broadcast_to(kind, len(x))[chosen]
            events["quantity"][chosen], events["observed"][chosen] = quantity, observed
            events["lo"][chosen], events["hi"][chosen] = lo, hi
            events["beyond"][chosen] = np.where(np.isnan(beyond), np.inf, beyond)

        def of_x(b: Band) -> tuple[Array, ...]:
            return after, x - b.step_hi - slack, x - b.step_lo + slack, abs(b.step)

        def of_slot(slot: str) -> tuple[Array, ...]:
            lo, hi = band.state[slot]
            return self.values[after_key(slot)], lo, hi, np.maximum(-lo, hi)

        state = {slot: of_slot(slot) for slot in self.slots}
        unusable = cause == Kind.NOT_FINITE_INPUT
        # The root of a negative number is never ∞.
        cause[(cause == Kind.NEGATIVE_ROOT) & np.isinf(after)] = Kind.ZERO_DIVISOR
        note(unusable, cause, "x", *of_x(band))
        note(judge_steps(band, *self.step, self.format).wrong, Kind.VIOLATION, "x", *of_x(band))
        for slot, (observed, lo, hi, size) in state.items():
            note(judge_state(lo, hi, observed), Kind.VIOLATION, slot, observed, lo, hi, size)
        for quantity, shown in ({"x": of_x(self.wide)} | state).items():
            note(~np.isfinite(shown[0]), cause, quantity, *shown)
        imprecise = judge_steps(self.wide, *self.step, self.format).wrong
        note(imprecise, Kind.IMPRECISE, "x", *of_x(self.wide))
        bins = np.where(np.isinf(band.step_hi), Bin.VOID, _binned(band, *self.step, self.format))
        return np.where(unusable, Bin.NOT_FINITE, bins), events
