"""The language of the theorems: what is added to SymPy's numbers, symbols, + × and powers.

Symbols are real, or whole if declared `integer`, or stand for sequences. They carry no other
assumption, so SymPy draws no conclusion about signs behind the kernel's back.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, TypeAlias

import sympy
from sympy import Basic, Symbol
from sympy.logic.boolalg import Boolean

Term: TypeAlias = Any
Claim: TypeAlias = Any


class Unproved(Exception):
    """The kernel could not follow a proof. This is the only way in which it ever says no."""


class Node(sympy.Expr):  # type: ignore[misc]
    """A real-valued term that SymPy leaves alone."""

    is_commutative = True
    is_number = False

    def __new__(cls, *arguments: Term) -> Any:
        return Basic.__new__(cls, *(sympy.sympify(a, strict=True) for a in arguments))


# ---- Claims, besides SymPy's comparisons, And, Or and Not


class Statement(Boolean):  # type: ignore[misc]
    """A claim that SymPy leaves alone."""

    __new__: Any = Node.__new__


class Equal(Statement):
    """left = right. The algebra rewrites from left to right."""


class All(Statement):
    """A conjunction that keeps its order."""


class If(Statement):
    """If(premise, conclusion)"""


class Every(Statement):
    """Every(variable, claim)"""


class Some(Statement):
    """Some(variable, claim)"""


# ---- Terms defined by cases


class Conditional(Node):
    def branches(self) -> tuple[Claim, Term, Term]:
        """A condition, the value where it holds, and the value elsewhere."""
        raise NotImplementedError


class Where(Conditional):
    def branches(self) -> tuple[Claim, Term, Term]:
        condition, then, otherwise = self.args
        return condition, then, otherwise


class Max(Conditional):
    def branches(self) -> tuple[Claim, Term, Term]:
        p, q = self.args
        return p >= q, p, q


class Min(Conditional):
    def branches(self) -> tuple[Claim, Term, Term]:
        p, q = self.args
        return p <= q, p, q


class Abs(Conditional):
    def branches(self) -> tuple[Claim, Term, Term]:
        (v,) = self.args
        return v >= 0, v, -v


# ---- Sequences, and terms defined by recursion


class Sequence(Node):
    """Sequence(k, term) is k ↦ term."""


class At(Node):
    """At(sequence, index)"""

    def __new__(cls, sequence: Term, index: Term) -> Any:
        if isinstance(sequence, Sequence):
            return put(sequence.args[1], {sequence.args[0]: index})
        return super().__new__(cls, sequence, index)


class Recursive(Node):
    """Defined at each whole index from `first` on. The index is the first argument."""

    first = 0

    def initial(self) -> Term:
        raise NotImplementedError

    def later(self) -> Term:
        """The value at an index past `first`, from values at earlier ones."""
        raise NotImplementedError

    def previous(self) -> Term:
        return self.func(self.args[0] - 1, *self.args[1:])


class Power(Recursive):
    """Power(n, base) is baseⁿ, with 0⁰ = 1."""

    def initial(self) -> Term:
        return sympy.S.One

    def later(self) -> Term:
        return self.args[1] * self.previous()


class Total(Recursive):
    """Total(n, sequence, start) is the sum of n terms of a sequence, from the index `start` on."""

    def initial(self) -> Term:
        return sympy.S.Zero

    def later(self) -> Term:
        n, sequence, start = self.args
        return self.previous() + At(sequence, start + n - 1)


# ---- Limits, by their definitions

t = Symbol("t", integer=True)
delta, bound, threshold = sympy.symbols("δ B N")


def _eventually(claim: Claim) -> Claim:
    return Some(threshold, Every(t, If(All(t >= 1, t > threshold), claim)))


class Limit(Statement):
    """Limit(sequence, value), where the value is real or +∞."""

    def meaning(self) -> Claim:
        sequence, value = self.args
        if free(self) & {t, delta, bound, threshold}:
            raise Unproved("a limit mentions a variable that its definition binds")
        if value is sympy.oo:
            return Every(bound, _eventually(At(sequence, t) > bound))
        return Every(delta, If(delta > 0, _eventually(Abs(At(sequence, t) - value) < delta)))


# ---- Variables and substitution

BINDERS = (Every, Some, Sequence)


@cache
def free(node: Basic) -> frozenset[Symbol]:
    if node.is_Symbol:
        return frozenset([node])
    inside = frozenset[Symbol]().union(*map(free, node.args))
    return inside - {node.args[0]} if isinstance(node, BINDERS) else inside


def put(node: Basic, values: Mapping[Symbol, Term]) -> Basic:
    """Substitute for free variables, all at once. Refuses to capture a variable or change a sort."""
    terms = {v: sympy.sympify(term, strict=True) for v, term in values.items() if v in free(node)}
    if any(v.is_integer and not term.is_integer for v, term in terms.items()):
        raise Unproved("only a whole number may replace an index")

    @cache
    def rebuilt(part: Basic) -> Basic:
        if free(part).isdisjoint(terms):
            return part
        if part.is_Symbol:
            return terms[part]
        if isinstance(part, BINDERS):
            variable, body = part.args
            outer = {v: terms[v] for v in free(part) & terms.keys()}
            if any(variable in free(term) for term in outer.values()):
                raise Unproved(f"a substitution would capture {variable}")
            return part.func(variable, put(body, outer))
        unevaluated = {"evaluate": False} if part.is_Relational else {}
        return part.func(*map(rebuilt, part.args), **unevaluated)

    return rebuilt(node)


def parts(*nodes: Basic) -> Iterator[Basic]:
    """Each distinct subterm once, outer ones first, without entering a sequence."""
    seen, pending = set(), list(reversed(nodes))
    while pending:
        node = pending.pop()
        if node not in seen and not isinstance(node, Sequence):
            seen.add(node)
            pending.extend(reversed(node.args))
            yield node


@cache
def quantified(claim: Claim) -> bool:
    return any(isinstance(part, Every | Some | Limit) for part in parts(claim))
