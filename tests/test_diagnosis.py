import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import rmsproof
from catalogued import DEVIATIONS
from miniatures import (
    float32_settings,
    in_float32,
    lerp,
    nan_at_zero,
    only_at,
    rmsprop_with,
    scaled,
    state_in,
    with_options,
)
from oracles.planted import FAULTS, planted
from rmsproof.diagnosis.rereadings import REREADINGS


def findings(target, algorithm="rmsprop", dtype="float32", **keywords):
    report = rmsproof.check(target, algorithm, dtype, **keywords)
    assert not report.passed
    assert {r.case for r in report.failures} == {c for f in report.findings for c in f.cases}
    return {finding.id: finding.value for finding in report.findings}


@pytest.mark.parametrize("name", FAULTS)
def test_each_known_fault_is_failed_and_named(name):
    _, algorithms, draw = FAULTS[name]
    value = draw and draw(np.random.default_rng(0))
    found = findings(planted(algorithms[0], {name: value}), algorithms[0])
    assert found == {DEVIATIONS[name].finding: value and pytest.approx(value, rel=0.01)}


@pytest.mark.parametrize(
    ("algorithm", "faults"),
    [
        ("rmsprop", {"eps-inside-root": None, "initial-accumulator": 1, "bias-correction": None}),
        ("rmsprop", {"rho-fixed": 0.93, "hidden-momentum": 0.4, "gradient-clipped": 5}),
        ("adagrad", {"lr-inside-accumulator": None, "lr-scaled": 6.5}),
        (
            "adagrad",
            {"eps-floor-inside-root": None, "lr-fixed": 0.07, "magnitude-accumulated": None},
        ),
        ("adagrad", {"lr-inside-accumulator": None, "stale-accumulator": None, "lr-scaled": 0.124}),
    ],
)
def test_combinations_are_named_with_their_constants(algorithm, faults):
    assert findings(planted(algorithm, faults), algorithm, "float64") == faults


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_sixteen_bits_are_enough_to_diagnose_from(dtype):
    faults = {"eps-inside-root": None, "initial-accumulator": 1}
    assert findings(planted("rmsprop", faults), dtype=dtype) == faults


@pytest.mark.parametrize(
    ("target", "dtype", "expected"),
    [
        (lerp, "float32", {"accumulator-cancels": None}),
        (nan_at_zero, "float32", {"nan-at-zero": None}),
        (state_in(ml_dtypes.bfloat16), "float32", {"narrow-state": 8}),
        (float32_settings, "float64", {"narrow-settings": 24}),
        (in_float32, "float64", {"narrow-parameters": 24}),
        (state_in(np.float32), "float64", {"narrow-state": 24}),
        (state_in(np.float16), "float32", {"narrow-state": 11}),
    ],
)
def test_poor_rounding_is_told_from_wrong_mathematics(target, dtype, expected):
    assert findings(target, dtype=dtype) == expected


@pytest.mark.parametrize(
    "target",
    [
        scaled(lambda g, t: 1 + 1e-3 * np.sign(g)),
        scaled(lambda g, t: 1 + 1e-3 * np.sin(t)),
        scaled(lambda g, t: 1 + 2e-4 * np.tanh(g)),
        scaled(lambda g, t: t != 1777),
        scaled(lambda g, t: np.nan),
        rmsprop_with(step=lambda lr, g, r, eps, t: lr * g / (r**0.499 + eps)),
        rmsprop_with(step=lambda lr, g, r, eps, t: np.where(r > 0, lr * g / (np.sqrt(r) + eps), 1)),
    ],
)
def test_an_unknown_fault_is_not_given_a_wrong_cause(target):
    assert findings(target) == {"unexplained": None}


@pytest.mark.parametrize(
    ("region", "words"),
    [
        (lambda i, n: i >= n - n % 8, "the tail after the last whole block of 8"),
        (lambda i, n: i == n - 1, "the last position"),
        (lambda i, n: i >= 65536, "the positions past the first 65,536"),
        (lambda i, n: n > 100_000, "tensors of 131,101 elements or more"),
    ],
)
def test_the_positions_affected_are_named(region, words):
    report = rmsproof.check(only_at(region), "rmsprop", "float32")
    assert [f.id for f in report.findings] == ["position-dependent", "step-missing"]
    assert words in report.findings[0].message


