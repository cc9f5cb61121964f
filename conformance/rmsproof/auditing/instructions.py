"""Traced terms as vector instructions, in LLVM's assembly language."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from rmsproof_spec.tracer import Term, Varies, needed

REALS = {23: "float", 52: "double", 63: "x86_fp80"}  # by the bits of the mantissa
_BITS = {"i1": 1, "i32": 32, "i64": 64, "float": 32, "double": 64, "x86_fp80": 80}
_EXPONENT = {"float": 0xFF << 23, "double": 0x7FF << 52}
_ARITHMETIC = {
    "add": "fadd",
    "subtract": "fsub",
    "multiply": "fmul",
    "divide": "fdiv",
    "negative": "fneg",
}
_COMPARISONS = {
    "less": "olt",
    "less_equal": "ole",
    "equal": "oeq",
    "minimum": "olt",
    "maximum": "ogt",
}
_INTRINSICS = {"absolute": "fabs", "sqrt": "sqrt", "power": "pow"}


class Value(NamedTuple):
    name: str
    element: str  # a flag is an integer, with all its bits set or none


class Writer:
    """Computes in `dtype`, but what has been narrowed in `stream`."""

    def __init__(self, dtype: Any, stream: Any, lanes: int) -> None:
        self.real, self.stream = (REALS[np.finfo(v).nmant] for v in (dtype, stream))
        self.lanes = lanes
        self.values: dict[int, Value] = {}  # of each term computed so far, by its index
        self.declarations: set[str] = set()
        self.lines: list[str] = []
        self._names = 0

    def vector(self, element: str) -> str:
        return f"<{self.lanes} x {element}>"

    def typed(self, value: Value) -> str:
        return f"{self.vector(value.element)} {value.name}"

    def splat(self, element: str, value: Any) -> str:
        return f"<{', '.join([f'{element} {value}'] * self.lanes)}>"

    def let(self, expression: str) -> str:
        self._names += 1
        self.lines.append(f"  %v{self._names} = {expression}")
        return f"%v{self._names}"

    def block(self) -> str:
        """The lines since the last block."""
        text, self.lines = "\n".join(self.lines), []
        return text

    def at(self, element: str, base: str, *offsets: Any) -> str:
        """A pointer; an offset that is a pair stands for its product."""
        for offset in offsets:
            if isinstance(offset, tuple):
                offset = self.let(f"mul i64 {offset[0]}, {offset[1]}")
            base = self.let(f"getelementptr {element}, ptr {base}, i64 {offset}")
        return base

    def load(self, element: str, pointer: str, how: str = "") -> Value:
        return Value(
            self.let(f"load {how} {self.vector(element)}, ptr {pointer}, align 1"), element
        )

    def store(self, value: Value, pointer: str, how: str = "") -> None:
        self.lines.append(f"  store {how} {self.typed(value)}, ptr {pointer}, align 1")

    def broadcast(self, pointer: str) -> Value:
        reals, value = self.vector(self.real), self.let(f"load {self.real}, ptr {pointer}, align 1")
        first = self.let(f"insertelement {reals} undef, {self.real} {value}, i32 0")
        whole = f"{reals} {first}, {reals} undef, {self.vector('i32')} zeroinitializer"
        return Value(self.let(f"shufflevector {whole}"), self.real)

    def call(self, result: str, name: str, kind: str, *names: str) -> str:
        self.declarations.add(f"declare {result} @llvm.{name}({', '.join([kind] * len(names))})")
        return self.let(f"call {result} @llvm.{name}({', '.join(f'{kind} {v}' for v in names)})")

    def cast(self, value: Value, target: str, how: str = "") -> Value:
        if value.element == target:
            return value
        if target == "i1":
            return Value(self.let(f"icmp slt {self.typed(value)}, zeroinitializer"), target)
        wider = _BITS[value.element] < _BITS[target]
        how = how or (("trunc", "sext") if target[0] == "i" else ("fptrunc", "fpext"))[wider]
        return Value(self.let(f"{how} {self.typed(value)} to {self.vector(target)}"), target)

    def value(self, term: Term, element: str, how: str = "") -> Value:
        self.compute([term])
        return self.cast(self.values[term.index], element, how)

    def compute(self, terms: Iterable[Term], up_to: Varies = Varies.BY_COORDINATE) -> None:
        for term in needed(terms):
            if term.index not in self.values and term.varies <= up_to and term.op != "input":
                self.values[term.index] = self._operation(term)

    def _intrinsic(self, name: str, *args: Value) -> Value:
        real, reals = args[0].element, self.vector(args[0].element)
        name += f".v{self.lanes}f{_BITS[real]}"
        return Value(self.call(reals, name, reals, *(v.name for v in args)), real)

    def _constant(self, value: Any) -> Value:
        if isinstance(value, np.bool_):
            return Value(self.splat("i1", int(value)), "i1")
        prefix = "0xK" if self.real == "x86_fp80" else "0x"
        return Value(self.splat(self.real, prefix + value.tobytes()[:10][::-1].hex()), self.real)

    def _operation(self, term: Term) -> Value:
        op, args = term.op, [self.values[v.index] for v in term.args]
        if op == "constant":
            return self._constant(term.low)
        if op in ("bitwise_and", "bitwise_or", "invert"):
            kind = min((v.element for v in args), key=_BITS.__getitem__)
            p, *q = (self.cast(v, kind) for v in args)
            how, other = (op[8:], q[0].name) if q else ("xor", self.splat(kind, -1))
            return Value(self.let(f"{how} {self.typed(p)}, {other}"), kind)
        real = self.stream if term.narrow or op == "binade" else self.real
        args = [self.cast(v, "i1" if v.element[0] == "i" else real) for v in args]
        operands = ", ".join([self.typed(args[0]), *(v.name for v in args[1:])])
        if op == "narrow":
            return args[0]
        if op in _ARITHMETIC:
            return Value(self.let(f"{_ARITHMETIC[op]} contract {operands}"), real)
        if op in _INTRINSICS:
            return self._intrinsic(_INTRINSICS[op], *args)
        if op == "binade":  # only ever of numbers from the trace
            bits = self.cast(args[0], f"i{_BITS[real]}", "bitcast")
            mask = self.splat(bits.element, _EXPONENT[real])
            bits = Value(self.let(f"and {self.typed(bits)}, {mask}"), bits.element)
            return self.cast(bits, real, "bitcast")
        if op in _COMPARISONS:
            args.insert(0, Value(self.let(f"fcmp {_COMPARISONS[op]} {operands}"), "i1"))
        if op in ("where", "minimum", "maximum"):
            return Value(self.let(f"select {', '.join(map(self.typed, args))}"), real)
        if self.lanes == 1:
            return args[0]
        # The fence keeps a flag as wide as the numbers: LLVM would pack and unpack it at each use.
        flag = self.cast(args[0], f"i{_BITS[real]}")
        fenced = self._intrinsic("arithmetic.fence", self.cast(flag, real, "bitcast"))
        return self.cast(fenced, flag.element, "bitcast")
