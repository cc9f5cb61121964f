"""Mutants of a plain implementation, made mechanically, one small edit each."""

import ast
import copy

import ml_dtypes
import numpy as np

TEMPLATE = """
def {name}(x, grads, *, lr, {settings}):
    rounds, d = grads.shape
    out = np.zeros((rounds + 1, d), x.dtype)
    out[0] = x
    r = np.zeros(d, x.dtype)
    for t in range(0, rounds):
        for start in range(0, d, 96):
            stop = start + 96 if start + 96 < d else d
            g = grads[t, start:stop]
            r[start:stop] = {accumulate}
            root = np.sqrt(r[start:stop])
            step = lr[t] * g / (root + eps)
            out[t + 1, start:stop] = out[t, start:stop] - step
    return out
"""
SOURCES = {
    "rmsprop": TEMPLATE.format(
        name="rmsprop", settings="rho, eps", accumulate="rho * r[start:stop] + (1 - rho) * g**2"
    ),
    "adagrad": TEMPLATE.format(name="adagrad", settings="eps", accumulate="r[start:stop] + g**2"),
}
OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div)
COMPARISONS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)
INDICES, REALS = ("t", "start", "stop", "d", "rounds"), ("g", "root", "step", "rho", "eps")
# Each is a subtle change to any real quantity `v`.
WRAPPERS = (
    "narrow(v, x.dtype)",
    "-v",
    "abs(v)",
    "v * 1.00001",
    "v + 1e-12",
    "np.minimum(v, 1e6)",
    "np.maximum(v, -1e6)",
    "np.where(abs(v) < 1e-12, 0, v)",
)


def narrow(v, dtype):
    return (
        np.asarray(v)
        .astype(np.float32 if dtype == np.float64 else ml_dtypes.bfloat16)
        .astype(dtype)
    )


def _parsed(text):
    return ast.parse(text, mode="eval").body


def _is_real(node):
    if isinstance(node, ast.Name):
        return node.id in REALS
    if isinstance(node, ast.BinOp):
        return _is_real(node.left) or _is_real(node.right)
    return isinstance(node, ast.Subscript)


def _replacements(node, names):
    """What one node may become."""
    if isinstance(node, ast.Assign):
        yield ast.Pass()
    if not isinstance(node, ast.expr) or isinstance(getattr(node, "ctx", None), ast.Store):
        return
    if isinstance(node, ast.BinOp):
        yield from (ast.BinOp(node.left, op(), node.right) for op in OPERATORS)
        yield from (node.left, node.right)
        if isinstance(node.op, ast.Sub | ast.Div):
            yield ast.BinOp(node.right, node.op, node.left)
    if isinstance(node, ast.Compare):
        yield from (ast.Compare(node.left, [op()], node.comparators) for op in COMPARISONS)
        yield from (ast.Constant(True), ast.Constant(False))
    if isinstance(node, ast.Constant):
        yield from (ast.Constant(n) for n in (node.value + 1, node.value - 1, 2 * node.value, 0))
    if isinstance(node, ast.Name):
        kin = next((group for group in (INDICES, REALS) if node.id in group), ())
        yield from (_parsed(name) for name in kin if name in names)
        if node.id in INDICES:
            for edit in ("{} + 1", "{} - 1", "{} % 256", "{} % 65536", "0"):
                yield _parsed(edit.format(node.id))
    if isinstance(node, ast.Attribute):
        swaps = {"sqrt": ("cbrt", "abs", "square", "log1p"), "zeros": ("ones",)}
        yield from (ast.Attribute(node.value, name) for name in swaps.get(node.attr, ()))
    if _is_real(node):
        yield from (_parsed(w.replace("v", f"({ast.unparse(node)})")) for w in WRAPPERS)


class _Swap(ast.NodeTransformer):
    def __init__(self, old, new):
        self.old, self.new = old, new

    def visit(self, node):
        return self.new if node is self.old else self.generic_visit(node)


def compiled(algorithm, source):
    namespace = {"np": np, "narrow": narrow}
    exec(source, namespace)  # this file's own template, never a user's text
    return namespace[algorithm]


def mutated(text, replacements):
    """For each edit that `replacements(node)` allows: the line's number, the new line, the source."""
    tree = ast.parse(text)
    original = ast.unparse(tree)
    seen = {original}
    for position, node in enumerate(ast.walk(tree)):
        for new in replacements(node):
            clone = copy.deepcopy(tree)
            source = ast.unparse(_Swap(list(ast.walk(clone))[position], new).visit(clone))
            if source not in seen:
                seen.add(source)
                pairs = enumerate(zip(original.splitlines(), source.splitlines(), strict=True), 1)
                n, (old, line) = next((n, pair) for n, pair in pairs if pair[0] != pair[1])
                yield n, f"delete {old.strip()}" if line.strip() == "pass" else line.strip(), source


def mutants(algorithm):
    """Pairs of the changed line and the function."""
    text = SOURCES[algorithm]
    names = {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)}
    for _, label, source in mutated(text, lambda node: _replacements(node, names)):
        yield label, compiled(algorithm, source)
