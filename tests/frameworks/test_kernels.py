"""Single-step functions on torch and JAX arrays, and in C."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import rmsproof

C_KERNELS = Path(__file__).parents[2] / "examples/kernel/kernel.py"
FEW = ("mixed", "epsilon", "given-accumulator", "schedule/zigzag")


def on_torch(p, grad, square_avg, lr, alpha, eps, inside=False):
    square_avg.mul_(alpha).addcmul_(grad, grad, value=1 - alpha)
    p.addcdiv_(grad, (square_avg + eps).sqrt() if inside else square_avg.sqrt() + eps, value=-lr)


@jax.jit
def on_jax(x, g, nu, lr, decay, eps, inside=False):
    nu = decay * nu + (1 - decay) * g * g
    return x - lr * g / jnp.where(inside, jnp.sqrt(nu + eps), jnp.sqrt(nu) + eps), nu


@pytest.mark.parametrize("kernel", [on_torch, on_jax])
def test_the_kind_of_array_is_found_by_trial(kernel):
    report = rmsproof.check(kernel, dtype=("float64", "float32", "bfloat16"), cases=FEW)
    assert report.passed, report
    wrong = rmsproof.check(kernel, cases=FEW, arguments={"inside": True})
    assert [finding.id for finding in wrong.findings] == ["eps-inside-root"]


def test_the_kind_of_array_is_read_from_annotations_or_options():
    seen = set()

    def annotated(x: torch.Tensor, g, state, lr, eps):
        seen.add(type(x))

    rmsproof.check(annotated, cases="empty/no-rounds", dtype="float32")
    assert seen == {torch.Tensor}
    seen.clear()
    rmsproof.check(annotated, cases="empty/no-rounds", dtype="float32", arrays="jax", device="cpu")
    assert [issubclass(kind, jax.Array) or "jax" in str(kind) for kind in seen] == [True]


@pytest.mark.parametrize("arrays", ["torch", "jax"])
def test_a_device_that_is_not_there(arrays):
    with pytest.raises(rmsproof.UsageError, match="--device cuda:99"):
        rmsproof.check(on_torch, arrays=arrays, device="cuda:99")


def test_a_torch_kernel_that_writes_past_the_end():
    def padded(x, g, state, lr, rho, eps):
        on_torch(*(v.as_strided((len(v) + 1,), (1,)) for v in (x, g, state)), lr, rho, eps)

    assert {r.cause for r in rmsproof.check(padded, cases="mixed").failures} == {"buffer-overrun"}


def test_immutable_arrays_do_not_hide_an_overwritten_gradient():
    def adagrad(x, g, state, lr, eps):
        state = state + g * g
        g *= lr  # which JAX, being imported, would take for an assignment
        return x - g / (np.sqrt(state) + eps), state

    report = rmsproof.check(adagrad, cases="mixed")
    assert {result.cause for result in report.failures} == {"gradient-overwritten"}


def test_a_kernel_that_ignores_the_accumulator_that_it_is_given():
    last = {}

    def adagrad(x, g, state, lr, eps, t):
        last["sum"] = g * g + (last["sum"] if t > 1 else 0)
        return x - lr * g / (np.sqrt(last["sum"]) + eps), last["sum"]

    report = rmsproof.check(adagrad, cases=FEW)
    assert {result.family for result in report.failures} == {"given-accumulator"}


def test_the_c_example():
    report = rmsproof.check(C_KERNELS)
    assert report.passed, report
    assert {result.dtype for result in report.results if result.status == "pass"} == {"float32"}
    unmasked = rmsproof.check(f"{C_KERNELS}:rmsprop_unmasked")
    assert [finding.id for finding in unmasked.findings] == ["buffer-overrun"]
