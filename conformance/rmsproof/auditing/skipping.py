"""The rounds that an optimizer left out whole, as it should when a gradient is not finite."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np

from rmsproof_spec.formats import Array

from .tally import EVENT, Bin, Event, Kind, Tally

GLANCE = 16  # columns that nearly always show that a tensor has moved
MOST = 1 << 18  # updates that are compared at once
NONE = -1  # in place of a column

Streams = Mapping[str, Array]


class Stepped(Protocol):
    """One tensor, over some rounds."""

    @property
    def size(self) -> int: ...
    @property
    def rounds(self) -> int: ...
    def streams(self, rounds: slice, columns: slice) -> Streams: ...


def skipped(
    tensors: Sequence[Stepped], tallies: Sequence[Tally], rounds: range, earlier: int = 0
) -> list[Array]:
    """For each tensor, whether it skipped each of these rounds. Their updates go into its tally.

    A tensor has skipped a round if it did not move, and either its own gradient was not finite, or
    another's was and none moved. `earlier` rounds came before the tensors' own first.
    """
    numbers = np.asarray(rounds)
    present = numbers < np.array([tensor.rounds for tensor in tensors], int)[:, None]
    moved = [_first(_moved, *pair, numbers) for pair in zip(tensors, present, strict=True)]
    still = present & (np.reshape(moved, present.shape) == NONE)
    if not still.any():
        return list(still)
    culprits = np.array(
        [_first(_broken, *pair, numbers) for pair in zip(tensors, still, strict=True)]
    )
    broken = culprits != NONE
    skips = broken | (still & (still == present).all(axis=0) & broken.any(axis=0))
    for tensor, tally, skip, columns in zip(tensors, tallies, skips, culprits, strict=True):
        tally.bins[Bin.SKIPPED] += tensor.size * np.count_nonzero(skip)
        for k in np.flatnonzero(columns != NONE)[:1]:
            t, column = rounds[k], columns[k]
            at = tensor.streams(slice(t, t + 1), slice(column, column + 1))
            values = (float(at[name][0, 0]) for name in ("x", "g", "after"))
            event = Event(t, 0, Kind.NOT_FINITE_INPUT, "x", *values)
            tally.note(np.array([event], EVENT), earlier, np.array([column]))
    return list(skips)


def _moved(streams: Streams) -> Array:
    before, after = streams["x"], streams["after"]
    moved: Array = (before != after) & ((before == before) | (after == after))
    return moved


def _broken(streams: Streams) -> Array:
    return ~np.isfinite(streams["g"])


def _first(
    test: Callable[[Streams], Array], tensor: Stepped, asked: Array, numbers: Array
) -> Array:
    """For each round that is asked for, the first column that meets the test."""
    found, start, width = np.full(len(asked), NONE), 0, GLANCE
    while start < tensor.size and len(at := np.flatnonzero(asked & (found == NONE))):
        span = slice(numbers[at[0]], numbers[at[-1]] + 1)
        with np.errstate(all="ignore"):
            met = test(tensor.streams(span, slice(start, min(start + width, tensor.size))))
        met = met[at - at[0]]
        found[at] = np.where(met.any(axis=1), start + met.argmax(axis=1), NONE)
        start, width = start + width, max(GLANCE, min(16 * width, MOST // (span.stop - span.start)))
    return found
