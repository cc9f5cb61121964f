"""`watch` and `audit` on torch's real training runs."""

import copy
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.optim import Adagrad, RMSprop, lr_scheduler

import rmsproof

DTYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
OPTIMIZERS = [
    (RMSprop, {}),
    (RMSprop, {"alpha": 0.9, "foreach": True}),
    (RMSprop, {"momentum": 0.9, "centered": True, "weight_decay": 0.01, "lr": 0.001}),
    (Adagrad, {}),
    (Adagrad, {"fused": True, "lr": 0.05}),
    (Adagrad, {"lr_decay": 0.01, "initial_accumulator_value": 0.1, "maximize": True}),
]


def network(dtype=torch.float32):
    torch.manual_seed(0)
    layers = nn.Conv2d(2, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16, 33), nn.ReLU()
    return nn.Sequential(*layers, nn.Linear(33, 3)).to(dtype, memory_format=torch.channels_last)


def loss_of(model, seed):
    generator = torch.Generator().manual_seed(seed)
    images = torch.randn(16, 2, 4, 4, generator=generator).to(model[0].weight.dtype)
    return nn.functional.cross_entropy(model(images), images[:, 0, 0, :3].argmax(1))


def train(model, optimizer, steps, after=lambda: None):
    for seed in range(steps):
        optimizer.zero_grad()
        loss_of(model, seed).backward()
        optimizer.step()
        after()


def ids(report):
    return [finding.id for finding in report.findings]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("kind", "keywords"), OPTIMIZERS)
def test_no_false_alarm_live_or_recorded_and_training_is_unchanged(kind, keywords, dtype):
    keywords = keywords | ({"eps": 1e-3} if dtype == torch.float16 else {})
    models = network(dtype), network(dtype)
    watched, plain = (kind(model.parameters(), **keywords) for model in models)
    with rmsproof.watch(watched) as own, rmsproof.watch(watched, own_state=False) as carried:
        train(models[0], watched, 120)
    x = {name: [p.detach().clone()] for name, p in models[1].named_parameters()}
    grads = {name: [] for name in x}

    def record():
        for name, p in models[1].named_parameters():
            x[name].append(p.detach().clone())
            grads[name].append(p.grad.clone())

    train(models[1], plain, 120, record)
    exactly = {"rtol": 0, "atol": 0, "equal_nan": True}
    torch.testing.assert_close(models[0].state_dict(), models[1].state_dict(), **exactly)
    torch.testing.assert_close(
        watched.state_dict()["state"], plain.state_dict()["state"], **exactly
    )

    names = {"alpha": "rho", "initial_accumulator_value": "start"}
    ignored = {"foreach", "fused", "capturable", "differentiable"}
    settings = {names.get(k, k): v for k, v in plain.defaults.items() if k not in ignored}
    recorded = rmsproof.audit(x, grads, algorithm=kind.__name__, dialect="torch", **settings)
    for report in (own.report, carried.report, recorded):
        assert not report.violations, report
        assert report.passed or dtype in DTYPES[2:], report
    if dtype in DTYPES[:2]:
        assert own.report.judged_share > 0.9
        assert (carried.report.judged, carried.report.updates) == (
            recorded.judged,
            recorded.updates,
        )
    else:
        # In float16 the centred variance goes negative, and torch really gives NaN.
        broken = not all(p.isfinite().all() for p in models[0].parameters())
        assert ids(own.report) == ids(recorded) == (["not-finite"] if broken else []), own.report
        assert own.report.passed or broken or "lr_decay" in keywords, own.report


ADADELTA = Path(__file__).parents[2] / "examples" / "rules" / "adadelta.py"


