from itertools import combinations, product

import numpy as np
import pytest

import rmsproof
from rmsproof.cases.crossed import LARGEST, SIZES, crossed_trial, design, factors
from rmsproof.model.job import ADAPTER_FEATURES, FEATURES
from rmsproof.render import summary
from rmsproof_spec.formats import FLOAT32, FORMATS
from rmsproof_spec.rules import RMSPROP, RULES

BEHAVIOURS = frozenset({*FEATURES, *ADAPTER_FEATURES})
OFFERS = (
    BEHAVIOURS,
    frozenset({"layout", "schedule"}),
    frozenset({"layout", "schedule", "shapes", "tensors", "resume"}),
    frozenset({"layout", "late", "sparse"}),
)


def seen_in(job):
    """The things that a job really has, read from the job alone."""
    things = {name for tensor in job.tensors for name in tensor.settings}
    sizes = product(SIZES, job.tensors)  # which a rule that goes by rows rounds down to whole rows
    things |= {size for size, v in sizes if 0 <= int(size) - v.x.size < 128}
    things |= {f"beside-{v.x.dtype}" for v in job.tensors if v.x.dtype != job.dtype}
    for v in job.tensors:
        by_columns = not v.x.flags.c_contiguous
        has = {
            "transposed": by_columns and not v.crosswise,
            "x-transposed": by_columns and v.crosswise,
            "g-transposed": not by_columns and v.crosswise,
            "sparse": v.sparse,
            "late": v.joins,
            "absent": max(v.absent, default=-1) >= v.joins,
            "schedule": len(set(v.lr)) > 1,
            "tensors": len(job.tensors) > 1,
            "groups": (v.settings, v.lr) != (job.tensors[0].settings, job.tensors[0].lr),
            "resume-first": job.resume_before == 0,
            "resume": job.resume_before,
            "tensor-lr": job.tensor_lr,
        }
        things |= {thing for thing, present in has.items() if present}
    return things


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
@pytest.mark.parametrize("offer", OFFERS)
def test_every_pair_occurs_and_nothing_that_was_not_offered(rule, offer):
    offered = offer | set(rule.options)
    rows = design(rule, FLOAT32, offered)
    trials = [crossed_trial(rule, FLOAT32, row) for row in rows]
    jobs = [seen_in(trial.job()) for trial in trials]
    pairs = combinations(factors(rule, FLOAT32, offered).values(), 2)
    wanted = [{p, q} for first, second in pairs for p, q in product(first, second)]
    wanted += [{*options, LARGEST} for options in combinations(rule.options, 2)]
    assert len(wanted) >= len(SIZES) * (1 + len(rule.options))
    assert [things for things in wanted if not any(things <= job for job in jobs)] == []
    for trial, job in zip(trials, jobs, strict=True):
        assert trial.needs <= offered
        assert job & (BEHAVIOURS - {"tensors"}) <= trial.needs
    assert len({trial.case.id for trial in trials}) == len(rows) <= 32


@pytest.mark.parametrize("dtype", FORMATS)
def test_a_right_optimizer_is_judged_on_every_crossing(dtype):
    report = rmsproof.check("numpy", dtype=dtype, cases="crossed")
    # A long row's mean has no band in bfloat16.
    results = [r for r in report.results if not ("rowwise" in r.case and "bfloat16" in r.case)]
    assert report.passed
    assert {result.status for result in results} == {"pass"}
    assert min(result.judged / result.updates for result in results) > 0.05


def test_a_sparse_gradient_is_the_dense_one_that_is_judged():
    things = frozenset({"sparse", "4096", "late"})
    tensor = crossed_trial(RMSPROP, FORMATS["bfloat16"], things).job().tensors[1]
    for sparse, dense in list(zip(tensor.sparse, tensor.grads, strict=True))[tensor.joins :]:
        total = np.zeros_like(dense)
        np.add.at(total, sparse.rows, sparse.values)
        assert (total == dense).all()


def kernel(decays=lambda n, maximize: slice(None), refuses=lambda **options: False):
    def adagrad(x, g, state, lr, eps, weight_decay=0.0, maximize=False):
        if refuses(weight_decay=weight_decay, maximize=maximize):
            raise NotImplementedError("not together")
        g, where = -g if maximize else g.copy(), decays(len(x), maximize)
        g[where] += weight_decay * x[where]
        state += g * g
        x -= lr * g / (np.sqrt(state) + eps)

    return adagrad