@pytest.mark.parametrize(
    "fault",
    [
        "momentum-ignored",
        "momentum-nesterov",
        "momentum-dampened",
        "centered-ignored",
        "weight-decay-ignored",
        "decay-sign-flipped",
        "decay-in-numerator-only",
        "decay-in-accumulator-only",
        "maximize-ignored",
        "maximize-negates-decay",
        "start-ignored",
    ],
)
def test_each_broken_extension_is_named(fault):
    assert findings(with_options(fault)) == {fault: None}


def test_findings_are_relative_to_the_dialect():
    found = findings(planted("adagrad", {}), "adagrad", dialect="keras")
    assert found == {"eps-outside-root": None, "initial-accumulator": 0}


def test_a_misstored_accumulator_is_told_from_a_wrong_step():
    def adagrad(x, g, state, lr, eps):
        total = abs(state) + g * g
        return x - lr * g / (np.sqrt(total) + eps), -total

    assert findings(adagrad, "adagrad") == {"accumulator-misstored": None}


def test_one_case_alone_is_not_given_a_cause_that_others_fit_as_well():
    wrong = planted("rmsprop", {"lr-scaled": 2, "initial-accumulator": 1})
    assert findings(wrong, cases="lengths/1") == {"unexplained": None}


def test_the_formulas_and_the_matching_dialect_are_shown():
    wrong = planted("rmsprop", {"eps-inside-root": None, "initial-accumulator": 1})
    (comparison,) = rmsproof.check(wrong, "rmsprop", "float32").comparisons
    assert comparison.expected == ("r′ = ρ·r + (1 − ρ)·g², from 0", "x′ = x − η·g / (√r′ + ε)")
    assert comparison.observed == ("r′ = ρ·r + (1 − ρ)·g², from 1", "x′ = x − η·g / √(r′ + ε)")
    assert "tf1" in comparison.dialects


def test_the_manual_lists_every_finding_id():
    page = (Path(__file__).parents[1] / "docs/diagnosis.md").read_text("utf-8")
    ids = {d.finding for d in DEVIATIONS.values()} | {r.id for r in REREADINGS}
    ids = {re.sub("^(first|second)-correction-(?!outside)", "corrections-", name) for name in ids}
    assert {name for name in ids if f"`{name}`" not in page} == set()


@pytest.mark.parametrize(("lag", "fault"), [(0, "lr-decay-ignored"), (1, "lr-decay-early")])
def test_a_broken_learning_rate_decay_is_named(lag, fault):
    def adagrad(x, grads, *, lr, eps, lr_decay=0):
        rates = [eta / (1 + lag * t * lr_decay) for t, eta in enumerate(lr, 1)]
        return planted("adagrad", {})(x, grads, lr=rates, eps=eps)

    assert findings(adagrad, "adagrad") == {fault: None}


def test_a_small_constant_is_refitted_on_the_long_runs():
    faults = {"eps-absent": None, "hidden-lr-decay": 0.0001150746545320795}
    assert findings(planted("rmsprop", faults), dtype="float64") == pytest.approx(faults)


def test_a_slightly_wrong_extension_is_not_put_down_to_rounding():
    def rmsprop(x, grads, *, lr, rho, eps, momentum=0):
        return with_options()(x, grads, lr=lr, rho=rho, eps=eps, momentum=momentum * 1.0001)

    assert findings(rmsprop) == {"unexplained": None}


def test_an_audit_finds_a_fault_of_the_plain_rule_under_momentum():
    grads = np.random.default_rng(0).standard_normal((8, 50), np.float32)
    wrong = planted("rmsprop", {"eps-inside-root": None, "hidden-momentum": 0.9})
    x = wrong(np.zeros(50, np.float32), grads, lr=[0.01] * 8, rho=0.9, eps=0.01)
    report = rmsproof.audit(x, grads, algorithm="rmsprop", lr=0.01, rho=0.9, eps=0.01, momentum=0.9)
    assert [finding.id for finding in report.findings] == ["eps-inside-root"]
