"""Every theorem is proved twice, and wrong edits to the rules or the band break named ones."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import sympy
from msgspec.structs import replace

import rmsproof_spec
from command_line import rmsproof
from rmsproof_spec import proofs
from rmsproof_spec.band import rounding
from rmsproof_spec.band.intervals import Interval
from rmsproof_spec.deviations import Formula
from rmsproof_spec.dialects import Declared
from rmsproof_spec.proofs import smt, theorems
from rmsproof_spec.proofs.checking import proved
from rmsproof_spec.proofs.printing import text
from rmsproof_spec.proofs.terms import Equal, parts
from rmsproof_spec.rules import RULES


def test_every_theorem_has_two_checkers(tmp_path):
    outcome = rmsproof("prove", "--z3", "--json", tmp_path / "proofs.json")
    report = json.loads((tmp_path / "proofs.json").read_text("utf-8"))
    assert [t["id"] for t in report["theorems"] if t["checkers"] != ["kernel", "z3"]] == []
    assert (outcome.status, report["version"], report["passed"]) == (0, 1, True)
    count = len(report["theorems"])
    assert f"{count} of {count} theorems proved" in outcome.out
    assert f"{count} with two checkers, 0 with one" in outcome.out


def test_no_theorem_reads_as_trivial():
    for theorem in theorems().values():
        for claim in parts(*theorem.statement):
            assert claim is not sympy.true, theorem.id
            if isinstance(claim, Equal | sympy.Rel):
                assert text(claim.args[0]) != text(claim.args[1]), theorem.id


@pytest.mark.parametrize(
    ("stop", "status", "says"),
    [
        (lambda run: psutil.Process(run.pid).children()[-1].kill(), 2, "error: .* died, .*\n"),
        (lambda run: os.killpg(run.pid, signal.SIGINT), 130, r"\s*"),
        (lambda run: run.kill(), -signal.SIGKILL, ""),
    ],
    ids=["worker-killed", "ctrl-c", "command-killed"],
)
def test_a_stopped_run_ends_cleanly_with_all_its_workers(stop, status, says):
    command = [sys.executable, "-m", "rmsproof", "prove"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    run = subprocess.Popen(command, text=True, start_new_session=True, **pipes)
    run.stdout.readline()
    stop(run)
    out, err = run.communicate()  # returns only when no worker holds the pipes
    assert (run.returncode, "theorems proved" in out) == (status, False)
    assert re.fullmatch(says, err)


def test_one_proof_is_printed_in_steps():
    outcome = rmsproof("prove", "rmsprop-nonnegative", "--no-z3")
    assert outcome.status == 0
    for line in (
        "ρ < 1",
        "By induction on t.",
        "By definition, r_0 = 0.",
        "Hence r_0 ≥ 0.",
        "Step, for t ≥ 1, given r_{t−1} ≥ 0:",
        "By definition, r_t = ρ·r_{t−1} + g_t²·(1 − ρ).",
        "checked by kernel.",
        "False twin, rejected: r_t > 0",
    ):
        assert line in outcome.out


def test_json_on_standard_output_is_alone_there():
    (record,) = json.loads(rmsproof("prove", "adagrad-defined", "--json", "-").out)["theorems"]
    assert record["uses"] == ["adagrad-nonnegative"]
    assert record["statement"][-1] == "D_t ≥ ε"


def test_an_unknown_id_is_a_usage_error():
    outcome = rmsproof("prove", "rmsprop-weight")
    assert outcome.status == 2
    assert "did you mean 'rmsprop-weights'" in outcome.err


def test_unknown_from_z3_is_a_failure(monkeypatch):
    monkeypatch.setattr(smt, "decide", lambda obligation: "unknown")
    outcome = rmsproof("prove", "eps-large")
    assert outcome.status == 1
    assert "FAILED: z3 answers unknown" in outcome.out


def test_without_z3_there_is_one_checker_unless_it_is_demanded(monkeypatch):
    monkeypatch.setitem(sys.modules, "z3", None)
    assert "checked by kernel." in rmsproof("prove", "eps-large").out
    outcome = rmsproof("prove", "--z3")
    assert (outcome.status, '".[z3]"' in outcome.err) == (2, True)


LIST_BROKEN = """
import sys
from rmsproof_spec.proofs import theorems
from rmsproof_spec.proofs.checking import proved
book = theorems()
print(*(name for name in sys.argv[1:] if proved(book[name]).failure))
"""


@pytest.mark.parametrize(
    ("old", "new", "broken", "standing"),
    [
        (
            'a.add(a.sqrt(r), at.s["eps"])',
            'a.sqrt(a.add(r, at.s["eps"]))',
            "rmsprop-rule adagrad-defined eps-difference rmsprop-scale-free rmsprop-not-eps-inside",
            "rmsprop-weights adagrad-sum",
        ),
        (
            'rho * at.before["accumulator"], (1 - rho) * a.square(g)',
            '(1 - rho) * at.before["accumulator"], rho * a.square(g)',
            "rmsprop-rule rmsprop-weights rmsprop-zero-gradient rmsprop-step-bound worked-table",
            "rmsprop-nonnegative adagrad-rule",
        ),
        (
            "else a.number(0)",
            "else a.number(1)",
            "rmsprop-rule rmsprop-weights adagrad-sum adagrad-constant adagrad-step-bound-attained",
            "rmsprop-nonnegative adagrad-multiplier-falls",
        ),
        (
            "else a.quotient(at.lr, at.g, divisor)",
            "else a.quotient(at.lr, -at.g, divisor)",
            "rmsprop-rule rmsprop-descends adagrad-descends worked-adagrad",
            "adagrad-sum rmsprop-odd",
        ),
    ],
    ids=["eps-inside", "rho-swapped", "start-of-one", "sign"],
)
def test_editing_the_source_of_the_rules_breaks_named_theorems(
    tmp_path, old, new, broken, standing
):
    copy = shutil.copytree(Path(rmsproof_spec.__file__).parent, tmp_path / "rmsproof_spec")
    (file,) = (path for path in copy.glob("rules/*.py") if old in path.read_text("utf-8"))
    file.write_text(file.read_text("utf-8").replace(old, new), "utf-8")
    command = [sys.executable, "-c", LIST_BROKEN, *broken.split(), *standing.split()]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert subprocess.check_output(command, env=environment, text=True).split() == broken.split()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (Declared("initial-accumulator-first-gradient"), "reads the number of the round"),
        (Declared("schedule-late"), "rearranges the learning rates"),
        (Declared("step-clipped", 1e6), "no certificate"),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_rule_that_differs_only_sometimes_is_not_proved(change, reason):
    book = theorems(
        RULES | {"rmsprop": Formula(RULES["rmsprop"]).having(change.name, change.value).rule}
    )
    assert reason in proved(book["rmsprop-rule"]).failure


def test_a_rule_that_branches_on_values_fails_without_a_traceback(monkeypatch):
    branching = replace(
        RULES["adagrad"], edits={"numerator": (lambda old, a, at, g: g if g < 1e9 else -g,)}
    )
    book = theorems(RULES | {"adagrad": branching})
    monkeypatch.setattr(proofs, "theorems", lambda: book)
    outcome = rmsproof("prove", "adagrad-rule")
    assert (outcome.status, "does not run on symbols" in outcome.out) == (1, True)
    assert rmsproof("prove", "chapter-runs").status == 1


@pytest.mark.parametrize(
    ("owner", "name", "narrower", "broken"),
    [
        (rounding, "SUM_ROUNDINGS", 4, "band-sum-n"),
        (rounding, "SUM_FLUSHES", 2, "band-sum-n"),
        (rounding, "APPROXIMATE_ROUNDINGS", 4, "band-root-n"),
        (Interval, "magnitude", property(lambda self: self.hi), "interval-size-s"),
    ],
    ids=["roundings", "flushes", "root", "magnitude"],
)
def test_narrowing_the_band_breaks_named_theorems(monkeypatch, owner, name, narrower, broken):
    monkeypatch.setattr(owner, name, narrower)
    assert proved(theorems()[broken]).failure
