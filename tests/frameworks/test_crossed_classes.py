"""torch optimizers that are wrong only where two things meet, and right ones that refuse some."""

import pytest
import torch

import rmsproof
from rmsproof.conform.running import NOT_OFFERED

BEHAVIOUR = ("crossed", "strides", "formats", "tensor-lr", "late", "resume", "groups", "mixed")


class Sound(torch.optim.Optimizer):
    def __init__(self, params, lr=0.01, eps=1e-10, weight_decay=0.0, lr_decay=0.0):
        super().__init__(
            params, {"lr": lr, "eps": eps, "weight_decay": weight_decay, "lr_decay": lr_decay}
        )

    @torch.no_grad()
    def step(self, closure=None):
        if closure is not None:
            closure()
        for group in self.param_groups:
            for p in self.chosen([p for p in group["params"] if p.grad is not None]):
                g = self.gradient(p)
                g = g + self.decay(group, p) * p
                total = self.total(p).add_(g * g)
                p.sub_(self.rate(group, p) * g / (total.sqrt() + group["eps"]))

    def chosen(self, params):
        return params

    def gradient(self, p):
        return p.grad.to_dense()

    def decay(self, group, p):
        return group["weight_decay"]

    def total(self, p):
        return self.state[p].setdefault("sum", torch.zeros_like(p))

    def rate(self, group, p):
        t = self.state[p]["t"] = self.state[p].get("t", 0) + 1
        return group["lr"] / (1 + (t - 1) * group["lr_decay"])


class OnlyTheFirstFormat(Sound):
    def chosen(self, params):
        return [p for p in params if p.dtype == params[0].dtype]


class LateGroupGetsTheDefaults(Sound):
    def add_param_group(self, group):
        super().add_param_group({"params": group["params"]} if self.state else group)


class GradientInTheParametersOrder(Sound):
    def gradient(self, p):
        return p.grad.to_dense().as_strided(p.shape, p.stride())


class NoDecayIfSparse(Sound):
    def decay(self, group, p):
        return 0 if p.grad.is_sparse else group["weight_decay"]


class NoDecayIfTransposed(Sound):
    def decay(self, group, p):
        return group["weight_decay"] if p.is_contiguous() else 0


class OneCountForAll(Sound):
    def rate(self, group, p):
        super().rate(group, p)
        t = max(state.get("t", 0) for state in self.state.values())
        return group["lr"] / (1 + (t - 1) * group["lr_decay"])


class DecaysATensorRateInPlace(Sound):
    def rate(self, group, p):
        t = self.state[p]["t"] = self.state[p].get("t", 0) + 1
        lr = group["lr"]
        lr /= 1 + (t - 1) * group["lr_decay"]
        return lr


class CannotBeSavedUnused(Sound):
    def state_dict(self):
        saved = super().state_dict()
        return saved | {"rounds": saved["state"][0]["t"]}


class NeedsAFloatRate(Sound):
    def rate(self, group, p):
        return float.__float__(super().rate(group, p))


class ComputesInFloat32(Sound):
    def gradient(self, p):
        return p.grad.to_dense().float().to(p.dtype)


class OneDecayForAllGroups(Sound):
    def __init__(self, params, lr=0.01, eps=1e-10, weight_decay=0.0):
        super().__init__(params, lr, eps)
        del self.defaults["weight_decay"]
        self.weight_decay = weight_decay

    def decay(self, group, p):
        return self.weight_decay


def check(target):
    return rmsproof.check(target, "adagrad", "float32", cases=BEHAVIOUR)


@pytest.mark.parametrize(
    ("target", "family"),
    [
        (OnlyTheFirstFormat, "formats"),
        (LateGroupGetsTheDefaults, "late"),
        (GradientInTheParametersOrder, "strides"),
        (CannotBeSavedUnused, "resume"),
        (NoDecayIfSparse, "crossed"),
        (NoDecayIfTransposed, "crossed"),
        (OneCountForAll, "crossed"),
        (DecaysATensorRateInPlace, "crossed"),
    ],
)
def test_a_fault_where_two_things_meet(target, family):
    assert {result.family for result in check(target).failures} == {family, "crossed"}


@pytest.mark.parametrize(
    ("target", "said"),
    [
        (Sound, ""),
        (NeedsAFloatRate, "with η as a tensor"),
        (ComputesInFloat32, "a float64 tensor does not pass alone"),
        (OneDecayForAllGroups, "weight_decay is not a setting of each group"),
    ],
)
def test_what_was_never_promised_is_skipped_and_said(target, said):
    report = check(target)
    assert report.passed, report
    messages = {result.message for result in report.results if result.status == "unsupported"}
    messages = {message for message in messages if not message.startswith(NOT_OFFERED)}
    assert [message[: len(said)] for message in messages] == [said] * len(messages)
    assert bool(messages) == bool(said)


def test_a_closure_that_is_never_called_gets_advice():
    class Deaf(Sound):
        def step(self, closure=None):
            super().step()

    for target, advised in ((Sound, False), (Deaf, True)):
        report = rmsproof.check(target, "adagrad", "float32")
        assert report.passed
        assert any("closure" in advice for advice in report.advice) == advised
