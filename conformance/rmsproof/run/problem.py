"""The input of `rmsproof run`, and its reference trajectory."""

from pathlib import Path
from typing import Any, Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import asdict

import rmsproof_spec
from rmsproof_spec.dialects import Dialect
from rmsproof_spec.reference.trajectories import Quantity
from rmsproof_spec.rules import Algorithm

from ..io.files import read_json

MAX_BYTES = 16 * 2**20
QUANTITIES: tuple[Quantity, ...] = ("accumulator", "step", "x")

# Numbers stay text, and so exact. What is no number or no row is left for the domain to name.
Entry: TypeAlias = str | bool | None
Row: TypeAlias = list[Entry] | Entry


class Problem(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    algorithm: Algorithm
    x: Row
    grads: list[Row]
    lr: Row
    rho: Entry = None
    eps: Entry = None
    accumulator: Row = None
    start: Entry = None
    momentum: Entry = None
    weight_decay: Entry = None
    lr_decay: Entry = None
    centered: bool = False
    maximize: bool = False

    def solve(
        self, dialect: Dialect, digits: int | None, analytic: bool
    ) -> list[dict[Quantity, tuple[Any, ...]]]:
        """The state at the start, and after each round."""
        inputs = asdict(self)
        del inputs["version"]
        how: dict[str, Any] = {"dialect": dialect, "digits": digits, "analytic": analytic}
        return list(rmsproof_spec.trajectory(quantities=QUANTITIES, **inputs, **how))


def read_problem(path: Path) -> Problem:
    return read_json(path, Problem, MAX_BYTES)
