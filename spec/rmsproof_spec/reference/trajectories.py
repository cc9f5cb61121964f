"""The reference trajectory: exact, or to any number of correctly rounded digits."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from fractions import Fraction
from itertools import tee
from operator import itemgetter
from typing import Any

from .. import domain
from ..dialects import DIALECTS, Dialect
from ..domain import DomainError, Rational
from ..rules import Rule, unchanged
from .runs import ExactRun, Quantity, RoundedRun, Row

__all__ = ["MAX_DIGITS", "Quantity", "iterates", "trajectory"]

MAX_DIGITS = 100_000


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
) -> Iterator[Row]:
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
    if digits is not None and not (type(digits) is int and 1 <= digits <= MAX_DIGITS):
        raise DomainError(f"digits: must be a whole number from 1 to {MAX_DIGITS}, got {digits!r}")
    first = domain.vector(x, "x")
    given = [None] * len(first) if accumulator is None else _accumulator(accumulator, len(first))
    rounds = domain.inputs(lr, grads, len(first))
    formula = convention.formulas(name)[0]
    run = ExactRun(formula, exact, list(zip(first, given, strict=True)), quantities)
    one_pass, rounds = not isinstance(grads, Sized), _scheduled(formula.rule, rounds)
    return _rows(run if digits is None else RoundedRun(run, digits, one_pass), rounds)


def _accumulator(values: Iterable[Any], dimension: int) -> list[Fraction]:
    row = enumerate(domain.vector(values, "accumulator", dimension), 1)
    return [domain.setting("start", v, f"accumulator, coordinate {i}") for i, v in row]


Rounds = Iterator[tuple[Fraction, Sequence[Rational]]]


def _scheduled(rule: Rule, rounds: Rounds) -> Rounds:
    if rule.schedule is unchanged:
        return rounds
    for_rates, for_gradients = tee(rounds)
    rates = rule.schedule(rate for rate, _ in for_rates)
    return ((rate, gradient) for (_, gradient), rate in zip(for_gradients, rates, strict=False))


def _rows(run: ExactRun | RoundedRun, rounds: Rounds) -> Iterator[Row]:
    yield run.row()
    for rate, gradient in rounds:
        run.advance(rate, gradient)
        yield run.row()


def iterates(
    algorithm: str, x: Iterable[Any], grads: Iterable[Iterable[Any]], **keywords: Any
) -> Iterator[tuple[Any, ...]]:
    """The iterates x₁, x₂, …, lazily, over any iterable of gradients.

    `lr` is a number or an iterable; `rho`, `eps` and the extensions are keywords too. Numbers may be
    ints, floats, fractions or text, and count as the exact rationals that they are or spell. The
    coordinates come back as exact SymPy numbers or, with `digits=N`, as correctly rounded `Decimal`s.
    `analytic=True` admits ε = 0.
    """
    return map(itemgetter("x"), trajectory(algorithm, x, grads, ("x",), **keywords))
