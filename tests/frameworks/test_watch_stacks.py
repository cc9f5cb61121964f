"""`watch` among the things that real training has around its optimizer."""

import copy
from importlib import import_module

import pytest
import torch
from torch import nn
from torch._dynamo.testing import CompileCounter
from torch.optim import Adagrad, Adam, RMSprop

import rmsproof
from rmsproof.targets.libraries.timm import OPTIMIZERS
from rmsproof.vectors.store import load_cases

RMSpropTF = OPTIMIZERS["rmsprop"]
Lookahead = import_module("rmsproof_timm_optim.lookahead").Lookahead


def weights(count=1):
    torch.manual_seed(0)
    return [nn.Parameter(0.02 * torch.randn(20)) for _ in range(count)]


def train(optimizer, rounds=4, step=None):
    for _ in range(rounds):
        for group in optimizer.param_groups:
            for p in group["params"]:
                p.grad = torch.randn_like(p)
        (step or optimizer.step)()


def watched(optimizer, rounds=4, **options):
    with rmsproof.watch(optimizer, **options) as watch:
        train(optimizer, rounds)
    return watch.report


def ids(report):
    return [finding.id for finding in report.findings]


def text(report):
    return " ".join(str(report).split())


class Plain(torch.optim.Optimizer):
    """AdaGrad, whose steps are twice too long from round `late` on."""

    def __init__(self, params, late=None, **more):
        super().__init__(params, {"lr": 0.1, "eps": 1e-3, **more})
        self.late, self.rounds = late, 0
        for p in params:
            self.state[p]["sum"] = torch.zeros_like(p)
            self.state[p]["step"] = torch.zeros(())

    @torch.no_grad()
    def step(self, closure=None):
        if self.late:
            self.rounds += 1
        lr = 0.2 if self.late and self.rounds >= self.late else 0.1
        for p in self.param_groups[0]["params"]:
            self.state[p]["step"] += 1
            p -= lr * p.grad / (self.state[p]["sum"].add_(p.grad**2).sqrt() + 1e-3)


def test_a_compiled_step_is_judged_unchanged_and_compiled_no_more_often():
    ends, graphs = [], []
    for watching in (False, True):
        torch.compiler.reset()
        optimizer, counter = RMSprop(params := weights()), CompileCounter()
        step = torch.compile(lambda o=optimizer: o.step(), backend=counter)
        if watching:
            right, wrong = rmsproof.watch(optimizer), rmsproof.watch(optimizer, lr=0.02)
        train(optimizer, 5, step)
        ends.append(params[0])
        graphs.append((counter.frame_count, counter.op_count))
    assert torch.equal(*ends) and graphs[0] == graphs[1] and graphs[0][0]
    assert right.report.passed and right.report.updates == wrong.report.violations == 100


def test_a_step_that_must_be_one_graph_runs_and_is_not_checked():
    torch.compiler.reset()
    optimizer = Plain(params := weights())
    step = torch.compile(lambda: optimizer.step(), backend="eager", fullgraph=True)
    with pytest.warns(UserWarning, match="fullgraph"), rmsproof.watch(optimizer) as watch:
        train(optimizer, 2, step)
    assert watch.report.exit_status == 2 and optimizer.state[params[0]]["step"] == 2


def test_an_error_of_the_watch_does_not_reach_the_training(monkeypatch):
    monkeypatch.setattr("rmsproof.auditing.kernels.run", lambda *_: 1 / 0)
    with pytest.warns(UserWarning, match="round 1, on ZeroDivisionError"):
        report = watched(RMSprop(weights()))
    assert (report.exit_status, report.rounds) == (2, 4)


def test_hooks_that_are_added_later():
    optimizer = RMSprop(params := weights())
    with rmsproof.watch(optimizer) as one, rmsproof.watch(optimizer) as other:
        optimizer.register_step_pre_hook(lambda *_: nn.utils.clip_grad_value_(params, 0.5))
        optimizer.register_step_post_hook(lambda *_: params[0].data.clamp_(-0.01, 0.01))
        train(optimizer)
    assert one.report.passed and other.report.passed
    assert "register_step_pre_hook" not in vars(optimizer)


