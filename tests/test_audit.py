import json
import resource
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from command_line import rmsproof as cli
from recorded import SETTINGS, recorded, train
from rmsproof import UsageError, audit
from rmsproof.auditing import sweep
from rmsproof_spec import DomainError
from rmsproof_spec.formats import FORMATS

OPTIONS = ("--lr", "0.01", "--rho", "0.9", "--eps", "1e-3")


def ids(report):
    return [finding.id for finding in report.findings]


@pytest.mark.parametrize("dtype", FORMATS)
def test_a_right_run_passes_and_a_wrong_one_fails(dtype):
    report = audit(*recorded(dtype, rounds=3), **SETTINGS)
    assert report.passed and report.judged_share > 0.5 and not report.findings
    assert report.judged == report.zero_steps + sum(bar.count for bar in report.histogram)
    assert audit(*recorded(dtype, rounds=3, rho=0.5), **SETTINGS).exit_status == 1


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_bias_of_sixteen_u_fails(dtype, sign):
    x, grads = recorded(dtype, rounds=1, scale=0, rho=0.5, shape=(999,))
    x[1] *= 1 + sign * 16 * FORMATS[dtype].u
    assert audit(x, grads, **SETTINGS | {"rho": 0.5}).violations


def test_one_wrong_step_is_located():
    x, grads = recorded(shape=(300, 401), rounds=5)
    x[3:, 217, 33] += 1e-3 * (x[3, 217, 33] - x[2, 217, 33])
    report = audit(x, grads, **SETTINGS)
    assert (report.violations, report.first.round, report.first.index) == (1, 3, (217, 33))
    assert report.first.coordinate == 217 * 401 + 34 and report.first == report.worst
    assert report.first.beyond == pytest.approx(1e-3, rel=0.05)
    assert ids(report) == ["unexplained"]
    assert "round 3, coordinate 87051 (index [217, 33])" in str(report)
    # Any layout in memory gives the same answer.
    assert audit(np.asfortranarray(x), grads.astype(">f4"), **SETTINGS).first == report.first


def test_first_and_worst_are_found_among_tensors():
    runs = {"a": recorded(shape=(3, 4)), "b": recorded(shape=(), seed=1), "c": recorded(shape=(0,))}
    runs["a"][0][5:, 1, 2] += 0.5
    runs["b"][0][2:] += 1e-4
    x, grads = ({name: run[i] for name, run in runs.items()} for i in (0, 1))
    report = audit(x, grads, **SETTINGS)
    assert (report.first.tensor, report.first.round, report.first.index) == ("b", 2, ())
    assert (report.worst.tensor, report.worst.round, report.worst.index) == ("a", 5, (1, 2))
    assert [tensor.updates for tensor in report.tensors] == [72, 6, 0]


def test_a_long_thin_run_with_a_schedule():
    lr = 0.01 * np.abs(np.sin(np.arange(9000)))  # which starts at zero
    x, grads = recorded(rounds=9000, shape=(3,), lr=lr, rho=None, lr_decay=0.001)
    keywords = {"algorithm": "adagrad", "lr": lr, "eps": 1e-3, "lr_decay": 0.001}
    assert audit(x, grads, **keywords).passed
    x[8500:, 2] += 1e-3
    assert audit(x, grads, **keywords).first.round == 8500


def test_a_run_may_start_from_an_accumulator():
    start = np.linspace(0, 2, 37, dtype=np.float32)
    x, grads = recorded(start=start)
    assert audit(x, grads, accumulator=start, **SETTINGS).passed
    assert not audit(x, grads, **SETTINGS).passed


