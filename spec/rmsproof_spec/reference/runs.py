"""The two ways of running the reference: on exact numbers, and on intervals that settle digits."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeAlias

import numpy as np

from ..arithmetic import Arithmetic, N
from ..domain import DomainError
from ..rows import OnRow
from ..rules import Round, Rule, advance, begin
from .digits import Digits
from .enclosure import Enclosing, Enclosure, Unbounded

if TYPE_CHECKING:
    from .exact import Expression

GUARD_BITS = (
    128  # so that, short of an exact zero or tie, the first enclosure nearly always decides
)
MOST_BITS = 1 << 16  # beyond these, the precision is not doubled again
STREAM_MEMORY = 256  # rounds of a one-pass stream that are kept, for replaying exactly
SMALL_EXACT = 1024  # bits that an exact number may take, and still be cheap to carry along
_INSTEAD = "take fewer rounds, or ask for digits in place of exact values, as with --digits 30"


class Origin(NamedTuple):
    """All that one coordinate's run starts from."""

    rule: Rule
    settings: Mapping[str, object]
    x: Fraction | list[Fraction]  # a list, for a whole row
    state: Mapping[str, Fraction]  # the slots that are given


class Coordinate(Generic[N]):
    """One coordinate's run, in one arithmetic. Its quantities are x, the step and each slot."""

    def __init__(self, a: Arithmetic[N], origin: Origin) -> None:
        self.a, self.rule, self.t = a, origin.rule, 0
        self.s, state = begin(origin.rule, a, origin.settings, origin.state)
        self.values = {**state, "x": a.number(origin.x), "step": a.number(0)}

    def advance(self, lr: N, g: object) -> None:
        a, x = self.a, self.values["x"]
        at = Round(self.s, self.values, self.t + 1, lr, x, a.number(g))
        step, values = advance(self.rule, a, at)
        values["x"], values["step"] = x - step, step
        self.values, self.t = values, at.t


class WholeRow(Coordinate[N]):
    """One row's run. Its values are those of each element j, under names such as "x j"."""

    def __init__(self, a: Arithmetic[N], origin: Origin) -> None:
        self.a, self.row, self.t = a, Coordinate(OnRow(a), origin), 0
        self.values = self._spread()

    def _spread(self) -> dict[str, N]:
        shape = self.row.values["x"].shape
        arrays = ((name, np.broadcast_to(v, shape)) for name, v in self.row.values.items())
        return {f"{name} {j}": item for name, v in arrays for j, item in enumerate(v)}

    def advance(self, lr: N, g: object) -> None:
        row, elements = self.row, range(len(self.row.values["x"]))
        row.t = self.t  # the values may have been set from outside
        for name in row.values:
            row.values[name] = np.array([self.values[f"{name} {j}"] for j in elements], object)
        row.advance(np.array([lr], object), g)
        self.values, self.t = self._spread(), row.t


def started(a: Arithmetic[N], origin: Origin) -> Coordinate[N]:
    return WholeRow(a, origin) if origin.rule.by_rows else Coordinate(a, origin)


class ExactRun:
    def __init__(self, origins: list[Origin]) -> None:
        self.origins = origins
        self._coordinates: dict[int, Coordinate[Expression]] = {}

    def coordinate(self, i: int) -> "Coordinate[Expression]":
        from .exact import Exact  # SymPy is slow to import, and digits seldom need it

        if i not in self._coordinates:
            self._coordinates[i] = started(Exact(), self.origins[i])
        return self._coordinates[i]

    def advance_one(self, i: int, lr: Fraction, g: object) -> None:
        coordinate = self.coordinate(i)
        place = f"coordinate {i + 1}, round {coordinate.t + 1}"
        try:
            coordinate.advance(coordinate.a.setting(lr), g)
        except OverflowError as error:
            raise DomainError(f"{place}: {error}; {_INSTEAD}") from None
        except ArithmeticError as error:
            raise DomainError(f"{place} is undefined: {error}") from None

    def advance(self, lr: Fraction, gradient: Sequence[object]) -> None:
        for i, g in enumerate(gradient):
            self.advance_one(i, lr, g)

    def row(self, quantity: str) -> "tuple[Expression, ...]":
        return tuple(self.coordinate(i).values[quantity] for i in range(len(self.origins)))


PastRounds: TypeAlias = list[tuple[Fraction, Sequence[object]]]  # each round's η and gradient


