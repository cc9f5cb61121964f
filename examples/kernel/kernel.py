"""Checks the C kernels beside this file through ctypes. It needs `cc`.

rmsproof check examples/kernel/kernel.py                    # passes
rmsproof check examples/kernel/kernel.py:rmsprop_unmasked   # writes past the end
"""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

with tempfile.TemporaryDirectory() as folder:
    built, source = Path(folder, "kernel.so"), Path(__file__).with_suffix(".c")
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", built, source, "-lm"], check=True)
    library = ctypes.CDLL(str(built))

# ctypes refuses any other format, which the verdict then counts as unsupported.
vectors = [np.ctypeslib.ndpointer(np.float32, flags="C_CONTIGUOUS")] * 3
for name, settings in (("rmsprop_step", 3), ("rmsprop_unmasked", 3), ("adagrad_step", 2)):
    function = getattr(library, name)
    function.argtypes = [ctypes.c_size_t, *vectors, *[ctypes.c_float] * settings]
    function.restype = None


def rmsprop(x, g, state, lr, rho, eps):
    library.rmsprop_step(x.size, x, g, state, lr, rho, eps)


def adagrad(x, g, state, lr, eps):
    library.adagrad_step(x.size, x, g, state, lr, eps)


def rmsprop_unmasked(x, g, state, lr, rho, eps):
    library.rmsprop_unmasked(x.size, x, g, state, lr, rho, eps)
