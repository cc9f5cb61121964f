"""The search for a certificate's multipliers. It is not trusted: `algebra` checks what it finds."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from sympy import QQ

Vector = Mapping[Hashable, Any]


def cancelling(vectors: Sequence[Vector], strict: Sequence[bool]) -> dict[int, Any]:
    """Multipliers ≥ 0, not 0 on all strict vectors, with which the vectors sum to 0; or else {}."""
    usable = _cancellable(vectors)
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
    signs = {i: {(key, c > 0) for key, c in v.items()} for i, v in enumerate(vectors)}
    while True:
        present = set().union(*signs.values())
        lonely = {(key, sign) for key, sign in present if (key, not sign) not in present}
        if not lonely:
            return list(signs)
        signs = {i: entries for i, entries in signs.items() if lonely.isdisjoint(entries)}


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
