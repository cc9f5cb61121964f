"""Generated.v: the rules and the model's constants in Coq, from running the code on text.

It shares nothing with `rmsproof_spec.proofs`, and no SymPy comes between the code and Coq.
"""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any, NoReturn

from rmsproof_spec.arithmetic import Arithmetic
from rmsproof_spec.band import rounding
from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import FORMATS
from rmsproof_spec.rules import ADAGRAD, RMSPROP, Round, Rule, advance, begin

PREAMBLE = """\
(* Written by generate.py. *)
From Coq Require Import Reals List.
Import ListNotations.
Open Scope R_scope.

(* Besides the precision, these are exponents of 2. *)
Record format := { precision : Z; log_u : Z; log_tiny : Z; log_subnormal : Z }.
"""
NEIGHBOURS = {"inside": "eps-inside-root", "squared": "eps-squared-inside-root"}


class Opaque:
    """Code that looked at this value would be translated for only one of its branches."""

    def _refuse(self, *other: object) -> NoReturn:
        raise TypeError("the rule branches on a value, or reads the number of the round")

    __bool__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse


def _infix(symbol: str) -> tuple[Callable[..., "Real"], Callable[..., "Real"]]:
    return (
        lambda p, q: Real(f"({p} {symbol} {real(q)})"),
        lambda q, p: Real(f"({real(p)} {symbol} {q})"),
    )


class Real(Opaque):
    """A term of Coq's type R."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text

    def __neg__(self) -> "Real":
        return Real(f"(- {self})")

    __add__, __radd__ = _infix("+")
    __sub__, __rsub__ = _infix("-")
    __mul__, __rmul__ = _infix("*")
    __truediv__, __rtruediv__ = _infix("/")


def real(value: Any) -> Real:
    if isinstance(value, Real):
        return value
    exact = Fraction(value)
    return Real(str(exact) if exact.denominator == 1 and exact >= 0 else f"({exact})")


class Coq(Arithmetic[Any]):
    """Exact arithmetic, which notes the terms of each sum and what makes each operation defined."""

    def __init__(self) -> None:
        self.terms: list[Real] = []
        self.conditions: list[str] = []

    def number(self, value: Any) -> Real:
        return real(value)

    def sqrt(self, v: Real) -> Real:
        self.conditions.append(f"0 <= {v}")
        return Real(f"(sqrt {v})")

    def power(self, v: Real, n: int) -> Real:
        return Real(f"({v} ^ {n:d})")

    def maximum(self, p: Real, q: Real) -> Real:
        return Real(f"(Rmax {p} {q})")

    def sign(self, v: Real) -> Real:
        return Real(f"(if Rlt_dec 0 {v} then 1 else if Rlt_dec {v} 0 then -1 else 0)")

    def sum(self, *terms: Real) -> Any:
        self.terms += terms
        return super().sum(*terms)

    def quotient(self, p: Real, q: Real, divisor: Real) -> Any:
        self.conditions.append(f"{divisor} <> 0")
        return p * q / divisor


def definitions(prefix: str, rule: Rule) -> Iterator[str]:
    """One round of a rule with no extension, from its fixed settings, η, g, x and its state."""
    rates = [object(), object(), object()]
    if list(rule.scheduled(rates)) != rates:
        raise TypeError("the rule rearranges the learning rates")
    a, fixed = Coq(), [name for name in rule.core if name != "lr"]
    settings, start = begin(rule, a, {name: Real(name) for name in fixed})
    any_round: Any = Opaque()
    before = {slot: Real(slot) for slot in start}
    at = Round(settings, before, any_round, Real("lr"), Real("x"), Real("g"))
    step, after = advance(rule, a, at)

    def define(name: str, body: object, *inputs: str) -> str:
        return f"Definition {prefix}_{name} ({' '.join([*fixed, *inputs])} : R) :=\n  {body}."

    inputs = ("lr", "g", "x", *before)
    for slot in start:
        yield define(f"first_{slot}", start[slot])
        yield define(slot, after[slot], *inputs)
    yield define("step", step, *inputs)
    yield define("terms", f"[{'; '.join(map(str, a.terms))}]", *inputs)
    yield define("defined", " /\\ ".join(a.conditions), *inputs)


def _log2(power: float) -> int:
    fraction, exponent = math.frexp(power)
    if fraction != 0.5:
        raise ValueError(f"{power} is not a power of two")
    return exponent - 1


def model() -> Iterator[str]:
    for name, fmt in FORMATS.items():
        fields = (fmt.precision, *map(_log2, (fmt.u, fmt.tiny, fmt.subnormal)))
        yield f"Definition {name} := Build_format {' '.join(f'({n})' for n in fields)}."
    yield f"Definition formats := [{'; '.join(FORMATS)}]."
    variables: Any = Real("n"), Real("u")
    yield f"Definition gamma (n u : R) := {rounding.gamma(*variables)}."
    for name in ("SUM_ROUNDINGS", "SUM_FLUSHES", "APPROXIMATE_ROUNDINGS"):
        yield f"Definition {name.lower()} := {real(getattr(rounding, name))}."


def generated() -> str:
    rules = {rule.name: rule for rule in (RMSPROP, ADAGRAD)}
    for suffix, deviation in NEIGHBOURS.items():
        rules[f"rmsprop_{suffix}"] = Formula(RMSPROP).having(deviation).rule
    sections = [model(), *(definitions(prefix, rule) for prefix, rule in rules.items())]
    return "\n".join([PREAMBLE, *("\n".join(section) + "\n" for section in sections)])
