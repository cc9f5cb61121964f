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
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=llvm.get_host_cpu_features().flatten(),
        opt=2,
        jit=True,
    )
    module = llvm.parse_assembly(str(Loops(program, stream)), llvm.create_context())
    engine = llvm.create_mcjit_compiler(module, machine)
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 5)
    function: Any = prototype(engine.get_function_address("run"))
    function.engine = engine  # owns the code
    return function  # type: ignore[no-any-return]
