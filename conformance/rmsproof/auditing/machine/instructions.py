"""Traced terms as LLVM's vector instructions."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from rmsproof_spec.tracing.tracer import Term, Varies

from .assembly import Block

REALS = {23: "float", 52: "double", 63: "x86_fp80"}  # by the bits of the mantissa
_BITS = {"i1": 1, "i16": 16, "i32": 32, "i64": 64, "float": 32, "double": 64, "x86_fp80": 80}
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
_INTRINSICS = {"absolute": "fabs", "sqrt": "sqrt", "power": "pow", "fused": "fma"}


class Value(NamedTuple):
    name: str
    element: str  # a flag is an integer, with all its bits set or none
    lanes: int = 1

    @property
    def kind(self) -> str:
        return f"<{self.lanes} x {self.element}>"

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    def lane(self, b: Block, k: int) -> str:
        return b.let(f"extractelement {self}, i32 {k}")


class Writer:
    """Writes each term once, when it is first asked for, in the block that runs as often as it varies.

    Terms are computed in `real`, but in `narrow` once narrowed. What varies by coordinate is `lanes`
    wide. `read` writes the loading of an input, and `declarations` gathers the intrinsics in use.
    """

    def __init__(
        self,
        real: str,
        narrow: str,
        lanes: int,
        blocks: Mapping[Varies, Block],
        read: Callable[[Term, Block], Value],
        declarations: set[str],
    ) -> None:
        self.real, self.narrow, self.lanes = real, narrow, lanes
        self.blocks, self.read, self.declarations = blocks, read, declarations
        self.values: dict[int, Value] = {}  # by the index of the term
        self._converted: dict[tuple[int, str, int], Value] = {}

    def value(self, term: Term, element: str, lanes: int = 0) -> Value:
        key = term.index, element, lanes or self.lanes
        if key not in self._converted:
            b = self.blocks[term.varies]
            v = _cast(b, self._computed(term), element)
            if v.lanes < key[2]:
                first = f"<{key[2]} x i32> zeroinitializer"
                v = Value(b.let(f"shufflevector {v}, {v.kind} undef, {first}"), *key[1:])
            self._converted[key] = v
        return self._converted[key]

    def _computed(self, term: Term) -> Value:
        if term.index not in self.values:
            self.values[term.index] = self._operation(self.blocks[term.varies], term)
        return self.values[term.index]

    def call(self, b: Block, result: str, name: str, *args: Value) -> str:
        name = f"{result} @llvm.{name}.v{args[0].lanes}{_suffix(args[0].element)}"
        self.declarations.add(f"declare {name}({', '.join(v.kind for v in args)})")
        return b.let(f"call {name}({', '.join(map(str, args))})")

    def _operation(self, b: Block, term: Term) -> Value:
        op, lanes = term.op, self.lanes if term.varies == Varies.BY_COORDINATE else 1
        if op == "input":
            v = self.read(term, b)
            if v.element != "i16":
                return v
            v = _cast(b, v, "i32", "zext")  # a bfloat16 is the upper half of a float
            return _cast(b, v._replace(name=b.let(f"shl {v}, {_splat(v, 16)}")), "float", "bitcast")
        if op == "constant":
            return self._constant(term.low)
        if op in ("bitwise_and", "bitwise_or", "invert"):
            changing = (self._computed(v).element for v in term.args if v.varies == term.varies)
            element = min(changing, key=_BITS.__getitem__)
            p, *q = (self.value(v, element, lanes) for v in term.args)
            how, other = (op[8:], q[0].name) if q else ("xor", _splat(p, -1))
            return p._replace(name=b.let(f"{how} {p}, {other}"))
        if op == "residue":
            whole, kept = (self.value(term.args[0], v, lanes) for v in (self.real, self.narrow))
            lost = b.let(f"fsub {whole}, {_cast(b, kept, self.real).name}")
            return _cast(b, whole._replace(name=lost), self.narrow)

        real = self.narrow if term.narrow or op == "binade" else self.real
        flags = op == "where"
        args = [self.value(v, "i1" if k < flags else real, lanes) for k, v in enumerate(term.args)]
        result, operands = args[-1], ", ".join([str(args[0]), *(v.name for v in args[1:])])
        if op == "narrow":
            return result
        if op in _ARITHMETIC:
            return result._replace(name=b.let(f"{_ARITHMETIC[op]} contract {operands}"))
        if op in _INTRINSICS:
            return result._replace(name=self.call(b, result.kind, _INTRINSICS[op], *args))
        if op == "binade":  # only ever of numbers from the trace
            bits = _cast(b, result, f"i{_BITS[real]}", "bitcast")
            bits = bits._replace(name=b.let(f"and {bits}, {_splat(bits, _EXPONENT[real])}"))
            return _cast(b, bits, real, "bitcast")
        if op in _COMPARISONS:
            args.insert(0, Value(b.let(f"fcmp {_COMPARISONS[op]} {operands}"), "i1", lanes))
        if op in ("where", "minimum", "maximum"):
            return result._replace(name=b.let(f"select {', '.join(map(str, args))}"))
        if lanes == 1:
            return args[0]
        # The fence keeps a flag as wide as the numbers: LLVM would pack and unpack it at each use.
        flag = _cast(b, args[0], f"i{_BITS[real]}")
        fenced = self.call(b, result.kind, "arithmetic.fence", _cast(b, flag, real, "bitcast"))
        return _cast(b, result._replace(name=fenced), flag.element, "bitcast")

    def _constant(self, value: Any) -> Value:
        if isinstance(value, np.bool_):
            return Value(f"<i1 {int(value)}>", "i1")
        prefix = "0xK" if self.real == "x86_fp80" else "0x"
        return Value(f"<{self.real} {prefix}{value.tobytes()[:10][::-1].hex()}>", self.real)


def _suffix(element: str) -> str:
    return element if element[0] == "i" else f"f{_BITS[element]}"


def _splat(like: Value, value: int) -> str:
    return f"<{', '.join([f'{like.element} {value}'] * like.lanes)}>"


def _cast(b: Block, v: Value, element: str, how: str = "") -> Value:
    result = v._replace(element=element)
    if v.element == element:
        return v
    if element == "i1":
        return result._replace(name=b.let(f"icmp slt {v}, zeroinitializer"))
    wider = _BITS[v.element] < _BITS[element]
    how = how or (("trunc", "sext") if element[0] == "i" else ("fptrunc", "fpext"))[wider]
    return result._replace(name=b.let(f"{how} {v} to {result.kind}"))
