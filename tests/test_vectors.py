import json
from decimal import Decimal

import jsonschema
import numpy as np
import pytest

import rmsproof
from command_line import rmsproof as run
from oracles.planted import planted
from rmsproof.cases.design import is_required
from rmsproof.cases.families import FAMILIES
from rmsproof.model.stored import schema
from rmsproof.vectors import sets, store
from rmsproof_spec.band.bounds import band
from rmsproof_spec.deviations import catalogue
from rmsproof_spec.rules import RULES

FILES = {f"{file.algorithm}/{file.dtype}": file for file in sets.stored(None)}
CASE = {
    "id": "rmsprop/float32/mine/first",
    "tier": "required",
    "hunts": "Nothing.",
    "rounds": 2,
    "lr": [0.1, 0.1],
    "rho": 0.9,
    "eps": 1e-8,
    "x": [0],
    "grads": [[2], [2]],
}


def own_cases(folder, **changes):
    path = folder / "cases.json"
    path.write_text(json.dumps({"version": 1, "cases": [CASE | changes]}))
    return path


def test_the_golden_files_fit_their_schema_and_a_megabyte_each():
    assert (store.GOLDEN / "schema.json").read_bytes() == schema()
    paths = [store.path_of(store.GOLDEN, *pair) for pair in sets.every_file()]
    assert max(path.stat().st_size for path in paths) < 1_000_000
    jsonschema.validate(json.loads(paths[2].read_text("utf-8")), json.loads(schema()))


@pytest.mark.parametrize("file", FILES.values(), ids=FILES)
def test_each_vector_has_the_tier_of_the_model_and_a_band_within_the_array_band(file):
    assert len({vector.id for vector in file.vectors}) == len(file.vectors)
    for vector in file.vectors:
        case = vector.case()
        if len(case.grads) <= 300:
            assert is_required(case) == (case.tier == "required"), case.id
            stored = store.stored_band(vector, case)
            x = np.broadcast_to(case.x, case.grads.shape)
            fresh = band(RULES[case.algorithm], case.model, case.run(x))
            assert ((stored.step_lo <= stored.step) & (stored.step <= stored.step_hi)).all()
            np.testing.assert_allclose(stored.step_lo, fresh.step_lo, 1e-5, err_msg=case.id)
            np.testing.assert_allclose(stored.step_hi, fresh.step_hi, 1e-5, err_msg=case.id)


def test_every_family_survives_in_every_format():
    adam = {"rho", "given-accumulator"}
    inapplicable = {
        "rmsprop": {"settings"},
        "adagrad": {"settings", "rho"},
        "adam": adam,
        "adamw": adam,
        "rowwise-adagrad": {"settings", "rho", "given-accumulator"},
    }
    for name, file in FILES.items():
        lacking = set(FAMILIES) - {vector.id.split("/")[2] for vector in file.vectors}
        absent = inapplicable[file.algorithm]
        assert lacking == (absent | {"hazard"} if "float64" in name else absent), name


@pytest.mark.parametrize("algorithm", ["rmsprop", "adagrad"])
def test_every_catalogued_fault_is_killed_and_the_record_is_true(algorithm):
    vectors = FILES[f"{algorithm}/float32"].vectors
    killed = {name for vector in vectors for name in vector.kills}
    plain = {n for n, d in catalogue(RULES[algorithm]).items() if not (d.option or d.loosens)}
    assert plain - killed == {"eps-outside-root"}
    report = rmsproof.check(planted(algorithm, {"schedule-ignored": None}), algorithm, "float32")
    assert {r.case for r in report.failures if "/crossed/" not in r.case} == {
        v.id for v in vectors if "schedule-ignored" in v.kills
    }


def test_a_set_of_ones_own_builds_reproducibly_verifies_and_checks(tmp_path):
    cases, first, second = own_cases(tmp_path), tmp_path / "a", tmp_path / "b"
    for folder in (first, second):
        assert run("vectors", "build", "--cases", cases, "--out", folder).status == 0
    content = (first / "rmsprop-float32.json").read_bytes()
    assert content == (second / "rmsprop-float32.json").read_bytes()
    digits = json.loads(content)["vectors"][0]["expected"][0]["x"][0]
    assert len(Decimal(digits).as_tuple().digits) == 30
    assert digits.startswith("-0.31622776")
    assert run("vectors", "verify", first).status == 0
    assert [r.case for r in rmsproof.check("numpy", vectors=first).results][:1] == [CASE["id"]]
    assert not rmsproof.check(planted("rmsprop", {"sign-flipped": None}), vectors=first).passed

    (first / "rmsprop-float32.json").write_bytes(content.replace(b"-0.31622776", b"-0.31622777"))
    outcome = run("vectors", "verify", first)
    assert (outcome.status, outcome.out) == (1, f"{CASE['id']}: differs in expected\n")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rho": 1}, "rho: must be at least 0 and less than 1"),
        ({"grads": [[0.1], [2]]}, "0.1 is not a finite float32 number"),
        ({"grads": [[2], [2, 2]]}, "grads: needs as many coordinates as x"),
        ({"lr": [0.1]}, "lr: has 1 values for 2 rows"),
        ({"rounds": 10**12, "period": 1}, "at most 2,000,000"),
        ({"rounds": 3}, "does not suit 2 rows"),
        ({"id": "first"}, "expected algorithm/format/family/name"),
        ({"options": {"eps": 1}}, "options"),
    ],
)
def test_a_bad_case_is_refused_with_its_cause_and_nothing_is_written(tmp_path, changes, message):
    outcome = run(
        "vectors", "build", "--cases", own_cases(tmp_path, **changes), "--out", tmp_path / "a"
    )
    assert outcome.status == 2
    assert message in outcome.err
    assert not (tmp_path / "a").exists()


def test_another_seed_may_not_overwrite_the_golden_vectors():
    assert run("vectors", "build", "--seed", "1").status == 2


def test_list_filters_by_fault():
    lines = run(
        "vectors", "list", "--dtype", "float32", "--kills", "schedule-late"
    ).out.splitlines()
    assert {line.split("/")[2] for line in lines} == {"schedule", "long"}
