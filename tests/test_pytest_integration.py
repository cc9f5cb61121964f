"""`conformance_tests`, in a user's own pytest run."""

import subprocess
import sys
from importlib.metadata import distribution
from xml.etree import ElementTree

import pytest

from command_line import rmsproof
from sample_targets import RIGHT, WRONG

EPSILON, VERDICT = "test_it[rmsprop-float32-epsilon]", "test_it[verdict]"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Gives the exit status, and each test's outcome and message."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def call(source, arguments, *options):
        (tmp_path / "optim.py").write_text(source)
        (tmp_path / "test_optim.py").write_text(
            "from rmsproof.testing import conformance_tests\n"
            "from optim import rmsprop\n"
            f"test_it = conformance_tests({arguments})\n"
        )
        done = subprocess.run([sys.executable, "-m", "pytest", "--junitxml=j.xml", *options])
        tests = ElementTree.parse(tmp_path / "j.xml").iter("testcase")
        return done.returncode, {
            test.get("name"): next(
                ((e.tag, e.text or e.get("message")) for e in test), ("passed", "")
            )
            for test in tests
        }

    return call


def test_a_right_optimizer_is_green_under_xdist(run):
    status, tests = run(RIGHT, "rmsprop", "-p", "xdist", "-n", "2")
    assert status == 0
    assert {tests[name][0] for name in (EPSILON, EPSILON.replace("32", "64"), VERDICT)} == {
        "passed"
    }
    assert tests["test_it[rmsprop-float32-momentum]"][0] == "skipped"


def test_one_selected_family_carries_the_whole_diagnosis(run):
    status, tests = run(WRONG, "rmsprop", "-k", "float32 and epsilon")
    assert (status, list(tests)) == (1, [EPSILON])
    assert tests[EPSILON][1].startswith("eps-inside-root")
    assert "rmsproof check optim.py:rmsprop --case rmsprop/float32/epsilon/" in tests[EPSILON][1]


def test_a_run_that_judged_nothing_is_not_green(run):
    status, tests = run(
        "def rmsprop(x, g, state, lr, rho, eps): raise NotImplementedError", "rmsprop"
    )
    assert status == 1
    assert "nothing was judged" in tests[VERDICT][1]


def test_a_selection_of_only_unsupported_families_is_not_green(run):
    status, tests = run(RIGHT, "rmsprop", "-k", "float32 and momentum")
    assert status == 1
    assert "nothing was judged" in tests["test_it[rmsprop-float32-momentum]"][1]


def test_a_named_target_cannot_end_the_run(run):
    source = "import os\n" + RIGHT.replace(
        "    return", "    len(x) == 17 and os._exit(0)\n    return"
    )
    status, tests = run(source, "'optim.py', dtype='float32'", "-k", "lengths")
    assert status == 1
    assert "crash" in tests["test_it[rmsprop-float32-lengths]"][1]


def test_the_projects_baseline_is_honoured(run, tmp_path):
    (tmp_path / "optim.py").write_text(WRONG)
    (tmp_path / "pyproject.toml").write_text(
        '[tool.rmsproof]\ntarget = "optim.py"\ndtype = "float32"\nbaseline = "known.json"\n'
    )
    assert rmsproof("check", "--update-baseline").status == 0
    status, tests = run(WRONG, "")
    assert (status, tests[EPSILON][0]) == (0, "skipped")
    status, tests = run(RIGHT, "")
    assert status == 1
    assert "unexpected pass" in tests[VERDICT][1]


def test_no_plugin_is_registered_for_other_projects():
    assert distribution("rmsproof").entry_points.groups == {"console_scripts"}


@pytest.mark.parametrize("body", ["typo", "raise NotImplementedError"])
def test_an_algorithm_that_answers_nothing_is_not_green(run, body):
    status, tests = run(f"{RIGHT}\ndef adagrad(x, g, state, lr, eps): {body}", "'optim.py'")
    assert (status, tests[VERDICT][0]) == (1, "failure")
    assert "adagrad" in tests[VERDICT][1]
