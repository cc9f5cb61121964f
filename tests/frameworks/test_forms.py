"""The frameworks' other forms, checked as they are."""

import pytest
import torch

import rmsproof

SOME = ["worked-example", "epsilon", "schedule", "weight-decay", "tensors", "resume"]


def check(target, **options):
    return rmsproof.check(target, dtype="float32", cases=SOME, **options)


@pytest.mark.parametrize(
    "target",
    [
        "torch.optim.rmsprop:rmsprop",
        "torch.optim.adagrad:adagrad",
        "torch.optim.adam:adam",
        "torch.optim:Adam",
        "torch.optim:AdamW",
    ],
)
def test_torch_passes_on_each_code_path(target):
    report = check(target)
    assert report.passed
    assert {"for-loop", "foreach"} <= {r.path for r in report.results if r.status == "pass"}


@pytest.mark.parametrize("name", ["SGD", "Adadelta", "NAdam"])
def test_another_algorithm_is_not_guessed(name):
    with pytest.raises(rmsproof.UsageError, match="choose with --algorithm"):
        check(f"torch.optim:{name}")


def test_the_triples_of_jax():
    report = rmsproof.check(
        "jax.example_libraries.optimizers:rmsprop", dtype="float32", cases=["epsilon", "schedule"]
    )
    assert [finding.id for finding in report.findings] == ["eps-inside-root"]


def test_a_pair_of_functions_on_torch_tensors():
    def adagrad(lr, eps):
        def update(updates, state, *, params=None):
            total = state.addcmul(updates, updates)
            return -lr * updates / (total.sqrt() + eps), total

        return torch.zeros_like, update

    assert rmsproof.check(adagrad, dtype="float32", cases="epsilon").passed


def test_gradients_in_the_parameters_and_settings_in_a_dictionary():
    def rmsprop(params, states, hyperparams):
        gamma, eps = hyperparams["gamma"], 1e-6
        for p, s in zip(params, states, strict=True):
            s[:] = gamma * s + (1 - gamma) * torch.square(p.grad)
            p[:] -= hyperparams["lr"] * p.grad / torch.sqrt(s + eps)
            p.grad.zero_()

    report = rmsproof.check(rmsprop, dtype="float32")
    assert {finding.id for finding in report.findings} == {
        "eps-inside-root",
        "gradient-overwritten",
    }
    assert report.conventions["rmsprop/eps"] == "1e-06"
