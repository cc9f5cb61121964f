"""MLX's RMSprop, Adagrad, Adam and AdamW, and any subclass of mlx.optimizers.Optimizer."""

from copy import deepcopy
from functools import cache
from typing import Any

import mlx.core as mx
import mlx.optimizers
import numpy as np
from mlx.utils import tree_map

from rmsproof_spec.dialects import Declared
from rmsproof_spec.rules import Algorithm

from ...model.foreign import Native, Tree
from ...model.options import Options
from ..binding import Binding
from ..calls import require_intact
from ..driver import Gradients, Optimizer, Route, stateful
from . import with_one_count

OPTIMIZERS = {
    "rmsprop": mlx.optimizers.RMSprop,
    "adagrad": mlx.optimizers.Adagrad,
    "adam": mlx.optimizers.Adam,
    "adamw": mlx.optimizers.AdamW,
}

SLOTS = {"mean": "m", "accumulator": "v"}
BEHAVIOURS = ("schedule", "shapes", "tensors", "resume")


def _array(values: object, dtype: str) -> Native:
    wide = np.array(values, np.float64 if dtype == "float64" else np.float32, order="C")
    return mx.array(wide, dtype=getattr(mx, dtype))


def _numpy(array: Native) -> Any:
    return np.array(array.astype(mx.float32) if array.dtype == mx.bfloat16 else array)


@cache
def _compiled(algorithm: Algorithm) -> Any:
    """The settings are inputs, so one compilation serves them all."""

    def step(settings: dict[str, Any], state: Tree, grads: Tree, x: Native) -> Tree:
        optimizer = OPTIMIZERS[algorithm](0.0)
        vars(optimizer).update(settings)
        optimizer.state = state
        return optimizer.apply_gradients(grads, x), optimizer.state

    return mx.compile(step)


class Mlx(Optimizer):
    def build(self) -> None:
        self.params = {f"p{i}": _array(v.x, self.job.dtype) for i, v in self.tensors.items()}
        self.optimizer = self.binding.call(self.keywords())
        self.optimizer.init(self.params)

    def step(self, t: int, grads: Gradients) -> None:
        if (lr := self.new_rate(t)) is not None:
            self.optimizer.learning_rate = lr
        given = {f"p{i}": _array(g, self.job.dtype) for i, g in grads.items()}
        if self.job.path == "compiled":
            held = {k: v for k, v in vars(self.optimizer).items() if not k.startswith("_")}
            settings = tree_map(
                lambda v: _array(v, self.job.dtype) if isinstance(v, float) else v, held
            )
            step = _compiled(self.job.algorithm)
            moved, self.optimizer.state = step(settings, self.optimizer.state, given, self.params)
        else:
            moved = self.optimizer.apply_gradients(given, self.params)
        self.params |= moved
        for i, g in grads.items():
            require_intact(_numpy(given[f"p{i}"]), g)

    def read(self, i: int) -> Native:
        return _numpy(self.params[f"p{i}"])

    def resume(self) -> None:
        saved = deepcopy(self.optimizer.state)
        self.optimizer = self.binding.call(self.keywords())
        self.optimizer.state = saved


class BuiltIn(Mlx):
    def build(self) -> None:
        super().build()
        for i, tensor in self.tensors.items():
            for name, values in tensor.state.items():
                self.optimizer.state[f"p{i}"][SLOTS[name]] = _array(values, self.job.dtype)

    def exposed(self, i: int) -> dict[str, Native]:
        state = self.optimizer.state[f"p{i}"]
        return {name: _numpy(state[key]) for name, key in SLOTS.items() if key in state}


def adopt(optimizer: object, algorithm: Algorithm, options: Options) -> Route:
    binding = Binding(optimizer, algorithm, options).complete()
    behaviours = [*BEHAVIOURS, *with_one_count(binding)]
    return stateful(Mlx, binding, behaviours, versions={"mlx": mx.__version__})


def built_in(algorithm: Algorithm, options: Options) -> Route:
    binding = Binding(OPTIMIZERS[algorithm], algorithm, options)
    nearest = {
        "bias_correction": Declared("corrections-missing") not in binding.convention.deviations
    }
    binding.nearest(**{name: v for name, v in nearest.items() if name in binding.parameters})
    return stateful(
        BuiltIn,
        binding,
        [*BEHAVIOURS, *with_one_count(binding), "accumulator"],
        paths=["eager", "compiled"],
        versions={"mlx": mx.__version__},
    )
