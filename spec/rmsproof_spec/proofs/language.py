"""Which of SymPy's expressions are terms and claims here, and where they are defined.

To both checkers, 1/0 and the root of a negative number are real numbers about which nothing is known.
But SymPy simplifies whatever it builds, so that x/x is 1 and (√x)² is x, and that is right only where
the term was defined. So each substitution comes with `demands`, read off before it is simplified.
"""

from collections.abc import Iterator, Mapping
from functools import cache

import sympy
from sympy import Add, And, Ge, Gt, Mul, Ne, Not, Or, Pow, S, Symbol

from .terms import (
    All,
    At,
    Changes,
    Claim,
    Conditional,
    Equal,
    Every,
    If,
    Limit,
    Recursive,
    Sequence,
    Some,
    Term,
    Unproved,
    Where,
    changes_to,
    free,
    put,
    whole,
)

# ---- What may be written


def _refuse(node: Term, expected: str) -> None:
    raise Unproved(f"{node!s:.80} is not {expected}")


def _check_variable(node: Term) -> None:
    if type(node) is not Symbol or node not in (Symbol(node.name), Symbol(node.name, integer=True)):
        _refuse(node, "a variable whose only assumption, if any, is `integer`")


def _check_simplified(node: Term) -> None:
    """What was built with `evaluate=False` could cancel later, when a variable is only renamed."""
    if node != node.func(*node.args):
        _refuse(node, "in the form that SymPy gives it")


def check_sequence(node: Term) -> None:
    if isinstance(node, Sequence) and node.args[0].is_integer:
        _check_variable(node.args[0])
        check_term(node.args[1])
    elif node.is_Symbol and not node.is_integer:
        _check_variable(node)
    else:
        _refuse(node, "a sequence")


@cache
def check_term(node: Term) -> None:
    if node.is_Symbol:
        _check_variable(node)
    elif isinstance(node, At | Recursive):
        if isinstance(node, Recursive) and not whole(node.args[0]):
            _refuse(node.args[0], "a whole number, as an index must be")
        for position, argument in enumerate(node.args):
            (check_sequence if position in node.sequences else check_term)(argument)
    elif isinstance(node, Conditional):
        condition, then, otherwise = node.branches()
        check_term(then)
        check_term(otherwise)
        check_claim(condition)
    elif node.is_Add or node.is_Mul or (node.is_Pow and (2 * node.exp).is_Integer):
        for argument in node.args:
            check_term(argument)
        _check_simplified(node)
    elif not node.is_Rational:
        _refuse(node, "a term of real algebra")


@cache
def check_claim(node: Claim) -> None:
    if isinstance(node, Every | Some):
        variable, body = node.args
        _check_variable(variable)
        check_claim(body)
    elif isinstance(node, Limit):
        sequence, limit = node.args
        check_sequence(sequence)
        if limit is not sympy.oo:
            check_term(limit)
    elif isinstance(node, All | And | Or | Not) or (isinstance(node, If) and len(node.args) == 2):
        for member in node.args:
            check_claim(member)
        _check_simplified(node)
    elif isinstance(node, Equal | sympy.Rel) and len(node.args) == 2:
        for side in node.args:
            check_term(side)
    elif node is not S.true and node is not S.false:
        _refuse(node, "a claim")


# ---- Where it is defined

_SIMPLIFYING = (Add, Mul, Pow, And, Or, Not)


def demands(
    node: Term, values: Mapping[Symbol, Term] | None = None, everything: bool = False
) -> tuple[Claim, ...]:
    """What must hold for a term or claim to be defined.

    With values, this is at those values, and only for the parts that `put` builds unless `everything`.
    Claims are read from left to right: a premise or a condition may guard what comes after it.
    """
    return _demands(node, changes_to(node, values or {}), everything or values is None)


@cache
def _demands(node: Term, changes: Changes, everything: bool) -> tuple[Claim, ...]:
    if not (changes or everything):
        return ()
    everything = everything or isinstance(node, _SIMPLIFYING)
    return tuple(dict.fromkeys(_each_demand(node, dict(changes), everything)))


def _each_demand(node: Term, values: dict[Symbol, Term], everything: bool) -> Iterator[Claim]:
    """`values` has only free variables of the node, so none that the node binds."""

    def of(part: Term) -> tuple[Claim, ...]:
        return demands(part, values, everything)

    if node in values:
        yield from demands(values[node])
    elif isinstance(node, Every | Some):
        yield from (Every(node.args[0], demand) for demand in of(node.args[1]))
    elif isinstance(node, All | If):
        earlier: set[Claim] = set()
        for count, member in enumerate(node.args):
            for demand in of(member):
                if demand not in earlier:
                    earlier.add(demand)
                    yield If(put(All(*node.args[:count]), values), demand) if count else demand
    elif isinstance(node, Where):
        condition, then, otherwise = node.args
        yield from of(condition)
        yield from (If(put(condition, values), demand) for demand in of(then))
        yield from (If(If(put(condition, values), False), demand) for demand in of(otherwise))
    elif isinstance(node, At):
        sequence, index = values.get(node.args[0]), node.args[1]
        yield from of(index)
        if isinstance(sequence, Sequence):
            variable, body = sequence.args
            yield from demands(body, {variable: put(index, values)}, everything=True)
    elif isinstance(node, Recursive | Limit):
        for position, argument in enumerate(node.args):
            if position not in node.sequences:
                yield from of(argument)
                continue
            for demand in of(argument):
                variable, built = put(argument, values).args[0], put(node, values)
                if variable in free(built):
                    raise Unproved(f"{variable} is in use both inside a sequence and outside it")
                yield Every(variable, If(built.reads(variable), demand))
    else:
        for argument in node.args:
            yield from of(argument)
        if node.is_Pow:
            yield from _power_demand(put(node.base, values), node.exp)


def _power_demand(base: Term, exponent: Term) -> Iterator[Claim]:
    if exponent.is_Integer and exponent > 0:
        return
    relation = Ne if exponent.is_Integer else Ge if exponent > 0 else Gt
    if not (base.is_Rational and relation(base, 0)):
        yield relation(base, 0, evaluate=False)
