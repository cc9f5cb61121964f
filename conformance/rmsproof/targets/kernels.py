"""Single-step functions. The harness owns every buffer, and surrounds each with guard elements."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from rmsproof_spec.formats import Array

from ..model.foreign import Native, Tree
from ..model.job import Job, Sparse, TargetFailure, Unsupported
from .aliases import PLURALS
from .arrays import Arrays, possible_arrays
from .binding import Binding, Config
from .calls import numbers, require_intact
from .driver import Gradients, Group, Optimizer

PATHS = {"for-loop": {"foreach": False}, "foreach": {"foreach": True}, "fused": {"fused": True}}

GUARD = 1024  # elements on either side: the largest block of GPU threads
# Finite, since a stray update would turn NaN into the same NaN; small, so that any step shows.
_GUARD_VALUE = 3 / 1024


class Manner(Struct, frozen=True):
    """What a kernel's signature leaves open."""

    arrays: Arrays
    # One vector; several, as in torch's functional forms; or a table of rows, for `indices`.
    form: Literal["vector", "list", "dict", "table"] = "vector"
    # The harness's arrays, one for each slot or all in a tuple; or a state that the kernel fills.
    state: Literal["slots", "tuple", "dict", "none"] = "slots"
    counts: bool = False  # it adds 1 to `t` before it uses it


def manners(binding: Binding, declared: Arrays | None) -> Iterator[Manner]:
    """The likeliest first."""
    forms: list[Any] = ["list", "vector"] if _takes_lists(binding) else ["vector"]
    if "indices" in binding.names:
        forms = ["table"] if binding.rule.by_rows else ["table", "vector"]
    elif binding.names["x"] in PLURALS:
        forms = list(dict.fromkeys([*forms, "list", "dict"]))
    states: list[Any] = ["slots"]
    if "state" in binding.names and len(_kept(binding)) > 1 and not _has_each_slot(binding):
        states = ["tuple", "dict", "none"]
    elif binding.names.get("state") == "state":
        states.append("dict")
    counting = (True, False) if "t" in binding.names else (False,)
    for state in states:
        for arrays in possible_arrays(declared):
            yield from (Manner(arrays, form, state, c) for form, c in product(forms, counting))


def _takes_lists(binding: Binding) -> bool:
    annotation = str(getattr(binding.parameters.get(binding.names["x"]), "annotation", ""))
    state = binding.names.get("state", "")
    plural = state.endswith(("s", "list")) and state not in binding.aliases["state"]
    return plural or any(mark in annotation for mark in ("list[", "List[", "Sequence["))


def _kept(binding: Binding) -> dict[str, str]:
    """The slots that every run has, by role."""
    slots = binding.rule.slots(())
    return {role: slot for role, slot in binding.slots().items() if slot in slots}


def _has_each_slot(binding: Binding) -> bool:
    return _kept(binding).keys() <= binding.names.keys()


def kernel_features(binding: Binding) -> set[str]:
    """The start value is the harness's to set, and an extension needs a place for its state."""
    features = binding.features()
    if _takes_lists(binding) or binding.names["x"] in PLURALS:
        features.add("tensors")
    if "indices" in binding.names:
        features.add("sparse")
    if not _has_each_slot(binding):  # it has a state of its own making
        return features
    state = binding.rule.state
    needs = {state[slot].needs: role for role, slot in binding.slots().items()} | {"lr_decay": "t"}
    usable = {feature for feature in features if needs.get(feature, "x") in binding.names}
    return usable - {slot.start for slot in state.values()} | set(_kept(binding).values())


def code_paths(binding: Binding) -> tuple[str, ...]:
    """Each of `foreach` and `fused` that it takes, unless the user has chosen."""
    paths = tuple(path for path, flag in PATHS.items() if flag.keys() <= binding.parameters.keys())
    if not paths or binding.pinned.keys() & {"foreach", "fused"}:
        return ("",)
    return paths if "for-loop" in paths else ("", *paths)


