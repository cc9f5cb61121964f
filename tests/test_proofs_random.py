"""Random proofs, most of them wrong: no statement that the kernel accepts fails at a sampled point."""

import math
import operator
import random
from fractions import Fraction
from functools import cache
from itertools import product

import pytest
import sympy
from sympy import Ge, Gt, I, Le, Lt, Ne, S, sqrt

from rmsproof_spec.proofs import kernel, terms
from rmsproof_spec.proofs.checking import proved
from rmsproof_spec.proofs.kernel import Have, Induction, Specialise, Take, Theorem, Unfold, Use
from rmsproof_spec.proofs.terms import Abs, All, Equal, Every, If, Power, Sequence, Some, Total

x, y = sympy.symbols("x y")
n, k = sympy.symbols("n k", integer=True)
p = sympy.Symbol("p", positive=True)
REALS = [Fraction(v) for v in (-4, -1, 0, "1/4", 1, 4)]
POINTS = [{x: a, y: b, n: m, p: 1} for a, b, m in product(REALS, REALS, range(-1, 4))]
ORDERS = {Ge: operator.ge, Gt: operator.gt, Le: operator.le, Lt: operator.lt, Ne: operator.ne}


class Irrational(Exception):
    """The point is of no use."""


def evaluate(node, point):
    """An evaluator that shares nothing with the kernel. Raises ArithmeticError where undefined."""

    def of(part):
        return evaluate(part, point)

    if node.is_Symbol:
        return Fraction(point[node])
    if node.is_Rational:
        return Fraction(node.p, node.q)
    if node.is_Pow and (2 * node.exp).is_Integer:
        return (of(node.base) if node.exp.is_Integer else root(of(node.base))) ** node.exp.p
    if isinstance(node, Total | Power) and of(node.args[0]) < 0:
        raise Irrational
    if isinstance(node, Total):
        count, (index, body), start = of(node.args[0]), node.args[1].args, of(node.args[2])
        return sum(evaluate(body, point | {index: start + i}) for i in range(int(count)))
    operations = ORDERS | {
        Equal: operator.eq,
        Abs: abs,
        Power: lambda exponent, base: base**exponent,
        sympy.Add: lambda *members: sum(members),
        sympy.Mul: lambda *members: math.prod(members),
        type(S.true): lambda: True,
        type(S.false): lambda: False,
    }
    if type(node) not in operations:
        raise ArithmeticError(node)
    return operations[type(node)](*map(of, node.args))


def root(v):
    if v < 0:
        raise ArithmeticError(v)
    candidate = Fraction(math.isqrt(v.numerator), math.isqrt(v.denominator))
    if candidate**2 != v:
        raise Irrational
    return candidate


@cache
def truth(claim):
    """At each point: True, False, "undefined", or None where that is not known."""

    def at(point):
        try:
            return evaluate(claim, point)
        except ArithmeticError:
            return "undefined"
        except Irrational:
            return None

    return [at(point) for point in POINTS]


def flaws(theorem):
    rows = zip(*map(truth, (*theorem.statement, *theorem.hypotheses)), strict=True)
    return {then for then, *given in rows if all(g is True for g in given)} - {True, None}


def lemma(given, then, *proof):
    return Theorem("random", "", tuple(given), (then,), proof, S.false)


def compare(relation, left, right):
    return Equal(left, right) if relation is Equal else relation(left, right, evaluate=False)


