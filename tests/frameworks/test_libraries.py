"""Each built-in adapter, on the real library."""

import subprocess
import sys

import pytest

import rmsproof
from rmsproof.conform.checking import examine
from rmsproof.model.options import Options
from rmsproof.render.summary import headline
from rmsproof.targets import open_target
from rmsproof.targets.discovery import easy_job
from rmsproof_spec.dialects import DIALECTS
from rmsproof_spec.rules import CORE_RULES, RULES

# All but the long runs and the many lengths, each of which costs JAX and TensorFlow seconds.
SHORT = ("*float??/[!l]*", "learning-rate", "late", "lr-decay", "lengths/17")
FEW = ("mixed", "epsilon", "rho", "spike")
MOMENTS = {"mean", "accumulator", "maximum"}


def findings(report):
    return {finding.id for finding in report.findings}


def paths(report):
    return {result.path for result in report.results if result.status == "pass"}


def test_torch_conforms_in_every_format_but_for_hazards_and_fused_strides():
    report = rmsproof.check("torch", ("rmsprop", "adagrad"))
    assert {(r.algorithm, r.path) for r in report.failures} == {("adagrad", "fused")}, report
    assert all("x-transposed" in r.case or "g-transposed" in r.case for r in report.failures)
    assert "on the fused path, in the strides and crossed cases; the rest passes" in headline(
        report
    )
    assert len({(r.algorithm, r.dtype) for r in report.results if r.status == "pass"}) == 8
    assert {"float16", "bfloat16"} <= {hazard.dtype for hazard in report.hazards}
    assert paths(report) == {"for-loop", "foreach", "fused"}


def test_a_pinned_path_is_the_only_one():
    report = rmsproof.check("torch", "adagrad", "float32", cases="mixed", arguments={"fused": True})
    assert report.passed
    assert len(report.results) == 1


def test_optax_rmsprop_conforms_only_with_eps_outside():
    cases = [pattern for pattern in SHORT if pattern != "lr-decay"]
    report = rmsproof.check("optax", "rmsprop", "float32", cases=cases)
    assert report.passed, report
    assert "eps_in_sqrt=False" in report.notes[0]
    inside = rmsproof.check(
        "optax", "rmsprop", "float32", cases=FEW, arguments={"eps_in_sqrt": True}
    )
    assert findings(inside) == {"eps-inside-root"}


@pytest.mark.parametrize(
    ("library", "algorithm", "found"),
    [
        ("optax", "adagrad", {"eps-inside-root"}),
        ("keras", "rmsprop", {"eps-inside-root"}),
        ("keras", "adagrad", {"eps-inside-root"}),
        ("tensorflow", "rmsprop", {"eps-inside-root"}),
        ("tensorflow", "adagrad", set()),
        ("mlx", "rmsprop", set()),
        ("mlx", "adagrad", set()),
        ("paddle", "rmsprop", {"eps-inside-root"}),
        ("paddle", "adagrad", set()),
        ("timm", "rmsprop", {"eps-inside-root", "initial-accumulator"}),
        ("onnx", "adagrad", set()),
        ("torch", "adam", set()),
        ("optax", "adam", set()),
        ("mlx", "adamw", set()),
        ("keras", "adam", {"eps-before-correction"}),
        ("tensorflow", "adam", {"eps-before-correction"}),
        ("torchrec", "rowwise-adagrad", set()),
        ("fbgemm", "rowwise-adagrad", set()),
    ],
)
def test_against_the_reference(library, algorithm, found):
    report = rmsproof.check(library, algorithm, "float32", cases=("mixed", "epsilon", "everyday"))
    assert (report.passed, findings(report)) == (not found, found)


@pytest.mark.parametrize(
    ("library", "dialect", "code_paths", "failing"),
    [
        ("torch", "torch", {"for-loop", "foreach", "fused"}, {"strides", "crossed"}),
        ("optax", "optax", {"eager", "jit"}, set()),
        ("keras", "keras", {"eager", "jit"}, set()),
        ("mlx", "mlx", {"eager", "compiled"}, set()),
        ("paddle", "paddle", {""}, set()),
        ("onnx", "onnx", {""}, set()),
        ("timm", "timm", {"for-loop", "foreach"}, {"rho", "spike"}),
        ("tensorflow", "tensorflow", {"dense", "sparse", "jit"}, {"rho", "spike"}),
        ("tensorflow", "tf1", {"dense", "sparse"}, {"spike", "sparse", "crossed"}),
    ],
)
def test_in_its_own_dialect(library, dialect, code_paths, failing):
    core = [rule.name for rule in CORE_RULES if rule.name in DIALECTS[dialect].conventions]
    report = rmsproof.check(library, core, "float32", dialect, cases=SHORT)
    assert {result.family for result in report.failures} == failing, report
    assert ("accumulator-cancels" in findings(report)) == ("spike" in failing)
    assert paths(report) == code_paths


