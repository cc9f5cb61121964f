"""Check theorems: their proofs, their examples and their false twins."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import sympy

from .kernel import Line, Obligation, Theorem, derivation, discharge
from .printing import sentence
from .terms import (
    All,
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
    try:
        for line in lines:
            if followed is not None:
                followed.append(line)
            if isinstance(line.needs, Theorem) and proved(line.needs).failure:
                return f"it uses {line.needs.id}, which is not proved"
            if isinstance(line.needs, Obligation):
                try:
                    discharge(line.needs)
                except Unproved as reason:
                    return f"{reason} at: {sentence(line):.300}"
    except Unproved as reason:
        return str(reason)
    return None


@cache
def proved(theorem: Theorem) -> Verdict:
    """The kernel's verdict on the proof alone."""
    lines: list[Line] = []
    failure = follow(derivation(theorem.hypotheses, All(*theorem.statement), theorem.proof), lines)
    return Verdict(theorem, tuple(lines), failure, () if failure else ("kernel",))


@cache
def check(theorem: Theorem, z3: SecondChecker | None = None) -> Verdict:
    """The proof, then the example and the twin, and then the second checker if there is one."""
    if z3 is None:
        verdict = proved(theorem)
        return replace(
            verdict, failure=verdict.failure or _example_fails(theorem) or _twin_holds(theorem)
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
    for hypothesis in theorem.hypotheses:
        claim = put(hypothesis, theorem.example)
        if isinstance(claim, Every) and isinstance(claim.args[1], If):
            conclusion = claim.args[1].args[1]  # enough, if it does not depend on the variable
            claim = claim if free(conclusion) else conclusion
        if follow(derivation((), claim, ())) if quantified(claim) else not value(claim):
            return "its example does not satisfy its hypotheses"
    for claim in theorem.statement:  # no part of the proof, but a check on the kernel and the terms
        if not quantified(claim) and not value(put(claim, theorem.example)):
            return "its statement is false at its example"
    return None


def _twin_holds(theorem: Theorem) -> str | None:
    if not quantified(theorem.twin) and value(put(theorem.twin, theorem.example)):
        return "its false twin holds at its example"
    twin = All(*theorem.statement[:-1], theorem.twin)
    if not follow(derivation(theorem.hypotheses, twin, theorem.proof)):
        return "the kernel accepts its false twin"
    return None


@cache
def value(node: Term) -> Any:
    """The exact value of a term, or the truth of a claim, that has no variables."""
    if free(node):
        raise ValueError(f"an example gives no value to {set(free(node))}")
    if isinstance(node, Recursive):
        return value(node.initial() if node.args[0] == node.first else node.later())
    if isinstance(node, Conditional):
        condition, then, otherwise = node.branches()
        return value(then if value(condition) else otherwise)
    if isinstance(node, If):
        return not value(node.args[0]) or value(node.args[1])
    members = [value(member) for member in node.args]
    if isinstance(node, Equal | sympy.Ne):
        difference = operator.sub(*members)
        return (difference.is_zero is not False and difference.equals(0)) == isinstance(node, Equal)
    if isinstance(node, All):
        return all(members)
    result = node.func(*members) if members else node
    return bool(result) if isinstance(result, sympy.logic.boolalg.Boolean) else result
