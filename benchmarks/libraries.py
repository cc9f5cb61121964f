"""Checks every library, rewrites docs/libraries.md, and prints the time that each adapter took.

It needs all the libraries, and npm for TensorFlow.js.
"""

import os
import platform
import shlex
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from rmsproof.conform.checking import check_target
from rmsproof.errors import UsageError
from rmsproof.io.files import write_atomically
from rmsproof.model.options import Options, load_dialect
from rmsproof.render.formulas import lines
from rmsproof.targets import open_target
from rmsproof.targets.process import Executable
from rmsproof_spec.rules import RULES

ROOT = Path(__file__).parent.parent
LIBRARIES = (
    "torch",
    "optax",
    "keras",
    "tensorflow",
    "tf1",
    "tfjs",
    "mlx",
    "paddle",
    "timm",
    "onnx",
    "torchrec",
    "fbgemm",
)
V1 = {"rmsprop": "RMSPropOptimizer", "adagrad": "AdagradOptimizer", "adam": "AdamOptimizer"}
TELLING = ("mixed", "epsilon", "learning-rate", "spike")  # a failure here saves running the rest

PAGE = """\
# What each library computes

`python benchmarks/libraries.py` writes this page from its own runs, on the CPU. To repeat one row, run
`rmsproof check keras --dialect keras --algorithm rmsprop --dtype float32`. The row `tensorflow` is the
raw training ops, `tf1` is `rmsproof check tensorflow --dialect tf1`, and `tfjs` is the
[JavaScript example](other-languages.md).

## Formulas and defaults

These are the declarations that `--dialect` holds a library to. A default that is not listed is a
required argument. Every case runs on each code path.

{formulas}

## Verdicts

**Own dialect** is the verdict under the declaration above, with the ids of its findings. **Worst error**
is that of any judged step of a required case, in units of the format's roundoff u; it includes the
rounding of ρ, which a ρ near 1 magnifies. **Hazards** are the hazard cases that go wrong on some code
path. **Reference** is the verdict under the reference rule, at the nearest settings. Formats that a
library refuses are left out. On Optax's jit path and MLX's compiled path the settings are run-time
inputs, so ρ is rounded before 1−ρ is formed: that raises their worst error, and gives the hazard
`rho-rounds-to-one`.

{verdicts}

## Why a library fails in its own dialect

- **torch**, on the fused path only. The kernel walks a parameter and its gradient in memory order, so
  it pairs the wrong elements if their strides differ. Autograd gives them the same strides; a gradient
  that is assigned to `.grad` may have others.
- **tensorflow, tf1, timm.** The dense RMSProp update is `r += (1−ρ)(g² − r)`, which cancels for small ρ.
  With ρ = 0, η = 1 and g = 100 and then 0.01, the second float32 step is 100, not 1. TensorFlow's
  sparse and XLA kernels pass these cases.
- **tf1.** The optimizers convert η, ρ and ε to float32 tensors (`_prepare`), whatever the variable's
  format; an η beyond float32's range raises. With sparse gradients, RMSProp does not decay the rows
  that a round skips.
- **tfjs.** Centred RMSProp subtracts ε under the root, so g = 0 gives NaN. State is found by a
  gradient's position in the call, not by its variable.
- **mlx.** A Python learning rate becomes a float32 array, which float64 shows.
- **paddle.** ρ and ε reach the kernels as float32, which float64 shows.
- **onnx.** The attributes, ε among them, are float32, which float64 shows.
- **torchrec.** State is made only by the constructor, so a group that is added later raises `KeyError`.
- **fbgemm.** With float32 weights, both forms of weight decay are ignored. With float16 weights they
  are applied, but only to the rows that a round looks up.
- **keras**, on its TensorFlow backend only. `ops.cast` takes a Python float through float32, and with it
  AdaGrad's start value and the weight decay, which float64 shows.

## Time

CPU seconds for one check in the library's own dialect: every algorithm, format and code path,
and the diagnosis, but not the import. Measured on {machine}.

{times}
"""


def opened(library, algorithm, options, folder):
    if library == "tfjs":
        return Executable(shlex.join(["node", str(folder / "serve.js")]), options)
    if library == "tf1" and options.dialect.name != "tf1":  # the adapter would turn to the raw ops
        return open_target(f"tensorflow:compat.v1.train.{V1[algorithm]}", options)
    return open_target("tensorflow" if library == "tf1" else library, options)


def failed(report, dtype):
    return any(result.dtype == dtype for result in report.failures)


