"""TensorFlow's raw training ops; or its v1 optimizers, where the dialect is nearer to those."""

from functools import lru_cache
from typing import Any

import numpy as np
import tensorflow as tf

from rmsproof_spec.dialects import DIALECTS
from rmsproof_spec.rules import Algorithm

from ...model.foreign import Native, Tree
from ...model.job import Sparse, Unsupported
from ...model.options import Options
from ..binding import Binding
from ..driver import Gradients, Optimizer, Route, stateful
from . import with_one_count

OPTIMIZERS = {
    "rmsprop": tf.compat.v1.train.RMSPropOptimizer,
    "adagrad": tf.compat.v1.train.AdagradOptimizer,
    "adam": tf.compat.v1.train.AdamOptimizer,
}


def _apply(op: str, g: Native, variables: dict[str, Native], **settings: Any) -> None:
    inputs = {name: variable.handle for name, variable in variables.items()} | settings
    if isinstance(g, tf.IndexedSlices):
        getattr(tf.raw_ops, f"ResourceSparse{op}")(grad=g.values, indices=g.indices, **inputs)
    else:
        getattr(tf.raw_ops, f"Resource{op}")(grad=g, **inputs)


def ApplyRMSProp(
    x: Native,
    g: Native,
    state: Tree,
    lr: Native,
    rho: Native,
    epsilon: Native,
    momentum: Native,
    centered: bool,
) -> None:
    op, variables = "ApplyRMSProp", {"var": x, "ms": state["accumulator"], "mom": state["buffer"]}
    if centered:
        op, variables["mg"] = "ApplyCenteredRMSProp", state["mean"]
    _apply(op, g, variables, lr=lr, rho=rho, epsilon=epsilon, momentum=momentum)


def ApplyAdagradV2(x: Native, g: Native, state: Tree, lr: Native, epsilon: Native) -> None:
    _apply("ApplyAdagradV2", g, {"var": x, "accum": state["accumulator"]}, lr=lr, epsilon=epsilon)


def ApplyAdam(
    x: Native,
    g: Native,
    state: Tree,
    t: Native,
    lr: Native,
    beta1: Native,
    beta2: Native,
    epsilon: Native,
    amsgrad: bool,
) -> None:
    op, variables = "ApplyAdam", {"var": x, "m": state["mean"], "v": state["accumulator"]}
    if amsgrad:
        op, variables["vhat"] = "ApplyAdamWithAmsgrad", state["maximum"]
    betas = {"beta1": beta1, "beta2": beta2}
    powers = {f"{k}_power": tf.cast(tf.cast(v, t.dtype) ** t, x.dtype) for k, v in betas.items()}
    _apply(op, g, variables, lr=lr, epsilon=epsilon, **betas, **powers)


_OPS: dict[Algorithm, Any] = {"rmsprop": ApplyRMSProp, "adagrad": ApplyAdagradV2, "adam": ApplyAdam}
_SPARSE_OPS = (ApplyRMSProp, ApplyAdagradV2)
_COMPILED = {name: tf.function(op, jit_compile=True, autograph=False) for name, op in _OPS.items()}


# Each shape needs its own trace, which TensorFlow takes for a mistake.
tf.get_logger().addFilter(lambda record: "retracing" not in record.getMessage())


@lru_cache
def _scalar(value: float, dtype: Any) -> Native:
    """As a tensor, so that one compilation serves all settings."""
    return tf.constant(np.asarray(value, dtype.as_numpy_dtype))


def _gradient(g: Native, path: str) -> Native:
    """On the sparse path, a dense gradient is sent as all of its rows."""
    if path == "sparse" and not isinstance(g, Sparse) and g.ndim and g.size:
        g = Sparse(np.arange(len(g)), g)
    if isinstance(g, Sparse):
        return tf.IndexedSlices(tf.constant(g.values), tf.constant(g.rows))
    return tf.constant(g)


class Ops(Optimizer):
    """The caller of a raw op owns its state, and so chooses the start value."""

    def build(self) -> None:
        if self.job.path == "jit" and "amsgrad" in self.groups[0].settings:
            raise Unsupported("XLA has no kernel for ApplyAdamWithAmsgrad")
        self.slots = {}
        for i, tensor in self.tensors.items():
            self.x[i] = tf.Variable(tensor.x)
            self.slots[i] = {
                name: tf.Variable(self.binding.first_state(tensor, name))
                for name in self.binding.rule.state
            }

    def step(self, t: int, grads: Gradients) -> None:
        for i, g in grads.items():
            x = self.x[i]
            data = {"x": x, "g": _gradient(g, self.job.path), "state": self.slots[i]}
            keywords = self.keywords(t, **data, t=_scalar(t + 1, tf.float64))
            keywords |= {
                k: _scalar(v, x.dtype) for k, v in keywords.items() if isinstance(v, float)
            }
            (_COMPILED if self.job.path == "jit" else _OPS)[self.job.algorithm](**keywords)

    def exposed(self, i: int) -> dict[str, Native]:
        in_use = self.binding.rule.slots(self.tensors[i].settings)
        # The ops keep η inside RMSProp's buffer, whatever the dialect does.
        return {name: self.slots[i][name] for name in in_use if name != "buffer"}


class V1(Optimizer):
    def build(self) -> None:
        self.x = {i: tf.Variable(tensor.x) for i, tensor in self.tensors.items()}
        self.lr = self.groups[0].lr[0]
        keywords = self.keywords()
        if len(set(self.groups[0].lr)) > 1:
            keywords[self.binding.names["lr"]] = lambda: self.lr
        self.optimizer = self.binding.call(keywords)

    def step(self, t: int, grads: Gradients) -> None:
        self.lr = self.groups[0].lr[t]
        if grads:
            pairs = [(_gradient(g, self.job.path), self.x[i]) for i, g in grads.items()]
            self.optimizer.apply_gradients(pairs)


def _v1(binding: Binding, paths: list[str]) -> Route:
    behaviours = ["schedule", "shapes", "tensors", "sparse", *with_one_count(binding)]
    return stateful(V1, binding, behaviours, paths=paths, versions={"tensorflow": tf.__version__})


def adopt(optimizer: object, algorithm: Algorithm, options: Options) -> Route:
    return _v1(Binding(optimizer, algorithm, options).complete(), [""])


def built_in(algorithm: Algorithm, options: Options) -> Route:
    binding = Binding(OPTIMIZERS[algorithm], algorithm, options)
    convention, op = binding.convention, _OPS[algorithm]
    like_v1 = convention.start == 1 if "rho" in binding.core else "eps" not in binding.core
    if like_v1 or convention == DIALECTS["tf1"].conventions[algorithm]:
        return _v1(binding.nearest(), ["dense", "sparse"])
    return stateful(
        Ops,
        Binding(op, algorithm, options, ["x", "g", "state", "t"]).nearest(),
        ["schedule", "accumulator"],
        paths=["dense", "sparse", "jit"] if op in _SPARSE_OPS else ["dense", "jit"],
        versions={"tensorflow": tf.__version__},
    )
