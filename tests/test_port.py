"""`port`: what it reads, what it says, and that its claims are proven. The code runs in frameworks/."""

import json
import math
from itertools import product

import pytest

from command_line import rmsproof
from rmsproof.port import port
from rmsproof.port.libraries import LIBRARIES
from rmsproof_spec.proofs import theorems


def remarks(*arguments):
    return {remark.id: remark for remark in port(*arguments).remarks}


def test_tf1_to_torch_seeds_the_state_bounds_epsilon_and_names_timm():
    words = ["--algorithm", "RMSProp", "--set", "decay=0.9", "--set", "Epsilon=1e-3"]
    status, out, _ = rmsproof("port", "TF1", "torch", *words)
    assert status == 0
    assert f"alpha=0.9, eps={math.sqrt(1e-3)}" in out
    assert '"square_avg": torch.full_like(p, 1.0)' in out
    assert "def make_optimizer(params, lr):" in out  # tf1 has no default rate
    assert "from 0.7071 to 1." in out
    assert "timm.optim.RMSpropTF" in out


def test_the_defaults_are_the_sources():
    assert "lr=0.001)" in (code := port("keras", "paddle", "rmsprop", {}).code)
    assert ("rho=0.9" in code, "epsilon=1e-07" in code) == (True, True)


def test_adagrad_takes_an_inner_epsilon_into_its_start_value():
    ported = port("optax", "torch", "adagrad", {"eps": 0.25, "initial_accumulator_value": "1/2"})
    assert (ported.exact, ported.alternatives) == (True, [])
    assert "initial_accumulator_value=0.75, eps=0.0" in ported.code


@pytest.mark.parametrize(("start", "worst"), [(0, math.sqrt(2)), (4, math.sqrt(2)), (16, 7 / 5)])
def test_a_start_value_above_epsilon_squared_tightens_the_ratio(start, worst):
    found = remarks("torch", "keras", "adagrad", {"eps": 3, "initial_accumulator_value": start})
    assert found["epsilon"].ratio == pytest.approx((1, worst))


@pytest.mark.parametrize(
    ("source", "destination", "arguments", "unbounded"),
    [
        ("tf1", "torch", {"momentum": 0.9}, {"epsilon", "schedule"}),
        ("keras", "torch", {"weight_decay": 0.1}, {"epsilon"}),
        ("paddle", "keras", {"weight_decay": 0.1}, {"weight_decay"}),
        ("torch", "mlx", {"momentum": 0.9, "centered": True}, {"momentum", "centered"}),
        ("optax", "keras", {"nesterov": True, "bias_correction": False}, {"nesterov"}),
        ("keras", "optax", {"clipnorm": 1.0, "name": "x", "weight_decay": None}, {"clipnorm"}),
    ],
)
def test_what_has_no_bound_says_so(source, destination, arguments, unbounded):
    ported = port(source, destination, "rmsprop", arguments)
    assert {r.id for r in ported.remarks if r.matches == "no-bound" and not r.ratio} == unbounded
    assert str(ported).replace("\n#", "").count("no bound") == len(unbounded)
    assert not ported.exact


def test_an_epsilon_whose_square_underflows_is_pointed_out():
    assert "underflows" in remarks("torch", "keras", "rmsprop", {"eps": 1e-25})["epsilon"].message
    assert "underflows" not in remarks("torch", "keras", "rmsprop", {})["epsilon"].message


def test_every_port_is_python_and_cites_only_theorems_of_the_book():
    cited = set()
    for source, destination, used in product(LIBRARIES, LIBRARIES, (False, True)):
        for algorithm in LIBRARIES[source].keys() & LIBRARIES[destination].keys():
            names = LIBRARIES[source][algorithm].names.items()
            arguments = {
                own: name in ("centered", "maximize") or 0.5 for name, own in names if used
            }
            ported = port(source, destination, algorithm, arguments)
            compile(str(ported), "ported", "exec")
            assert ported.exact or source != destination
            assert all(remark.theorems for remark in ported.remarks if remark.ratio)
            cited.update(*(remark.theorems for remark in ported.remarks))
    assert len(cited) == 6
    assert cited <= theorems().keys()


def test_json_is_all_that_goes_to_standard_output():
    report = json.loads(rmsproof("port", "torch", "keras", "--json", "-").out)
    assert (report["version"], report["exact"]) == (1, False)
    assert report["alternatives"] == ["optax", "mlx"]
    assert report["remarks"][0]["ratio"] == [1, math.sqrt(2)]


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("troch keras", "did you mean 'torch'"),
        ("tensorflow torch", "tf1"),
        ("torch onnx", "onnx has no rmsprop"),
        ("tf1 torch --set epsilom=1", "did you mean 'epsilon'"),
        ("tf1 torch --set rho=0.9", "calls rho decay"),
        ("tf1 torch --set decay=1.5", "decay: must be at least 0 and less than 1"),
        ("tf1 torch --set decay=0.5 --set Decay=0.6", "set twice"),
        ("tf1 torch --set epsilon=1e999", "epsilon: expected a finite number"),
        ("tf1 torch --set epsilon=1e-200", "epsilon: expected 0 or a number from"),
        ("tf1 torch --set epsilon=exit()", "epsilon: expected a finite number"),
        ("tf1 torch --set centered=maybe", "centered: expected true or false"),
        ("torch tf1 --algorithm adagrad --set eps=0", "0/0"),
    ],
)
def test_a_wrong_call_names_its_cause(words, says):
    status, out, err = rmsproof("port", *words.split())
    assert (status, out) == (2, "")
    assert says in err
