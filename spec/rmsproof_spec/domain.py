"""The domain of the rules: inputs become exact rationals here, or an error that says where."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set, Sized
from decimal import Decimal
from fractions import Fraction
from itertools import repeat
from math import isfinite
from typing import Any, TypeAlias

import numpy as np

from .rules import ALGORITHMS, OPTIONS, Algorithm, Settings

MAX_LENGTH = 4000  # of a number's text
MAX_EXPONENT = 20_000  # in size, decimal or binary

Rational: TypeAlias = Fraction | float  # a finite float is a rational as it stands

_DECIMAL = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e(?P<exponent>[+-]?\d+))?|[+-]?\d+/\d+", re.A)
_HEXADECIMAL = re.compile(
    r"(?P<sign>[+-]?)0x(?=\.?[\da-f])(?P<whole>[\da-f]*)\.?(?P<part>[\da-f]*)"
    r"(?:p(?P<exponent>[+-]?\d+))?",
    re.A,
)

_POSITIVE = (lambda v: v > 0, "must be positive")
_NONNEGATIVE = (lambda v: v >= 0, "must not be negative")
_FRACTION = (lambda v: 0 <= v < 1, "must be at least 0 and less than 1")
RANGES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "lr": _POSITIVE,
    "eps": _POSITIVE,
    "rho": _FRACTION,
    "momentum": _FRACTION,
    "start": _NONNEGATIVE,
    "weight_decay": _NONNEGATIVE,
    "lr_decay": _NONNEGATIVE,
}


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


def setting(name: str, value: Any, where: str | None = None) -> Fraction:
    holds, requirement = RANGES[name]
    exact = rational(value, where or name)
    if not holds(exact):
        raise DomainError(f"{where or name}: {requirement}, got {value!s:.60}")
    return exact


def algorithm_named(name: Any) -> Algorithm:
    for algorithm in ALGORITHMS:
        if str(name).strip().lower() == algorithm:
            return algorithm
    raise DomainError(f"algorithm: expected rmsprop or adagrad, got {name!r:.60}")


def exact_settings(algorithm: Algorithm, given: Mapping[str, Any], analytic: bool) -> Settings:
    """Check and convert settings. `analytic` admits ε = 0."""
    needed = ("eps", "rho") if algorithm == "rmsprop" else ("eps",)
    for name in needed:
        if given.get(name) is None:
            raise DomainError(f"{name}: {algorithm} needs it")
    values: dict[str, Any] = {}
    for name, value in given.items():
        if value is None or (value is False and name not in RANGES):
            continue
        if name not in (*needed, *OPTIONS[algorithm]):
            raise DomainError(f"{name}: {algorithm} has no such setting")
        if name not in RANGES:
            if not isinstance(value, bool | np.bool_):
                raise DomainError(f"{name}: expected true or false, got {value!r:.60}")
            values[name] = bool(value)
        elif name == "eps" and rational(value, name) == 0:
            if not analytic:
                raise DomainError(
                    "eps: must be positive; 0 is allowed only for analysis (analytic)"
                )
            values[name] = Fraction(0)
        else:
            values[name] = setting(name, value)
    return Settings(**values)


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
        return _paired(repeat(setting("lr", lr)), grads, dimension)
    if isinstance(lr, Sized) and isinstance(grads, Sized) and len(lr) != len(grads):
        raise DomainError(f"lr: has {len(lr)} values for {len(grads)} rounds of gradients")
    rates = (setting("lr", rate, f"lr, round {t}") for t, rate in enumerate(lr, 1))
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
