"""The report of an audit, or of a watched run."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from rmsproof_spec.formats import FormatName
from rmsproof_spec.rules import Algorithm

from ..model.report import Comparison, Finding
from .codes import BINS, EDGES, HAZARDS, VIOLATIONS, Bin, Kind
from .tally import Event, Tally


class Update(Struct, frozen=True, kw_only=True):
    """One update that is amiss. Rounds and coordinates count from 1; `index` is NumPy's, from 0."""

    tensor: str
    round: int
    coordinate: int
    index: tuple[int, ...]
    quantity: str  # x, or accumulator, mean or buffer
    x: float  # before that round
    gradient: float
    observed: float
    lo: float
    hi: float
    beyond: float  # how far outside the band, as a share of the step, or of that part of the state


class Hazard(Struct, frozen=True, kw_only=True):
    id: Literal["imprecise", "not-finite"]
    count: int
    first: Update


class Bar(Struct, frozen=True):
    """The judged steps whose error is at most `up_to` u, and more than the bar before allows."""

    up_to: int | None
    count: int


class Unjudged(Struct, frozen=True):
    drowned: int  # the rounding of x is more than a quarter of the step
    wide: int  # the band is
    void: int  # the format may not hold an intermediate


class Tensor(Struct, frozen=True, kw_only=True):
    name: str
    shape: tuple[int, ...]
    dtype: FormatName
    updates: int
    judged: int
    violations: int
    first: Update | None


class AuditReport(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    algorithm: Algorithm
    dialect: str
    strict: bool
    rounds: int
    updates: int
    judged: int
    zero_steps: int  # of those judged
    unjudged: Unjudged
    histogram: tuple[Bar, ...]
    violations: int
    first: Update | None
    worst: Update | None
    hazards: tuple[Hazard, ...]
    tensors: tuple[Tensor, ...]
    not_finite: Update | None = None  # the first gradient, or x before a round, that is not finite
    findings: tuple[Finding, ...] = ()
    comparison: Comparison | None = None
    notes: tuple[str, ...] = ()
    unchecked: str = ""  # why part of the run could not be audited at all

    @property
    def judged_share(self) -> float:
        return self.judged / self.updates if self.updates else 0.0

    @property
    def exit_status(self) -> int:
        if self.violations or (self.strict and self.hazards):
            return 1
        # Steps of zero vouch for nothing in a run whose real steps all drown.
        vouched = self.judged > self.zero_steps or 0 < self.judged == self.updates
        return 0 if vouched and not self.unchecked else 2

    @property
    def passed(self) -> bool:
        return self.exit_status == 0

    def as_json(self) -> dict[str, Any]:
        derived = {name: getattr(self, name) for name in ("passed", "exit_status", "judged_share")}
        return {"version": self.version, **derived, **msgspec.to_builtins(self)}

    def __str__(self) -> str:
        from .text import verdict

        return verdict(self)

    __repr__ = __str__  # what a failed `assert report.passed` shows


class Entry(NamedTuple):
    """One tensor, and what became of it."""

    name: str
    shape: tuple[int, ...]
    dtype: FormatName
    tally: Tally
    order: tuple[int, ...] = ()  # of the axes, as the tally's columns run through them, if unusual

    def update(self, event: Event) -> Update:
        own, order = event.kind in VIOLATIONS, self.order or range(len(self.shape))
        place = np.unravel_index(event.column, [self.shape[axis] for axis in order])
        index = tuple(int(i) for _, i in sorted(zip(order, place, strict=True)))
        return Update(
            tensor=self.name,
            round=event.round + 1,
            coordinate=int(np.ravel_multi_index(index, self.shape)) + 1 if index else 1,
            index=index,
            quantity=event.kind.name.lower() if own else "x",
            x=event.x,
            gradient=event.g,
            observed=event.observed,
            lo=event.lo,
            hi=event.hi,
            beyond=event.beyond,
        )


def first_of(entries: Sequence[Entry], *kinds: Kind) -> Update | None:
    events = [(e.tally.first[kind], e) for e in entries for kind in kinds if kind in e.tally.first]
    if not events:
        return None
    event, entry = min(events, key=lambda pair: (pair[0].round, pair[0].column))
    return entry.update(event)


def summary(entries: Sequence[Entry], **rest: Any) -> AuditReport:
    tables = [entry.tally.table for entry in entries]
    total = sum(tables, np.zeros((len(Kind), BINS), np.int64))
    bins = total.sum(axis=0).tolist()
    worst = (entry.update(entry.tally.worst) for entry in entries if entry.tally.worst)
    hazards: zip[tuple[Kind, Any]] = zip(HAZARDS, ("imprecise", "not-finite"), strict=True)
    return AuditReport(
        updates=sum(bins),
        judged=sum(bins[Bin.ZERO :]),
        zero_steps=bins[Bin.ZERO],
        unjudged=Unjudged(bins[Bin.DROWNED], bins[Bin.WIDE], bins[Bin.VOID]),
        histogram=tuple(map(Bar, (*EDGES, None), bins[Bin.ERROR :])),
        violations=int(total[list(VIOLATIONS)].sum()),
        first=first_of(entries, *VIOLATIONS),
        worst=max(worst, key=lambda update: update.beyond, default=None),
        hazards=tuple(
            Hazard(id=name, count=int(total[kind].sum()), first=first)
            for kind, name in hazards
            if (first := first_of(entries, kind))
        ),
        tensors=tuple(
            Tensor(
                name=entry.name,
                shape=entry.shape,
                dtype=entry.dtype,
                updates=int(table.sum()),
                judged=int(table[:, Bin.ZERO :].sum()),
                violations=int(table[list(VIOLATIONS)].sum()),
                first=first_of([entry], *VIOLATIONS),
            )
            for entry, table in zip(entries, tables, strict=True)
        ),
        **rest,
    )