@pytest.mark.parametrize("dtype", DTYPES[:2])
@pytest.mark.parametrize(
    ("kind", "settings", "asked"),
    [
        (torch.optim.Adam, {"betas": (0.9, 0.99), "amsgrad": True}, {"algorithm": "adam"}),
        (torch.optim.AdamW, {"betas": (0.5, 0.999), "weight_decay": 0.1}, {"algorithm": "adamw"}),
        (torch.optim.Adadelta, {"rho": 0.9}, {"rule": ADADELTA}),
    ],
)
def test_any_declared_rule_is_watched_and_audited(kind, settings, asked, dtype):
    torch.manual_seed(0)
    p, grads = nn.Parameter(0.02 * torch.randn(99, dtype=dtype)), torch.randn(12, 99, dtype=dtype)
    settings, x = settings | {"lr": 0.05, "eps": 1e-6}, [p.detach().clone()]
    optimizer, own = kind([p], **settings), {"rule": asked.get("rule")}
    with (
        rmsproof.watch(optimizer, **own) as right,
        rmsproof.watch(optimizer, eps=1e-4, **own) as wrong,
    ):
        for p.grad in grads:
            optimizer.step()
            x.append(p.detach().clone())
    for report in (right.report, rmsproof.audit(x, grads, **asked, **settings)):
        assert report.passed and report.judged_share > 0.99, report
    for report in (wrong.report, rmsproof.audit(x, grads, **asked, **settings | {"eps": 1e-4})):
        assert report.exit_status == 1 and ids(report)[0].startswith("eps-"), report


def test_groups_schedules_and_attaching_mid_run():
    model = network()
    groups = [
        {"params": model[0].parameters(), "alpha": 0.5, "weight_decay": 0.1},
        {"params": model[3].parameters(), "lr": torch.tensor(0.02), "eps": 1e-3},
    ]
    optimizer = RMSprop(groups, momentum=0.5)
    scheduler = lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=40)  # it moves momentum too
    train(model, optimizer, 10, scheduler.step)
    with rmsproof.watch(optimizer, model=model) as watch:
        train(model, optimizer, 10, scheduler.step)
        optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
        optimizer.add_param_group({"params": model[5].parameters(), "momentum": 0})
        train(model, optimizer, 5)
    train(model, optimizer, 2)
    report = watch.report
    assert report.passed and report.rounds == 15, report
    assert {t.name: t.updates for t in report.tensors if "bias" in t.name} == {
        "0.bias": 15 * 4,
        "3.bias": 15 * 33,
        "5.bias": 5 * 3,
    }


def test_the_user_may_clear_the_state_and_change_the_format():
    model = network()
    with rmsproof.watch(optimizer := RMSprop(model.parameters())) as watch:
        for dtype in (torch.float32, torch.float32, torch.float64):
            model.to(dtype)
            optimizer.state.clear()
            train(model, optimizer, 3)
    assert watch.report.passed and len(watch.report.tensors) == 12, watch.report


def test_a_warm_up_from_zero_and_the_users_own_hooks():
    model = network()
    optimizer = Adagrad(model.parameters(), lr_decay=0.1)
    scheduler = lr_scheduler.LambdaLR(optimizer, lambda t: t / 5)
    optimizer.register_step_pre_hook(lambda *_: nn.utils.clip_grad_value_(model.parameters(), 0.01))
    optimizer.register_step_post_hook(lambda *_: model[3].weight.data.clamp_(-0.1, 0.1))
    with warnings.catch_warnings(action="error"), rmsproof.watch(optimizer) as watch:
        train(model, optimizer, 8, scheduler.step)
    assert watch.report.passed, watch.report


@pytest.mark.parametrize("by_name", [False, True])
def test_a_closure_runs_once_and_its_gradients_count(by_name):
    model, calls = network(), []
    optimizer = RMSprop(model.parameters())

    def closure():
        optimizer.zero_grad()
        calls.append(loss_of(model, len(calls)))
        calls[-1].backward()
        return calls[-1]

    with rmsproof.watch(optimizer) as watch:
        for _ in range(3):
            loss = optimizer.step(closure=closure) if by_name else optimizer.step(closure)
    assert loss is calls[2] and len(calls) == 3 and watch.report.passed