@pytest.mark.parametrize("lr_inside", [False, True])
@pytest.mark.parametrize("decoupled", [False, True])
def test_the_reference_takes_either_convention_and_a_dialect_only_its_own(lr_inside, decoupled):
    settings = SETTINGS | {"lr": [0.01, 0.02, 0.005], "momentum": 0.9, "weight_decay": 0.1}
    run = recorded(rounds=3, lr_inside=lr_inside, decoupled=decoupled, **settings)
    report = audit(*run, **settings)
    assert report.passed
    assert ("inside" in report.notes[0], "decoupled" in report.notes[0]) == (lr_inside, decoupled)
    assert audit(*run, dialect="torch", **settings).passed == (not (lr_inside or decoupled))


def test_conventions_may_not_be_mixed():
    runs = [recorded(weight_decay=0.1, decoupled=decoupled) for decoupled in (False, True)]
    x, grads = (dict(zip("ab", pair, strict=True)) for pair in zip(*runs, strict=True))
    assert audit(x, grads, weight_decay=0.1, **SETTINGS).exit_status == 1


def test_a_failure_is_diagnosed():
    run = recorded(inside=True)
    assert ids(audit(*run, **SETTINGS)) == ["eps-inside-root"]
    assert audit(*run, dialect="keras", **SETTINGS).passed
    [finding] = audit(*recorded(start=0.1), **SETTINGS).findings
    assert (finding.id, finding.value) == ("initial-accumulator", pytest.approx(0.1))


def test_drowned_steps_never_make_a_pass():
    x, grads = recorded("bfloat16", scale=1)
    x, grads[:, 0] = np.full_like(x, 100), 0
    report = audit(x, grads, **SETTINGS)
    assert (report.exit_status, report.judged, report.unjudged.drowned) == (2, 6, 216)
    assert str(report).startswith("NOT CHECKED") and "drown in x" in str(report)
    assert audit(x[:1], grads[:0], **SETTINGS).exit_status == 2


def test_a_stalled_accumulator_is_a_hazard():
    grads = np.ones((600, 2), FORMATS["bfloat16"].dtype)
    grads[1::2] = -1
    x = train(np.zeros_like(grads[0]), grads, 0.1, 1e-3)
    keywords = {"algorithm": "adagrad", "lr": 0.1, "eps": 1e-3}
    report = audit(x, grads, **keywords)
    assert report.passed and [hazard.id for hazard in report.hazards] == ["imprecise"]
    assert report.hazards[0].first.round > 256
    strict = audit(x, grads, strict=True, **keywords)
    assert (strict.exit_status, ids(strict)) == (1, ["hazard"])


def test_an_epsilon_that_underflows_fails_only_if_it_shows():
    x, grads = recorded("float16", rounds=3)
    grads[:, 5] = 0
    settings = SETTINGS | {"eps": 1e-8}
    report = audit(train(x[0], grads, **settings), grads, **settings)
    [hazard], [finding] = report.hazards, report.findings
    assert (hazard.id, hazard.count, hazard.first.index) == ("not-finite", 1, (5,))
    assert (report.exit_status, finding.id, report.not_finite.round) == (1, "not-finite", 2)
    assert "ε underflowed" in finding.message and report.unjudged.not_finite == 2
    wide = train(x[0].astype(np.float32), grads.astype(np.float32), **settings).astype(np.float16)
    assert audit(wide, grads, strict=True, **settings).passed


@pytest.mark.parametrize(
    ("gradients", "settings", "cause"),
    [
        (np.linspace(1, 2, 20), {"centered": True, "eps": 1e-8}, "the variance went negative"),
        (np.array([1, 3e38]), {"lr": 2}, "g² overflowed"),
    ],
)
def test_finite_numbers_that_become_nan_fail_with_the_cause(gradients, settings, cause):
    grads, settings = np.tile(gradients.astype(np.float32), (300, 1)), SETTINGS | settings
    x = train(np.zeros_like(grads[0]), grads, **settings)
    x[1:, grads[0] > 1e38] = np.nan  # as from η·g / ∞, in that order
    report = audit(x, grads, **settings)
    assert (report.exit_status, report.violations, ids(report)) == (1, 0, ["not-finite"])
    assert cause in " ".join(str(report).split())


