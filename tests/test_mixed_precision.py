import numpy as np
import pytest

import rmsproof
from processes import verdict

SOME = ("mixed", "epsilon", "rho", "everyday", "hazard", "given-accumulator", "start", "momentum")


def rmsprop(x, g, state, lr, rho, eps):
    """A real 16-bit kernel: it loads into float32, and rounds only the new x."""
    if state.dtype != np.float32:
        raise TypeError("the state must be float32")
    g = g.astype(np.float32)
    state[:] = rho * state + (1 - rho) * g * g
    x[:] = x.astype(np.float32) - lr * g / (np.sqrt(state) + eps)


def rmsprop_that_narrows(x, g, state, lr, rho, eps):
    g = g.astype(np.float32)
    state[:] = (rho * state.astype(np.float32) + (1 - rho) * g * g).astype(x.dtype)
    x[:] = x.astype(np.float32) - lr * g / (np.sqrt(state.astype(np.float32)) + eps)


class RMSProp:
    def __init__(self, lr, rho, eps, narrow=False, bias=1.0):
        self.lr, self.rho, self.eps, self.narrow, self.bias = lr, rho, eps, narrow, bias
        self.r = np.float32(0)

    def step(self, x, g):
        self.r = self.rho * self.r + (1 - self.rho) * g.astype(np.float32) ** 2
        if self.narrow:
            f = x.dtype.type
            return x - f(self.lr) * g / (np.sqrt(self.r.astype(f)) + f(self.eps))
        step = self.bias * self.lr * g.astype(np.float32) / (np.sqrt(self.r) + self.eps)
        return (x.astype(np.float32) - step).astype(x.dtype)


def held(report):
    return [note for note in report.notes if "state and arithmetic were held to" in note]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_kernel_with_wide_state_passes_and_its_hazards_become_required(dtype):
    report = rmsproof.check(rmsprop, dtype=dtype, state_dtype="float32", cases=SOME[:-2])
    stalls = next(r for r in report.results if r.case.endswith("accumulator-stalls"))
    assert (report.exit_status, stalls.tier, stalls.status) == (0, "required", "pass")
    assert "as --state-dtype asks" in held(report)[0]


def test_the_state_is_taken_from_a_refusal():
    report = rmsproof.check(rmsprop, dtype="float16", cases="mixed")
    assert report.passed
    assert held(report) == [
        "rmsprop: in float16, state and arithmetic were held to float32, as it refuses narrower state"
    ]


def test_a_kernel_that_takes_either_state_is_held_to_the_wider_only_on_request():
    def check(**more):
        return rmsproof.check(rmsprop_that_narrows, dtype="bfloat16", cases=SOME[:-2], **more)

    assert (check().exit_status, held(check())) == (0, [])
    assert check(state_dtype=np.float32).exit_status == 1


def test_wide_state_alone_means_the_formats_that_are_narrower():
    report = rmsproof.check(rmsprop, state_dtype="float32", cases="mixed")
    assert {result.dtype for result in report.results} == {"float16", "bfloat16"}


@pytest.mark.parametrize(("dtype", "state"), [("float64", "float32"), ("bfloat16", "float16")])
def test_a_state_that_is_not_wider_is_refused(dtype, state):
    with pytest.raises(rmsproof.UsageError, match=f"{state} cannot hold every {dtype} number"):
        rmsproof.check(rmsprop, dtype=dtype, state_dtype=state)


def test_the_state_is_taken_from_what_a_class_keeps():
    report = rmsproof.check(RMSProp, dtype="bfloat16")
    assert report.passed
    assert "as it keeps its state in that" in held(report)[0]


def test_wide_state_with_narrow_arithmetic_is_no_fault_unless_more_is_demanded():
    how = {"dtype": "bfloat16", "arguments": {"narrow": True}}
    report = rmsproof.check(RMSProp, **how)
    assert (report.exit_status, held(report)) == (0, [])
    assert any("its state is float32" in note for note in report.notes)
    assert rmsproof.check(RMSProp, state_dtype="float32", **how).exit_status == 1


def test_visible_state_exposes_a_fault_that_the_narrow_band_hides():
    how = {"dtype": "bfloat16", "arguments": {"bias": 1.02}}
    assert rmsproof.check(RMSProp, state_dtype="bfloat16", **how).passed
    assert rmsproof.check(RMSProp, **how).exit_status == 1


def test_the_flag():
    words = ("--dtype", "float16", "--state-dtype", "float32", "--case", "mixed")
    status, report = verdict(f"{__file__}:rmsprop_that_narrows", *words)
    assert status == 1
    assert "--state-dtype" in report["command"]
