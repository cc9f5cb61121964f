"""Real optimizers behind a plain function that hides what they are get exactly the right findings."""

import numpy as np
import optax
import paddle
import pytest
import tensorflow as tf
import torch

import rmsproof
from rmsproof.targets.libraries.keras import keras
from rmsproof.targets.libraries.timm import OPTIMIZERS

CASES = ("worked-example", "mixed", "zeros", "signs", "epsilon", "rho", "spike", "everyday")


# Each takes the start and the settings, and gives the function from a gradient to the next x.
def with_keras(cls, x, lr, eps, **rho):
    variable, optimizer = keras.Variable(x), cls(lr, epsilon=eps, **rho)

    def step(g):
        optimizer.apply([keras.ops.convert_to_tensor(g)], [variable])
        return variable.numpy()

    return step


def with_optax(factory, x, lr, eps, **rho):
    transformation = factory(lr, *rho.values(), eps=eps)
    state = transformation.init(x)

    def step(g):
        nonlocal x, state
        updates, state = transformation.update(g, state)
        x = optax.apply_updates(x, updates)
        return x

    return step


def with_timm(cls, x, lr, eps, rho):
    p = torch.tensor(x)
    optimizer = cls([p], lr, rho, eps)

    def step(g):
        p.grad = torch.tensor(g)
        optimizer.step()
        return p

    return step


def with_tensorflow(cls, x, lr, eps, rho):
    variable, optimizer = tf.Variable(x), cls(lr, rho, epsilon=eps)

    def step(g):
        optimizer.apply_gradients([(tf.constant(g), variable)])
        return variable

    return step


def with_paddle(cls, x, lr, eps, **rho):
    p = paddle.create_parameter(x.shape, "float32")
    p.set_value(x)
    optimizer = cls(lr, epsilon=eps, parameters=[p], **rho)

    def step(g):
        p.grad = paddle.to_tensor(g)
        optimizer.step()
        return p

    return step


INSIDE = {"eps-inside-root": None}
FROM_A_TENTH = INSIDE | {"initial-accumulator": pytest.approx(0.1)}
LIKE_TF1 = INSIDE | {"initial-accumulator": pytest.approx(1), "accumulator-cancels": None}


@pytest.mark.parametrize(
    ("begin", "optimizer", "algorithm", "findings"),
    [
        (with_keras, keras.optimizers.RMSprop, "rmsprop", INSIDE),
        (with_keras, keras.optimizers.Adagrad, "adagrad", FROM_A_TENTH),
        (with_optax, optax.rmsprop, "rmsprop", INSIDE),
        (with_optax, optax.adagrad, "adagrad", FROM_A_TENTH),
        (with_timm, OPTIMIZERS["rmsprop"], "rmsprop", LIKE_TF1),
        (with_tensorflow, tf.compat.v1.train.RMSPropOptimizer, "rmsprop", LIKE_TF1),
        (with_paddle, paddle.optimizer.RMSProp, "rmsprop", INSIDE),
        (with_paddle, paddle.optimizer.Adagrad, "adagrad", {}),
    ],
)
def test_findings(begin, optimizer, algorithm, findings):
    def hidden(x, grads, lr, **settings):
        step = begin(optimizer, x.copy(), lr[0], **settings)  # these cases have no schedule
        return [x, *(np.array(step(g)) for g in grads)]

    cases = [family for family in CASES if family != "rho" or algorithm == "rmsprop"]
    report = rmsproof.check(hidden, algorithm, "float32", cases=cases)
    assert report.passed == (not findings)
    assert {finding.id: finding.value for finding in report.findings} == findings