def test_a_value_that_is_not_finite_takes_out_only_its_coordinate():
    x, grads = recorded()
    grads[2, 7] = np.nan
    report = audit(x := train(x[0], grads, **SETTINGS), grads, **SETTINGS)
    assert report.passed and (report.rounds, report.updates) == (6, 6 * 37)
    assert (report.unjudged.not_finite, report.judged) == (4, 6 * 37 - 4)
    assert (report.not_finite.round, report.not_finite.index) == (3, (7,))
    x[3:, 1] += 0.1  # in the very round
    x[6, 2] = np.nan  # with no cause
    report = audit(x, grads, **SETTINGS)
    assert (report.violations, report.first.round, report.worst.round) == (2, 3, 6)


def test_a_gradient_that_is_not_finite_and_is_clipped_unseen_leaves_its_coordinate_unjudged():
    x, grads = recorded()
    grads[2, 7] = np.inf
    report = audit(x, grads, **SETTINGS)
    assert report.passed and (report.unjudged.not_finite, report.zero_steps) == (4, 0)


def with_skips(run, *rounds):
    x, grads = run
    for t in rounds:
        x, grads = np.insert(x, t, x[t], axis=0), np.insert(grads, t, 1, axis=0)
    return x, grads


def test_a_round_that_a_loss_scaler_skipped_leaves_no_trace():
    settings = {"lr": 0.01, "eps": 1e-3, "lr_decay": 0.3, "momentum": 0.5}
    runs = [with_skips(recorded(rho=None, seed=seed, **settings), 0, 3) for seed in (0, 1)]
    x, grads = (dict(zip("ab", pair, strict=True)) for pair in zip(*runs, strict=True))
    assert audit(x, grads, algorithm="adagrad", **settings).exit_status == 1  # it has no reason
    grads["a"][0, 30] = grads["b"][3, 2] = np.inf
    report = audit(x, grads, algorithm="adagrad", **settings)
    assert report.passed and (report.rounds, report.updates) == (8, 8 * 74)
    assert (report.unjudged.skipped, report.judged_share) == (2 * 74, 0.75)
    assert (report.not_finite.tensor, report.not_finite.round) == ("a", 1)
    x["b"][7:, 4] += 1e-3
    report = audit(x, grads, algorithm="adagrad", **settings)
    assert (report.violations, report.first.round) == (1, 7)


def test_a_tensor_that_stands_still_while_others_move_has_not_skipped_the_round():
    (a, a_grads), (b, b_grads) = recorded(), with_skips(recorded(rounds=5), 5)
    a_grads[5, 0], a[6, 0] = np.nan, np.nan
    report = audit({"a": a, "b": b}, {"a": a_grads, "b": b_grads}, **SETTINGS)
    assert [tensor.violations for tensor in report.tensors] == [0, 37]


def test_a_wrong_run_is_diagnosed_across_a_skipped_round_and_a_nan():
    x, grads = with_skips(recorded(inside=True), 1)
    grads[1, 0], grads[3, 5], x[4:, 5] = np.inf, np.nan, np.nan
    assert ids(audit(x, grads, **SETTINGS)) == ["eps-inside-root"]


def test_a_run_that_is_mostly_not_finite_or_never_moves_is_not_checked():
    x, grads = recorded()
    grads[2] = np.nan
    report = audit(train(x[0], grads, **SETTINGS), grads, **SETTINGS)
    assert (report.exit_status, report.judged) == (2, 74) and "most updates" in str(report)
    report = audit(x[[0] * 7], np.zeros_like(grads), **SETTINGS)
    assert (report.exit_status, report.zero_steps) == (2, 222) and "nothing moved" in str(report)


