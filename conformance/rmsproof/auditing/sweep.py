"""Judging a recorded run, tile by tile and on all cores, in memory that does not grow with it."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import lru_cache, partial
from itertools import islice

import numpy as np

from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import Array

from .judging import Plan, Schedule, Test, Tile, before_key, judge_for
from .recordings import Recording, part_of
from .skipping import skipped
from .tally import Bin, Tally

TILE = {Test.WITNESS: 1 << 19, Test.WIDE: 1 << 16, Test.NATIVE: 1 << 15}  # updates in one call
TALL = 32  # rounds of a tile, if there are so many: its columns' state then stays in the cache
PAGE = 4096  # rounds whose learning rates are prepared at once
BLOCK = 1 << 20  # columns of one task, at most: what the witness leaves of them is judged together
WORTH_A_THREAD = 1 << 17  # updates


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def stepped_rounds(recordings: Sequence[Recording]) -> tuple[list[list[range]], list[Tally]]:
    """For each recording, the stretches of rounds that it did not skip, and a tally of the others."""
    stretches: list[list[range]] = [[] for _ in recordings]
    tallies, rounds = [Tally() for _ in recordings], max((r.rounds for r in recordings), default=0)
    for first in range(0, rounds, PAGE):
        skips = skipped(recordings, tallies, range(first, min(first + PAGE, rounds)))
        for recording, found, skip in zip(recordings, stretches, skips, strict=True):
            stepped = ~skip[: max(recording.rounds - first, 0)]
            edges = first + np.flatnonzero(np.diff(stepped, prepend=False, append=False))
            found += map(range, edges[::2], edges[1::2])
    return stretches, tallies


class _Sweep:
    """One recording under one formula."""

    def __init__(self, recording: Recording, stretches: list[range], formula: Formula) -> None:
        r = self.recording = recording
        formula = formula.under(r.settings)
        self.judge = judge_for(Plan(formula, r.format, tuple(r.settings), tuple(r.state)))
        self.stretches, self.rounds = stretches, sum(map(len, stretches))
        self.lr = r.lr
        if "schedule" in formula.rule.edits:
            self.lr = np.fromiter(islice(formula.rule.scheduled(r.lr[:]), r.rounds), float)
        self.schedule = lru_cache(16)(self._schedule)

    def _schedule(self, rounds: range, taken: int) -> Schedule:
        lr = np.asarray(self.lr[rounds.start : rounds.stop], np.float64)
        return Schedule(self.recording.settings, lr, taken)

    def blocks(self, size: int) -> Iterator[range]:
        width = BLOCK
        if size * self.rounds >= WORTH_A_THREAD:
            width = min(width, max(64, -(-size // cores())))
        return (range(start, min(start + width, size)) for start in range(0, size, width))

    def block(self, columns: range | Array, done: Callable[[int], None]) -> Tally:
        """A band must be carried from round 1, so each test begins again, on the columns still left."""
        tally = Tally()
        for test in Test:
            width = TILE[test] // min(max(self.rounds, 1), TALL)
            strips = (columns[start : start + width] for start in range(0, len(columns), width))
            columns = np.concatenate([self._strip(strip, test, tally, done) for strip in strips])
            if not len(columns):
                break
        return tally

    def _strip(
        self, columns: range | Array, last: Test, tally: Tally, done: Callable[[int], None]
    ) -> Array:
        """Count what the last test settles, and return the columns in which it leaves something."""
        r, left = self.recording, np.zeros(len(columns), bool)
        index = slice(columns.start, columns.stop) if isinstance(columns, range) else columns
        given = {before_key(slot): part_of(v, slice(1), index)[0] for slot, v in r.state.items()}
        states = self.judge.start(last, {**r.settings, **given}, len(columns))
        for t, tile in self._tiles(index, max(1, TILE[last] // len(columns))):
            bins, latest, events = self.judge.verdicts(tile, states)
            counted, earlier = bins if latest is None else bins.take(latest), tally.left
            tally.count(counted)
            tally.note(events, t, columns)
            if unsettled := tally.left - earlier:
                left |= bins.min(axis=0) == Bin.LEFT.value
            done(counted.size - unsettled)
        places = np.flatnonzero(left)
        return columns.start + places if isinstance(columns, range) else columns[places]

    def _tiles(self, columns: slice | Array, height: int) -> Iterator[tuple[int, Tile]]:
        taken = self.recording.taken
        for stretch in self.stretches:
            schedule = self.schedule(stretch, taken)
            for row in range(0, len(stretch), height):
                rounds = stretch[row : row + height]
                streams = self.recording.streams(slice(rounds.start, rounds.stop), columns)
                yield rounds.start, Tile(schedule, slice(row, row + height), streams)
            taken += len(stretch)


def tallied(
    recordings: Sequence[Recording],
    stretches: Sequence[list[range]],
    formula: Formula,
    done: Callable[[int], None] = lambda count: None,
    columns: int | None = None,
) -> list[Tally]:
    """Of each recording, or of its first `columns`. `done` hears how many updates were just judged."""
    tasks, total, stopped = [], 0, threading.Event()

    def going_on(count: int) -> None:
        if stopped.is_set():
            raise InterruptedError
        done(count)

    for k, pair in enumerate(zip(recordings, stretches, strict=True)):
        sweep, size = _Sweep(*pair, formula), min(pair[0].size, columns or pair[0].size)
        sweep.judge.work += size * sweep.rounds
        total += size * sweep.rounds
        tasks += [(k, partial(sweep.block, block, going_on)) for block in sweep.blocks(size)]
    tallies = [Tally() for _ in recordings]
    with ThreadPoolExecutor(cores() if total >= WORTH_A_THREAD else 1) as pool:
        try:  # kernels release the interpreter's lock, so threads are enough
            owners = {pool.submit(task): tallies[k] for k, task in tasks}
            for future in as_completed(owners):
                owners[future].add(future.result())
        finally:
            stopped.set()  # after an error or Ctrl-C, the others end at their next tile
            pool.shutdown(cancel_futures=True)
    return tallies