@pytest.mark.parametrize(
    ("library", "dialect", "algorithm", "state"),
    [
        ("torch", "torch", "adam", MOMENTS),
        ("torch", "torch", "adamw", MOMENTS),
        ("optax", "optax", "adam", MOMENTS),
        ("optax", "optax", "adamw", MOMENTS - {"maximum"}),
        ("keras", "keras", "adamw", MOMENTS),
        ("mlx", "mlx", "adamw", MOMENTS - {"maximum"}),
        ("tensorflow", "tensorflow", "adam", MOMENTS),
        ("tensorflow", "tf1", "adam", set()),
    ],
)
def test_adam_in_its_own_dialect(library, dialect, algorithm, state):
    cases = ("mixed", "amsgrad", "weight-decay", "defaults", "resume/plain", "schedule/zigzag")
    options = Options(
        algorithms=(algorithm,), dtypes=("float32",), dialect=DIALECTS[dialect], cases=cases
    )
    target = open_target(library, options)
    seen = examine(target, RULES[algorithm], options)
    assert not [result for result in seen.results if result.status == "fail"]
    assert paths(seen) == set(target.description.offers[algorithm].paths)
    sightings = (sighting for outcome in seen.outcomes for sighting in outcome.sightings)
    assert {name for sighting in sightings for name in sighting.observation.state} == state


def test_mlx_corrects_adam_only_if_asked():
    arguments = {"bias_correction": False}
    report = rmsproof.check("mlx", "adam", "float32", cases="mixed", arguments=arguments)
    assert findings(report) == {"corrections-missing"}


def test_torchrec_conforms_but_for_a_tensor_added_late():
    report = rmsproof.check("torchrec", dtype="float32", dialect="torchrec")
    assert report.failures
    assert all("late" in result.case for result in report.failures), report


def test_fbgemm_takes_sparse_gradients_and_several_tables():
    families = {"mixed", "sparse", "tensors", "absent", "shapes", "defaults"}
    cases = (*families, "schedule/zigzag")
    report = rmsproof.check("fbgemm", dtype="float32", dialect="fbgemm", cases=cases)
    assert report.passed, report
    passed = {result.family for result in report.results if result.status == "pass"}
    assert passed >= {*families, "schedule"}


@pytest.mark.parametrize(
    ("library", "dialect", "found"),
    [
        ("optax", "optax", set()),
        ("keras", "keras", set()),
        ("tensorflow", "tensorflow", set()),
        ("tensorflow", "tf1", {"narrow-settings"}),
        ("mlx", "mlx", {"narrow-settings"}),
        ("paddle", "paddle", {"narrow-settings"}),
        ("onnx", "onnx", {"narrow-settings"}),
    ],
)
def test_who_keeps_float64(library, dialect, found):
    cases = ("mixed", "everyday", "schedule/zigzag")
    report = rmsproof.check(library, "adagrad", "float64", dialect, cases=cases)
    assert (report.passed, findings(report)) == (not found, found)


def test_global_precision_is_restored():
    target = open_target("keras", Options())
    target.run(easy_job("adagrad", "float64", 2))
    keras, jax = sys.modules["keras"], sys.modules["jax"]
    assert (keras.config.floatx(), keras.config.x64_mode()) == ("float32", "off")
    assert jax.numpy.zeros(1).dtype == "float32"


@pytest.mark.parametrize("backend", ["tensorflow", "torch"])
def test_keras_on_its_other_backends(backend, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", backend)
    cases = [f"--case={case}" for case in ("mixed", "combined", "resume", "absent", "shapes")]
    cases += ["--dtype=float32", "--dtype=bfloat16", "--algorithm=rmsprop", "--algorithm=adagrad"]
    command = [sys.executable, "-m", "rmsproof", "check", "keras", "--dialect=keras", *cases]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert backend in done.stdout
