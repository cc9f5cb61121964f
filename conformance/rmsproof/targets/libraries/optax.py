"""Optax's rmsprop, adagrad, adam and adamw, and any factory of an (init, update) pair like them."""

import inspect
from functools import partial
from operator import getitem
from typing import Any

import jax
import numpy as np
import optax

from rmsproof_spec.dialects import Declared
from rmsproof_spec.rules import Algorithm

from ...model.foreign import Implementation, Native, Tree
from ...model.job import Unsupported
from ...model.options import Options
from ..arrays import Arrays
from ..binding import Binding
from ..calls import describe
from ..driver import Gradients, OnArrays, Route, stateful

OPTIMIZERS = {
    "rmsprop": optax.rmsprop,
    "adagrad": optax.adagrad,
    "adam": optax.adam,
    "adamw": optax.adamw,
}

_MOMENTS = {"mean": "mu", "accumulator": "nu", "maximum": "nu_max"}
SLOTS = {
    "rmsprop": {"accumulator": "nu"},
    "adagrad": {"accumulator": "sum_of_squares"},
    "adam": _MOMENTS,
    "adamw": _MOMENTS,
}
BEHAVIOURS = ("schedule", "shapes", "tensors", "resume")


def adam_or_amsgrad(
    learning_rate: object, amsgrad: bool = False, **settings: object
) -> Implementation:
    return (optax.amsgrad if amsgrad else optax.adam)(learning_rate, **settings)


_ADAM = inspect.signature(optax.adam)
_AMSGRAD = inspect.Parameter("amsgrad", inspect.Parameter.KEYWORD_ONLY, default=False)
vars(adam_or_amsgrad)["__signature__"] = _ADAM.replace(
    parameters=[*_ADAM.parameters.values(), _AMSGRAD]
)


def _apply(transformation: Implementation, x: Native, g: Native, state: Tree) -> Tree:
    update = transformation.update if hasattr(transformation, "update") else transformation[1]
    updates, state = update(g, state, x)
    return optax.apply_updates(x, updates), state


_entry = jax.jit(getitem)  # far quicker than indexing eagerly


@partial(jax.jit, static_argnums=(0, 1))
def _apply_compiled(
    factory: Implementation, flags: Any, numbers: Tree, x: Native, g: Native, state: Tree
) -> Tree:
    """The settings are traced, as under `inject_hyperparams`, so one compilation serves them all."""
    return _apply(factory(**dict(flags), **numbers), x, g, state)


class Optax(OnArrays):
    def build(self) -> None:
        self.params = self._tree({i: tensor.x for i, tensor in self.tensors.items()})
        self.transformation = self._new()
        self.state = self._init(self.transformation)
        for name, key in self.slots.items():
            if all(name in tensor.state for tensor in self.tensors.values()):
                given = self._tree({i: tensor.state[name] for i, tensor in self.tensors.items()})
                self.state = (self.state[0]._replace(**{key: given}), *self.state[1:])

    def _tree(self, values: dict[int, Native], arrays: Arrays | None = None) -> Tree:
        """One tensor goes bare, and several in a dictionary."""
        leaves = {f"p{i}": (arrays or self.arrays).copy(v) for i, v in values.items()}
        return leaves if len(self.tensors) > 1 else leaves.popitem()[1]

    def _leaf(self, tree: Tree, i: int) -> Native:
        return tree[f"p{i}"] if len(self.tensors) > 1 else tree

    def _init(self, transformation: Implementation) -> Tree:
        init = transformation.init if hasattr(transformation, "init") else transformation[0]
        return init(self.params)

    def _new(self) -> Implementation:
        rates, lr = self.groups[0].lr, self.binding.names["lr"]
        if len(set(rates)) == 1 or self.job.path == "jit":
            return self.binding.call(self.keywords())
        table = jax.numpy.asarray(rates)
        scheduled = self.keywords() | {lr: lambda count: _entry(table, count)}
        try:
            self._try(scheduled)
        except (TypeError, ValueError, AssertionError) as error:
            self._try(self.keywords())  # if this raises too, the schedule is not to blame
            raise Unsupported(f"{lr} cannot be a schedule: {describe(error)}") from None
        return self.binding.call(scheduled)

    def _try(self, keywords: dict[str, object]) -> None:
        trial = self.binding.call(keywords)
        _apply(trial, self.params, self.params, self._init(trial))

    def step(self, t: int, grads: Gradients) -> None:
        if self.job.path == "jit":
            # It takes NumPy's arrays as they are, in less time than converting them takes.
            data = (self.params, self._tree(grads, Arrays("numpy")), self.state)
            keywords = self.keywords(t)
            numbers = {name: v for name, v in keywords.items() if isinstance(v, float)}
            flags = tuple(item for item in keywords.items() if item[0] not in numbers)
            self.params, self.state = _apply_compiled(self.binding.function, flags, numbers, *data)
        else:
            given = self._tree(grads)
            self.params, self.state = _apply(self.transformation, self.params, given, self.state)

    def read(self, i: int) -> Native:
        return self._leaf(self.params, i)

    def exposed(self, i: int) -> dict[str, Native]:
        state = self.state[0]._asdict() if self.slots else {}
        return {name: self._leaf(state[k], i) for name, k in self.slots.items() if k in state}

    def resume(self) -> None:
        def reloaded(leaf: object) -> Native:
            return self.arrays.copy(np.asarray(leaf)) if isinstance(leaf, jax.Array) else leaf

        self.transformation, self.state = self._new(), jax.tree.map(reloaded, self.state)


def _route(binding: Binding, options: Options, slots: dict[str, str], paths: list[str]) -> Route:
    return stateful(
        partial(Optax, Arrays("jax", options.device).checked(), slots),
        binding,
        [*BEHAVIOURS, *slots.keys() & {"accumulator"}],
        paths=paths,
        versions={"optax": optax.__version__, "jax": jax.__version__},
        on_device=True,
    )


def adopt(factory: object, algorithm: Algorithm, options: Options) -> Route:
    return _route(Binding(factory, algorithm, options).complete(), options, {}, [""])


def built_in(algorithm: Algorithm, options: Options) -> Route:
    binding = Binding(OPTIMIZERS[algorithm], algorithm, options)
    # optax.amsgrad is a function of its own, and answers only to a dialect that has its maximum.
    if (
        binding.function is optax.adam
        and Declared("maximum-of-corrected") in binding.convention.deviations
    ):
        binding = Binding(adam_or_amsgrad, algorithm, options)
    nearest = {"eps_in_sqrt": binding.convention.epsilon == "inside"}
    binding.nearest(**{name: v for name, v in nearest.items() if name in binding.parameters})
    return _route(binding, options, SLOTS[algorithm], ["eager", "jit"])
