"""The Coq proofs hold for today's code, and for no wrong edit of it. They assume nothing more."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SPEC = Path(__file__).parents[2] / "spec"


def check(folder, old=None, new=None):
    """Check a copy of the specification, in which `old` occurs once and has become `new`."""
    copy = shutil.copytree(SPEC, folder / "spec", ignore=shutil.ignore_patterns("__pycache__"))
    if old:
        sources = (*copy.glob("coq/*.v"), *copy.glob("rmsproof_spec/[abfr]*.py"))
        sources += (*copy.glob("rmsproof_spec/rules/*.py"), *copy.glob("rmsproof_spec/band/*.py"))
        (file,) = (path for path in sources if old in path.read_text("utf-8"))
        file.write_text(file.read_text("utf-8").replace(old, new), "utf-8")
    command = [sys.executable, copy / "coq" / "check.py", folder / "build"]
    environment = os.environ | {"PYTHONPATH": str(copy)}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_the_proofs_hold(tmp_path):
    run = check(tmp_path)
    assert run.returncode == 0, run.stderr
    assert "no axiom beyond" in run.stdout


ROOT, STEP = 'a.add(a.sqrt(r), at.s["eps"])', "a.quotient(at.lr, at.g, divisor)"
EDITS = {
    "eps-inside": (ROOT, 'a.sqrt(a.add(r, at.s["eps"]))', "Rules.v"),
    "gain": ("(1 - rho) * a.square(g)", "rho * a.square(g)", "Rules.v"),
    "no-memory": ('a.sum(at.before["accumulator"], a.square(g))', "a.sum(a.square(g))", "Rules.v"),
    "start": ("self.first else a.number(0)", "self.first else a.number(1)", "Rules.v"),
    "sign": (f"else {STEP}", f"else -{STEP}", "Rules.v"),
    "cancelling": (f"else {STEP}", f"else a.quotient({STEP}, g, g)", "Rules.v"),
    "equality": (f"else {STEP}", f"else g if g == 7 else {STEP}", "branches on a value"),
    "late-round": (f"else {STEP}", f"else g if at.t == 7 else {STEP}", "number of the round"),
    "sum": ("SUM_ROUNDINGS = 5", "SUM_ROUNDINGS = 4", "Rounding.v"),
    "flushes": ("SUM_FLUSHES = 3", "SUM_FLUSHES = 2", "Rounding.v"),
    "root": ("APPROXIMATE_ROUNDINGS = 5", "APPROXIMATE_ROUNDINGS = 4", "Rounding.v"),
    "gamma": ("n * u / (1 - n * u)", "n * u", "Rounding.v"),
    "format": ("self.tiny * (2 * self.u)", "self.tiny * (4 * self.u)", "Rounding.v"),
    "admitted": ("Proof. repeat split. Qed.", "Admitted.", "assume Epsilon.denominators"),
    "axiom": (
        "Proof. repeat split. Qed.",
        "Proof. Axiom anything : False. destruct anything. Qed.",
        "assume Epsilon.anything",
    ),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_is_noticed(tmp_path, name):
    old, new, complaint = EDITS[name]
    run = check(tmp_path, old, new)
    assert run.returncode == 1
    assert complaint in run.stderr.splitlines()[-1]
