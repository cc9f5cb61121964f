"""A `Program` as machine code, through LLVM."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from ..program import Program
from ..workers import LINE
from .assembly import Block
from .instructions import REALS
from .loops import Loops


def compilable(dtype: Any) -> bool:
    return np.finfo(dtype).nmant in REALS


def compiled(program: Program, stream: np.dtype[np.generic]) -> Callable[..., int]:
    """The function that `Loops` describes."""
    return _function(str(Loops(program, stream)), 5)


@cache
def streaming_copy() -> Callable[[int, int, int], int]:
    """A `memcpy` of at least a `LINE`, to the start of one, that leaves the cache as it is."""
    b, line = Block(), f"<{LINE} x i8>"
    last = b.let(f"sub i64 %bytes, {LINE}")
    with b.loop(0, last, LINE) as i:
        data, to = b.load(line, b.at("i8", "%from", i)), b.at("i8", "%to", i)
        b.do(f"store {line} {data}, ptr {to}, align {LINE}, !nontemporal !{{i32 1}}")
    b.do("fence seq_cst")
    b.store(line, b.load(line, b.at("i8", "%from", last)), b.at("i8", "%to", last))
    return _function(f"define i64 @run(ptr %to, ptr %from, i64 %bytes) {{\n{b}\nret i64 0\n}}", 3)


def _function(module: str, arguments: int) -> Callable[..., int]:
    """The module's `run`, of addresses and sizes. It releases the interpreter's lock meanwhile."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=llvm.get_host_cpu_features().flatten(),
        opt=2,
        jit=True,
    )
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(module, llvm.create_context()), machine)
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * arguments)
    function: Any = prototype(engine.get_function_address("run"))
    function.engine = engine  # owns the code
    return function  # type: ignore[no-any-return]
