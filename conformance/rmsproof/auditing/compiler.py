"""A `Program` as machine code: two loops of vector instructions, through LLVM."""

import ctypes
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from rmsproof_spec.tracer import Varies, needed

from .instructions import REALS, Writer
from .program import Program

LANES = 8

# Coordinates do not interact, so the vectors and the odd columns each run through all the rounds.
_LOOPS = """
define internal i32 @{name}({parameters}, i64 %from, i64 %to) {{
entry:
{entry}
  %empty = icmp eq i64 %from, %to
  br i1 %empty, label %exit, label %round
round:
  %t = phi i64 [0, %entry], [%t.next, %round.end]
  %round.top = phi i32 [0, %entry], [%top.next, %round.end]
{round}
  br label %column
column:
  %i = phi i64 [%from, %round], [%i.next, %column.end]
  %top = phi i32 [%round.top, %round], [%top.next, %column.end]
  %i.next = add i64 %i, {lanes}
  %more = icmp ult i64 %i.next, %to
  %i.ahead = select i1 %more, i64 %i.next, i64 %i
{column}
  br i1 {cleared}, label %quick, label %full, !prof !{{!"branch_weights", i32 1000, i32 1}}
quick:
{quick}
  br label %column.end
full:
{full}
  br label %column.end
column.end:
  %top.next = phi i32 [%top, %quick], [{full_top}, %full]
  br i1 %more, label %column, label %round.end
round.end:
  %t.next = add i64 %t, 1
  %again = icmp ult i64 %t.next, %rounds
  br i1 %again, label %round, label %exit
exit:
  %highest = phi i32 [0, %entry], [%top.next, %round.end]
  ret i32 %highest
}}
"""
_ENTRY = """
define i32 @run({parameters}) {{
  %whole = and i64 %columns, -{lanes}
  %a = call i32 @vectors({parameters}, i64 0, i64 %whole)
  %b = call i32 @rest({parameters}, i64 %whole, i64 %columns)
  %higher = icmp ugt i32 %a, %b
  %highest = select i1 %higher, i32 %a, i32 %b
  ret i32 %highest
}}
"""


def compilable(dtype: Any) -> bool:
    return np.finfo(dtype).nmant in REALS


