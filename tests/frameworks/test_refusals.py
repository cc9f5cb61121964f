"""Crashes and refusals, as real libraries raise them."""

import numpy as np
import pytest
import torch

import rmsproof


class Dense(torch.optim.Optimizer):
    """A right AdaGrad that never thought of sparse gradients."""

    def __init__(self, params, lr, eps, foreach=False):
        super().__init__(params, {"lr": lr, "eps": eps, "foreach": foreach})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in (p for p in group["params"] if p.grad is not None):
                g = self.gradient(p, group["foreach"])
                total = self.state[p].setdefault("sum", torch.zeros_like(p)).addcmul_(g, g)
                p.addcdiv_(g, total.sqrt() + group["eps"], value=-group["lr"])

    def gradient(self, p, foreach):
        return p.grad


@pytest.mark.parametrize(
    ("gradient", "status"),
    [
        (Dense.gradient, 0),
        (lambda self, p, foreach: p.grad.merged() if p.grad.is_sparse else p.grad, 1),
        (lambda self, p, foreach: p.grad + torch.zeros(2, 99) if foreach else p.grad, 1),
        (lambda self, p, foreach: torch.clone(p.grad, 1, 2) if foreach else p.grad, 1),
    ],
)
def test_a_path_or_a_branch_that_crashes_fails(gradient, status):
    target = type("Adagrad", (Dense,), {"gradient": gradient})
    assert rmsproof.check(target, dtype="float32", cases=["mixed", "sparse"]).exit_status == status


def test_torch_is_quoted_and_its_default_eps_is_in_the_headline():
    report = rmsproof.check("torch", "rmsprop", "float16", cases=["mixed", "hazard", "sparse"])
    assert report.passed
    assert "does not support sparse gradients" in report.skipped[0]
    assert "rmsprop/float16/hazard/eps-underflows" in report.blown_up


def test_a_refused_format_does_not_hide_which_arrays_a_kernel_takes():
    def adagrad(x, g, state, lr, eps):
        state.addcmul_(g, g)
        assert x.dtype == torch.float32
        x.addcdiv_(g, state.sqrt() + eps, value=-lr)

    assert rmsproof.check(adagrad, cases="mixed").passed


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_format_that_numba_lacks_is_refused(dtype):
    @pytest.importorskip("numba").njit
    def adagrad(x, g, state, lr, eps):
        state += g * g
        x -= lr * g / (np.sqrt(state) + eps)

    assert rmsproof.check(adagrad, dtype=dtype, cases="mixed").exit_status == 2
