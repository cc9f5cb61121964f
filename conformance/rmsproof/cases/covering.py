"""A covering design: a few rows, in which each of many combinations occurs."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

# A level for each of some factors. `None` is the ordinary level, and a factor left out is free.
Goal: TypeAlias = Mapping[str, str | None]


def covering(goals: Iterable[Goal]) -> list[frozenset[str]]:
    """Each goal joins the first row that it agrees with. A row is its levels that are not ordinary."""
    rows: list[dict[str, str | None]] = []
    for goal in goals:
        if any(goal.items() <= row.items() for row in rows):
            continue
        agreeing = (row for row in rows if all(row.get(f, v) == v for f, v in goal.items()))
        if (row := next(agreeing, None)) is None:
            rows.append(dict(goal))
        else:
            row.update(goal)
    return list(dict.fromkeys(frozenset(filter(None, row.values())) for row in rows))
