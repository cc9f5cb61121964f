"""What a process of its own adds to a passing check, and how long `--exec` takes.

Usage: python benchmarks/exec_timing.py [REPEATS]
"""

import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "examples/exec/c/optimizers.c"
CHECK = (sys.executable, "-m", "rmsproof", "check")
IN_PROCESS = (
    "import rmsproof; report = rmsproof.check('numpy'); print(report); assert report.passed"
)


def seconds(command):
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def main(repeats=5):
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/optimizers"
        subprocess.run(["cc", "-O2", EXAMPLE, "-lm", "-o", program], check=True)
        commands = {
            "`numpy`, four formats, in one process": (sys.executable, "-c", IN_PROCESS),
            "`numpy`, four formats, from the command line": (*CHECK, "numpy"),
            "the C example, float32, by `--exec`": (*CHECK, "--exec", shlex.quote(program)),
        }
        runs = [[seconds(command) for command in commands.values()] for _ in range(repeats)]
    print(f"| check | seconds, best of {repeats} |\n| --- | --- |")
    for name, times in zip(commands, zip(*runs, strict=True), strict=True):
        print(f"| {name} | {min(times):.2f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
