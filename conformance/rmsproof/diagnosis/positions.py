"""Whether the same inputs give different results in different places, and in which."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import Array

from ..model.outcome import Outcome

Region: TypeAlias = Callable[[Array, int], Array]  # from positions, counted from 0, and the length
WIDTHS = tuple(2**n for n in range(1, 18))


def inconsistent(outcomes: list[Outcome]) -> bool:
    """Whether some coordinate's first step differs grossly from that of its copy elsewhere."""
    first: dict[object, tuple[Array, Array]] = {}
    for outcome in outcomes:
        part, seen = outcome.trial.parts[0], outcome.sightings[0]
        case, x = part.case, seen.observation.x
        copy_of = np.zeros(x.shape[1], int)
        copy_of[seen.column] = part.index
        key = (case.grads.tobytes(), case.x.tobytes(), case.lr.tobytes(), case.settings)
        known, original = first.setdefault(key, (copy_of, x))
        shared = copy_of <= known.max()
        ours, theirs = x[:, shared], original[:, copy_of[shared]]
        with np.errstate(all="ignore"):
            scale = np.maximum.accumulate(np.fmax(abs(ours), abs(theirs)))
            rounding = 16 * np.arange(len(x))[:, None] * case.format.ulp(scale)
            if ((abs(ours - theirs) > rounding) | (np.isnan(ours) != np.isnan(theirs))).any():
                return True
    return False


def affected(outcomes: list[Outcome], formula: Formula) -> str | None:
    """The smallest regular region that holds every wrong position, if most of it is wrong."""
    wrong_at: dict[int, Any] = {}  # by length
    for outcome in outcomes:
        seen = outcome.sightings[0]
        wrong: Any = seen.observation.held_to(formula).wrong[:, seen.column].any(axis=0)
        wrong_at[len(wrong)] = wrong_at.get(len(wrong), False) | wrong
    spoilt = {length: wrong for length, wrong in wrong_at.items() if wrong.any()}

    def share_wrong(region: Region) -> float:
        inside = {n: np.broadcast_to(region(np.arange(n), n), n) for n in wrong_at}
        if any((wrong & ~inside[n]).any() for n, wrong in spoilt.items()):
            return 0
        return float(np.mean([wrong_at[n][at].mean() for n, at in inside.items() if at.any()]))

    shares = {words: share_wrong(region) for words, region in _regions(spoilt)} if spoilt else {}
    best = max(shares, key=shares.__getitem__, default=None)
    return (
        best
        if best and shares[best] > 0.5 and shares[best] > share_wrong(lambda i, n: i >= 0)
        else None
    )


def _regions(spoilt: dict[int, Array]) -> Iterator[tuple[str, Region]]:
    yield "the first position", lambda i, n: i == 0
    yield "the last position", lambda i, n: i == n - 1
    yield "all but the first position", lambda i, n: i > 0
    for width in WIDTHS:
        yield from _by_width(width, int(spoilt[min(spoilt)].argmax()) % width)
    earliest = min(int(wrong.argmax()) for wrong in spoilt.values())
    yield f"the positions past the first {earliest:,}", lambda i, n: i >= earliest
    shortest, longest = min(spoilt), max(spoilt)
    yield f"tensors of {shortest:,} elements or more", lambda i, n: np.asarray(n >= shortest)
    yield f"tensors of {longest:,} elements or fewer", lambda i, n: np.asarray(n <= longest)


def _by_width(w: int, lane: int) -> Iterator[tuple[str, Region]]:
    yield f"the positions past the first {w:,}", lambda i, n: i >= w
    if w <= 1024:
        yield f"the tail after the last whole block of {w}", lambda i, n: i >= n - n % w
        yield f"the whole blocks of {w}, and not the tail", lambda i, n: i < n - n % w
        yield f"position {lane + 1} of each block of {w}", lambda i, n: i % w == lane
