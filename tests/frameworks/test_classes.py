"""Users' own optimizers in each framework: right ones pass, and each planted fault is caught."""

from functools import partial

import jax
import jax.numpy as jnp
import mlx.optimizers
import optax
import pytest
import torch

import rmsproof
from rmsproof.model.job import FEATURES
from rmsproof.targets.libraries.keras import keras

FEW = ("mixed", "epsilon", "schedule", "tensors", "resume", "absent", "shapes", "instances")


class Miniature(torch.optim.Optimizer):
    """An RMSProp with every option and behaviour, whose groups use keys of its own."""

    def __init__(
        self,
        params,
        learning_rate=0.01,
        decay=0.99,
        epsilon=1e-8,
        momentum=0,
        centered=False,
        weight_decay=0,
        initial_scale=0,
        maximize=False,
        fault=None,
    ):
        epsilon = 1e-7 if fault == "defaults" and epsilon == 1e-8 else epsilon
        own = {
            "lr": learning_rate,
            "rho": decay,
            "eps": epsilon,
            "mu": momentum,
            "wd": weight_decay,
        }
        own |= {"centre": centered, "r0": initial_scale, "up": maximize}
        super().__init__(params, own)
        self.fault = fault
        self.known = {p for group in self.param_groups for p in group["params"]}
        if fault == "instances":
            Miniature.latest = self

    def load_state_dict(self, saved):
        super().load_state_dict(saved | {"state": {}} if self.fault == "resume" else saved)

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                if self.fault == "absent" and p.grad is None:
                    p.grad = torch.zeros_like(p)
                if p.grad is not None and (self.fault != "late" or p in self.known):
                    self.update(p, group)

    def update(self, p, s):
        fault, g = self.fault, p.grad
        s = self.defaults | {"lr": s["lr"]} if fault == "groups" else s
        s = s | {"lr": self.defaults["lr"]} if fault == "schedule" else s
        s = s | {"eps": Miniature.latest.defaults["eps"]} if fault == "instances" else s
        if g.is_sparse and fault == "sparse":  # the last duplicate wins
            g = torch.zeros_like(p).index_put_((g._indices()[0],), g._values())
        g = g.to_dense()
        if s["up"] and fault != "maximize":
            g = -g
        if s["wd"]:
            g = g + (-s["wd"] if fault == "weight_decay" else s["wd"]) * p
        alike = (q for q in s.get("params", [p]) if q.shape == p.shape)
        state = self.state[next(alike) if fault == "tensors" else p]
        r0 = 0 if fault == "start" else s["r0"]
        r = state["r"] = s["rho"] * state.get("r", r0) + (1 - s["rho"]) * g * g
        if s["centre"]:
            state["m"] = s["rho"] * state.get("m", 0) + (1 - s["rho"]) * g
            r = r + state["m"] ** 2 if fault == "centered" else r - state["m"] ** 2
        step = g / (r.sqrt() + s["eps"])
        if s["mu"] and fault != "momentum":
            step = state["b"] = s["mu"] * state.get("b", 0) + step
        if fault == "layout" and p.numel() > 2**16:
            step.view(-1)[2**16 :] = 0
        (p.reshape(-1).view(p.shape) if fault == "shapes" else p).sub_(s["lr"] * step)
        if fault == "scratch" and not p.grad.is_sparse:
            p.grad.mul_(2)


def test_the_miniature_passes_everything():
    report = rmsproof.check(Miniature, dtype=("float32", "bfloat16"), dialect="torch")
    assert report.passed, report
    unsupported = {result.family for result in report.results if result.status == "unsupported"}
    assert unsupported == {"given-accumulator"}


FAMILY = {"layout": "lengths", "weight_decay": "weight-decay", "scratch": "mixed"}
FINDING = {  # None: it is caught, but no known cause need fit
    "layout": "position-dependent",
    "schedule": "schedule-ignored",
    "defaults": "default-eps",
    "shapes": "tensor-not-updated",
    "tensors": "state-shared",
    "groups": "settings-shared",
    "late": "tensor-not-updated",
    "absent": "missing-gradient-as-zero",
    "resume": "state-lost-on-resume",
    "instances": "settings-shared",
    "sparse": "sparse-duplicates-not-summed",
    "momentum": "momentum-ignored",
    "centered": None,
    "weight_decay": "decay-sign-flipped",
    "start": "start-ignored",
    "maximize": "maximize-ignored",
    "scratch": "gradient-overwritten",
}