def test_steps_that_agree_by_chance_where_there_is_no_band_make_no_pass():
    x, grads = recorded("float16", rounds=20, shape=(200,))
    grads, settings = grads / 64, SETTINGS | {"eps": 1e-8}  # g² and ε both underflow

    def report(**fault):
        wide = train(x[0].astype(np.float32), grads.astype(np.float32), **settings | fault)
        return audit(wide.astype(np.float16), grads, **settings)

    right, wrong = report(), report(momentum=0.9)
    assert right.passed and right.judged_share > 0.5
    assert (wrong.exit_status, wrong.violations) == (2, 0) and wrong.judged > 100


def test_zero_steps_are_shown_apart():
    x, grads = recorded(shape=(40,))
    grads[:, 10:] = 0
    text = " ".join(str(audit(train(x[0], grads, **SETTINGS), grads, **SETTINGS)).split())
    assert "only 25% of 240 updates could be judged, besides 75% that were zero steps" in text


def test_the_format_may_be_narrower_than_the_arrays():
    x, grads = (v.astype(np.float64) for v in recorded())
    assert audit(x, grads, dtype="float32", **SETTINGS).passed
    assert audit(x.tolist(), list(grads), **SETTINGS).exit_status == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.zeros((6, 37), np.float32)}, r"x has the shape \(6, 37\) and grads \(6, 37\)"),
        ({"grads": np.zeros((6, 37))}, "x is float32 but grads is float64"),
        ({"grads": None}, "grads: an audit needs it"),
        ({"grads": [[1.0], [1.0, 2.0]]}, "grads: expected an array with rows of one shape"),
        ({"x": np.zeros((7, 37), complex)}, "x: expected one of float64"),
        ({"x": np.zeros((7, 37), int)}, "x: expected one of float64"),
        ({"lr": [0.1] * 5}, r"lr: has the shape \(5,\) for 6 rounds"),
        ({"lr": [0.1] * 5 + [np.nan]}, "lr, round 6: must be finite"),
        ({"lr": 0}, "lr: must be positive"),
        ({"rho": 1}, "rho: must be at least 0 and less than 1"),
        ({"rho": "0.99999999999999999999"}, "rho: must be at least 0 and less than 1"),
        ({"eps": "1e-999"}, "eps: must be positive"),
        ({"rho": None}, "algorithm: say one of rmsprop, adagrad"),
        ({"rho": None, "algorithm": "rowwise-adagrad"}, "cannot follow row-wise AdaGrad"),
        ({"alpha": 0.9}, "alpha: rmsprop has no such setting"),
        ({"accumulator": np.zeros(3)}, r"accumulator has the shape \(3,\)"),
        ({"accumulator": np.full(37, -1.0)}, "accumulator must be finite, and not negative"),
        ({"accumulator": np.ones(37), "momentum": 0.9}, "not the whole state"),
        ({"dialect": "optax", "weight_decay": 0.1}, "weight_decay: the dialect 'optax' does not"),
        ({"dtype": "float64"}, "x is float32, which cannot hold a float64 run"),
        ({"dtype": "int8"}, "dtype: expected one of"),
    ],
)
def test_bad_arguments_are_named(change, message):
    x, grads = recorded()
    with pytest.raises((UsageError, DomainError), match=message):
        audit(**({"x": x, "grads": grads} | SETTINGS | change))


def save_folder(path, arrays):
    for name, values in arrays.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(path / f"{name}.npy", values)


