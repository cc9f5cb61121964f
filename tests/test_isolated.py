"""A Python target in a child process: whatever it does, the harness goes on and cleans up."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from processes import TRIGGER, ended, eventually, failure, job
from rmsproof.errors import UsageError
from rmsproof.model.options import Options
from rmsproof.targets import open_target
from rmsproof.targets.isolated import Isolated

SOURCE = """
import ctypes, os, subprocess, sys, threading, time
import numpy as np

def record(*pids):
    with open(__file__ + ".draft", "w") as file:
        print(*pids, file=file)
    os.rename(__file__ + ".draft", __file__ + ".pids")

def sleeper(**how):
    return subprocess.Popen(["sleep", "600"], **how).pid

{at_import}

def rmsprop(x, g, state, lr, rho, eps):
    if x[0] == {trigger}:
        {on_case}
    state[:] = rho * state + (1 - rho) * g * g
    x -= lr * g / (np.sqrt(state) + eps)
"""
DEATHS = {
    "os._exit(0)": "exited with status 0",
    "ctypes.string_at(0)": "signal 11",
}


@pytest.fixture
def source(tmp_path):
    def write(at_import="", on_case="pass"):
        path = tmp_path / "target.py"
        path.write_text(SOURCE.format(at_import=at_import, on_case=on_case, trigger=TRIGGER))
        return str(path)

    return write


def recorded(tmp_path):
    eventually((tmp_path / "target.py.pids").exists)
    return list(map(int, (tmp_path / "target.py.pids").read_text().split()))


def test_answers_are_those_of_the_same_target_in_this_process():
    small = job()
    (tensor,) = small.tensors
    transposed = replace(tensor, x=np.ones((3, 2), "f4").T, grads=np.ones((2, 2, 3), "f4"))
    jobs = [job(length=2**17), job(dtype="bfloat16"), replace(small, tensors=(transposed, tensor))]
    with open_target("numpy", Options()) as here, Isolated("numpy", Options()) as there:
        assert there.description == here.description
        for each in jobs:
            for got, wanted in zip(there.run(each), here.run(each), strict=True):
                np.testing.assert_array_equal(got.x, wanted.x, strict=True)
                np.testing.assert_equal(got.state, wanted.state)


def test_chatter_is_swallowed_and_input_is_empty(source, capfd):
    noise = "print('{'); os.write(1, b'x' * 10**6); os.write(2, b'\\xff' * 10**6); sys.stdin.read()"
    with Isolated(source(noise, noise), Options()) as target:
        assert target.run(job(TRIGGER))[0].x.shape == (3, 3)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("death", "says"), DEATHS.items())
def test_a_death_fails_its_case_alone(source, death, says):
    with Isolated(source(on_case=f"print('last words\\x1b[2J'); {death}"), Options()) as target:
        before = target.run(job())
        lost = failure(target, job(TRIGGER))
        assert (lost.cause, says in lost.message) == ("crash", True)
        assert r"last words\x1b[2J" in lost.message
        np.testing.assert_array_equal(target.run(job())[0].x, before[0].x)


@pytest.mark.parametrize("death", [*DEATHS, "sys.exit(0)", "raise KeyboardInterrupt"])
def test_a_death_at_import_is_a_usage_error(source, death):
    with Isolated(source(death), Options()) as target, pytest.raises(UsageError, match="target"):
        _ = target.description


def test_a_hang_at_import_is_a_usage_error(source):
    with (
        Isolated(source("time.sleep(600)"), Options(timeout=0.1)) as target,
        pytest.raises(UsageError, match=r"did not start: it gave no answer in 1 s"),
    ):
        _ = target.description


def test_only_a_first_call_may_be_slow_and_a_hang_leaves_no_lock(source, tmp_path):
    at_import = """
def locked(seconds):
    open(__file__ + ".lock", "x").close()
    try:
        time.sleep(seconds)
    finally:
        os.remove(__file__ + ".lock")
"""
    with Isolated(
        source(at_import, "locked(1.5 if state[0] == 0 else 0)"), Options(timeout=1)
    ) as target:
        assert target.run(job(TRIGGER))
        lost = failure(target, job(TRIGGER))
    assert (lost.cause, "--timeout" in lost.message) == ("hang", True)
    assert not (tmp_path / "target.py.lock").exists()


def test_a_fault_of_the_harness_is_not_the_targets_crash(source):
    sabotage = "import rmsproof.targets.isolated as ours; del ours.Packed.of"
    with Isolated(source(sabotage), Options()) as target, pytest.raises(UsageError, match="itself"):
        target.run(job())


def test_an_exit_on_a_case_is_an_exception(source):
    with Isolated(source(on_case="sys.exit(0)"), Options()) as target:
        lost = failure(target, job(TRIGGER))
    assert (lost.cause, "SystemExit" in lost.message) == ("exception", True)


def test_writing_into_the_channel_is_no_answer(source):
    with Isolated(source(on_case="os.write(4, b'nonsense' * 9)"), Options()) as target:
        assert failure(target, job(TRIGGER)).cause == "bad-answer"
        assert target.run(job())


def test_a_crash_is_seen_while_a_fork_holds_the_pipes(source, tmp_path):
    fork = "record(os.fork() or time.sleep(600)); os._exit(3)"
    with Isolated(source(on_case=fork), Options()) as target:
        assert "status 3" in failure(target, job(TRIGGER)).message
    eventually(lambda: all(map(ended, recorded(tmp_path))))


def test_closing_ends_threads_and_grandchildren(source, tmp_path):
    at_import = (
        "threading.Thread(target=time.sleep, args=[600]).start()\n"
        "record(os.getpid(), sleeper(), sleeper(start_new_session=True))"
    )
    with Isolated(source(at_import), Options()) as target:
        target.run(job())
        assert not any(map(ended, recorded(tmp_path)))
    eventually(lambda: all(map(ended, recorded(tmp_path))))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_an_interrupted_harness(source, tmp_path, how):
    path = source("record(os.getpid(), sleeper()); time.sleep(600)")
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from rmsproof.targets.isolated import Isolated, Options\n"
        f"with Isolated({path!r}, Options()) as target: target.description"
    )
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL) as harness:
        pids = recorded(tmp_path)
        harness.send_signal(how)
    assert harness.returncode == -how
    eventually(lambda: all(map(ended, pids)))


def test_a_target_that_cannot_restart_fails_its_cases(source, tmp_path):
    once = "assert not os.path.exists(__file__ + '.pids'), 'locked'; record(0)"
    with Isolated(source(once, "os._exit(1)"), Options()) as target:
        failure(target, job(TRIGGER))
        assert "did not start again" in failure(target, job()).message


@pytest.mark.parametrize(("on_case", "status"), [("pass", 0), ("os._exit(0)", 1)])
def test_the_command_line_writes_clean_json_whatever_the_target_does(source, on_case, status):
    path = Path(source("print('{'); os.write(1, b'[')", f"os.write(1, b'['); {on_case}"))
    path.write_text(path.read_text().replace(f"x[0] == {TRIGGER}", "True"))
    words = ["check", path, "--case", "float32/lengths/8", "--json", "-"]
    done = subprocess.run([sys.executable, "-m", "rmsproof", *words], capture_output=True)
    assert done.returncode == status
    assert [r["status"] for r in json.loads(done.stdout)["results"]] == [("pass", "fail")[status]]