def test_eps_may_be_zero_only_with_a_positive_start():
    settings = {"eps": 0, "initial_accumulator_value": 0.1}
    assert watched(Adagrad(weights(), **settings)).passed
    assert watched(Adagrad(weights(), **settings), lr=0.02).exit_status == 1
    with pytest.raises(rmsproof.UsageError, match="eps: must be positive"):
        rmsproof.watch(Adagrad(weights(), eps=0))


def test_offloaded_and_lazy_parameters():
    (used, offloaded), lazy = weights(2), nn.LazyLinear(2)
    optimizer = RMSprop([used, offloaded, *lazy.parameters()])
    with rmsproof.watch(optimizer) as watch:
        offloaded.untyped_storage().resize_(0)
        used.grad = torch.ones(20)
        optimizer.step()
        lazy(torch.ones(3)).sum().backward()
        optimizer.step()
        used.untyped_storage().resize_(0)
    assert watch.report.passed and watch.report.updates == 2 * 20 + 8


def test_state_that_is_freed_around_the_step_is_never_read():
    class Offloading(RMSprop):
        def step(self):
            super().step()
            self.state[params[0]]["square_avg"].untyped_storage().resize_(0)

    params = weights()
    with pytest.warns(UserWarning, match="is freed"):
        assert watched(Offloading(params), 1).exit_status == 2


def test_state_that_is_seeded_before_the_first_step():
    def seeded():
        optimizer = RMSprop(params := weights())
        optimizer.state[params[0]] = {"step": torch.zeros(()), "square_avg": torch.ones(20)}
        return optimizer

    report = watched(seeded())
    assert report.passed and "taken as given" in text(report)
    assert ids(watched(seeded(), start=0)) == ["start-fixed"]
    assert not watched(Plain(weights(), initial_accumulator_value=0.1)).passed


def prepared(optimizer):
    return import_module("accelerate").Accelerator(cpu=True).prepare(optimizer)


@pytest.mark.parametrize("wrapped", [lambda optimizer: Lookahead(optimizer, k=2), prepared])
def test_the_optimizer_inside_a_wrapper(wrapped):
    report = watched(wrapped(RMSprop(weights())), 6)
    assert report.passed and report.updates == 120 and not report.findings, report
    assert watched(wrapped(Plain(weights(), late=3))).first.round == 3


def narrow(one, other):
    one["exp_avg_sq"] = one["exp_avg_sq"].bfloat16().float()


def swap(one, other):
    one["exp_avg"], other["exp_avg"] = other["exp_avg"], one["exp_avg"]


@pytest.mark.parametrize("resumed", [False, True])
@pytest.mark.parametrize(
    ("how", "edit", "count"),
    [
        (None, lambda one, other: None, 0),
        ("lost", lambda one, other: one["exp_avg_sq"].zero_(), 1),
        ("narrowed", narrow, 1),
        ("swapped", swap, 2),
        ("altered", lambda one, other: one["exp_avg"].data.mul_(2), 1),
        ("recounted", lambda one, other: one["step"].add_(5), 1),
    ],
)
def test_state_that_changes_between_steps(how, edit, count, resumed):
    optimizer = Adam(zip("ab", weights(2), strict=True))
    with rmsproof.watch(optimizer) as watch:
        train(optimizer, 3)
        edit(*optimizer.state.values())
        if resumed:
            optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
        train(optimizer, 2)
    report = watch.report
    changes = [(c.round, c.how, c.tensors) for c in report.state_changes]
    assert report.passed and changes == ([(4, how, ("a", "b")[:count])] if how else []), report
    assert ids(report) == (["state-changed-between-steps"] if how else [])
    assert not how or f"{how} before round 4 in a" in text(report)


