"""What became of one tensor's updates: counts, and the few that a report shows."""

from collections import Counter
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from rmsproof_spec.formats import Array

EDGES = (0, *(2**k for k in range(11)))  # of the error histogram, in u
SUSPECTS = 24  # failing coordinates that are kept for the diagnosis


class Bin(IntEnum):
    """Each update ends in one: why it is not judged, or else how large its error is."""

    LEFT = 0  # to a later test, so it is not counted yet
    DROWNED = 1  # the rounding of x alone is more than a quarter of the step
    WIDE = 2  # the band is too wide
    ZERO = 3  # judged: the step is exactly zero
    ERROR = 4  # judged; one further for each edge that the error exceeds
    VOID = ERROR + len(EDGES) + 1  # the format may not hold an intermediate
    NOT_FINITE = VOID + 1  # an input is not finite
    SKIPPED = VOID + 2  # the optimizer left the round out, for a gradient that is not finite


class Kind(IntEnum):
    """What is amiss with an update."""

    VIOLATION = 1  # x or the state left its band
    IMPRECISE = 2  # x left only the band of wider settings and state
    NOT_FINITE_INPUT = 3
    # Finite inputs gave NaN or ∞ where there is no band, for one of these reasons:
    OVERFLOW = 4
    NEGATIVE_ROOT = 5
    ZERO_DIVISOR = 6
    OUT_OF_RANGE = 7


BREAKDOWNS = (Kind.OVERFLOW, Kind.NEGATIVE_ROOT, Kind.ZERO_DIVISOR, Kind.OUT_OF_RANGE)


class Event(NamedTuple):
    """One update that is amiss. Earlier ones sort first; rounds and columns count from 0."""

    round: int
    column: int
    kind: int
    quantity: str  # x, or a part of the state
    x: float
    g: float
    observed: float = np.nan
    lo: float = np.nan
    hi: float = np.nan
    beyond: float = np.inf  # how far outside, as a share of the step or of the state


# Many events, as the records of an array.
EVENT = np.dtype(list(zip(Event._fields, [int, int, int, object, *[float] * 6], strict=True)))


class Tally:
    def __init__(self) -> None:
        self.bins = np.zeros(Bin.SKIPPED + 1, np.int64)
        self.kinds = Counter[int]()
        self.first: dict[int, Event] = {}  # of each kind
        self.worst: Event | None = None  # of the violations
        self.suspects: dict[int, int] = {}  # the round in which each of these columns first failed

    @property
    def left(self) -> int:
        return int(self.bins[Bin.LEFT])

    @property
    def updates(self) -> int:
        return int(self.bins[Bin.LEFT + 1 :].sum())

    @property
    def judged(self) -> int:
        return int(self.bins[Bin.ZERO : Bin.VOID].sum())

    @property
    def violations(self) -> int:
        return self.kinds[Kind.VIOLATION]

    def count(self, bins: Array) -> None:
        # Nearly all are in the first few, and comparing bytes is far quicker than `bincount`.
        counts = np.zeros_like(self.bins)
        if bins.max(initial=0) > Bin.ERROR:
            rare = bins.take(np.flatnonzero(bins > Bin.ERROR.value))
            counts += np.bincount(rare, minlength=len(counts))
        for value in range(bins.min(initial=Bin.ERROR), Bin.ERROR):
            counts[value] = np.count_nonzero(bins == value)
        counts[Bin.ERROR] = bins.size - counts.sum()
        self.bins += counts

    def note(self, events: Array, first_round: int, columns: range | Array) -> None:
        """Take these records of `EVENT`, in order, from a tile of these columns and rounds."""
        if not len(events):
            return
        kinds, firsts, counts = np.unique(events["kind"], return_index=True, return_counts=True)
        self.kinds.update(dict(zip(kinds.tolist(), counts.tolist(), strict=True)))
        failing = np.flatnonzero(events["kind"] == Kind.VIOLATION)
        worst = [failing[events["beyond"][failing].argmax()]] if len(failing) else []
        shown = (events[i].item() for i in (*firsts, *worst, *failing[:SUSPECTS]))
        placed = [Event(first_round + t, int(columns[j]), *rest) for t, j, *rest in shown]
        self._keep(placed, {})

    def add(self, other: "Tally") -> None:
        self.bins += other.bins
        if other.first:
            self.kinds.update(other.kinds)
            self._keep([*other.first.values(), *filter(None, [other.worst])], other.suspects)

    def _keep(self, events: list[Event], suspects: dict[int, int]) -> None:
        for event in events:
            self.first[event.kind] = min(self.first.get(event.kind, event), event, key=_place)
        failing = [e for e in (self.worst, *events) if e and e.kind == Kind.VIOLATION]
        self.worst = min(failing, key=lambda e: (-e.beyond, _place(e)), default=None)
        places = {(t, column) for column, t in (*self.suspects.items(), *suspects.items())}
        earliest = sorted(places.union(map(_place, failing)))[:SUSPECTS]
        self.suspects = {column: t for t, column in reversed(earliest)}


def _place(event: Event) -> tuple[int, int]:
    return event.round, event.column
