"""Plain classes: settings go to the constructor, and a method takes one step.

The parameters may go to either. They may be one array, a list or a dictionary of arrays, or
objects that carry their own `.grad`. What the signatures leave open, a trial settles.
"""

import inspect
from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import cache, partial
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from rmsproof_spec.formats import Array, FormatName
from rmsproof_spec.rules import Algorithm

from ..errors import UsageError
from ..model.foreign import Native, Tree
from ..model.job import Job, Offer, Trace, Unsupported
from ..model.options import Options
from .aliases import PLURALS
from .arrays import Arrays, declared_arrays, possible_arrays
from .binding import Binding
from .calls import describe, require_intact
from .configs import with_config
from .discovery import Discovery, easy_job
from .driver import USUAL_FORMATS, Gradients, Group, Optimizer, Route, play

METHODS = ("step", "update", "apply_gradients", "update_params", "apply", "__call__")
_METHOD_DATA = ("x", "g", "state", "t", "key")
_CONSTRUCTOR_DATA = ("x", "size", "shape", "dtype", "config")
_INITIALIZERS = ("init", "init_state", "initialize")
# What code that was written for vectors raises on another shape.
_OF_A_SHAPE = (ValueError, TypeError, IndexError, RuntimeError, AssertionError, ZeroDivisionError)

Container = Literal["array", "list", "dict"]


class Style(Struct, frozen=True):
    arrays: Arrays
    container: Container


class Parameter(np.ndarray[Any, Any]):
    """An array that, like a framework's parameter, has `.data` and `.grad`."""

    grad: Any = None
    __hash__ = object.__hash__  # type: ignore[assignment]

    @property  # type: ignore[override]
    def data(self) -> Array:
        return np.asarray(self)

    @data.setter
    def data(self, values: Array) -> None:
        self[...] = values

    value = data


class PlainClass(Optimizer):
    def __init__(
        self, style: Style, method: Binding, binding: Binding, job: Job, groups: list[Group]
    ) -> None:
        self.style, self.method = style, method
        super().__init__(binding, job, groups)

    def build(self) -> None:
        # One that is told which array it is given takes several, each in a call of its own.
        taken = self.method.names.keys() & {"x", "key", "state"}
        self.in_turn = self.style.container == "array" and taken == {"x", "key"}
        self.in_turn &= "x" not in self.binding.names
        if self.style.container == "array" and len(self.tensors) > 1 and not self.in_turn:
            raise Unsupported("it takes one array")
        self.x = {i: self._parameter(tensor.x) for i, tensor in self.tensors.items()}
        self.params = self._packed(self.x)
        self._construct()
        self.state = None
        if "state" in self.method.names:
            if init := next((n for n in _INITIALIZERS if hasattr(self.optimizer, n)), None):
                self.state = getattr(self.optimizer, init)(self.params)
            elif self.method.required(self.method.names["state"]):
                (slot, *others) = self.binding.rule.slots(())
                if others:
                    raise Unsupported("it takes a state, and has no init method to make one")
                first = {i: self.binding.first_state(v, slot) for i, v in self.tensors.items()}
                self.state = self._packed({i: self.style.arrays.copy(v) for i, v in first.items()})

    def _parameter(self, values: Array) -> Native:
        x = self.style.arrays.copy(values)
        if "g" in self.method.names:
            return x
        return x.view(Parameter) if isinstance(x, np.ndarray) else x.requires_grad_()

    def _construct(self) -> None:
        if len(self.x) > 1 and self.binding.names.keys() & {"size", "shape"}:
            raise Unsupported("it is built for one shape")
        x, first = next(iter(self.x.values())), next(iter(self.tensors.values())).x
        facts = {"size": first.size, "shape": first.shape, "dtype": x.dtype}
        self.optimizer = self.binding.call(self.keywords(x=self.params, **facts))

    def _packed(self, arrays: dict[int, object]) -> Tree:
        if self.style.container == "dict":
            return {f"p{i}": array for i, array in arrays.items()}
        return (
            list(arrays.values()) if self.style.container == "list" else next(iter(arrays.values()))
        )

    def step(self, t: int, grads: Gradients) -> None:
        if (lr := self.new_rate(t)) is not None and "lr" not in self.method.names:
            self._assign(dict.fromkeys(self._rate_attributes(), lr))
        given = {i: self.style.arrays.copy(g) for i, g in grads.items()}
        if "g" not in self.method.names:
            for i, p in self.x.items():
                p.grad = given[i]
        if self.in_turn:
            for i, g in given.items():
                self.params = self.x[i]
                self._call(t, g, key=i)
                self.x[i] = self.params
        else:
            self._call(t, self._packed(given), key=0)
        for i, g in grads.items():
            require_intact(given[i], g)

    def _call(self, t: int, g: object, key: int) -> None:
        group, method = (
            self.groups[0],
            getattr(self.optimizer, _method_name(self.optimizer, self.method)),
        )
        data = {"x": self.params, "g": g, "state": self.state, "t": t + 1, "key": key}
        keywords = self.method.keywords(self.job, group.settings, group.lr[t], **data)
        self._take(self.method.call(keywords, method))

    def _take(self, answer: object) -> None:
        """The new parameters are in the object if it keeps them, else in the answer, else in place."""
        if "state" in self.method.names and isinstance(answer, tuple) and len(answer) == 2:
            answer, self.state = answer
        if "x" not in self.method.names:
            names = (self.binding.names["x"], *self.binding.aliases["x"])
            kept = (
                getattr(self.optimizer, prefix + n, None) for n in names for prefix in ("", "_")
            )
            answer = next((v for v in kept if self._holds_arrays(v)), answer)
        if self._holds_arrays(answer):
            self.params = answer

    def _holds_arrays(self, value: object) -> bool:
        """As opposed to None, a loss, or the optimizer itself."""
        ndim = min(tensor.x.ndim for tensor in self.tensors.values())
        return isinstance(value, Mapping | list | tuple) or getattr(value, "ndim", -1) >= min(
            ndim, 1
        )

    def read(self, i: int) -> Native:
        if self.style.container == "array":
            return self.x[i] if self.in_turn else self.params
        return self.params[f"p{i}" if self.style.container == "dict" else list(self.x).index(i)]

    def resume(self) -> None:
        saved = deepcopy(self.optimizer.state_dict())
        rates = {n: getattr(self.optimizer, n) for n in self._rate_attributes()}
        self._construct()
        self._assign(rates)
        self.optimizer.load_state_dict(saved)

    def _assign(self, attributes: dict[str, float]) -> None:
        """One that is read-only is left alone: that is no fault of the class."""
        for name, value in attributes.items():
            try:
                setattr(self.optimizer, name, value)
            except AttributeError:
                if getattr(getattr(type(self.optimizer), name, None), "fset", None):
                    raise  # from its own setter

    def _rate_attributes(self) -> set[str]:
        names = {self.binding.names.get("lr", "lr"), "lr", "learning_rate"}
        return {name for name in names if isinstance(getattr(self.optimizer, name, None), float)}