def test_cleared_state_fails_under_strict():
    with rmsproof.watch(optimizer := RMSprop(weights()), strict=True) as watch:
        train(optimizer, 2)
        assert watch.report.passed
        optimizer.state.clear()
        train(optimizer, 1)
    assert watch.report.exit_status == 1 and watch.report.state_changes[0].how == "lost"


def test_trainable_parameters_that_the_optimizer_lacks():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].bias.requires_grad = False
    [note] = watched(RMSprop(model[0].parameters()), model=model).notes
    assert note.endswith("lacks these trainable parameters of the model: 1.weight")


def test_each_group_is_held_to_the_forms_that_its_keys_choose():
    one, other = weights(2)
    groups = [
        {"params": [one], "decoupled_decay": True},
        {"params": [other], "lr_in_momentum": False},
    ]
    report = watched(RMSpropTF(groups, momentum=0.9, weight_decay=0.1), dialect="timm")
    assert report.passed, report
    groups = [{"params": [one], "decoupled_weight_decay": True}, {"params": [other]}]
    assert watched(Adam(groups, weight_decay=0.1)).passed
    assert not watched(Adam([one], weight_decay=0.1), algorithm="adamw").passed
    ignoring = RMSprop([{"params": [one], "decoupled_decay": True}], weight_decay=0.1)
    assert watched(ignoring).exit_status == 1


def test_unknown_keys_are_named_at_once():
    with pytest.raises(rmsproof.UsageError, match=r"caution: .* unknown"):
        rmsproof.watch(RMSpropTF(weights(), caution=True), dialect="timm")
    with pytest.warns(UserWarning, match="unknown.*: trust"):
        rmsproof.watch(Plain(weights(), trust=True, unused=False))


def test_the_first_violation_calls_back_once_and_may_stop_the_training():
    calls = []
    watched(Plain(weights(), late=3), 5, on_violation=calls.append)
    assert [(report.rounds, report.violations) for report in calls] == [(3, 20)]
    with pytest.raises(ZeroDivisionError):
        watched(Plain(weights(), late=3), on_violation=lambda report: 1 / 0)


def test_every_nth_step():
    report = watched(Adam(weights()), 7, every=3)
    assert report.passed and (report.rounds, report.updates) == (7, 60) and not report.findings
    assert watched(Plain(weights(), late=2), 7, every=3).first.round == 4


def test_a_least_judged_share():
    for least, status in ((0.4, 0), (0.6, 2)):
        (params := weights(2))[0].data += 1e8
        assert watched(RMSprop(params), min_judged=least).exit_status == status


class Overshooting(RMSprop):
    """Wrong wherever a gradient is above 100."""

    def step(self):
        super().step()
        for p in self.param_groups[0]["params"]:
            p.data += p.grad > 100


@pytest.mark.parametrize(("earlier", "rounds"), [(0, 3), (2, 1)])
def test_the_first_violation_is_saved_for_replay(earlier, rounds, tmp_path):
    train(optimizer := Overshooting(params := weights()), earlier)
    with rmsproof.watch(optimizer, save=tmp_path / "case.json"):
        train(optimizer, 2)
        params[0].grad[7] = 200
        optimizer.step()
    [case] = load_cases(tmp_path / "case.json")
    assert case.rounds == rounds and 200 in case.grads[-1]
    for kind, status in ((Overshooting, 1), (RMSprop, 0)):
        report = rmsproof.check(kind, algorithm="rmsprop", replay=[tmp_path / "case.json"])
        assert report.exit_status == status, report


def test_a_float32_buffer_is_no_hazard_when_the_gradient_is_small():
    optimizer = RMSprop(params := [nn.Parameter(torch.zeros(5000))], momentum=0.9)
    torch.manual_seed(0)
    train(optimizer, 3)
    with rmsproof.watch(optimizer, strict=True) as watch:
        for _ in range(4):
            params[0].data.zero_()  # so that its own rounding hides the least
            params[0].grad = 1e-4 * torch.randn(5000)
            optimizer.step()
    assert watch.report.passed, watch.report