SAVERS = {
    "run.npz": lambda path, arrays: np.savez(path, **arrays),
    "packed.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "run.safetensors": lambda path, arrays: save_file(arrays, path, {"made by": "a test"}),
    "folder": save_folder,
}


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_each_kind_of_file(tmp_path, name, dtype):
    lr = np.array([0.01, 0.02, 0.005])
    x, grads = recorded(dtype, rounds=3, shape=(5, 7), lr=lr)
    other = recorded(dtype, rounds=3, lr=0.03)
    arrays = {"w/x": x, "w/grads": grads, "lr": lr, "rho": np.array(0.9, np.float32), "loss": lr}
    arrays |= {"b.x": other[0], "b.grads": other[1], "b.lr": np.array(0.03), "version": np.array(1)}
    SAVERS[name](tmp_path / name, arrays)
    outcome = cli("audit", tmp_path / name, "--eps", "1e-3", "--json", "-")
    answer = json.loads(outcome.out)
    assert (outcome.status, answer["version"], answer["passed"]) == (0, 1, True)
    assert {t["name"]: t["shape"] for t in answer["tensors"]} == {"w": [5, 7], "b": [37]}
    assert "loss" in answer["notes"][0]
    assert cli("audit", tmp_path / name, "--eps", "1e-3", "--set", "maximize=true").status == 1


@pytest.mark.parametrize("name", SAVERS)
def test_a_damaged_file_gets_a_message(tmp_path, name):
    x, grads = recorded()
    SAVERS[name](tmp_path / name, {"x": x, "grads": grads})
    file = tmp_path / name / "x.npy" if name == "folder" else tmp_path / name
    whole = file.read_bytes()
    for length in (0, 5, 60, len(whole) // 2, len(whole) - 1):
        file.write_bytes(whole[:length])
        with pytest.raises(UsageError, match="truncated"):
            audit(tmp_path / name, **SETTINGS)
    outcomes = set()
    for position in (*range(0, 140, 2), *range(len(whole) - 130, len(whole), 3)):
        file.write_bytes(whole[:position] + b"\xf9" + whole[position + 1 :])
        try:
            outcomes.add(audit(tmp_path / name, **SETTINGS).exit_status)
        except UsageError:
            outcomes.add("refused")
    # Damage to the numbers themselves reaches the kernel, unless a checksum catches it.
    assert "refused" in outcomes and len(outcomes) > 1


@pytest.mark.parametrize("name", SAVERS)
def test_a_trace_may_have_more_tensors_than_a_process_may_have_open_files(tmp_path, name):
    start = np.array([0.5, 2], np.float32)
    run = dict(zip(("x", "grads"), recorded(shape=(2,), rounds=2, start=start), strict=True))
    run["accumulator"] = start
    SAVERS[name](tmp_path / name, {f"{k}.{n}": v for k in range(300) for n, v in run.items()})
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        report = audit(tmp_path / name, **SETTINGS)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert report.passed and len(report.tensors) == 300


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.array([{}, None]), "grads": np.ones(1)}, "x holds pickled objects"),
        ({"weights": np.ones(2)}, "needs the arrays x and grads; this one has: weights"),
        ({"x": np.ones(2)}, "grads: an audit needs it"),
        ({"x": np.ones(2), "grads": np.ones(1), "version": 2}, "traces of version 1 only"),
        ({"x": np.ones(2), "grads": np.ones(1), "momentum": "high"}, "momentum: expected a finite"),
    ],
)
def test_the_command_refuses(tmp_path, arrays, message):
    np.savez(tmp_path / "run.npz", **arrays)
    outcome = cli("audit", tmp_path / "run.npz", *OPTIONS)
    assert outcome.status == 2 and message in outcome.err


def test_a_file_may_name_its_algorithm(tmp_path):
    x, grads = recorded(rho=None)
    np.savez(tmp_path / "run.npz", x=x, grads=grads, algorithm="AdaGrad", lr=0.01, eps=1e-3)
    assert cli("audit", tmp_path / "run.npz").status == 0


def test_the_command_takes_a_rule_of_the_users_own(tmp_path):
    rule = Path(__file__).parents[1] / "examples" / "rules" / "adadelta.py"
    x = np.array([[0], [-np.sqrt(0.25) / np.sqrt(0.5 * 4 + 0.25) * 2]])
    np.savez(tmp_path / "run.npz", x=x, grads=[[2.0]], lr=1, eps=0.25)
    for rho, status in ((0.5, 0), (0.9, 1)):
        assert cli("audit", tmp_path / "run.npz", "--rule", rule, "--rho", rho).status == status


