"""Plays a job on any stateful optimizer, so that an adapter only says how to take one step."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct

from rmsproof_spec.formats import FORMATS, Array, FormatName
from rmsproof_spec.rules import RULES, Algorithm, Settings

from ..model.foreign import Native
from ..model.job import Description, Job, Offer, Target, Tensor, Trace, Unsupported
from .arrays import Arrays, jax_precision
from .binding import Binding
from .calls import Overwritten, contained, numbers

Gradients: TypeAlias = dict[int, Any]  # an array or a `Sparse`, by the tensor's place in the job

EVERY_FORMAT: tuple[FormatName, ...] = tuple(fmt.name for fmt in FORMATS.values())
USUAL_FORMATS: tuple[FormatName, ...] = ("float64", "float32")


class Group(Struct, frozen=True):
    """Tensors that share their settings, and that reach one optimizer together."""

    settings: Settings
    lr: tuple[float, ...]
    joins: int
    tensors: dict[int, Tensor]


class Optimizer(ABC):
    """One live optimizer. It is built from (binding, job, the groups present at the start)."""

    def __init__(self, binding: Binding, job: Job, groups: list[Group]) -> None:
        self.binding, self.job, self.groups = binding, job, groups
        self.tensors = {i: tensor for group in groups for i, tensor in group.tensors.items()}
        self.x: dict[int, Native] = {}  # the parameters, as the library holds them
        self.build()

    @abstractmethod
    def build(self) -> None:
        """Copy the tensors into `self.x`, and construct the optimizer."""

    @abstractmethod
    def step(self, t: int, grads: Gradients) -> None:
        """Round t, from 0. The library gets copies of these gradients; other tensors have none."""

    def read(self, i: int) -> Native:
        return self.x[i]

    def exposed(self, i: int) -> Mapping[str, Native]:
        """The slots of the state, as far as it is certain which is which."""
        return {}

    def state_dtype(self, i: int) -> FormatName | None:
        """The narrowest format among the other arrays of this tensor's shape that are kept."""
        x = self.read(i)
        roots = [getattr(self, name, None) for name in ("optimizer", "state")]
        kept = (v for v in _arrays_in(roots) if v is not x and v is not self.x.get(i))
        names = {dtype_of(v) for v in kept if tuple(v.shape) == self.tensors[i].x.shape}
        formats = [FORMATS[name] for name in names if name in FORMATS]
        return min(formats, key=lambda fmt: fmt.precision).name if formats else None

    def join(self, group: Group) -> None:
        raise Unsupported("a tensor cannot be added later")

    def resume(self) -> None:
        """Save the state, and carry on with a new optimizer that has loaded it."""
        raise Unsupported("the state cannot be saved")

    def keywords(self, t: int = 0, group: Group | None = None, /, **data: Any) -> dict[str, Any]:
        """The target's arguments in round t, for a group or else for the first."""
        group = group or self.groups[0]
        return self.binding.keywords(self.job, group.settings, group.lr[t], **data)

    def new_rate(self, t: int, group: Group | None = None) -> float | None:
        """The learning rate, if it changes in round t."""
        lr = (group or self.groups[0]).lr
        return lr[t] if t and lr[t] != lr[t - 1] else None


class OnArrays(Optimizer):
    """An optimizer that is given arrays of a chosen kind, on a chosen device."""

    def __init__(
        self,
        arrays: Arrays,
        slots: Mapping[str, str],
        binding: Binding,
        job: Job,
        groups: list[Group],
    ) -> None:
        self.arrays, self.slots = arrays, slots  # the library's name for each slot, where known
        super().__init__(binding, job, groups)


def dtype_of(array: Native) -> str:
    return str(array.dtype).rpartition(".")[2].lower()


def _arrays_in(value: object, depth: int = 6) -> Iterator[Any]:
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        yield value
    elif depth and not isinstance(value, type | ModuleType):
        inside = (
            value if isinstance(value, Mapping | list | tuple) else getattr(value, "__dict__", ())
        )
        for item in inside.values() if isinstance(inside, Mapping) else inside:
            yield from _arrays_in(item, depth - 1)


