"""A formula as lines of text, read off the rule itself, in the order in which the rule writes it."""

from collections.abc import Iterable
from typing import Any, cast

from rmsproof_spec.arithmetic import Arithmetic, Rows
from rmsproof_spec.deviations import Formula
from rmsproof_spec.rules import Round, advance, begin

_SUM, _PRODUCT, _POWER, _ATOM = range(4)


class _Text:
    """A template, and its operands, each with the precedence below which it needs brackets."""

    def __init__(self, template: str, level: int = _ATOM, *operands: tuple["_Text", int]) -> None:
        self.template, self.level, self.operands = template, level, operands

    def text(self, least: int = _SUM) -> str:
        body = self.template.format(*(term.text(level) for term, level in self.operands))
        body = body.replace("+ −", "− ").replace("− −", "+ ")
        return f"({body})" if self.level < least else body

    def __add__(self, other: "_Text | int") -> "_Text":
        if isinstance(other, int):
            return _Text("t + 1", _SUM)  # counting rounds
        return self if other is _ZERO else _Text("{} + {}", _SUM, (self, _SUM), (other, _SUM))

    def __sub__(self, other: "_Text | int") -> "_Text":
        if isinstance(other, int):
            return _Text("t") if self.template == "t + 1" else _Text("t − 1", _SUM)
        return self + -other

    def __rsub__(self, one: int) -> "_Text":
        return _Text(f"{one} − {{}}", _SUM, (self, _PRODUCT))

    def __neg__(self) -> "_Text":
        if self.template == "−{}":
            return self.operands[0][0]
        return _Text("−{}", _PRODUCT, (self, _PRODUCT))

    def __mul__(self, other: "_Text") -> "_Text":
        if _ONE in (self, other):
            return other if self is _ONE else self
        p, q = (
            (v, _POWER if v.template in ("{} / {}", "−{}") else _PRODUCT) for v in (self, other)
        )
        return _Text("{}·{}", _PRODUCT, p, q)

    def __gt__(self, first_round: int) -> bool:
        return True  # the round shown is a later one


_ZERO, _ONE = _Text("0"), _Text("1")


class _Writing(Arithmetic[_Text]):
    def number(self, value: Any) -> _Text:
        if isinstance(value, _Text):
            return value
        return {0: _ZERO, 1: _ONE}.get(value) or _Text(repr(float(value)).removesuffix(".0"))

    def square(self, v: _Text) -> _Text:
        return _Text("{}²", _POWER, (v, _ATOM))

    def sqrt(self, v: _Text) -> _Text:
        return _Text("√{}", _POWER, (v, _ATOM))

    def power(self, v: _Text, n: int) -> _Text:
        return _Text("{}^{}", _POWER, (v, _ATOM), (self.number(n), _ATOM))

    def quotient(self, p: _Text, q: _Text, divisor: _Text) -> _Text:
        return _Text("{} / {}", _PRODUCT, (p * q, _PRODUCT), (divisor, _POWER))

    def mean(self, v: _Text, rows: Rows) -> _Text:
        return _Text("mean({})", _ATOM, (v, _SUM))

    def row_length(self, v: _Text, rows: Rows) -> _Text:
        return _Text("n")

    def sign(self, v: _Text) -> _Text:
        return _Text("sign({})", _ATOM, (v, _SUM))

    def absolute(self, v: _Text) -> _Text:
        return _Text("|{}|", _ATOM, (v, _SUM))

    def minimum(self, p: _Text, q: _Text) -> _Text:
        return _Text("min({}, {})", _ATOM, (p, _SUM), (q, _SUM))

    def maximum(self, p: _Text, q: _Text) -> _Text:
        return p if q is _ZERO else _Text("max({}, {})", _ATOM, (p, _SUM), (q, _SUM))


def lines(formula: Formula, options: Iterable[str] = ()) -> tuple[str, ...]:
    """The formula with these extensions on. What the equations cannot show is said in words."""
    options = tuple(options)
    equations = _equations(formula, options)
    unshown = (
        f"({change.deviation.describe(change.value)})"
        for change in formula.changes
        if change.deviation.option in (None, *options)
        and equations == _equations(formula.without(change), options)
    )
    return (*equations, *unshown)


def _equations(formula: Formula, options: tuple[str, ...]) -> list[str]:
    rule, a = formula.rule, _Writing()
    in_use = (*(name for name in rule.core if name != "lr"), *options)
    s, first = begin(rule, a, {name: _Text(rule.settings[name].symbol) for name in in_use})
    before = {name: _Text(rule.state[name].symbol) for name in first}
    t = cast(int, _Text("t"))
    step, after = advance(rule, a, Round(s, before, t, _Text("η"), _Text("x"), _Text("g")))
    equations = []
    for name, term in after.items():
        symbol = rule.state[name].symbol
        equations.append(f"{symbol}′ = {term.text()}, from {first[name].text()}")
        term.template, term.level, term.operands = f"{symbol}′", _ATOM, ()
    return [*equations, _Text("x′ = x − {}", _SUM, (step, _PRODUCT)).text()]