class RoundedRun:
    """Runs on intervals. Where one is too wide, it turns to the exact run if that is small, else to
    more bits, and only then to the exact run whatever its size."""

    def __init__(self, exact: ExactRun, digits: int, one_pass: bool) -> None:
        self.exact, self.one_pass, self.t = exact, one_pass, 0
        self.history: PastRounds = []  # of the latest rounds
        self.count = digits
        self._work_in(digits * 10 // 3 + GUARD_BITS)
        self.large: set[int] = set()  # coordinates whose exact run is no longer cheap
        self.in_vain: set[tuple[int, str | None]] = set()  # what more bits did not help with
        self.last: dict[str, list[Decimal]] = {}  # the latest row of each quantity

    def _work_in(self, bits: int) -> None:
        """Run every coordinate afresh at this precision; if that is `Unbounded`, nothing changes."""
        a = Enclosing(bits)
        self.coordinates = [self._replayed(i, a) for i in range(len(self.exact.origins))]
        self.a, self.bits, self.digits = a, bits, Digits(self.count, bits)
        self.rate: tuple[Fraction, Enclosure] | None = None

    def _replayed(self, i: int, a: Enclosing) -> Coordinate[Enclosure]:
        coordinate = started(a, self.exact.origins[i])
        for lr, gradient in self.history:
            coordinate.advance(a.setting(lr), gradient[i])
        return coordinate

    def advance(self, lr: Fraction, gradient: Sequence[object]) -> None:
        if self.one_pass and len(self.history) == STREAM_MEMORY:
            for i in range(len(self.coordinates)):
                self._caught_up(i, SMALL_EXACT)
            self.history.clear()
        self.history.append((lr, gradient))
        if self.rate is None or lr is not self.rate[0]:
            self.rate = lr, self.a.setting(lr)
        self.t, rate = self.t + 1, self.rate[1]
        for i, g in enumerate(gradient):
            try:
                self.coordinates[i].advance(rate, g)
            except Unbounded:
                if self._sharpened(i):
                    return  # all have taken this round again
                self._restart(i)

    def row(self, quantity: str) -> tuple[Decimal, ...]:
        row = []
        for i in range(len(self.coordinates)):
            value = self.digits.of_interval(self.coordinates[i].values[quantity])
            row.append(self._settle(i, quantity) if value is None else value)
        self.last[quantity] = row
        return tuple(row)

    def _caught_up(self, i: int, limit: int | None = None) -> "Coordinate[Expression] | None":
        """The exact run, brought up to date; None if it outgrows `limit`, or has been left behind."""
        from .exact import is_small

        if limit and i in self.large:
            return None
        coordinate = self.exact.coordinate(i)
        behind = self.t - coordinate.t
        if behind > len(self.history):
            return None
        for lr, gradient in self.history[len(self.history) - behind :]:
            self.exact.advance_one(i, lr, gradient[i])
            if limit and not all(is_small(v, limit) for v in coordinate.values.values()):
                self.large.add(i)
                return None
        return coordinate

    def _needed(self, i: int) -> "Coordinate[Expression]":
        if coordinate := self._caught_up(i):
            return coordinate
        raise DomainError(
            f"coordinate {i + 1}, round {self.t} needs earlier gradients again, for more precision "
            "or to tell an exact zero or tie: pass the gradients as a list"
        )

    def _restart(self, i: int) -> None:
        """Go on from the exact state."""
        from .exact import bounds

        exact, coordinate = self._needed(i), self.coordinates[i]
        coordinate.t = exact.t
        coordinate.values = {
            name: self.a.between(*bounds(v, self.bits)) for name, v in exact.values.items()
        }

    def _sharpened(self, i: int, quantity: str | None = None) -> bool:
        """Whether more bits get coordinate i this far, and settle this quantity; then all keep them.

        Intervals widen exponentially under weight decay, and a centred variance may shrink so.
        """
        if (i, quantity) in self.in_vain or self._caught_up(i, SMALL_EXACT):
            return False
        if len(self.history) < self.t:
            return False
        for bits in (2 * self.bits, 8 * self.bits, 32 * self.bits):
            try:
                values = self._replayed(i, Enclosing(bits)).values
                digits = Digits(self.count, bits)
                if quantity is None or digits.of_interval(values[quantity]) is not None:
                    self._work_in(bits)
                    return True
            except Unbounded:
                pass
            if bits > MOST_BITS:
                break
        self.in_vain.add((i, quantity))
        return False

    def _settle(self, i: int, quantity: str) -> Decimal:
        from .exact import as_rational, bounds

        if quantity.partition(" ")[0] == "x" and self.t:
            step = self.coordinates[i].values[f"step{quantity[1:]}"]
            if not (step.lo or step.hi):
                return self.last[quantity][i]
        self._sharpened(i, quantity)
        value = self.digits.of_interval(self.coordinates[i].values[quantity])
        if value is not None:
            return value
        exact, bits = self._needed(i).values[quantity], self.bits
        if (rational := as_rational(exact)) is not None:
            return self.digits.of_rational(rational)
        while value is None:  # ends, as an irrational number is neither zero nor a tie
            value, bits = self.digits.between(*bounds(exact, bits)), 2 * bits
        return value
