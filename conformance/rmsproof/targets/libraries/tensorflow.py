"""TensorFlow's raw training ops; or its v1 optimizers, where the dialect is nearer to those."""

from functools import lru_cache
from typing import Any

import numpy as np
import tensorflow as tf

from rmsproof_spec.rules import Algorithm

from ...model.job import Sparse
from ...model.options import Options
from ..binding import Binding
from ..driver import Gradients, Optimizer, Route, stateful

OPTIMIZERS = {
    "rmsprop": tf.compat.v1.train.RMSPropOptimizer,
    "adagrad": tf.compat.v1.train.AdagradOptimizer,
}


def _apply(op: str, g: Any, variables: dict[str, Any], **settings: Any) -> None:
    inputs = {name: variable.handle for name, variable in variables.items()} | settings
    if isinstance(g, tf.IndexedSlices):
        getattr(tf.raw_ops, f"ResourceSparse{op}")(grad=g.values, indices=g.indices, **inputs)
    else:
        getattr(tf.raw_ops, f"Resource{op}")(grad=g, **inputs)


def ApplyRMSProp(
    x: Any, g: Any, state: Any, lr: Any, rho: Any, epsilon: Any, momentum: Any, centered: bool
) -> None:
    op, slots = ("ApplyCenteredRMSProp", 3) if centered else ("ApplyRMSProp", 2)
    variables = dict(zip(("ms", "mom", "mg")[:slots], state, strict=False), var=x)
    _apply(op, g, variables, lr=lr, rho=rho, epsilon=epsilon, momentum=momentum)


def ApplyAdagradV2(x: Any, g: Any, state: Any, lr: Any, epsilon: Any) -> None:
    _apply("ApplyAdagradV2", g, {"var": x, "accum": state[0]}, lr=lr, epsilon=epsilon)


_OPS: dict[Algorithm, Any] = {"rmsprop": ApplyRMSProp, "adagrad": ApplyAdagradV2}
_COMPILED = {name: tf.function(op, jit_compile=True, autograph=False) for name, op in _OPS.items()}


# Each shape needs its own trace, which TensorFlow takes for a mistake.
tf.get_logger().addFilter(lambda record: "retracing" not in record.getMessage())


@lru_cache
def _scalar(value: float, dtype: Any) -> Any:
    """As a tensor, so that one compilation serves all settings."""
    return tf.constant(np.asarray(value, dtype.as_numpy_dtype))


def _gradient(g: Any, path: str) -> Any:
    """On the sparse path, a dense gradient is sent as all of its rows."""
    if path == "sparse" and not isinstance(g, Sparse) and g.ndim and g.size:
        g = Sparse(np.arange(len(g)), g)
    if isinstance(g, Sparse):
        return tf.IndexedSlices(tf.constant(g.values), tf.constant(g.rows))
    return tf.constant(g)


class Ops(Optimizer):
    """The caller of a raw op owns its state, and so chooses the start value."""

    def build(self) -> None:
        self.slots = {}
        for i, tensor in self.tensors.items():
            zeros = np.zeros_like(tensor.x)
            self.x[i] = tf.Variable(tensor.x)
            first = self.binding.first_state(tensor)
            self.slots[i] = [tf.Variable(v) for v in (first, zeros, zeros)]

    def step(self, t: int, grads: Gradients) -> None:
        for i, g in grads.items():
            x = self.x[i]
            keywords = self.keywords(t, x=x, g=_gradient(g, self.job.path), state=self.slots[i])
            keywords |= {
                k: _scalar(v, x.dtype) for k, v in keywords.items() if isinstance(v, float)
            }
            (_COMPILED if self.job.path == "jit" else _OPS)[self.job.algorithm](**keywords)

    def exposed(self, i: int) -> dict[str, Any]:
        return {"accumulator": self.slots[i][0]}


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
    behaviours = ["schedule", "shapes", "tensors", "absent", "sparse"]
    return stateful(V1, binding, behaviours, paths=paths, versions={"tensorflow": tf.__version__})


def adopt(optimizer: Any, algorithm: Algorithm, options: Options) -> Route:
    return _v1(Binding(optimizer, algorithm, options).complete(), [""])


def built_in(algorithm: Algorithm, options: Options) -> Route:
    binding = Binding(OPTIMIZERS[algorithm], algorithm, options)
    if binding.convention.start == 1 if "rho" in binding.core else "eps" not in binding.core:
        return _v1(binding.nearest(), ["dense", "sparse"])
    return stateful(
        Ops,
        Binding(_OPS[algorithm], algorithm, options, ["x", "g", "state"]).nearest(),
        ["schedule", "accumulator"],
        paths=["dense", "sparse", "jit"],
        versions={"tensorflow": tf.__version__},
    )
