"""The Node test of an export reaches the verdicts that `check` reaches on the same code."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from command_line import rmsproof
from processes import ROOT, verdict

SERVER = """
const optimizers = require("./optimizers.js");
const can = { dtypes: ["float64", "float32"], features: ["schedule", "accumulator"] };
const lossless = (_, v) => (typeof v === "number" && !isFinite(v) ? String(v) : v);
require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { protocol, id, algorithm, dtype, tensors: [given] = [] } = JSON.parse(line);
  const algorithms = { rmsprop: can, adagrad: can };
  if (protocol) return console.log(JSON.stringify({ protocol, algorithms }));
  const Tensor = dtype === "float32" ? Float32Array : Float64Array;
  const x = Tensor.from(given.x), r = Tensor.from(given.accumulator ?? x.map(() => 0));
  const out = { x: [given.x], accumulator: [] };
  given.grads.forEach((g, t) => {
    optimizers[algorithm](x, Tensor.from(g), r, { ...given, lr: given.lr[t] });
    out.x.push([...x]), out.accumulator.push([...r]);
  });
  console.log(JSON.stringify({ id, tensors: [out] }, lossless));
});
"""
INSIDE = ("(Math.sqrt(r[i]) + eps)", "Math.sqrt(r[i] + eps)")
FLOAT32 = ("--dtype", "float32")
BOTH = ("--dtype", "float64", *FLOAT32)


@pytest.mark.parametrize(
    ("edit", "selection", "right"),
    [
        (("", ""), BOTH, True),
        (INSIDE, FLOAT32, False),
        (INSIDE, (*FLOAT32, "--algorithm", "rmsprop", "--dialect", "keras"), True),
        ((" + eps)", ")"), FLOAT32, False),
        (("(lr * g[i])", "Math.fround(lr * g[i])"), BOTH, False),
        (("(lr * g[i])", "(lr * g[i] * (1 + 2 ** -19))"), FLOAT32, False),
    ],
    ids=["right", "eps-inside", "eps-inside-as-keras", "eps-absent", "narrow", "bias-of-32u"],
)
def test_node_and_check_agree_case_by_case(tmp_path, edit, selection, right):
    shutil.copytree(ROOT / "examples/export", tmp_path, dirs_exist_ok=True)
    code = tmp_path / "optimizers.js"
    code.write_text(code.read_text().replace(*edit))
    (tmp_path / "serve.js").write_text(SERVER)
    assert rmsproof("vectors", "export", *selection, "--out", tmp_path / "set.json").status == 0

    node = subprocess.run(
        ["node", "--test", "--test-reporter=tap", "vectors.test.js"],
        cwd=tmp_path,
        env=os.environ | {"VECTORS": "set.json"},
        capture_output=True,
        text=True,
    )
    said = {
        case: word == "ok"
        for word, case in re.findall(r"(?m)^(ok|not ok) \d+ - (\S+)", node.stdout)
    }
    status, report = verdict("--exec", shlex.join(["node", str(tmp_path / "serve.js")]), *selection)
    core = (r for r in report["results"] if r["section"] == "core")
    stored = (r for r in core if r["family"] not in ("lengths", "crossed"))
    assert said == {r["case"]: r["status"] != "fail" for r in stored if r["tier"] == "required"}
    assert node.returncode == status == (0 if right else 1)
