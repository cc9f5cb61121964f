"""A baseline accepts exactly the run that it was written from."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import json
from msgspec.structs import replace

import rmsproof
from miniatures import with_options
from rmsproof.conform.baseline import (
    Baseline,
    baseline_of,
    compared,
    read_baseline,
    update_baseline,
)
from rmsproof.errors import UsageError
from sample_reports import finding, report, result

A, B, C, D = (f"rmsprop/float32/{n}" for n in ("start/a", "start/b", "zeros/c", "zeros/d"))
HAZARD = result("rmsprop/float16/hazard/h", "fail", tier="hazard")


def run(statuses, name="initial-accumulator", value=0.1, **fields):
    failing = [case for case, status in statuses.items() if status == "fail"]
    results = (result(case, status) for case, status in statuses.items())
    return report(*results, HAZARD, findings=(finding(name, *failing, value=value),), **fields)


USUAL = {A: "fail", B: "fail", C: "fail", D: "pass"}
BASELINE = baseline_of(run(USUAL))


def test_a_baseline_names_whole_families_where_it_can():
    (known,) = BASELINE.known
    assert (known.finding, known.value) == ("initial-accumulator", 0.1)
    assert known.cases == {"outside-band": ("rmsprop/float32/start/*", C)}


def test_the_same_run_passes_and_shows_what_is_known():
    gated = compared(run(USUAL), BASELINE)
    assert gated.passed
    assert "3 known failures" in str(gated)
    assert compared(run(USUAL | {"rmsprop/float64/zeros/new": "pass"}), BASELINE).passed


@pytest.mark.parametrize(
    ("changed", "drift"),
    [
        (run(USUAL | {D: "fail"}), f"new failure: {D}"),
        (run(USUAL, name="bias-correction", value=None), "and is bias-correction (outside-band)"),
        (
            run(USUAL, value=1.0),
            "was initial-accumulator = 0.1 (outside-band) and is initial-accumulator = 1.0",
        ),
        (run(USUAL | {B: "pass"}), f"unexpected pass: {B}"),
        (run(USUAL | {D: "unsupported"}), "lost coverage: rmsprop/float32/zeros (1 of 2 cases)"),
        (run(USUAL | {D: "unjudged"}), "lost coverage: rmsprop/float32/zeros"),
        (run({}), "lost coverage: all of rmsprop/float32"),
        (run({A: "fail", B: "fail", D: "pass", C + "2": "pass"}), f"stale entry: {C}"),
        (run(USUAL, dialect="optax"), "other settings: dialect was reference"),
        (run(USUAL, strict=True), f"new failure: {HAZARD.case}"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_each_difference_fails_and_prints_the_update(changed, drift):
    gated = compared(
        replace(changed, update=("rmsproof", "check", "a b", "--update-baseline")), BASELINE
    )
    assert gated.exit_status == 1
    assert any(drift in line for line in gated.drift)
    assert str(gated).endswith("rmsproof check 'a b' --update-baseline")


def test_a_second_fault_or_another_symptom_is_a_changed_cause():
    usual = run(USUAL)
    second = replace(usual, findings=(*usual.findings, finding("eps-inside-root", A)))
    nan = replace(
        usual, results=(replace(usual.results[0], cause="not-finite"), *usual.results[1:])
    )
    for changed in (second, nan):
        gated = compared(changed, BASELINE)
        assert [line.split(":")[0] for line in gated.drift] == ["changed cause"]
        assert [failure.case for failure in gated.failures] == [A]


def test_an_update_keeps_the_reasons_that_people_gave(tmp_path):
    path = tmp_path / "baseline.json"
    with pytest.raises(UsageError, match="--update-baseline"):
        read_baseline(path)
    update_baseline(path, run(USUAL), None)
    path.write_text(path.read_text("utf-8").replace("ε is inside the root", "as in v1"), "utf-8")
    update_baseline(path, run(USUAL | {D: "fail"}), read_baseline(path))
    assert [known.reason for known in read_baseline(path).known] == ["as in v1"]
    path.write_text(path.read_text("utf-8").replace("as in v1", " "), "utf-8")
    with pytest.raises(UsageError, match="reason"):
        read_baseline(path)


def test_a_run_that_judged_nothing_cannot_become_a_baseline(tmp_path):
    crashed = report(result(A, "fail", cause="crash", judged=0))
    for nothing in (report(), crashed, run(USUAL, unchecked="float16 is unsupported")):
        with pytest.raises(UsageError, match="was not written"):
            update_baseline(tmp_path / "baseline.json", nothing, None)
    assert not list(tmp_path.iterdir())


PLACES = [(case, path) for case in (A, B, C, "rmsprop/float64/start/a") for path in ("p", "q")]
OUTCOMES = st.lists(st.sampled_from(["", "outside-band", "crash"]), min_size=8, max_size=8)


@settings(derandomize=True, database=None, deadline=None)
@given(OUTCOMES, st.integers(0, 7), st.sampled_from(["", "outside-band", "crash"]))
def test_any_change_to_one_result_is_drift(causes, index, cause):
    def outcome():
        pairs = zip(PLACES, causes, strict=True)
        return report(*(result(c, "fail" if k else "pass", path=p, cause=k) for (c, p), k in pairs))

    baseline, unchanged = baseline_of(outcome()), causes[index] == cause
    causes[index] = cause
    assert compared(outcome(), baseline).passed == unchanged


def test_the_last_digits_of_a_fitted_constant_are_not_a_changed_cause():
    assert compared(run(USUAL, value=0.10000000000000003), BASELINE).passed
    assert not compared(run(USUAL, value=0.1001), BASELINE).passed


def test_a_new_case_may_fail_only_as_the_baseline_already_accepts():
    new = "rmsprop/float32/zeros/new"
    assert compared(run(USUAL | {new: "fail"}), BASELINE).passed
    assert compared(run(USUAL | {"rmsprop/float32/start/new": "pass"}), BASELINE).passed
    assert not compared(run(USUAL | {new: "fail", D: "fail"}), BASELINE).passed
    assert not compared(run(USUAL | {new: "pass", C: "pass"}), BASELINE).passed
    grown = run(USUAL | {new: "fail"})
    other = replace(grown, findings=(*grown.findings, finding("eps-inside-root", new)))
    assert compared(other, BASELINE).drift == (f"new failure: {new}",)


def kinds_of_drift(before, after):
    old, new = (rmsproof.check(target, dtype="float32") for target in (before, after))
    baseline = json.decode(json.encode(baseline_of(old)), type=Baseline)
    assert compared(old, baseline).passed
    return [line.partition(":")[0] for line in compared(new, baseline).drift]


@pytest.mark.parametrize("choice", ["lr_inside", "decoupled"])
def test_a_baseline_pins_the_chosen_conventions(choice):
    assert kinds_of_drift(with_options(), with_options(**{choice: True})) == ["changed convention"]


@pytest.mark.parametrize("change", [{"lr": 0.011}, {"rho": 0.99}, {"eps": 1e-10}])
def test_a_baseline_pins_the_default_settings(change):
    def with_defaults(lr=0.01, rho=0.9, eps=1e-8):
        def rmsprop(x, g, state, lr=lr, rho=rho, eps=eps):
            state = rho * state + (1 - rho) * g * g
            return x - lr * g / (state**0.5 + eps), state

        return rmsprop

    assert kinds_of_drift(with_defaults(), with_defaults(**change)) == ["changed defaults"]


@pytest.mark.parametrize(("error", "drift"), [(40, ()), (4400, ()), (8000, ("larger error",))])
def test_an_unexplained_error_may_not_grow(error, drift):
    def unexplained(error):
        return report(result(A, "fail", error=error), findings=(finding("unexplained", A),))

    gated = compared(unexplained(error), baseline_of(unexplained(4000)))
    assert tuple(line.partition(":")[0] for line in gated.drift) == drift
