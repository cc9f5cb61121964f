"""Filling cases with the exact reference's values and the mpmath band."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from msgspec.structs import asdict, replace

from rmsproof_spec import trajectory
from rmsproof_spec.arithmetic import Floating
from rmsproof_spec.band.bounds import Run, judge, rounds
from rmsproof_spec.band.precise import RoundBand, precise_band
from rmsproof_spec.deviations import Change, Formula, catalogue
from rmsproof_spec.dialects import REFERENCE, Dialect
from rmsproof_spec.formats import FormatName
from rmsproof_spec.rules import Algorithm, Rule

from ..errors import UsageError
from ..model.case import Case
from ..model.stored import Bounds, Expected, ExpectedSlot, Inputs, Vector, VectorFile
from .simulation import simulate
from .store import file_of, stored_band

DIGITS = 30
LISTED_IN_FULL = 64  # rounds; a longer run lists its first few, its last, and every STRIDE-th
STRIDE = 13  # a prime, so that the listed rounds fall on every phase of a period


def vector_file(
    algorithm: Algorithm,
    dtype: FormatName,
    cases: Iterable[Inputs],
    seed: int | None = None,
    dialect: Dialect = REFERENCE,
) -> VectorFile:
    vectors = [fill(inputs, dialect) for inputs in cases]
    return file_of(algorithm, dtype, vectors, seed, dialect.name)


def fill(inputs: Inputs, dialect: Dialect = REFERENCE) -> Vector:
    """The vector of a case. Faults are catalogued against the reference, so only it has `kills`."""
    case = inputs.case()
    rule = dialect.convention(case.rule).formulas(case.rule)[0].rule
    if inputs.options:
        raise UsageError(
            f"case {case.id!r}: a vector holds the plain rule; replay this case instead"
        )
    expected = list(_expected(case, dialect, rule))
    vector = Vector(**asdict(inputs.inputs()), kills=[], expected=expected)
    return replace(vector, kills=_kills(vector, case)) if _is_reference(dialect) else vector


def _is_reference(dialect: Dialect) -> bool:
    return REFERENCE.conventions.items() <= dialect.conventions.items()


def reads_x(rule: Rule) -> bool:
    """Whether a NaN in x reaches the plain rule's step. Its bands cannot then be stored."""
    ones = np.ones((2, 1))
    run = Run(dict.fromkeys(rule.core, 0.5), ones, ones * np.nan, ones)
    return any(np.isnan(step).any() for step, _ in rounds(rule, Floating(), run))


def _expected(case: Case, dialect: Dialect, rule: Rule) -> Iterator[Expected]:
    width = case.width or 1
    slots = rule.slots(case.settings)
    given: dict[str, Any] = {**case.settings, **{k: v.tolist() for k, v in case.state.items()}}
    rows = trajectory(
        case.algorithm,
        case.x.tolist(),
        case.grads.tolist(),
        ("x", "step", *slots),
        lr=case.lr.tolist(),
        digits=DIGITS,
        dialect=dialect,
        width=case.width or None,
        **given,
    )
    next(rows)
    starts = range(0, len(case.x), width)
    by_row = zip(*(_row_band(case, rule, slice(i, i + width)) for i in starts), strict=True)
    bands = ([band for row in rows for band in row] for rows in by_row)
    last = len(case.grads)
    for t, (row, bounds) in enumerate(zip(rows, bands, strict=True), 1):
        if last <= LISTED_IN_FULL or t <= 8 or t == last or t % STRIDE == 0:
            state = {
                name: ExpectedSlot(list(map(str, row[name])), *_ends(bounds, name))
                for name in slots
            }
            accumulator = state.pop("accumulator", ExpectedSlot([], [], []))
            step_lo, step_hi = _ends(bounds)
            yield Expected(
                round=t,
                x=list(map(str, row["x"])),
                accumulator=accumulator.exact,
                step=list(map(float, row["step"])),
                step_lo=step_lo,
                step_hi=step_hi,
                accumulator_lo=accumulator.lo,
                accumulator_hi=accumulator.hi,
                state=state,
            )


def _row_band(case: Case, rule: Rule, i: slice) -> Iterator[list[RoundBand]]:
    start = {name: values[i] for name, values in case.state.items()}
    x = np.tile(case.x[i], (len(case.grads), 1))  # the plain rule does not read it
    return precise_band(rule, case.model, Run(case.settings, case.lr, x, case.grads[:, i], start))


def _ends(bands: Sequence[RoundBand], slot: str | None = None) -> tuple[Bounds, Bounds]:
    """Of the step or of a slot, in each coordinate."""

    def end(band: RoundBand, side: int) -> float | None:
        value = (band.state[slot] if slot else band.step)[side]
        return None if band.void or math.isinf(value) else value

    return [end(band, 0) for band in bands], [end(band, 1) for band in bands]


def _kills(vector: Vector, case: Case) -> list[str]:
    """The faults that leave this band even when computed in float64, at their example constants."""
    if case.tier == "hazard":
        return []
    bounds = stored_band(vector, case)
    kills = []
    for name, fault in catalogue(case.rule).items():
        if not (fault.option or fault.loosens):
            change = Change(fault, fault.constant.example if fault.constant else None)
            x = simulate(Formula(case.rule).changed(change).rule, Floating(), case)
            if judge(bounds, x, case.format).wrong.any():
                kills.append(name)
    return kills
