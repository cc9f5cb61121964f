"""The trusted logic: turns a theorem's statement and proof into obligations in real algebra.

A proof only says which rule to apply. What must then be shown is derived here, from the statement.
"""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import TypeAlias

from sympy import S, Symbol

from . import algebra
from .terms import (
    All,
    Claim,
    Equal,
    Every,
    If,
    Limit,
    Recursive,
    Some,
    Term,
    Unproved,
    free,
    parts,
    put,
    quantified,
)


@dataclass(frozen=True, eq=False)
class Theorem:
    """For all values of its variables that satisfy the hypotheses, the statement holds."""

    id: str
    says: str
    hypotheses: tuple[Claim, ...]
    statement: tuple[Claim, ...]
    proof: "Proof"
    twin: Claim  # a near miss for the last claim of the statement, which is false at the example
    example: Mapping[Symbol, Term] = field(default_factory=dict)  # it satisfies the hypotheses


class Have:
    """Prove a claim, and then know it."""

    def __init__(self, claim: Claim, *proof: "Step") -> None:
        self.claim, self.proof = claim, proof


class Use:
    """Prove an earlier theorem's hypotheses at these values, and then know its statement."""

    def __init__(self, theorem: Theorem, values: Mapping[Symbol, Term] | None = None) -> None:
        self.theorem, self.values = theorem, values or {}


class Unfold:
    """Know the defining equations of these terms. Those at literal indices are always known."""

    def __init__(self, *terms: Recursive) -> None:
        self.terms = terms


class Consider:
    """Point out products whose signs matter. This asserts nothing."""

    def __init__(self, *products: Term) -> None:
        self.products = products


class Cases:
    """Take apart the cases in which each of these claims holds, and in which it does not."""

    def __init__(self, *claims: Claim) -> None:
        self.claims = claims


@dataclass(frozen=True)
class Specialise:
    """Apply the latest known "for every `variable`, if P then Q": prove P, and then know Q."""

    variable: Symbol
    value: Term


@dataclass(frozen=True)
class Take:
    """Name the witness for a goal that says "for some"."""

    value: Term


@dataclass(frozen=True)
class Induction:
    """Finish the proof by induction on a whole variable, from `first` on."""

    variable: Symbol
    first: int
    base: "Proof" = ()
    step: "Proof" = ()


Step: TypeAlias = Have | Use | Unfold | Consider | Cases | Specialise | Take | Induction
Proof: TypeAlias = tuple[Step, ...]


@dataclass(frozen=True)
class Obligation:
    """The facts imply the goal, whatever real numbers their atoms stand for."""

    facts: tuple[Claim, ...]
    goal: Claim
    products: tuple[Term, ...]


@dataclass(frozen=True)
class Line:
    """A line of the proof as it is printed, with whatever it leaves to be checked."""

    depth: int
    words: str  # with {} for each of the terms
    terms: tuple[Term, ...] = ()
    needs: Obligation | Theorem | None = None


