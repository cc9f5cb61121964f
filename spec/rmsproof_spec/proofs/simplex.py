"""The search for a certificate's multipliers. It is not trusted: `algebra` checks what it finds."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any, TypeAlias

from sympy import QQ

Vector: TypeAlias = Any  # a hashable mapping to rationals that are not 0, such as a polynomial


def cancelling(vectors: Sequence[Vector], strict: Sequence[bool]) -> dict[int, Any]:
    """Multipliers ≥ 0, not 0 on all strict vectors, with which the vectors sum to 0; or else {}."""
    usable = _cancellable(vectors)
    if not any(strict[i] for i in usable):
        return {}
    by_key: dict[Hashable, dict[int, Any]] = defaultdict(dict)
    for i in usable:
        for key, coefficient in vectors[i].items():
            by_key[key][i] = coefficient
    # Maximize the weight on strict vectors. The cone's tableau has no right-hand side: the
    # optimum is 0 or unbounded, and an unbounded ray is the answer.
    gain = {i: QQ(1) for i in usable if strict[i]}
    rows: dict[int, dict[int, Any]] = {}  # by basic variable
    pending = sorted(by_key.values(), key=len, reverse=True)
    while pending and gain:
        if row := pending.pop():
            _pivot(row, min(row), [*pending, *rows.values(), gain])
            rows[min(row)] = row
    while (entering := min((i for i in gain if gain[i] > 0), default=None)) is not None:
        blocking = [basic for basic, row in rows.items() if row.get(entering, 0) > 0]
        if not blocking:
            ray = {basic: -row[entering] for basic, row in rows.items() if entering in row}
            return {entering: QQ(1), **ray}
        row = rows.pop(min(blocking))  # Bland's rule, which cannot cycle
        _pivot(row, entering, [*rows.values(), gain])
        rows[entering] = row
    return {}


def _cancellable(vectors: Sequence[Vector]) -> list[int]:
    """Leave out each vector with an entry that no other can cancel."""
    signs = [(i, *_entries(vector)) for i, vector in enumerate(vectors)]
    while True:
        above = below = 0
        for _, positive, negative in signs:
            above, below = above | positive, below | negative
        if not (lonely := above ^ below):
            return [i for i, _, _ in signs]
        signs = [row for row in signs if not (row[1] | row[2]) & lonely]


_BITS: dict[Hashable, int] = defaultdict(lambda: 1 << len(_BITS))


@cache
def _entries(vector: Vector) -> tuple[int, int]:
    """Where a vector is positive, and where it is negative, as sets of bits."""
    positive = sum(_BITS[key] for key, c in vector.items() if c > 0)
    return positive, sum(map(_BITS.__getitem__, vector)) - positive


def _pivot(row: dict[int, Any], column: int, others: list[dict[int, Any]]) -> None:
    scale = row[column]
    for i in row:
        row[i] /= scale
    for other in others:
        if factor := other.get(column):
            for i, coefficient in row.items():
                other[i] = other.get(i, 0) - factor * coefficient
                if not other[i]:
                    del other[i]
