"""`vectors export --inputs-only`, and then `check --results`."""

import json
from copy import deepcopy

import jsonschema
import pytest

import server
from command_line import rmsproof
from processes import server as command
from processes import verdict

SELECTION = ("--algorithm", "rmsprop", "--dtype", "float64")
INSIDE = "divisor = lambda r, eps: math.sqrt(r + eps)"


@pytest.fixture(scope="module")
def exported():
    return json.loads(rmsproof("vectors", "export", "--inputs-only", *SELECTION).out)


def answered(exported):
    answers = list(map(server.answer_to, exported["requests"]))
    return deepcopy({"version": 1, "inputs": exported["inputs"], "answers": answers})


@pytest.fixture
def results(exported):
    return answered(exported)


@pytest.fixture
def saved(tmp_path):
    def save(results):
        (tmp_path / "results.json").write_text(server.line(results))
        return "--results", tmp_path / "results.json"

    return save


def failures(report):
    return {r["case"]: r["cause"] for r in report["results"] if r["status"] == "fail"}


def test_the_export_holds_no_answers_and_both_files_fit_its_schemas(exported, results):
    fields = {name for request in exported["requests"] for name in request["tensors"][0]}
    assert fields == {"x", "grads", "lr", "rho", "eps", "accumulator"}
    jsonschema.validate(exported | {"requests": exported["requests"][:9]}, exported["schema"])
    jsonschema.validate(results | {"answers": results["answers"][:9]}, exported["results_schema"])


def test_right_answers_pass_in_any_order(results, saved):
    results["answers"].reverse()
    status, report = verdict(*saved(results))
    assert (status, failures(report)) == (0, {})
    ran = {r["case"] for r in report["results"] if r["status"] != "unsupported"}
    assert ran == {answer["id"] for answer in results["answers"]}


def test_wrong_answers_get_the_verdict_of_the_live_process(exported, saved, monkeypatch):
    monkeypatch.setattr(server, "divisor", lambda r, eps: (r + eps) ** 0.5)
    words = saved(answered(exported))
    status, report = verdict(*words)
    _, live = verdict("--exec", command(greeting=INSIDE), *SELECTION)
    assert status == 1
    stored = {
        k: v for k, v in failures(live).items() if k.split("/")[2] not in ("lengths", "crossed")
    }
    assert failures(report) == stored
    assert [finding["id"] for finding in report["findings"]] == ["eps-inside-root"]


def test_a_missing_answer_and_an_error_are_failures(results, saved):
    missing, failed = results["answers"].pop(0), results["answers"][0]
    failed["error"] = "bus fault"
    status, report = verdict(*saved(results))
    assert (status, failures(report)) == (
        1,
        {missing["id"]: "missing-answer", failed["id"]: "exception"},
    )


def test_no_answers_at_all_is_no_pass(results, saved):
    assert verdict(*saved(results | {"answers": []}))[0] == 1


def test_a_format_that_was_not_exported_cannot_be_checked(results, saved):
    assert rmsproof("check", *saved(results), "--dtype", "float32").status == 2


def test_a_file_as_people_save_it_gives_the_same_verdict(results, tmp_path):
    first = results["answers"][0]
    first["ID"] = first.pop("id").upper()
    first["tensors"][0]["x"] = [[v.hex() for v in row] for row in first["tensors"][0]["x"]]
    path = tmp_path / "results.json"
    path.write_text(json.dumps(results, indent=1), "utf-8-sig", newline="\r\n")
    assert verdict("--results", path)[0] == 0


@pytest.mark.parametrize(
    ("edit", "says"),
    [
        (lambda r: r["answers"].append(r["answers"][0]), "is answered 2 times"),
        (lambda r: r["answers"][0].update(id=r["answers"][0]["id"] + "x"), "did you mean"),
        (lambda r: r["inputs"].update({"rmsprop/float64": "0" * 12}), "these answer other inputs"),
        (lambda r: r["inputs"].update({"rmsprop/float8": ""}), "unknown set of inputs"),
        (lambda r: r["inputs"].clear(), "copy it from the export"),
        (lambda r: r.update(version=2), "version"),
        (lambda r: r.update(anwsers=r.pop("answers")), "did you mean 'answers'"),
    ],
)
def test_a_file_that_does_not_fit_the_export_is_refused(results, saved, edit, says):
    del results["answers"][3:]
    edit(results)
    status, out, err = rmsproof("check", *saved(results))
    assert (status, out) == (2, "")
    assert says in err
