"""Judging one step of many parameters."""

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rmsproof_spec.formats import Array
from rmsproof_spec.rules import Settings

from ..judging import Judge, Schedule, Test, Tile
from ..tally import Bin, Tally

STRIP = 1 << 16  # updates that the bands take in one call
WITNESS_STRIP = 1 << 20

schedule_of = lru_cache(256)(lambda settings, lr, taken: Schedule(settings, np.array([lr]), taken))


class _Leftover(NamedTuple):
    tally: Tally
    columns: Array
    streams: Mapping[str, Array]


class StepJudging:
    """What the witness leaves of a tensor is little, so the bands take that of many at once."""

    def __init__(self, number: int) -> None:
        self.number = number  # of earlier rounds
        self._waiting: dict[tuple[Judge, Schedule], list[_Leftover]] = defaultdict(list)

    def begin(
        self,
        judge: Judge,
        settings: Settings,
        lr: float,
        taken: int,
        streams: Mapping[str, Array],
        carried: list[list[Array]] | None,
    ) -> Tally:
        """The tally of one tensor, which is complete after `finish`."""
        schedule = schedule_of(settings, lr, taken if judge.counts_rounds else 0)
        tally, width = Tally(), WITNESS_STRIP if carried is None else STRIP
        for k, start in enumerate(range(0, streams["x"].size, width)):
            part = {name: row[:, start : start + width] for name, row in streams.items()}
            size = part["x"].size
            states = [np.empty((0, size))] if carried is None else carried[k]
            bins, _, events = judge.verdicts(Tile(schedule, slice(1), part), states)
            self._keep(tally, bins, events, range(start, start + size))
            if carried is None and bins.min() == Bin.LEFT:
                left = np.flatnonzero(bins == Bin.LEFT)
                for piece in np.split(left, range(STRIP, len(left), STRIP)):
                    values = {name: row.take(piece, axis=1) for name, row in part.items()}
                    self._wait(judge, schedule, _Leftover(tally, start + piece, values))
        return tally

    def finish(self) -> None:
        for key in list(self._waiting):
            self._settle(*key)

    def _wait(self, judge: Judge, schedule: Schedule, leftover: _Leftover) -> None:
        waiting = self._waiting[judge, schedule]
        waiting.append(leftover)
        if sum(len(other.columns) for other in waiting) >= STRIP:
            self._settle(judge, schedule)

    def _settle(self, judge: Judge, schedule: Schedule) -> None:
        waiting = self._waiting.pop((judge, schedule))
        streams = {
            name: np.concatenate([w.streams[name] for w in waiting], axis=1, dtype=np.float64)
            for name in waiting[0].streams
        }
        states = judge.start(Test.NATIVE, {}, streams["x"].size)
        bins, _, events = judge.verdicts(Tile(schedule, slice(1), streams), states)
        start = 0
        for tally, columns, _ in waiting:
            own = events[slice(*np.searchsorted(events["column"], [start, start + len(columns)]))]
            own = own.copy()
            own["column"] -= start
            self._keep(tally, bins[0, start : start + len(columns)], own, columns)
            start += len(columns)

    def _keep(self, tally: Tally, bins: Array, events: Array, columns: range | Array) -> None:
        tally.count(bins)
        if len(events):
            events["round"], events["column"] = self.number, np.asarray(columns)[events["column"]]
            tally.note(events)
