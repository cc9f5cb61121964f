"""A `Program` as machine code, through LLVM."""

import ctypes
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from .instructions import REALS
from .loops import Loops
from .program import Program


def compilable(dtype: Any) -> bool:
    return np.finfo(dtype).nmant in REALS


def compiled(program: Program, stream: np.dtype[np.generic]) -> Callable[..., int]:
    """The function that `Loops` describes. It releases the interpreter's lock while it runs."""
    loops = Loops(program, stream)
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=llvm.get_host_cpu_features().flatten(),
        opt=2,
        jit=True,
    )
    if __import__("os").environ.get("ASM"): open("/tmp/a.s","w").write(machine.emit_assembly(llvm.parse_assembly(str(loops))))
    module = llvm.parse_assembly(str(loops), llvm.create_context())
    engine = llvm.create_mcjit_compiler(module, machine)
    types = (ctypes.c_void_p if p.startswith("ptr") else ctypes.c_int64 for p in loops.parameters)
    function: Any = ctypes.CFUNCTYPE(ctypes.c_int64, *types)(engine.get_function_address("run"))
    function.engine = engine  # owns the code
    return function  # type: ignore[no-any-return]
