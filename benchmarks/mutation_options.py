"""The mutation score in options, vector bodies and state, on a torch optimizer in float32."""

import ast
import re
import sys
from collections import Counter

import torch
from mutants import OPERATORS, mutated

from rmsproof.cases.crossed import crossed_trial
from rmsproof.conform.crossing import crossings_for
from rmsproof.conform.running import Runner
from rmsproof.conform.selection import trials_for
from rmsproof.model.options import Options, load_dialect
from rmsproof.targets import open_target
from rmsproof_spec.formats import FLOAT32
from rmsproof_spec.rules import RMSPROP

# As in a real library, each loop has its own copy of the options.
KERNEL = """
    def {name}(self, x, g, r, m, b, group):
        if group["maximize"]:
            g = -g
        if group["weight_decay"]:
            g = g + group["weight_decay"] * x
        r[:] = group["rho"] * r + (1 - group["rho"]) * g * g
        v = r
        if group["centered"]:
            m[:] = group["rho"] * m + (1 - group["rho"]) * g
            v = r - m * m
        step = g / (v.sqrt() + group["eps"])
        if group["momentum"]:
            b[:] = group["momentum"] * b + step
            step = b
        x[:] = x - group["lr"] * step
"""
LOOPS = ("tail", "body", "chunk")
SOURCE = """
class RMSProp(torch.optim.Optimizer):
    def __init__(
        self, params, lr, rho, eps, momentum=0, centered=False, weight_decay=0, maximize=False
    ):
        settings = {k: v for k, v in locals().items() if k not in ("self", "params", "__class__")}
        super().__init__(params, settings)

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                if p.grad is not None:
                    self.update(p, group)

    def update(self, p, group):
        state = self.state[p]
        if not state:
            state["r"] = p.new_zeros(p.numel())
            state["m"] = p.new_zeros(p.numel())
            state["b"] = p.new_zeros(p.numel())
        x = p.flatten().clone()
        g = p.grad.to_dense().flatten()
        arrays = (x, g, state["r"], state["m"], state["b"])
        whole = len(x) - len(x) % 16
        if len(x) >= 32768:
            for start in range(0, whole, 8192):
                self.chunk(*(a[start : min(start + 8192, whole)] for a in arrays), group)
        else:
            self.body(*(a[:whole] for a in arrays), group)
        self.tail(*(a[whole:] for a in arrays), group)
        p.copy_(x.view(p.shape))

    def state_dict(self):
        saved = super().state_dict()
        for key, state in saved["state"].items():
            saved["state"][key] = {"r": state["r"], "m": state["m"], "b": state["b"]}
        return saved
""" + "".join(KERNEL.format(name=name) for name in LOOPS)

# Patterns of the mutants that compute the very same function, with model-written reasons.
EQUIVALENT = {
    r"^if (group\['(weight_decay|momentum)'\] or True)": "an amount of 0 changes nothing",
    r"^if len\(x\) >= ": "both branches are right for every length",
    r"^whole = len\(x\)( [-+*%] \(?len\(x\)( [-*%] \d+\)?)?| [-%] 16)?$": "any split is right",
    r"^m\[:\] = group\['rho'\] \* m - ": "only the square of m is used",
    r"^delete saved\[|^saved.*clone": "the same state is saved",
    r"^x = p.flatten\(\)$": "x is copied back in any case",
}


def _expression(text):
    return ast.parse(text, mode="eval").body


def replacements(node):
    if isinstance(node, ast.Assign | ast.Expr):
        yield ast.Pass()
    if isinstance(node, ast.If):
        for forced in ("or True", "and False"):
            yield ast.If(_expression(f"{ast.unparse(node.test)} {forced}"), node.body, node.orelse)
    if not isinstance(node, ast.expr) or isinstance(getattr(node, "ctx", None), ast.Store):
        return
    text = ast.unparse(node)
    if isinstance(node, ast.BinOp):
        yield from (ast.BinOp(node.left, op(), node.right) for op in OPERATORS)
        yield from (node.left, node.right)
    if isinstance(node, ast.Constant) and type(node.value) is int:
        yield from (ast.Constant(node.value + change) for change in (1, -1))
    edits = {
        r"group\['\w+'\]": (
            text.replace("group", "self.defaults"),
            text.replace("group", "self.param_groups[-1]"),
        ),
        r"state\['\w'\]": (f"0 * {text}", f"{text}.half().float()", f"{text}.clone()"),
        r"self.state\[p\]": (
            "self.state[group['params'][0]]",
            "self.state[self.param_groups[0]['params'][0]]",
            "{}",
        ),
        r"p.new_zeros.*": ("p.new_ones(p.numel())", "torch.zeros(p.numel()).half()"),
        r"p.grad.to_dense\(\).flatten\(\)": (
            "p.grad.to_dense().as_strided((p.numel(),), (1,))",
            "p.grad.to_dense().as_strided(p.shape, p.stride()).flatten()",
        ),
        r"p.flatten\(\).clone\(\)": ("p.flatten()",),
        r"self.param_groups|group\['params'\]": (f"{text}[:1]", f"{text}[-1:]"),
    }
    for pattern, texts in edits.items():
        if re.fullmatch(pattern, text):
            yield from map(_expression, texts)


OPTIONS = Options(algorithms=("rmsprop",), dialect=load_dialect("torch"))
(FORMULA,) = OPTIONS.dialect.convention(RMSPROP).formulas(RMSPROP)


def runner_of(source):
    namespace = {"torch": torch}
    exec(source, namespace)  # this file's own template, never a user's text
    return Runner(open_target(namespace["RMSProp"], OPTIONS), RMSPROP, "float32", "", [FORMULA])


def required_trials():
    offered = runner_of(SOURCE).offer.features
    rows = crossings_for(RMSPROP, "float32", offered, OPTIONS)
    trials = [crossed_trial(RMSPROP, FLOAT32, row) for row in rows]
    trials += trials_for(RMSPROP, "float32", offered, OPTIONS)[0]
    return [trial for trial in trials if trial.case.tier == "required"]


def fails(source, trials):
    """The trial that fails moves to the front, as it is likely to fail the next mutant too."""
    runner = runner_of(source)
    for i, trial in enumerate(trials):
        if runner.attempt(trial).result(FORMULA).status == "fail":
            trials.insert(0, trials.pop(i))
            return True
    return False


def located():
    """Each mutant's method, changed line and source."""
    lines = ast.unparse(ast.parse(SOURCE)).splitlines()
    starts = {n: m[1] for n, line in enumerate(lines, 1) if (m := re.search(r"def (\w+)", line))}
    for n, label, source in mutated(SOURCE, replacements):
        method = starts[max(start for start in starts if start <= n)]
        if method != "__init__":
            yield method, label, source


def main():
    torch.set_num_threads(1)
    trials, counts = required_trials(), Counter()
    assert not fails(SOURCE, trials)
    for method, label, source in located():
        failed = fails(source, trials)
        equivalent = any(re.search(pattern, label) for pattern in EQUIVALENT)
        row = "equivalent" if equivalent else method if method in LOOPS else "state and dispatch"
        counts[row, failed] += 1
        if equivalent == failed:
            counts["misjudged"] += 1
            print(f"misjudged: {method}: {label}", file=sys.stderr)
    print("| mutants | count | failed |\n| --- | --- | --- |")
    for row in (*LOOPS, "state and dispatch", "equivalent"):
        print(f"| {row} | {counts[row, False] + counts[row, True]} | {counts[row, True]} |")
    return bool(counts["misjudged"])


if __name__ == "__main__":
    sys.exit(main())
