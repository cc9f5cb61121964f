"""The two ways of running the reference: on exact numbers, and on intervals that settle digits."""

from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal, TypeAlias

from ..arithmetic import Number
from ..deviations import Formula
from ..domain import DomainError, Rational
from ..rules import Round, Rule, Settings, advance, begin
from .digits import Digits
from .enclosure import PARTS, Enclosure, Ends, Unbounded

GUARD_BITS = (
    128  # so that, short of an exact zero or tie, the first enclosure nearly always decides
)
STREAM_MEMORY = 256  # rounds of a one-pass stream that are kept, for replaying exactly
SMALL_EXACT = 1024  # bits that an exact number may take, and still be cheap to carry along

Quantity = Literal["x", "accumulator", "step"]
Row: TypeAlias = dict[Quantity, tuple[Any, ...]]
Start: TypeAlias = tuple[Fraction, Fraction | None]  # x, and the accumulator if it is given


class Coordinate:
    """One coordinate's exact run."""

    def __init__(self, rule: Rule, settings: Settings, start: Start, position: int) -> None:
        from .exact import Exact

        self.rule, self.a, self.position = rule, Exact(), position
        self.settings, self.state = begin(rule, self.a, settings, start[1])
        self.x, self.step = self.a.number(start[0]), self.a.number(0)

    def advance(self, lr: Fraction, g: Rational) -> None:
        a = self.a
        at = Round(self.settings, self.state, a.setting(lr), self.x, a.number(g))
        try:
            self.step, self.state = advance(self.rule, a, at)
        except ArithmeticError as error:
            place = f"coordinate {self.position + 1}, round {at.t}"
            raise DomainError(f"{place} is undefined: {error}") from None
        self.x = self.x - self.step

    def value(self, part: str) -> Number:
        return getattr(self if part in ("x", "step") else self.state, part)


class ExactRun:
    def __init__(
        self,
        formula: Formula,
        settings: Settings,
        starts: list[Start],
        quantities: tuple[Quantity, ...],
    ) -> None:
        self.formula, self.settings, self.starts = formula, settings, starts
        self.quantities, self._rule = quantities, formula.rule
        self._coordinates: dict[int, Coordinate] = {}

    def coordinate(self, i: int) -> Coordinate:
        if i not in self._coordinates:
            self._coordinates[i] = Coordinate(self._rule, self.settings, self.starts[i], i)
        return self._coordinates[i]

    def advance(self, lr: Fraction, gradient: Sequence[Rational]) -> None:
        for i, g in enumerate(gradient):
            self.coordinate(i).advance(lr, g)

    def row(self) -> Row:
        coordinates = [self.coordinate(i) for i in range(len(self.starts))]
        return {q: tuple(c.value(q) for c in coordinates) for q in self.quantities}


