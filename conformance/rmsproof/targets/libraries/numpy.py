"""The embedded default: each rule in plain NumPy, in the tensor's own format.

It shares no code with the specification, so that checking it means something.
"""

from copy import deepcopy

import numpy as np

from rmsproof_spec.formats import Array
from rmsproof_spec.rules import Algorithm

from ...model.foreign import Native
from ...model.job import FEATURES, Sparse
from ...model.options import Options
from ..binding import Binding
from ..driver import Gradients, Group, Optimizer, Route, stateful


def rmsprop(
    x: Array,
    g: Array,
    state: dict[str, object],
    lr: float,
    rho: float,
    eps: float,
    momentum: float = 0.0,
    centered: bool = False,
    weight_decay: float = 0.0,
    start: float = 0.0,
    maximize: bool = False,
) -> Array:
    f = x.dtype.type
    g = _descent(x, g, weight_decay, maximize)
    r = state["accumulator"] = f(rho) * state.get("accumulator", f(start)) + f(1 - rho) * (g * g)
    if centered:
        mean = state["mean"] = f(rho) * state.get("mean", f(0)) + f(1 - rho) * g
        r = r - mean * mean
    return _moved(x, g / (np.sqrt(r) + f(eps)), state, lr, momentum)


def adagrad(
    x: Array,
    g: Array,
    state: dict[str, Native],
    lr: float,
    eps: float,
    momentum: float = 0.0,
    lr_decay: float = 0.0,
    weight_decay: float = 0.0,
    start: float = 0.0,
    maximize: bool = False,
) -> Array:
    f = x.dtype.type
    g = _descent(x, g, weight_decay, maximize)
    r = state["accumulator"] = state.get("accumulator", f(start)) + g * g
    t = state["t"] = state.get("t", 0) + 1
    return _moved(x, g / (np.sqrt(r) + f(eps)), state, lr / (1 + (t - 1) * lr_decay), momentum)


def rowwise_adagrad(
    x: Array,
    g: Array,
    state: dict[str, Native],
    lr: float,
    eps: float,
    lr_decay: float = 0.0,
    weight_decay: float = 0.0,
    maximize: bool = False,
) -> Array:
    f = x.dtype.type
    g = _descent(x, g, weight_decay, maximize)
    r = state["accumulator"] = state.get("accumulator", f(0)) + (g * g).mean(1, keepdims=True)
    t = state["t"] = state.get("t", 0) + 1
    return _moved(x, g / (np.sqrt(r) + f(eps)), state, lr / (1 + (t - 1) * lr_decay), 0.0)


def adam(
    x: Array,
    g: Array,
    state: dict[str, Native],
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    amsgrad: bool = False,
    weight_decay: float = 0.0,
    maximize: bool = False,
) -> Array:
    f = x.dtype.type
    g = _descent(x, g, weight_decay, maximize)
    t = state["t"] = state.get("t", 0) + 1
    m = state["mean"] = f(beta1) * state.get("mean", f(0)) + f(1 - beta1) * g
    v = state["accumulator"] = f(beta2) * state.get("accumulator", f(0)) + f(1 - beta2) * (g * g)
    if amsgrad:
        v = state["maximum"] = np.maximum(v, state.get("maximum", f(0)))
    direction = m / f(1 - beta1**t) / (np.sqrt(v / f(1 - beta2**t)) + f(eps))
    return np.asarray(x - f(lr) * direction)


def adamw(
    x: Array,
    g: Array,
    state: dict[str, object],
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    amsgrad: bool = False,
    weight_decay: float = 0.0,
    maximize: bool = False,
) -> Array:
    shrunk = np.asarray(x - x.dtype.type(lr * weight_decay) * x)
    return adam(shrunk, g, state, lr, beta1, beta2, eps, amsgrad, 0.0, maximize)


def _descent(x: Array, g: Array, weight_decay: float, maximize: bool) -> Array:
    g = -g if maximize else g
    return g + x.dtype.type(weight_decay) * x if weight_decay else g


def _moved(
    x: Array, direction: Array, state: dict[str, object], lr: float, momentum: float
) -> Array:
    f = x.dtype.type
    if momentum:
        direction = state["buffer"] = f(momentum) * state.get("buffer", f(0)) + direction
    return np.asarray(x - f(lr) * direction)


OPTIMIZERS = {
    "rmsprop": rmsprop,
    "adagrad": adagrad,
    "adam": adam,
    "adamw": adamw,
    "rowwise-adagrad": rowwise_adagrad,
}


class Builtin(Optimizer):
    def build(self) -> None:
        self.states: dict[int, dict[str, Native]] = {}
        for group in self.groups:
            self.join(group)

    def join(self, group: Group) -> None:
        for i, tensor in group.tensors.items():
            self.x[i] = tensor.x
            self.states[i] = dict(tensor.state)

    def step(self, t: int, grads: Gradients) -> None:
        for group in self.groups:
            for i in group.tensors.keys() & grads.keys():
                x, g = self.x[i], grads[i]
                if isinstance(g, Sparse):
                    rows, g = g, np.zeros_like(x)
                    np.add.at(g, rows.rows, rows.values)
                self.x[i] = self.binding.call(
                    self.keywords(t, group, x=x, g=g, state=self.states[i])
                )

    def exposed(self, i: int) -> dict[str, Native]:
        return {name: v for name, v in self.states[i].items() if name == "accumulator"}

    def resume(self) -> None:
        self.states = deepcopy(self.states)


def built_in(algorithm: Algorithm, options: Options) -> Route:
    binding = Binding(OPTIMIZERS[algorithm], algorithm, options, ("x", "g", "state")).nearest()
    behaviours = FEATURES.keys() - {"defaults"} | {"formats"}
    return stateful(Builtin, binding, behaviours, versions={"numpy": np.__version__})