class _Loops(Writer):
    """Fills in `_LOOPS` for one number of lanes."""

    def __init__(self, program: Program, stream: Any, lanes: int) -> None:
        super().__init__(program.plan.dtype, stream, lanes)
        self.program = program
        self.parts: dict[str, Any] = {"lanes": lanes}
        self._hoist()
        self._screen()
        self._full()

    def _hoist(self) -> None:
        p, real = self.program, self.real
        carried = (term for c in p.carried for term in (c.cleared, c.following))
        everything = [p.cleared, *p.cleared_as.values(), *p.details, *carried]
        for k, term in enumerate(p.fixed):
            self.values[term.index] = self.broadcast(self.at(real, "%fixed", k))
        self.compute(everything, Varies.BY_RUN)
        self.state = [self.at(real, "%state", (k, "%columns")) for k in range(len(p.carried))]
        # The root and the division take long, so each vector's are begun one vector ahead.
        slow = (v for v in needed([p.cleared]) if v.op == "narrow" and v.args[0].op != "input")
        self.ahead = [(term, self.let(f"alloca {self.vector(self.stream)}")) for term in slow]
        self.parts["entry"] = self.block()

        row = self.at(real, "%schedule", ("%t", len(p.scheduled)))
        for k, term in enumerate(p.scheduled):
            self.values[term.index] = self.broadcast(self.at(real, row, k))
        self.compute(everything, Varies.BY_ROUND)
        self.rows = [
            self.at("i8", f"%s{k}", ("%t", f"%s{k}.stride")) for k in range(len(p.streams))
        ]
        self.hoisted = dict(self.values)

    def _turn_to(self, column: str, how: str = "") -> list[str]:
        """Forget all but what is hoisted, load this column's inputs, and say where its state is."""
        p, stream, self.values = self.program, self.stream, dict(self.hoisted)
        for term, row in zip(p.streams, self.rows, strict=True):
            self.values[term.index] = self.load(stream, self.at(stream, row, column), how)
        pointers = [self.at(self.real, row, column) for row in self.state]
        for carried, pointer in zip(p.carried, pointers, strict=True):
            self.values[carried.term.index] = self.load(self.real, pointer, how)
        return pointers

    def _count(self, code: Any, more: Any) -> None:
        pointer = self.at("i64", "%counts", code)
        count = self.let(f"add i64 {self.let(f'load i64, ptr {pointer}')}, {more}")
        self.lines.append(f"  store i64 {count}, ptr {pointer}")

    def _begin(self, column: str) -> None:
        self._turn_to(column)
        for term, slot in self.ahead:  # volatile, or LLVM would put the work off until it is needed
            self.store(self.value(term, self.stream), slot, "volatile")

    def _screen(self) -> None:
        p, flags, bits = self.program, self.vector("i1"), f"i{self.lanes}"
        self._begin("%from")
        self.parts["round"] = self.block()
        begun = {term.index: self.load(self.stream, slot) for term, slot in self.ahead}
        self._begin("%i.ahead")
        pointers = self._turn_to("%i")
        self.values |= begun
        every = f"vector.reduce.and.v{self.lanes}i1"
        self.parts["cleared"] = self.call("i1", every, flags, self.value(p.cleared, "i1").name)
        self.parts["column"] = self.block()

        for carried, pointer in zip(p.carried, pointers, strict=True):
            self.store(self.value(carried.cleared, self.real), pointer)
        for code, flag in p.cleared_as.items():
            mask = self.let(f"bitcast {self.typed(self.value(flag, 'i1'))} to {bits}")
            mask = self.let(f"zext {bits} {mask} to i64")
            self._count(int(code), self.call("i64", "ctpop.i64", "i64", mask))
        self.parts["quick"] = self.block()

    def _full(self) -> None:
        # Volatile loads make it start afresh, which leaves the screen all the registers.
        p, pointers = self.program, self._turn_to("%i", "volatile")
        for carried, pointer in zip(p.carried, pointers, strict=True):
            self.store(self.value(carried.following, self.real), pointer)
        first = self.at("double", "%details", ("%t", "%columns"), "%i")
        for k, term in enumerate(p.details):
            self.store(self.value(term, "double"), self.at("double", first, (k, "%details.stride")))
        codes = self.value(p.details.code, "i32", "fptosi")
        for lane in range(self.lanes):
            code = self.let(f"extractelement {self.typed(codes)}, i32 {lane}")
            self._count(self.let(f"zext i32 {code} to i64"), 1)
        top = self.call(
            "i32", f"vector.reduce.umax.v{self.lanes}i32", self.vector("i32"), codes.name
        )
        self.parts["full_top"] = self.call("i32", "umax.i32", "i32", top, "%top")
        self.parts["full"] = self.block()


def compiled(program: Program, stream: Any) -> Callable[..., int]:
    """A function of the `parameters` below, which releases the interpreter's lock while it runs.

    It adds to `counts`, advances `state`, writes the `details` of what the screen does not clear, and
    returns the highest code among those.
    """
    parameters = ["ptr %details", "i64 %details.stride", "ptr %schedule", "i64 %rounds"]
    parameters += ["i64 %columns", "ptr %fixed", "ptr %state", "ptr %counts"]
    for k in range(len(program.streams)):
        parameters += [f"ptr %s{k}", f"i64 %s{k}.stride"]
    joined = ", ".join(parameters)
    lanes = LANES if program.plan.dtype == np.float64 else 1
    vectors, rest = _Loops(program, stream, lanes), _Loops(program, stream, 1)
    source = _LOOPS.format(name="vectors", parameters=joined, **vectors.parts)
    source += _LOOPS.format(name="rest", parameters=joined, **rest.parts)
    source += _ENTRY.format(parameters=joined, lanes=lanes)
    source += "\n".join(sorted(vectors.declarations | rest.declarations))

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=llvm.get_host_cpu_features().flatten(),
        opt=2,
        jit=True,
    )
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(source, llvm.create_context()), machine)
    types = (ctypes.c_void_p if p.startswith("ptr") else ctypes.c_int64 for p in parameters)
    function: Any = ctypes.CFUNCTYPE(ctypes.c_int32, *types)(engine.get_function_address("run"))
    function.engine = engine  # owns the code
    return function  # type: ignore[no-any-return]
