"""The reference trajectory: exact, or to any number of correctly rounded digits."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from fractions import Fraction
from itertools import chain, tee
from operator import itemgetter
from typing import Any, TypeAlias, TypeVar

from .. import domain
from ..dialects import DIALECTS, Dialect
from ..domain import DomainError
from ..rules import Domain, Rule
from .runs import ExactRun, Origin, RoundedRun

MAX_DIGITS = 100_000

V = TypeVar("V")
Row: TypeAlias = dict[str, tuple[Any, ...]]  # of each quantity: SymPy's numbers, or decimals
Rounds: TypeAlias = Iterator[tuple[Fraction, Sequence[object]]]


def trajectory(
    algorithm: str,
    x: Iterable[object],
    grads: Iterable[Iterable[object]],
    quantities: tuple[str, ...],
    *,
    lr: object,
    digits: int | None = None,
    analytic: bool = False,
    dialect: str | Dialect = "reference",
    width: int | None = None,
    **settings: object,
) -> Iterator[Row]:
    """The named quantities (x, step, or a slot) before round 1, where the step is 0, and after each.

    A keyword that names a slot, such as `accumulator`, gives its value in each coordinate at the start.
    A rule that goes by rows takes each `width` coordinates as one, and otherwise all of them.
    """
    rule = domain.rule_named(algorithm)
    if isinstance(dialect, str) and dialect not in DIALECTS:
        raise DomainError(f"dialect: expected one of {', '.join(DIALECTS)}, got {dialect!r}")
    dialect = DIALECTS[dialect] if isinstance(dialect, str) else dialect
    convention = dialect.convention(rule)
    given = {name: v for name in rule.state if (v := settings.pop(name, None)) is not None}
    if convention.epsilon == "absent":
        settings, analytic = {**settings, "eps": 0}, True
    exact = domain.exact_settings(rule, settings, analytic)
    dialect.require_defined(rule, exact)
    if digits is not None and not (type(digits) is int and 1 <= digits <= MAX_DIGITS):
        raise DomainError(f"digits: must be a whole number from 1 to {MAX_DIGITS}, got {digits!r}")
    if unknown := set(quantities) - {"x", "step", *rule.slots(exact)}:
        raise DomainError(f"quantities: this run has no {min(unknown)!r}")
    first = domain.vector(x, "x")
    state = {name: _slot(rule, name, values, len(first)) for name, values in given.items()}
    rule = convention.formulas(rule)[0].rule
    rounds = _scheduled(rule, domain.inputs(lr, grads, len(first)))
    if rule.by_rows:
        width = _row_width(width, len(first))
        if state:
            raise DomainError(f"{min(state)}: {rule.name} starts from its own")
        origins = [Origin(rule, exact, row, {}) for row in _split(first, width)]
        rounds = ((rate, _split(gradient, width)) for rate, gradient in rounds)
    elif width is not None:
        raise DomainError(f"width: {rule.name} does not go by rows")
    else:
        origins = [
            Origin(rule, exact, start, {name: row[i] for name, row in state.items()})
            for i, start in enumerate(first)
        ]
    exact_run, one_pass = ExactRun(origins), not isinstance(grads, Sized)
    run = exact_run if digits is None else RoundedRun(exact_run, digits, one_pass)
    return _rows(run, rounds, quantities, width)


def _row_width(width: int | None, dimension: int) -> int:
    if width is not None and not (type(width) is int and width > 0 and dimension % width == 0):
        raise DomainError(
            f"width: must divide the {dimension} coordinates into rows, got {width!r}"
        )
    return width or dimension


def _split(values: Sequence[V], width: int) -> list[list[V]]:
    return [list(values[start : start + width]) for start in range(0, len(values), width)]


def _slot(rule: Rule, name: str, values: object, dimension: int) -> list[Fraction]:
    row = domain.vector(values, name, dimension)
    for i, v in enumerate(row, 1):
        if rule.state[name].nonnegative:
            domain.within(Domain.NONNEGATIVE, v, f"{name}, coordinate {i}")
    return row


def _scheduled(rule: Rule, rounds: Rounds) -> Rounds:
    if "schedule" not in rule.edits:
        return rounds
    for_rates, for_gradients = tee(rounds)
    rates = rule.scheduled(rate for rate, _ in for_rates)
    return ((rate, gradient) for (_, gradient), rate in zip(for_gradients, rates, strict=False))


def _rows(
    run: ExactRun | RoundedRun, rounds: Rounds, quantities: tuple[str, ...], width: int | None
) -> Iterator[Row]:
    def of_each_element(quantity: str) -> tuple[object, ...]:
        columns = [run.row(f"{quantity} {j}") for j in range(width or 0)]
        return tuple(chain.from_iterable(zip(*columns, strict=True)))

    read = of_each_element if width else run.row
    yield {quantity: read(quantity) for quantity in quantities}
    for rate, gradient in rounds:
        run.advance(rate, gradient)
        yield {quantity: read(quantity) for quantity in quantities}


def iterates(
    algorithm: str, x: Iterable[object], grads: Iterable[Iterable[object]], **keywords: Any
) -> Iterator[tuple[Any, ...]]:
    """The iterates x₁, x₂, …, lazily, over any iterable of gradients.

    `lr` is a number or an iterable; `rho`, `eps` and the extensions are keywords too. Numbers may be
    ints, floats, fractions or text, and count as the exact rationals that they are or spell. The
    coordinates come back as exact SymPy numbers or, with `digits=N`, as correctly rounded `Decimal`s.
    `analytic=True` admits ε = 0.
    """
    return map(itemgetter("x"), trajectory(algorithm, x, grads, ("x",), **keywords))
