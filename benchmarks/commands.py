"""Whole-process times of the commands, beside a script that compares 100 steps with torch's."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"
USUAL_TEST = f"""
import sys; sys.path.insert(0, {str(EXAMPLES)!r})
import torch
from right import rmsprop

x, grads = torch.randn(1000), torch.randn(100, 1000)
ours = rmsprop(x.numpy().copy(), grads.numpy(), lr=[0.01] * 100, rho=0.99, eps=1e-8)
optimizer = torch.optim.RMSprop([x])
for g, row in zip(grads, ours[1:]):
    x.grad = g
    optimizer.step()
    torch.testing.assert_close(torch.from_numpy(row), x)
"""
PLANTED = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})
import beside_tests  # noqa: F401
from oracles.planted import planted
"""
THREE_FAULTS = f"""{PLANTED}
faults = {{"eps-floor": None, "initial-accumulator": 0.37, "hidden-momentum": 0.61}}
rmsprop, adagrad = planted("rmsprop", faults), planted("adagrad", faults)
"""
AS_KERAS = f"""{PLANTED}
rmsprop = planted("rmsprop", {{"eps-inside-root": None}})
adagrad = planted("adagrad", {{"eps-inside-root": None, "initial-accumulator": 0.1}})
"""
UNKNOWN_FAULT = (EXAMPLES / "right.py").read_text("utf-8").replace("eta * g", "eta * np.tanh(g)")


def seconds(command, status):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, command)], capture_output=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return time.perf_counter() - start


def main(repeats=5):
    with tempfile.TemporaryDirectory() as scratch:
        three, unknown = Path(scratch, "three.py"), Path(scratch, "unknown.py")
        three.write_text(THREE_FAULTS, "utf-8")
        unknown.write_text(UNKNOWN_FAULT, "utf-8")
        (as_keras := Path(scratch, "as_keras.py")).write_text(AS_KERAS, "utf-8")
        run = ("-m", "rmsproof")
        compared = {
            "the torch script": (("-c", USUAL_TEST), 0),
            "`check`, passing: both algorithms": ((*run, "check", EXAMPLES / "right.py"), 0),
            "`check`, passing in another dialect": (
                (*run, "check", as_keras, "--dialect", "keras"),
                0,
            ),
            "`check`, two faults in RMSProp": ((*run, "check", EXAMPLES / "wrong.py"), 1),
            "`check`, three faults in both algorithms": ((*run, "check", three), 1),
            "`check`, an unknown fault in both": ((*run, "check", unknown), 1),
            "`check numpy`: four formats, all extensions": ((*run, "check", "numpy"), 0),
            "`identify`": ((*run, "identify", EXAMPLES / "wrong.py"), 0),
        }
        times = {name: [] for name in compared}
        for _ in range(repeats):  # in turn, so that a busy spell slows all alike
            for name, call in compared.items():
                times[name].append(seconds(*call))
        for name, command in {
            "`fuzz`, 1,000 examples": ("fuzz", EXAMPLES / "right.py", "--examples", 1000),
            "`prove`": ("prove",),
            "`vectors build`": ("vectors", "build", "--out", Path(scratch, "vectors")),
        }.items():
            times[name] = [seconds((*run, *command), 0)]
    baseline = statistics.median(times["the torch script"])
    print("| command | seconds | share of the torch script's time |\n| --- | --- | --- |")
    for name, measured in times.items():
        median = statistics.median(measured)
        print(
            f"| {name} | {median:.2f} | {f'{median / baseline:.2f}' if name in compared else ''} |"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
