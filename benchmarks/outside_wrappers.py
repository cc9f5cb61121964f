"""Wrappers for those libraries of docs/outside.md that cannot be called as they are."""

import collections.abc
from types import SimpleNamespace

import numpy as np

import rmsproof


def autograd_rmsprop(x, grads, *, lr, rho, eps):
    """It runs the loop itself, and asks for each gradient."""
    from autograd.misc.optimizers import rmsprop

    if len(set(lr)) > 1:
        raise NotImplementedError("a schedule is not supported")
    rows = []
    last = rmsprop(
        lambda x, t: grads[t],
        x,
        lambda x, t, g: rows.append(x),
        num_iters=len(grads),
        step_size=lr[0] if lr else 1.0,
        gamma=rho,
        eps=eps,
    )
    return [*rows, last]


class CliminRMSProp(rmsproof.Wrapper):
    """It is an iterator, which asks for each gradient."""

    behaviours = ()

    def build(self, params, rho):
        from climin import RmsProp

        self.optimizer = RmsProp(params[0], lambda x: self.gradient, 1.0, decay=rho)
        self.steps = iter(self.optimizer)

    def step(self, grads, lr):
        self.gradient, self.optimizer.step_rate = grads[0], lr
        next(self.steps)


class TinynnAdaGrad(rmsproof.Wrapper):
    """It takes the library's own container of parameters."""

    def build(self, params, eps):
        from tinynn.core.optimizer import Adagrad

        self.optimizer, self.params = Adagrad(1.0, eps), self.structured(params)

    def structured(self, arrays):
        from tinynn.utils.structured_param import StructuredParam

        return StructuredParam([{"w": array} for array in arrays])

    def step(self, grads, lr):
        self.optimizer.lr = lr
        self.optimizer.step(self.structured(grads), self.params)
        return [layer["w"] for layer in self.params.param_list]


class DezeroAdaGrad(rmsproof.Wrapper):
    """It takes a model."""

    behaviours = ("shapes", "tensors", "absent")

    def build(self, params, eps):
        vars(np).setdefault("int", int)  # which NumPy has dropped
        import dezero

        self.variable, self.params = dezero.Variable, [dezero.Parameter(x) for x in params]
        model = SimpleNamespace(params=lambda: self.params)
        self.optimizer = dezero.optimizers.AdaGrad(eps=eps).setup(model)

    def step(self, grads, lr):
        self.optimizer.lr = lr
        for p, g in zip(self.params, grads, strict=True):
            p.grad = None if g is None else self.variable(g)
        self.optimizer.update()


class SonnetRMSProp(rmsproof.Wrapper):
    """It takes TensorFlow's variables."""

    behaviours = ("shapes", "tensors", "absent")

    def build(self, params, rho, eps, momentum=0.0, centered=False):
        import sonnet
        import tensorflow as tf

        self.tensor, self.params = tf.constant, [tf.Variable(x) for x in params]
        self.optimizer = sonnet.optimizers.RMSProp(1.0, rho, momentum, eps, centered)

    def step(self, grads, lr):
        self.optimizer.learning_rate = lr
        if any(g is not None for g in grads):
            self.optimizer.apply([g if g is None else self.tensor(g) for g in grads], self.params)
        return self.params


def numpy_ml_rmsprop(lr, decay, eps):
    """A factory, only because the package imports a name that Python has moved."""
    collections.Hashable = collections.abc.Hashable
    from numpy_ml.neural_nets.optimizers import RMSProp

    return RMSProp(lr, decay, eps)
