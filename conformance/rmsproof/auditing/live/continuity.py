"""Whether each step begins from the state that the one before it left."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from rmsproof_spec.formats import FORMATS, Array

from ..summary import How

GLIMPSED = 256  # coordinates of each part of the state: comparing all would be one more pass


class Glimpse(NamedTuple):
    """Of one parameter's state."""

    layout: object  # glimpses are of the same coordinates only if this is equal
    present: bool
    steps: int | None  # as the optimizer counts them
    parts: Mapping[str, Array]


def glimpsed(row: Array) -> Array:
    return row[0, :: row.size // GLIMPSED | 1].copy()  # odd, so as not to keep to one column


def change(left: Glimpse, found: Glimpse, others: Iterable[Glimpse]) -> How | None:
    """What happened to the state that was left. `others` is what all parameters were left with."""
    if left.present and not found.present:
        return "lost"
    for slot, old in left.parts.items() if left.layout == found.layout else ():
        if (new := found.parts.get(slot)) is None:
            return "lost"
        if _same(old, new):
            continue
        if not new.any():
            return "lost"
        if any(_same(new, part) for other in others for part in other.parts.values()):
            return "swapped"
        if any(_same(new, fmt.nearest(old.astype(np.float64))) for fmt in FORMATS.values()):
            return "narrowed"
        return "altered"
    return "recounted" if left.steps != found.steps else None


def _same(a: Array, b: Array) -> bool:
    if a.dtype == b.dtype and a.tobytes() == b.tobytes():
        return True
    return np.array_equal(a.astype(np.float64), b.astype(np.float64), equal_nan=True)
