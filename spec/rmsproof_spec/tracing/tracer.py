"""Numbers that record what is done to them, so that fast code follows from the one definition.

A `TracedTerm` stands in for a NumPy array. Running a rule, the rounding model or the judge on terms
leaves a graph of plain operations, in which equal terms are shared, constants are folded, and every
term knows how often it changes and what range it lies in.
"""

from collections.abc import Callable, Iterable
from enum import IntEnum
from itertools import product
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import DTypeLike

from ..arithmetic import whole_power
from ..formats import Array, binade

_MONOTONIC = ("add", "subtract", "multiply", "negative", "minimum", "maximum")
_FLAGS = ("less", "less_equal", "equal", "bitwise_and", "bitwise_or", "invert")
_SYMMETRIC = ("add", "multiply", "equal", "bitwise_and", "bitwise_or")
_MIRRORED = {"greater": "less", "greater_equal": "less_equal"}
OPERATIONS: dict[str, Callable[..., Array]] = {"binade": binade, "power": whole_power} | {
    name: getattr(np, name)
    for name in (*_MONOTONIC, *_FLAGS, "divide", "absolute", "sqrt", "where")
}


class Varies(IntEnum):
    NEVER = 0
    BY_ROUND = 1  # at most
    BY_COORDINATE = 2


class Undecided(Exception):
    """The traced code branched on something that is known only when it runs."""


def _operator(name: str, reflected: bool = False) -> Any:
    return lambda *terms: terms[0].graph.apply(name, *(terms[::-1] if reflected else terms))


class TracedTerm:
    """An input, a constant, or a function of earlier terms. Unless NaN, low ≤ it ≤ high."""

    name = ""  # of an input
    function: Callable[..., Array]

    def __init__(
        self,
        graph: "Graph",
        op: str,
        args: tuple["TracedTerm", ...],
        varies: Varies,
        low: Any,
        high: Any,
    ) -> None:
        self.graph, self.op, self.args, self.varies = graph, op, args, varies
        self.low, self.high = low, high
        self.index = graph.size
        graph.size += 1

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

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: object) -> "TracedTerm":
        if ufunc.__name__ in _MIRRORED:
            return self.graph.apply(_MIRRORED[ufunc.__name__], *args[::-1])
        return self.graph.apply(ufunc.__name__, *args)

    def __array_function__(
        self, function: Any, types: Any, args: Any, keywords: Any
    ) -> "TracedTerm":
        return self.graph.apply(function.__name__, *args)

    def __bool__(self) -> bool:
        if self.varies:
            raise Undecided
        return bool(self.low)

    @property
    def by_coordinate(self) -> bool:
        return self.varies == Varies.BY_COORDINATE

    @property
    def is_flag(self) -> bool:
        return self.op in _FLAGS

    def is_constant(self, value: float) -> bool:
        return not self.varies and bool(self.low == value)


def _binade(v: Any) -> Any:
    return np.where(abs(v) < np.inf, v.graph.apply("binade", v), binade(np.asarray(np.inf)))


binade.register(TracedTerm, _binade)
whole_power.register(TracedTerm, lambda v, n: v.graph.apply("power", v, n))


class Carried(NamedTuple):
    """An input that is `first` before round 1, and then what `following` was a round earlier."""

    term: TracedTerm
    first: TracedTerm
    following: TracedTerm


class Graph:
    """Terms, to be computed in `dtype` with the very roundings that the traced code would make."""

    def __init__(self, dtype: DTypeLike = np.float64) -> None:
        self.dtype: Any = np.dtype(dtype).type
        self.size = 0
        self.inputs: dict[str, TracedTerm] = {}
        self.carried: list[Carried] = []
        self._known: dict[tuple[object, ...], TracedTerm] = {}

    def input(
        self, name: str, varies: Varies, low: float = -np.inf, high: float = np.inf
    ) -> TracedTerm:
        """Only what varies by coordinate may be NaN or infinite. What is carried has no name."""
        term = self.inputs[name] = TracedTerm(
            self, "input", (), varies, self.dtype(low), self.dtype(high)
        )
        term.name = name
        return term

    def term(self, value: object) -> TracedTerm:
        if isinstance(value, TracedTerm):
            return value
        flag = np.asarray(value).dtype == bool
        value = np.bool_(value) if flag else self.dtype(value)
        key = flag, value if value == value else "NaN"
        if key not in self._known:
            self._known[key] = TracedTerm(self, "constant", (), Varies.NEVER, value, value)
        return self._known[key]

    def array(self, value: object) -> Array:
        """The term, for code that is written on arrays."""
        return cast(Array, self.term(value))

    def apply(self, op: str, *operands: object) -> TracedTerm:
        args = tuple(map(self.term, operands))
        if op in _SYMMETRIC:  # what changes least comes last
            args = tuple(sorted(args, key=lambda v: (-v.varies, v.index)))
        with np.errstate(all="ignore"):
            simpler = _simplified(op, *args) if any(v.varies for v in args) else None
            if simpler is not None:
                return self.term(simpler)
            return self._made(op, OPERATIONS[op], args, *_range(op, *args))

    def call(
        self,
        function: Callable[..., Array],
        *operands: object,
        low: float = -np.inf,
        high: float = np.inf,
    ) -> TracedTerm:
        """One operation for a whole function of arrays, whose values lie in this range."""
        op = getattr(function, "__name__", "call")
        return self._made(op, function, tuple(map(self.term, operands)), low, high)

    def _made(
        self, op: str, function: Callable[..., Array], args: tuple[TracedTerm, ...], *ends: float
    ) -> TracedTerm:
        varies, key = max(v.varies for v in args), (function, *(v.index for v in args))
        if not varies:
            return self.term(function(*(v.low for v in args)))
        if key not in self._known:
            self._known[key] = TracedTerm(self, op, args, varies, *map(self.dtype, ends))
            self._known[key].function = function
        return self._known[key]


def _simplified(op: str, *args: TracedTerm) -> object:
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
        case "less" if p.high < q.low and not (p.by_coordinate or q.by_coordinate):
            return True
        case "equal" if p.high < q.low or q.high < p.low:
            return False
    return None


def _range(op: str, *args: TracedTerm) -> tuple[float, float]:
    """Rounding is monotonic, so a monotonic operation is extreme at the corners."""
    p, q = args[0], args[-1]
    if op == "where":
        return np.fmin(args[1].low, q.low), np.fmax(args[1].high, q.high)
    if op in ("absolute", "sqrt", "binade") or (op == "multiply" and p is q and p.low < 0):
        return 0, np.inf
    if op == "power" and p.low >= 0 and q.low >= 0:
        return 0, 1 if p.high <= 1 else np.inf
    if op == "divide" and p.low >= 0 and q.low >= 0:
        return 0, np.inf
    if op in _MONOTONIC and any(v.varies for v in args):
        ends = product(*((v.low, v.high) for v in args))
        corners = np.array([OPERATIONS[op](*corner) for corner in ends])
        corners[np.isnan(corners)] = 0  # 0·∞, ∞ − ∞
        return corners.min(), corners.max()
    return -np.inf, np.inf


def needed(outputs: Iterable[TracedTerm], known: Iterable[TracedTerm] = ()) -> list[TracedTerm]:
    """The terms that lead to these from the `known` ones, each after its arguments."""
    found: dict[int, TracedTerm] = {}
    pending, stop = list(outputs), {term.index for term in known}
    while pending:
        term = pending.pop()
        if term.index not in found and term.index not in stop:
            found[term.index] = term
            pending += term.args
    return [found[index] for index in sorted(found)]
