"""Plain classes in their usual shapes. Each is an AdaGrad, held to the built-in one."""

import numpy as np
import pytest
from msgspec.structs import replace

from rmsproof.errors import UsageError
from rmsproof.model.job import Unsupported
from rmsproof.model.options import Options
from rmsproof.targets import open_target
from rmsproof.targets.discovery import easy_job

ADAGRAD = Options(algorithms=("adagrad",))


class Base:
    def __init__(self, lr=0.01, eps=1e-8):
        self.lr, self.eps, self.sums = lr, eps, {}

    def delta(self, key, g):
        self.sums[key] = self.sums.get(key, 0) + g * g
        return self.lr * g / (np.sqrt(self.sums[key]) + self.eps)


class Returns(Base):
    def step(self, w, dw):
        return w - self.delta(0, dw)


class InPlace(Base):
    def update(self, a, b):
        a -= self.delta(0, b)
        return self


class Keyed(Base):
    def update(self, param, param_grad, param_name):
        return param - self.delta(param_name, param_grad)


class Called(Base):
    def __call__(self, x, g):
        return x - self.delta(0, g)


class PluralNamesOneArray(Base):
    def update(self, params, grads):
        return params - self.delta(0, grads)


class StepCallsUpdate(Base):
    def update(self, g):
        return self.delta(0, g)

    def step(self, x, g):
        return x - self.update(g)


class Sized(Returns):
    def __init__(self, dim, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.sums = {0: np.zeros(dim)}


class OwnsACopy(Base):
    def __init__(self, x0, learning_rate, epsilon):
        super().__init__(learning_rate, epsilon)
        self.x = np.array(x0)

    def step(self, grad):
        self.x = self.x - self.delta(0, grad)
        return np.float64(0.5)  # a loss


class RatePerStep(Base):
    def __init__(self, eps):
        super().__init__(None, eps)

    def step(self, x, g, lr):
        self.lr = lr
        return x - self.delta(0, g)


class Stateless(Base):
    def step(self, x, g, state):
        return x - self.lr * g / (np.sqrt(state + g * g) + self.eps), state + g * g


class MakesItsState(Base):
    def init(self, x):
        return {}

    def update(self, x, g, state):
        self.sums = state
        return x - self.delta(0, g), self.sums


class Lists(Base):
    def step(self, params, grads):
        for i, (p, g) in enumerate(zip(params, grads, strict=True)):
            p -= self.delta(i, g)


class NewLists(Base):
    def step(self, params, grads):
        return [p - self.delta(i, grads[i]) for i, p in enumerate(params)]


class Dictionaries(Base):
    def update(self, params, grads):
        for key in params.keys():  # noqa: SIM118
            params[key] = params[key] - self.delta(key, grads[key])


class OwnsAList(Base):
    def __init__(self, params, **settings):
        super().__init__(**settings)
        self.params = list(params)

    def step(self, grads):
        for i, g in enumerate(grads):
            self.params[i] = self.params[i] - self.delta(i, g)


class ReadsGrad(OwnsAList):
    def step(self):
        for p in self.params:
            p.data -= self.delta(p, p.grad)


def factory(lr, eps):
    return Lists(lr, eps)


ONE = [Returns, InPlace, Called, PluralNamesOneArray, StepCallsUpdate, Sized, OwnsACopy]
ONE += [RatePerStep, Stateless, MakesItsState]
SEVERAL = [Keyed, Lists, NewLists, Dictionaries, OwnsAList, ReadsGrad, factory]


def trajectories(target, job):
    return [trace.x.ravel().tolist() for trace in open_target(target, ADAGRAD).run(job)]


def agrees(target, job):
    return trajectories(target, job) == [pytest.approx(x) for x in trajectories("numpy", job)]


@pytest.mark.parametrize("target", ONE + SEVERAL)
def test_one_vector_with_a_schedule(target):
    assert agrees(target, easy_job("adagrad", "float64", 5, lr=0.1))


@pytest.mark.parametrize("target", SEVERAL)
def test_several_tensors_of_any_shape(target):
    job = easy_job("adagrad", "float64", 6, 1, 0)
    shaped = [
        replace(v, x=v.x.reshape(shape), grads=v.grads.reshape(2, *shape))
        for v, shape in zip(job.tensors, [(2, 3), (), (0,)], strict=True)
    ]
    assert agrees(target, replace(job, tensors=tuple(shaped)))


def test_what_a_class_cannot_do_is_unsupported():
    class Caches(Base):
        def __init__(self, lr, eps):
            super().__init__(1.0, eps)
            self.learning_rate, self.negative_rate = lr, -lr
            self.delta = Base(1.0, eps).delta

        def step(self, x, g):
            return x + self.negative_rate * self.delta(0, g)

    assert agrees(Caches, easy_job("adagrad", "float64", 5))
    for job in (easy_job("adagrad", "float64", 5, lr=0.1), easy_job("adagrad", "float64", 5, 2)):
        with pytest.raises(Unsupported):
            trajectories(Caches, job)


def test_resuming_goes_through_the_saved_state():
    class Saves(Returns):
        def state_dict(self):
            return self.sums

        def load_state_dict(self, state):
            self.sums = state

    class Forgets(Saves):
        def state_dict(self):
            return {}

    job = replace(easy_job("adagrad", "float64", 5), resume_before=1)
    assert agrees(Saves, job)
    assert not agrees(Forgets, job)


def test_a_gradient_used_as_scratch():
    class Scratch(Base):
        def step(self, params, grads):
            for i, p in enumerate(params):
                grads[i][...] = self.delta(i, grads[i])
                p -= grads[i]

    (trace,) = open_target(Scratch, ADAGRAD).run(easy_job("adagrad", "float64", 5))
    assert trace.overwritten


def test_alpha_is_rho_when_the_method_takes_the_rate():
    class Optimizer:
        def __init__(self, alpha, eps): ...
        def step(self, x, g, lr): ...

    offers = open_target(Optimizer, Options()).description.offers
    assert offers["rmsprop"].binding == "Optimizer(alpha=rho, eps).step(x, g, lr)"


def test_classes_that_cannot_be_bound():
    class ReturnsAStepOfUnknownSign(Base):
        def update(self, g):
            return self.delta(0, g)

    for target in (ReturnsAStepOfUnknownSign, Base):
        with pytest.raises(UsageError, match="def adagrad"):
            open_target(target, ADAGRAD)
