"""Reproduce docs/outside.md: `python benchmarks/outside.py FOLDER [LIBRARY …]`.

Installs each library into FOLDER without its dependencies, checks it in float32, and prints its
findings. Exits 1 if they are not those that the page records. Needs torch, TensorFlow and SciPy.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

WRAPPERS = Path(__file__).resolve().with_name("outside_wrappers.py")
OF_THEIR_OWN = ["optree", "graphviz", "pytorch-ranger", "tabulate", "dm-tree", "attrs"]  # imports

# The requirement, the arguments of `rmsproof check` in FOLDER, and the findings.
CHECKS = [
    ("torchopt==0.7.3", "torchopt:adagrad", ""),
    ("torchopt==0.7.3", "torchopt:rmsprop", "unexplained"),
    (
        "stable-baselines3==2.9.2",
        "stable_baselines3/common/sb2_compat/rmsprop_tf_like.py:RMSpropTFLike",
        "eps-inside-root initial-accumulator",
    ),
    (
        "pfrl==0.4.0",
        "pfrl/optimizers/rmsprop_eps_inside_sqrt.py:RMSpropEpsInsideSqrt",
        "eps-inside-root maximize-ignored",
    ),
    (
        "scikit-learn==1.9.1",
        "sklearn/neural_network/_stochastic_optimizers.py:AdamOptimizer --map lr=learning_rate_init",
        "eps-before-correction",
    ),
    (
        "pyro-ppl==1.9.2",
        "pyro/optim/clipped_adam.py:ClippedAdam",
        "eps-before-correction gradient-clipped gradient-overwritten",
    ),
    ("torch-optimizer==0.3.0", "torch_optimizer:QHAdam --algorithm adam", "gradient-overwritten"),
    ("torch-optimi==0.3.3", "optimi:Adam", "exception gradient-overwritten unexplained"),
    ("mynn==0.9.4", "mynn.optimizers.adam", "hidden-weight-decay weight-decay-ignored"),
    ("numpy-ml==0.1.2", "{}:numpy_ml_rmsprop", ""),
    ("autograd==1.9.1", "{}:autograd_rmsprop", "initial-accumulator"),
    ("climin==0.1a1", "{}:CliminRMSProp", "eps-inside-root initial-accumulator"),
    ("tinynn==0.1.1", "{}:TinynnAdaGrad", "eps-inside-root"),
    ("dezero==0.0.13", "{}:DezeroAdaGrad", ""),
    ("dm-sonnet==2.0.2", "{}:SonnetRMSProp", "eps-inside-root"),
]


def main(folder: Path, wanted: list[str]) -> int:
    if not folder.exists():
        packages = {*(requirement for requirement, _, _ in CHECKS), *OF_THEIR_OWN}
        install = ["pip", "install", "--quiet", "--no-deps", "--target", str(folder), *packages]
        subprocess.run([sys.executable, "-m", *install], check=True)
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(folder)]))
    status, file = 0, folder / "report.json"
    for requirement, arguments, recorded in CHECKS:
        if wanted and requirement.partition("==")[0] not in wanted:
            continue
        file.unlink(missing_ok=True)
        words = [word.format(WRAPPERS) for word in arguments.split()]
        done = subprocess.run(
            [
                sys.executable,
                "-m",
                "rmsproof",
                "check",
                *words,
                "--dtype=float32",
                f"--json={file}",
            ],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": path},
            capture_output=True,
            text=True,
        )
        print(f"{requirement}  {arguments.format(WRAPPERS.name)}: exit {done.returncode}")
        findings = json.loads(file.read_text())["findings"] if file.exists() else []
        for finding in findings:
            print(f"    {finding['id']}: {finding['message']}")
        found = {finding["id"] for finding in findings}
        if (done.returncode, found) != (1 if recorded else 0, set(recorded.split())):
            print(f"    DIFFERS from the page, which has: {recorded or 'a pass'}\n{done.stderr}")
            status = 1
        sys.stdout.flush()
    return status


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
