"""When the mathematics is settled and errors remain: is it the rounding that is at fault?"""

from collections.abc import Iterator

import numpy as np

from rmsproof_spec.deviations import Change, Formula, catalogue
from rmsproof_spec.formats import FORMAT_WITH_BITS

from .evidence import Batch

WIDESPREAD = 0.05  # of the coordinates


def loosenings(formula: Formula, sample: Batch) -> Iterator[Formula]:
    """The formula with ever looser rounding, as far as the errors seen bear it out."""
    loose = [d for d in catalogue(formula.base).values() if d.loosens]
    taken = {change.deviation.part for change in formula.changes}
    if not (np.isnan(sample.steps) & sample.valid).any():
        taken.add("denominator")
    unsound = [Change(d) for d in loose if not d.constant and d.part not in taken]
    # A narrow part widens the band far enough to hide any small fault, so that its fit alone proves
    # little. Rounded settings must spoil many steps; the other parts, spoil them as rounding does.
    strict = formula.without(*(c for c in formula.changes if c.deviation.part == "precision"))
    widespread = sample.misfits(strict).any(axis=0).mean() > WIDESPREAD
    scatter = _scatter(formula, sample)
    narrow = [
        Change(d, bits)
        for d in loose
        for bits in FORMAT_WITH_BITS
        if d.constant and bits < sample.model.state.precision and widespread
        if d.name == "narrow-settings" or scatter >= 2.0**-bits / 16
    ]
    for precision in ([], *([change] for change in narrow)):
        for more in ([], *([change] for change in unsound)):
            if precision or more:
                yield formula.changed(*precision, *more)


def _scatter(formula: Formula, sample: Batch) -> float:
    """The typical relative error, if errors jump about as rounding errors do; otherwise zero."""
    with np.errstate(all="ignore"):
        predicted, ulp = sample.predict(formula), sample.fmt.ulp(sample.run.x)
        errors = sample.steps / predicted - 1
        clear = abs(predicted) > ulp[:-1] / sample.fmt.u / 64  # x drowns little of it
    s = sample.run.settings
    order = np.lexsort((abs(sample.run.grads[0]), np.asarray(s["eps"]), sample.run.lr[0]))
    # Not those that an underflow ruins, nor those in which the rounding happens to cancel.
    errors = errors[0, order][(clear & (abs(errors) < 1 / 32))[0, order]]
    errors = errors[np.diff(errors, append=np.inf) != 0]  # the same inputs, run again
    errors = errors[abs(errors) > np.quantile(abs(errors), 0.9) / 32] if len(errors) else errors
    if len(errors) < 16:
        return 0.0
    # A wrong formula errs alike on neighbouring gradients, or by a few fixed amounts, or one way only.
    size, jumps = np.median(abs(errors)), abs(np.diff(abs(errors)))
    erratic = np.quantile(jumps, 0.35) >= size / 8
    return float(size) if erratic and 0.1 < np.mean(errors > 0) < 0.9 else 0.0
