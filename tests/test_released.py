"""Each file in released/ is as the first release wrote it, and must open and give its verdict.

Never write those files again: users hold others like them.
"""

import json
import lzma
import shlex
import shutil
import sys
from pathlib import Path

import jsonschema
import pytest
from msgspec.structs import replace

from command_line import rmsproof
from processes import verdict
from rmsproof.io.files import read_json
from rmsproof.render.document import schema
from rmsproof.vectors import store
from rmsproof.vectors.export import Export, InputsExport
from sample_targets import RIGHT

RELEASED = Path(__file__).parent / "released"
LEGACY = ("legacy.py", "--dtype", "float32")
AUDIT = ("audit", "trace.npz", "--lr", "0.01", "--rho", "0.9", "--eps", "1e-3")


@pytest.fixture(autouse=True)
def among_the_files(tmp_path, monkeypatch):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    Path("right.py").write_text(RIGHT)
    Path("results.json").write_bytes(lzma.decompress(Path("results.json.xz").read_bytes()))


def stored(name):
    return json.loads(Path(name).read_text("utf-8"))


def findings(report):
    return [finding["id"] for finding in report["findings"]]


@pytest.fixture
def more_vectors(monkeypatch):
    """The golden sets as a later version might have them, with new cases among the old."""
    load = store.load

    def grown(*where):
        file = load(*where)
        named = {v.id.split("/", 2)[2]: v for v in file.vectors}
        copies = {"epsilon/new": "empty/", "rho/new": "mixed/", "new/one": "mixed/"}
        new = [
            replace(next(v for n, v in named.items() if n.startswith(source)), id=prefix + name)
            for prefix in [f"{file.algorithm}/{file.dtype}/"]
            for name, source in copies.items()
        ]
        return replace(file, vectors=[*file.vectors[:5], *new, *file.vectors[5:]])

    monkeypatch.setattr(store, "load", grown)


@pytest.mark.parametrize("words", [("--vectors", "vectors"), ("--replay", "cases.json")])
def test_vectors_and_saved_cases(words):
    assert verdict("right.py", *words)[0] == 0
    status, report = verdict("legacy.py", *words)
    failed = {r["case"] for r in report["results"] if r["status"] == "fail"}
    assert status == 1
    assert stored("cases.json")["cases"][0]["id"] in failed


def test_exports():
    vectors = store.load("rmsprop", "float32", Path("vectors"))
    assert read_json(Path("export.json"), Export).sets == [vectors]
    asked = read_json(Path("inputs.json"), InputsExport)
    # η·g/(√((1−ρ)·g²) + ε) for η = 1, g = 1/16, ρ = 1/2 and ε = 10⁻⁸
    answers = [{"id": asked.requests[0].id, "tensors": [{"x": [[0], [-1.4142132]]}]}]
    Path("r.json").write_text(
        json.dumps({"version": 1, "inputs": asked.inputs, "answers": answers})
    )
    assert verdict("--results", "r.json", "--vectors", "vectors")[0] == 0


def test_results():
    status, report = verdict("--results", "results.json")
    passed = {r["case"] for r in report["results"] if r["status"] == "pass"}
    assert (status, len(passed)) == (0, 61)


def test_results_once_there_are_more_vectors(more_vectors):
    status, report = verdict("--results", "results.json")
    assert status == 0
    assert any("3 cases" in line and "newer than" in line for line in report["skipped"])
    results = stored("results.json")
    results["answers"][0]["tensors"][0]["x"][-1][0] += 1
    Path("results.json").write_text(json.dumps(results))
    assert verdict("--results", "results.json")[0] == 1
    del results["answers"][0]
    Path("results.json").write_text(json.dumps(results))
    assert rmsproof("check", "--results", "results.json").status == 2


def test_a_problem_and_its_trajectory():
    outcome = rmsproof("run", "problem.json", "--analytic", "--digits", "10", "--json", "-")
    assert json.loads(outcome.out).items() >= stored("trajectory.json").items()


@pytest.mark.parametrize("dialect", ["dialect.json", "dialect.toml"])
def test_dialects(dialect):
    assert verdict(*LEGACY, "--dialect", dialect)[0] == 0
    status, report = verdict("right.py", "--dtype", "float32", "--dialect", dialect)
    assert (status, findings(report)) == (1, ["eps-outside-root"])


def test_a_baseline():
    assert verdict(*LEGACY, "--baseline", "baseline.json")[0] == 0
    assert verdict("right.py", "--dtype", "float32", "--baseline", "baseline.json")[0] == 1


def test_a_baseline_once_there_are_more_vectors(more_vectors):
    status, report = verdict(*LEGACY, "--baseline", "baseline.json")
    known = {r["case"] for r in report["results"] if r["known"]}
    assert (status, report["drift"]) == (0, [])
    assert known >= {"rmsprop/float32/rho/new", "rmsprop/float32/new/one"}


def test_the_report_of_a_check():
    old, (status, new) = stored("check-report.json"), verdict(*LEGACY, "--case", "epsilon")
    jsonschema.validate(old, schema())
    assert old.keys() <= new.keys()
    assert (
        (old["exit_status"], findings(old)) == (status, findings(new)) == (1, ["eps-inside-root"])
    )


def test_a_trace_and_the_report_of_its_audit():
    old, new = stored("audit-report.json"), json.loads(rmsproof(*AUDIT, "--json", "-").out)
    assert old.keys() <= new.keys()
    for report in (old, new):
        assert (report["exit_status"], report["updates"]) == (1, 120)
        assert findings(report) == ["eps-inside-root"]
    assert rmsproof(*AUDIT, "--dialect", "dialect.toml").status == 0


def test_a_program_that_can_refuse_only_with_an_error():
    status, report = verdict("--exec", shlex.join([sys.executable, "program.py"]))
    assert status == 0
    assert any("only a start of 0 is supported" in line for line in report["skipped"])