def verdict(report, dtype):
    ids = dict.fromkeys(f"`{f.id}`" for f in report.findings if dtype in f.dtypes)
    return f"fails: {', '.join(ids)}" if failed(report, dtype) else "passes"


def against_reference(library, algorithm, dtypes, folder):
    """For each format, the verdict and the setting that makes it conform."""

    def check(**choice):
        options = Options(algorithms=(algorithm,), **choice)
        with opened(library, algorithm, options, folder) as target:
            routes = getattr(target, "routes", None)
            return check_target(target, options), routes[algorithm].bindings[
                0
            ].preset if routes else {}

    try:
        quick, preset = check(dtypes=dtypes, cases=TELLING)
    except UsageError:
        if load_dialect(library).conventions[algorithm].epsilon != "absent":
            raise
        return dict.fromkeys(dtypes, ("has no ε", "none"))
    hopeful = tuple(dtype for dtype in dtypes if not failed(quick, dtype))
    full = check(dtypes=hopeful)[0] if hopeful else quick
    setting = ", ".join(f"`{name}={value}`" for name, value in preset.items()) or "as it is"
    reports = {dtype: full if dtype in hopeful else quick for dtype in dtypes}
    return {d: (verdict(r, d), "none" if failed(r, d) else setting) for d, r in reports.items()}


def measure(library):
    """Its rows of the three tables."""
    dialect, formulas, verdicts, seconds, cases = load_dialect(library), [], [], 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "tfjs")
        if library == "tfjs":
            shutil.copytree(ROOT / "examples/exec/tfjs", folder)
            subprocess.run(["npm", "install", "--silent"], cwd=folder, check=True)
        for algorithm in dialect.conventions:
            options = Options(algorithms=(algorithm,), dialect=dialect)
            with opened(library, algorithm, options, folder) as target:
                began = time.process_time()
                report = check_target(target, options)
                seconds += time.process_time() - began
                paths = target.description.offers[algorithm].paths
            ran = [result for result in report.results if result.status != "unsupported"]
            cases += len(ran)
            formulas.append(declaration(dialect, algorithm, report.versions, paths))
            dtypes = tuple(dict.fromkeys(result.dtype for result in ran))
            for dtype, reference in against_reference(library, algorithm, dtypes, folder).items():
                error = max(r.error for r in ran if (r.dtype, r.tier) == (dtype, "required"))
                hazards = sorted(
                    {r.case.split("/")[-1] for r in report.hazards if r.dtype == dtype}
                )
                own = (verdict(report, dtype), f"{error:.3g}", ", ".join(hazards))
                verdicts.append((library, algorithm, dtype, *own, *reference))
    return formulas, verdicts, [] if library == "tfjs" else [(library, cases, f"{seconds:.0f}")]


def declaration(dialect, algorithm, versions, paths):
    convention = dialect.conventions[algorithm]
    rule, defaults = RULES[algorithm], convention.defaults or {}
    conventions = [
        convention.momentum and f"momentum with η {convention.momentum[3:]} the buffer",
        convention.weight_decay
        and f"{convention.weight_decay} weight decay".replace("either", "coupled or decoupled"),
        convention.centered and "centring",
    ]
    return (
        dialect.name,
        ", ".join(f"{name} {version}" for name, version in versions.items()),
        algorithm,
        "<br>".join(f"`{line}`" for line in lines(convention.formulas(rule)[0])),
        ", ".join(f"{rule.settings[name].symbol} = {v:g}" for name, v in defaults.items()),
        ", ".join(filter(None, conventions)),
        ", ".join(paths),
    )


def table(head, rows):
    head = head.split(", ")
    return "\n".join(
        f"| {' | '.join(map(str, row))} |" for row in (head, ["---"] * len(head), *rows)
    )


def publish(measured):
    formulas, verdicts, times = (
        [row for rows in part for row in rows] for part in zip(*measured, strict=True)
    )
    timing = table("library, cases run, CPU seconds", times)
    page = PAGE.format(
        formulas=table(
            "library, version, algorithm, formula, defaults, extensions, code paths", formulas
        ),
        verdicts=table(
            "library, algorithm, format, own dialect, worst error, hazards, reference, conforms with",
            verdicts,
        ),
        machine=f"{os.cpu_count()} {platform.machine()} cores under {platform.system()}",
        times=timing,
    )
    write_atomically(ROOT / "docs/libraries.md", page.encode())
    print(timing)


if __name__ == "__main__":
    # A process for each, since the libraries' runtimes do not all get along.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        publish(list(pool.map(measure, LIBRARIES)))