def play(job: Job, build: Callable[[Job, list[Group]], Optimizer]) -> list[Trace]:
    instances = _groups(job)
    optimizers: dict[int, Optimizer] = {}
    rows: list[list[Array]] = [[tensor.x.astype(np.float64)] for tensor in job.tensors]
    states: list[dict[str, list[Array]]] = [{} for _ in job.tensors]
    overwritten = False

    def admit(t: int) -> None:
        for k, groups in instances.items():
            arriving = [group for group in groups if group.joins == t]
            if k in optimizers:
                for group in arriving:
                    optimizers[k].join(group)
                    optimizers[k].groups.append(group)
                    optimizers[k].tensors |= group.tensors
            elif arriving:
                optimizers[k] = build(job, arriving)

    admit(0)
    for t in range(len(job.tensors[0].grads)):
        if t == job.resume_before:
            for optimizer in optimizers.values():
                optimizer.resume()
        if t:
            admit(t)
        for optimizer in optimizers.values():
            present = ((i, v) for i, v in optimizer.tensors.items() if t not in v.absent)
            grads: Gradients = {i: v.sparse[t] if v.sparse else v.grads[t, ...] for i, v in present}
            try:
                optimizer.step(t, grads)
            except Overwritten:
                overwritten = True
        for i, tensor in enumerate(job.tensors):
            if t < tensor.joins:
                rows[i].append(rows[i][0])
                continue
            optimizer = optimizers[tensor.instance]
            rows[i].append(numbers(optimizer.read(i), tensor.x.shape, "x"))
            for name, values in optimizer.exposed(i).items():
                states[i].setdefault(name, []).append(_slot(job, name, values, tensor.x.shape))
    return [
        Trace(
            np.stack(x),
            {name: np.stack(v) for name, v in state.items() if len(v) == len(x) - 1},
            overwritten,
            optimizers[job.tensors[i].instance].state_dtype(i) if job.inspect else None,
        )
        for i, (x, state) in enumerate(zip(rows, states, strict=True))
    ]


def _slot(job: Job, name: str, values: Native, shape: tuple[int, ...]) -> Array:
    """With a value for each element, also where a row has just one."""
    if not RULES[job.algorithm].state[name].per_row or np.shape(values) == shape:
        return numbers(values, shape, f"the {name}")
    column = (shape[0], 1) if np.ndim(values) == 2 else shape[:1]
    return np.broadcast_to(numbers(values, column, f"the {name}").reshape(-1, 1), shape)


def _groups(job: Job) -> dict[int, list[Group]]:
    instances: dict[int, dict[Any, Group]] = {}
    for i, tensor in enumerate(job.tensors):
        key = (tensor.settings, tensor.lr, tensor.joins)
        groups = instances.setdefault(tensor.instance, {})
        groups.setdefault(key, Group(*key, {})).tensors[i] = tensor
    return {k: list(groups.values()) for k, groups in instances.items()}


class Route(Struct, frozen=True):
    """One algorithm of a target."""

    offer: Offer
    run: Callable[[Job], list[Trace]]
    bindings: tuple[Binding, ...]
    versions: dict[str, str] = {}
    on_device: bool = False  # it heeds --device


def stateful(
    optimizer: Callable[[Binding, Job, list[Group]], Optimizer],
    binding: Binding,
    behaviours: Iterable[str],
    *,
    paths: Iterable[str] = ("",),
    dtypes: tuple[FormatName, ...] = EVERY_FORMAT,
    versions: dict[str, str] | None = None,
    on_device: bool = False,
) -> Route:
    """The route through an `Optimizer`. Its extensions are those that the binding found."""
    offer = Offer(
        dtypes=dtypes,
        features=frozenset({"layout", "instances", *behaviours, *binding.features()}),
        paths=tuple(paths),
        binding=str(binding),
    )

    def run(job: Job) -> list[Trace]:
        return play(job, lambda job, groups: optimizer(binding, job, groups))

    return Route(offer, run, (binding,), versions or {}, on_device)


class InProcess(Target):
    def __init__(
        self, name: str, routes: dict[Algorithm, Route], other: Callable[[Algorithm], Route]
    ) -> None:
        self.routes, self.other = routes, other  # for an algorithm that it does not offer
        versions = {k: str(v) for route in routes.values() for k, v in route.versions.items()}
        self.description = Description(name, {a: r.offer for a, r in routes.items()}, versions)

    def run(self, job: Job) -> list[Trace]:
        with contained(), jax_precision(job.widest):
            return (self.routes.get(job.algorithm) or self.other(job.algorithm)).run(job)