class RoundedRun:
    """Runs on intervals. Where one cannot settle the digits, it turns to the exact run if that is
    small, else to more bits, and only then to the exact run whatever its size."""

    def __init__(self, exact: ExactRun, digits: int, one_pass: bool) -> None:
        self.exact, self.one_pass, self.t = exact, one_pass, 0
        self.bits = digits * 10 // 3 + GUARD_BITS
        self.digits, self.enclosure = Digits(digits, self.bits), self._enclosure(self.bits)
        self.states = [self.enclosure.start(*start) for start in exact.starts]
        self.history: list[tuple[Fraction, Sequence[Rational]]] = []  # of the latest rounds
        self.large: set[int] = set()  # coordinates whose exact run is no longer cheap
        self.settled: set[int] = set()  # those that have needed it all the same
        self.rate: Fraction | None = None
        self.rate_ends: Ends = ()
        self.last: Row = {}
        self.positions = {q: 2 * PARTS.index(q) for q in exact.quantities}

    def _enclosure(self, bits: int) -> Enclosure:
        return Enclosure(self.exact.formula, self.exact.settings, bits)

    def advance(self, lr: Fraction, gradient: Sequence[Rational]) -> None:
        if self.one_pass and len(self.history) == STREAM_MEMORY:
            for i in range(len(self.states)):
                self._caught_up(i, SMALL_EXACT)
            self.history.clear()
        self.history.append((lr, gradient))
        if lr is not self.rate:
            self.rate, self.rate_ends = lr, self.enclosure.enclose(lr)
        states, following, rate, taken = self.states, self.enclosure.advance, self.rate_ends, self.t
        self.t += 1
        for i, g in enumerate(gradient):
            try:
                states[i] = following(states[i], rate, taken, g)
            except Unbounded:
                self._restart(i, self._needed(i))

    def row(self) -> Row:
        row, read = {}, self.digits.of_interval
        for quantity, k in self.positions.items():
            values = [read(state[k], state[k + 1]) for state in self.states]
            for i, value in enumerate(values):
                if value is None:
                    still = quantity == "x" and self.t and not any(self.states[i][2:4])  # no step
                    values[i] = self.last["x"][i] if still else self._settle(i, quantity)
            row[quantity] = tuple(values)
        self.last = row
        return row

    def _caught_up(self, i: int, limit: int | None = None) -> Coordinate | None:
        """The exact run, brought up to date; None if it outgrows `limit`, or has been left behind."""
        from .exact import is_small

        if limit and i in self.large:
            return None
        coordinate = self.exact.coordinate(i)
        behind = self.t - coordinate.state.t
        if behind > len(self.history):
            return None
        for lr, gradient in self.history[len(self.history) - behind :]:
            coordinate.advance(lr, gradient[i])
            if limit and not all(is_small(coordinate.value(part), limit) for part in PARTS):
                self.large.add(i)
                return None
        return coordinate

    def _needed(self, i: int) -> Coordinate:
        if coordinate := self._caught_up(i):
            if i in self.large:
                self.settled.add(i)
            return coordinate
        raise DomainError(
            f"coordinate {i + 1}, round {self.t} needs earlier gradients again, for more precision "
            "or to tell an exact zero or tie: pass the gradients as a list"
        )

    def _restart(self, i: int, coordinate: Coordinate) -> None:
        """Go on from the exact state."""
        from .exact import bounds

        ends: list[Any] = []
        for part in PARTS:
            lo, hi = bounds(coordinate.value(part), self.bits)
            lo = max(lo, Fraction(0)) if part == "accumulator" else lo
            ends += self.enclosure.enclose(lo)[0], self.enclosure.enclose(hi)[1]
        self.states[i] = tuple(ends)

    def _replayed(self, i: int, enclosure: Enclosure) -> Ends:
        state = enclosure.start(*self.exact.starts[i])
        for taken, (lr, gradient) in enumerate(self.history):
            state = enclosure.advance(state, enclosure.enclose(lr), taken, gradient[i])
        return state

    def _with_more_bits(self, i: int, quantity: Quantity) -> Decimal | None:
        """Intervals widen, exponentially under weight decay. If more bits help, all keep them."""
        k = self.positions[quantity]
        for bits in (2 * self.bits, 8 * self.bits) if len(self.history) == self.t else ():
            finer, digits = self._enclosure(bits), Digits(self.digits.count, bits)
            try:
                if (value := digits.of_interval(*self._replayed(i, finer)[k : k + 2])) is not None:
                    self.states = [self._replayed(j, finer) for j in range(len(self.states))]
                    self.bits, self.enclosure, self.digits, self.rate = bits, finer, digits, None
                    return value
            except Unbounded:
                continue
        return None

    def _settle(self, i: int, quantity: Quantity) -> Decimal:
        from .exact import as_rational, bounds

        k = self.positions[quantity]
        value = self.digits.of_interval(*self.states[i][k : k + 2])  # another may have added bits
        if value is None and i not in self.settled and not self._caught_up(i, SMALL_EXACT):
            value = self._with_more_bits(i, quantity)
        if value is not None:
            return value
        exact, bits = self._needed(i).value(quantity), self.bits
        if (rational := as_rational(exact)) is not None:
            return self.digits.of_rational(rational)
        while value is None:  # ends, as an irrational number is neither zero nor a tie
            value, bits = self.digits.between(*bounds(exact, bits)), 2 * bits
        return value
