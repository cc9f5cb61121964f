"""The public way to check what no other route can call."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from msgspec.structs import replace

from rmsproof_spec.rules import Algorithm

from ..errors import UsageError
from ..model.foreign import Implementation, Native
from ..model.job import Job, Sparse, Unsupported
from ..model.options import Options
from .arrays import Arrays, declared_arrays
from .binding import Binding
from .calls import numbers, require_intact
from .driver import USUAL_FORMATS, Gradients, Group, Optimizer, Route, stateful

_USUAL = ("shapes", "tensors")
_ON_REQUEST = (*_USUAL, "absent", "sparse")


class Wrapper:
    """Subclass this to say how your optimizer is built, stepped, saved and loaded.

    build(self, params, lr, …)  Make the optimizer for a list of arrays, which are yours to keep.
                                The other arguments are the settings, by their usual names.
    step(self, grads)           Take one step, and return the list of new parameters. If it also
                                takes `lr`, which is that of this step, schedules are checked.
    save(self), load(self, saved)   Optional: resuming is checked. `load` follows a new `build`.
    add(self, params, lr, …)    Optional: more parameters, with settings of their own.
    """

    build: Callable[..., Any]
    step: Callable[..., Any]
    # With "absent", a gradient may be None. With "sparse", it may have `.rows` and `.values`.
    behaviours: Collection[str] = _USUAL


class Wrapped(Optimizer):
    def __init__(
        self,
        cls: Implementation,
        arrays: Arrays,
        step: Binding,
        binding: Binding,
        job: Job,
        groups: list[Group],
    ) -> None:
        self.cls, self.arrays, self.stepping = cls, arrays, step
        super().__init__(binding, job, groups)

    def build(self) -> None:
        self.wrapper = self.cls()
        self._give(self.groups[0], self.wrapper.build)
        for group in self.groups[1:]:
            self.join(group)

    def join(self, group: Group) -> None:
        self._give(group, self.wrapper.add)

    def _give(self, group: Group, method: Implementation) -> None:
        for i, tensor in group.tensors.items():
            self.x.setdefault(i, self.arrays.copy(tensor.x))
        self.binding.call(self.keywords(0, group, x=[self.x[i] for i in group.tensors]), method)

    def step(self, t: int, grads: Gradients) -> None:
        first = self.groups[0]
        if "lr" in self.stepping.names and any(group.lr != first.lr for group in self.groups):
            raise Unsupported("its step takes one learning rate for all groups")
        given = {i: self._copy(g) for i, g in grads.items()}
        listed = [given.get(i) for i in self.x]
        keywords = self.stepping.keywords(self.job, first.settings, first.lr[t], g=listed)
        answer = self.stepping.call(keywords, self.wrapper.step)
        if answer is not None:  # else they were updated in place
            self.x = dict(zip(self.x, answer, strict=True))
        for i, g in grads.items():
            if not isinstance(g, Sparse):
                require_intact(given[i], g)

    def _copy(self, g: Native) -> Any:
        if isinstance(g, Sparse):
            return Sparse(self.arrays.copy(g.rows), self.arrays.copy(g.values))
        return self.arrays.copy(g)

    def resume(self) -> None:
        saved = self.wrapper.save()
        for i, tensor in self.tensors.items():
            now = numbers(self.x[i], tensor.x.shape, "x")
            self.x[i] = self.arrays.copy(now.astype(tensor.x.dtype))
        self.build()
        self.wrapper.load(saved)


def wrapper_route(cls: Implementation, algorithm: Algorithm, options: Options) -> Route:
    if missing := [name for name in ("build", "step") if not hasattr(cls, name)]:
        raise UsageError(f"{cls.__name__} has no {' or '.join(missing)} method")
    if hasattr(cls, "save") != hasattr(cls, "load"):
        raise UsageError(f"{cls.__name__} needs both save and load, or neither")
    if not set(cls.behaviours) <= set(_ON_REQUEST):
        raise UsageError(f"{cls.__name__}.behaviours: expected some of {', '.join(_ON_REQUEST)}")
    bind = partial(Binding, algorithm=algorithm, options=options, skip=1)
    step = bind(cls.step, data=["g"], positional=["g"])
    build = bind(cls.build, data=["x"], positional=["x"], elsewhere=step.names).complete("x")
    step = bind(cls.step, data=["g"], positional=["g"], elsewhere=build.names).complete("g")
    behaviours = set(cls.behaviours)
    if "lr" in step.names:
        behaviours.add("schedule")
    if hasattr(cls, "save"):
        behaviours.add("resume")
    if hasattr(cls, "add"):
        behaviours |= {"groups", "late"} if "absent" in behaviours else {"groups"}
    arrays = declared_arrays(options, build, step) or Arrays()
    wrapped = partial(Wrapped, cls, arrays, step)
    route = stateful(wrapped, build, behaviours, dtypes=USUAL_FORMATS, on_device=True)
    offer = replace(route.offer, binding=f"{cls.__name__}().{build}.{step}, {arrays}")
    return replace(route, offer=offer, bindings=(build, step))
