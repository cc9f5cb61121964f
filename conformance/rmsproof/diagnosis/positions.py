"""Whether the same inputs give different results in different places, and in which."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
from msgspec import Struct

from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import Array

from ..model.outcome import Outcome
from .specimens import Specimen

WIDTHS = tuple(2**n for n in range(1, 18))
LEAST_VECTOR = 3  # in shorter tensors, a fault that mixes the coordinates hardly shows


class Region(Struct, frozen=True):
    words: str
    holds: Callable[[Array, int], Array]  # from positions, counted from 0, and the length
    whole: bool = False  # it is made of whole tensors

    def of(self, length: int) -> Array:
        return np.broadcast_to(self.holds(np.arange(length), length), length)


def inconsistent(outcomes: list[Outcome]) -> bool:
    """Whether some coordinate's first step differs grossly from that of its copy elsewhere."""
    first: dict[object, tuple[Array, Array]] = {}
    for outcome in outcomes:
        part, seen = outcome.trial.parts[0], outcome.sightings[0]
        case, x = part.case, seen.observation.x
        copy_of = np.zeros(x.shape[1], int)
        copy_of[seen.column] = part.index
        key = (case.grads.tobytes(), case.x.tobytes(), case.lr.tobytes(), case.settings, case.width)
        known, original = first.setdefault(key, (copy_of, x))
        shared = copy_of <= known.max()
        ours, theirs = x[:, shared], original[:, copy_of[shared]]
        with np.errstate(all="ignore"):
            scale = np.maximum.accumulate(np.fmax(abs(ours), abs(theirs)))
            rounding = 16 * np.arange(len(x))[:, None] * case.format.ulp(scale)
            if ((abs(ours - theirs) > rounding) | (np.isnan(ours) != np.isnan(theirs))).any():
                return True
    return False


def affected(specimens: list[Specimen], formula: Formula) -> Region | None:
    """The smallest regular region that holds every wrong position, if most of it is wrong."""
    flat = [s for s in specimens if s.is_flat and s.seen.case.grads.size]
    spoilt = [s for s in flat if s.refutes(formula)]
    if not spoilt:
        return None
    # Of tensors of one length: how many there are, and how many of them are wrong at each position.
    count = Counter(s.length for s in flat)
    wrong = {n: np.zeros(n) for n in count}
    for specimen in spoilt:
        wrong[specimen.length] += specimen.wrong_positions(formula)

    def share_wrong(region: Region) -> float:
        if any(wrong[n][~region.of(n)].any() for n in sorted(count)):
            return 0
        inside = {n: region.of(n) for n in count}
        return float(
            np.mean([wrong[n][at].mean() / count[n] for n, at in inside.items() if at.any()])
        )

    # Only a like tensor or a copy that is right shows that it is the place that matters.
    regions = list(_by_length(spoilt, [s for s in flat if s not in spoilt]))
    if any(_copies_disagree(s, formula) for s in spoilt):
        regions = [*_by_position({n: w > 0 for n, w in wrong.items() if w.any()}), *regions]
    shares = {region: share_wrong(region) for region in regions}
    least = max(0.5, share_wrong(Region("everywhere", lambda i, n: i >= 0)))
    best = max(regions, key=shares.__getitem__, default=None)
    return best if best and shares[best] > least else None


def _copies_disagree(specimen: Specimen, formula: Formula) -> bool:
    wrong = specimen.wrong_positions(formula)
    return bool((wrong != wrong[specimen.part.index]).any())


def from_length(spoilt: list[Specimen], right: list[Specimen]) -> Region | None:
    """The tensors from the shortest wrong one up, if a like one that is shorter is right."""
    shortest = min(s.length for s in spoilt)
    below = max((n for n in _like_lengths(spoilt, right) if n < shortest), default=0)
    if below < LEAST_VECTOR:
        return None
    words = f"tensors of {shortest:,} elements or more (one of {below:,} is right)"
    return Region(words, lambda i, n: np.asarray(n >= shortest), whole=True)


def _by_length(spoilt: list[Specimen], right: list[Specimen]) -> Iterator[Region]:
    yield from filter(None, [from_length(spoilt, right)])
    longest = max(s.length for s in spoilt)
    if any(n > longest for n in _like_lengths(spoilt, right)):
        words = f"tensors of {longest:,} elements or fewer"
        yield Region(words, lambda i, n: np.asarray(n <= longest), whole=True)


def _like_lengths(spoilt: list[Specimen], right: list[Specimen]) -> set[int]:
    families = {s.result.family for s in spoilt}
    return {s.length for s in right if s.result.family in families}


def _by_position(spoilt: dict[int, Array]) -> Iterator[Region]:
    yield Region("the first position", lambda i, n: i == 0)
    yield Region("the last position", lambda i, n: i == n - 1)
    yield Region("all but the first position", lambda i, n: i > 0)
    for width in WIDTHS:
        yield from _by_width(width, int(spoilt[min(spoilt)].argmax()) % width)
    earliest = min(int(wrong.argmax()) for wrong in spoilt.values())
    yield Region(f"the positions past the first {earliest:,}", lambda i, n: i >= earliest)


def _by_width(w: int, lane: int) -> Iterator[Region]:
    yield Region(f"the positions past the first {w:,}", lambda i, n: i >= w)
    if w <= 1024:
        yield Region(f"the tail after the last whole block of {w}", lambda i, n: i >= n - n % w)
        yield Region(f"the whole blocks of {w}, and not the tail", lambda i, n: i < n - n % w)
        yield Region(f"position {lane + 1} of each block of {w}", lambda i, n: i % w == lane)
