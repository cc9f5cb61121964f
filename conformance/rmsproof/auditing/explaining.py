"""The findings of a failed audit, from a sample of its coordinates."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from rmsproof_spec.deviations import CATALOGUE, Formula
from rmsproof_spec.formats import Array
from rmsproof_spec.rules import Algorithm, Settings

from ..model.case import Case
from ..model.observation import Observation
from ..model.report import HAZARD_FIX, Finding
from .report import AuditReport, Entry
from .tally import SUSPECTS, Tally

TENSORS = 3  # that are sampled, at most
ROUNDS_AFTER = 24  # the first violation, that a sample goes on for
RARE = 0.01  # of the judged steps
MAX_ROUNDS = 1000  # of a sample: a diagnosis replays it under each of many formulas


def sampled_columns(tally: Tally, size: int) -> Array:
    """Some coordinates that failed, and as many others."""
    others = np.random.default_rng(0).choice(size, min(size, SUSPECTS), replace=False)
    return np.union1d(list(tally.suspects), others).astype(np.intp)


def observation(
    algorithm: Algorithm,
    entry: Entry,
    settings: Settings,
    lr: Array,
    x: Array,
    grads: Array,
    accumulator: Array | None,
) -> Observation:
    case = Case(
        id=f"{algorithm}/{entry.dtype}/audit/{entry.name}",
        hunts="A sample of a real run.",
        algorithm=algorithm,
        dtype=entry.dtype,
        settings=settings,
        lr=lr,
        x=x[0],
        grads=grads,
        accumulator=accumulator,
    )
    return Observation(case, x)


def explained(
    report: AuditReport, formula: Formula, observations: Sequence[Observation]
) -> AuditReport:
    if report.strict and report.hazards and not report.worst:
        message = f"these hazards fail: {', '.join(hazard.id for hazard in report.hazards)}"
        finding = Finding(id="hazard", message=message, fix=HAZARD_FIX, algorithm=report.algorithm)
        return replace(report, findings=(finding,))
    if not report.worst:
        return report
    reason = "the violations begin where a diagnosis cannot replay the run"
    rare = report.violations < RARE * report.judged
    if rare and report.violations < 3:
        reason = "the violations are isolated, while every known cause acts throughout a run"
    elif observations:
        from ..diagnosis import explain

        alike = [o for o in observations if o.case.dtype == observations[0].case.dtype]
        findings, comparison = explain(formula, alike)
        # Looser rounding admits any small error, so it is a cause only of errors that are common.
        loose = any(f.id in CATALOGUE and CATALOGUE[f.id].loosens for f in findings)
        if findings and not (rare and loose and math.isfinite(report.worst.beyond)):
            return replace(report, findings=tuple(findings), comparison=comparison)
        reason = "no known cause reproduces the steps that left their band"
    finding = Finding(id="unexplained", message=reason, algorithm=report.algorithm)
    return replace(report, findings=(finding,))
