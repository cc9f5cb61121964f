"""A rule that the user declares gets a band, cases, diagnoses and vectors."""

import json
from pathlib import Path

import numpy as np
import pytest

import rmsproof
from command_line import rmsproof as run
from rmsproof.rules import declare, fraction, nonnegative, positive

ADADELTA = Path(__file__).parents[1] / "examples/rules/adadelta.py"
SOURCE = """
import numpy as np

def adadelta(x, grads, *, lr, rho, eps):
    rows, squares, deltas = [x], 0 * x + {start}, 0 * x
    for g, eta in zip(grads, lr):
        squares = {rho} * squares + (1 - {rho}) * g * g
        delta = g * np.sqrt((deltas + eps) / (squares + eps))
        deltas = {rho} * deltas + (1 - {rho}) * delta * delta
        rows.append(rows[-1] - eta * delta)
    return rows
"""
SHORT = ("mixed", "zeros", "rho", "learning-rate", "schedule", "signs")


def target(folder, rho="rho", start=0):
    (path := folder / "mine.py").write_text(SOURCE.format(rho=rho, start=start))
    return path


def test_a_right_target_passes_from_the_command_line(tmp_path):
    outcome = run("check", target(tmp_path), "--rule", ADADELTA, "--dtype", "float32")
    assert (outcome.status, outcome.out[:4]) == (0, "PASS"), outcome


@pytest.mark.parametrize(
    ("fault", "found"),
    [({"rho": "0.95"}, ("rho-fixed", 0.95)), ({"start": 1}, ("initial-square_avg", 1))],
)
def test_a_generic_fault_is_named(fault, found, tmp_path):
    report = rmsproof.check(target(tmp_path, **fault), dtype="float64", rule=ADADELTA, cases=SHORT)
    assert [(finding.id, finding.value) for finding in report.findings] == [found]


def test_fuzz_saves_a_case_that_replays(tmp_path):
    wrong, saved = target(tmp_path, rho="0.95"), tmp_path / "case.json"
    assert run("fuzz", wrong, "--rule", ADADELTA, "--examples", 20, "--save", saved).status == 1
    assert run("check", wrong, "--rule", ADADELTA, "--replay", saved).status == 1
    assert run("check", target(tmp_path), "--rule", ADADELTA, "--replay", saved).status == 0


def test_its_vectors_are_built_verified_and_used(tmp_path):
    case = {"id": "adadelta/float32/mine/one", "tier": "required", "hunts": "", "rounds": 1}
    case |= {"lr": [1], "rho": 0.5, "eps": 2, "x": [0], "grads": [[2]]}
    (cases := tmp_path / "cases.json").write_text(json.dumps({"version": 2, "cases": [case]}))
    folder, rule = tmp_path / "set", ("--rule", ADADELTA)
    assert run("vectors", "build", *rule, "--cases", cases, "--out", folder).status == 0
    (vector,) = json.loads((folder / "adadelta-float32.json").read_text())["vectors"]
    assert vector["expected"][0]["x"][0].startswith("-1.41421356237309504880")  # 2·√2/√4
    assert run("vectors", "verify", folder, *rule).status == 0
    assert run("check", target(tmp_path), *rule, "--vectors", folder).status == 0
    assert run("check", target(tmp_path, start=1), *rule, "--vectors", folder).status == 1


def test_signs_powers_of_t_and_x_itself():
    @declare(beta1=fraction(0.9), weight_decay=nonnegative(0.1), state={"m": 0.5})
    def signed(s, state, g, x, t):
        state.m = s.beta1 * state.m + (1 - s.beta1) * g
        return s.lr * (np.sign(state.m) * (1 - s.beta1**t) / t**0.5 + s.weight_decay * x)

    def written(lag):
        def signed(x, grads, *, lr, beta1, weight_decay):
            rows, m = [x], 0.5
            for t, (g, eta) in enumerate(zip(grads, lr, strict=True), 1 + lag):
                m = beta1 * m + (1 - beta1) * g
                direction = np.sign(m) * (1 - beta1**t) / t**0.5
                rows.append(rows[-1] - eta * (direction + weight_decay * rows[-1]))
            return rows

        return signed

    how = {"dtype": "float64", "rule": signed, "cases": ("mixed", "settings")}
    assert [rmsproof.check(written(lag), **how).exit_status for lag in (0, 1)] == [0, 1]


@pytest.mark.parametrize(
    ("step", "says"),
    [
        (lambda s, state, g, x, t: g if g > 0 else -g, "may not compare"),
        (lambda s, state, g, x, t: np.exp(g), "and not exp"),
        (lambda s, state, g, x, t: s.epsilon * g, "AttributeError"),
        (lambda s, state, g, x, t: None, "not with None"),
        (lambda s, state, g, x, t: setattr(state, "m", g), "state.m, which is not declared"),
        (lambda s, state, g, x, t: g / -s.eps, "has no band to judge by"),
    ],
)
def test_a_rule_that_cannot_be_judged_by_is_refused(step, says):
    step.__name__ = "mine"
    with pytest.raises(rmsproof.UsageError, match=says):
        declare(eps=positive(1e-8))(step)


def test_a_rule_is_tried_against_its_own_evaluation(monkeypatch):
    monkeypatch.setattr("rmsproof_spec.band.rounding.Rounding.rounded", lambda self, v: v)

    def chain(s, state, g, x, t):
        return g**8 * g**8 * g**8 * s.lr

    with pytest.raises(rmsproof.UsageError, match="leaves its own band"):
        declare()(chain)


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (("--rule", "absent.py"), "expected a Python file"),
        (("--rule", ADADELTA, "--algorithm", "adam"), "leave out --algorithm"),
        (("--rule", ADADELTA, "--dialect", "keras"), "leave out --dialect"),
        (("--rule", f"{ADADELTA}:other"), "declares 0 rules"),
        (("--rule", ADADELTA, "--json", ADADELTA), "--rule"),
    ],
)
def test_a_wrong_call_names_its_cause(words, says, tmp_path):
    outcome = run("check", target(tmp_path), *words)
    assert (outcome.status, says in outcome.err) == (2, True), outcome.err
