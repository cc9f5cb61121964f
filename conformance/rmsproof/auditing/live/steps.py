"""Judging one step of many parameters."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np

from rmsproof_spec.formats import Array
from rmsproof_spec.rules import Settings

from ..judging import Judge, Schedule, Test, Tile
from ..tally import Bin, Tally

STRIP = 1 << 16  # updates that the bands take in one call
WITNESS_STRIP = 1 << 20
WORTH_THREADS = 1 << 19


class TensorStep(NamedTuple):
    """Of one tensor, under one formula."""

    judge: Judge
    schedule: Schedule
    streams: Mapping[str, Array]  # (1, size) each
    carried: (
        list[list[Array]] | None
    )  # the tests' state for each strip, unless the optimizer's serves

    def columns(self, part: slice) -> "TensorStep":
        return self._replace(streams={name: row[:, part] for name, row in self.streams.items()})


class _Leftover(NamedTuple):
    step: TensorStep
    columns: Array
    tally: Tally


def started(judge: Judge, settings: Settings, size: int) -> list[list[Array]]:
    """What a tensor of this size carries into its first step."""
    widths = (min(STRIP, size - start) for start in range(0, size, STRIP))
    return [judge.start(Test.NATIVE, settings, width) for width in widths]


def tallied(steps: Sequence[TensorStep], number: int, pool: Executor) -> list[Tally]:
    """What the witness leaves of a tensor is little, so the bands take that of many at once."""
    each = pool.map if sum(step.streams["x"].size for step in steps) >= WORTH_THREADS else map
    tallies, waiting = [Tally() for _ in steps], defaultdict[object, list[_Leftover]](list)
    strips = [
        (step, range(start, min(start + width, size)), tally)
        for step, tally in zip(steps, tallies, strict=True)
        for size, width in [(step.streams["x"].size, STRIP if step.carried else WITNESS_STRIP)]
        for start in range(0, size, width)
    ]
    results = each(lambda strip: _strip(strip[0], strip[1], number), strips)
    for (step, _, tally), (counted, left) in zip(strips, results, strict=True):
        tally.add(counted)
        for k in range(0, len(left), STRIP):
            waiting[step.judge, step.schedule].append(_Leftover(step, left[k : k + STRIP], tally))
    batches = [batch for alike in waiting.values() for batch in _batches(alike)]
    for batch, settled in zip(batches, each(partial(_settled, number), batches), strict=True):
        for leftover, counted in zip(batch, settled, strict=True):
            leftover.tally.add(counted)
    return tallies


def _strip(step: TensorStep, columns: range, number: int) -> tuple[Tally, Array]:
    """Its tally, and the columns that are left. A carried band must see them all, and leaves none."""
    streams = step.columns(slice(columns.start, columns.stop)).streams
    states = step.carried[columns.start // STRIP] if step.carried else [np.empty((0, len(columns)))]
    bins, _, events = step.judge.verdicts(Tile(step.schedule, slice(1), streams), states)
    tally = Tally()
    tally.count(bins)
    tally.note(events, number, columns)
    return tally, columns.start + np.flatnonzero(bins == Bin.LEFT.value if tally.left else [])


def _batches(leftovers: list[_Leftover]) -> Iterator[list[_Leftover]]:
    batch, size = [], 0
    for leftover in leftovers:
        batch.append(leftover)
        size += len(leftover.columns)
        if size >= STRIP or leftover is leftovers[-1]:
            yield batch
            batch, size = [], 0


def _settled(number: int, batch: list[_Leftover]) -> list[Tally]:
    judge, schedule, names, _ = batch[0].step
    rows = {name: [v.step.streams[name].take(v.columns, axis=1) for v in batch] for name in names}
    streams = {name: np.hstack(parts, dtype=np.float64) for name, parts in rows.items()}
    states = judge.start(Test.NATIVE, {}, streams["x"].size)
    (bins,), _, events = judge.verdicts(Tile(schedule, slice(1), streams), states)
    columns = np.concatenate([leftover.columns for leftover in batch])
    ends = np.cumsum([len(leftover.columns) for leftover in batch])[:-1]
    tallies = [Tally() for _ in batch]
    amiss = np.split(events, np.searchsorted(events["column"], ends))
    for tally, own_bins, own_events in zip(tallies, np.split(bins, ends), amiss, strict=True):
        tally.count(own_bins)
        tally.note(own_events, number, columns)
    return tallies