class Guarded:
    """An array in the middle of a longer one. JAX's arrays cannot be written to, and need none."""

    def __init__(self, arrays: Arrays, values: Array, name: str) -> None:
        self.name, self.guard = name, 0 if arrays.kind == "jax" else GUARD
        fence = np.full(self.guard, _GUARD_VALUE, values.dtype)
        self.whole = arrays.copy(np.concatenate([fence, values.ravel(), fence]))
        inner = self.whole[GUARD:-GUARD] if self.guard else self.whole
        self.inner = inner if values.ndim == 1 else inner.reshape(values.shape)

    def require_guards(self) -> None:
        if not self.guard:
            return
        for side, fence in (("before", self.whole[:GUARD]), ("past", self.whole[-GUARD:])):
            if count := np.count_nonzero(numbers(fence, (GUARD,), self.name) != _GUARD_VALUE):
                edge = "the start" if side == "before" else "the end"
                message = f"{count} element(s) {side} {edge} of {self.name} were written"
                raise TargetFailure("buffer-overrun", message)


class Kernel(Optimizer):
    def __init__(self, manner: Manner, binding: Binding, job: Job, groups: list[Group]) -> None:
        self.manner, self.arrays = manner, manner.arrays
        super().__init__(binding, job, groups)

    def build(self) -> None:
        binding = self.binding
        self.buffers: list[Guarded] = []
        self.config = Config()
        self.held = {"x": self._packed([self._buffer(v.x, "x") for v in self.tensors.values()])}
        if self.manner.state != "slots":
            if any(tensor.state for tensor in self.tensors.values()):
                raise Unsupported("it starts its own state")
            self.held["state"] = self._own_state()
            return
        # In the order in which it returns them: as in its signature, with the extensions' last.
        roles = {name: role for role, name in binding.names.items() if role in binding.slots()}
        ordered = [roles[name] for name in binding.parameters if name in roles]
        for role in sorted(ordered, key=lambda role: role not in _kept(binding)):
            self.held[role] = self._packed(self._first(role))

    def _first(self, role: str) -> list[Any]:
        slot = self.binding.slots()[role]
        in_use = self.binding.rule.slots(self.groups[0].settings)
        if self.manner.form == "list" and self.job.path and slot not in in_use:
            return []  # as torch calls its functional forms; the fused one insists on it
        return [
            self._buffer(self.binding.first_state(v, slot), role) for v in self.tensors.values()
        ]

    def _own_state(self) -> Tree:
        if self.manner.state == "tuple":
            return self._packed(list(zip(*map(self._first, _kept(self.binding)), strict=True)))
        return self._packed([{} if self.manner.state == "dict" else None for _ in self.tensors])

    def _buffer(self, values: Array, role: str) -> Native:
        per_row = role != "x" and self.binding.rule.by_rows
        self.buffers.append(
            Guarded(self.arrays, values if per_row else self._laid_out(values), role)
        )
        return self.buffers[-1].inner

    def _laid_out(self, values: Array) -> Array:
        if self.manner.form == "table" and values.ndim == 1:
            return values[:, None]
        return values.ravel() if self.manner.form == "vector" and self._indexed() else values

    def _indexed(self) -> bool:
        """Whether it gets `indices`: always if it needs them, and else for sparse gradients."""
        sparse = any(tensor.sparse for tensor in self.tensors.values())
        return sparse or self.binding.required(self.binding.names.get("indices", ""))

    def _packed(self, each: list[object]) -> Tree:
        if self.manner.form == "dict":
            return {f"p{i}": one for i, one in zip(self.tensors, each, strict=True)}
        if self.manner.form != "list" and len(each) > 1:
            raise Unsupported("it takes one array")
        return each if self.manner.form == "list" else each[0]

    def step(self, t: int, grads: Gradients) -> None:
        names = self.binding.names
        values = [self._laid_out(g.values if isinstance(g, Sparse) else g) for g in grads.values()]
        gradients = [Guarded(self.arrays, g, "g") for g in values]
        data = {**self.held, "g": self._packed([g.inner for g in gradients])}
        data |= {"t": self._counter(t), "size": values[0].size, "config": self.config}
        if self._indexed():
            data["indices"] = self.arrays.copy(self._indices(grads[min(grads)], len(values[0])))
        if "g" not in names:
            for i, gradient in zip(grads, gradients, strict=True):
                self._of("x", i).grad = gradient.inner
        answer = self.binding.call(self.keywords(t, **data) | PATHS.get(self.job.path, {}))
        count = self._take(answer, data["t"])
        if self.manner.counts and np.ravel(numbers(count, np.shape(count), "t"))[0] != t + 1:
            raise Unsupported("it does not count its steps")
        if t in (0, len(self.groups[0].lr) - 1):  # damage stays, so the rounds between need no look
            for buffer in (*self.buffers, *gradients):
                buffer.require_guards()
        if self.arrays.kind != "jax":  # whose buffers may have been donated
            for gradient, g in zip(gradients, values, strict=True):
                require_intact(gradient.inner, g)

    def _counter(self, t: int) -> Native:
        count, name = t if self.manner.counts else t + 1, self.binding.names.get("t", "")
        if self.manner.form != "list" or not name.endswith(("s", "list")):
            return count
        if not self.manner.counts:
            return [count for _ in self.tensors]
        return [self.arrays.copy(np.array(count, np.float32)) for _ in self.tensors]

    def _indices(self, g: Array | Sparse, length: int) -> Array:
        if not isinstance(g, Sparse):
            return np.arange(length)
        width = 1 if self.manner.form == "table" else g.values.shape[1]
        return np.ravel(g.rows[:, None] * width + np.arange(width))

    def _take(self, answer: object, count: object) -> Any:
        """Nothing or a status, if all was done in place; else x, or (x, state, …). Gives its `t`."""
        nested = self.manner.form == "list"
        if (
            answer is None
            or isinstance(answer, int)
            or any(answer is v for v in self.held.values())
        ):
            parts = []
        elif isinstance(answer, tuple | list) and (
            not nested or isinstance(answer[0], tuple | list)
        ):
            parts = list(answer)
        else:
            parts = [answer]
        if "config" in self.binding.names and len(parts) > 1 and isinstance(parts[-1], Mapping):
            self.config = Config(parts.pop())
        if "t" in self.binding.names and len(parts) > len(self.held):
            count = parts.pop()
        if len(parts) > len(self.held):
            message = f"the kernel returned {len(parts)} values, not ({', '.join(self.held)})"
            raise TargetFailure("bad-answer", message)
        stored = {r: self.config[n] for r, n in self.binding.names.items() if n in self.config}
        self.held |= dict(zip(self.held, parts, strict=False))
        self.held |= {role: stored[role] for role in self.held if role in stored}
        return stored.get("t", count)

    def _of(self, role: str, i: int) -> Native:
        held = self.held[role]
        if self.manner.form == "dict":
            return held[f"p{i}"]
        return held[list(self.tensors).index(i)] if self.manner.form == "list" else held

    def _as_given(self, role: str, i: int) -> Native:
        x = self.tensors[i].x
        return numbers(self._of(role, i), self._laid_out(x).shape, role).reshape(x.shape)

    def read(self, i: int) -> Native:
        return self._as_given("x", i)

    def exposed(self, i: int) -> dict[str, Native]:
        if self.manner.state != "slots":
            return {}
        kept = {role: slot for role, slot in _kept(self.binding).items() if role in self.held}
        if any(self.held[role] is None for role in kept):
            raise TargetFailure("bad-answer", "the kernel returned None for its state")
        if self.binding.rule.by_rows:
            return {slot: self._of(role, i) for role, slot in kept.items()}
        return {slot: self._as_given(role, i) for role, slot in kept.items()}
