"""Factories of pure functions, on any kind of array: (init, update) and (init, update, get)."""

import inspect
from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import Any

from ..model.foreign import Implementation, Native, Tree
from ..model.job import Job, Offer, Trace, Unsupported
from ..model.options import Options
from .arrays import Arrays, declared_arrays, possible_arrays
from .binding import Binding
from .calls import Overwritten, describe, require_intact
from .discovery import Discovery
from .driver import USUAL_FORMATS, Gradients, Group, Optimizer, Route, play


def functions_of(made: Implementation) -> tuple[Any, ...]:
    """Its two or three functions, if it is such a thing."""
    if isinstance(made, tuple):
        return made if len(made) in (2, 3) and all(map(callable, made)) else ()
    if "init" in getattr(made, "__dict__", ()) or _updates_like_optax(type(made)):
        return made.init, made.update
    return ()


def _updates_like_optax(cls: type) -> bool:
    """update(self, updates, state, params), as opposed to update(self, x, g, state)."""
    update = getattr(cls, "update", None)
    if not (hasattr(cls, "init") and inspect.isfunction(update)):
        return False
    return list(inspect.signature(update).parameters)[2:3] in (["state"], ["opt_state"])


def is_transformation(cls: type) -> bool:
    return issubclass(cls, tuple) or _updates_like_optax(cls)


class Transformation(Optimizer):
    def __init__(self, arrays: Arrays, binding: Binding, job: Job, groups: list[Group]) -> None:
        self.arrays = arrays
        super().__init__(binding, job, groups)

    def build(self) -> None:
        rates, keywords = self.groups[0].lr, self.keywords()
        self._start(keywords)
        if len(set(rates)) > 1:
            lr, zeros = self.binding.names["lr"], {i: v.x * 0 for i, v in self.tensors.items()}
            self._update(0, self._tree(zeros))  # if this raises, the schedule is not to blame
            keywords[lr] = lambda count: rates[int(count)]
            try:
                self._start(keywords)
                self._update(0, self._tree(zeros))
            except (TypeError, ValueError, AssertionError) as error:
                raise Unsupported(f"{lr} cannot be a schedule: {describe(error)}") from None
            self._start(keywords)

    def _start(self, keywords: dict[str, object]) -> None:
        self.made_with = keywords
        init, self.update, *self.get = functions_of(self.binding.call(keywords))
        self.params = self._tree({i: tensor.x for i, tensor in self.tensors.items()})
        self.state = init(self.params)

    def _tree(self, arrays: Mapping[int, Native]) -> Tree:
        """One tensor goes bare, and several in a dictionary."""
        leaves = {f"p{i}": self.arrays.copy(array) for i, array in arrays.items()}
        return leaves if len(self.tensors) > 1 else leaves.popitem()[1]

    def _leaf(self, tree: Tree, i: int) -> Native:
        return tree[f"p{i}"] if len(self.tensors) > 1 else tree

    def step(self, t: int, grads: Gradients) -> None:
        given = self._tree(grads)
        self._update(t, given)
        if self.arrays.kind != "jax":  # whose buffers may have been donated
            try:
                for i, g in grads.items():
                    require_intact(self._leaf(given, i), g)
            except Overwritten:
                if "inplace" not in inspect.signature(self.update).parameters:  # it says so itself
                    raise

    def _update(self, t: int, grads: Tree) -> None:
        takes = inspect.signature(self.update).parameters
        if self.get:
            self.state = self.update(*(t, grads, self.state)[len(takes) == 2 :])
            self.params = self.get[0](self.state)
            return
        if "params" in takes:
            updates, self.state = self.update(grads, self.state, params=self.params)
        else:
            updates, self.state = self.update(*(grads, self.state, self.params)[: len(takes)])
        if len(self.tensors) > 1:
            self.params = {key: x + updates[key] for key, x in self.params.items()}
        else:
            self.params = self.params + updates

    def read(self, i: int) -> Native:
        return self._leaf(self.params, i)

    def resume(self) -> None:
        _, self.update, *self.get = functions_of(self.binding.call(self.made_with))
        self.state = deepcopy(self.state)


def transformation_route(binding: Binding, options: Options) -> Route:
    def run(arrays: Arrays, job: Job) -> list[Trace]:
        return play(job, partial(Transformation, arrays, binding))

    arrays = declared_arrays(options, binding)
    behaviours = {"layout", "schedule", "shapes", "tensors", "resume", "instances"}
    offer = Offer(
        dtypes=USUAL_FORMATS,
        features=frozenset(behaviours | binding.features()),
        binding=str(binding) + (f", {arrays}" if arrays else ""),
    )
    return Route(offer, Discovery(lambda: possible_arrays(arrays), run), (binding,), on_device=True)