def test_missing_and_sparse_gradients():
    torch.manual_seed(0)
    table, rare, never = nn.Embedding(9, 4, sparse=True), nn.Linear(4, 4), nn.Linear(1, 1)
    optimizer = Adagrad(nn.ModuleList([table, rare, never]).parameters(), lr_decay=0.1)
    with rmsproof.watch(optimizer) as watch:
        for t in range(6):
            optimizer.zero_grad()
            rows = table(torch.tensor([1, 1, t]))
            (rare(rows) if t % 2 else rows).square().sum().backward()
            optimizer.step()
    assert watch.report.passed and watch.report.updates == 6 * 36 + 3 * 20, watch.report


class Custom(torch.optim.Optimizer):
    """RMSProp under other names, with one fault at a time."""

    def __init__(self, params, fault=None, key="cache"):
        super().__init__(params, {"lr": 0.01, "beta": 0.9, "epsilon": 1e-3})
        self.fault, self.key, self.steps = fault, key, 0

    @torch.no_grad()
    def step(self):
        self.steps += 1
        for group in self.param_groups:
            for p in group["params"]:
                if p.grad is None:
                    p.mul_(0.99 if self.fault == "moves" else 1)
                    continue
                r = self.state[p].get(self.key, torch.full_like(p, self.fault == "ones"))
                r = group["beta"] * r + (1 - group["beta"]) * p.grad**2
                if self.fault != "stateless":
                    self.state[p][self.key] = r * (self.fault != "forgets")
                eps = group["epsilon"]
                p.grad /= (r + eps).sqrt() if self.fault == "inside" else r.sqrt() + eps
                p -= group["lr"] * (1.5 if self.fault == "late" and self.steps > 80 else 1) * p.grad


@pytest.mark.parametrize("key", ["cache", "unusual"])
@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        (None, None),
        ("inside", "eps-inside-root"),
        ("ones", "initial-accumulator"),
        ("forgets", "state-not-kept"),
        ("stateless", "state-not-kept"),
    ],
)
def test_a_users_optimizer_is_judged_and_diagnosed(fault, finding, key):
    model = network()
    with rmsproof.watch(optimizer := Custom(model.parameters(), fault, key)) as watch:
        train(model, optimizer, 12)
    assert watch.report.passed == (fault is None)
    assert ids(watch.report) == [finding] * bool(fault), watch.report


def test_a_fault_that_begins_late():
    model = network()
    with rmsproof.watch(optimizer := Custom(model.parameters(), "late")) as watch:
        train(model, optimizer, 90)
    [finding] = watch.report.findings
    assert watch.report.first.round == 81 and finding.message.startswith("from round 81 on, ")
    assert (finding.id, finding.value) == ("lr-fixed", pytest.approx(0.015)), watch.report


def test_a_schedule_that_is_one_step_late():
    class Lagging(RMSprop):
        last = None

        def step(self):
            group = self.param_groups[0]
            lr, group["lr"] = group["lr"], self.last or group["lr"]
            super().step()
            self.last, group["lr"] = lr, 0.9 * lr

    model = network()
    with rmsproof.watch(optimizer := Lagging(model.parameters())) as watch:
        train(model, optimizer, 10)
    assert ids(watch.report) == ["schedule-late"], watch.report


def test_a_parameter_without_a_gradient_must_not_move():
    p = nn.Parameter(torch.tensor([0.0, 1.0]))
    with rmsproof.watch(optimizer := Custom([p], "moves")) as watch:
        optimizer.step()
    assert (watch.report.violations, watch.report.first.index) == (1, (1,))


