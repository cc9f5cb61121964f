"""A rule on intervals of MPFR numbers, each rounded outward, as code traced from the rule itself."""

from collections.abc import Callable
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any, TypeAlias

import gmpy2
import numpy as np

from ..arithmetic import Floating
from ..deviations import Formula
from ..domain import Rational
from ..rules import Round, Settings, State, advance, begin
from ..tracing.tracer import Graph, Term, Undecided, Varies, needed

PARTS = ("x", "step", "accumulator", "mean", "buffer", "estimate")
Ends: TypeAlias = tuple[Any, ...]  # the lower and upper end of each of `PARTS` in turn

# The ends of each operation, where p and q are the lower ends of its arguments and P and Q the upper.
# A trailing + marks the case of a first argument that is known not to be negative.
_ENDS = {
    "add": "down_add({p}, {q}), up_add({P}, {Q})",
    "subtract": "down_sub({p}, {Q}), up_sub({P}, {q})",
    "negative": "down.minus({P}), up.minus({p})",
    "multiply++": "down_mul({p}, {q}), up_mul({P}, {Q})",
    "multiply+": "down_mul({P} if signed({q}) else {p}, {q}), up_mul({p} if signed({Q}) else {P}, {Q})",
    "multiply": "min(down_mul(a, b) for a in ({p}, {P}) for b in ({q}, {Q})), "
    "max(up_mul(a, b) for a in ({p}, {P}) for b in ({q}, {Q}))",
    "square": "(down_mul({P}, {P}), up_mul({p}, {p})) if signed({P}) else "
    "(zero, max(up_mul({p}, {p}), up_mul({P}, {P}))) if signed({p}) else "
    "(down_mul({p}, {p}), up_mul({P}, {P}))",
    "divide": "(down_div({p}, {q} if signed({p}) else {Q}), up_div({P}, {Q} if signed({P}) else {q})) "
    "if {q} > zero else unbounded()",
    "sqrt": "(down_sqrt({p}), up_sqrt({P})) if {p} >= zero else unbounded()",
    "power": "(down.pow({p}, {q}), up.pow({P}, {Q})) if {p} >= zero else unbounded()",
    "absolute": "max({p}, down.minus({P}), zero), max(up.minus({p}), {P})",
    "maximum": "max({p}, {q}), max({P}, {Q})",
    "sign": "down_add(zero, sign({p})), up_add(zero, sign({P}))",
}


class Unbounded(ArithmeticError):
    """At this precision, a divisor may be zero or a radicand negative."""


def _unbounded() -> None:
    raise Unbounded


@cache
def contexts(bits: int) -> tuple[Any, Any]:
    """Rounding down and up. They are private: no global precision is read or changed."""
    modes = (gmpy2.RoundDown, gmpy2.RoundUp)
    down, up = (gmpy2.context(precision=bits, round=mode) for mode in modes)
    return down, up


class _Tracing(Floating):
    """Every number stays an input, since the graph would fold constants in float64."""

    def __init__(self) -> None:
        self.graph = Graph()
        self.numbers: list[tuple[Term, Any]] = []

    def number(self, value: Any) -> Any:
        if isinstance(value, Term):
            return value
        term = self.graph.input(Varies.BY_RUN, 0 if value >= 0 else -np.inf)
        self.numbers.append((term, value))
        return term


def _statement(term: Term) -> str:
    op, args = term.op, term.args
    if op == "multiply":
        args = tuple(sorted(args, key=lambda v: bool(v.low < 0)))
        op = "square" if args[0] is args[1] else op + "+" * sum(bool(v.low >= 0) for v in args)
    if op == "constant":  # an integer in the rule's own text
        return f"{_names(term)} = enclose({float(term.low)!r})"
    p, q = args[0].index, args[-1].index
    return f"{_names(term)} = " + _ENDS[op].format(p=f"l{p}", P=f"h{p}", q=f"l{q}", Q=f"h{q}")


def _names(*terms: Term) -> str:
    return ", ".join(f"l{term.index}, h{term.index}" for term in terms)


