"""The reference trajectory: exact, or to any number of correctly rounded digits."""

from collections.abc import Iterable, Iterator, Sized
from decimal import Decimal
from fractions import Fraction
from itertools import tee
from typing import Any, Literal

from . import domain
from .arithmetic import Arithmetic, Number
from .dialects import DIALECTS, Dialect
from .domain import DomainError
from .enclosure import enclosure, round_enclosure, round_rational
from .rules import Round, Rule, Settings, advance, begin

MAX_DIGITS = 100_000
GUARD_BITS = (
    128  # so that, short of an exact zero or tie, the first enclosure nearly always decides
)
STREAM_MEMORY = 256  # rounds of a one-pass stream that are kept, for replaying exactly
SMALL_EXACT = 4096  # bits that an exact state may take, and still be carried along such a stream

Quantity = Literal["x", "accumulator", "step"]


class Coordinate:
    """One coordinate's run in one arithmetic."""

    def __init__(
        self, rule: Rule, a: Arithmetic, settings: Settings, x: Fraction, start: Fraction | None
    ) -> None:
        self.rule, self.a = rule, a
        self.settings, self.state = begin(rule, a, settings, start)
        self.x, self.step = a.number(x), a.number(0)

    def advance(self, lr: Fraction, g: Fraction) -> None:
        a = self.a
        at = Round(self.settings, self.state, a.setting(lr), self.x, a.number(g))
        try:
            self.step, self.state = advance(self.rule, a, at)
        except ArithmeticError as error:
            raise DomainError(f"round {at.t} is undefined: {error}") from None
        self.x = self.x - self.step

    def value(self, quantity: Quantity) -> Number:
        return self.state.accumulator if quantity == "accumulator" else getattr(self, quantity)


class RoundedCoordinate:
    """Runs on intervals, and catches up exactly only when an interval cannot settle the digits."""

    def __init__(self, digits: int, memory: int | None, rule: Rule, *start: Any) -> None:
        self.digits, self.memory, self.start = digits, memory, (rule, start)
        self.bits = digits * 10 // 3 + GUARD_BITS
        self.enclosed = Coordinate(rule, enclosure(self.bits), *start)
        self.exact: Coordinate | None = None
        self.unplayed: list[tuple[Fraction, Fraction]] | None = []  # None: too many to keep

    def advance(self, lr: Fraction, g: Fraction) -> None:
        self.enclosed.advance(lr, g)
        if self.unplayed is not None:
            self.unplayed.append((lr, g))
            if len(self.unplayed) == self.memory and not self._catch_up(SMALL_EXACT):
                self.unplayed = None

    def value(self, quantity: Quantity) -> Decimal:
        digits = round_enclosure(self.enclosed.value(quantity), self.digits)
        if digits is not None:
            return digits
        from .exact import as_rational

        if self.unplayed is None or not (exact := self._catch_up()):
            raise DomainError(
                f"round {self.enclosed.state.t} needs earlier gradients again, to tell an exact "
                "zero or tie: pass the gradients as a list"
            )
        rational = as_rational(exact.value(quantity))
        if rational is not None:
            return round_rational(rational, self.digits)
        bits = self.bits
        while digits is None:  # ends, as an irrational number is neither zero nor a tie
            bits *= 2
            digits = round_enclosure(enclosure(bits).of(exact.value(quantity)), self.digits)
        return digits

    def _catch_up(self, limit: int | None = None) -> Coordinate | None:
        """The exact run, brought up to date; None if its numbers outgrow `limit` bits first."""
        from .exact import Exact, size

        rule, start = self.start
        exact = self.exact = self.exact or Coordinate(rule, Exact(), *start)
        for lr, g in self.unplayed or ():
            exact.advance(lr, g)
            if limit and size(exact.x) + size(exact.state.accumulator) > limit:
                return None
        self.unplayed = []
        return exact


