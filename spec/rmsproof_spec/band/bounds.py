"""The band of a whole run, on NumPy arrays, and the rule that judges a run against a band."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
from msgspec import Struct

from ..arithmetic import Arithmetic, Floating, Number
from ..formats import FLOAT32, Array, Format
from ..rules import Round, Rule, Settings, State, advance, begin
from ..tracing.scan import Scan
from ..tracing.tracer import Graph, TracedEnds, TracedFloating, Undecided
from .intervals import ArrayEnds
from .rounding import Model, Rounding

JUDGED_WITHIN = 0.25  # a band wider than this share of the step cannot vouch for it
LONG, THIN = 32, 512  # from so many rounds, of up to so many coordinates, a scan is quicker


class Run(Struct, frozen=True):
    """The inputs of T rounds on d coordinates. Any setting may be an array, one per coordinate."""

    settings: Settings
    lr: Array  # (T,) or (T, d)
    x: Array  # (T, d) or longer: the x that each round starts from, as the implementation had it
    grads: Array  # (T, d)
    accumulator: Array | None = None  # (d,), where the run does not begin at the start value


class Band(Struct, frozen=True):
    """Bounds on each round, as (T, d) float64. They are infinite where the model is void."""

    step: Array  # the exact step x_t − x_{t+1}, to float64
    step_lo: Array
    step_hi: Array
    accumulator_lo: Array
    accumulator_hi: Array

    def __getitem__(self, index: Any) -> "Band":
        return Band(*(getattr(self, name)[index] for name in self.__struct_fields__))


def rounds(rule: Rule, a: Arithmetic, run: Run) -> Iterator[tuple[Number, State]]:
    """Each round's step and state, taken from the run's own x so that its rounding never piles up."""
    s, state = begin(rule, a, run.settings, run.accumulator)
    for lr, x, g in zip(rule.schedule(run.lr), run.x, run.grads, strict=False):
        step, state = advance(rule, a, Round(s, state, a.setting(lr), a.number(x), a.number(g)))
        yield step, state


def working_dtype(model: Model) -> Any:
    """Wide enough that the band's own rounding does not show, where the platform has such a type."""
    return np.longdouble if model.state.precision > FLOAT32.precision else np.float64


def band(rule: Rule, model: Model, run: Run) -> Band:
    model = model.under(rule)
    dtype = working_dtype(model)
    a = Rounding(model, ArrayEnds(dtype))
    exact, *ends = np.empty((5, *run.grads.shape), dtype)
    void = np.empty(run.grads.shape, bool)
    with np.errstate(all="ignore"):
        both = zip(rounds(rule, a, run), rounds(rule, Floating(dtype), run), strict=True)
        for t, ((step, state), (exact[t], exact_state)) in enumerate(both):
            r = state.accumulator
            ends[0][t], ends[1][t], ends[2][t], ends[3][t] = step.lo, step.hi, r.lo, r.hi
            void[t] = a.void
            if t == 0 and len(exact) >= LONG and 0 < exact[0].size <= THIN:
                with suppress(Undecided):
                    exact[1:], *rest = _later_rounds(rule, a, run, state, exact_state)
                    for whole, later in zip((*ends, void), rest, strict=True):
                        whole[1:] = later
                    void = np.logical_or.accumulate(void)
                    break
        void |= np.isnan(ends).any(axis=0)
        sides = zip(ends, (-np.inf, np.inf) * 2, strict=True)
        outward = (np.where(void, side, _toward(end, side)) for end, side in sides)
        return Band(exact.astype(np.float64), *outward)


def _later_rounds(rule: Rule, a: Rounding, run: Run, state: State, exact: State) -> list[Array]:
    """From these states after round 1: the steps, the four bounds, and where a round is void."""
    dtype, (count, *shape) = working_dtype(a.model), run.grads.shape
    lr = np.array(list(islice(rule.schedule(run.lr), 1, count)))
    lr = lr.reshape(count - 1, *[1] * (1 + len(shape) - lr.ndim), *lr.shape[1:])

    def stacked(a: Arithmetic, before: State) -> Round:
        x, g = a.number(run.x[1:count]), a.number(run.grads[1:])
        return Round(begin(rule, a, run.settings)[0], before, a.setting(lr), x, g)

    graph, checked = Graph(dtype), Rounding(a.model, a.ends)
    plain = Scan(rule, TracedFloating(graph), graph, stacked(Floating(dtype), exact))
    traced = Rounding(a.model, TracedEnds(graph))
    bounds = Scan(rule, traced, graph, stacked(checked, state))
    step, r = bounds.step, bounds.state.accumulator
    *ends, void = bounds.values([step.lo, step.hi, r.lo, r.hi, traced.void])
    return [*plain.values([plain.step]), *ends, (void > 0) | checked.void]


def _toward(values: Array, side: float) -> Array:
    """Round to float64 in the direction of `side`."""
    nearest = values.astype(np.float64)
    short = nearest < values if side > 0 else nearest > values
    return np.where(short, np.nextafter(nearest, side), nearest)


class Judgement(Struct, frozen=True):
    """What became of each round and coordinate, as (T, d) arrays."""

    wrong: Array  # x left its band
    judged: Array  # the band was narrow enough to count toward a pass
    error: Array  # of the step, in u, beyond what the rounding of x explains; 0 where not judged
    slack: Array  # what the rounding of x adds to the step's band, either way


def judge(bounds: Band, x: Array, fmt: Format) -> Judgement:
    """Hold the trajectory `x`, (T+1, d) in float64, to a band.

    Each x may be one ulp from what the implementation really holds, which admits master weights,
    compensated sums and stochastic rounding. Rounding to nearest is monotonic, so the float64
    arithmetic below never rejects a step that exact arithmetic would accept.
    """
    with np.errstate(all="ignore"):
        ulp = fmt.ulp(x)
        return judge_steps(bounds, x[:-1], x[1:], ulp[:-1] + ulp[1:], fmt)


def judge_steps(bounds: Band, before: Array, after: Array, slack: Array, fmt: Format) -> Judgement:
    """The rule itself, element by element, where `slack` is the ulps of the two x together."""
    lo, hi, step = bounds.step_lo, bounds.step_hi, before - after
    bounded = np.maximum(abs(before - lo), abs(before - hi)) <= fmt.huge
    wrong = bounded & ~((lo - slack <= step) & (step <= hi + slack))
    size = abs(bounds.step)
    reach = np.maximum(hi - bounds.step, bounds.step - lo)
    judged = bounded & ((reach + slack <= JUDGED_WITHIN * size) | (reach + size == 0))
    # From x = 0 the subtraction is exact, and the whole error is the step's.
    excess = abs(step - bounds.step) - np.where(before == 0, 0, slack)
    error = np.where(judged & (size > 0) & (excess > 0), excess / size / fmt.u, 0)
    return Judgement(wrong, judged, error, slack)


def judge_accumulator(bounds: Band, accumulator: Array) -> Array:
    """Where an exposed accumulator, (T, d) after each round, left its band."""
    inside = (bounds.accumulator_lo <= accumulator) & (accumulator <= bounds.accumulator_hi)
    return np.asarray(np.isfinite(bounds.accumulator_hi) & ~inside)
