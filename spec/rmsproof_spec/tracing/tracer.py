"""Numbers that record what is done to them, so that fast code follows from the one definition.

A `Term` stands in for a NumPy array. Running a rule, the rounding model or the judge on terms leaves
a graph of plain operations, in which equal terms are shared, constants are folded, and every term
knows how often it changes and what range it lies in.
"""

from collections.abc import Callable, Iterable
from enum import IntEnum
from itertools import product
from typing import Any, cast

import numpy as np

from ..arithmetic import Floating, whole_power
from ..band.intervals import ArrayEnds
from ..formats import Array, binade

OPERATIONS: dict[str, Callable[..., Any]] = {
    "where": np.where,
    "binade": binade,
    "power": whole_power,
    "narrow": lambda v: v,  # from here on, the precision of the inputs is enough
    "residue": lambda v: 0 * v,  # what that precision loses
    "fused": lambda p, q, r: p * q + r,  # with one rounding, where it is compiled
    **{
        name: getattr(np, name)
        for group in (
            ("add", "subtract", "multiply", "divide", "negative", "absolute", "sqrt"),
            ("sign", "minimum", "maximum", "less", "less_equal", "equal"),
            ("bitwise_and", "bitwise_or", "invert"),
        )
        for name in group
    },
}
_MIRRORED = {"greater": "less", "greater_equal": "less_equal"}
_SYMMETRIC = frozenset({"add", "multiply", "equal", "bitwise_and", "bitwise_or"})
_MONOTONIC = frozenset({"add", "subtract", "multiply", "negative", "minimum", "maximum"})


class Varies(IntEnum):
    NEVER = 0
    BY_RUN = 1
    BY_ROUND = 2
    BY_COORDINATE = 3


class Undecided(Exception):
    """The traced code branched on something that is known only when it runs."""


def _operator(name: str, reflected: bool = False) -> Any:
    return lambda *terms: terms[0].graph.apply(name, *(terms[::-1] if reflected else terms))


class Term:
    """An input, a constant, or one of `OPERATIONS` on earlier terms. Unless NaN, low ≤ it ≤ high."""

    def __init__(
        self, graph: "Graph", op: str, args: tuple["Term", ...], varies: Varies, low: Any, high: Any
    ) -> None:
        self.graph, self.op, self.args, self.varies = graph, op, args, varies
        self.low, self.high = low, high
        numbers = args[1:] if op == "where" else args
        self.narrow: bool = op in ("narrow", "residue") or any(v.narrow for v in numbers)
        self.index = len(graph.terms)
        graph.terms.append(self)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __neg__, __abs__ = _operator("negative"), _operator("absolute")
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)
    __and__ = __rand__ = _operator("bitwise_and")
    __or__ = __ror__ = _operator("bitwise_or")
    __eq__, __invert__ = _operator("equal"), _operator("invert")

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any) -> "Term":
        if ufunc.__name__ in _MIRRORED:
            return self.graph.apply(_MIRRORED[ufunc.__name__], *args[::-1])
        return self.graph.apply(ufunc.__name__, *args)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> "Term":
        return self.graph.apply(function.__name__, *args)

    def __bool__(self) -> bool:
        if self.varies:
            raise Undecided
        return bool(self.low)

    def is_constant(self, value: Any) -> bool:
        return not self.varies and bool(self.low == value)


def _binade(v: Any) -> Any:
    return np.where(abs(v) < np.inf, v.graph.apply("binade", v), 0.5)


binade.register(Term, _binade)
whole_power.register(Term, lambda v, n: v.graph.apply("power", v, n))


def narrow(v: Term) -> Any:
    return v if v.narrow else v.graph.apply("narrow", v)


def residue(v: Term) -> Any:
    return v.graph.apply("residue", v)


class Graph:
    """Terms in the order of their making, to be computed in `dtype`.

    With `regroup`, a chain such as v·a − v·a·b becomes v·(a − a·b) where a and b change less often
    than v. That rounds no more often than the chain does, but in other places. Narrowed terms, which
    are estimates, also gather their offsets: (v + a)·b becomes v·b + a·b.
    """

    def __init__(self, dtype: Any = np.float64, regroup: bool = False) -> None:
        self.dtype, self.regroup = dtype, regroup
        self.terms: list[Term] = []
        self._known: dict[tuple[Any, ...], Term] = {}

    def input(self, varies: Varies, low: float = -np.inf, high: float = np.inf) -> Term:
        """Only what varies by coordinate may be NaN or infinite."""
        return Term(self, "input", (), varies, self.dtype(low), self.dtype(high))

    def term(self, value: Any) -> Term:
        if isinstance(value, Term):
            return value
        flag = np.asarray(value).dtype == bool
        value = np.bool_(value) if flag else self.dtype(value)
        if (flag, value) not in self._known:
            self._known[flag, value] = Term(self, "constant", (), Varies.NEVER, value, value)
        return self._known[flag, value]

    def apply(self, op: str, *operands: Any) -> Term:
        args = tuple(map(self.term, operands))
        if op in _SYMMETRIC:  # what changes least comes last
            args = tuple(sorted(args, key=lambda v: (-v.varies, v.index)))
        key = (op, *(v.index for v in args))
        if key not in self._known:
            with np.errstate(all="ignore"):
                self._known[key] = self.term(self._made(op, args))
        return self._known[key]

    def _made(self, op: str, args: tuple[Term, ...]) -> Any:
        varies = max(v.varies for v in args)
        if not varies:
            return OPERATIONS[op](*(v.low for v in args))
        simpler = _simplified(op, *args)
        if simpler is None and self.regroup:
            simpler = _regrouped(op, *args)
        if simpler is not None:
            return simpler
        return Term(self, op, args, varies, *map(self.dtype, _range(op, *args)))


