"""What came of a trial, and its result when held to a formula."""

from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import Array, FormatName

from .job import TargetFailure, Trace
from .observation import Assessment, Observation
from .report import Result, Violation
from .trial import Part, Trial

SHOWN_GRADIENTS = 8
# Only these can be put down to the format. A crash or an overrun is a failure wherever it happens.
_HAZARDOUS = ("outside-band", "not-finite", "exception")


class Sighting(Struct, frozen=True):
    """One tensor's trace. Positions that repeat a coordinate and agree with it are kept once."""

    observation: Observation
    column: Array  # for each position of the tensor, its column in the observation
    overwritten: bool = False  # as in its trace


class Outcome(Struct, frozen=True):
    trial: Trial
    path: str
    sightings: tuple[Sighting, ...] = ()  # one for each part
    failure: TargetFailure | None = None
    unsupported: str = ""
    departure: str = ""  # where a resumed run first differs from an uninterrupted one

    def with_state(self, dtype: FormatName) -> "Outcome":
        """The same observations, held to a wider state."""
        trial = self.trial.with_state(dtype)
        wider = (
            replace(s.observation, case=s.observation.case.with_state(dtype), stored=None)
            for s in self.sightings
        )
        sightings = (replace(s, observation=o) for s, o in zip(self.sightings, wider, strict=True))
        return replace(self, trial=trial, sightings=tuple(sightings))

    def result(self, formula: Formula) -> Result:
        if self.unsupported:
            return self._result(status="unsupported", message=self.unsupported)
        if self.failure:
            return self._failed(self.failure.cause, self.failure.message)
        verdicts = [(seen, seen.observation.held_to(formula)) for seen in self.sightings]
        figures = _figures(verdicts)
        if any(seen.overwritten for seen in self.sightings):
            message = "the gradient was changed by the call"
            return self._failed("gradient-overwritten", message, **figures)
        for tensor, (seen, verdict) in enumerate(verdicts, 1):
            if verdict.wrong.any():
                v = _violation(seen, verdict, tensor if len(verdicts) > 1 else None)
                where = f" of tensor {tensor}" if v.tensor else ""
                return self._failed(
                    "outside-band" if np.isfinite(float(v.observed)) else "not-finite",
                    f"round {v.round}, coordinate {v.coordinate}{where}: {v.quantity} is "
                    f"{v.observed}, not in [{v.lo!r}, {v.hi!r}]",
                    violation=v,
                    **figures,
                )
        if self.departure:
            return self._failed("resume-inexact", self.departure, **figures)
        vouched = figures["judged"] or not figures["updates"]
        return self._result(status="pass" if vouched else "unjudged", **figures)

    def _failed(self, cause: str, message: str, **more: Any) -> Result:
        tier = self.trial.case.tier if cause in _HAZARDOUS else "required"
        return self._result(status="fail", cause=cause, message=message, tier=tier, **more)

    def _result(self, **fields: Any) -> Result:
        case = self.trial.case
        fields.setdefault("tier", case.tier)
        return Result(
            case=case.id,
            path=self.path,
            family=case.family,
            section=self.trial.section,
            algorithm=case.algorithm,
            dtype=case.dtype,
            hunts=case.hunts,
            **fields,
        )


def sighting(part: Part, trace: Trace) -> Sighting:
    """Raises `TargetFailure` for a trace that is wrong whatever the formula."""
    index, present = part.index, part.present
    shape = index.shape if part.shape is None else part.shape
    x = _rows(trace.x, "x", len(present) + 1, shape)
    if (x[0] != part.case.x[index]).any():
        raise TargetFailure("start-changed", "row 0 of the trajectory is not the x that was given")
    moved = ~present & ((x[1:] != x[:-1]) & ~np.isnan(x[:-1])).any(axis=1)
    if moved.any():
        t = moved.argmax() + 1
        raise TargetFailure("moved-without-gradient", f"round {t}: a tensor with no gradient moved")
    x = x[np.append(True, present)]
    state = {
        name: _rows(values, f"the {name}", len(present), shape)[present]
        for name, values in trace.state.items()
    }

    # The pattern begins with each coordinate in turn, so position i is the first to show coordinate i.
    values = np.concatenate([x, *state.values()]).view(np.uint64)
    kept = (values != values[:, index]).any(axis=0) | (index == np.arange(len(index)))
    kept = part.case.whole_rows(kept)
    column = np.where(kept, np.cumsum(kept) - 1, index)
    stored = None if part.band is None else part.band[:, index[kept]]
    case = part.case.columns(index[kept])
    return Sighting(
        Observation(case, x[:, kept], {name: v[:, kept] for name, v in state.items()}, stored),
        column,
        trace.overwritten,
    )


def _rows(values: Array, name: str, count: int, shape: tuple[int, ...]) -> Array:
    if values.shape != (count, *shape):
        raise TargetFailure(
            "wrong-shape", f"{name} has shape {values.shape}, not {(count, *shape)}"
        )
    with np.errstate(over="ignore"):
        return values.astype(np.float64).reshape(count, int(np.prod(shape)))


def _figures(verdicts: list[tuple[Sighting, Assessment]]) -> dict[str, Any]:
    updates, judged, worst = 0, 0, (0.0, 0.0)
    for seen, verdict in verdicts:
        steps, band = verdict.steps, verdict.band
        updates += len(steps.judged) * len(seen.column)
        judged += int(steps.judged.sum(axis=0)[seen.column].sum())
        errors = np.where(np.isfinite(steps.error), steps.error, 0)
        if errors.any():
            at = np.unravel_index(errors.argmax(), errors.shape)
            width = (band.step_hi[at] - band.step_lo[at]) / abs(band.step[at])
            worst = max(
                worst, (float(errors[at]), float(width / 2 / seen.observation.case.format.u))
            )
    return {"updates": updates, "judged": judged, "error": worst[0], "allowed": worst[1]}


def _violation(seen: Sighting, verdict: Assessment, tensor: int | None) -> Violation:
    observation, band, case = seen.observation, verdict.band, seen.observation.case
    t = int(verdict.wrong.any(axis=1).argmax())
    position = int(verdict.wrong[t, seen.column].argmax())
    i = seen.column[position]
    before = observation.x[t, i]
    if verdict.steps.wrong[t, i]:
        quantity, observed = "x", observation.x[t + 1, i]
        slack = np.nan_to_num(verdict.steps.slack[t, i])
        ends = before - band.step_hi[t, i] - slack, before - band.step_lo[t, i] + slack
        lo, hi = np.clip(ends, -case.format.huge, case.format.huge)  # the band may be void
    else:
        quantity = next(name for name, wrong in verdict.strayed.items() if wrong[t, i])
        observed = observation.state[quantity][t, i]
        lo, hi = (end[t, i] for end in band.state[quantity])
    given = case.state.get("accumulator")
    return Violation(
        round=t + 1,
        tensor=tensor,
        coordinate=position + 1,
        length=len(seen.column),
        quantity=quantity,
        observed=repr(float(observed)),
        lo=float(lo),
        hi=float(hi),
        settings={"lr": float(case.lr[t]), **case.settings},
        x=float(before),
        grads=tuple(case.grads[: t + 1, i][-SHOWN_GRADIENTS:].tolist()),
        accumulator=None if given is None else float(given[i]),
    )
