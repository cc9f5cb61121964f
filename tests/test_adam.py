"""Adam and AdamW, against implementations that share no code with the specification."""

import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import rmsproof
from command_line import rmsproof as run
from oracles.adams import ADAM_FAULTS, EVERY_STYLE, faithful_adam, planted_adam
from rmsproof import strategies
from rmsproof.model.observation import Observation
from rmsproof_spec import iterates
from rmsproof_spec.deviations import Formula, catalogue
from rmsproof_spec.formats import FORMATS
from rmsproof_spec.rules import RULES

SHORT = ("mixed", "zeros", "settings", "epsilon", "schedule", "gradient-range")


def test_a_constant_gradient_gives_the_same_step_in_every_round():
    rows = iterates("adam", [0], [[3]] * 4, lr="0.5", beta1="0.9", beta2="0.999", eps=1)
    assert [str(x) for (x,) in rows] == ["0", "-3/8", "-3/4", "-9/8", "-3/2"]


def test_the_reference_agrees_with_plain_floats():
    grads, chosen = (
        np.array([[0.5, -2], [0, 1], [3, 0.25]]),
        {"beta1": 0.9, "beta2": 0.99, "eps": 0.1},
    )
    expected = faithful_adam()(np.ones(2), grads, lr=[0.1] * 3, **chosen)
    rows = iterates("adam", [1, 1], grads, lr=0.1, digits=20, **chosen)
    np.testing.assert_allclose(np.array(list(rows), float), expected, rtol=1e-14)


@pytest.mark.parametrize(("algorithm", "x"), [("adam", "3/2"), ("adamw", "2/3")])
def test_weight_decay_takes_its_form(algorithm, x, tmp_path):
    # Coupled, g is 1 + 2/2 and the step 2/(2 + 2). Decoupled, the step is 1/(1 + 2) + 2/2.
    problem = {"algorithm": algorithm, "x": [2], "grads": [[1]], "lr": 1, "weight_decay": 0.5}
    (path := tmp_path / "p.json").write_text(
        json.dumps(problem | {"beta1": 0.5, "beta2": 0.5, "eps": 2})
    )
    assert json.loads(run("run", path, "--json", "-").out)["x"][1] == [x]


@pytest.mark.parametrize("dtype", FORMATS)
@settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_faithful_forms_stay_in_the_band(dtype, data):
    case = data.draw(strategies.cases("adam", dtype))
    x, grads = (v.astype(case.format.dtype) for v in (case.x, case.grads))
    for style in data.draw(st.lists(st.sampled_from(EVERY_STYLE), min_size=4, max_size=4)):
        with np.errstate(all="ignore"):
            rows = faithful_adam(**style)(x, grads, lr=case.lr.tolist(), **case.settings)
        assert not Observation(case, rows.astype(float)).held_to(Formula(case.rule)).wrong.any()


def test_a_right_function_passes_in_every_format():
    adam = faithful_adam("into-lr", "running", "lerp-from-g")
    assert rmsproof.check(adam, dtype=list(FORMATS), cases=SHORT).passed


@pytest.mark.parametrize("fault", list(ADAM_FAULTS)[::4])
def test_a_fault_is_caught_and_named(fault):
    report = rmsproof.check(planted_adam(fault, ADAM_FAULTS[fault]), dtype="float32", cases=SHORT)
    assert (report.exit_status, [finding.id for finding in report.findings]) == (1, [fault])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("roundoffs", [32, -32])
def test_a_small_bias_fails(dtype, roundoffs):
    biased = planted_adam("lr-scaled", 1 + roundoffs * FORMATS[dtype].u)
    assert rmsproof.check(biased, dtype=dtype, cases="no-memory-division").exit_status == 1


def test_adamw_with_coupled_decay_is_named():
    def adamw(x, g, m, v, t, lr, beta1, beta2, eps, weight_decay=0.01):
        g = g + weight_decay * x
        m[:], v[:] = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
        x -= lr * (m / (1 - beta1**t)) / (np.sqrt(v / (1 - beta2**t)) + eps)

    report = rmsproof.check(adamw, dtype="float64", cases=("mixed", "zeros", "weight-decay"))
    assert [finding.id for finding in report.findings] == ["coupled-decay"]


def test_a_slot_is_not_taken_for_the_stage_of_the_same_name():
    assert "beta1-complement" in catalogue(RULES["adam"])
    assert "beta1-complement" not in catalogue(RULES["rmsprop"])
