"""One finding must not hide another, and a wrong cause is worse than none."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import rmsproof
from miniatures import rmsprop_with, scaled, through
from oracles.planted import planted
from rmsproof.diagnosis import explain
from rmsproof.model.case import Case
from rmsproof.model.observation import Observation
from rmsproof_spec.deviations import Formula
from rmsproof_spec.rules import RMSPROP, Settings


def findings(target, algorithm="rmsprop", dtype="float32", **keywords):
    report = rmsproof.check(target, algorithm, dtype, **keywords)
    assert report.exit_status == 1
    assert {r.case for r in report.failures} == {c for f in report.findings for c in f.cases}
    return {finding.id: finding for finding in report.findings}


def test_an_overwritten_gradient_leaves_the_formula_explained():
    def kernel(x, g, state, lr, eps):
        state += g * g
        g /= np.sqrt(state + eps)
        x -= lr * g

    def whole_run(x, grads, *, lr, eps):
        grads /= np.sqrt(np.cumsum(grads.astype(float) ** 2, axis=0) + eps)
        return np.cumsum([x, *(-eta * g for eta, g in zip(lr, grads, strict=True))], axis=0)

    for target in (kernel, whole_run):
        assert findings(target, "adagrad").keys() == {"gradient-overwritten", "eps-inside-root"}


def inside(lr, g, r, eps, t):
    return lr * g / np.sqrt(r + eps)


@pytest.mark.parametrize(
    "odd",
    [
        lambda lr, g, r, eps, t: t != 1777,
        lambda lr, g, r, eps, t: 1 + np.sin(g) * (lr == 1000),
        lambda lr, g, r, eps, t: np.nan if eps == 30 else 1,
    ],
)
def test_one_odd_case_leaves_the_rest_explained(odd):
    found = findings(rmsprop_with(step=lambda *inputs: inside(*inputs) * odd(*inputs)))
    assert found.keys() == {"eps-inside-root", "unexplained"}
    assert len(found["unexplained"].cases) == 1


def test_a_fault_of_the_tail_leaves_the_formula_of_the_body_explained():
    def update(x, step):
        return np.where(np.arange(len(x)) < len(x) // 8 * 8, x - step, x)

    found = findings(rmsprop_with(step=inside, update=update))
    assert found.keys() == {"eps-inside-root", "position-dependent", "step-missing"}
    assert "the tail after the last whole block of 8" in found["step-missing"].message


def test_an_option_that_misses_the_vector_body():
    def adagrad(x, g, state, lr, eps, weight_decay=0.0):
        g = g + weight_decay * x * (np.arange(len(x)) >= len(x) // 8 * 8)
        state += g * g
        x -= lr * g / (np.sqrt(state) + eps)

    found = findings(adagrad, "adagrad")
    assert found.keys() == {"position-dependent", "weight-decay-ignored"}
    assert "in the whole blocks of 8" in found["weight-decay-ignored"].message


def with_8_bits(codes, least):
    """From this many elements on, r is stored as a code for its share of its block's largest."""

    def average(r, g, rho):
        if len(r) >= least:
            blocks = np.pad(r, (0, -len(r) % 256)).reshape(-1, 256)
            top = np.maximum(blocks.max(axis=1, keepdims=True), 1e-38)
            nearest = np.searchsorted((codes[1:] + codes[:-1]) / 2, blocks / top)
            r = (codes[nearest] * top).ravel()[: len(r)].astype(r.dtype)
        return rho * r + (1 - rho) * g * g

    return rmsprop_with(average)


@pytest.mark.parametrize("codes", [np.linspace(0, 1, 256), np.geomspace(1e-7, 1, 256)])
@pytest.mark.parametrize("least", [0, 4096])
def test_8_bit_state_is_named_with_the_size_where_it_begins(codes, least):
    found = findings(with_8_bits(codes, least))
    assert found.keys() == {"quantized-state"}
    assert ("tensors of 4,096 elements or more" in found["quantized-state"].message) == bool(least)


