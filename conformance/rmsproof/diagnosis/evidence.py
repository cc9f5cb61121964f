"""Observations packed side by side, so that a hypothesis meets hundreds of them in one evaluation."""

from collections import defaultdict

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import DTypeLike

from rmsproof_spec.arithmetic import Floating
from rmsproof_spec.band.bounds import JUDGED_WITHIN, Band, Run, judge, rounds, working_dtype
from rmsproof_spec.band.intervals import ArrayEnds, Flag, Interval
from rmsproof_spec.band.rounding import Model, Rounding
from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import Array, Format
from rmsproof_spec.rules import Rule
from rmsproof_spec.tracing.scan import band

from ..model.observation import Observation
from .specimens import evenly

SHORT, MEDIUM = 6, 64  # rounds: runs of like length share a batch
COMPARED = 64  # leading coordinates, by which a copy of a case is known


class Batch(Struct, frozen=True):
    """Runs in one format with the same extensions. Each number in `run` has an entry per column."""

    rule: Rule
    model: Model
    run: Run
    valid: Array  # (T, n): false past the end of a shorter run
    reach: Array  # (T, n): the reference band's half-width as a share of its step; NaN if unknown
    source: Array  # (n,): the case that each column is from; copies of a case count as that case

    @property
    def fmt(self) -> Format:
        return self.model.parameters

    @property
    def steps(self) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self.run.x[:-1] - self.run.x[1:])

    @property
    def extensions(self) -> frozenset[str]:
        return self.rule.extensions(self.run.settings)

    @property
    def kind(self) -> tuple[frozenset[str], bool]:
        return self.extensions, bool(self.run.state)

    @property
    def _row_of(self) -> Array:
        """For each column. Under a rule that does not go by rows, each is a row of its own."""
        rows = np.ones(len(self.source), int) if self.run.rows is None else self.run.rows
        return np.repeat(np.arange(len(rows)), rows)

    def whole_rows(self, columns: Array) -> Array:
        return np.flatnonzero(np.isin(self._row_of, self._row_of[columns]))

    def sample(self, columns: Array, most: int, length: int | None = None) -> "Batch":
        """Some of these columns, evenly. If they bring whole rows along, the shortest of those."""
        columns = evenly(columns, most)
        if self.run.rows is not None:
            widths = self.run.rows[self._row_of[columns]]
            columns = evenly(columns[widths <= np.median(widths)], most // 8)
        return self.select(self.whole_rows(columns), length)

    def select(self, columns: Array, length: int | None = None) -> "Batch":
        """These columns, which must make whole rows."""
        run, until = self.run, length or len(self.valid)
        chosen = Run(
            {name: v is True or np.asarray(v)[columns] for name, v in run.settings.items()},
            run.lr[:until, columns],
            run.x[: until + 1, columns],
            run.grads[:until, columns],
            {name: v[columns] for name, v in run.state.items()},
            None if run.rows is None else run.rows[np.unique(self._row_of[columns])],
        )
        valid, reach = self.valid[:until, columns], self.reach[:until, columns]
        return Batch(self.rule, self.model, chosen, valid, reach, self.source[columns])

    def without(self, sources: set[int]) -> "Batch":
        return replace(self, valid=self.valid & ~np.isin(self.source, list(sources)))

    def sources(self, where: Array) -> set[int]:
        return set(self.source[where.any(axis=0)].tolist())

    def band(self, formula: Formula) -> Band:
        return band(formula.rule, self.model, self.run)

    def predict(self, formula: Formula, dtype: DTypeLike = np.float64) -> Array:
        """The steps of a formula, (…, T, n), where the leading axes are its constants' own."""
        with np.errstate(all="ignore"):
            steps = [step for step, _ in rounds(formula.rule, Floating(dtype), self.run)]
        return np.stack(np.broadcast_arrays(*steps), axis=-2)

    def differ(self, one: Formula, other: Formula) -> Array:
        """Where the steps of two formulas are clearly apart, (T, n)."""
        with np.errstate(all="ignore"):
            p, q, ulp = self.predict(one), self.predict(other), self.fmt.ulp(self.run.x[:-1])
            near = abs(p - q) <= min(32 * self.fmt.u, 1 / 32) * abs(q) + ulp
        return np.asarray(self.valid & ~near & ~(np.isnan(p) & np.isnan(q)))

    def misfits(self, formula: Formula) -> Array:
        """Where the formula does not account for what was seen, (T, n)."""
        if len(self.valid) > MEDIUM and not self._quick_misfits(formula).any():
            return np.zeros_like(self.valid)
        rule = formula.rule
        model = self.model.under(rule)
        bounds = self.band(formula)
        verdict = judge(bounds, self.run.x, model.parameters)
        with np.errstate(all="ignore"):
            # A void band admits anything. It explains only what an overflow or a 0/0 gives, or else
            # the value that the formula predicts.
            seen, predicted = self.steps, bounds.step
            rounding = np.fmax(4 * self.reach, min(32 * model.state.u, JUDGED_WITHIN))
            close = abs(seen - predicted) <= rounding * abs(seen) + verdict.slack
            broken = (seen == 0) | np.isinf(seen) | (np.isnan(seen) & ~np.isinf(predicted))
            # Code that takes 0/0 for 0 goes on, where the formula's state stays NaN.
            broken |= np.isnan(predicted) & np.logical_or.accumulate(np.isnan(predicted) & broken)
            unchecked = np.isinf(bounds.step_hi) & np.isfinite(self.run.x[:-1]) & ~(close | broken)
        if rule.narrow and unchecked.any():  # but inputs beyond a narrower range may give anything
            unchecked &= np.isfinite(band(formula.base, model, self.run).step_hi)
        if len(columns := self.whole_rows(np.flatnonzero((unchecked & self.valid).any(axis=0)))):
            unchecked[:, columns] &= ~_cancelled(rule, model, self.select(columns).run)
        return np.asarray((verdict.wrong | unchecked) & self.valid)

    def _quick_misfits(self, formula: Formula) -> Array:
        """For a long run: hold the formula's own steps to the width of the reference's band."""
        with np.errstate(all="ignore"):
            step = self.predict(formula, np.longdouble).astype(np.float64)
            reach = np.nan_to_num(self.reach) * abs(step)
            bounds = Band(step, step - reach, step + reach)
            return np.asarray(
                (judge(bounds, self.run.x, self.fmt).wrong | np.isnan(step)) & self.valid
            )


class _Cancelling(Rounding[Array]):
    """Notes where rounding decides the sign of what is under a root."""

    cancelled: Flag = False

    def sqrt(self, v: Interval[Array]) -> Interval[Array]:
        if not v.nonnegative:
            self.cancelled = self.cancelled | ((v.lo < 0) & (v.hi > 0))
        return super().sqrt(v)


def _cancelled(rule: Rule, model: Model, run: Run) -> Array:
    """From where a difference under a root has lost every digit, so that any step may follow."""
    a, cancelled = (
        _Cancelling(model, ArrayEnds(working_dtype(model))),
        np.ones(run.grads.shape, bool),
    )
    with np.errstate(all="ignore"):
        for t, _ in enumerate(rounds(rule, a, run)):
            cancelled[t] = a.cancelled
            if cancelled[t].all():
                break
    return cancelled


def sources(observations: list[Observation]) -> list[int]:
    """A number for each case. One that repeats coordinates of another shares its number."""
    known: dict[object, int] = {}
    numbers = []
    for i, case in enumerate(observation.case for observation in observations):
        inputs = np.vstack([case.x, case.grads, *case.state.values()]).T[:COMPARED]
        keys = [(case.settings, case.lr.tobytes(), column.tobytes()) for column in inputs]
        numbers.append(next((known[key] for key in keys if key in known), i))
        known.update(dict.fromkeys(keys, numbers[-1]))
    return numbers


def batches(observations: list[Observation]) -> list[Batch]:
    """The plainest and shortest come first."""
    groups: dict[tuple[int, bool, bool, bool, tuple[str, ...]], list[Batch]] = defaultdict(list)
    for observation, source in zip(observations, sources(observations), strict=True):
        if observation.case.grads.size:
            batch = _batch(observation, source)
            (options, given), length = batch.kind, len(batch.valid)
            key = (len(options), given, length > MEDIUM, length > SHORT, tuple(sorted(options)))
            groups[key].append(batch)
    return [joined(groups[key]) for key in sorted(groups)]


def reach_of(bounds: Band) -> Array:
    """Its half-width, as a share of its step."""
    with np.errstate(all="ignore"):
        return np.asarray((bounds.step_hi - bounds.step_lo) / abs(2 * bounds.step))


def _batch(observation: Observation, source: int) -> Batch:
    case, stored = observation.case, observation.stored
    shape = case.grads.shape
    settings = {name: v is True or np.full(shape[1], v) for name, v in case.settings.items()}
    lr = np.broadcast_to(case.lr[:, None], shape)
    run = replace(case.run(observation.x), settings=settings, lr=lr)
    reach = np.full(shape, np.nan) if stored is None else reach_of(stored)
    return Batch(case.rule, case.model, run, np.ones(shape, bool), reach, np.full(shape[1], source))


def joined(parts: list[Batch]) -> Batch:
    length = max(len(part.valid) for part in parts)

    def side_by_side(arrays: list[Array], rows: int = length) -> Array:
        return np.hstack([a[np.minimum(np.arange(rows), len(a) - 1)] for a in arrays])

    runs = [part.run for part in parts]
    settings = {
        name: value is True or np.concatenate([run.settings[name] for run in runs])
        for name, value in runs[0].settings.items()
    }
    run = Run(
        settings,
        side_by_side([run.lr for run in runs]),
        side_by_side([run.x for run in runs], length + 1),
        side_by_side([run.grads for run in runs]),
        {name: np.concatenate([run.state[name] for run in runs]) for name in runs[0].state},
        None if runs[0].rows is None else np.concatenate([np.asarray(run.rows) for run in runs]),
    )
    ends = np.concatenate([part.valid.sum(axis=0) for part in parts])
    valid = np.arange(length)[:, None] < ends
    reach = side_by_side([part.reach for part in parts])
    source = np.concatenate([part.source for part in parts])
    return Batch(parts[0].rule, parts[0].model, run, valid, reach, source)
