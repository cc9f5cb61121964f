"""`rmsproof check` as a gate: its reports, baseline and settings, on a user's own files."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from command_line import rmsproof
from rmsproof.conform.request import completed, project_request
from rmsproof.errors import UsageError
from rmsproof.render.document import schema
from sample_targets import RIGHT, WRONG

FEW = ("--dtype", "float32", "--case", "epsilon")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("right.py").write_text(RIGHT)
    Path("my wrong.py").write_text(WRONG)


def configure(text):
    Path("pyproject.toml").write_text(f"[tool.other]\nkey = 1\n[tool.rmsproof]\n{text}")


def printed_command(outcome, after):
    (line,) = (line for line in outcome.out.splitlines() if line.strip().startswith(after))
    return shlex.split(line.partition(after)[2])[1:]


def test_every_report_names_the_fault_and_standard_output_is_only_json():
    Path("my wrong.py").write_text(WRONG + "print('PASS')\n")
    files = ("--junit", "out/r.xml", "--markdown", "out/r.md", "--html", "out/r.html")
    outcome = rmsproof("check", "my wrong.py", "--dtype", "float32", "--json", "-", *files)
    saved = json.loads(outcome.out)
    jsonschema.validate(saved, schema())
    assert (outcome.status, saved["passed"]) == (1, False)
    assert [finding["id"] for finding in saved["findings"]] == ["eps-inside-root"]
    assert all("eps-inside-root" in Path(file).read_text("utf-8") for file in files[1::2])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--json", "-", "--html", "-"), "--html and --json both name -"),
        (("--markdown", "./right.py"), "--markdown and target both name right.py"),
        (("--baseline", "b.json", "--json", "b.json"), "--json and baseline both name"),
        (("--baseline", "b.json"), "write it with --update-baseline"),
        (("--update-baseline",), "needs --baseline"),
    ],
)
def test_a_wrong_call_writes_nothing(words, message):
    outcome = rmsproof("check", "right.py", *words)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
    assert {path.name: path.read_text() for path in Path().iterdir()} == {
        "right.py": RIGHT,
        "my wrong.py": WRONG,
    }


def test_the_life_of_a_baseline():
    call = ("check", "my wrong.py", *FEW, "--baseline", "known.json")
    assert rmsproof(*call, "--update-baseline").status == 0
    assert rmsproof(*call).status == 0
    Path("my wrong.py").write_text(RIGHT)
    fixed = rmsproof(*call)
    assert (fixed.status, "unexpected pass" in fixed.out) == (1, True)
    assert rmsproof(*printed_command(fixed, "To accept this run:")).status == 0
    assert json.loads(Path("known.json").read_text())["known"] == []
    assert rmsproof(*call).status == 0


def test_the_rerun_command_runs_one_case_whatever_the_project_says():
    configure('target = "my wrong.py"\ndtype = "float64"\ndialect = "optax"')
    outcome = rmsproof("check", *FEW, "--dialect", "reference")
    again = json.loads(rmsproof(*printed_command(outcome, "rerun"), "--json", "-").out)
    assert [(r["dtype"], r["status"]) for r in again["results"]] == [("float32", "fail")]


def test_settings_apply_from_a_folder_below(monkeypatch):
    configure('Target = "my wrong.py"\ndtype = ["Float32"]\ndialect = "optax"\njson = "r.json"')
    Path("below").mkdir()
    monkeypatch.chdir("below")
    assert rmsproof("check", "--case", "epsilon").status == 0
    assert {r["dtype"] for r in json.loads(Path("../r.json").read_text())["results"]} == {"float32"}
    assert rmsproof("check", "--no-project").status == 2


def test_the_caller_wins_and_another_target_gets_only_the_general_settings():
    configure('target = "a.py"\nstrict = true\nbaseline = "b.json"\nset = {k = 1e-3, n = 2}')
    project = project_request()
    same = completed({"target": "./a.py", "strict": False, "set": {"n": 3}}, project)
    assert same == {
        "target": "./a.py",
        "strict": False,
        "baseline": "b.json",
        "set": {"k": 0.001, "n": 3},
    }
    assert completed({"exec": "./b"}, project) == {"exec": "./b", "strict": True}


def test_a_misspelt_setting_is_an_error_with_a_suggestion():
    configure('dtypes = ["float32"]')
    with pytest.raises(
        UsageError, match=r"tool\.rmsproof: unknown key 'dtypes'; did you mean 'dtype'"
    ):
        project_request()


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_the_verdict_reaches_a_terminal_without_greek(encoding, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", encoding)
    words = [sys.executable, "-m", "rmsproof", "check", "my wrong.py", *FEW]
    done = subprocess.run(words, capture_output=True, encoding=encoding)
    assert (done.returncode, done.stderr) == (1, "")
    assert "eps is inside the root" in done.stdout
