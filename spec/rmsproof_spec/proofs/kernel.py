"""The trusted logic: turns a theorem's statement and proof into obligations in real algebra.

A proof only says which rule to apply. What must then be shown is derived here, from the statement.
"""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import TypeAlias

from sympy import Ge, S, Symbol, SympifyError, sympify

from . import algebra
from .language import check_claim, check_sequence, check_term, demands
from .terms import (
    All,
    Claim,
    Equal,
    Every,
    If,
    Limit,
    Recursive,
    Sequence,
    Some,
    Term,
    Unproved,
    conjuncts,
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

    def __init__(self, facts: tuple[Claim, ...] = (), depth: int = 0) -> None:
        self.facts, self.depth = facts, depth
        self.products: tuple[Term, ...] = ()
        self.shown: set[Claim] = set()  # these follow from the facts, and need not be shown again
        self.evaluated: set[Recursive] = set()

    @property
    def algebraic(self) -> tuple[Claim, ...]:
        return tuple(fact for fact in self.facts if not quantified(fact))

    def nested(self) -> "Context":
        inner = Context(self.facts, self.depth + 1)
        inner.shown, inner.evaluated = set(self.shown), set(self.evaluated)
        return inner

    def without(self, variable: Symbol) -> "Context":
        return Context(tuple(f for f in self.facts if variable not in free(f)), self.depth + 1)

    def line(self, words: str, *terms: Term, needs: Obligation | Theorem | None = None) -> Line:
        return Line(self.depth, words, terms, needs)

    def know(self, claim: Claim) -> None:
        for member in conjuncts(claim):
            self.facts = (*(fact for fact in self.facts if fact != member), member)

    def fresh(self, variable: Symbol, *others: Claim) -> None:
        if any(variable in free(claim) for claim in (*self.facts, *others)):
            raise Unproved(f"{variable} is already in use")

    def prove(self, goal: Claim, proof: Proof) -> Iterator[Line]:
        """Show that the goal is defined, and that it holds."""
        goal = yield from self.introduce(goal, any(isinstance(step, Take) for step in proof))
        for step in proof:
            match step:
                case Have():
                    (claim,) = _checked(step.claim).args
                    yield self.line("Claim: {}.", claim)
                    yield from self.nested().prove(claim, step.proof)
                    self.know(claim)
                    if not quantified(claim):
                        self.shown.update(demands(claim))
                case Use():
                    yield from self.use(step.theorem, step.values)
                case Unfold():
                    for term in step.terms:
                        yield from self.unfold(term)
                case Consider():
                    products = tuple(map(_term, step.products))
                    self.products += products
                    yield self.line(f"Consider the sign of {_each(products)}.", *products)
                case Cases():
                    claims = _checked(*step.claims).args
                    self.know(All(*(If(claim, claim) for claim in claims)))
                    yield self.line(f"Take the cases of {_each(claims)}.", *claims)
                case Specialise():
                    yield from self.specialise(step.variable, step.value, goal)
                case Take() if isinstance(goal, Some):
                    variable, body = goal.args
                    yield self.line("Take {} = {}.", variable, _sympified(step.value))
                    goal = yield from self.instance(body, {variable: step.value})
                    goal = yield from self.introduce(goal)
                case Induction():
                    yield from self.induction(step, goal)
                    return
                case _:
                    raise Unproved(f"{type(step).__name__} does not apply here")
        for member in conjuncts(goal):
            yield from self.define(demands(member))
            yield from self.show(member, "Hence {}.")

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
                yield from self.define(demands(premise))
                self.know(premise)
                yield self.line("Suppose {}.", premise)
            else:
                return goal

    def show(self, goal: Claim, words: str) -> Iterator[Line]:
        """Leave a goal to the algebra."""
        if goal in self.facts:
            return
        if quantified(goal):
            raise Unproved("a claim with a quantifier was left unproved")
        yield from self.evaluate(goal, *self.algebraic)
        yield self.line(words, goal, needs=Obligation(self.algebraic, goal, self.products))

    def evaluate(self, *claims: Claim) -> Iterator[Line]:
        """Know the defining equation of each recursive term at a literal index."""
        for term in dict.fromkeys(term for claim in claims for term in _literal_terms(claim)):
            if term not in self.evaluated:
                self.evaluated.add(term)
                yield from self.by_definition(term)

    def require(self, claim: Claim) -> Iterator[Line]:
        self.depth += 1
        for member in conjuncts(claim):
            yield from self.show(member, "(Here {}.)")
        self.depth -= 1

    def define(self, needed: tuple[Claim, ...]) -> Iterator[Line]:
        """Show the demands of some terms."""
        for demand in needed:
            if not self.settled(demand):
                if not quantified(demand):
                    yield from self.evaluate(demand)
                words = "(Defined, as {}.)"
                yield Line(self.depth + 1, words, (demand,), self.obligation(demand))
                self.shown.add(demand)

    def settled(self, demand: Claim) -> bool:
        if demand in self.shown or demand in self.facts:
            return True
        return isinstance(demand, If) and self.settled(demand.args[1])

    def obligation(self, demand: Claim) -> Obligation:
        """A demand for every k may rest on what is known for every k, but on no other fact about k."""
        inner = self.nested()
        while isinstance(demand, Every | If):
            head, body = demand.args
            if isinstance(demand, If):
                inner.know(head)
            else:
                general = [f for f in inner.facts if isinstance(f, Every) and f.args[0] == head]
                inner = inner.without(head)
                inner.know(All(*(fact.args[1] for fact in general)))
            demand = body
        return Obligation(inner.algebraic, demand, self.products)

    def instance(self, claim: Claim, values: Mapping[Symbol, Term]) -> Generator[Line, None, Claim]:
        """A claim at these values, once all that the substitution builds is shown to be defined."""
        built = _built(claim, values)
        yield from self.define(demands(claim, values))
        return built

    def require_instance(self, claim: Claim, values: Mapping[Symbol, Term]) -> Iterator[Line]:
        for member in conjuncts(claim):
            yield from self.require((yield from self.instance(member, values)))

    def know_instance(self, claim: Claim, values: Mapping[Symbol, Term]) -> Iterator[Line]:
        for member in conjuncts(claim):
            self.know((yield from self.instance(member, values)))

    def use(self, theorem: Theorem, values: Mapping[Symbol, Term]) -> Iterator[Line]:
        if not isinstance(theorem, Theorem):
            raise Unproved("only a theorem can be used")
        statement = _checked(*theorem.statement)
        yield self.line(f"By {theorem.id}: {{}}.", _built(statement, values), needs=theorem)
        yield from self.require_instance(_checked(*theorem.hypotheses), values)
        yield from self.know_instance(statement, values)

    def unfold(self, term: Recursive) -> Iterator[Line]:
        if not isinstance(_term(term), Recursive):
            raise Unproved(f"{term!s:.80} has no defining equation")
        yield from self.require(Ge(term.args[0], term.first + 1, evaluate=False))
        yield from self.define(demands(term))
        yield from self.by_definition(term)

    def by_definition(self, term: Recursive) -> Iterator[Line]:
        general, arguments = term.definition()
        (equation,) = _checked(Equal(term, put(general, arguments))).args
        yield from self.define(demands(general, arguments, everything=True))
        yield self.line("By definition, {}.", equation)
        self.know(equation)

    def specialise(self, variable: Symbol, value: Term, goal: Claim) -> Iterator[Line]:
        meanings = (fact.meaning() if isinstance(fact, Limit) else fact for fact in self.facts)
        general = [m.args[1] for m in meanings if isinstance(m, Every) and m.args[0] == variable]
        if not general:
            raise Unproved(f"nothing is known for every {variable}")
        body, values = general[-1], {variable: _sympified(value)}
        premise, claim = body.args if isinstance(body, If) else (All(), body)
        yield self.line("At {} = {}: {}.", variable, values[variable], _built(claim, values))
        yield from self.require_instance(premise, values)
        if isinstance(claim, Some):  # from here on, its variable names the witness
            witness, claim = (yield from self.instance(claim, values)).args
            self.fresh(witness, goal)
            self.know(claim)
        else:
            yield from self.know_instance(claim, values)

    def induction(self, step: Induction, goal: Claim) -> Iterator[Line]:
        """Facts that mention the variable are carried as the premise of what is proved.

        What is proved includes that the goal is defined, so the hypothesis of the step is.
        """
        n, first = _term(step.variable), step.first
        if not (n.is_Symbol and n.is_integer and isinstance(first, int)):
            raise Unproved("induction needs a whole variable, and a whole number to start from")
        yield self.line("By induction on {}.", n)
        yield from self.require(n >= first)
        premise = All(*(fact for fact in self.facts if n in free(fact)))
        base, later = self.without(n), self.nested()
        yield self.line("Base, {} = {}:", n, S(first))
        yield from base.know_instance(premise, {n: first})
        yield from base.prove_defined(
            _built(goal, {n: first}), demands(goal, {n: first}), step.base
        )
        later.know(n >= first + 1)
        hypothesis = _built(goal, {n: n - 1})
        yield self.line("Step, for {}, given {}:", n >= first + 1, hypothesis)
        yield from later.require_instance(premise, {n: n - 1})
        later.know(hypothesis)
        yield from later.prove_defined(goal, demands(goal), step.step)

    def prove_defined(self, goal: Claim, needed: tuple[Claim, ...], proof: Proof) -> Iterator[Line]:
        """Leave the demands until after the proof, which may bring in the facts that they need."""
        yield from self.define(tuple(filter(quantified, needed)))
        yield from self.prove(All(*(d for d in needed if not quantified(d)), goal), proof)


def _sympified(value: object) -> Term:
    try:
        return sympify(value, strict=True)
    except SympifyError:
        raise Unproved(f"{value!r:.80} is neither a term nor a claim") from None


def _term(value: object) -> Term:
    term = _sympified(value)
    check_term(term)
    return term


def _checked(*claims: Claim) -> Claim:
    conjunction = All(*map(_sympified, claims))
    check_claim(conjunction)
    return conjunction


def _built(claim: Claim, values: Mapping[Symbol, Term]) -> Claim:
    """Values are checked before they go in, since SymPy may simplify them away."""
    for variable in free(claim) & values.keys():
        value = _sympified(values[variable])
        (check_sequence if isinstance(value, Sequence) else check_term)(value)
    return _checked(put(claim, values)).args[0]


def _each(terms: tuple[Term, ...]) -> str:
    return ", and of ".join("{}" for _ in terms)


@cache
def _literal_terms(claim: Claim) -> tuple[Recursive, ...]:
    """Recursive terms at literal indices, each after those that its definition mentions."""
    terms: list[Recursive] = []
    for term in parts(claim):
        if isinstance(term, Recursive) and term.args[0].is_Integer and term.args[0] >= term.first:
            terms += [*_literal_terms(put(*term.definition())), term]
    return tuple(dict.fromkeys(terms))


def derivation(hypotheses: tuple[Claim, ...], goal: Claim, proof: Proof) -> Iterator[Line]:
    """The lines of a proof. It is valid if all that they need is."""
    context = Context()
    context.know(_checked(*hypotheses))
    yield from context.prove(_checked(goal), proof)


@cache
def discharge(obligation: Obligation) -> int:
    """The number of cases that the obligation took. Raises `Unproved` if it is not established."""
    return algebra.establish(obligation.facts, obligation.goal, obligation.products)
