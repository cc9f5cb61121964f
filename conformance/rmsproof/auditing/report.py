"""From the tallies of a run's tensors to its report."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from rmsproof_spec.deviations import Formula
from rmsproof_spec.dialects import Dialect, choices_in_words
from rmsproof_spec.formats import FormatName

from . import kernels
from .judging import LARGE
from .summary import AuditedTensor, AuditSummary, Bar, Hazard, Unjudged, Update
from .tally import BREAKDOWNS, EDGES, Bin, Event, Kind, Tally
from .text import verdict

_HAZARDS: dict[Literal["imprecise", "not-finite"], tuple[Kind, ...]] = {
    "imprecise": (Kind.IMPRECISE,),
    "not-finite": BREAKDOWNS,
}


class AuditReport(AuditSummary, frozen=True, kw_only=True):
    def __str__(self) -> str:
        return verdict(self)

    __repr__ = __str__  # what a failed `assert report.passed` shows


class TalliedTensor(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: FormatName
    tally: Tally
    order: tuple[int, ...] = ()  # of the axes, as the tally's columns run through them, if unusual

    def update(self, event: Event) -> Update:
        order = self.order or range(len(self.shape))
        place = np.unravel_index(event.column, [self.shape[axis] for axis in order])
        index = tuple(int(i) for _, i in sorted(zip(order, place, strict=True)))
        return Update(
            tensor=self.name,
            round=event.round + 1,
            coordinate=int(np.ravel_multi_index(index, self.shape)) + 1 if index else 1,
            index=index,
            quantity=event.quantity,
            x=event.x,
            gradient=event.g,
            observed=event.observed,
            lo=event.lo,
            hi=event.hi,
            beyond=event.beyond,
        )


def first_of(tensors: Sequence[TalliedTensor], *kinds: Kind) -> Update | None:
    events = [(t.tally.first[kind], t) for t in tensors for kind in kinds if kind in t.tally.first]
    if not events:
        return None
    event, tensor = min(events, key=lambda pair: (pair[0].round, pair[0].column))
    return tensor.update(event)


def reported(
    tensors: Sequence[TalliedTensor],
    dialect: Dialect,
    formula: Formula,
    extensions: Iterable[str],
    *,
    strict: bool,
    rounds: int,
    notes: Sequence[str] = (),
    unchecked: str = "",
) -> AuditReport:
    """It has no findings yet."""
    total = Tally()
    for tensor in tensors:
        total.bins += tensor.tally.bins
        total.kinds += tensor.tally.kinds
    bins, rule = total.bins.tolist(), formula.base
    chosen = dialect.convention(rule).chosen(formula, frozenset(extensions))
    notes = [*choices_in_words(rule, chosen), *notes]
    if total.updates >= LARGE and not kernels.compiler():
        oldest = ".".join(map(str, kernels.OLDEST_NUMBA))
        notes.append(
            f'this ran on NumPy; Numba {oldest} or later is faster: pip install ".[audit]"'
        )
    worst = (tensor.update(tensor.tally.worst) for tensor in tensors if tensor.tally.worst)
    return AuditReport(
        algorithm=rule.name,
        dialect=dialect.name,
        strict=strict,
        rounds=rounds,
        updates=total.updates,
        judged=total.judged,
        zero_steps=bins[Bin.ZERO],
        unjudged=Unjudged(*(bins[Bin[name.upper()]] for name in Unjudged.__struct_fields__)),
        histogram=tuple(map(Bar, (*EDGES, None), bins[Bin.ERROR : Bin.VOID])),
        violations=total.violations,
        first=first_of(tensors, Kind.VIOLATION),
        worst=max(worst, key=lambda update: update.beyond, default=None),
        hazards=tuple(
            Hazard(id=name, count=sum(total.kinds[kind] for kind in kinds), first=first)
            for name, kinds in _HAZARDS.items()
            if (first := first_of(tensors, *kinds))
        ),
        tensors=tuple(
            AuditedTensor(
                name=tensor.name,
                shape=tensor.shape,
                dtype=tensor.dtype,
                updates=tensor.tally.updates,
                judged=tensor.tally.judged,
                violations=tensor.tally.violations,
                first=first_of([tensor], Kind.VIOLATION),
            )
            for tensor in tensors
        ),
        not_finite=first_of(tensors, Kind.NOT_FINITE_INPUT),
        notes=tuple(notes),
        unchecked=unchecked,
    )