def test_a_tensors_name_stays_text(tmp_path):
    x, grads = recorded(rho=0.5)
    np.savez(tmp_path / "run.npz", **{"\x1b[2J\n.x": x, "\x1b[2J\n.grads": grads})
    outcome = cli("audit", tmp_path / "run.npz", *OPTIONS)
    assert outcome.status == 1 and "\x1b" not in outcome.out


def test_memory_does_not_grow_with_a_trace(tmp_path, monkeypatch):
    monkeypatch.setattr(sweep, "cores", lambda: 1)
    peaks = []
    for rows in (600, 300, 600):  # the first time it compiles
        x, grads = recorded(rounds=10, shape=(rows, 1000))
        np.savez(tmp_path / "run.npz", x=x, grads=np.asfortranarray(grads))
        tracemalloc.start()
        assert audit(tmp_path / "run.npz", **SETTINGS).passed
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1] and peaks[2] < x.nbytes / 3


def test_progress_adds_up_and_an_interrupt_stops_all_the_workers(monkeypatch):
    monkeypatch.setattr(sweep, "TILE", dict.fromkeys(sweep.TILE, 1000))
    run, heard = recorded(shape=(40_000,), momentum=0.9), []
    audit(*run, momentum=0.9, dialect="torch", progress=lambda *n: heard.append(n), **SETTINGS)
    assert sum(done for done, _ in heard) == heard[0][1] == run[1].size

    def interrupt(done, total):
        heard.append(done)
        if len(heard) == 1:
            raise KeyboardInterrupt

    tiles, heard = len(heard), []
    with pytest.raises(KeyboardInterrupt):
        audit(*run, momentum=0.9, dialect="torch", progress=interrupt, **SETTINGS)
    assert len(heard) < tiles / 2


def test_a_small_audit_imports_no_sympy_framework_or_compiler():
    script = (
        "import sys, numpy, rmsproof\n"
        "x = numpy.array([[0.0], [-1.0]])\n"
        "assert rmsproof.audit(x, [[2.0]], algorithm='adagrad', lr=2, eps=2).passed\n"
        "assert not {'sympy', 'torch', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_start_of_zero_is_refused_where_there_is_no_epsilon():
    x, grads = recorded()
    with pytest.raises(UsageError, match="start = 0, with no ε"):
        audit(x, grads, algorithm="adagrad", dialect="tf1", lr=0.1, start=0)


def test_safetensors_names_the_algorithm_and_may_hold_exotic_arrays(tmp_path):
    x, path = np.float32([[0], [-0.1]]), tmp_path / "run.safetensors"
    arrays = {"x": x, "grads": np.float32([[2]]), "phases": np.ones(2, np.complex64)}
    save_file(arrays, path, {"algorithm": "adagrad"})
    report = audit(path, lr=0.1, eps=1e-8, min_judged=1)
    assert report.passed and report.algorithm == "adagrad" and "phases" in report.notes[0]
    save_file(arrays | {"grads": np.complex64([[2]])}, path, {"algorithm": "adagrad"})
    with pytest.raises(UsageError, match=r"grads: .*C64"):
        audit(path, lr=0.1, eps=1e-8)


def test_a_trace_may_start_from_any_state(tmp_path):
    state = {"accumulator": [4.0], "buffer": [-1.0]}
    np.savez(tmp_path / "run.npz", x=[[0], [-0.05]], grads=[[2.0]], **state)
    settings = {"lr": 0.1, "rho": 0.5, "eps": 1e-30, "dialect": "torch"}
    assert audit(tmp_path / "run.npz", momentum=0.5, **settings).passed
    assert audit(tmp_path / "run.npz", momentum=0.25, **settings).exit_status == 1
