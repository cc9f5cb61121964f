"""No command replaces a file that matters, and none blames the implementation for its own trouble."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from command_line import rmsproof
from processes import ROOT, ended, eventually
from rmsproof.conform.request import project_request
from rmsproof.errors import UsageError
from rmsproof.vectors import store
from sample_targets import RIGHT

FEW = "--dtype float32 --case epsilon"
CASE = {"id": "rmsprop/float32/own/one", "tier": "required", "hunts": "ε.", "rounds": 1}
CASE |= {"lr": [0.5], "rho": 0.5, "eps": 0.25, "x": [0], "grads": [[2]]}
PROGRAM = [sys.executable, "-m", "rmsproof"]


def save_cases(*changes):
    Path("cases.json").write_text(json.dumps({"version": 1, "cases": [CASE | c for c in changes]}))


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("package", "trace/layer", "own", "golden"):
        Path(folder).mkdir(parents=True)
    for name in ("m.py", "package/optim.py", "package/helper.py"):
        Path(name).write_text(RIGHT)
    for name in ("serve.rb", "package/my server", "results.json", "known.json", "kernel.c"):
        Path(name).write_text("theirs")
    Path("pyproject.toml").write_text('[project]\nname = "theirs"\n')
    Path("d.toml").write_text('version = 1\nname = "d"\nrmsprop.start = 0\n')
    shutil.copy(ROOT / "examples/worked-example.json", "problem.json")
    for folder in (
        "own",
        "golden",
    ):  # a copy stands in for the golden set, which is not put at risk
        shutil.copy(store.GOLDEN / "rmsprop-float16.json", folder)
    monkeypatch.setattr(store, "GOLDEN", tmp_path / "golden")
    np.savez("t.npz", x=np.zeros((2, 1)), grads=np.zeros((1, 1)))
    np.save("trace/layer/x.npy", np.zeros((2, 1)))
    save_cases({})
    Path("link.json").symlink_to("package/helper.py")
    Path("link.svg").symlink_to("problem.json")
    Path("there").symlink_to("golden")
    Path("hard.json").hardlink_to("t.npz")
    Path("hard.toml").hardlink_to("pyproject.toml")


@pytest.fixture
def golden(monkeypatch):
    monkeypatch.setattr(store, "GOLDEN", ROOT / "vectors")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("audit t.npz --json t.npz", "the trace"),
        ("audit t.npz --json hard.json", "the trace"),
        ("audit t.npz --json absent/../t.npz", "the trace"),
        ("audit trace --json trace/layer/x.npy", "the trace"),
        ("audit t.npz --dialect d.toml --json d.toml", "dialect"),
        ("identify m.py --save m.py", "target"),
        ("identify m.py:rmsprop --json ./m.py", "target"),
        ("identify m.py --save a.json --json a.json", "--json and --save"),
        ("identify m.py --save package/pyproject.toml", "pyproject.toml"),
        ("fuzz package.optim:rmsprop --save package/optim.py", "target"),
        ("fuzz m.py --json package/helper.py", "would replace code"),
        ("check m.py --json link.json", "would replace code"),
        ("check m.py --html kernel.c", "would replace code"),
        ("check m.py --set table=known.json --json known.json", "--set"),
        ("check --exec ruby~--load=serve.rb --junit serve.rb", "--exec"),
        ("check --exec cd~package&&'./my~server' --json package/my~server", "--exec"),
        ("check --results results.json --json results.json", "results"),
        ("check m.py --replay cases.json --markdown cases.json", "--replay"),
        ("check m.py --replay cases.json --baseline cases.json --update-baseline", "--replay"),
        ("check m.py --baseline known.json --json known.json", "baseline"),
        ("check m.py --baseline new.json --update-baseline --json new.json", "--baseline"),
        ("check m.py --vectors own --json own/adagrad-float32.json", "the vectors"),
        ("check m.py --json there/rmsprop-float16.json", "the golden vectors"),
        ("check m.py --no-project --json pyproject.toml", "pyproject.toml"),
        ("check m.py --json - --html /dev/stdout", "--html and --json"),
        ("check m.py --json trace", "is a folder"),
        ("port torch keras --json hard.toml", "pyproject.toml"),
        ("run problem.json --json problem.json", "the problem"),
        ("run problem.json --plot link.svg", "the problem"),
        ("run problem.json --plot a.svg --json a.svg", "--json and --plot"),
        ("vectors list own --json own/rmsprop-float16.json", "the vectors"),
        ("vectors verify --json golden/rmsprop-float16.json", "the golden vectors"),
        ("vectors export --vectors own --out own/rmsprop-float16.json", "the vectors"),
        ("vectors export --dialect d.toml --out d.toml", "dialect"),
        ("vectors build --seed 1 --out there", "a folder of its own"),
        ("vectors build --cases cases.json --out absent/../golden", "a folder of its own"),
        ("vectors build --cases cases.json --out cases.json", "needs a folder"),
    ],
)
def test_an_output_may_not_replace_what_matters(call, message):
    before = contents()
    outcome = rmsproof(*(word.replace("~", " ") for word in call.split()))
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
    assert contents() == before


def test_an_earlier_report_is_replaced(golden):
    for _ in range(2):
        assert rmsproof("check", "m.py", *FEW.split(), "--json", "package/r.json").status == 0
        assert json.loads(Path("package/r.json").read_text())["passed"]


def build(*words):
    return rmsproof("vectors", "build", "--cases", "cases.json", "--out", "own", *words)


def test_a_build_leaves_alone_what_is_not_ours():
    Path("own/schema.json").write_text(theirs := '{"title": "Theirs"}')
    for _ in range(2):  # our own file is replaced
        outcome = build()
        assert (outcome.status, "left alone" in outcome.out) == (0, True)
    assert Path("own/schema.json").read_text() == theirs
    Path("own/rmsprop-float32.json").write_text('{"loss": [1, 2]}')
    before, outcome = contents(), build()
    assert (outcome.status, "is not a file of vectors" in outcome.err) == (2, True)
    assert contents() == before


def test_a_build_names_what_it_demotes_or_leaves_out():
    overflowing = {"id": "rmsprop/float16/own/huge", "grads": [[60000]]}
    save_cases({}, overflowing, {"id": "rmsprop/float64/own/one"})
    outcome = build("--dtype", "float16", "--dtype", "float32")
    _, left_out, demoted = outcome.out.splitlines()
    assert "left out 1 of the 3 cases" in left_out
    assert demoted.startswith("rmsprop/float16/own/huge: written as a hazard")
    assert json.loads(Path("own/schema.json").read_text())["$ref"] == "#/$defs/VectorFile"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("build --cases cases.json --out new --dtype float32 --dtype float64", "no float64"),
        ("build --cases cases.json --out new --seed 3", "--seed"),
        ("verify own --algorithm rmsprop --algorithm adagrad", "no adagrad"),
        ("list own --dtype float32", "no float32"),
    ],
)
def test_no_filter_is_dropped(call, message):
    outcome = rmsproof("vectors", *call.split())
    assert (outcome.status, message in outcome.err, Path("new").exists()) == (2, True, False)


def test_no_case_is_dropped_for_the_spelling_of_its_id():
    save_cases({}, {"id": "RMSProp/float32/own/two"})
    outcome = build()
    assert (outcome.status, "must begin with rmsprop/float32/" in outcome.err) == (2, True)


@pytest.mark.parametrize("table", ["tool.RMSproof", "Tool.rmsproof", "tool.rms-proof"])
def test_the_tables_name_is_forgiven_as_its_keys_are(table):
    Path("pyproject.toml").write_text(f"[tool.ruff]\nstrict = false\n[{table}]\nstrict = true\n")
    assert project_request() == {"strict": True}


@pytest.mark.parametrize(
    "table",
    [
        "tool.rmsprof",
        "tool.rmsprop",
        "tools.rmsproof",
        "rmsproof",
        "tool.rmsproof]\n[tool.RMSproof",
    ],
)
def test_a_misspelt_table_is_an_error(table):
    Path("pyproject.toml").write_text(f"[{table}]\nstrict = true\n")
    with pytest.raises(UsageError, match=r"\[tool\.rmsproof\]"):
        project_request()


def test_another_tools_table_is_not_ours():
    Path("pyproject.toml").write_text(
        '[tool.rmsprop]\nrho = 0.9\n[dependency-groups]\nrmsproof = ["rmsproof"]\n'
    )
    assert project_request() == {}


# ---- Streams


def shell(line, **variables):
    program = f"{sys.executable} -m rmsproof"
    environment = os.environ | {"PYTHONUNBUFFERED": ""} | variables
    return subprocess.run(
        line.replace("rmsproof", program),
        shell=True,
        env=environment,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/stderr", "/dev/fd/3"])
def test_a_redirected_stream_is_written_to(name):
    shell(f"(echo before; rmsproof port torch keras --json {name}; echo after) >log 2>&1 3>&1")
    log = Path("log").read_text()
    assert log.startswith("before\n" + rmsproof("port", "torch", "keras").out + "{")
    assert log.endswith("}\nafter\n")


def test_a_job_summary_is_added_to(golden, monkeypatch):
    Path("summary").write_text("An earlier step\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(Path("summary").resolve()))
    assert rmsproof("check", "m.py", *FEW.split(), "--markdown", "summary").status == 0
    earlier, _, added = Path("summary").read_text().partition("\n")
    assert (earlier, "PASS" in added) == ("An earlier step", True)


@pytest.mark.parametrize("call", ["--help", "vectors export", f"check m.py {FEW} --json r.json"])
def test_a_closed_pipe_is_no_verdict(call):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*PROGRAM, *call.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.returncode == 2
    assert done.stderr == b"error: the pipe was closed before all the output was written\n"
    assert Path("r.json").exists() == ("r.json" in call)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (">/dev/full", "error: No space left on device\n"),
        ("--json - >/dev/full", "error: No space left on device\n"),
        ("--json /dev/full", "error: cannot write /dev/full: No space left on device\n"),
        (">/dev/full 2>/dev/full", ""),
        (">&-", "error: standard output is closed\n"),
    ],
)
def test_a_full_disk_is_no_verdict(ending, message):
    done = shell(f"rmsproof port torch keras {ending}")
    assert (done.returncode, done.stderr) == (2, message)


# ---- Our own trouble


def workers(process):
    return [p for p in psutil.Process(process.pid).children() if "spawn_main" in str(p.cmdline())]


@pytest.mark.parametrize("call", ["build --out new", "verify", "export --dialect keras --out new"])
def test_a_killed_worker_ends_the_command(call):
    words = [*PROGRAM, "vectors", *call.split(), "--dtype", "float64", "--algorithm", "rmsprop"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        eventually(lambda: workers(process))
        workers(process)[0].kill()
        _, error = process.communicate(timeout=120)
    assert (process.returncode, Path("new").exists()) == (2, False)
    assert "a worker process was killed" in error
    assert "Traceback" not in error


def test_no_worker_outlives_a_killed_command():
    with subprocess.Popen([*PROGRAM, "vectors", "verify"], stderr=subprocess.DEVNULL) as process:
        eventually(lambda: any(p.cpu_times().user > 1 for p in workers(process)))
        left = workers(process)
        process.kill()
    eventually(lambda: all(ended(p.pid) for p in left))


@pytest.mark.parametrize("kind", [ZeroDivisionError, EOFError])
def test_a_fault_of_ours_is_no_verdict(monkeypatch, kind):
    def faulty(*arguments):
        raise kind("\x1b[2Jgone")

    monkeypatch.setattr("rmsproof.port.port", faulty)
    outcome = rmsproof("port", "torch", "keras")
    assert (outcome.status, "a fault in rmsproof itself" in outcome.err) == (2, True)
    assert rf"{kind.__name__}: \x1b[2Jgone" in outcome.err
    assert "Traceback" not in outcome.err


def test_a_broken_installation_is_no_verdict():
    Path("numpy.py").write_text("raise ImportError('built for another Python')")
    done = shell("rmsproof check m.py")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "installation is broken" in done.stderr


@pytest.mark.parametrize("call", ["check m.py", "fuzz m.py", "identify --exec ./program"])
def test_windows_is_told_what_works_there(monkeypatch, call):
    monkeypatch.setattr("sys.platform", "win32")
    outcome = rmsproof(*call.split())
    assert (outcome.status, "needs Linux, macOS or WSL" in outcome.err) == (2, True)


@pytest.mark.parametrize("words", [["run"], ["run", "problem.json"]], ids=["ours", "the parser's"])
def test_an_error_is_inert(words):
    outcome = rmsproof(*words, "\x1b]0;title\x07\r\nPASS")
    assert (outcome.status, "title" in outcome.err) == (2, True)
    assert all(line.isprintable() for line in outcome.err.split("\n"))
    assert "\nPASS" not in outcome.err
