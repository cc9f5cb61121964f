import subprocess
import sys

import numpy as np
import pytest

import rmsproof
from miniatures import rmsprop_with, scaled, with_options
from oracles.faithful import EVERY_STYLE, ONE_AT_A_TIME, faithful
from oracles.planted import planted
from rmsproof.model.trial import pattern
from rmsproof_spec.formats import FORMATS

RIGHT = rmsprop_with()
MIXED_STYLES = [EVERY_STYLE[i] for i in np.random.default_rng(0).choice(len(EVERY_STYLE), 8)]


@pytest.mark.parametrize("style", [*ONE_AT_A_TIME, *MIXED_STYLES], ids=str)
def test_every_faithful_style_passes_in_every_format(style):
    for algorithm in ("rmsprop", "adagrad"):
        report = rmsproof.check(faithful(algorithm, **style), algorithm, list(FORMATS))
        assert report.passed, str(report)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("algorithm", ["rmsprop", "adagrad"])
@pytest.mark.parametrize("roundoffs", [16, -16, 8, -8])
def test_a_small_bias_fails(algorithm, dtype, roundoffs):
    biased = planted(algorithm, {"lr-scaled": 1 + roundoffs * FORMATS[dtype].u})
    assert rmsproof.check(biased, algorithm, dtype, cases="exact-arithmetic").exit_status == 1


def test_hazards_are_reported_and_fail_only_under_strict():
    lenient = rmsproof.check("numpy", "adagrad", "float16")
    strict = rmsproof.check("numpy", "adagrad", "float16", strict=True)
    assert lenient.passed
    assert {"eps-underflows", "accumulator-stalls"} <= {
        r.case.split("/")[3] for r in lenient.hazards
    }
    assert [finding.id for finding in strict.findings] == ["hazard"]
    assert not strict.passed


def test_the_next_wider_format_cures_every_hazard():
    def rmsprop(x, grads, *, lr, rho, eps):
        wide = np.float32 if x.itemsize < 4 else np.float64
        return RIGHT(x.astype(wide), grads.astype(wide), lr=lr, rho=rho, eps=eps).astype(x.dtype)

    report = rmsproof.check(rmsprop, dtype=list(FORMATS), strict=True)
    assert report.passed, str(report)


@pytest.mark.parametrize("lr_inside", [False, True])
@pytest.mark.parametrize("decoupled", [False, True])
def test_the_reference_accepts_and_names_either_convention(lr_inside, decoupled):
    report = rmsproof.check(with_options(None, lr_inside, decoupled), dtype=list(FORMATS))
    assert report.passed, str(report)
    side, decay = "inside" if lr_inside else "outside", "decoupled" if decoupled else "coupled"
    assert (
        f"rmsprop uses momentum with η {side} the buffer and {decay} weight decay" in report.notes
    )


def test_a_dialect_accepts_only_its_own_convention():
    report = rmsproof.check(with_options(lr_inside=True), dtype="float32", dialect="torch")
    assert [finding.id for finding in report.findings] == ["lr-inside-momentum"]


def test_a_target_that_raises_only_on_hard_cases_fails():
    def rmsprop(x, grads, *, lr, rho, eps):
        if len(grads) > 1000:
            raise MemoryError("too long")
        return RIGHT(x, grads, lr=lr, rho=rho, eps=eps)

    report = rmsproof.check(rmsprop, dtype="float32")
    assert [(r.family, r.cause) for r in report.failures] == [("long", "exception")]


def test_a_refused_format_is_unsupported_and_an_error_if_named():
    def rmsprop(x, grads, *, lr, rho, eps):
        assert x.dtype == np.float32
        return RIGHT(x, grads, lr=lr, rho=rho, eps=eps)

    usual = rmsproof.check(rmsprop)
    assert usual.passed
    assert {r.status for r in usual.results if r.dtype == "float64"} == {"unsupported"}
    assert rmsproof.check(rmsprop, dtype=["float32", "float64"]).exit_status == 2


def test_a_run_that_judged_nothing_does_not_pass():
    assert rmsproof.check(scaled(lambda g, t: 1 / 0), cases="mixed").exit_status == 1
    assert rmsproof.check(RIGHT, cases="momentum").exit_status == 2
    with pytest.raises(rmsproof.UsageError, match="no case matches"):
        rmsproof.check(RIGHT, cases="no-such-family")


def test_rows_that_all_refer_to_one_array_fail():
    def adagrad(x, grads, *, lr, eps):
        total, rows = 0, [x]
        for eta, g in zip(lr, grads, strict=True):
            total = total + g * g
            x -= eta * g / (np.sqrt(total) + eps)
            rows.append(x)
        return rows

    assert [f.id for f in rmsproof.check(adagrad, dtype="float32").findings] == ["start-changed"]


def test_an_id_selects_that_case_alone_even_outside_the_usual_formats():
    report = rmsproof.check(RIGHT, cases="rmsprop/float16/rho/0")
    assert [result.case for result in report.results] == ["rmsprop/float16/rho/0"]


def test_senseless_settings_are_advice_only():
    def careful(x, grads, *, lr, rho, eps):
        assert 0 <= rho < 1 and eps > 0 and all(eta > 0 for eta in lr)
        return RIGHT(x, grads, lr=lr, rho=rho, eps=eps)

    careless = rmsproof.check(RIGHT, dtype="float32")
    assert careless.passed
    assert "rho=1.5" in careless.advice[0]
    assert rmsproof.check(careful, dtype="float32").advice == ()


@pytest.mark.parametrize("coordinates", [2, 13, 64])
def test_the_layout_has_no_power_of_two_period(coordinates):
    index = pattern(coordinates, 2**17 + 29)
    assert index[:coordinates].tolist() == list(range(coordinates))
    for n in range(18):
        assert np.mean(index[2**n :] == index[: -(2**n)]) < 0.75


def test_a_passing_check_imports_neither_sympy_nor_a_framework():
    program = (
        "import sys, rmsproof; assert rmsproof.check('numpy', dtype='float32').passed;"
        "print({'sympy', 'torch', 'jax', 'keras', 'numba', 'hypothesis'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
