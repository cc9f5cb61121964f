"""How far a formula is from a sample, and the constants that bring it nearest.

This only guides the search. Whether a formula explains anything is for its band to say.
"""

import numpy as np

from rmsproof_spec.deviations import Change, Constant, Formula
from rmsproof_spec.formats import Array

from .evidence import Batch, reach_of

GRID = 22
NUDGE = 1e-6  # for derivatives, in log k or in the log-odds of a fraction
# Gauss–Newton first treats residuals below each of these as noise, then tightens.
ROUGHLY = (0.5, 0.1, 0.01)
FULLY = (0.1, 0.01, 1e-3, 1e-5, 1e-8, 1e-11, 0, 0, 0)
LAST_DIGITS = (1e-9, 0)
# Getting many steps roughly right should count for more than matching a few to the last bit.
ROUGH, EXACTNESS = 1e-2, 0.05


class Fitter:
    def __init__(self, sample: Batch, declared: Formula) -> None:
        self.sample, self.declared = sample, declared
        seen, u = sample.steps, sample.fmt.u
        self.usable = sample.valid & np.isfinite(seen)
        with np.errstate(all="ignore"):
            ulp = sample.fmt.ulp(sample.run.x)
            seen = seen[self.usable]
            # Through asinh(step / floor), a residual is relative above the floor and absolute below.
            self.floor = np.maximum(ulp[:-1] + ulp[1:], 1e-30 * abs(sample.run.lr))[self.usable]
            self.seen, self.size = seen, np.hypot(seen, self.floor)
            reach = sample.reach
            if np.isnan(reach).all():  # no band is stored with these cases
                reach = reach_of(sample.band(declared))
            relative = np.fmax(np.fmin(reach[self.usable] / 2, 0.05), 4 * u)
            self.noise = (self.floor + relative * abs(seen)) / self.size
            self.level = np.arcsinh(seen / self.floor)

    def residuals(self, formula: Formula) -> Array:
        predicted = self.sample.predict(formula)[..., self.usable]
        with np.errstate(all="ignore"):
            near = (predicted - self.seen) / self.size  # the same to first order, and exact enough
            far = np.arcsinh(predicted / self.floor) - self.level
            residuals: Array = np.where(abs(near) < 1e-5, near, far)
            return np.fmax(np.fmin(residuals, 50), -50)  # NaN counts as far off

    def loss(self, formula: Formula) -> float:
        return float(self._loss(self.residuals(formula)))

    def is_close(self, formula: Formula) -> bool:
        """Whether most steps are within sight of rounding, so that its band is worth computing."""
        return 2 * int((abs(self.residuals(formula)) > 100 * self.noise).sum()) <= len(self.seen)

    def _loss(self, residuals: Array) -> Array:
        """Logarithmic, so that a formula gains by each step that it gets right, whatever the rest."""
        rough, exact = (
            np.log1p((residuals / scale) ** 2) for scale in (ROUGH + self.noise, self.noise)
        )
        return np.asarray((rough + EXACTNESS * exact).sum(axis=-1))

    def scanned(self, formula: Formula, change: Change) -> Formula:
        """With this change, at the best constant of a coarse grid over its whole range."""
        constant = change.deviation.constant
        assert constant
        grid = np.append(_grid(constant), [] if change.value is None else change.value)
        best = grid[np.argmin(self._losses_over(formula, change, grid))]
        return formula.changed(Change(change.deviation, float(best)))

    def refined(self, formula: Formula, annealing: tuple[float, ...] = FULLY) -> Formula:
        """Its constants adjusted together, by reweighted Gauss–Newton."""
        free = self._free(formula)
        if not free:
            return formula
        values = np.array([change.value for change in free])
        fraction = np.array([_is_fraction(change) for change in free])
        nudges = np.vstack([np.zeros(len(free)), NUDGE * np.eye(len(free))])
        best, least = values, np.inf
        for tolerated in (*annealing, None):
            trials = _moved(values, nudges, fraction)
            residuals = self.residuals(_with(formula, free, trials.T[..., None]))
            here, *nudged = np.broadcast_to(residuals, (len(trials), len(self.seen)))
            loss = float(self._loss(here))
            if loss < least:
                best, least = values, loss
            if tolerated is None:
                break
            weight = 1 / np.hypot(np.maximum(self.noise, tolerated), here)
            slopes = (np.array(nudged) - here) * weight / NUDGE
            scale = np.linalg.norm(slopes, axis=1) + 1e-300
            normal = slopes / scale[:, None]
            move = np.linalg.solve(
                normal @ normal.T + 1e-12 * np.eye(len(free)), -normal @ (here * weight)
            )
            move = np.clip(move / scale, -2, 2)
            values = _moved(values, move, fraction)
        return _with(formula, free, best.tolist())

    def rescanned(self, formula: Formula) -> Formula:
        """Each constant sought afresh, as a new change may have moved it far."""
        for change in self._free(formula):
            formula = self.scanned(formula, change)
        return self.refined(formula)

    def snapped(self, formula: Formula) -> Formula:
        """Each constant as the shortest decimal that fits about as well."""
        for change in self._free(formula):
            decimals = np.array([float(f"{change.value:.{digits}e}") for digits in range(17)])
            losses = self._losses_over(formula, change, decimals)
            same = abs(decimals - decimals[-1]) <= 2 * np.spacing(decimals[-1])
            shortest = np.argmax(same | (losses <= 1.02 * losses.min() + EXACTNESS / 2))
            formula = formula.changed(Change(change.deviation, float(decimals[shortest])))
        return formula

    def _free(self, formula: Formula) -> list[Change]:
        """The constants to fit. One that the dialect declares moves only if it is scanned anew."""
        fitted = (c for c in formula.changes if c.deviation.constant and not c.deviation.loosens)
        return [change for change in fitted if change not in self.declared.changes]

    def _losses_over(self, formula: Formula, change: Change, values: Array) -> Array:
        losses = self._loss(self.residuals(_with(formula, [change], values[None, :, None])))
        return np.broadcast_to(losses, values.shape)


def _is_fraction(change: Change) -> bool:
    return change.deviation.constant is not None and change.deviation.constant.kind == "fraction"


def _grid(constant: Constant) -> Array:
    if constant.kind == "fraction":  # the loss is sharp about a decay's true value
        return np.append(1 / (1 + np.exp(-np.linspace(-7, 10, 3 * GRID))), 0)
    usual = np.geomspace(max(constant.low, 1e-3), min(constant.high, 30), GRID // 2)
    return np.concatenate([np.geomspace(constant.low, constant.high, GRID), usual, [1]])


def _moved(values: Array, by: Array, fraction: Array) -> Array:
    growth = np.expm1(by)  # kept apart from the 1, so that a move of a few ulp is not lost
    return np.asarray(
        values + values * growth * np.where(fraction, (1 - values) / (1 + values * growth), 1)
    )


def _with(formula: Formula, changes: list[Change], values: "Array | list[float]") -> Formula:
    return formula.changed(*(Change(c.deviation, v) for c, v in zip(changes, values, strict=True)))
