"""The second checker: z3 decides each obligation afresh. It shares no code with `algebra`."""

import operator
from functools import cache, reduce
from typing import Any

import sympy
import z3

from .kernel import Obligation
from .terms import All, Conditional, Equal, If, Term

# z3 is quickest where an obligation is linear in its products, and complete only on the last of
# these. Each can stall where another does not, so they take turns, with more time in each turn.
SOLVERS = (
    lambda: z3.With("smt", **{"arith.nl": False}).solver(),
    z3.SimpleSolver,
    lambda: z3.Tactic("qfnra-nlsat").solver(),
)
MILLISECONDS = (200, 2_000, 20_000)

_OPERATIONS: dict[Any, Any] = {
    sympy.Add: z3.Sum,
    sympy.Mul: z3.Product,
    sympy.And: z3.And,
    sympy.Or: z3.Or,
    sympy.Not: z3.Not,
    sympy.Ge: operator.ge,
    sympy.Gt: operator.gt,
    sympy.Le: operator.le,
    sympy.Lt: operator.lt,
    sympy.Eq: operator.eq,
    sympy.Ne: operator.ne,
    All: z3.And,
    If: z3.Implies,
    Equal: operator.eq,
}


@cache
def _translated(node: Term) -> tuple[Any, dict[Term, Any]]:
    """The node in z3, and the definitions of the roots and reciprocals that it has variables for."""
    if node in (sympy.true, sympy.false):
        return z3.BoolVal(bool(node)), {}
    if node.is_Rational:
        return z3.RealVal(f"{node.p}/{node.q}"), {}
    if node.is_Pow:
        return _power(node.base, node.exp)
    if isinstance(node, Conditional):
        operation, arguments = z3.If, node.branches()
    elif type(node) in _OPERATIONS:
        operation, arguments = _OPERATIONS[type(node)], node.args
    else:
        return z3.FreshReal(), {}
    members = [_translated(argument) for argument in arguments]
    definitions: dict[Term, Any] = reduce(operator.or_, (member[1] for member in members), {})
    return operation(*(member[0] for member in members)), definitions


@cache
def _power(base: Term, exponent: Term) -> tuple[Any, dict[Term, Any]]:
    root = sympy.S.Half
    whole = exponent.is_Integer or exponent == root
    v, definitions = _translated(base) if whole else _power(base, sympy.Rational(1, exponent.q))
    if exponent == root:
        s = z3.FreshReal()
        return s, definitions | {(base, root): z3.Implies(v >= 0, z3.And(s >= 0, s * s == v))}
    if exponent.p < 0:
        v = 1 / v  # z3 leaves 1/0 unspecified
    return reduce(operator.mul, [v] * abs(exponent.p)), definitions


@cache
def decide(obligation: Obligation) -> str:
    """One of "proved", "false" and "unknown"."""
    denial, definitions = _translated(sympy.Not(If(All(*obligation.facts), obligation.goal)))
    for patience in MILLISECONDS:
        for make in SOLVERS:
            solver = make()
            solver.set(timeout=patience, ctrl_c=False)  # or z3 would swallow the interrupt
            solver.add(denial, *definitions.values())
            if (answer := solver.check()) != z3.unknown:
                return "proved" if answer == z3.unsat else "false"
    return "unknown"
