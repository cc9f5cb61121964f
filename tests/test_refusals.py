"""A crash fails, a refusal is reported, and nothing that was asked for is dropped in silence."""

import json
import shutil
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import rmsproof
from command_line import rmsproof as command
from processes import server, verdict
from rmsproof.vectors import store
from sample_targets import RIGHT

ADAGRAD = """
def adagrad(x, g, state, lr, eps, weight_decay=0.0):
    {}
    g = g + weight_decay * x if weight_decay else g
    state = state + g * g
    return x - lr * g / (np.sqrt(state) + eps), state
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def module(statement="pass"):
    """A right RMSProp, and an AdaGrad that first runs this statement."""
    Path("optim.py").write_text(RIGHT + ADAGRAD.format(statement))
    return "optim.py"


def ids(report):
    return [finding.id for finding in report.findings]


SLIPS = ["wd", "x.nope", "x[10**9]", "{}['k']", "import nope", "len(x, x)", "None + 1", "1 / 0"]
SLIPS += ["np.ones(2) + np.ones(3)"]


@pytest.mark.parametrize("slip", SLIPS)
@pytest.mark.parametrize("where", ["True", "weight_decay", "x.dtype == np.float32"])
def test_an_accident_fails_in_an_algorithm_an_option_or_a_format(slip, where):
    target = module(f"if {where}: {slip}")
    report = rmsproof.check(target, cases=["mixed", "weight-decay"], arrays="numpy")
    assert (report.exit_status, ids(report)) == (1, ["exception"])


def test_a_librarys_complaint_refuses_only_a_format():
    def status(where):
        target = module(f"if {where}: x.astype(np.int8, casting='safe')")
        return rmsproof.check(target, cases=["mixed", "weight-decay"]).exit_status

    assert [status(w) for w in ("x.dtype == np.float32", "weight_decay", "True")] == [0, 1, 1]


def test_an_accident_under_another_name_fails():
    wrapped = "try: weight_decay and wd\n    except Exception: raise RuntimeError('step failed')"
    assert ids(rmsproof.check(module(wrapped), cases="weight-decay")) == ["exception"]


@pytest.mark.parametrize(
    "refusal",
    [
        "if weight_decay: raise ValueError('no decay here')",
        "if weight_decay: raise NotImplementedError('no decay here')",
        "assert not weight_decay, 'no decay here'",
    ],
)
def test_a_refusal_passes_and_every_format_quotes_it(refusal):
    report = rmsproof.check(module(refusal), "adagrad", "float32")
    assert report.passed
    assert "no decay here" in report.skipped[0]
    assert "not checked: " in str(report)
    for name in ("document", "junit", "markdown", "html"):
        assert b"no decay here" in import_module(f"rmsproof.render.{name}").render(report)


def test_an_option_may_be_refused_except_at_its_neutral_value():
    def adagrad(x, grads, *, lr, eps, start=0.0):
        if start != 0:
            raise ValueError("only a start of 0")
        totals = np.cumsum(grads * grads, axis=0)
        rows = [x]
        for eta, g, total in zip(lr, grads, totals, strict=True):
            rows.append(rows[-1] - eta * g / (np.sqrt(total) + eps))
        return rows

    report = rmsproof.check(adagrad, dtype="float32")
    assert report.passed
    assert {r.status for r in report.results if r.family == "start"} == {"pass", "unsupported"}


@dataclass(frozen=True)
class FrozenAdagrad:
    lr: float
    eps: float

    def step(self, x, g, state):
        state = state + g * g
        return x - self.lr * g / (np.sqrt(state) + self.eps), state


def test_what_the_harness_itself_causes_is_no_failure():
    report = rmsproof.check(FrozenAdagrad, dtype="float32")
    assert report.passed
    assert "learning rate is fixed" in str(report.skipped)


def test_a_class_need_not_take_a_matrix_but_may_not_slip_on_one():
    def status(on_a_matrix):
        class Adagrad(FrozenAdagrad):
            def step(self, x, g, state):
                if x.ndim == 2:
                    on_a_matrix(x)
                return super().step(x, g, state)

        return rmsproof.check(Adagrad, dtype="float32", cases="shapes").exit_status

    assert (status(lambda x: x + np.ones(99)), status(lambda x: x.flaten())) == (0, 1)


@pytest.mark.parametrize(
    ("statement", "status"),
    [("typo", 1), ("weight_decay and typo", 1), ("raise NotImplementedError", 2)],
)
@pytest.mark.parametrize("words", [["check"], ["identify"], ["fuzz", "--examples", "200"]])
def test_every_command_agrees(words, statement, status):
    assert command(*words, module(statement)).status == status


def test_a_baseline_cannot_accept_an_algorithm_that_answers_nothing():
    outcome = command("check", module("typo"), "--baseline", "b.json", "--update-baseline")
    assert outcome.status == 2
    assert "adagrad gave no usable answer" in outcome.err


@pytest.mark.parametrize(
    ("key", "message", "status"),
    [
        ("unsupported", "no room", 0),
        ("error", "momentum is not implemented", 0),
        ("error", "ReferenceError: mu is not defined", 1),
        ("error", "bus fault", 1),
    ],
)
def test_a_process_refuses_by_saying_so(key, message, status):
    program = server(
        greeting="can['features'].append('momentum')",
        answering=f"if 'momentum' in request['tensors'][0]: answer[{key!r}] = {message!r}",
    )
    got, report = verdict("--exec", program, "--case", "mixed", "--case", "momentum")
    assert got == status
    assert message in str(report["findings" if status else "skipped"])


@pytest.mark.parametrize(("key", "status"), [("error", 1), ("unsupported", 2)])
def test_a_process_must_answer_for_each_algorithm_that_it_declares(key, status):
    program = server(answering=f"if request['algorithm'] == 'adagrad': answer[{key!r}] = 'no'")
    assert verdict("--exec", program, "--case", "mixed")[0] == status


def test_the_headline_warns_of_nan_at_the_default_settings():
    def headline(eps):
        Path("optim.py").write_text(RIGHT.replace("rho, eps", f"rho, eps={eps}"))
        report = rmsproof.check("optim.py", dtype="float16")
        assert report.passed and report.hazards
        return str(report).partition("\n\n")[0]

    assert "NaN" in headline(1e-8)
    assert "NaN" not in headline(1e-3)


def test_an_algorithm_that_the_dialect_lacks_is_named():
    Path("d.toml").write_text('version = 1\nname = "ours"\n[rmsprop]\n')
    for words in (["check"], ["identify"], ["fuzz", "--examples", "9"]):
        outcome = command(*words, module(), "--dtype", "float32", "--dialect", "d.toml")
        assert outcome.status == 0
        assert "not checked: the dialect 'ours' has no adagrad" in outcome.out
    assert rmsproof.check(module(), ["rmsprop", "adagrad"], "float32", "d.toml").exit_status == 2


@pytest.mark.parametrize(
    "other", [{"options": {"momentum": 0.5}}, {"id": "adagrad/float32/own/b", "rho": None}]
)
def test_a_replayed_case_that_cannot_run_is_no_pass(other):
    case = {"id": "rmsprop/float32/own/a", "tier": "required", "hunts": "", "rounds": 1}
    case |= {"lr": [1], "rho": 0.5, "eps": 0.5, "x": [0], "grads": [[1]]}
    cases = [case, case | {"id": "rmsprop/float32/own/b"} | other]
    Path("cases.json").write_text(json.dumps({"version": 1, "cases": cases}))
    Path("optim.py").write_text(RIGHT)
    report = rmsproof.check("optim.py", replay="cases.json")
    assert report.exit_status == 2
    assert "float32/own/b" in report.unchecked
    assert rmsproof.check("optim.py", replay="cases.json", cases="own/a").passed


def test_one_misspelt_case_among_several():
    report = rmsproof.check(module(), cases=["mixed", "epsilom"])
    assert (report.exit_status, report.unchecked) == (2, "no case matches 'epsilom'")


def test_cases_with_no_round_are_no_pass():
    report = rmsproof.check(module(), cases="empty")
    assert report.exit_status == 2
    assert "no case takes a step" in report.unchecked


def test_an_edited_set_has_another_digest():
    def digest(folder):
        return rmsproof.check(module(), "rmsprop", "float32", cases="mixed", vectors=folder).vectors

    path = store.path_of(Path(shutil.copytree(store.GOLDEN, "set")), "rmsprop", "float32")
    assert digest("set") == digest(None)
    assert "edited" not in store.load("rmsprop", "float32").edition
    file = json.loads(path.read_text("utf-8"))
    file["vectors"].pop()
    path.write_text(json.dumps(file))
    assert digest("set") != digest(None)
