"""The band of a whole run, on NumPy arrays, and the rule that judges a run against a band."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias

import numpy as np
from msgspec import Struct
from numpy.typing import DTypeLike

from ..arithmetic import Arithmetic, Floating, N, Rows
from ..formats import FLOAT32, Array, Format
from ..rules import Round, Rule, advance, begin
from .intervals import ArrayEnds
from .rounding import Model, Rounding

JUDGED_WITHIN = 0.25  # a band wider than this share of the step cannot vouch for it

Index: TypeAlias = slice | Array | tuple[slice | Array | int, ...]


class Run(Struct, frozen=True):
    """The inputs of T rounds on d coordinates. Any setting may be an array, one per coordinate."""

    settings: Mapping[str, float | Array]
    lr: Array  # (T,) or (T, d)
    x: Array  # (T, d) or longer: the x that each round starts from, as the implementation had it
    grads: Array  # (T, d)
    state: Mapping[str, Array] = {}  # (d,) for each slot that does not begin at its start value
    rows: Rows = None  # for a rule that goes by rows


class Band(Struct, frozen=True):
    """Bounds on each round, as (T, d) float64. They are infinite where the model is void."""

    step: Array  # the exact step x_t − x_{t+1}, to float64
    step_lo: Array
    step_hi: Array
    state: Mapping[str, tuple[Array, Array]] = {}  # the ends of each slot, after the round

    def __getitem__(self, index: Index) -> "Band":
        state = {name: (lo[index], hi[index]) for name, (lo, hi) in self.state.items()}
        return Band(self.step[index], self.step_lo[index], self.step_hi[index], state)


def rounds(rule: Rule, a: Arithmetic[N], run: Run) -> Iterator[tuple[N, dict[str, N]]]:
    """Each round's step and state, taken from the run's own x so that its rounding never piles up."""
    s, state = begin(rule, a, run.settings, run.state)
    inputs = zip(rule.scheduled(run.lr), run.x, run.grads, strict=False)
    for t, (lr, x, g) in enumerate(inputs, 1):
        at = Round(s, state, t, a.setting(lr), a.number(x), a.number(g), run.rows)
        step, state = advance(rule, a, at)
        yield step, state


def working_dtype(model: Model) -> DTypeLike:
    """Wide enough that the band's own rounding does not show, where the platform has such a type."""
    return np.longdouble if model.state.precision > FLOAT32.precision else np.float64


def band(rule: Rule, model: Model, run: Run) -> Band:
    model = model.under(rule)
    dtype, shape = working_dtype(model), run.grads.shape
    a, plain = Rounding(model, ArrayEnds(dtype)), Floating(dtype)
    slots = list(begin(rule, plain, run.settings)[1])
    exact, void = np.empty(shape, dtype), np.empty(shape, bool)
    lo, hi = np.empty((2, 1 + len(slots), *shape), dtype)
    with np.errstate(all="ignore"):
        both = zip(rounds(rule, a, run), rounds(rule, plain, run), strict=True)
        for t, ((step, state), (exact[t], _)) in enumerate(both):
            for k, interval in enumerate((step, *(state[name] for name in slots))):
                lo[k, t], hi[k, t] = interval.lo, interval.hi
            void[t] = a.void
    return enclosing(exact, lo, hi, void, slots)


def enclosing(exact: Array, lo: Array, hi: Array, void: Array, slots: list[str]) -> Band:
    """The band in float64, from the ends of the step and then of each slot in the working type."""
    with np.errstate(all="ignore"):
        void = void | np.isnan(lo).any(axis=0) | np.isnan(hi).any(axis=0)
        lo = np.where(void, -np.inf, _toward(lo, -np.inf))
        hi = np.where(void, np.inf, _toward(hi, np.inf))
        state = {name: (lo[k], hi[k]) for k, name in enumerate(slots, 1)}
        return Band(exact.astype(np.float64), lo[0], hi[0], state)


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


def judge_state(lo: Array, hi: Array, observed: Array) -> Array:
    """Where an exposed part of the state left its band."""
    wrong: Array = (hi < np.inf) & ~((lo <= observed) & (observed <= hi))
    return wrong
