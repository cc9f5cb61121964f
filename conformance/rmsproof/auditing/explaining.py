"""The findings of a failed audit: why numbers broke down, and a diagnosis of a sample."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from rmsproof_spec.deviations import Formula, catalogue
from rmsproof_spec.formats import Array, FormatName
from rmsproof_spec.rules import Rule, Settings

from ..model.case import Case
from ..model.observation import Observation
from ..model.report import HAZARD_FIX, Comparison, Finding
from ..render.summary import counted, some
from .report import AuditReport, TalliedTensor
from .tally import SUSPECTS, Kind, Tally

TENSORS = 3  # that are sampled, at most
ROUNDS_AFTER = 24  # the first violation, that a sample goes on for
RARE = 0.01  # of the judged steps
MAX_ROUNDS = 1000  # of a sample: a diagnosis replays it under each of many formulas

_BREAKDOWNS = {
    Kind.OVERFLOW: (
        "g² overflowed, or the sum that it enters",
        f"clip the gradients, or {HAZARD_FIX}",
    ),
    Kind.NEGATIVE_ROOT: (
        "the variance went negative by rounding, and has no root",
        "keep the variance at 0 or above before taking its root",
    ),
    Kind.ZERO_DIVISOR: (
        "ε underflowed or is absent, so the divisor was zero",
        f"use an ε that the format holds, or {HAZARD_FIX}",
    ),
    Kind.OUT_OF_RANGE: ("a setting, an intermediate or x left the format's range", HAZARD_FIX),
}


def sampled_columns(tally: Tally, size: int) -> Array:
    """Some coordinates that failed, and as many others."""
    others = np.random.default_rng(0).choice(size, min(size, SUSPECTS), replace=False)
    return np.union1d(list(tally.suspects), others).astype(np.intp)


def observation(
    rule: Rule,
    dtype: FormatName,
    settings: Settings,
    lr: Array,
    x: Array,
    grads: Array,
    state: Mapping[str, Array],
) -> Observation:
    """Of the coordinates whose inputs are finite throughout."""
    lr, x, grads = (v.astype(np.float64) for v in (lr, x, grads))
    state = {slot: values.astype(np.float64) for slot, values in state.items()}
    case = Case(
        id=f"{rule.name}/{dtype}/audit/sample",
        hunts="A sample of a real run.",
        rule=rule,
        dtype=dtype,
        settings=settings,
        lr=lr,
        x=x[0],
        grads=grads,
        state=state,
    )
    finite = np.isfinite(np.vstack([x[:1], grads, *state.values()])).all(axis=0)
    return Observation(case, x).columns(np.flatnonzero(finite))


def explained(
    report: AuditReport,
    tensors: Sequence[TalliedTensor],
    formula: Formula,
    observations: Sequence[Observation],
) -> AuditReport:
    findings, comparison = _diagnosis(report, formula, observations)
    findings += _breakdowns(tensors, report.algorithm)
    if report.strict and report.hazards and not findings:
        message = f"these hazards fail: {', '.join(hazard.id for hazard in report.hazards)}"
        findings = [
            Finding(id="hazard", message=message, fix=HAZARD_FIX, algorithm=report.algorithm)
        ]
    findings += _state_changes(report)
    return replace(report, findings=tuple(findings), comparison=comparison)


def _breakdowns(tensors: Sequence[TalliedTensor], algorithm: str) -> Iterator[Finding]:
    for kind, (cause, fix) in _BREAKDOWNS.items():
        if affected := [tensor for tensor in tensors if tensor.tally.kinds[kind]]:
            count = sum(tensor.tally.kinds[kind] for tensor in affected)
            first = 1 + min(tensor.tally.first[kind].round for tensor in affected)
            yield Finding(
                id="not-finite",
                message=f"{cause}, in {counted(count, 'update')} from round {first:,} on",
                fix=fix,
                algorithm=algorithm,
                dtypes=tuple(dict.fromkeys(tensor.dtype for tensor in affected)),
            )


def _state_changes(report: AuditReport) -> Iterator[Finding]:
    if changes := report.state_changes:
        told = [f"{c.how} before round {c.round:,} in {some(c.tensors)}" for c in changes[:3]]
        if len(changes) > len(told):
            told.append(f"and changed {counted(len(changes) - len(told), 'more time')}")
        yield Finding(
            id="state-changed-between-steps",
            message=f"outside step(), the optimizer's state was {'; '.join(told)}",
            fix="unless that is meant, restore all of the state, in its own format and order",
            algorithm=report.algorithm,
        )


def _diagnosis(
    report: AuditReport, formula: Formula, observations: Sequence[Observation]
) -> tuple[list[Finding], Comparison | None]:
    if not report.worst:
        return [], None
    reason = "the violations begin where a diagnosis cannot replay the run"
    rare = report.violations < RARE * report.judged
    observations = [o for o in observations if o.case.grads.size]
    if rare and report.violations < 3:
        reason = "the violations are isolated, while every known cause acts throughout a run"
    elif observations:
        from ..diagnosis import explain  # which imports SymPy, as no passing audit needs to

        alike = [o for o in observations if o.case.dtype == observations[0].case.dtype]
        findings, comparison = explain(formula, alike)
        # A watch samples from its beginning, and again from its first violation. A schedule that is
        # a step off shows only in the one, and a fault that begins late only in the other.
        early, late = ([o for o in alike if bool(o.case.state) is given] for given in (False, True))
        for part in (early, late) if early and late else ():
            if not findings:
                findings, comparison = explain(formula, part)
                if part is late and report.first:
                    since = f"from round {report.first.round:,} on, "
                    findings = [replace(f, message=since + f.message) for f in findings]
        # Looser rounding admits any small error, so it is a cause only of errors that are common.
        known = catalogue(formula.base)
        loose = any(f.id in known and known[f.id].loosens for f in findings)
        if findings and not (rare and loose and math.isfinite(report.worst.beyond)):
            return findings, comparison
        reason = "no known cause reproduces the steps that left their band"
    return [Finding(id="unexplained", message=reason, algorithm=report.algorithm)], None