def test_a_lost_momentum_buffer_is_a_violation():
    class Forgetful(RMSprop):
        def step(self):
            super().step()
            for state in self.state.values():
                state["momentum_buffer"].zero_()

    model = network()
    RMSprop(model.parameters())  # from now on, torch also runs the hooks around the base's step
    with rmsproof.watch(optimizer := Forgetful(model.parameters(), momentum=0.9)) as watch:
        train(model, optimizer, 4)
    assert (watch.report.rounds, watch.report.first.quantity) == (4, "buffer")
    assert ids(watch.report) == ["momentum-ignored"]


def test_what_cannot_be_judged_never_passes():
    model = network()
    optimizer = Custom(model.parameters(), key="unusual")
    train(model, optimizer, 1)
    with rmsproof.watch(optimizer) as watch:
        assert watch.report.exit_status == 2
        train(model, optimizer, 2)
    assert watch.report.exit_status == 2 and "from its first step" in watch.report.unchecked
    for other in (torch.optim.SGD(model.parameters()), model):
        with pytest.raises(rmsproof.UsageError):
            rmsproof.watch(other)


def test_a_step_that_raises_and_a_gradient_that_is_not_finite():
    p = nn.Parameter(torch.zeros(3))
    with rmsproof.watch(optimizer := RMSprop([p])) as watch:
        with pytest.raises(ZeroDivisionError):
            optimizer.step(lambda: 1 / 0)
        for g in (1.0, 2.0, torch.inf):
            p.grad = torch.tensor([1.0, g, 3.0])
            optimizer.step()
    report = watch.report
    assert report.passed and (report.updates, report.judged, report.not_finite.round) == (9, 8, 3)


def test_a_nan_takes_out_only_its_coordinate():
    class TooFar(RMSprop):
        def step(self, factor):
            before = wrong.data.clone()
            super().step()
            wrong.data += factor * (wrong.data - before)

    wrong, poisoned = nn.Parameter(torch.zeros(10)), nn.Parameter(torch.zeros(2))
    with rmsproof.watch(optimizer := TooFar([wrong, poisoned])) as watch:
        for t in range(6):
            wrong.grad, poisoned.grad = (
                torch.ones(10),
                torch.tensor([1.0, torch.nan if t == 1 else 1]),
            )
            optimizer.step(t > 2)
    report = watch.report
    assert (report.violations, report.updates, report.unjudged.not_finite) == (30, 72, 5)


@pytest.mark.parametrize("own_state", [True, False])
def test_a_round_that_the_optimizer_skips(own_state):
    class Careful(Adagrad):
        def step(self):
            if all(p.grad.isfinite().all() for p in model.parameters()):
                super().step()

    model = network()
    optimizer = Careful(model.parameters(), lr_decay=0.5)
    with rmsproof.watch(optimizer, own_state=own_state) as watch:
        for t in range(5):
            optimizer.zero_grad()
            loss_of(model, t).backward()
            model[3].bias.grad[20] *= torch.inf if t in (0, 3) else 1
            optimizer.step()
    report = watch.report
    assert report.passed and 5 * report.unjudged.skipped == 2 * report.updates, report


@pytest.mark.parametrize(
    ("dtype", "keywords", "gradient", "quantity", "cause"),
    [
        (torch.float16, {}, [1, 0], "x", "ε underflowed"),
        (torch.float16, {"eps": 1e-3}, [1, 3000], "accumulator", "g² overflowed"),
        (
            torch.float32,
            {"alpha": 0.9, "centered": True},
            range(1, 21),
            "x",
            "variance went negative",
        ),
    ],
)
def test_finite_numbers_that_become_nan_fail_with_the_cause(
    dtype, keywords, gradient, quantity, cause
):
    p = nn.Parameter(torch.zeros(len(gradient), dtype=dtype))
    with rmsproof.watch(optimizer := RMSprop([p], lr=1e-3, **keywords)) as watch:
        for _ in range(300):
            p.grad = torch.tensor(gradient, dtype=dtype)
            optimizer.step()
    report = watch.report
    assert (report.exit_status, ids(report)) == (1, ["not-finite"]), report
    assert cause in report.findings[0].message and report.hazards[-1].first.quantity == quantity


