"""Single mechanical edits to a source file of the specification."""

import ast
import copy
from typing import NamedTuple


def _both_ways(*pairs):
    return {p: q for pair in pairs for p, q in (pair, pair[::-1])}


OPERATORS = _both_ways(
    *((ast.Add, ast.Sub), (ast.Mult, ast.Div), (ast.BitAnd, ast.BitOr), (ast.And, ast.Or))
) | {ast.Pow: ast.Mult}
BOUNDARIES = _both_ways((ast.Lt, ast.LtE), (ast.Gt, ast.GtE))
OPPOSITES = _both_ways(
    *((ast.Lt, ast.GtE), (ast.Gt, ast.LtE), (ast.Eq, ast.NotEq), (ast.In, ast.NotIn)),
    (ast.Is, ast.IsNot),
)
NAMES = _both_ways(
    *(("lo", "hi"), ("low", "high"), ("minimum", "maximum"), ("magnitude", "mignitude")),
    *(("tiny", "subnormal"), ("state", "step"), ("void", "underflow"), ("before", "after")),
    *(("any", "all"), ("p", "q"), ("POSITIVE", "NONNEGATIVE")),
) | {"FRACTION": "NONNEGATIVE"}
# Calls that can be left out, as they give something of the kind that they are given.
METHODS = {"_outward", "_underflowed", "scaled", "padded", "unbounded", "under"}
FUNCTIONS = {"abs", "size", "sqrt", "square", "rounded", "_allow_underflow", "rint"}
# Not mathematics: types, decorators, and the values that cases try and diagnoses guess.
SKIPPED_FIELDS = {"annotation", "returns", "decorator_list", "bases"}
SKIPPED_KEYWORDS = {"frozen", "eq", "strict", "values", "typical"}


class Edit(NamedTuple):
    function: str  # the outermost that holds it, or "" at the top of a module or a class
    text: str
    tree: ast.Module


def _changed(node, **fields):
    node = copy.copy(node)
    vars(node).update(fields)
    return node


def replacements(node):
    """What one node may become."""
    match node:
        case ast.BinOp(left, op, right) if type(op) in OPERATORS:
            yield from (_changed(node, op=OPERATORS[type(op)]()), left, right)
        case ast.BoolOp(op, values):
            yield from (_changed(node, op=OPERATORS[type(op)]()), *values)
        case ast.UnaryOp():
            yield node.operand
        case ast.Compare(_, ops):
            for k, op in enumerate(ops):
                for swaps in (BOUNDARIES, OPPOSITES):
                    if type(op) in swaps:
                        yield _changed(node, ops=[*ops[:k], swaps[type(op)](), *ops[k + 1 :]])
        case ast.Constant(bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(int(value)):
            yield from (ast.Constant(value + 1), ast.Constant(value - 1))
        case ast.Constant(float(value)):
            yield from (ast.Constant(2 * value or 1.0), ast.Constant(value / 2 or -1.0))
        case ast.Attribute(_, name, ast.Load()) if name in NAMES:
            yield _changed(node, attr=NAMES[name])
        case ast.Name(name, ast.Load()) if name in NAMES:
            yield _changed(node, id=NAMES[name])
        case ast.Call(ast.Attribute(owner, name)) if name in METHODS:
            yield owner
        case ast.Call(ast.Attribute(attr=name) | ast.Name(name), [operand]) if name in FUNCTIONS:
            yield operand
        case ast.IfExp():
            yield from (node.body, node.orelse)
        case ast.If():
            yield from (_changed(node, test=ast.Constant(truth)) for truth in (True, False))
        case ast.Expr(ast.Call()) | ast.Assign([ast.Attribute() | ast.Subscript()]):
            yield ast.Pass()


def _skipped(node):
    if isinstance(node, ast.keyword):
        return node.arg in SKIPPED_KEYWORDS
    return isinstance(node, ast.AnnAssign) and ast.unparse(node.annotation) == "TypeAlias"


def _variants(node, scope=(), function=""):
    """For each edit inside a node: the function that it is in, and the node as it then is."""
    for new in replacements(node):
        yield function, new
    if isinstance(node, ast.ClassDef | ast.FunctionDef) and not function:
        scope = (*scope, node.name)
        function = ".".join(scope) if isinstance(node, ast.FunctionDef) else ""
    for field, value in ast.iter_fields(node):
        members = value if isinstance(value, list) else [value]
        for k, member in enumerate(members):
            if field in SKIPPED_FIELDS or not isinstance(member, ast.AST) or _skipped(member):
                continue
            for where, new in _variants(member, scope, function):
                new = [*value[:k], new, *value[k + 1 :]] if members is value else new
                yield where, _changed(node, **{field: new})


def _near(new, old):
    """The new line, or of a long one the part around the change."""
    if len(new) <= 70:
        return new
    change = next(k for k in range(len(new) + 1) if new[k : k + 1] != old[k : k + 1])
    return f"…{new[max(change - 35, 0) : change + 25]}…"


def edits(source):
    """Each edit, with the line that it changes as that line then reads."""
    tree = ast.parse(source)
    original = ast.unparse(tree).splitlines()
    for function, edited in _variants(tree):
        lines = zip(original, ast.unparse(edited).splitlines(), strict=False)
        if changed := next(((old, new) for old, new in lines if old != new), None):
            old, new = map(str.strip, changed)
            yield Edit(function, f"delete {old}" if new == "pass" else _near(new, old), edited)
