"""Row-wise AdaGrad, against implementations that share no code with the specification."""

import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import rmsproof
from command_line import rmsproof as run
from rmsproof import strategies
from rmsproof.model.observation import Observation
from rmsproof_spec import DomainError, iterates
from rmsproof_spec.band.bounds import Run, band
from rmsproof_spec.band.rounding import Model
from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import FORMATS
from rmsproof_spec.rules import RULES

NAME = "rowwise-adagrad"
SHORT = ("mixed", "zeros", "signs", "epsilon", "lengths/17")


def kernel(accumulated=lambda g: (g * g).mean(axis=1), decays=True):
    def rowwise_adagrad(x, g, state, lr, eps, weight_decay=0.0):
        g = g + weight_decay * x if decays else g
        state += accumulated(g)
        x -= lr * g / (np.sqrt(state)[:, None] + eps)

    return rowwise_adagrad


def findings(target, **options):
    report = rmsproof.check(target, **{"dtype": "float32", "cases": SHORT} | options)
    assert report.exit_status == 1
    return [finding.id for finding in report.findings]


def test_an_overflow_leaves_its_whole_row_without_a_band():
    g = np.array([[2.0**64, 1, 1, 1]])
    inputs = Run({"eps": 1.0}, np.ones(1), 0 * g, g, rows=np.array([2, 2]))
    bounds = band(RULES[NAME], Model.native(FORMATS["float32"]), inputs)
    assert np.isinf(bounds.step_hi).tolist() == [[True, True, False, False]]


def test_the_reference_shares_an_accumulator_within_each_row():
    # The means of the squares are 25 and 1.
    inputs, chosen = (NAME, [0] * 4, [[1, 7, -1, 1]]), {"lr": 1, "eps": 1}
    assert list(map(str, list(iterates(*inputs, width=2, **chosen))[1])) == [
        "-1/6",
        "-7/6",
        "1/2",
        "-1/2",
    ]
    rounded = list(iterates(*inputs, width=2, digits=2, **chosen))[1]
    assert list(map(str, rounded)) == ["-0.17", "-1.2", "0.50", "-0.50"]
    with pytest.raises(DomainError, match="must divide the 4 coordinates"):
        iterates(*inputs, width=3, **chosen)


def test_run_takes_the_width(tmp_path):
    problem = {"algorithm": NAME, "x": [0, 0], "grads": [[1, 7]], "lr": 1, "eps": 1, "width": 1}
    (path := tmp_path / "p.json").write_text(json.dumps(problem))
    assert json.loads(run("run", path, "--json", "-").out)["x"][1] == ["-1/2", "-7/8"]


def test_a_right_kernel_passes_on_rows_of_1_to_1000_elements():
    widths, right = set(), kernel()

    def rowwise_adagrad(x, g, state, lr, eps, weight_decay=0.0):
        widths.add(x.shape[1])
        right(x, g, state, lr, eps, weight_decay)

    assert rmsproof.check(rowwise_adagrad, dtype="float32").passed
    assert {1, 2, 3, 1000} <= widths


@pytest.mark.parametrize("dtype", FORMATS)
@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(data=st.data(), divide_first=st.booleans())
def test_a_sum_in_the_worst_order_stays_in_the_band(dtype, data, divide_first):
    case = data.draw(strategies.cases(NAME, dtype, ("schedule", "layout")))
    f, n = case.format.dtype.type, case.width
    rows, total = [case.x.astype(f).reshape(-1, n)], f(0)
    for g, lr in zip(case.grads.astype(f).reshape(len(case.lr), -1, n), case.lr, strict=True):
        squares, mean = -np.sort(-g * g), f(0)
        for column in (squares * f(1 / n) if divide_first else squares).T:
            mean = mean + column
        total = total + (mean if divide_first else mean / f(n))
        rows.append(rows[-1] - f(lr) * g / (np.sqrt(total)[:, None] + f(case.settings.eps)))
    seen = Observation(case, np.array(rows, float).reshape(len(rows), -1))
    assert not seen.held_to(Formula(case.rule)).wrong.any()


@pytest.mark.parametrize(
    ("accumulated", "finding"),
    [
        (lambda g: g.mean(axis=1) ** 2, "square-of-mean"),
        (lambda g: (g * g).sum(axis=1), "sum-for-mean"),
    ],
)
def test_a_wrong_mean_is_named(accumulated, finding):
    assert findings(kernel(accumulated)) == [finding]


def test_an_element_wise_fallback_is_named():
    def rowwise_adagrad(x, grads, *, lr, eps):
        steps = np.array(lr, x.dtype)[:, None, None] * grads / (np.sqrt((grads**2).cumsum(0)) + eps)
        return np.concatenate([[x], -steps]).cumsum(0)

    assert findings(rowwise_adagrad) == ["element-wise"]


def test_ignored_decay_is_named():
    assert findings(kernel(decays=False), cases=("mixed", "weight-decay")) == [
        "weight-decay-ignored"
    ]


def test_a_mean_over_part_of_a_long_row_fails():
    assert findings(kernel(lambda g: (g * g)[:, :512].mean(axis=1)), cases="lengths/1001")


@pytest.mark.parametrize("axis", [1, -1])
def test_an_element_wise_check_says_which_algorithm_to_name(axis):
    def adagrad(x, g, state, lr, eps):
        state += (g * g).mean(axis=axis)
        x -= lr * g / (np.sqrt(state)[..., None] + eps).reshape(len(x), *[1] * (x.ndim - 1))

    report = rmsproof.check(adagrad, dtype="float32", cases=SHORT)
    assert [finding.id for finding in report.findings] == ["row-wise"]
    assert "--algorithm rowwise-adagrad" in str(report)