def _simplified(op: str, *args: Term) -> Any:
    p, q = args[0], args[-1]
    match op:
        case "add" | "subtract" if q.is_constant(0):
            return p
        case "multiply" | "divide" if q.is_constant(1):
            return p
        case "multiply" if q.is_constant(0):
            return q
        case "multiply" if p is q and p.op == "absolute":
            return p.args[0] * p.args[0]
        case "negative" if p.op == op:
            return p.args[0]
        case "residue" if p.op == "input" and p.varies == Varies.BY_COORDINATE:
            return 0
        case "equal" if p.op == "absolute" and q.is_constant(0):
            return p.args[0] == q
        case "absolute" if p.low >= 0:
            return p
        case "minimum" | "maximum" if p is q or p.high <= q.low or q.high <= p.low:
            return p if (p.high <= q.low) == (op == "minimum") else q
        case "maximum" if p.op == "negative" and p.args[0] is q:
            return abs(q)
        case "maximum" if q.op == "negative" and q.args[0] is p:
            return abs(p)
        case "bitwise_and" | "bitwise_or" if p is q or not q.varies:
            return p if p is q or bool(q) == (op == "bitwise_and") else q
        case "where" if args[1] is q or not p.varies:
            return q if args[1] is q or not p else args[1]
        case "less" if p.low >= q.high:
            return False
        case "less" if p.high < q.low and max(p.varies, q.varies) < Varies.BY_COORDINATE:
            return True
        case "equal" if p.high < q.low or q.high < p.low:
            return False
    return None


def _regrouped(op: str, *args: Term) -> Any:
    def factors(v: Term) -> tuple[Term, Term]:
        scaled = v.op == "multiply" and v.args[1].varies < v.varies
        return (v.args[0], v.args[1]) if scaled else (v, v.graph.term(1))

    (p, a), (q, b) = factors(args[0]), factors(args[-1])
    if op == "multiply" and p is not args[0] and args[1].varies < p.varies:
        return p * (a * args[1])
    if op in ("add", "subtract") and p is q:
        return p * OPERATIONS[op](a, b)
    v, c = args[0], args[-1]
    shifted = v.narrow and v.op == "add" and max(v.args[1].varies, c.varies) < v.varies
    if shifted and op in ("add", "multiply"):
        return v.args[0] + (v.args[1] + c) if op == "add" else v.args[0] * c + v.args[1] * c
    return None


def _range(op: str, *args: Term) -> tuple[Any, Any]:
    """Rounding is monotonic, so a monotonic operation is extreme at the corners."""
    p, q = args[0], args[-1]
    if op == "narrow":
        return (0, np.inf) if p.low >= 0 else (-np.inf, np.inf)
    if op == "where":
        return min(args[1].low, q.low), max(args[1].high, q.high)
    if op in ("absolute", "sqrt", "binade") or (op == "multiply" and p is q):
        return 0, np.inf
    if op == "power" and p.low >= 0 and q.low >= 0:
        return 0, 1 if p.high <= 1 else np.inf
    if op == "divide" and p.low >= 0 and q.low >= 0:
        return 0, np.inf
    if op in _MONOTONIC:
        corners = [OPERATIONS[op](*ends) for ends in product(*((v.low, v.high) for v in args))]
        corners = [0 if np.isnan(corner) else corner for corner in corners]  # 0·∞, ∞ − ∞
        return min(corners), max(corners)
    return -np.inf, np.inf


def needed(outputs: Iterable[Term]) -> list[Term]:
    """The terms that these depend on, each after its arguments."""
    found: dict[int, Term] = {}
    pending = list(outputs)
    while pending:
        term = pending.pop()
        if term.index not in found:
            found[term.index] = term
            pending += term.args
    return [found[index] for index in sorted(found)]


def evaluate(order: Iterable[Term], values: dict[int, Any]) -> dict[int, Any]:
    """Add these terms to the `values` of the inputs, which are by index."""
    with np.errstate(all="ignore"):
        for term in order:
            if term.op == "constant":
                values[term.index] = term.low
            elif term.index not in values:
                values[term.index] = OPERATIONS[term.op](*(values[v.index] for v in term.args))
    return values


class TracedEnds(ArrayEnds):
    """To the code that is traced, a term is an array."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph.dtype)
        self.graph = graph

    def convert(self, value: object) -> Array:
        return cast(Array, self.graph.term(value))

    def nonnegative(self, v: Array) -> bool:
        return bool(self.graph.term(v).low >= 0)

    def power_of_two(self, v: Array) -> Array:
        return cast(Array, (abs(v) == binade(v)) & (abs(v) > 0))


class TracedFloating(Floating):
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def number(self, value: object) -> Array:
        return cast(Array, self.graph.term(value))
