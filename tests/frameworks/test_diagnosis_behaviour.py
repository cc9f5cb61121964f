"""Faults of behaviour are named in the crossed cases too, with nothing left unexplained."""

import pytest
import torch

import rmsproof

CASES = ("mixed", "weight-decay", "lr-decay", "crossed", "resume", "sparse", "shapes", "groups")


class Sound(torch.optim.Optimizer):
    """A right AdaGrad, in parts."""

    def __init__(self, params, lr=0.01, eps=1e-10, weight_decay=0.0, lr_decay=0.0):
        super().__init__(params, {"lr": lr, "eps": eps, "wd": weight_decay, "lr_decay": lr_decay})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            self.many(group, [p for p in group["params"] if p.grad is not None])

    def many(self, group, params):
        for p in params:
            self.state[p]["count"] = self.state[p].get("count", 0) + 1
            self.state[p].setdefault("sum", torch.zeros_like(p))
            self.one(group, p, p.grad)

    def one(self, group, p, g):
        self.write(p, self.delta(group, p, g.to_dense(), ...))

    def delta(self, group, p, g, rows):
        g = g + group["wd"] * p[rows]
        self.state[p]["sum"][rows] += g * g
        return self.rate(group, p) * g / (self.state[p]["sum"][rows].sqrt() + group["eps"])

    def rate(self, group, p):
        return float(group["lr"]) / (1 + (self.state[p]["count"] - 1) * group["lr_decay"])

    def write(self, p, delta):
        p.sub_(delta)


def memory(p):
    return p.as_strided((p.numel(),), (1,))


class GradientReadInTheLayoutOfX(Sound):
    def one(self, group, p, g):
        super().one(group, p, g.to_dense().as_strided(p.shape, p.stride()))


class StepWrittenInMemoryOrder(Sound):
    def write(self, p, delta):
        memory(p).sub_(delta.reshape(-1))


class NewXWrittenInMemoryOrder(Sound):
    def write(self, p, delta):
        memory(p).copy_((p - delta).reshape(-1))


class OneUpdateForEachDuplicate(Sound):
    def one(self, group, p, g):
        if not g.is_sparse:
            return super().one(group, p, g)
        for row, values in zip(g._indices()[0].tolist(), g._values(), strict=True):
            p[row] -= self.delta(group, p, values, row)


class CountLostOnResume(Sound):
    def load_state_dict(self, saved):
        super().load_state_dict(saved)
        for state in self.state.values():
            state["count"] = 0


class SumLostOnResume(Sound):
    def load_state_dict(self, saved):
        super().load_state_dict(saved)
        for state in self.state.values():
            state.pop("sum", None)


class OnlyTheFirstFormat(Sound):
    def many(self, group, params):
        super().many(group, [p for p in params if p.dtype == params[0].dtype])


class LateGroupGetsTheDefaults(Sound):
    def add_param_group(self, group):
        super().add_param_group({"params": group["params"]} if self.state else group)


class NoDecayWhenSparse(Sound):
    def one(self, group, p, g):
        super().one(group | {"wd": 0} if g.is_sparse else group, p, g)


class NoDecayInTheVectorBody(Sound):
    def one(self, group, p, g):
        tail = torch.arange(p.numel()).view(p.shape) >= p.numel() // 8 * 8
        super().one(group | {"wd": 0}, p, g.to_dense() + group["wd"] * p * tail)


class StridesAndEpsilon(GradientReadInTheLayoutOfX):
    def one(self, group, p, g):
        super().one(group | {"eps": group["eps"] ** 2}, p, g)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (GradientReadInTheLayoutOfX, {"strides-ignored": "paired with its gradient"}),
        (StepWrittenInMemoryOrder, {"strides-ignored": "the step is written"}),
        (NewXWrittenInMemoryOrder, {"strides-ignored": "the new x is written"}),
        (OneUpdateForEachDuplicate, {"sparse-duplicates-not-summed": "an update of its own"}),
        (CountLostOnResume, {"step-count-lost-on-resume": "the count of steps"}),
        (SumLostOnResume, {"state-lost-on-resume": "starts afresh"}),
        (OnlyTheFirstFormat, {"tensor-not-updated": "never moves"}),
        (LateGroupGetsTheDefaults, {"settings-shared": "the first group"}),
        (NoDecayWhenSparse, {"weight-decay-ignored": "with sparse gradients"}),
        (
            NoDecayInTheVectorBody,
            {"position-dependent": "whole blocks of 8", "weight-decay-ignored": "whole blocks"},
        ),
        (StridesAndEpsilon, {"eps-squared": "ε²", "strides-ignored": "memory order"}),
    ],
)
def test_the_fault_is_named_and_nothing_else(target, expected):
    report = rmsproof.check(target, "adagrad", "float32", cases=CASES)
    found = [(finding.id, finding.message, finding.cases) for finding in report.findings]
    assert sorted(id for id, _, _ in found) == sorted(expected), found
    assert all(expected[id] in message for id, message, _ in found), found
    assert {r.case for r in report.failures} == {case for _, _, cases in found for case in cases}
