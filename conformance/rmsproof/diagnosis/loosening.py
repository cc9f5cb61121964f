"""When the mathematics is settled and errors remain: is it the rounding that is at fault?"""

from collections.abc import Callable, Iterator
from itertools import chain, product

import numpy as np
from msgspec.structs import replace

from rmsproof_spec.band.bounds import Band
from rmsproof_spec.deviations import Change, Formula, catalogue
from rmsproof_spec.formats import FORMAT_WITH_BITS, FORMATS, Array, Format
from rmsproof_spec.rules import Domain

from .evidence import Batch

WIDESPREAD = 0.05  # of the coordinates
CANCELS = 2.5  # a form that widens the band by less than this has hardly lost a digit there


def unstable_forms(formula: Formula, sample: Batch) -> Iterator[Formula]:
    """The formula, written in each way that cancels or gives 0/0 just where it is seen to fail."""
    wrong = sample.misfits(formula)
    taken = {change.deviation.part for change in formula.changes}
    if not (np.isnan(sample.steps) & sample.valid).any():
        taken.add("denominator")
    for d in catalogue(formula.base).values():
        if d.loosens and not d.narrows and d.part not in taken:
            form = formula.changed(Change(d))
            with np.errstate(all="ignore"):
                widening = _width(sample.band(form)) / _width(sample.band(formula))
            if (widening[wrong] >= CANCELS).any():
                yield form


def narrowings(
    formula: Formula, sample: Batch, fits: Callable[[Formula], bool]
) -> Iterator[Formula]:
    """The formula in ever narrower formats that fit, as far as the errors bear that out.

    A narrow part widens the band far enough to hide any small fault, so that its fit proves little.
    Rounded settings must give the very errors seen; the other parts, errors that look like rounding.
    """
    strict = formula.without(*(c for c in formula.changes if c.deviation.part == "precision"))
    if sample.misfits(strict).any(axis=0).mean() <= WIDESPREAD:
        return
    scatter = _scatter(formula, sample)
    parts = (d for d in catalogue(formula.base).values() if d.narrows)
    for part, fmt in product(parts, FORMATS.values()):
        only_settings = part.narrows == ("settings",)
        if "parameters" in part.narrows and not _holds(fmt, sample.run.x[1:]):
            continue
        if fmt.precision < sample.model.state.precision and (
            only_settings or scatter >= fmt.u / 16
        ):
            narrow = formula.changed(Change(part, fmt.precision))
            found = next(filter(fits, chain([narrow], unstable_forms(narrow, sample))), None)
            if found and (not only_settings or _rounded_settings(strict, sample, fmt)):
                yield found


def rounds_its_settings(formula: Formula, run: Batch) -> bool:
    """Unless a formula's settings are said to be narrow, and no rounding of them gives this run."""
    for change in formula.changes:
        if change.deviation.narrows == ("settings",):
            fmt = FORMATS[FORMAT_WITH_BITS[int(change.value or 0)]]
            strict = formula.without(change)
            return any(not rounded.misfits(strict).any() for rounded in _roundings(run, fmt))
    return True


def _holds(fmt: Format, x: Array) -> bool:
    x = x[np.isfinite(x)]
    return bool((fmt.nearest(x) == x).all())


def _width(bounds: Band) -> Array:
    return np.asarray(bounds.step_hi - bounds.step_lo)


def _rounded_settings(formula: Formula, sample: Batch, fmt: Format) -> bool:
    """Whether rounding some of the settings to this format mends most first wrong steps."""
    wrong = sample.misfits(formula)
    columns = sample.whole_rows(np.flatnonzero(wrong.any(axis=0)))
    spoilt = np.flatnonzero(wrong[:, columns].any(axis=0))
    first = wrong[:, columns[spoilt]].argmax(axis=0)
    sample = sample.select(columns, int(first.max()) + 1)
    still = (r.misfits(formula)[first, spoilt] for r in _roundings(sample, fmt))
    return any(wrong.mean() < 0.25 for wrong in still)


def _roundings(sample: Batch, fmt: Format) -> Iterator[Batch]:
    """The sample, with each choice of its settings rounded: ρ, say, or else 1 − ρ."""
    given = {"lr": sample.run.lr, **sample.run.settings}

    def ways(name: str) -> list[float | Array]:
        v, domain = given[name], sample.rule.settings[name].domain
        if domain is Domain.FRACTION:
            return [fmt.nearest(v), 1 - fmt.nearest(1 - v), v]
        return [v] if domain is Domain.SWITCH else [fmt.nearest(v), v]

    for lr, *others in product(*map(ways, given)):
        settings = dict(zip(sample.run.settings, others, strict=True))
        yield replace(sample, run=replace(sample.run, lr=np.asarray(lr), settings=settings))


def _scatter(formula: Formula, sample: Batch) -> float:
    """The typical relative error, if errors jump about as rounding errors do; otherwise zero."""
    with np.errstate(all="ignore"):
        predicted, ulp = sample.predict(formula), sample.fmt.ulp(sample.run.x)
        errors = sample.steps / predicted - 1
        clear = abs(predicted) > ulp[:-1] / sample.fmt.u / 64  # x drowns little of it
    settings = (np.asarray(v) for v in sample.run.settings.values() if v is not True)
    order = np.lexsort((abs(sample.run.grads[0]), *settings, sample.run.lr[0]))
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
