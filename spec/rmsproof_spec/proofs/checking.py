"""Check theorems: their proofs, their examples and their false twins."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import sympy

from .kernel import Line, Obligation, Theorem, derivation, discharge
from .language import check_claim, demands
from .printing import sentence
from .terms import (
    All,
    Claim,
    Conditional,
    Equal,
    Every,
    If,
    Recursive,
    Term,
    Unproved,
    free,
    put,
    quantified,
)

SecondChecker = Callable[[Obligation], str]


@dataclass(frozen=True)
class Verdict:
    theorem: Theorem
    lines: tuple[Line, ...]  # as far as the proof could be followed
    failure: str | None
    checkers: tuple[str, ...]  # those that established every obligation

    @property
    def obligations(self) -> list[Obligation]:
        return [line.needs for line in self.lines if isinstance(line.needs, Obligation)]

    @property
    def uses(self) -> list[Theorem]:
        return list({line.needs: 0 for line in self.lines if isinstance(line.needs, Theorem)})

    @property
    def example(self) -> dict[sympy.Symbol, Term]:
        """The example's values for the variables that the theorem has."""
        theorem = self.theorem
        variables = free(All(*theorem.hypotheses, *theorem.statement, theorem.twin))
        return {v: sympy.S(x) for v, x in theorem.example.items() if v in variables}


def follow(lines: Iterable[Line], followed: list[Line] | None = None) -> str | None:
    """Why the lines are not a proof, or None if they are one."""
    followed = [] if followed is None else followed
    try:
        for line in lines:
            followed.append(line)
            if reason := _gap(line):
                return f"{reason} at: {sentence(line):.300}"
    except Unproved as error:
        return str(error)
    return None


def _gap(line: Line) -> str | None:
    if isinstance(line.needs, Theorem) and line.needs in _UNDER_WAY:
        return f"the proof of {line.needs.id} is circular"
    if isinstance(line.needs, Theorem) and proved(line.needs).failure:
        return f"it uses {line.needs.id}, which is not proved"
    if isinstance(line.needs, Obligation):
        try:
            discharge(line.needs)
        except Unproved as reason:
            return str(reason)
    return None


_UNDER_WAY: set[Theorem] = set()


@cache
def proved(theorem: Theorem) -> Verdict:
    """The kernel's verdict on the proof alone."""
    lines: list[Line] = []
    _UNDER_WAY.add(theorem)
    try:
        failure = follow(_derivation(theorem, *theorem.statement), lines)
    finally:
        _UNDER_WAY.remove(theorem)
    return Verdict(theorem, tuple(lines), failure, () if failure else ("kernel",))


def _derivation(theorem: Theorem, *statement: Claim) -> Iterable[Line]:
    return derivation(theorem.hypotheses, All(*statement), theorem.proof)


@cache
def check(theorem: Theorem, z3: SecondChecker | None = None) -> Verdict:
    """The proof, then the example and the twin, and then the second checker if there is one."""
    if z3 is None:
        verdict = proved(theorem)
        return replace(
            verdict, failure=verdict.failure or _example_fails(theorem) or _twin_is_proved(theorem)
        )
    verdict = check(theorem)
    if verdict.failure:
        return verdict
    for line in verdict.lines:
        if isinstance(line.needs, Obligation) and (answer := z3(line.needs)) != "proved":
            return replace(verdict, failure=f"z3 answers {answer} at: {sentence(line):.300}")
        if isinstance(line.needs, Theorem) and check(line.needs, z3).failure:
            return replace(verdict, failure=f"it uses {line.needs.id}, which failed")
    return replace(verdict, checkers=(*verdict.checkers, "z3"))


def _example_fails(theorem: Theorem) -> str | None:
    def holds(claim: Claim) -> bool:
        check_claim(put(claim, theorem.example))
        needed = (d for d in demands(claim, theorem.example) if not quantified(d))
        if not all(map(value, needed)):
            raise Unproved("a term is not defined there")
        return bool(value(put(claim, theorem.example)))

    def provable(hypothesis: Claim) -> bool:
        claim = put(hypothesis, theorem.example)
        if isinstance(claim, Every) and isinstance(claim.args[1], If):
            conclusion = claim.args[1].args[1]  # enough, if it does not depend on the variable
            claim = claim if free(conclusion) else conclusion
        return not follow(derivation((), claim, ())) if quantified(claim) else bool(value(claim))

    try:
        if not all(
            provable(h) if quantified(h) else holds(h) for h in All(*theorem.hypotheses).args
        ):
            return "its example does not satisfy its hypotheses"
        # No part of the proof, but a check on the kernel and the terms.
        if not all(quantified(claim) or holds(claim) for claim in All(*theorem.statement).args):
            return "its statement is false at its example"
        if not quantified(twin := All(theorem.twin)) and holds(twin):
            return "its false twin holds at its example"
    except Unproved as reason:
        return f"its example cannot be evaluated: {reason}"
    return None


def _twin_is_proved(theorem: Theorem) -> str | None:
    try:
        if any(map(_gap, _derivation(theorem, *theorem.statement[:-1], theorem.twin))):
            return None
    except Unproved:
        return None
    return "the kernel accepts its false twin"


@cache
def value(node: Term) -> Any:
    """The exact value of a term, or the truth of a claim, that has no variables."""
    if free(node):
        raise Unproved(f"there is no value for {set(free(node))}")
    if isinstance(node, Recursive):
        if not (node.args[0].is_Integer and node.args[0] >= node.first):
            raise Unproved(f"a recursive term has no value at the index {node.args[0]}")
        return value(node.initial() if node.args[0] == node.first else node.later())
    if isinstance(node, Conditional):
        condition, then, otherwise = node.branches()
        return value(then if value(condition) else otherwise)
    if isinstance(node, If):
        return not value(node.args[0]) or value(node.args[1])
    if isinstance(node, All):
        return all(map(value, node.args))
    members = [value(member) for member in node.args]
    if isinstance(node, Equal | sympy.Ne):
        difference = operator.sub(*members)
        return (difference.is_zero is not False and difference.equals(0)) == isinstance(node, Equal)
    result = node.func(*members) if members else node
    if isinstance(result, sympy.logic.boolalg.Boolean):
        return bool(result)
    if result.is_real is False or result is sympy.nan:
        raise Unproved("a term is not defined there")
    return result
