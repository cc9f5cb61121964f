"""Judging a recorded run, tile by tile and on all cores, in memory that does not grow with it."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
from msgspec import Struct

from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import Array, Format
from rmsproof_spec.rules import Settings, unchanged

from ..errors import UsageError
from .codes import Kind
from .kernel import TILE, Tile, kernel_for
from .plan import Plan
from .settings import relevant
from .tally import Tally
from .workers import WORTH_A_THREAD, Task, cores, share_out

COLUMNS = 12_000  # of a tile, if there are rounds enough: their state fits a core's own cache
PAGE = 4096  # rounds whose learning rates are prepared at once


class Recording(Struct, frozen=True):
    """One tensor's run. The arrays may be mapped files, in any layout."""

    name: str
    x: Array  # (T+1, *shape)
    grads: Array  # (T, *shape)
    lr: Array  # (T,)
    settings: Settings
    format: Format
    accumulator: Array | None = None  # (1, *shape)

    @property
    def size(self) -> int:
        return math.prod(self.x.shape[1:])


def part_of(values: Array, rounds: slice, columns: slice | Array, dtype: Any) -> Array:
    """Part of an array as (rounds, coordinates) with contiguous rows, copying no more than that."""
    shape = values.shape[1:]
    if len(shape) < 2 or values[0].flags.c_contiguous:
        part = values[rounds].reshape(-1, math.prod(shape))[:, columns]
    else:
        flat = np.arange(columns.start, columns.stop) if isinstance(columns, slice) else columns
        index: tuple[Any, ...] = (rounds, *np.unravel_index(flat, shape))
        part = values[index]
    ready = part.dtype == dtype and part.strides[1] == part.itemsize
    return part if ready else np.ascontiguousarray(part, dtype)


class _Job:
    """One recording under one formula."""

    def __init__(self, recording: Recording, formula: Formula, rounds: int) -> None:
        r = self.recording = recording
        plan = Plan(relevant(formula, r.settings.options()), r.format, tuple(r.settings.given()))
        widest = max(r.x.itemsize, r.grads.itemsize, r.format.dtype.itemsize)
        stream = np.dtype(np.float64 if widest > 4 else np.float32)
        stream = r.x.dtype if r.x.dtype.name == r.grads.dtype.name == "bfloat16" else stream
        self.kernel, self.rounds = kernel_for(plan, stream), min(rounds, len(r.grads))
        self.fixed = self.kernel.fixed(r.settings)
        self.initial = self.kernel.initial(self.fixed)
        self.lr, schedule = r.lr, formula.rule.schedule
        if schedule is not unchanged:
            self.lr = np.fromiter(islice(schedule(r.lr), len(r.lr)), float)
        self.page = lru_cache(16)(self._page)
        self.tally = Tally()

    def _page(self, first: int) -> Array:
        return self.kernel.schedule(np.asarray(self.lr[first : first + PAGE], np.float64), first)

    def strips(self) -> Iterator[slice]:
        size = self.recording.size if self.rounds else 0
        width = max(COLUMNS, TILE // 2 // max(self.rounds, 1))
        if size * self.rounds >= 2 * WORTH_A_THREAD:  # worth sharing out
            width = min(width, max(64, -(-size // cores())))
        width += -width % 8
        return (slice(start, min(start + width, size)) for start in range(0, size, width))

    def run(self, columns: slice) -> Task:
        """Judge these columns, and say how many updates each tile held."""
        r, kernel, width = self.recording, self.kernel, columns.stop - columns.start
        state, tally = np.empty((len(self.initial), width), self.initial.dtype), Tally()
        state[:] = self.initial
        if r.accumulator is not None:
            start = part_of(r.accumulator, slice(1), columns, np.float64)
            if not (np.isfinite(start) & (start >= 0)).all():
                raise UsageError(f"{r.name}: the accumulator must be finite, and not negative")
            state[[c.field == "accumulator" for c in kernel.program.carried]] = start
        height = min(PAGE, 1 << (TILE // width).bit_length() - 1)
        for t in range(0, self.rounds, height):
            stop, row = min(t + height, self.rounds), t % PAGE
            x = part_of(r.x, slice(t, stop + 1), columns, kernel.stream)
            g = part_of(r.grads, slice(t, stop), columns, kernel.stream)
            schedule = self.page(t - row)[row : row + stop - t]
            streams = (x[:-1], x[1:], g)
            Tile(kernel, streams, state, tally).run(self.fixed, schedule, (t, columns.start))
            yield g.size
            if Kind.UNUSABLE in tally.first:
                break  # the caller starts again, and stops short of that round
        self.tally.add(tally)


def tallied(
    recordings: Sequence[Recording], formula: Formula, rounds: int, done: Callable[[int], None]
) -> list[Tally]:
    """The first `rounds` of each recording. `done` hears how many updates were just judged."""
    jobs = [_Job(recording, formula, rounds) for recording in recordings]
    tasks = (job.run(columns) for job in jobs for columns in job.strips())
    share_out([tasks], sum(job.rounds * job.recording.size for job in jobs), done)
    return [job.tally for job in jobs]
