"""A formula as lines of text, read off the rule itself, in the order in which the rule writes it."""

from collections.abc import Iterable
from typing import Any

from rmsproof_spec.arithmetic import Arithmetic
from rmsproof_spec.deviations import Formula
from rmsproof_spec.rules import Round, Settings, State, advance, begin

_SUM, _PRODUCT, _POWER, _ATOM = range(4)
_SYMBOLS = {"momentum": "μ", "weight_decay": "λ", "lr_decay": "κ", "start": "start"}


class _Term:
    """A template, and its operands, each with the precedence below which it needs brackets."""

    def __init__(self, template: str, level: int = _ATOM, *operands: tuple["_Term", int]) -> None:
        self.template, self.level, self.operands = template, level, operands

    def text(self, least: int = _SUM) -> str:
        body = self.template.format(*(term.text(level) for term, level in self.operands))
        body = body.replace("+ −", "− ").replace("− −", "+ ")
        return f"({body})" if self.level < least else body

    def __add__(self, other: "_Term | int") -> "_Term":
        if isinstance(other, int):
            return _Term("t") if self.template == "t − 1" else self + _ONE  # counting rounds
        return self if other is _ZERO else _Term("{} + {}", _SUM, (self, _SUM), (other, _SUM))

    def __sub__(self, one: int) -> "_Term":
        return _Term(f"{{}} − {one}", _SUM, (self, _SUM))

    def __rsub__(self, one: int) -> "_Term":
        return _Term(f"{one} − {{}}", _SUM, (self, _PRODUCT))

    def __neg__(self) -> "_Term":
        if self.template == "−{}":
            return self.operands[0][0]
        return _Term("−{}", _PRODUCT, (self, _PRODUCT))

    def __mul__(self, other: "_Term") -> "_Term":
        if _ONE in (self, other):
            return other if self is _ONE else self
        p, q = (
            (v, _POWER if v.template in ("{} / {}", "−{}") else _PRODUCT) for v in (self, other)
        )
        return _Term("{}·{}", _PRODUCT, p, q)

    def __truediv__(self, other: "_Term") -> "_Term":
        return _Term("{} / {}", _PRODUCT, (self, _PRODUCT), (other, _POWER))

    def __pow__(self, exponent: "_Term") -> "_Term":
        return _Term("{}^{}", _POWER, (self, _ATOM), (exponent, _ATOM))

    def __gt__(self, first_round: int) -> bool:
        return True  # the round shown is a later one


_ZERO, _ONE = _Term("0"), _Term("1")


class _Writing(Arithmetic):
    def number(self, value: Any) -> _Term:
        if isinstance(value, _Term):
            return value
        return {0: _ZERO, 1: _ONE}.get(value) or _Term(repr(float(value)).removesuffix(".0"))

    def square(self, v: _Term) -> _Term:
        return _Term("{}²", _POWER, (v, _ATOM))

    def sqrt(self, v: _Term) -> _Term:
        return _Term("√{}", _POWER, (v, _ATOM))

    def sign(self, v: _Term) -> _Term:
        return _Term("sign({})", _ATOM, (v, _SUM))

    def absolute(self, v: _Term) -> _Term:
        return _Term("|{}|", _ATOM, (v, _SUM))

    def minimum(self, p: _Term, q: _Term) -> _Term:
        return _Term("min({}, {})", _ATOM, (p, _SUM), (q, _SUM))

    def maximum(self, p: _Term, q: _Term) -> _Term:
        return p if q is _ZERO else _Term("max({}, {})", _ATOM, (p, _SUM), (q, _SUM))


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
    r = "r" if formula.algorithm == "rmsprop" else "G"
    chosen: dict[str, Any] = {o: _Term(_SYMBOLS[o]) if o in _SYMBOLS else True for o in options}
    s, first = begin(rule, a, Settings(eps=_Term("ε"), rho=_Term("ρ"), **chosen))
    previous: Any = _Term("t − 1", _SUM)
    before = State(previous, _Term(r), _Term("m"), _Term("b"), _Term("the previous maximum"))
    at = Round(s, before, _Term("η"), _Term("x"), _Term("g"))
    step, after = advance(rule, a, at)

    equations = []
    for name, term in ((r, after.accumulator), ("m", after.mean), ("b", after.buffer)):
        if term.operands:
            origin = first.accumulator.text() if name == r else "0"
            equations.append(f"{name}′ = {term.text()}, from {origin}")
            term.template, term.level, term.operands = f"{name}′", _ATOM, ()
    return [*equations, _Term("x′ = x − {}", _SUM, (step, _PRODUCT)).text()]
