import json

import pytest

from command_line import rmsproof

HEADER = "import numpy as np\n"
TF_LIKE = """
def rmsprop(x, g, state, lr=0.002, rho=0.95, eps=1e-6):
    state[:] = rho * state + (1 - rho) * g * g
    x -= 1.5 * lr * g / np.sqrt(state + eps)
"""
# Wrong only for a band of gradients that no stored vector visits.
NARROW_FAULT = """
def adagrad(x, g, state, lr, eps):
    state += g * g
    x -= lr * np.where(g == -7, 0, g) / (np.sqrt(state) + eps)
"""
UNKNOWN = """
def adagrad(x, g, state, lr, eps):
    state += g * g
    x -= lr * np.tanh(g) / (np.sqrt(state) + eps)
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(source):
        (tmp_path / "mine.py").write_text(HEADER + source)
        return "mine.py"

    return write


def test_a_saved_dialect_pins_what_identify_found(module):
    target, one_format = module(TF_LIKE.replace("1.5 * ", "")), ("--dtype", "float32")
    outcome = rmsproof("identify", target, *one_format, "--save", "mine.toml")
    assert outcome.status == 0
    assert "x′ = x − η·g / √(r′ + ε)" in outcome.out
    assert "x′ = x − 0.002·g / √(r′ + 1e-06)" in outcome.out
    assert rmsproof("check", target, *one_format, "--dialect", "mine.toml").status == 0

    for change, finding in (("", "lr-scaled"), ("0.95", "default-rho")):
        source = TF_LIKE.replace("1.5 * ", "").replace(change, "0.9") if change else TF_LIKE
        outcome = rmsproof(
            "check", module(source), *one_format, "--dialect", "mine.toml", "--json", "-"
        )
        assert [f["id"] for f in json.loads(outcome.out)["findings"]] == [finding]


def test_what_cannot_be_identified_is_not_saved(module, tmp_path):
    outcome = rmsproof("identify", module(UNKNOWN), "--dtype", "float32", "--save", "mine.json")
    assert outcome.status == 1
    assert "no known formula" in outcome.out
    assert not (tmp_path / "mine.json").exists()


def test_fuzz_finds_shrinks_and_saves_what_the_vectors_miss(module, tmp_path):
    target = module(NARROW_FAULT)
    outcome = rmsproof(
        "fuzz", target, "--dtype", "float32", "--seconds", "300", "--save", "case.json"
    )
    assert outcome.status == 1
    (case,) = json.loads((tmp_path / "case.json").read_text("utf-8"))["cases"]
    assert case["grads"] == [[-7]]
    assert rmsproof("check", target, "--replay", "case.json").status == 1
    assert rmsproof("check", "numpy", "--replay", "case.json").status == 0


def test_fuzz_is_seeded_and_passes_a_right_implementation():
    call = ("fuzz", "numpy", "--dtype", "bfloat16", "--examples", "40", "--seconds", "300")
    first, again, other = (rmsproof(*call, "--seed", seed) for seed in "778")
    assert (first.status, first.out) == (0, again.out)
    assert first.out.partition("seed")[0] != other.out.partition("seed")[0]


def test_fuzz_with_no_time_does_not_pass():
    assert rmsproof("fuzz", "numpy", "--seconds", "0").status == 2


def test_strict_fuzzing_adds_the_hazards(module):
    outcome = rmsproof("fuzz", "numpy", "--dtype", "float16", "--strict", "--json", "-")
    assert (outcome.status, json.loads(outcome.out)["saved"]) == (1, "fuzz-eps-underflows.json")
    assert (
        rmsproof("check", "numpy", "--strict", "--replay", "fuzz-eps-underflows.json").status == 1
    )