def test_a_run_in_which_nothing_moves_is_not_checked():
    model = network()
    with rmsproof.watch(optimizer := RMSprop(model.parameters(), lr=0)) as watch:
        train(model, optimizer, 3)
    assert str(watch.report).startswith("NOT CHECKED  nothing moved")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("own_state", [True, False])
def test_numba_and_numpy_give_the_same_report(own_state, dtype, monkeypatch):
    reports = []
    for large in (float("inf"), 0):
        monkeypatch.setattr("rmsproof.auditing.judging.LARGE", large)
        model = network(dtype)
        optimizer = RMSprop(model.parameters(), eps=1e-3, momentum=0.9)
        with rmsproof.watch(optimizer, dialect="torch", own_state=own_state) as watch:
            train(model, optimizer, 10)
        reports.append(watch.report.as_json())
    assert reports[0] == reports[1] and reports[0]["judged"]


class Wrong(Custom):
    def __init__(self, params, lr=0.01, rho=0.9, eps=1e-3):
        torch.optim.Optimizer.__init__(self, params, {"lr": lr, "beta": rho, "epsilon": eps})
        self.fault, self.key, self.steps = "inside", "cache", 0

    def step(self):
        grads = {p: p.grad for group in self.param_groups for p in group["params"]}
        for p, g in grads.items():
            p.grad = g if g is None else g.clone()
        super().step()
        for p, g in grads.items():
            p.grad = g


def test_check_audit_and_watch_agree_on_the_same_wrong_run():
    torch.manual_seed(0)
    p, grads = nn.Parameter(0.02 * torch.randn(50)), torch.randn(12, 50)
    x = [p.detach().clone()]
    with rmsproof.watch(optimizer := Wrong([p])) as watch:
        for p.grad in grads:
            optimizer.step()
            x.append(p.detach().clone())
    recorded = rmsproof.audit(x, grads, lr=0.01, rho=0.9, eps=1e-3)
    checked = rmsproof.check(Wrong, algorithm="rmsprop", dtype="float32")
    assert (watch.report.violations, watch.report.first.index) == (
        recorded.violations,
        recorded.first.index,
    )
    [expected] = checked.findings
    for report in (checked, recorded, watch.report):
        [finding], text = report.findings, " ".join(str(report).split())
        assert (report.exit_status, finding.id) == (1, "eps-inside-root") and text.startswith(
            "FAIL"
        )
        assert f"* eps-inside-root: {expected.message}" in text and f"fix: {expected.fix}" in text
        assert f"rmsprop observed {checked.comparisons[0].observed[0]}" in text


@pytest.mark.parametrize("rows", [101, 2501])  # the larger is compiled for
@pytest.mark.parametrize("own_state", [True, False])
def test_a_large_tensor_is_judged_in_strips(own_state, rows):
    class Slipping(RMSprop):
        def step(self):
            super().step()
            p.data[-1, -1] *= 1.001

    torch.manual_seed(0)
    p = nn.Parameter(torch.zeros(rows, 999))
    with rmsproof.watch(optimizer := Slipping([p]), own_state=own_state) as watch:
        for _ in range(2):
            p.grad = torch.randn_like(p)
            optimizer.step()
    report = watch.report
    assert (report.violations, report.updates) == (2, 2 * p.numel())
    assert report.first.index == (rows - 1, 998)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("frozen", [False, True])
def test_a_violation_is_located_in_any_layout(frozen, dtype):
    class Slipping(RMSprop):
        def step(self):
            super().step()
            p.data[40, 7, 2, 1] += 1

    torch.manual_seed(0)
    p = nn.Parameter(torch.randn(600, 400, 3, 3).to(dtype, memory_format=torch.channels_last))
    with rmsproof.watch(optimizer := Slipping([p], eps=1e-3)) as watch:
        for layout in (torch.channels_last, torch.contiguous_format):
            p.grad = None if frozen else (1 + torch.rand(p.shape)).to(dtype, memory_format=layout)
            optimizer.step()
    first = watch.report.first
    assert (watch.report.violations, first.index) == (2, (40, 7, 2, 1))
    assert first.coordinate == 40 * 3600 + 7 * 9 + 2 * 3 + 1 + 1