DECAYS = {
    "the tail only": lambda n, maximize: slice(n // 8 * 8, None),
    "the first chunk only": lambda n, maximize: slice(2**16),
    "not in whole blocks": lambda n, maximize: slice(None if n % 4096 else 0),
    "not at middling sizes": lambda n, maximize: slice(0 if 2**13 <= n < 2**15 else None),
    "not if large and maximizing": lambda n, maximize: slice(0 if n > 4096 and maximize else None),
}


@pytest.mark.parametrize("decays", DECAYS.values(), ids=DECAYS)
def test_an_option_that_is_wrong_only_in_some_places_fails(decays):
    how = {"dtype": "float32", "cases": ("crossed", "weight-decay")}
    assert rmsproof.check(kernel(decays), **how).exit_status == 1


def test_a_refused_pair_does_not_take_the_other_pairs_with_it():
    target = kernel(refuses=lambda weight_decay, maximize: weight_decay and maximize)
    report = rmsproof.check(target, dtype="float32", cases="crossed")
    rows = {r.case.rpartition("/")[2]: r.status for r in report.results}
    passed = [set(name.split("+")) for name, status in rows.items() if status == "pass"]
    assert report.passed
    assert [name for name in rows if rows[name] != "pass"] == ["maximize+weight_decay"]
    for pair in product(("weight_decay", "maximize"), (*SIZES, "schedule")):
        assert any(set(pair) <= row for row in passed)


def test_any_crossing_can_be_asked_for_by_its_id():
    name = "adagrad/float32/crossed/4096+maximize"
    (result,) = rmsproof.check(kernel(), cases=name).results
    assert (result.case, result.status) == (name, "pass")


class AdaGrad:
    def __init__(self, lr, eps, saves=np.float64, noisy=False):
        self.lr, self.eps, self.saves, self.noisy, self.total = lr, eps, saves, noisy, 0.0

    def step(self, x, g):
        self.total = self.total + g.astype(np.float64) ** 2
        AdaGrad.steps = getattr(AdaGrad, "steps", 0) + 1
        noise = 1 + 2e-8 * np.sin(AdaGrad.steps) if self.noisy else 1
        return (x - noise * self.lr * g / (np.sqrt(self.total) + self.eps)).astype(x.dtype)

    def state_dict(self):
        return {"total": np.asarray(self.total, self.saves)}

    def load_state_dict(self, saved):
        self.total = saved["total"].astype(np.float64)


@pytest.mark.parametrize(
    ("arguments", "findings"),
    [({}, []), ({"saves": np.float32}, ["resume-inexact"]), ({"noisy": True}, [])],
)
def test_a_resumed_run_must_be_as_repeatable_as_any_other(arguments, findings):
    report = rmsproof.check(AdaGrad, dtype="float32", cases="resume", arguments=arguments)
    assert [found.id for found in report.findings] == findings
    assert report.exit_status == len(findings)


def test_the_headline_says_when_a_fault_keeps_to_one_family():
    def headline(*cases):
        how = {"dtype": "float32", "cases": cases, "arguments": {"saves": np.float32}}
        return summary.headline(rmsproof.check(AdaGrad, **how))

    assert headline("resume", "mixed").endswith(": only in the resume cases; the rest passes")
    assert "the rest" not in headline("resume")


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize(("floor", "cause"), [(-np.inf, "not-finite"), (0, "")])
def test_a_centred_variance_below_zero_is_a_hazard_that_a_floor_cures(dtype, floor, cause):
    def rmsprop(x, g, state, mean, lr, rho, eps, centered=False):
        f = x.dtype.type
        state[:] = f(rho) * state + f(1 - rho) * g * g
        mean[:] = f(rho) * mean + f(1 - rho) * g
        variance = np.maximum(state - mean * mean, f(floor)) if centered else state
        x -= f(lr) * g / (np.sqrt(variance) + f(eps))

    (result,) = rmsproof.check(rmsprop, dtype=dtype, cases="centred-variance-negative").results
    assert (result.tier, result.cause) == ("hazard", cause)
