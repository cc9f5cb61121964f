"""The trusted algebra: shows that premises without quantifiers imply a goal, over the reals.

It denies the goal, splits into cases, and closes each with a certificate: terms known to be ≥ 0, one
of them > 0, and positive rational multipliers with which they sum to the zero polynomial. A term is
known to be ≥ 0 because it is assumed, or by the rule of signs for products, powers and roots. It uses
(1/d)·d = 1 only where d ≠ 0 is known, and (√v)² = v only where v ≥ 0 is.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import NamedTuple, TypeAlias

import sympy
from sympy import And, Not, Or, S

from .polynomials import Polynomial, atom, coefficients, negated, number, prime, product, total
from .simplex import Signed, cancelling
from .terms import All, Claim, Conditional, Equal, If, Node, Term, Unproved

MAX_CASES = 400
MAX_DEPTH = 10

Named: TypeAlias = tuple[str, Polynomial]  # the atom that is the "root" or "inverse" of this
Signs: TypeAlias = frozenset[int]
ANY, ZERO = frozenset({-1, 0, 1}), frozenset({0})
_SIGNS = {">": {1}, ">=": {0, 1}, "<": {-1}, "<=": {-1, 0}, "!=": {-1, 1}, "==": {0}}


class Relation(NamedTuple):
    """The sign of left − right is one of these."""

    left: Term
    right: Term
    signs: Signs


class Choice(NamedTuple):
    """All the facts of at least one option hold."""

    options: tuple[tuple["Fact", ...], ...]


Fact: TypeAlias = Relation | Choice


@cache
def facts_of(claim: Claim, holds: bool = True) -> tuple[Fact, ...]:
    """What follows from a claim's being true, or its being false."""
    if claim in (S.true, S.false):
        return () if bool(claim) == holds else (Choice(()),)
    if isinstance(claim, Not):
        return facts_of(claim.args[0], not holds)
    if isinstance(claim, Equal) or claim.is_Relational:
        signs = ZERO if isinstance(claim, Equal) else frozenset(_SIGNS[claim.rel_op])
        signs, (left, right) = signs if holds else ANY - signs, claim.args
        if signs == ANY - ZERO:
            return (Choice(tuple((Relation(left, right, frozenset({s})),) for s in (1, -1))),)
        if signs == ZERO and isinstance(left, Conditional) and right.is_Rational:
            left, right = right, left  # a term that is rewritten is not taken apart into its cases
        return (Relation(left, right, signs),)
    if isinstance(claim, If):
        members = (facts_of(claim.args[0], not holds), facts_of(claim.args[1], holds))
    elif isinstance(claim, All | And | Or):
        members = tuple(facts_of(member, holds) for member in claim.args)  # type: ignore[assignment]
    else:
        raise Unproved(f"not a claim of real algebra: {type(claim).__name__}")
    return sum(members, ()) if isinstance(claim, All | And) == holds else (Choice(members),)


@cache
def _definition(term: Conditional) -> Choice:
    condition, *values = term.branches()
    branches = zip((True, False), values, strict=True)
    return Choice(tuple((Relation(term, v, ZERO), *facts_of(condition, b)) for b, v in branches))