def _method_name(optimizer: object, method: Binding) -> str:
    """It need not be the function's own, after a decorator or an assignment."""
    return next(n for n in METHODS if getattr(type(optimizer), n, None) == method.function)


def class_route(factory: object, cls: type, algorithm: Algorithm, options: Options) -> Route:
    """`factory` makes instances of `cls`, and is usually the class itself."""
    constructor, method = _bindings(factory, cls, algorithm, options)
    declared = declared_arrays(options, method, constructor)

    def styles() -> Iterator[Style]:
        names = {b.names.get(role) for b in (constructor, method) for role in ("x", "g")}
        order: list[Container] = (
            ["list", "dict", "array"] if names & PLURALS else ["array", "list", "dict"]
        )
        return (Style(arrays, c) for arrays in possible_arrays(declared) for c in order)

    def run(style: Style, job: Job) -> list[Trace]:
        return play(job, lambda job, groups: PlainClass(style, method, constructor, job, groups))

    discovery = Discovery(styles, run, lambda style: (8,) if style.container == "array" else (8, 3))

    @cache
    def follows_schedule(dtype: FormatName) -> bool:
        """Assigning to its learning rate is a way to schedule it only if that has any effect."""
        steady, changed = (discovery(easy_job(algorithm, dtype, 8, lr=lr))[0] for lr in (0.5, 2.0))
        return not np.array_equal(steady.x, changed.x)

    def run_if_able(job: Job) -> list[Trace]:
        scheduled = any(len(set(tensor.lr)) > 1 for tensor in job.tensors)
        if scheduled and "lr" not in method.names and not follows_schedule(job.dtype):
            raise Unsupported("its learning rate is fixed when it is built")
        try:
            return discovery(job)
        except _OF_A_SHAPE as error:
            if all(tensor.x.ndim == 1 and tensor.x.size for tensor in job.tensors):
                raise
            # It never promised more.
            raise Unsupported(f"it takes only vectors: {describe(error)}") from None

    features = {"layout", "schedule", "tensors", "shapes", "instances"}
    if hasattr(cls, "state_dict") and hasattr(cls, "load_state_dict"):
        features.add("resume")
    offer = Offer(
        dtypes=USUAL_FORMATS,
        features=frozenset(features | constructor.features() | method.features()),
        binding=f"{constructor}.{method}" + (f", {declared}" if declared else ""),
    )
    return Route(offer, run_if_able, (constructor, method), on_device=True)


def _bindings(
    factory: object, cls: type, algorithm: Algorithm, options: Options
) -> tuple[Binding, Binding]:
    """The constructor's, and that of the first method with which it adds up to an optimizer."""
    bind = partial(Binding, algorithm=algorithm, options=options)
    refusals = []
    for name in (n for n in METHODS if any(n in vars(base) for base in cls.__mro__)):
        takes_self = inspect.isfunction(inspect.getattr_static(cls, name))
        method = partial(bind, getattr(cls, name), data=_METHOD_DATA, skip=int(takes_self))
        try:
            built = partial(bind, factory, data=_CONSTRUCTOR_DATA, positional=["x"])
            constructor = with_config(partial(built, elsewhere=method().names), options).complete()
            owns = "x" in constructor.names
            order, needed = (["g"], []) if owns else (["x", "g", "state"], ["x", "g"])
            return constructor, method(positional=order, elsewhere=constructor.names).complete(
                *needed
            )
        except UsageError as refusal:
            refusals.append(refusal)
    raise refusals[0] if refusals else bind(factory).refusal("it has no step or update method")
