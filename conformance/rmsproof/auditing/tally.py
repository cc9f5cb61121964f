"""What became of one tensor's updates: counts, and the few that a report shows."""

import threading
from typing import NamedTuple

import numpy as np

from rmsproof_spec.formats import Array

from .codes import BINS, CODES, VIOLATIONS, Kind
from .program import Details

SUSPECTS = 24  # failing coordinates that are kept for the diagnosis

_adding = threading.Lock()


class Event(NamedTuple):
    """One update that is amiss. Earlier ones sort first; rounds and columns count from 0."""

    round: int
    column: int
    kind: Kind
    x: float
    g: float
    observed: float
    lo: float
    hi: float
    beyond: float  # how far outside, as a share of the step or of the state


class Tally:
    def __init__(self) -> None:
        self.counts = np.zeros(CODES, np.int64)
        self.first: dict[Kind, Event] = {}
        self.worst: Event | None = None  # of the violations
        self.suspects: dict[int, int] = {}  # the round in which each of these columns first failed

    def clear(self) -> None:
        self.counts.fill(0)
        self.first, self.worst, self.suspects = {}, None, {}

    @property
    def table(self) -> Array:
        """The counts by kind and bin."""
        return self.counts.reshape(len(Kind), BINS)

    @property
    def violations(self) -> int:
        return int(self.table[list(VIOLATIONS)].sum())

    def note(
        self, places: Array, details: Details, x: Array, g: Array, corner: tuple[int, int]
    ) -> None:
        """Take the events at these places, in order, of a tile whose first update is at `corner`."""
        (rounds, columns), (code, observed, lo, hi, size) = places, details
        kinds = code.astype(np.int8) // BINS
        with np.errstate(all="ignore"):
            beyond = np.maximum(lo - observed, observed - hi) / size
        beyond[np.isnan(beyond)] = np.inf

        def event(i: np.intp) -> Event:
            place = rounds[i], columns[i]
            values = map(float, (x[place], g[place], observed[i], lo[i], hi[i], beyond[i]))
            t, column = (int(v + offset) for v, offset in zip(place, corner, strict=True))
            return Event(t, column, Kind(kinds[i]), *values)

        firsts = (event(np.argmax(kinds == kind)) for kind in np.flatnonzero(np.bincount(kinds)))
        failing = np.flatnonzero((kinds >= VIOLATIONS[0]) & (kinds <= VIOLATIONS[-1]))
        worst = event(failing[np.argmax(beyond[failing])]) if len(failing) else None
        suspects = {e.column: e.round for e in map(event, failing[:SUSPECTS][::-1])}
        self._keep({e.kind: e for e in firsts}, worst, suspects)

    def add(self, other: "Tally") -> None:
        with _adding:
            self.counts += other.counts
            if other.first:
                self._keep(other.first, other.worst, other.suspects)

    def _keep(
        self, first: dict[Kind, Event], worst: Event | None, suspects: dict[int, int]
    ) -> None:
        for kind, event in first.items():
            self.first[kind] = min(event, self.first.get(kind, event))
        candidates = [event for event in (self.worst, worst) if event]
        self.worst = min(candidates, key=lambda e: (-e.beyond, e), default=None)
        failures = sorted((t, column) for column, t in (*self.suspects.items(), *suspects.items()))
        self.suspects = {column: t for t, column in reversed(failures[:SUSPECTS])}
