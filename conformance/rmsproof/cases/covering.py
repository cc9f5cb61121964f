"""A covering design: a few rows, in which each of many combinations occurs."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

# A level for each of some factors. `None` is the ordinary level, and a factor left out is free.
Goal: TypeAlias = Mapping[str, str | None]

# Levels in a row. With more, one would too often hide a fault of two others, by widening the band or
# by sending the target down a slower path.
MOST = 8


def covering(goals: Iterable[Goal]) -> list[frozenset[str]]:
    """Each goal joins the first row that has room for it. A row is its levels that are not ordinary."""
    rows: list[dict[str, str | None]] = []
    for goal in goals:
        if any(goal.items() <= row.items() for row in rows):
            continue
        if (row := next((row for row in rows if _fits(goal, row)), None)) is None:
            rows.append(dict(goal))
        else:
            row.update(goal)
    return list(dict.fromkeys(frozenset(filter(None, row.values())) for row in rows))


def _fits(goal: Goal, row: Goal) -> bool:
    agrees = all(row.get(factor, level) == level for factor, level in goal.items())
    return agrees and sum(level is not None for level in {**row, **goal}.values()) <= MOST