def test_16_bit_state_in_large_tensors_is_not_taken_for_8_bits():
    def average(r, g, rho):
        return through(
            ml_dtypes.bfloat16 if len(r) > 5000 else r.dtype, rho * r + (1 - rho) * g * g
        )

    found = findings(rmsprop_with(average))
    assert {id: finding.value for id, finding in found.items()} == {"narrow-state": 8}


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16"])
def test_the_average_as_fast_math_rewrites_it(dtype):
    target = rmsprop_with(lambda r, g, rho: g * g + r.dtype.type(rho) * (r - g * g))
    assert findings(target, dtype=dtype).keys() == {"accumulator-cancels"}


def test_graves_rmsprop_in_float32():
    class Graves:
        def __init__(self, lr, rho, eps):
            self.lr, self.rho, self.eps, self.r, self.m = lr, rho, eps, 0, 0

        def step(self, x, g):
            self.r = self.rho * self.r + (1 - self.rho) * g * g
            self.m = self.rho * self.m + (1 - self.rho) * g
            return x - self.lr * g / np.sqrt(self.r - self.m * self.m + self.eps)

    assert findings(Graves).keys() == {"eps-inside-root", "hidden-centering"}


def test_a_guarded_division_under_momentum_has_no_epsilon():
    class Guarded:
        def __init__(self, lr):
            self.lr, self.sum, self.buffer = lr, 0, 0

        def step(self, x, g):
            self.sum = self.sum + g * g
            direction = np.where(self.sum > 0, g / np.sqrt(self.sum), 0)
            self.buffer = 0.9 * self.buffer + 0.1 * direction
            return x - self.lr * self.buffer

    assert findings(Guarded, "adagrad").keys() == {"eps-absent", "hidden-momentum"}


@pytest.mark.parametrize(
    ("rho", "others"),
    [
        (0.8003727551699495, ["eps-squared-inside-root"]),
        (0.5917276844607673, ["accumulator-averaged", "eps-floor-inside-root"]),
    ],
)
def test_an_average_is_not_taken_for_a_decaying_sum_and_a_scale(rho, others):
    faults = {"rmsprop-for-adagrad": rho} | dict.fromkeys(others)
    report = rmsproof.check(planted("adagrad", faults), "adagrad", "float64")
    assert {finding.id: finding.value for finding in report.findings} == pytest.approx(faults)


def test_decay_after_the_step():
    def adagrad(x, g, state, lr, eps, weight_decay=0.0):
        state += g * g
        x -= lr * g / (np.sqrt(state) + eps)
        x *= 1 - lr * weight_decay

    assert findings(adagrad, "adagrad").keys() == {"decay-after-step"}


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (rmsprop_with(lambda r, g, rho: g * g), {"rho-fixed": 0}),
        (
            rmsprop_with(step=lambda lr, g, r, eps, t: lr * g / (np.sqrt(r) + 1e-30)),
            {"eps-absent": None},
        ),
    ],
)
def test_a_constant_that_changes_nothing_is_zero_or_absent(target, expected):
    assert {id: finding.value for id, finding in findings(target).items()} == expected


@pytest.mark.parametrize(
    "target",
    [
        rmsprop_with(lambda r, g, rho: rho * r + (1.00001 - rho) * g * g),
        rmsprop_with(lambda r, g, rho: rho * r + (1 - rho) * np.mean(g * g)),
        rmsprop_with(update=lambda x, step: x - step / max(1, np.sqrt(np.mean(step * step)))),
        scaled(lambda g, t: 1 + 0.03 * np.sin(1e4 * g)),
        scaled(lambda g, t: 1 + 1e-6 * (t > 1)),
    ],
)
def test_what_only_resembles_a_known_cause_is_unexplained(target):
    assert findings(target).keys() == {"unexplained"}