def trajectory(
    algorithm: str,
    x: Iterable[Any],
    grads: Iterable[Iterable[Any]],
    quantities: tuple[Quantity, ...],
    *,
    lr: Any,
    digits: int | None = None,
    analytic: bool = False,
    dialect: str | Dialect = "reference",
    accumulator: Iterable[Any] | None = None,
    **settings: Any,
) -> Iterator[dict[Quantity, tuple[Any, ...]]]:
    """The named quantities before round 1 (where the step is 0), and after each round."""
    name = domain.algorithm_named(algorithm)
    if isinstance(dialect, str) and dialect not in DIALECTS:
        raise DomainError(f"dialect: expected one of {', '.join(DIALECTS)}, got {dialect!r}")
    dialect = DIALECTS[dialect] if isinstance(dialect, str) else dialect
    convention = dialect.convention(name)
    if convention is None:
        raise DomainError(f"algorithm: the dialect {dialect.name!r} has no {name}")
    if convention.epsilon == "absent":
        settings, analytic = {**settings, "eps": 0}, True
    exact = domain.exact_settings(name, settings, analytic)
    if not convention.defines(exact):
        raise DomainError(f"the dialect {dialect.name!r} leaves one of these settings undefined")
    if digits is not None and not 1 <= digits <= MAX_DIGITS:
        raise DomainError(f"digits: must be from 1 to {MAX_DIGITS}, got {digits}")
    first = domain.vector(x, "x")
    given = [None] * len(first) if accumulator is None else _accumulator(accumulator, len(first))
    rounds = domain.inputs(lr, grads, len(first))
    rule = convention.formulas(name)[0].rule

    starts = zip(first, given, strict=True)
    if digits is None:
        from .exact import Exact

        runs: list[Any] = [Coordinate(rule, Exact(), exact, *start) for start in starts]
    else:
        memory = None if isinstance(grads, Sized) else STREAM_MEMORY
        runs = [RoundedCoordinate(digits, memory, rule, exact, *start) for start in starts]
    return _rows(rule, runs, rounds, quantities)


def _accumulator(values: Iterable[Any], dimension: int) -> list[Fraction]:
    row = enumerate(domain.vector(values, "accumulator", dimension), 1)
    return [domain.setting("start", v, f"accumulator, coordinate {i}") for i, v in row]


def _rows(
    rule: Rule,
    runs: list[Any],
    rounds: Iterator[tuple[Fraction, list[Fraction]]],
    quantities: tuple[Quantity, ...],
) -> Iterator[dict[Quantity, tuple[Any, ...]]]:
    yield _row(runs, quantities)
    for_rates, for_gradients = tee(rounds)
    rates = rule.schedule(rate for rate, _ in for_rates)
    for (_, gradient), rate in zip(for_gradients, rates, strict=False):
        yield _row(runs, quantities, rate, gradient)


def _row(
    runs: list[Any],
    quantities: tuple[Quantity, ...],
    rate: Fraction | None = None,
    gradient: list[Fraction] | None = None,
) -> dict[Quantity, tuple[Any, ...]]:
    """Advance each coordinate, if there is a gradient, and read it."""
    values = []
    for i, run in enumerate(runs):
        try:
            if gradient:
                run.advance(rate, gradient[i])
            values.append([run.value(quantity) for quantity in quantities])
        except DomainError as error:
            raise DomainError(f"coordinate {i + 1}, {error}") from None
    return dict(zip(quantities, zip(*values, strict=True), strict=True))


def iterates(
    algorithm: str, x: Iterable[Any], grads: Iterable[Iterable[Any]], **keywords: Any
) -> Iterator[tuple[Any, ...]]:
    """The iterates x₁, x₂, …, lazily, over any iterable of gradients.

    `lr` is a number or an iterable; `rho`, `eps` and the extensions are keywords too. Numbers may be
    ints, floats, fractions or text, and count as the exact rationals that they are or spell. The
    coordinates come back as exact SymPy numbers or, with `digits=N`, as correctly rounded `Decimal`s.
    `analytic=True` admits ε = 0.
    """
    return (row["x"] for row in trajectory(algorithm, x, grads, ("x",), **keywords))
