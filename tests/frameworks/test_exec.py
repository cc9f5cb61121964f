"""The examples in C and JavaScript, built, and checked through `--exec`."""

import shlex
import shutil
import subprocess

import pytest

from processes import ROOT, verdict

PLAIN = """
import numpy as np

def rmsprop(x, g, state, lr, rho, eps):
    lr, rho, eps = np.float32([lr, rho, eps])
    state[:] = rho * state + (1 - rho) * g * g
    x -= lr * g / (np.sqrt(state) + eps)
"""
# The same fault in C and in Python.
FAULTS = {
    "eps-inside-root": (
        ("(sqrtf(r[i]) + eps)", "sqrtf(r[i] + eps)"),
        ("(state) + eps", "(state + eps)"),
    ),
    "rho-complement": (
        ("rho * r[i] + (1 - rho)", "(1 - rho) * r[i] + rho"),
        ("rho * state + (1 - rho)", "(1 - rho) * state + rho"),
    ),
}


def compiled(folder, old="", new=""):
    source = (ROOT / "examples/exec/c/optimizers.c").read_text()
    assert old in source
    (folder / "main.c").write_text(source.replace(old, new))
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-fsanitize=undefined", "-fno-sanitize-recover"]
    subprocess.run(["cc", *flags, "main.c", "-lm", "-o", "main"], cwd=folder, check=True)
    return shlex.quote(str(folder / "main"))


def failing(report):
    return {
        r["case"]: r for r in report["results"] if (r["status"], r["tier"]) == ("fail", "required")
    }


def finding_ids(report):
    return {finding["id"] for finding in report["findings"]}


def test_the_c_example_conforms(tmp_path):
    status, report = verdict("--exec", compiled(tmp_path))
    assert status == 0
    assert {r["algorithm"] for r in report["results"] if r["status"] == "pass"} == {
        "rmsprop",
        "adagrad",
        "adam",
    }


def test_a_fault_in_cs_adam_is_named(tmp_path):
    program = compiled(tmp_path, "sqrtf(v[i] / weight2)", "sqrtf(v[i] + 0 * weight2)")
    status, report = verdict("--exec", program, "--algorithm", "adam", "--case", "mixed")
    assert (status, finding_ids(report)) == (1, {"second-correction-missing"})


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_c_gets_the_verdict_that_it_gets_in_python(tmp_path, fault):
    in_c, in_python = FAULTS[fault]
    (tmp_path / "plain.py").write_text(PLAIN.replace(*in_python))
    selection = ("--algorithm", "rmsprop", "--dtype", "float32")
    status, report = verdict("--exec", compiled(tmp_path, *in_c), *selection)
    _, plain = verdict(tmp_path / "plain.py", *selection)
    assert (status, finding_ids(report), finding_ids(plain)) == (1, {fault}, {fault})
    assert failing(report).keys() == {
        k for k, r in failing(plain).items() if r["section"] == "core"
    }


def test_a_crash_on_long_vectors_spares_the_other_cases(tmp_path):
    crash = ("    int is_rmsprop", "    if (n > 2000) abort();\n    int is_rmsprop")
    status, report = verdict("--exec", compiled(tmp_path, *crash), "--algorithm", "adagrad")
    assert status == 1
    failures = {(r["family"], r["cause"]) for r in failing(report).values()}
    assert failures == {("lengths", "crash"), ("crossed", "crash")}


@pytest.fixture(scope="module")
def tfjs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node") / "tfjs"
    shutil.copytree(ROOT / "examples/exec/tfjs", folder)
    subprocess.run(["npm", "install", "--no-audit", "--no-fund"], cwd=folder, check=True)
    return shlex.join(["node", str(folder / "serve.js")])


def test_tfjs_keeps_its_own_dialect_but_for_two_faults(tfjs):
    status, report = verdict("--exec", tfjs, "--dialect", "tfjs")
    failed = failing(report)
    assert (status, report["versions"]["tfjs"]) == (1, "4.22.0")
    assert not any(result["section"] == "core" for result in failed.values())
    # Centred, ε is subtracted under the root: a zero gradient gives NaN.
    nan = failed["rmsprop/float32/centered/small-eps"]["violation"]
    assert (nan["observed"], nan["grads"]) == ("nan", [0])
    assert "eps-subtracted-when-centered" in finding_ids(report)
    # State goes by position in the call: given a gradient alone, b gets a's accumulator.
    assert "adagrad/float32/absent/in-turn" in failed
    assert all("centered" in case or "absent" in case for case in failed)


def test_tfjs_is_explained_against_the_reference(tfjs):
    status, report = verdict("--exec", tfjs, "--algorithm", "rmsprop")
    assert (status, "eps-inside-root" in finding_ids(report)) == (1, True)
