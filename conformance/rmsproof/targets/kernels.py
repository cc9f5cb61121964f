"""Single-step functions. The harness owns every buffer, and surrounds each with guard elements."""

from typing import Any

import numpy as np

from rmsproof_spec.formats import Array
from rmsproof_spec.rules import SLOTS

from ..model.job import Job, TargetFailure
from .aliases import ROLE_OF
from .arrays import Arrays
from .binding import Binding
from .calls import numbers, require_intact
from .driver import Gradients, Group, Optimizer

KERNEL_DATA = ("x", "g", *ROLE_OF.values(), "t", "size")

GUARD = 1024  # elements on either side: the largest block of GPU threads
# Finite, since a stray update would turn NaN into the same NaN; small, so that any step shows.
_GUARD_VALUE = 3 / 1024


def kernel_features(binding: Binding) -> set[str]:
    """The start value is the harness's to set, and an extension needs a place for its state."""
    needs = {slot.needs: ROLE_OF[name] for name, slot in binding.rule.state.items()} | {
        "lr_decay": "t"
    }
    usable = {f for f in binding.features() if needs.get(f, "x") in binding.names}
    return usable - {"start"} | {"accumulator"}


class Guarded:
    """A vector in the middle of a longer one. JAX's arrays cannot be written to, and need none."""

    def __init__(self, arrays: Arrays, values: Array, name: str) -> None:
        self.name, self.guard = name, 0 if arrays.kind == "jax" else GUARD
        fence = np.full(self.guard, _GUARD_VALUE, values.dtype)
        self.whole = arrays.copy(np.concatenate([fence, values, fence]))
        self.inner = self.whole[GUARD:-GUARD] if self.guard else self.whole

    def require_guards(self) -> None:
        if not self.guard:
            return
        for side, fence in (("before", self.whole[:GUARD]), ("past", self.whole[-GUARD:])):
            if count := np.count_nonzero(numbers(fence, (GUARD,), self.name) != _GUARD_VALUE):
                edge = "the start" if side == "before" else "the end"
                message = f"{count} element(s) {side} {edge} of {self.name} were written"
                raise TargetFailure("buffer-overrun", message)


class Kernel(Optimizer):
    def __init__(self, arrays: Arrays, binding: Binding, job: Job, groups: list[Group]) -> None:
        self.arrays = arrays
        super().__init__(binding, job, groups)

    def build(self) -> None:
        ((self.index, tensor),) = self.tensors.items()
        values = {"x": tensor.x, "state": self.binding.first_state(tensor)}
        roles = {name: role for role, name in self.binding.names.items()}
        extra = [roles[n] for n in self.binding.parameters if roles.get(n) in SLOTS]
        values |= {role: np.zeros_like(tensor.x, tensor.state_dtype) for role in extra}
        self.buffers = [Guarded(self.arrays, v, role) for role, v in values.items()]
        self.held = {buffer.name: buffer.inner for buffer in self.buffers}

    def step(self, t: int, grads: Gradients) -> None:
        g = grads[self.index]
        gradient = Guarded(self.arrays, g, "g")
        data = {**self.held, "g": gradient.inner, "t": t + 1, "size": g.size}
        self._take(self.binding.call(self.keywords(t, **data)))
        if t in (0, len(self.groups[0].lr) - 1):  # damage stays, so the rounds between need no look
            for buffer in (*self.buffers, gradient):
                buffer.require_guards()
        if self.arrays.kind != "jax":  # whose buffers may have been donated
            require_intact(gradient.inner, g)

    def _take(self, answer: Any) -> None:
        """Nothing or a status, if all was done in place; else x, or (x, state, …)."""
        if (
            answer is None
            or isinstance(answer, int)
            or any(answer is v for v in self.held.values())
        ):
            return
        parts = answer if isinstance(answer, tuple | list) else (answer,)
        if not 1 <= len(parts) <= len(self.held):
            message = f"the kernel returned {len(parts)} values, not ({', '.join(self.held)})"
            raise TargetFailure("bad-answer", message)
        self.held |= dict(zip(self.held, parts, strict=False))

    def read(self, i: int) -> Any:
        return self.held["x"]

    def exposed(self, i: int) -> dict[str, Any]:
        if self.held["state"] is None:
            raise TargetFailure("bad-answer", "the kernel returned None for its state")
        return {"accumulator": self.held["state"]}
