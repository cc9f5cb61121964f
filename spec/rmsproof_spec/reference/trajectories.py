"""The reference trajectory: exact, or to any number of correctly rounded digits."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from fractions import Fraction
from itertools import tee
from operator import itemgetter
from typing import Any, TypeAlias

from .. import domain
from ..dialects import DIALECTS, Dialect
from ..domain import DomainError, Rational
from ..rules import Domain, Rule
from .runs import ExactRun, Origin, RoundedRun

MAX_DIGITS = 100_000

Row: TypeAlias = dict[str, tuple[Any, ...]]  # of each quantity: SymPy's numbers, or decimals
Rounds: TypeAlias = Iterator[tuple[Fraction, Sequence[Rational]]]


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
    **settings: object,
) -> Iterator[Row]:
    """The named quantities (x, step, or a slot) before round 1, where the step is 0, and after each.

    A keyword that names a slot, such as `accumulator`, gives its value in each coordinate at the start.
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
    exact_run = ExactRun(
        [
            Origin(rule, exact, start, {name: row[i] for name, row in state.items()})
            for i, start in enumerate(first)
        ]
    )
    one_pass = not isinstance(grads, Sized)
    run = exact_run if digits is None else RoundedRun(exact_run, digits, one_pass)
    return _rows(run, _scheduled(rule, domain.inputs(lr, grads, len(first))), quantities)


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


def _rows(run: ExactRun | RoundedRun, rounds: Rounds, quantities: tuple[str, ...]) -> Iterator[Row]:
    yield {quantity: run.row(quantity) for quantity in quantities}
    for rate, gradient in rounds:
        run.advance(rate, gradient)
        yield {quantity: run.row(quantity) for quantity in quantities}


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
