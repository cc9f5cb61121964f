"""A collection of theorems about the rules, and the vocabulary in which they are written."""

from collections.abc import Iterable, Mapping

import sympy
from sympy import Rational, Symbol

from ..rules import Rule
from .kernel import Consider, Have, Step, Theorem
from .optimizer import Unrolled, eps, eta, g, rho, x1
from .terms import Claim, Sequence, Term, t

j, k, n = sympy.symbols("j k n", integer=True)
c, rate = sympy.symbols("c η₀")
beta1, beta2 = sympy.symbols("β₁ β₂")

DECAY = (rho >= 0, rho < 1)

# Where hypotheses are shown satisfiable and twins false, unless a theorem says otherwise.
EXAMPLE = {
    t: 2,
    n: 1,
    k: 1,
    g: Sequence(j, j + 1),
    eta: Sequence(j, Rational(1, 10)),
    rho: Rational(3, 4),
    beta1: Rational(1, 2),
    beta2: Rational(3, 4),
    eps: Rational(1, 2),
    x1: 1,
    c: 2,
    rate: Rational(1, 10),
}


def always(value: Term) -> Term:
    return Sequence(j, value)


def by_squares(claim: Claim, *products: Term) -> Have:
    """Compare two numbers that are not negative, by the sign of the difference of their squares."""
    left, right = claim.args
    return Have(claim, Consider((left - right) * (left + right), *products))


class Quantities:
    """The quantities of one optimizer's run as functions of the round, with some inputs replaced."""

    def __init__(self, optimizer: Unrolled, inputs: dict[Symbol, Term] | None = None) -> None:
        self.optimizer, self.inputs = optimizer, inputs or {}
        self.name = optimizer.rule.name
        self.decays = "rho" in optimizer.rule.settings
        self.title, self.letter = optimizer.rule.title, optimizer.rule.state["accumulator"].symbol
        self.domain = DECAY if self.decays else ()
        # The weights that the theorems claim for the old accumulator, and for g².
        self.keep, self.gain = (rho, 1 - rho) if self.decays else (sympy.S.One, sympy.S.One)

    def given(self, inputs: dict[Symbol, Term]) -> "Quantities":
        return Quantities(self.optimizer, self.inputs | inputs)

    def r(self, index: Term) -> Term:
        return self.optimizer.term("accumulator", index, self.inputs)

    def denominator(self, index: Term) -> Term:
        return self.optimizer.term("denominator", index, self.inputs)

    def step(self, index: Term) -> Term:
        return self.optimizer.term("step", index, self.inputs)

    def x(self, index: Term) -> Term:
        return self.optimizer.term("x", index, self.inputs)


class Book(dict[str, Theorem]):
    """Theorems by id, each after those that it uses."""

    def __init__(self, rules: Mapping[str, Rule]) -> None:
        self.rmsprop = Quantities(Unrolled(rules["rmsprop"]))
        self.adagrad = Quantities(Unrolled(rules["adagrad"]))
        self.adam = Quantities(Unrolled(rules["adam"]))
        self.runs = (self.rmsprop, self.adagrad)

    def add(
        self,
        name: str,
        says: str,
        *,
        given: Iterable[Claim] = (),
        then: Iterable[Claim],
        proof: Iterable[Step] = (),
        twin: Claim,
        example: Mapping[Symbol, Term] | None = None,
    ) -> Theorem:
        values = {**EXAMPLE, **(example or {})}
        self[name] = Theorem(name, says, tuple(given), tuple(then), tuple(proof), twin, values)
        return self[name]