def test_copies_of_one_case_are_too_few_for_several_changes():
    target = scaled(lambda g, t: 1 + 0.1 * np.sin(t))
    assert findings(target, cases=("mixed", "lengths")).keys() == {"unexplained"}


def suggested(target):
    (comparison,) = rmsproof.check(target, "rmsprop", "float32").comparisons
    return comparison.dialects


def test_only_dialects_that_would_pass_are_suggested():
    class WithDefaults:
        def __init__(self, lr=0.001, rho=0.9, eps=1e-7):
            self.lr, self.rho, self.eps, self.r = lr, rho, eps, 0

        def step(self, x, g):
            self.r = self.rho * self.r + (1 - self.rho) * g * g
            return x - inside(self.lr, g, self.r, self.eps, 0)

    declaring = suggested(rmsprop_with(step=inside))
    passing = [d for d in declaring if rmsproof.check(WithDefaults, "rmsprop", "float32", d).passed]
    assert "keras" in passing
    assert "paddle" in set(declaring) - set(passing)
    assert list(suggested(WithDefaults)) == passing
    assert not suggested(rmsprop_with(lambda r, g, rho: r + (1 - rho) * (g * g - r), inside))


@pytest.mark.parametrize("start", [None, 1.0])
@pytest.mark.parametrize(("size", "rounds"), [(1e-4, 25), (0.1, 500)])
def test_epsilon_inside_the_root_in_a_real_run(start, size, rounds):
    """TensorFlow's conventions in a torch optimizer. While r is near 1, ε hardly shows."""
    rng = np.random.default_rng(0)
    grads = 1e-4 * rng.standard_normal((rounds, 64), np.float32)
    x, r = [size * rng.standard_normal(64, np.float32)], np.ones(64, np.float32)
    x[0][:8] *= size
    for g in grads:
        r = 0.99 * r + 0.01 * g * g
        x.append(x[-1] - 7e-4 * g / np.sqrt(r + 1e-5))
    x = np.array(x, float)
    case = Case(
        id="rmsprop/float32/audit/weight",
        hunts="",
        rule=RMSPROP,
        dtype="float32",
        settings=Settings(rho=0.99, eps=1e-5, start=start),
        lr=np.full(rounds, 7e-4),
        x=x[0],
        grads=grads.astype(float),
    )
    found, _ = explain(Formula(RMSPROP), [Observation(case, x)])
    expected = {"eps-inside-root": None} | ({} if start else {"initial-accumulator": 1})
    assert {finding.id: finding.value for finding in found} == expected


def test_a_row_wise_rule_is_diagnosed_on_whole_rows():
    def rowwise_adagrad(x, grads, *, lr, eps):
        totals = np.cumsum(np.sum(grads.astype(float) ** 2, axis=-1, keepdims=True), axis=0)
        steps = (eta * g / np.sqrt(G + eps) for eta, g, G in zip(lr, grads, totals, strict=True))
        return np.cumsum([x, *(-step for step in steps)], axis=0)

    assert findings(rowwise_adagrad, "rowwise-adagrad").keys() == {
        "sum-for-mean",
        "eps-inside-root",
    }


def test_a_rule_that_names_no_stage_has_the_generated_deviations():
    def adadelta(x, grads, *, lr, rho, eps):
        r, d, rows = 0, 0, [x]
        for g in grads:
            r = rho * r + (1 - rho) * g * g
            step = np.sqrt(d + eps) / np.sqrt(r + eps) * g
            d = rho * d + (1 - rho) * step * step
            rows.append(rows[-1] - step)
        return rows

    found = findings(adadelta, None, rule=Path(__file__).parents[1] / "examples/rules/adadelta.py")
    assert {id: finding.value for id, finding in found.items()} == {"lr-fixed": 1}


def test_a_constant_that_only_the_sharper_format_shows_is_not_called_absent_too():
    faults = {"initial-accumulator": 6.55, "eps-fixed": 4.4e-7}
    assert findings(planted("adagrad", faults), "adagrad", None).keys() == faults.keys()
