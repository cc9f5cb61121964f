"""The domain of the rules: inputs become exact rationals here, or an error that says where."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, Sized
from decimal import Decimal
from fractions import Fraction
from itertools import repeat
from math import isfinite
from typing import Any, TypeAlias

import numpy as np

from .rules import RULES, Domain, Rule, Settings

MAX_LENGTH = 4000  # of a number's text
MAX_EXPONENT = 20_000  # in size, decimal or binary

Rational: TypeAlias = Fraction | float  # a finite float is a rational as it stands

_DECIMAL = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e(?P<exponent>[+-]?\d+))?|[+-]?\d+/\d+", re.A)
_HEXADECIMAL = re.compile(
    r"(?P<sign>[+-]?)0x(?=\.?[\da-f])(?P<whole>[\da-f]*)\.?(?P<part>[\da-f]*)"
    r"(?:p(?P<exponent>[+-]?\d+))?",
    re.A,
)


class DomainError(ValueError):
    """An input for which the rules are not defined."""


def rational(value: Any, where: str) -> Fraction:
    """The exact value of a number, or of text such as "0.1", "1/3" or "0x1.8p-3"."""
    if isinstance(value, str | Decimal):
        return _spelt(str(value), where)
    try:
        if isinstance(value, bool | np.bool_) or getattr(value, "shape", ()) != ():
            raise TypeError
        if hasattr(value, "denominator"):
            return Fraction(int(value.numerator), int(value.denominator))
        exact = value if hasattr(value, "as_integer_ratio") else value.item()
        return Fraction(*exact.as_integer_ratio())
    except (ValueError, OverflowError, TypeError, AttributeError):
        raise DomainError(f"{where}: expected a finite number, got {value!r:.60}") from None


def _spelt(text: str, where: str) -> Fraction:
    if len(text) > MAX_LENGTH:
        raise DomainError(f"{where}: a number may have at most {MAX_LENGTH} characters")
    plain = text.strip().lower().replace("\N{MINUS SIGN}", "-")
    match = _DECIMAL.fullmatch(plain) or _HEXADECIMAL.fullmatch(plain)
    if not match or re.fullmatch(r".*/0+", plain):
        raise DomainError(
            f"{where}: expected a finite number such as 0.1, 1/3 or 0x1.8p-3, got {text!r:.60}"
        )
    exponent = int(match["exponent"] or 0)
    if abs(exponent) > MAX_EXPONENT:
        raise DomainError(f"{where}: an exponent may be at most {MAX_EXPONENT} in size")
    if match.re is _DECIMAL:
        return Fraction(plain)
    significand = int(match["sign"] + match["whole"] + match["part"], 16)
    return significand * Fraction(2) ** (exponent - 4 * len(match["part"]))


def within(domain: Domain, value: object, where: str) -> Fraction:
    exact = rational(value, where)
    if not domain.holds(exact):
        raise DomainError(f"{where}: {domain.value}, got {value!s:.60}")
    return exact


def nearest_float(value: object, where: str) -> float:
    try:
        return float(rational(value, where))
    except OverflowError:
        raise DomainError(f"{where}: too large for a float64") from None


def rule_named(name: object) -> Rule:
    if (spelt := str(name).strip().lower()) not in (*RULES, *RULES.own):
        raise DomainError(f"algorithm: expected one of {', '.join(RULES)}, got {name!r:.60}")
    return RULES[spelt]


def exact_settings(
    rule: Rule, given: Mapping[str, object], analytic: bool = False
) -> dict[str, Fraction | bool]:
    """Those in use, checked, in the rule's order. η is not among them. `analytic` admits ε = 0."""
    declared = {name: setting for name, setting in rule.settings.items() if name != "lr"}
    for name, setting in declared.items():
        if not setting.optional and given.get(name) is None:
            raise DomainError(f"{name}: {rule.name} needs it")
    for name, value in given.items():
        if name not in declared and value is not None and value is not False:
            raise DomainError(f"{name}: {rule.name} has no such setting")
    values: dict[str, Fraction | bool] = {}
    for name, setting in declared.items():
        if (value := given.get(name)) is None:
            continue
        if setting.is_switch:
            if not isinstance(value, bool | np.bool_):
                raise DomainError(f"{name}: expected true or false, got {value!r:.60}")
            if value:
                values[name] = True
        elif name == "eps" and rational(value, name) == 0:
            if not analytic:
                raise DomainError(
                    "eps: must be positive; 0 is allowed only for analysis (analytic)"
                )
            values[name] = Fraction(0)
        else:
            values[name] = within(setting.domain, value, name)
    return values


def float_settings(rule: Rule, given: Mapping[str, object], analytic: bool = False) -> Settings:
    """The same as floats, which is how an implementation gets them."""
    exact = exact_settings(rule, given, analytic)
    floats = {name: v is True or nearest_float(v, name) for name, v in exact.items()}
    exact_settings(rule, floats, analytic)  # rounding may leave the domain
    return Settings(**floats)


def _is_list(value: Any) -> bool:
    listlike = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | Set)
    return listlike and getattr(value, "ndim", 1) > 0


def _plain_floats(values: Any, dimension: int) -> list[Rational] | None:
    """The usual gradient, which needs no conversion."""
    row = values.tolist() if type(values) is np.ndarray else values
    if type(row) in (list, tuple) and len(row) == dimension:
        for v in row:
            if type(v) is not float or not isfinite(v):
                return None
        return list(row)
    return None


def vector(values: Any, where: str, dimension: int | None = None) -> list[Fraction]:
    if not _is_list(values):
        raise DomainError(f"{where}: expected a list of numbers, got {values!r:.60}")
    row = [rational(v, f"{where}, coordinate {i}") for i, v in enumerate(values, 1)]
    if dimension is None and not row:
        raise DomainError(f"{where}: needs at least one coordinate")
    if dimension is not None and len(row) != dimension:
        raise DomainError(f"{where}: has {len(row)} coordinates, but x has {dimension}")
    return row


def inputs(lr: Any, grads: Any, dimension: int) -> Iterator[tuple[Fraction, Sequence[Rational]]]:
    """Each round's η and gradient, checked as lazily as they arrive."""
    if not _is_list(grads):
        raise DomainError(f"grads: expected a list of rows, got {grads!r:.60}")
    if not _is_list(lr):
        return _paired(repeat(within(Domain.POSITIVE, lr, "lr")), grads, dimension)
    if isinstance(lr, Sized) and isinstance(grads, Sized) and len(lr) != len(grads):
        raise DomainError(f"lr: has {len(lr)} values for {len(grads)} rounds of gradients")
    rates = (within(Domain.POSITIVE, rate, f"lr, round {t}") for t, rate in enumerate(lr, 1))
    return _paired(rates, grads, dimension, len(lr) if isinstance(lr, Sized) else None)


def _paired(
    rates: Iterator[Fraction], grads: Iterable[Any], dimension: int, expected: int | None = None
) -> Iterator[tuple[Fraction, Sequence[Rational]]]:
    t = 0
    for t, row in enumerate(grads, 1):
        rate = next(rates, None)
        if rate is None:
            raise DomainError(f"lr: the schedule ends before round {t}")
        yield rate, _plain_floats(row, dimension) or vector(row, f"grads, round {t}", dimension)
    if expected not in (None, t):
        raise DomainError(f"lr: has {expected} values for {t} rounds of gradients")
