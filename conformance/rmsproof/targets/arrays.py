"""The kinds of array that a function or a plain class may be given."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import numpy as np
from msgspec import Struct

from rmsproof_spec.formats import BFLOAT16, Array

from ..errors import UsageError
from ..model.foreign import Native
from ..model.options import Options
from .binding import Binding

KINDS = ("numpy", "torch", "jax")


class Arrays(Struct, frozen=True):
    kind: str = "numpy"
    device: str | None = None

    def copy(self, values: Array) -> Native:
        """A new array with these values, in their format and with their order of strides."""
        values = np.array(values, order="K")
        if self.kind == "torch":
            import torch

            if values.dtype == BFLOAT16.dtype:
                return torch.from_numpy(values.view(np.int16)).view(torch.bfloat16).to(self.device)
            return torch.from_numpy(values).to(self.device)
        if self.kind == "jax":
            import jax

            platform, _, index = (self.device or "").partition(":")
            return jax.device_put(
                values, jax.devices(platform)[int(index or 0)] if platform else None
            )
        return values

    def checked(self) -> "Arrays":
        """Refuse a library or a device that is not there."""
        try:
            import_module(self.kind)
        except ImportError:
            raise UsageError(f"--arrays {self.kind} needs: pip install {self.kind}") from None
        if self.kind == "numpy" and self.device not in (None, "cpu"):
            raise UsageError(f"--device {self.device}: this target runs on the CPU's arrays only")
        try:
            self.copy(np.zeros(1, np.float32))
        except Exception as error:
            reason = str(error).partition("\n")[0]
            raise UsageError(f"--device {self.device}: {self.kind} says: {reason}") from None
        return self

    def __str__(self) -> str:
        return f"{self.kind} arrays" + (f" on {self.device}" if self.device else "")


def declared_arrays(options: Options, *bindings: Binding) -> Arrays | None:
    """The kind that the options or the annotations name. None leaves it to a trial."""
    data = (
        b.parameters[b.names[role]]
        for b in bindings
        for role in ("x", "g")
        if b.names.get(role) in b.parameters
    )
    annotations = " ".join(str(parameter.annotation) for parameter in data)
    marks = {
        "torch": ("torch.", "Tensor"),
        "jax": ("jax.", "jnp."),
        "numpy": ("ndarray", "NDArray"),
    }
    named = [
        kind for kind in marks if kind in sys.modules and any(m in annotations for m in marks[kind])
    ]
    if options.device not in (None, "cpu"):
        named += [kind for kind in ("torch", "jax") if kind in sys.modules] + ["numpy"]
    kind = options.arrays or next(iter(named), None)
    return Arrays(kind, options.device).checked() if kind else None


def possible_arrays(declared: Arrays | None) -> Iterator[Arrays]:
    """NumPy's, and then those of each framework that the target has imported by then."""
    if declared:
        yield declared
    else:
        yield from (Arrays(kind) for kind in KINDS if kind in sys.modules)


@contextmanager
def jax_precision(dtype: str) -> Iterator[None]:
    """JAX narrows float64 to float32 in silence, unless it is told not to."""
    jax = sys.modules.get("jax")
    if jax is None or dtype != "float64" or jax.config.jax_enable_x64:
        yield
        return
    jax.config.update("jax_enable_x64", True)
    try:
        yield
    finally:
        jax.config.update("jax_enable_x64", False)
