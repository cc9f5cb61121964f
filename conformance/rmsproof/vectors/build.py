"""Filling cases with the exact reference's values and the mpmath band."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from msgspec.structs import asdict, replace

from rmsproof_spec import trajectory
from rmsproof_spec.arithmetic import Floating
from rmsproof_spec.band.bounds import Run, judge
from rmsproof_spec.band.precise import Bounds, precise_band
from rmsproof_spec.deviations import CATALOGUE, Change, Formula
from rmsproof_spec.dialects import REFERENCE, Dialect
from rmsproof_spec.formats import FORMATS, FormatName
from rmsproof_spec.rules import Algorithm, Rule

from ..errors import UsageError
from ..model.case import Case
from ..model.stored import Expected, Inputs, Vector, VectorFile
from .simulation import simulate
from .store import edition, stored_band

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
    return VectorFile(
        version=1,
        edition=edition(vectors),
        dialect=dialect.name,
        algorithm=algorithm,
        dtype=dtype,
        precision=FORMATS[dtype].precision,
        tiny=FORMATS[dtype].tiny,
        seed=seed,
        vectors=vectors,
    )


def fill(inputs: Inputs, dialect: Dialect = REFERENCE) -> Vector:
    """The vector of a case. Faults are catalogued against the reference, so only it has `kills`."""
    case = inputs.case()
    convention = dialect.convention(case.algorithm)
    if convention is None:
        raise UsageError(f"the dialect {dialect.name!r} has no {case.algorithm}")
    if inputs.options:
        raise UsageError(
            f"case {case.id!r}: a vector holds the plain rule; replay this case instead"
        )
    expected = list(_expected(case, dialect, convention.formulas(case.algorithm)[0].rule))
    vector = Vector(**asdict(inputs.inputs()), kills=[], expected=expected)
    return replace(vector, kills=_kills(vector, case)) if dialect == REFERENCE else vector


def _expected(case: Case, dialect: Dialect, rule: Rule) -> Iterator[Expected]:
    rows = trajectory(
        case.algorithm,
        case.x.tolist(),
        case.grads.tolist(),
        ("x", "accumulator", "step"),
        lr=case.lr.tolist(),
        digits=DIGITS,
        dialect=dialect,
        accumulator=None if case.accumulator is None else case.accumulator.tolist(),
        **case.settings.given(),
    )
    next(rows)
    bands = zip(*(_coordinate_band(case, rule, i) for i in range(len(case.x))), strict=True)
    last = len(case.grads)
    for t, (row, bounds) in enumerate(zip(rows, bands, strict=True), 1):
        if last <= LISTED_IN_FULL or t <= 8 or t == last or t % STRIDE == 0:
            yield Expected(
                t,
                [str(value) for value in row["x"]],
                [str(value) for value in row["accumulator"]],
                [float(value) for value in row["step"]],
                *([_bound(b, name) for b in bounds] for name in Expected.__struct_fields__[4:]),
            )


def _coordinate_band(case: Case, rule: Rule, i: int) -> Iterator[Bounds]:
    start = None if case.accumulator is None else case.accumulator[i]
    x = np.full(len(case.grads), case.x[i])  # the plain rule does not read it
    return precise_band(rule, case.model, Run(case.settings, case.lr, x, case.grads[:, i], start))


def _bound(bounds: Bounds, name: str) -> float | None:
    value: float = getattr(bounds, name)
    return None if bounds.void or math.isinf(value) else value


def _kills(vector: Vector, case: Case) -> list[str]:
    """The faults that leave this band even when computed in float64, at their example constants."""
    if case.tier == "hazard":
        return []
    bounds = stored_band(vector, case)
    kills = []
    for name, fault in CATALOGUE.items():
        if case.algorithm in fault.algorithms and not (fault.option or fault.loosens):
            change = Change(name, fault.constant.example if fault.constant else None)
            x = simulate(Formula(case.algorithm).changed(change).rule, Floating(), case)
            if judge(bounds, x, case.format).wrong.any():
                kills.append(name)
    return kills