class Author:
    """Writes proofs from the steps of the logic, with no care for their side conditions."""

    def __init__(self, seed):
        self.choose = random.Random(seed).choice
        self.lemmas = [
            lemma([], Ge(y**2, 0)),
            lemma([], Ge(y**2, 2 * y - 1), kernel.Consider((y - 1) ** 2)),
            lemma([Equal(x, 0)], Equal(x / y, 0)),
            lemma([x / y > 0], Ne(x, 0)),
            lemma([y > 0], 1 / y > 0),
            lemma([n > 0, n < 1], S.false),
            lemma([n >= 0], n**2 >= n, Induction(n, 0)),
        ]

    def term(self):
        a, b = self.choose([x, y, n]), self.choose([x, y, S.One])
        plain = [a, a, a + b, a - b, a * b, a**2, -a, a / 2, S.Zero, Abs(a)]
        return self.choose([*plain, sqrt(a), sqrt(a), 1 / a, b / a, self.choose([I, I * a, p])])

    def claim(self):
        return compare(self.choose([*ORDERS, Equal]), self.term(), self.choose([0, 0, 1, x]))

    def use(self):
        used, values = self.choose(self.lemmas), {self.choose([x, y, y, n]): self.term()}
        return [Use(used, values)], terms.put(All(*used.hypotheses, *used.statement), values).args

    def specialise(self):
        variable, value, used = self.choose([x, y, n]), self.term(), self.choose(self.lemmas)
        premise, claim = All(*used.hypotheses), self.choose([*used.statement, self.claim()])
        general = Have(Every(variable, If(premise, claim)), Use(used))
        mentioned = terms.put(All(*premise.args, claim), {variable: value}).args
        return [general, Specialise(variable, value)], (claim, *mentioned)

    def generalise(self):
        variable, claim = self.choose([x, y]), self.claim()
        value = self.term()
        steps = [Have(Every(variable, claim)), Specialise(variable, value)]
        return steps, (claim, terms.put(claim, {variable: value}))

    def take(self):
        claim = compare(self.choose([Equal, Gt, Lt]), self.choose([y, y**2, x * y]), self.term())
        exists = Have(Every(k, Some(y, claim)), Take(self.term()))
        return [exists, Specialise(k, 0)], (claim,)

    def induct(self):
        index = self.choose([n, n, n, x])
        summand = self.choose([k, 1 / k, k / x, (k + x) / x, sqrt(k - 1), self.term()])
        total = Total(n, Sequence(k, summand), self.choose([0, 1]))
        left = self.choose([total, total, Power(n, self.term()), index**2, self.term()])
        unfold = (Unfold(left),) if isinstance(left, Total | Power) else ()
        claim = compare(self.choose([Ge, Gt]), left, self.choose([0, 1, index]))
        steps = [Have(claim, Induction(index, self.choose([0, 1]), step=unfold))]
        return steps, (index >= self.choose([0, 1]), claim)

    def theorems(self):
        """One proof, offered for what its steps mention and for some bystanders."""
        write = self.choose(
            [self.use, self.use, self.specialise, self.generalise, self.take, self.induct]
        )
        try:
            proof, (*premises, conclusion) = write()
        except (terms.Unproved, TypeError):  # the substitution itself was refused
            return
        given = self.choose([premises, premises, premises[1:], [*premises, self.claim()]])
        for goal in (conclusion, self.claim(), x >= 0, Ne(x, 0)):
            yield lemma(given, goal, *proof)


def accepted(seed, proofs):
    author = Author(seed)
    for _ in range(proofs):
        for theorem in author.theorems():
            if not proved(theorem).failure:
                author.lemmas.append(author.choose([theorem, *author.lemmas[:7]]))
                yield theorem


@pytest.mark.parametrize("seed", range(3))
def test_what_is_accepted_is_defined_and_true(seed):
    theorems = list(accepted(seed, 400))
    assert [(t.hypotheses, t.statement) for t in theorems if flaws(t)] == []
    assert {type(t.proof[-1]) for t in theorems} == {Use, Specialise, Have}
    assert len(theorems) > 100


@pytest.mark.parametrize(
    "guards",
    [
        {"demands": lambda *_, **__: ()},
        {"check_term": lambda _: None, "check_claim": lambda _: None},
        {"Context.fresh": lambda *_: None},
    ],
    ids=["definedness", "language", "freshness"],
)
def test_the_search_finds_a_false_theorem_once_a_guard_is_gone(monkeypatch, guards):
    for name, nothing in guards.items():
        monkeypatch.setattr(f"{kernel.__name__}.{name}", nothing)
    assert any(False in flaws(theorem) for theorem in accepted(0, 1200))