@pytest.mark.parametrize(("own_state", "status"), [(True, 0), (False, 2)])
def test_an_interrupt_is_raised_and_is_no_violation(own_state, status, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    p = nn.Parameter(torch.zeros(200_000))
    p.grad = torch.ones_like(p)
    with rmsproof.watch(optimizer := RMSprop([p]), own_state=own_state) as watch:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr("rmsproof.auditing.kernels.run", interrupted)
            optimizer.step()
        optimizer.step()
    assert watch.report.exit_status == status, watch.report


def test_one_wrong_step_among_forty_million_parameters():
    torch.manual_seed(0)
    p, grads = nn.Parameter(torch.randn(40_000_000)), torch.randn(2, 40_000_000)
    p.data[31_415_926] = 1e-6
    x, optimizer = torch.empty(3, len(p)), RMSprop([p])
    x[0] = p.detach()
    for t, p.grad in enumerate(grads):
        optimizer.step()
        p.data[31_415_926] *= 1.001 if t == 0 else 1
        x[t + 1] = p.detach()
    report = rmsproof.audit(x, grads, lr=0.01, rho=0.99, eps=1e-8)
    assert (report.violations, report.first.round, report.first.index) == (1, 1, (31_415_926,))


def test_a_bfloat16_trace_that_torch_saved(tmp_path):
    p, grads = nn.Parameter(torch.zeros(50, dtype=torch.bfloat16)), torch.ones(2, 50).bfloat16()
    optimizer, x = Adagrad([p]), [p.detach().clone()]
    for p.grad in grads:
        optimizer.step()
        x.append(p.detach().clone())
    save_file({"x": torch.stack(x), "grads": grads}, tmp_path / "run.safetensors")
    assert rmsproof.audit(tmp_path / "run.safetensors", algorithm="adagrad", dialect="torch").passed


def test_the_example():
    example = Path(__file__).parents[2] / "examples" / "watch_training.py"
    done = subprocess.run([sys.executable, example], capture_output=True, text=True, check=True)
    assert "PASS" in done.stdout


def test_parameters_that_are_views_with_odd_strides():
    base = torch.ones(4, 6)
    views = [base[0, ::2][:1], base[1, ::2], base[2:].t()[:2], base[3, 5], base[:0]]
    with rmsproof.watch(optimizer := RMSprop(views)) as watch:
        for p in views:
            p.grad = torch.ones(()).expand_as(p)
        optimizer.step()
    assert watch.report.passed and watch.report.updates == 1 + 3 + 4 + 1, watch.report


def test_state_that_is_made_before_the_closure_runs_is_not_an_earlier_step():
    class Eager(Custom):
        def step(self, closure):
            self.state[p].setdefault(self.key, torch.zeros(3))
            closure()
            super().step()

    def closure():
        p.grad = torch.ones(3)

    p = nn.Parameter(torch.zeros(3))
    with rmsproof.watch(optimizer := Eager([p], key="unusual")) as watch:
        for _ in range(2):
            optimizer.step(closure)
    assert watch.report.passed and watch.report.updates == 6, watch.report


def test_a_first_step_that_raises_half_way_is_no_violation():
    class Failing(RMSprop):
        def step(self, fail=False):
            super().step()
            if fail:
                raise MemoryError

    p = nn.Parameter(torch.zeros(3))
    p.grad = torch.ones(3)
    with rmsproof.watch(optimizer := Failing([p])) as watch:
        with pytest.raises(MemoryError):
            optimizer.step(fail=True)
        optimizer.step()
    assert watch.report.passed and watch.report.updates == 3, watch.report