class Conjunction:
    """Some comparisons, as polynomials in atoms: the subterms that are not sums or products."""

    def __init__(self, comparisons: list[Relation]) -> None:
        self.comparisons = comparisons
        self.rewrites = {
            left: right
            for left, right, signs in comparisons
            if signs == ZERO and not (left.is_Add or left.is_Mul or left.is_Rational)
        }
        self.unused = dict(self.rewrites)
        self.polynomials: dict[Term, Polynomial] = {}
        self.defined: set[Named] = set()
        self.signs: dict[Term, Signs] = {}
        self.known: dict[Signed, None] = {(number(1), True): None}
        for left, right, signs in comparisons:
            self.learn(total(self.polynomial(left), negated(self.polynomial(right))), signs)

    def learn(self, p: Polynomial, signs: Signs) -> None:
        for side in (1, -1):
            if -side not in signs and (p.terms or 0 not in signs):
                self.known[p if side > 0 else negated(p), 0 not in signs] = None

    def polynomial(self, term: Term) -> Polynomial:
        if term not in self.polynomials:
            self.polynomials[term] = self._polynomial(term)
        return self.polynomials[term]

    def _polynomial(self, term: Term) -> Polynomial:
        if term in self.unused:  # used once, so that circular equations cannot loop
            return self.polynomial(self.unused.pop(term))
        if term.is_Rational:
            return number(term.p, term.q)
        if term.is_Add or term.is_Mul:
            members = map(self.polynomial, term.args)
            return total(*members) if term.is_Add else product(*members)
        if term.is_Symbol or isinstance(term, Node):
            return atom(term)
        base, exponent = _power(term)
        p = self.polynomial(base)
        if exponent is S.Half:
            root = term if p.constant is None else sympy.sqrt(sympy.Rational(str(p.constant)))
            return self.polynomial(root) if root.is_Rational else atom(("root", p))
        if exponent < 0:
            p = number(1 / p.constant) if p.constant else atom(("inverse", p))
        return product(*[p] * abs(int(exponent)))

    def sign(self, term: Term) -> Signs:
        """The signs that a term may have: by its form, and then by linear consequence."""
        if term not in self.signs:
            self.signs[term] = ANY
            signs, p = self.consider(term), self.polynomial(term)
            for side, signed in ((1, p), (-1, negated(p))):
                if side in signs and len(signs) > 1:
                    if 0 in signs and self.excludes(signed, strict=False):
                        signs -= {side, 0}
                    elif self.excludes(signed, strict=True):
                        signs -= {side}
            self.signs[term] = signs
        return self.signs[term]

    def consider(self, term: Term) -> Signs:
        """Learn the sign of each product, power and root in a term, from those of its factors."""
        if term.is_Rational:
            return frozenset({(term.p > 0) - (term.p < 0)})
        if term in self.rewrites:
            self.sign(self.rewrites[term])
        if term.is_Add:
            for member in term.args:
                self.consider(member)
        if term.is_Mul:
            signs = frozenset({1})
            for factor in term.args:
                signs = frozenset(a * b for a in signs for b in self.sign(factor))
        elif term.is_Pow:
            base, exponent = _power(term)
            signs, p = self.sign(base), self.polynomial(base)
            if exponent is S.Half or exponent < 0:
                kind, undefined = ("root", -1) if exponent is S.Half else ("inverse", 0)
                if undefined in signs:
                    return ANY
                self.defined.add((kind, p))
            signs = frozenset(s ** abs(exponent.p) for s in signs)
        else:
            return ANY
        self.learn(self.polynomial(term), signs)
        return signs

    def excludes(self, p: Polynomial, strict: bool) -> bool:
        """Whether p > 0, or p ≥ 0 unless strict, contradicts what is known."""
        return _absurd({**self.known, (p, strict): None}, (p, strict))

    def impossible(self, products: Iterable[Term]) -> bool:
        if _absurd(self.known):
            return True
        for term in (*(side for c in reversed(self.comparisons) for side in c[:2]), *products):
            self.consider(term)
        if _absurd(self.known):
            return True
        terms, strict = zip(*self.known, strict=True)
        # Outer atoms first: an atom's identity mentions only earlier ones.
        for name in sorted(self.defined, key=prime, reverse=True):
            terms = _without_identity(terms, name)
        return _absurd(dict.fromkeys(zip(terms, strict, strict=True)))


def _absurd(known: Collection[Signed], suspect: Signed | None = None) -> bool:
    """Whether there is a certificate that these cannot all be ≥ 0, and > 0 where marked."""
    multipliers = cancelling(known, suspect)
    return (
        any(strict for _, strict in multipliers)
        and all(signed in known and m > 0 for signed, m in multipliers.items())
        and not total(*(product(number(m), p) for (p, _), m in multipliers.items())).terms
    )


def _power(term: Term) -> tuple[Term, Term]:
    """A base and an exponent that is whole or ½."""
    if not (term.is_Pow and term.exp.is_Rational and term.exp.q <= 2):
        raise Unproved(f"not a term of real algebra: {term}")
    if term.exp.is_Integer or term.exp is S.Half:
        return term.base, term.exp
    return sympy.Pow(term.base, S.Half, evaluate=False), S(term.exp.p)


def _without_identity(terms: tuple[Polynomial, ...], name: Named) -> tuple[Polynomial, ...]:
    """Replace (√p)² by p; or multiply every term by the one power of p that clears 1/p."""
    top = max(max(coefficients(term, name), default=0) for term in terms)
    return tuple(_cleared(term, name, top) for term in terms)


@cache
def _cleared(term: Polynomial, name: Named, top: int) -> Polynomial:
    kind, p = name

    def power(n: int) -> list[Polynomial]:
        return [p] * (n // 2) + [atom(name)] * (n % 2) if kind == "root" else [p] * (top - n)

    return total(*(product(*power(n), c) for n, c in coefficients(term, name).items()))


def establish(premises: tuple[Claim, ...], goal: Claim, products: tuple[Term, ...]) -> int:
    """Find the goal's denial absurd in every case, and count them. Later premises are split first."""
    budget = iter(range(MAX_CASES))

    def cases(facts: tuple[Fact, ...], depth: int = 0) -> int:
        if next(budget, None) is None:
            raise Unproved("too many cases")
        case = Conjunction([fact for fact in facts if isinstance(fact, Relation)])
        if Choice(()) in facts or case.impossible(products):
            return 1
        choice = next(_choices(facts, case), None)
        if choice is None or depth == MAX_DEPTH:
            raise Unproved("no certificate was found")
        rest = tuple(fact for fact in facts if fact is not choice)
        return sum(cases(option + rest, depth + 1) for option in choice.options)

    return cases(facts_of(goal, False) + facts_of(All(*reversed(premises))))


def _choices(facts: tuple[Fact, ...], case: Conjunction) -> Iterator[Choice]:
    """The splits that are still open, from left to right. The order affects only the time taken."""
    for fact in facts:
        if isinstance(fact, Choice):
            yield fact
        else:
            terms = (*_conditionals(fact.left), *_conditionals(fact.right))
            yield from (_definition(term) for term in terms if term not in case.rewrites)


@cache
def _conditionals(term: Term) -> tuple[Term, ...]:
    if isinstance(term, Node):
        return (term,) if isinstance(term, Conditional) else ()
    return sum(map(_conditionals, reversed(term.args)), ())