@lru_cache(64)
def _traced(formula: Formula, names: tuple[str, ...]) -> tuple[Any, list[Any]]:
    """Code that defines `initial` and `advance`, and the numbers that it needs after the settings."""
    a, rule = _Tracing(), formula.rule
    new = a.graph.input
    switches: dict[str, Any] = {name: True for name in names if name in ("centered", "maximize")}
    given: dict[str, Any] = {
        name: new(Varies.BY_RUN, 0, 1 if name in ("rho", "momentum") else np.inf)
        for name in names
        if name not in switches
    }
    s, first = begin(rule, a, Settings(**switches, **given))
    lr, t, g = new(Varies.BY_ROUND, 0), new(Varies.BY_ROUND, 0), new(Varies.BY_COORDINATE)
    old = [new(Varies.BY_COORDINATE, 0 if part == "accumulator" else -np.inf) for part in PARTS]

    def following(taken: Any) -> list[Term]:
        step, state = advance(rule, a, Round(s, State(taken, *old[2:]), lr, old[0], g))
        return [old[0] - step, step, *(getattr(state, part) for part in PARTS[2:])]

    try:
        branches = {"True": following(t)}
    except Undecided:  # the rule treats the first round apart
        branches = {"taken == 0": following(0), "True": following(np.maximum(t, 1))}  # type: ignore[call-overload]
    initial = [getattr(first, part) for part in PARTS[2:]]
    terms = needed([*initial, *(term for outputs in branches.values() for term in outputs)])
    lines = [f"{_names(*given.values(), *(term for term, _ in a.numbers))} = numbers"]
    lines += (_statement(v) for v in terms if v.op != "input" and v.varies <= Varies.BY_RUN)
    lines += [f"initial = {_names(*initial)}", "def advance(state, lr, taken, g):"]
    lines += [f" {_names(*old)} = state", f" {_names(lr)} = lr", f" {_names(g)} = enclose(g)"]
    lines += [f" {_names(t)} = enclose(taken)"] * any(term is t for term in terms)
    for condition, outputs in branches.items():
        varying = (v for v in needed(outputs) if v.op != "input" and v.varies > Varies.BY_RUN)
        lines += [f" if {condition}:", *(f"  {_statement(term)}" for term in varying)]
        lines += [f"  return {_names(*outputs)}"]
    return compile("\n".join(lines), f"<{formula.algorithm}>", "exec"), [v for _, v in a.numbers]


class Enclosure:
    """`advance(state, enclose(η), rounds taken, g)` gives ends that contain the exact new state."""

    def __init__(self, formula: Formula, settings: Settings, bits: int) -> None:
        self.down, self.up = down, up = contexts(bits)
        self.zero, given = down.plus(0.0), settings.given()
        code, constants = _traced(formula, tuple(given))
        numbers = [*(v for v in given.values() if v is not True), *constants]
        scope = {
            f"{side}_{op}": getattr(context, op)
            for side, context in (("down", down), ("up", up))
            for op in ("add", "sub", "mul", "div", "sqrt")
        }
        scope |= {"down": down, "up": up, "zero": self.zero, "enclose": self.enclose}
        scope |= {"signed": gmpy2.is_signed, "sign": gmpy2.sign, "unbounded": _unbounded}
        scope["numbers"] = [end for number in numbers for end in self.enclose(number)]
        exec(code, scope)  # made of `_ENDS` and the terms' indices: no input is part of it
        self.advance: Callable[[Ends, Ends, int, Rational], Ends] = scope["advance"]
        self._initial: Ends = scope["initial"]

    def enclose(self, value: Rational) -> Ends:
        if isinstance(value, float):
            exact = self.down.plus(value)
            return exact, exact
        ratio = gmpy2.mpq(value.numerator, value.denominator)
        return self.down.add(self.zero, ratio), self.up.add(self.zero, ratio)

    def start(self, x: Fraction, accumulator: Fraction | None) -> Ends:
        first = self._initial[:2] if accumulator is None else self.enclose(accumulator)
        return *self.enclose(x), self.zero, self.zero, *first, *self._initial[2:]