class Context:
    """What is known at one place in a proof."""

    def __init__(self, facts: tuple[Claim, ...], products: tuple[Term, ...], depth: int) -> None:
        self.facts, self.products, self.depth = facts, products, depth

    @property
    def algebraic(self) -> tuple[Claim, ...]:
        return tuple(fact for fact in self.facts if not quantified(fact))

    def nested(self) -> "Context":
        return Context(self.facts, (), self.depth + 1)

    def line(self, words: str, *terms: Term, needs: Obligation | Theorem | None = None) -> Line:
        return Line(self.depth, words, terms, needs)

    def know(self, claim: Claim) -> None:
        if isinstance(claim, All):
            for member in claim.args:
                self.know(member)
        else:
            self.facts = (*(fact for fact in self.facts if fact != claim), claim)

    def fresh(self, variable: Symbol, *others: Claim) -> None:
        if any(variable in free(claim) for claim in (*self.facts, *others)):
            raise Unproved(f"{variable} is already in use")

    def prove(self, goal: Claim, proof: Proof) -> Iterator[Line]:
        goal = yield from self.introduce(goal, any(isinstance(step, Take) for step in proof))
        for step in proof:
            match step:
                case Have():
                    yield self.line("Claim: {}.", step.claim)
                    yield from self.nested().prove(step.claim, step.proof)
                    self.know(step.claim)
                case Use():
                    yield from self.use(step.theorem, step.values)
                case Unfold():
                    for term in step.terms:
                        yield from self.unfold(term)
                case Consider():
                    self.products += step.products
                    yield self.line(f"Consider the sign of {_each(step.products)}.", *step.products)
                case Cases():
                    self.know(All(*(If(claim, claim) for claim in step.claims)))
                    yield self.line(f"Take the cases of {_each(step.claims)}.", *step.claims)
                case Specialise():
                    yield from self.specialise(step.variable, step.value, goal)
                case Take() if isinstance(goal, Some):
                    yield self.line("Take {} = {}.", goal.args[0], S(step.value))
                    goal = yield from self.introduce(put(goal.args[1], {goal.args[0]: step.value}))
                case Induction():
                    yield from self.induction(step, goal)
                    return
                case _:
                    raise Unproved(f"{type(step).__name__} does not apply here")
        yield from self.show(goal, "Hence {}.")

    def introduce(self, goal: Claim, open_limit: bool = False) -> Generator[Line, None, Claim]:
        """Fix the variables of a goal and suppose its premises. Returns what is left to show."""
        while True:
            if isinstance(goal, All) and len(goal.args) == 1:
                (goal,) = goal.args
            elif isinstance(goal, Limit) and open_limit:
                goal = goal.meaning()
            elif isinstance(goal, Every):
                variable, goal = goal.args
                self.fresh(variable)
                yield self.line("Fix any {}.", variable)
            elif isinstance(goal, If):
                premise, goal = goal.args
                self.know(premise)
                yield self.line("Suppose {}.", premise)
            else:
                return goal

    def show(self, goal: Claim, words: str) -> Iterator[Line]:
        """Leave a goal to the algebra, one conjunct at a time."""
        if isinstance(goal, All):
            for member in goal.args:
                yield from self.show(member, words)
        elif goal not in self.facts:
            if quantified(goal):
                raise Unproved("a claim with a quantifier was left unproved")
            for equation in _literal_values(goal, *self.algebraic):
                if equation not in self.facts:
                    self.know(equation)
                    yield self.line("By definition, {}.", equation)
            yield self.line(words, goal, needs=Obligation(self.algebraic, goal, self.products))

    def require(self, claim: Claim) -> Iterator[Line]:
        self.depth += 1
        yield from self.show(claim, "(Here {}.)")
        self.depth -= 1

    def use(self, theorem: Theorem, values: Mapping[Symbol, Term]) -> Iterator[Line]:
        statement = put(All(*theorem.statement), values)
        yield self.line(f"By {theorem.id}: {{}}.", statement, needs=theorem)
        yield from self.require(put(All(*theorem.hypotheses), values))
        self.know(statement)

    def unfold(self, term: Recursive) -> Iterator[Line]:
        if not term.args[0].is_integer:
            raise Unproved("an index must be a whole number")
        equation = Equal(term, term.later())
        yield self.line("By definition, {}.", equation)
        yield from self.require(term.args[0] >= term.first + 1)
        self.know(equation)

    def specialise(self, variable: Symbol, value: Term, goal: Claim) -> Iterator[Line]:
        meanings = (fact.meaning() if isinstance(fact, Limit) else fact for fact in self.facts)
        general = [m for m in meanings if isinstance(m, Every) and m.args[0] == variable]
        if not general:
            raise Unproved(f"nothing is known for every {variable}")
        instance = put(general[-1].args[1], {variable: value})
        premise, claim = instance.args if isinstance(instance, If) else (All(), instance)
        yield self.line("At {} = {}: {}.", variable, S(value), claim)
        yield from self.require(premise)
        if isinstance(claim, Some):  # from here on, its variable names the witness
            self.fresh(claim.args[0], goal)
            claim = claim.args[1]
        self.know(claim)

    def induction(self, step: Induction, goal: Claim) -> Iterator[Line]:
        """Facts that mention the variable are carried as the premise of what is proved."""
        n, first = step.variable, step.first
        if not (n.is_Symbol and n.is_integer and isinstance(first, int)):
            raise Unproved("induction needs a whole variable, and a whole number to start from")
        yield self.line("By induction on {}.", n)
        yield from self.require(n >= first)
        premise = All(*(fact for fact in self.facts if n in free(fact)))
        base, later = self.nested(), self.nested()
        base.facts = tuple(fact for fact in self.facts if n not in free(fact))
        base.know(put(premise, {n: first}))
        yield self.line("Base, {} = {}:", n, S(first))
        yield from base.prove(put(goal, {n: first}), step.base)
        later.know(n >= first + 1)
        hypothesis = put(goal, {n: n - 1})
        yield self.line("Step, for {}, given {}:", n >= first + 1, hypothesis)
        yield from later.require(put(premise, {n: n - 1}))
        later.know(hypothesis)
        yield from later.prove(goal, step.step)


def _each(terms: tuple[Term, ...]) -> str:
    return ", and of ".join("{}" for _ in terms)


@cache
def _literal_values(*claims: Claim) -> tuple[Claim, ...]:
    """The defining equations of recursive terms at literal indices, all the way down."""
    equations: dict[Claim, None] = {}
    for term in parts(*claims):
        if isinstance(term, Recursive) and term.args[0].is_Integer and term.args[0] >= term.first:
            value = term.initial() if term.args[0] == term.first else term.later()
            equations |= dict.fromkeys((*_literal_values(value), Equal(term, value)))
    return tuple(equations)


def derivation(hypotheses: tuple[Claim, ...], goal: Claim, proof: Proof) -> Iterator[Line]:
    """The lines of a proof. It is valid if all that they need is."""
    context = Context((), (), 0)
    context.know(All(*hypotheses))
    return context.prove(goal, proof)


@cache
def discharge(obligation: Obligation) -> int:
    """The number of cases that the obligation took. Raises `Unproved` if it is not established."""
    return algebra.establish(obligation.facts, obligation.goal, obligation.products)
