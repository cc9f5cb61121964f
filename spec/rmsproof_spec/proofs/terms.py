"""The language of the theorems: what is added to SymPy's numbers, symbols, + × and powers.

Symbols are real, or whole if declared `integer`, or stand for sequences. `language` refuses any other
assumption, so SymPy draws no conclusion about signs behind the kernel's back.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, TypeAlias

import sympy
from sympy import Basic, Dummy, Ge, Le, Symbol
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
        return Ge(p, q, evaluate=False), p, q


class Min(Conditional):
    def branches(self) -> tuple[Claim, Term, Term]:
        p, q = self.args
        return Le(p, q, evaluate=False), p, q


class Abs(Conditional):
    def branches(self) -> tuple[Claim, Term, Term]:
        (v,) = self.args
        return Ge(v, 0, evaluate=False), v, -v


# ---- Sequences, and terms defined by recursion


class Sequence(Node):
    """Sequence(k, term) is k ↦ term."""


class At(Node):
    """At(sequence, index)"""

    sequences = (0,)  # the positions of the arguments that are sequences

    def __new__(cls, sequence: Term, index: Term) -> Any:
        if isinstance(sequence, Sequence):
            return put(sequence.args[1], {sequence.args[0]: index})
        return super().__new__(cls, sequence, index)


class Recursive(Node):
    """A real number at each whole index, of which nothing is known before `first`.

    The index is the first argument.
    """

    first = 0
    sequences: tuple[int, ...] = ()

    def reads(self, index: Term) -> Claim:
        """Holds wherever the value depends on its sequences."""
        return index >= 1

    def initial(self) -> Term:
        raise NotImplementedError

    def later(self) -> Term:
        """The value at an index past `first`, from values at earlier ones."""
        raise NotImplementedError

    def previous(self) -> Term:
        return self.func(self.args[0] - 1, *self.args[1:])

    def definition(self) -> tuple[Term, dict[Symbol, Term]]:
        """The value with placeholders for all arguments but the index, and what they stand for."""
        index, *arguments = self.args
        value, placeholders = _general_value(self.func, index, len(arguments))
        return value, dict(zip(placeholders, arguments, strict=True))


@cache
def _general_value(kind: Any, index: Term, count: int) -> tuple[Term, list[Symbol]]:
    placeholders = [Dummy() for _ in range(count)]
    general = kind(index, *placeholders)
    return general.initial() if index == kind.first else general.later(), placeholders


class Power(Recursive):
    """Power(n, base) is baseⁿ, with 0⁰ = 1."""

    def initial(self) -> Term:
        return sympy.S.One

    def later(self) -> Term:
        return self.args[1] * self.previous()


class Total(Recursive):
    """Total(n, sequence, start) is the sum of n terms of a sequence, from the index `start` on."""

    sequences = (1,)

    def reads(self, index: Term) -> Claim:
        n, _, start = self.args
        return All(Ge(index, start, evaluate=False), Le(index + 1, start + n, evaluate=False))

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

    sequences = (0,)

    def reads(self, index: Term) -> Claim:
        return index >= 1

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


def whole(term: Term) -> bool:
    """Whether a term is a polynomial in whole variables, with whole coefficients."""
    if term.is_Add or term.is_Mul:
        return all(map(whole, term.args))
    if term.is_Pow:
        return bool(term.exp.is_Integer and term.exp > 0) and whole(term.base)
    return bool(term.is_Integer or (term.is_Symbol and term.is_integer))


Changes: TypeAlias = frozenset[tuple[Symbol, Term]]


def changes_to(node: Basic, values: Mapping[Symbol, Term]) -> Changes:
    """Those of the values that change the node."""
    terms = ((v, sympy.sympify(values[v], strict=True)) for v in free(node) if v in values)
    return frozenset((v, term) for v, term in terms if term != v)


def put(node: Basic, values: Mapping[Symbol, Term]) -> Basic:
    """Substitute for free variables, all at once. Refuses to capture a variable.

    SymPy simplifies the result, which means the same only where `language.demands` are met.
    """
    return _rebuilt(node, changes_to(node, values))


@cache
def _rebuilt(node: Basic, changes: Changes) -> Basic:
    values = dict(changes)
    if not values:
        return node
    if node.is_Symbol:
        if node.is_integer and not whole(values[node]):
            raise Unproved("only a whole number may replace an index")
        return values[node]
    if isinstance(node, BINDERS) and any(node.args[0] in free(term) for term in values.values()):
        raise Unproved(f"a substitution would capture {node.args[0]}")
    unevaluated = {"evaluate": False} if node.is_Relational else {}
    try:
        return node.func(*(put(part, values) for part in node.args), **unevaluated)
    except TypeError as error:  # such as a comparison with 1/0
        raise Unproved(f"a substitution leaves real algebra: {error}") from None


def parts(*nodes: Basic) -> Iterator[Basic]:
    """Each distinct subterm once, outer ones first, without entering a sequence."""
    seen, pending = set(), list(reversed(nodes))
    while pending:
        node = pending.pop()
        if node not in seen and not isinstance(node, Sequence):
            seen.add(node)
            pending.extend(reversed(node.args))
            yield node


def conjuncts(claim: Claim) -> Iterator[Claim]:
    if isinstance(claim, All):
        for member in claim.args:
            yield from conjuncts(member)
    else:
        yield claim


@cache
def quantified(claim: Claim) -> bool:
    return any(isinstance(part, Every | Some | Limit) for part in parts(claim))
