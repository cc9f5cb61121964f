"""torch.optim's RMSprop, Adagrad, Adam and AdamW, and any subclass of torch.optim.Optimizer."""

import inspect
from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import torch

from rmsproof_spec.rules import Algorithm

from ...model.foreign import Implementation, Native
from ...model.job import ADAPTER_FEATURES, FEATURES, Sparse, TargetFailure, Unsupported
from ...model.options import Options
from ..arrays import Arrays
from ..binding import Binding
from ..calls import require_intact
from ..driver import Gradients, Group, OnArrays, Route, stateful
from ..kernels import PATHS

OPTIMIZERS = {
    "rmsprop": torch.optim.RMSprop,
    "adagrad": torch.optim.Adagrad,
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
}

_MOMENTS = {"mean": "exp_avg", "accumulator": "exp_avg_sq", "maximum": "max_exp_avg_sq"}
SLOTS = {
    "rmsprop": {"accumulator": "square_avg"},
    "adagrad": {"accumulator": "sum"},
    "adam": _MOMENTS,
    "adamw": _MOMENTS,
}


class Torch(OnArrays):
    def build(self) -> None:
        for i, tensor in self.tensors.items():
            self.x[i] = torch.nn.Parameter(self.arrays.copy(tensor.x))
        self._construct()
        for i, tensor in self.tensors.items():
            if tensor.state:
                state = self.optimizer.state[self.x[i]]
                state.setdefault("step", torch.zeros(()))
                slots = self.binding.rule.slots(tensor.settings)
                kept = [key for name, key in self.slots.items() if name in slots]
                for key in (*kept, "momentum_buffer", "grad_avg"):
                    state[key] = torch.zeros_like(self.x[i])
                for name, values in tensor.state.items():
                    per_row = self.binding.rule.state[name].per_row
                    state[self.slots[name]] = self.arrays.copy(values[:, :1] if per_row else values)

    def _construct(self) -> None:
        first, *others = self.groups
        params = [self.x[i] for i in first.tensors]
        if others:
            params = [{"params": params}, *map(self._param_group, others)]
        self.optimizer = self._new(first, params)

    def _new(self, group: Group, params: list[object]) -> Implementation:
        keywords = self.keywords(0, group, x=params) | PATHS.get(self.job.path, {})
        if self.job.tensor_lr:
            lr = np.array(group.lr[0], np.float64 if self.job.widest == "float64" else np.float32)
            keywords[self.binding.names["lr"]] = self.arrays.copy(lr)
        return self.binding.call(keywords)

    def _param_group(self, group: Group) -> dict[str, Any]:
        """Its keys are the class's own affair, so copy them from an optimizer with its settings."""
        stand_in = torch.nn.Parameter(self.arrays.copy(next(iter(group.tensors.values())).x))
        own = dict(self._new(group, [stand_in]).defaults)
        first, theirs = self.keywords(), self.keywords(0, group)
        for name in first | theirs:
            if first.get(name) != theirs.get(name) and not self._in_each_group(name, group):
                raise Unsupported(f"{name} is not a setting of each group")
        return own | {"params": [self.x[i] for i in group.tensors]}

    def _in_each_group(self, name: str, group: Group) -> bool:
        """Whether the groups hold this argument, under whatever key."""
        first, theirs = self.keywords(), self.keywords(0, group)
        one = first if name in first else theirs
        other = {k: v for k, v in one.items() if k != name}
        if name in first and name in theirs:
            other[name] = theirs[name]
        x = {self.binding.names["x"]: [torch.nn.Parameter(self.x[min(self.x)].detach())]}
        p, q = (self.binding.call(keywords | x).defaults for keywords in (one, other))
        return name in p or repr(p) != repr(q)

    def join(self, group: Group) -> None:
        for i, tensor in group.tensors.items():
            self.x[i] = torch.nn.Parameter(self.arrays.copy(tensor.x))
        self.optimizer.add_param_group(self._param_group(group))

    def step(self, t: int, grads: Gradients) -> None:
        for group, held in zip(self.groups, self.optimizer.param_groups, strict=True):
            if (lr := self.new_rate(t, group)) is not None:
                keys = [key for key in ("lr", self.binding.names["lr"]) if key in held]
                if not keys:
                    raise Unsupported("its groups have no learning rate")
                for key in keys:  # a tensor is filled, as torch's schedulers do
                    held[key] = held[key].fill_(lr) if torch.is_tensor(held[key]) else lr
        given = {i: self._gradient(i, g) for i, g in grads.items()}
        for i, p in self.x.items():
            p.grad = given.get(i)
        if self.job.closure and "closure" in inspect.signature(self.optimizer.step).parameters:
            self._step_with_closure()
        else:
            self.optimizer.step()
        for i, g in grads.items():
            if isinstance(g, Sparse):
                require_intact(given[i]._values(), g.values)
            else:
                require_intact(given[i], g)

    def _step_with_closure(self) -> None:
        losses = []

        def closure() -> Any:
            losses.append(torch.ones(()))
            return losses[-1]

        self.optimizer.step(closure=closure)
        if not losses:
            raise TargetFailure("closure-ignored", "the step did not call its closure")

    def _gradient(self, i: int, g: Native) -> Native:
        p = self.x[i]
        if isinstance(g, Sparse):
            rows, values = self.arrays.copy(g.rows[None]), self.arrays.copy(g.values)
            return torch.sparse_coo_tensor(rows, values, p.shape, check_invariants=True)
        if self.tensors[i].crosswise:
            return self.arrays.copy(np.asarray(g, order="F" if p.is_contiguous() else "C"))
        g = self.arrays.copy(g)
        # Autograd gives a gradient the strides of its parameter.
        return g if g.stride() == p.stride() else torch.empty_like(p).copy_(g)

    def exposed(self, i: int) -> dict[str, Native]:
        state = self.optimizer.state.get(self.x[i], {})
        return {name: state[key] for name, key in self.slots.items() if key in state}

    def resume(self) -> None:
        saved = deepcopy(self.optimizer.state_dict())
        self.x = {i: torch.nn.Parameter(p.detach().clone()) for i, p in self.x.items()}
        self._construct()
        self.optimizer.load_state_dict(saved)


def route(
    binding: Binding, options: Options, slots: Mapping[str, str] = {}, **versions: str
) -> Route:
    arrays = Arrays("torch", options.device).checked()
    chosen = binding.pinned.keys() & {"foreach", "fused"}
    paths = [path for path, flag in PATHS.items() if flag.keys() <= binding.parameters.keys()]
    lacking = {"defaults"} if slots else {"defaults", "accumulator"}
    return stateful(
        partial(Torch, arrays, slots),
        binding,
        {*FEATURES, *ADAPTER_FEATURES, "closure"} - lacking,
        paths=[""] if chosen or not paths else paths if "for-loop" in paths else ["", *paths],
        versions=versions | {"torch": torch.__version__},
        on_device=True,
    )


def adopt(optimizer: object, algorithm: Algorithm, options: Options) -> Route:
    return route(Binding(optimizer, algorithm, options, ["x"], ["x"]).complete("x"), options)


def built_in(algorithm: Algorithm, options: Options) -> Route:
    binding = Binding(OPTIMIZERS[algorithm], algorithm, options, ["x"])
    nearest = {"decoupled_weight_decay": binding.convention.weight_decay == "decoupled"}
    binding.nearest(**{name: v for name, v in nearest.items() if name in binding.parameters})
    return route(binding, options, SLOTS[algorithm])