def test_every_behaviour_of_a_class_has_a_broken_miniature():
    assert FEATURES.keys() - FINDING.keys() == {"accumulator"}  # which only a kernel is given


@pytest.mark.parametrize(("fault", "finding"), FINDING.items())
def test_a_broken_miniature_is_caught_by_its_own_family(fault, finding):
    family = FAMILY.get(fault, fault)
    cases = (family, "worked-example")
    report = rmsproof.check(
        Miniature, None, "float32", "torch", cases=cases, arguments={"fault": fault}
    )
    assert family in {result.family for result in report.failures}
    assert finding is None or finding in {found.id for found in report.findings}


def optax_style(inside, step_size, gamma, eps):
    def update(grads, r, params=None):
        r = jax.tree.map(lambda r, g: gamma * r + (1 - gamma) * g * g, r, grads)
        root = (lambda r: jnp.sqrt(r + eps)) if inside else (lambda r: jnp.sqrt(r) + eps)
        return jax.tree.map(lambda r, g: -step_size * g / root(r), r, grads), r

    return optax.GradientTransformation(partial(jax.tree.map, jnp.zeros_like), update)


def injected(inside, learning_rate, decay, eps):
    factory = optax.inject_hyperparams(optax.rmsprop, static_args="eps_in_sqrt")
    return factory(learning_rate, decay, eps, eps_in_sqrt=inside)


class KerasStyle(keras.optimizers.Optimizer):
    def __init__(self, inside, learning_rate, rho, epsilon, **kwargs):
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.inside, self.rho, self.epsilon = inside, rho, epsilon

    def build(self, variables):
        super().build(variables)
        self.averages = [self.add_variable_from_reference(v, "r") for v in variables]

    def update_step(self, g, x, lr):
        r = self.averages[self._get_variable_index(x)]
        r.assign(self.rho * r + (1 - self.rho) * g * g)
        root = keras.ops.sqrt(r + self.epsilon) if self.inside else keras.ops.sqrt(r) + self.epsilon
        x.assign_sub(lr * g / root)


class MlxStyle(mlx.optimizers.RMSprop):
    def __init__(self, inside, **kwargs):
        super().__init__(**kwargs)
        self.inside = inside

    def apply_single(self, g, x, state):
        moved = super().apply_single(g, x, state)
        return x - self.learning_rate * g / (state["v"] + self.eps).sqrt() if self.inside else moved


class ReadsGrad:
    """Written for torch tensors, with no base class."""

    def __init__(self, params, inside, lr, alpha, eps):
        self.params, self.inside, self.lr, self.alpha, self.eps = params, inside, lr, alpha, eps
        self.r = [torch.zeros_like(p) for p in params]

    @torch.no_grad()
    def step(self):
        for p, r in zip(self.params, self.r, strict=True):
            r.mul_(self.alpha).addcmul_(p.grad, p.grad, value=1 - self.alpha)
            p -= self.lr * p.grad / ((r + self.eps).sqrt() if self.inside else r.sqrt() + self.eps)


@pytest.mark.parametrize("target", [optax_style, injected, KerasStyle, MlxStyle, ReadsGrad])
def test_each_route_passes_a_right_and_fails_a_wrong_optimizer(target):
    check = partial(rmsproof.check, target, "rmsprop", "float32")
    right = check(cases=FEW, arguments={"inside": False})
    assert right.passed, right
    assert "tensors" in {result.family for result in right.results if result.status == "pass"}
    wrong = check(cases=FEW[:2], arguments={"inside": True})
    assert [finding.id for finding in wrong.findings] == ["eps-inside-root"]


def test_a_factory_of_torch_optimizers():
    def make(params, lr, rho, eps):
        return torch.optim.RMSprop(params, lr, rho, eps)

    assert rmsproof.check(make, dtype="float32", cases=(*FEW, "groups", "late")).passed


def test_a_subclass_inherits_the_arguments_that_it_passes_on():
    class Mine(torch.optim.Adagrad):
        def __init__(self, *args, verbose=False, **kwargs):
            super().__init__(*args, **kwargs)

    report = rmsproof.check(Mine, dtype="float32", cases="lr-decay")
    assert report.passed
    assert {result.path for result in report.results} == {"for-loop", "foreach", "fused"}


def test_a_users_factory_is_not_brought_nearer_to_the_dialect():
    report = rmsproof.check(
        "optax:adagrad", dtype="float32", cases=("worked-example", "zeros", *FEW[:2])
    )
    found = {finding.id: finding.value for finding in report.findings}
    assert found == {"eps-inside-root": None, "initial-accumulator": pytest.approx(0.1)}
