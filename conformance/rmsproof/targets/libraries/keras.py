"""Keras's RMSprop, Adagrad, Adam and AdamW, and any Keras optimizer class, on any backend."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from msgspec.structs import replace

from rmsproof_spec.rules import Algorithm

from ...model.foreign import Implementation, Native
from ...model.job import Job, Trace
from ...model.options import Options
from ..arrays import Arrays
from ..binding import Binding
from ..calls import require_intact
from ..driver import Gradients, Group, Optimizer, Route, stateful
from . import with_one_count

# Left to itself, Keras asks for TensorFlow whether or not that is installed.
if "keras" not in sys.modules and (
    _found := next(filter(find_spec, ("jax", "tensorflow", "torch")), None)
):
    os.environ.setdefault("KERAS_BACKEND", _found)
keras = import_module("keras")

OPTIMIZERS = {
    "rmsprop": keras.optimizers.RMSprop,
    "adagrad": keras.optimizers.Adagrad,
    "adam": keras.optimizers.Adam,
    "adamw": keras.optimizers.AdamW,
}

_MOMENTS = {"mean": "_momentums", "accumulator": "_velocities", "maximum": "_velocity_hats"}
SLOTS = {
    "rmsprop": {"accumulator": "_velocities"},
    "adagrad": {"accumulator": "_accumulators"},
    "adam": _MOMENTS,
    "adamw": _MOMENTS,
}
BEHAVIOURS = ("schedule", "shapes", "tensors", "resume")
BACKEND = keras.backend.backend()


class Keras(Optimizer):
    def __init__(
        self,
        slots: dict[str, str],
        compiled: dict[Any, Any],
        binding: Binding,
        job: Job,
        groups: list[Group],
    ) -> None:
        self.slots = slots  # the attribute that lists each slot's variables, where known
        self.compiled = compiled  # steps by their settings, shared between jobs
        super().__init__(binding, job, groups)

    def build(self) -> None:
        for i, tensor in self.tensors.items():
            self.x[i] = keras.Variable(self._tensor(tensor.x), dtype=self.job.dtype, name=f"p{i}")
        self._construct()
        for i, tensor in self.tensors.items():
            for name, values in tensor.state.items():
                self._variable(name, i).assign(self._tensor(values))

    def _tensor(self, values: Native) -> Native:
        copy = Arrays("torch" if BACKEND == "torch" else "numpy").copy(values)
        return keras.ops.convert_to_tensor(copy, self.job.dtype)

    def _construct(self) -> None:
        self.optimizer = self.binding.call(self.keywords())
        self.optimizer.build(list(self.x.values()))

    def step(self, t: int, grads: Gradients) -> None:
        if (lr := self.new_rate(t)) is not None:
            self.optimizer.learning_rate = lr
        # A compiled step takes NumPy's arrays as they are, in less time than converting them takes.
        copy = np.array if self.job.path == "jit" else self._tensor
        given = {i: copy(g) for i, g in grads.items()}
        if given and self.job.path == "jit":
            self._apply_compiled([given.get(i) for i in self.x])
        elif given:
            self.optimizer.apply(list(given.values()), [self.x[i] for i in given])
        for i, g in grads.items():
            require_intact(given[i], g)

    def _apply_compiled(self, grads: list[Native]) -> None:
        """As `fit` does on JAX. The learning rate is a variable, and all else a constant."""
        state, x = self.optimizer.variables, list(self.x.values())
        constants = self.keywords() | {self.binding.names["lr"]: None}
        key = (repr(constants), self.job.dtype, *(v.shape for v in x))
        if key not in self.compiled:
            self.compiled[key] = sys.modules["jax"].jit(self.optimizer.stateless_apply)
        new_x, new_state = self.compiled[key]([v.value for v in state], grads, [v.value for v in x])
        for variable, value in zip([*x, *state], [*new_x, *new_state], strict=True):
            variable.assign(value)

    def read(self, i: int) -> Native:
        return self.x[i].value

    def _variable(self, slot: str, i: int) -> Native:
        return getattr(self.optimizer, self.slots[slot])[list(self.x).index(i)]

    def exposed(self, i: int) -> dict[str, Native]:
        kept = (name for name, key in self.slots.items() if hasattr(self.optimizer, key))
        return {name: self._variable(name, i).value for name in kept}

    def resume(self) -> None:
        saved: dict[str, Native] = {}
        self.optimizer.save_own_variables(saved)
        self._construct()
        self.optimizer.load_own_variables(saved)


@contextmanager
def _float64() -> Iterator[None]:
    """Keras holds the learning rate in `floatx`, and caps every result at 32 bits unless told."""
    with ExitStack() as undo:
        undo.callback(keras.config.set_floatx, keras.config.floatx())
        keras.config.set_floatx("float64")
        if hasattr(keras.config, "set_x64_mode"):
            undo.callback(keras.config.set_x64_mode, keras.config.x64_mode())
            keras.config.set_x64_mode("explicit_x64")
        yield


def _route(binding: Binding, slots: dict[str, str], paths: list[str]) -> Route:
    route = stateful(
        partial(Keras, slots, {}),
        binding,
        [*BEHAVIOURS, *with_one_count(binding), *slots.keys() & {"accumulator"}],
        paths=paths,
        versions={"keras": keras.__version__, BACKEND: import_module(BACKEND).__version__},
    )

    def run(job: Job) -> list[Trace]:
        with _float64() if job.dtype == "float64" else ExitStack():
            return route.run(job)

    return replace(route, run=run, offer=replace(route.offer, binding=f"{binding}, on {BACKEND}"))


def adopt(optimizer: Implementation, algorithm: Algorithm, options: Options) -> Route:
    return _route(Binding(optimizer, algorithm, options).complete(), {}, [""])


def built_in(algorithm: Algorithm, options: Options) -> Route:
    binding = Binding(OPTIMIZERS[algorithm], algorithm, options).nearest()
    return _route(binding, SLOTS[algorithm], ["eager", "jit"] if BACKEND == "jax" else ["eager"])
