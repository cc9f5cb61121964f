"""`vectors export`: one self-contained file, by algorithm, format and dialect."""

import json
import math

import jsonschema
import pytest

from command_line import rmsproof
from processes import ROOT

CASE = {"id": "adagrad/float32/own/one", "tier": "required", "hunts": "ε.", "rounds": 1}
CASE |= {"lr": [0.5], "eps": 0.25, "x": [0], "grads": [[2]]}


def exported(*words):
    status, out, err = rmsproof("vectors", "export", *words)
    assert status == 0, err
    return json.loads(out)


@pytest.fixture(scope="module")
def own_set(tmp_path_factory):
    folder = tmp_path_factory.mktemp("set")
    (folder / "cases").write_text(json.dumps({"version": 1, "cases": [CASE]}))
    assert rmsproof("vectors", "build", "--cases", folder / "cases", "--out", folder).status == 0
    return "--vectors", folder


def test_it_holds_the_chosen_sets_and_the_licence(tmp_path):
    path = tmp_path / "out.json"
    words = ("--algorithm", "adagrad", "--dtype", "float16", "--out", path)
    assert rmsproof("vectors", "export", *words) == (0, "", "")
    document = json.loads(path.read_text("utf-8"))
    assert document["sets"] == [json.loads((ROOT / "vectors/adagrad-float16.json").read_bytes())]
    assert (document["version"], document["license"]) == (1, (ROOT / "LICENSE").read_text())


def test_it_fits_the_schema_that_it_holds(own_set):
    document = exported(*own_set)
    jsonschema.validate(document, document["schema"])
    del document["sets"][0]["vectors"][0]["expected"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document, document["schema"])


def test_a_dialect_gets_its_own_values_and_bands(own_set):
    (found,) = exported(*own_set, "--dialect", "optax")["sets"]
    (row,) = found["vectors"][0]["expected"]
    assert found["dialect"] == "optax"
    assert row["step"] == [pytest.approx(0.5 * 2 / math.sqrt(0.1 + 4 + 0.25), rel=1e-15)]
    assert row["step_lo"] < row["step"] < row["step_hi"] < [row["step"][0] * 1.00001]


def test_a_dialect_whose_step_reads_x_has_no_stored_band(own_set, tmp_path):
    path = tmp_path / "dialect.json"
    decay = {"deviations": [{"name": "hidden-weight-decay", "value": 0.1}]}
    path.write_text(json.dumps({"version": 1, "name": "own", "adagrad": decay}))
    assert "depends on x" in rmsproof("vectors", "export", *own_set, "--dialect", path).err
    assert exported(*own_set, "--dialect", path, "--inputs-only")["requests"]


@pytest.mark.parametrize("words", ["--algorithm rmsprop", "--dtype float16", "--dialect timm"])
def test_nothing_to_export_is_an_error_and_writes_nothing(own_set, tmp_path, words):
    outcome = rmsproof("vectors", "export", *own_set, *words.split(), "--out", tmp_path / "out")
    assert (outcome.status, "there are no" in outcome.err) == (2, True)
    assert not list(tmp_path.iterdir())
