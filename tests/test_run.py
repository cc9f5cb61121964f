"""`rmsproof run`."""

import json
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from command_line import rmsproof
from rmsproof.run.plot import steps
from rmsproof.run.problem import read_problem
from rmsproof_spec.dialects import DIALECTS

EXAMPLES = Path(__file__).parents[1] / "examples"
WORKED = EXAMPLES / "worked-example.json"
PLAIN = {"algorithm": "rmsprop", "x": [0], "grads": [[2], [2]], "lr": 0.1, "rho": 0.9, "eps": 1e-8}


@pytest.fixture
def run(tmp_path):
    limit = sys.get_int_max_str_digits()

    def call(*options, **changes):
        path = tmp_path / "problem.json"
        path.write_text(json.dumps(PLAIN | changes))
        return rmsproof("run", path, *options)

    yield call
    sys.set_int_max_str_digits(limit)


def answer(outcome):
    assert (outcome.status, outcome.err) == (0, "")
    return json.loads(outcome.out)


def test_the_worked_example(run):
    options = ("--analytic", "--digits", 10, "--json", "-")
    rmsprop = answer(rmsproof("run", WORKED, *options))
    assert rmsprop["step"] == [["0.3162277660"], ["0.2294157339"]]
    assert rmsprop["accumulator"] == [["0"], ["0.4000000000"], ["0.7600000000"]]
    assert rmsprop["x"] == [["0"], ["-0.3162277660"], ["-0.5456434999"]]
    adagrad = answer(run(*options, algorithm="AdaGrad", rho=None, eps=0))
    assert adagrad["step"] == [["0.1000000000"], ["0.07071067812"]]


def test_json_numbers_are_the_rationals_that_they_spell(run):
    table = run("--analytic", eps=0).out.splitlines()
    assert table[2].split() == ["1", "1", "2/5", "sqrt(10)/10", "-sqrt(10)/10"]
    assert answer(run("--json", "-", x=[0.1, "1/3", "0x1.8p-3"], grads=[]))["x"] == [
        ["1/10", "1/3", "3/16"]
    ]


def test_schedules_extensions_and_dialects(run):
    options = ("--analytic", "--json", "-")
    signs = {"rho": 0, "eps": 0, "lr": [1, 2]}
    assert answer(run(*options, **signs, momentum=0.5))["step"] == [["1"], ["3"]]
    assert answer(run(*options, "--dialect", "optax", **signs, momentum=0.5))["step"][1] == ["5/2"]
    assert answer(run(*options, **signs, maximize=True))["x"][2] == ["3"]
    assert answer(run(*options, accumulator=[14]))["accumulator"][1] == ["13"]


def test_numbers_longer_than_python_would_print(run):
    assert answer(run("--json", "-", x=["1e9000"], grads=[]))["x"] == [["1" + "0" * 9000]]
    step = answer(run("--json", "-", "--digits", 5000))["step"][0][0]
    assert len(Decimal(step).as_tuple().digits) == 5000


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"eps": 0}, "eps: must be positive"),
        ({"rho": 1}, "rho: must be at least 0 and less than 1"),
        ({"grads": [[2], [2, 3]]}, "grads, round 2: has 2 coordinates"),
        ({"grads": [2, 2]}, "grads, round 1: expected a list"),
        ({"grads": [[2], [float("nan")]]}, "grads, round 2, coordinate 1: expected a finite"),
        ({"x": [None]}, "x, coordinate 1: expected a finite"),
        ({"lr": [0.1]}, "lr: has 1 values for 2 rounds"),
        ({"lr": "1e999999999"}, "lr: an exponent may be at most"),
        ({"grad": []}, "did you mean 'grads'"),
        ({"version": 2}, "version"),
    ],
)
def test_bad_problems_are_named(run, changes, message):
    outcome = run("--json", "-", **changes)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_the_figure_draws_both_rules():
    problem = read_problem(EXAMPLES / "constant-gradient.json")
    (rmsprop,), (adagrad,) = steps(problem, DIALECTS["reference"], True).values()
    assert rmsprop == pytest.approx([0.1 / (1 - 0.9**t) ** 0.5 for t in range(1, 61)])
    assert adagrad == pytest.approx([0.1 / t**0.5 for t in range(1, 61)])
    assert list(steps(problem, DIALECTS["onnx"], True)) == ["AdaGrad"]


@pytest.mark.parametrize(("kind", "mark"), [("svg", b"<svg"), ("png", b"PNG"), ("pdf", b"%PDF")])
def test_the_figure_is_reproducible(run, tmp_path, kind, mark):
    paths = [tmp_path / f"{name}.{kind}" for name in "ab"]
    assert [run("--plot", path).status for path in paths] == [0, 0]
    assert paths[0].read_bytes() == paths[1].read_bytes()
    assert mark in paths[0].read_bytes()[:300]


def test_a_figure_that_cannot_be_drawn_is_not_written(run, tmp_path, monkeypatch):
    assert ".svg" in run("--plot", tmp_path / "a.gif").err
    assert "at least one round" in run("--plot", tmp_path / "a.svg", grads=[]).err
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert 'pip install ".[plot]"' in run("--plot", tmp_path / "a.svg").err
    assert not list(tmp_path.glob("a.*"))


def test_too_many_exact_rounds_are_refused_with_a_way_out(tmp_path):
    problem = {"algorithm": "adagrad", "x": [0], "grads": [[1]] * 251, "lr": 1, "eps": 1}
    (path := tmp_path / "long.json").write_text(json.dumps(problem))
    outcome = rmsproof("run", path)
    assert (outcome.status, outcome.out) == (2, "")
    assert "at most 250 rounds; add --digits" in outcome.err
    assert rmsproof("run", path, "--digits", 5).status == 0
