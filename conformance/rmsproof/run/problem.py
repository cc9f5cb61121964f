"""The input of `rmsproof run`, and its reference trajectory."""

from pathlib import Path
from typing import Any, Literal, TypeAlias

from msgspec import defstruct
from msgspec.structs import asdict

import rmsproof_spec
from rmsproof_spec.dialects import Dialect
from rmsproof_spec.reference.trajectories import Row
from rmsproof_spec.rules import RULES, SETTINGS

from ..errors import UsageError
from ..io.files import read_json

MAX_BYTES = 16 * 2**20
MAX_EXACT_ROUNDS = 250  # the answer grows as the cube of their number
QUANTITIES: tuple[str, ...] = ("accumulator", "step", "x")

# Numbers stay text, and so exact. What is no number or no row is left for the domain to name.
Entry: TypeAlias = str | bool | None
EntryList: TypeAlias = list[Entry] | Entry


Problem: TypeAlias = dict[str, Any]  # the arguments of `trajectory`

_FIELDS: list[Any] = [
    ("version", Literal[1], 1),
    ("algorithm", Literal[tuple(RULES)]),
    ("x", EntryList),
    ("grads", list[EntryList]),
    ("lr", EntryList),
    ("accumulator", EntryList, None),
    ("width", int | None, None),
    *((n, bool if s.is_switch else Entry, None) for n, s in SETTINGS.items() if n != "lr"),
]
_ProblemFile = defstruct("Problem", _FIELDS, kw_only=True)


def read_problem(path: Path) -> Problem:
    problem = asdict(read_json(path, _ProblemFile, MAX_BYTES))
    return {name: v for name, v in problem.items() if name != "version"}


def solve(problem: Problem, dialect: Dialect, digits: int | None, analytic: bool) -> list[Row]:
    """The state at the start, and after each round."""
    if digits is None and len(problem["grads"]) > MAX_EXACT_ROUNDS:
        raise UsageError(
            f"exact values are given for at most {MAX_EXACT_ROUNDS} rounds; add --digits 30"
        )
    how: dict[str, Any] = {"dialect": dialect, "digits": digits, "analytic": analytic}
    return list(rmsproof_spec.trajectory(quantities=QUANTITIES, **problem, **how))
