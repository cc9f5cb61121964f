"""`train.py LIBRARY` runs each `make_optimizer` on its standard input, and prints the iterates.

Each library gets a process of its own, as several of them do not share one well.
"""

import json
import os
import sys
from importlib import import_module

import numpy as np

X = np.linspace(-0.02, 0.03, 40, dtype=np.float32)
# Sizes far on either side of every ε in use.
GRADS = (np.random.default_rng(0).normal(size=(6, 40)) * np.logspace(-7, 2, 40)).astype(np.float32)


def torch(make, rates):
    import torch

    p = torch.nn.Parameter(torch.tensor(X))
    optimizer = make([p], rates[0])
    for lr, g in zip(rates, GRADS, strict=True):
        optimizer.param_groups[0]["lr"], p.grad = lr, torch.tensor(g)
        optimizer.step()
        yield p.tolist()


def timm(make, rates):
    return torch(make, rates)


def optax(make, rates):
    import jax.numpy as jnp

    optimizer = make(rates[0] if len(set(rates)) == 1 else lambda t: jnp.array(rates)[t])
    x, state = X, optimizer.init(X)
    for g in GRADS:
        update, state = optimizer.update(g, state, x)
        x = x + update
        yield x.tolist()


def keras(make, rates):
    import keras

    x, optimizer = keras.Variable(X), make(rates[0])
    for lr, g in zip(rates, GRADS, strict=True):
        if lr != rates[0]:
            optimizer.learning_rate = lr
        optimizer.apply([keras.ops.array(g)], [x])
        yield x.numpy().tolist()


def tf1(make, rates):
    import tensorflow as tf

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.Variable(X)
        lr, g = (tf.compat.v1.placeholder(tf.float32, shape) for shape in ((), X.shape))
        step = make(lr).apply_gradients([(g, x)])
        session.run(tf.compat.v1.global_variables_initializer())
        for values in zip(rates, GRADS, strict=True):
            session.run(step, dict(zip((lr, g), values, strict=True)))
            yield session.run(x).tolist()


def mlx(make, rates):
    import mlx.core as mx

    x, optimizer = {"x": mx.array(X)}, make(rates[0])
    for lr, g in zip(rates, GRADS, strict=True):
        if lr != rates[0]:
            optimizer.learning_rate = lr
        x = optimizer.apply_gradients({"x": mx.array(g)}, x)
        yield x["x"].tolist()


def paddle(make, rates):
    import paddle

    p = paddle.create_parameter(X.shape, "float32")
    p.set_value(X)
    optimizer = make([p], rates[0])
    for lr, g in zip(rates, GRADS, strict=True):
        optimizer.set_lr(lr)
        p.grad = paddle.to_tensor(g)
        optimizer.step()
        yield p.tolist()


def onnx(make, rates):
    from onnx.reference import ReferenceEvaluator

    node, lr, start = make(rates[0])
    evaluator = ReferenceEvaluator(node, opsets={node.domain: 1})
    x, h = X, np.full_like(X, start)
    for t, g in enumerate(GRADS):
        x, h = evaluator.run(None, {"R": np.float32(lr), "T": np.int64(t), "X": x, "G": g, "H": h})
        yield x.tolist()


def expose_timm():
    """Its real optimizers, without the models, which need torchvision."""
    package = sys.modules["timm"] = type(sys)("timm")
    package.optim = sys.modules["timm.optim"] = type(sys)("timm.optim")
    package.optim.RMSpropTF = import_module("rmsproof.targets.libraries.timm").OPTIMIZERS["rmsprop"]


if __name__ == "__main__":
    os.environ["KERAS_BACKEND"] = "jax"
    if sys.argv[1] == "timm":
        expose_timm()
    runs = []
    for code, rates in json.load(sys.stdin):
        module = {}
        exec(code, module)
        runs.append([X.tolist(), *globals()[sys.argv[1]](module["make_optimizer"], rates)])
    print(json.dumps(runs))
