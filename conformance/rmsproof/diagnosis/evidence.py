"""Observations packed side by side, so that a hypothesis meets hundreds of them in one evaluation."""

from collections import defaultdict

import numpy as np
from msgspec import Struct
from numpy.typing import DTypeLike

from rmsproof_spec.arithmetic import Floating
from rmsproof_spec.band.bounds import JUDGED_WITHIN, Band, Run, judge, rounds
from rmsproof_spec.band.rounding import Model
from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import Array, Format
from rmsproof_spec.rules import Rule
from rmsproof_spec.tracing.scan import band

from ..model.observation import Observation

SHORT, MEDIUM = 6, 64  # rounds: runs of like length share a batch


class Batch(Struct, frozen=True):
    """Runs in one format with the same extensions. Each number in `run` has an entry per column."""

    rule: Rule
    model: Model
    run: Run
    valid: Array  # (T, n): false past the end of a shorter run
    reach: Array  # (T, n): the reference band's half-width as a share of its step; NaN if unknown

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

    def select(self, columns: Array, length: int | None = None) -> "Batch":
        run, until = self.run, length or len(self.valid)
        chosen = Run(
            {name: v is True or np.asarray(v)[columns] for name, v in run.settings.items()},
            run.lr[:until, columns],
            run.x[: until + 1, columns],
            run.grads[:until, columns],
            {name: v[columns] for name, v in run.state.items()},
        )
        return Batch(
            self.rule, self.model, chosen, self.valid[:until, columns], self.reach[:until, columns]
        )

    def predict(self, formula: Formula, dtype: DTypeLike = np.float64) -> Array:
        """The steps of a formula, (…, T, n), where the leading axes are its constants' own."""
        with np.errstate(all="ignore"):
            steps = [step for step, _ in rounds(formula.rule, Floating(dtype), self.run)]
        return np.stack(np.broadcast_arrays(*steps), axis=-2)

    def misfits(self, formula: Formula) -> Array:
        """Where the formula does not account for what was seen, (T, n)."""
        if len(self.valid) > MEDIUM and not self._quick_misfits(formula).any():
            return np.zeros_like(self.valid)
        rule = formula.rule
        model = self.model.under(rule)
        bounds = band(rule, model, self.run)
        verdict = judge(bounds, self.run.x, model.parameters)
        with np.errstate(all="ignore"):
            # A void band admits anything. It explains only what an overflow or a 0/0 gives, or else
            # the value that the formula predicts.
            seen, predicted = self.steps, bounds.step
            rounding = np.fmax(4 * self.reach, min(32 * model.state.u, JUDGED_WITHIN))
            close = abs(seen - predicted) <= rounding * abs(seen) + verdict.slack
            broken = (seen == 0) | np.isinf(seen) | (np.isnan(seen) & ~np.isinf(predicted))
            unchecked = np.isinf(bounds.step_hi) & np.isfinite(self.run.x[:-1]) & ~(close | broken)
        if rule.narrow and unchecked.any():  # but inputs beyond a narrower range may give anything
            unchecked &= np.isfinite(band(formula.base, model, self.run).step_hi)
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


def batches(observations: list[Observation]) -> list[Batch]:
    """The plainest and shortest come first."""
    groups: dict[tuple[int, bool, bool, bool, tuple[str, ...]], list[Batch]] = defaultdict(list)
    for observation in observations:
        if observation.case.grads.size:
            batch = _batch(observation)
            (options, given), length = batch.kind, len(batch.valid)
            key = (len(options), given, length > MEDIUM, length > SHORT, tuple(sorted(options)))
            groups[key].append(batch)
    return [joined(groups[key]) for key in sorted(groups)]


def _batch(observation: Observation) -> Batch:
    case, stored = observation.case, observation.stored
    shape = case.grads.shape
    settings = {name: v is True or np.full(shape[1], v) for name, v in case.settings.items()}
    lr = np.broadcast_to(case.lr[:, None], shape)
    run = Run(settings, lr, observation.x, case.grads, case.state)
    reach = np.full(shape, np.nan)
    if stored is not None:
        with np.errstate(all="ignore"):
            reach = (stored.step_hi - stored.step_lo) / abs(2 * stored.step)
    return Batch(case.rule, case.model, run, np.ones(shape, bool), reach)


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
    )
    ends = np.concatenate([part.valid.sum(axis=0) for part in parts])
    valid = np.arange(length)[:, None] < ends
    return Batch(
        parts[0].rule, parts[0].model, run, valid, side_by_side([part.reach for part in parts])
    )
