"""The kernel refuses the classical fallacies, and never proves what has a counterexample."""

import random
import re
from itertools import product
from types import SimpleNamespace

import pytest
import sympy
from sympy import I, Mul, Ne, Rational, nan, oo, sqrt, zoo

from rmsproof_spec.proofs import algebra, polynomials, smt
from rmsproof_spec.proofs.checking import check, follow, value
from rmsproof_spec.proofs.kernel import (
    Cases,
    Consider,
    Have,
    Induction,
    Obligation,
    Specialise,
    Take,
    Theorem,
    Unfold,
    Use,
    derivation,
)
from rmsproof_spec.proofs.terms import (
    Abs,
    All,
    At,
    Equal,
    Every,
    If,
    Limit,
    Max,
    Min,
    Power,
    Sequence,
    Some,
    Total,
    Where,
    put,
    t,
    threshold,
)

x, y, z = sympy.symbols("x y z")
n, k = sympy.symbols("n k", integer=True)
p = sympy.Symbol("p", positive=True)
HALF = Rational(1, 2)


def refusal(given, goal, *proof):
    return follow(derivation(tuple(given), goal, proof))


def theorem(given, then, *proof, twin=sympy.false, example=None):
    return Theorem("lemma", "", tuple(given), (then,), proof, twin, example or {})


ABOVE = theorem([], Some(y, y > x), Take(x + 1))
DOUBLING = theorem([n >= 0], Power(n, 2) >= 1, Induction(n, 0, step=(Unfold(Power(n, 2)),)))
SQUARE = theorem([], y**2 >= 0)
SAME = theorem([], Equal(y, y))
ZERO = theorem([Equal(x, 0), Ne(y, 0)], Equal(x / y, 0))
RATIO = theorem([x / y > 0], Ne(x, 0))
SQUARES = theorem([], At(z, n) ** 2 >= 0)
ROOTS = Sequence(k, sqrt(x) * k)
HARMONIC = Total(n, Sequence(k, 1 / k), 1)
HAS_ROOT = Every(z, Some(y, Equal(y**2, x)))
HAS_INVERSE = Every(z, Some(y, Equal(x * y, 1)))
FALLACIES = {
    "weak-for-strict": ([x >= 0], x > 0),
    "square-is-positive": ([], x**2 > 0),
    "division-by-zero": ([Equal(x, y)], Equal((x**2 - y**2) / (x - y), x + y)),
    "cancelling": ([Equal(x * y, x * z)], Equal(y, z), Consider(x * (y - z), (x * y - x * z) / x)),
    "root-of-square": ([], Equal(sqrt(x**2), x)),
    "root-of-negative": (
        [Equal(y, sqrt(x))],
        x >= 0,
        Consider(y**2, (y - sqrt(x)) * (y + sqrt(x))),
    ),
    "roots-multiply": ([x * y > 0], Equal(sqrt(x * y), sqrt(x) * sqrt(y))),
    "sign-of-a-hint": ([x > y], x * z > y * z, Consider((x - y) * z)),
    "reciprocals": ([x < y], 1 / y < 1 / x, Consider((y - x) / x / y)),
    "circular-equations": ([Equal(x, y), Equal(y, x), Equal(z, z**2)], Equal(z, 1)),
    "floating-point": ([], x + sympy.Float(0.1) > x),
    "cases-assume-nothing": ([], x > 0, Cases(x > 0)),
    "claim-unproved": ([], x > 0, Have(x > 0)),
    "claim-leaks-its-premise": ([], x > 0, Have(If(x > 0, x > 0))),
    "converse": ([If(x > 1, y > 0), y > 0], x > 1),
    "generalising-a-constant": ([x > 0], Every(x, x > 0)),
    "no-witness": ([], Some(x, x > x + y)),
    "witness-captured": ([], Some(x, Every(y, Equal(x, y))), Take(y)),
    "witness-reused": ([Every(x, Some(y, y > x))], y > 0, Specialise(x, 0)),
    "premise-skipped": ([Every(x, If(x > 0, At(z, x) > 0))], At(z, 0) > 0, Specialise(x, 0)),
    "capture-in-use": ([], Some(y, y > y + z**2), Use(ABOVE, {x: y + z**2})),
    "hypothesis-skipped": ([], Power(n, 2) >= 1, Use(DOUBLING)),
    "fractional-index": ([], Power(HALF, 2) >= 1, Use(DOUBLING, {n: HALF})),
    "unproved-lemma": ([], x > 0, Use(theorem([], x > 0))),
    "no-base": ([n >= 0], Power(n, 2) >= 2, Induction(n, 0, step=(Unfold(Power(n, 2)),))),
    "no-step": ([n >= 0], Power(n, 2) <= 1, Induction(n, 0, step=(Unfold(Power(n, 2)),))),
    "late-base": ([n >= 0], Power(n, 2) >= 2, Induction(n, 1, step=(Unfold(Power(n, 2)),))),
    "induction-on-reals": ([x >= 0], x * (x - 1) >= 0, Induction(x, 0)),
    "premise-not-inherited": ([n >= 0, n >= 1], At(z, n) > At(z, n - 1), Induction(n, 0)),
    "unfolding-at-zero": ([n >= 0], Equal(Power(n, 0), 0), Unfold(Power(n, 0))),
    "bounded-diverges": ([], Limit(Sequence(t, 1 - 1 / t), oo), Take(0)),
    "limit-captures": ([], Limit(Sequence(t, threshold), 0), Take(0)),
    "witness-in-the-goal": ([Every(x, Some(y, y > 0))], y > 0, Specialise(x, 0)),
    "generalising-in-a-claim": ([x > 0], y > 0, Have(Every(x, x > 0)), Specialise(x, y)),
    "not-a-theorem": ([], x > 0, Use(SimpleNamespace(**vars(theorem([], x > 0))))),
    "base-cancels": ([n >= 0, n <= 0], (x + n) / x > 0, Induction(n, 0)),
    "limit-cancels": (
        [],
        Limit(Sequence(k, sympy.Add(x * k, x * k, evaluate=False) / (x * k)), 2),
        Take(0),
    ),
    "unfolding-a-number": ([], x > 0, Unfold(x)),
}

UNDEFINED = {
    "use-root": ([], x >= 0, Use(SQUARE, {y: sqrt(x)})),
    "use-quotient": ([], Equal(x, x), Use(SQUARE, {y: 1 / x})),
    "use-cancels-a-hypothesis": ([], Ne(x, 0), Use(RATIO, {y: x})),
    "use-sequence": ([], x >= 0, Use(SQUARES, {z: ROOTS, n: 1})),
    "specialise": ([Every(y, y**2 >= 0)], x >= 0, Specialise(y, sqrt(x))),
    "specialise-cancels": (
        [Every(y, If(x / y > 0, Ne(x, 0)))],
        Ne(x, 0),
        Specialise(y, x),
    ),
    "take-root": ([], HAS_ROOT, Take(sqrt(x))),
    "take-inverse": ([], HAS_INVERSE, Take(1 / x)),
    "unfold": ([n >= 1], Equal(x, x), Unfold(Total(n, Sequence(k, 1 / k), 0))),
    "literal-index": ([], Equal(Total(1, Sequence(k, (x + k) / x), 0), 1)),
    "statement": ([Equal(x, 0)], Equal(x / y, 0)),
    "statement-is-a-hypothesis": ([sqrt(x) > 0], sqrt(x) > 0),
    "supposition": ([], If(sqrt(x) > 1, sqrt(x) > 0)),
    "claim": ([], Equal(x, x), Have(Equal(1 / x, 1 / x))),
    "inside-a-sum": ([], Equal(*[Total(n, Sequence(k, 1 / k), 0)] * 2)),
    "other-index": ([k >= 5], Equal(*[Total(n, Sequence(k, 1 / k), 0)] * 2)),
    "wrong-branch": ([], Where(x >= 0, 0, sqrt(x)) ** 2 >= 0),
}

STRANGERS = [I, oo, -oo, zoo, nan, sympy.Float(0.5), p, sympy.pi, sympy.Dummy(), x**y, "x"]
STRANGERS += [sympy.Abs(x), x ** Rational(1, 3), Mul(x, 1 / x, evaluate=False), x > 0, ROOTS]


@pytest.mark.parametrize("name", FALLACIES)
def test_a_fallacy_is_refused(name):
    assert refusal(*FALLACIES[name])


@pytest.mark.parametrize("name", UNDEFINED)
def test_a_term_must_be_shown_defined(name):
    assert "(Defined, as" in refusal(*UNDEFINED[name])


@pytest.mark.parametrize("stranger", STRANGERS, ids=str)
def test_only_real_algebra_gets_in(stranger):
    for proof in (
        [Use(SAME, {y: stranger})],
        [Have(Every(y, Equal(y, y))), Specialise(y, stranger)],
        [Have(Some(y, Equal(y, y)), Take(stranger))],
        [Consider(stranger)],
    ):
        assert re.search("is not|is neither", refusal([], Equal(x, x), *proof))
    if stranger != "x":
        assert "is not" in refusal([], Equal(stranger, stranger))
        assert "is not" in refusal([Equal(stranger, 0)], Equal(x, x))


@pytest.mark.parametrize(
    "lie",
    [
        lambda known, _: dict.fromkeys(known, 1),
        lambda known, _: dict.fromkeys(known, 0),
        lambda known, _: {(polynomials.number(0), True): 1},
    ],
    ids=["no-cancellation", "zero-multipliers", "invented-fact"],
)
def test_the_search_for_a_certificate_is_not_trusted(monkeypatch, lie):
    monkeypatch.setattr(algebra, "cancelling", lie)
    assert refusal([x > 3], y > 3)


def test_a_circular_proof_is_refused():
    step = Use(SQUARE)
    first = theorem([], x > 0, step)
    step.theorem = second = theorem([], x > 0, Use(first))
    assert "which is not proved" in check(first).failure
    assert "circular" in check(second).failure


@pytest.mark.parametrize(
    "argument",
    [
        ([Ne(x, y)], Equal((x**2 - y**2) / (x - y), x + y)),
        ([x > y, z > 0], x * z > y * z, Consider((x - y) * z)),
        ([x < y, x > 0], 1 / y < 1 / x, Consider((y - x) / x / y)),
        ([Every(x, If(x > 0, At(z, x) > 0))], At(z, 1) > 0, Specialise(x, 1)),
        ([], Some(y, y > z), Use(ABOVE, {x: z})),
        ([n >= 3], Power(n, 2) >= 1, Use(DOUBLING)),
        ([], Limit(Sequence(t, t), oo), Take(sympy.Symbol("B"))),
        ([x > 1], x >= 0, Use(SQUARE, {y: sqrt(x)})),
        ([x > 1], x >= 0, Use(SQUARES, {z: ROOTS, n: 1})),
        ([Equal(x, 0)], Equal(x / 2, 0), Use(ZERO, {y: 2})),
        ([x >= 0], HAS_ROOT, Take(sqrt(x))),
        ([x < 0], HAS_INVERSE, Take(1 / x)),
        ([], Where(x >= 0, sqrt(x), sqrt(-x)) >= 0),
        ([], If(All(x > 0, 1 / x > 1), sqrt(x) > 0)),
        ([n >= 0], HARMONIC >= 0, Induction(n, 0, step=(Unfold(HARMONIC),))),
    ],
)
def test_its_sound_neighbour_is_accepted(argument):
    assert refusal(*argument) is None


def test_an_example_must_satisfy_the_hypotheses():
    vacuous = theorem([x > 1, x < 0], y > 0, example={x: 2, y: 1})
    assert "does not satisfy" in check(vacuous).failure


@pytest.mark.parametrize("example", [{x: 0}, {x: I}, {}])
def test_an_example_must_give_every_term_a_value(example):
    assert "cannot be evaluated" in check(theorem([1 / x > 0], x**2 >= 0, example=example)).failure


def test_a_twin_must_be_false():
    assert "twin holds" in check(theorem([x > 1], x > 0, twin=x**3 > 1, example={x: 2})).failure
    true_twin = theorem([], Some(y, y > x), Take(x + 1), twin=Some(y, y >= x), example={x: 0})
    assert "accepts its false twin" in check(true_twin).failure


def test_z3_finds_false_what_is_false():
    assert smt.decide(Obligation((x >= 0,), sqrt(x) <= x, ())) == "false"
    assert smt.decide(Obligation((x >= 1,), sqrt(x) <= x, ())) == "proved"
    assert smt.decide(Obligation((), (x + x**2) / x > x, ())) == "false"


def test_random_claims_that_the_kernel_proves_have_no_counterexample():
    rng = random.Random(0)

    def term(depth):
        if depth == 0:
            return rng.choice([x, y, x, y, sympy.S.One, sympy.S.NegativeOne])
        p, q = term(depth - 1), term(rng.randrange(depth))
        return rng.choice(
            [p + q, p - q, p * q, p / (1 + q**2), sqrt(Abs(p)), Abs(p), Max(p, q), Min(p, q)]
        )

    def claim():
        relation = rng.choice([sympy.Le, sympy.Lt, sympy.Ge, sympy.Gt, sympy.Ne])
        return relation(term(rng.randrange(3)), rng.choice([0, x, y]), evaluate=False)

    accepted = 0
    for _ in range(150):
        given, goal = (claim(), claim()), claim()
        if refusal(given, goal, Consider(term(1) * term(1))) is None:
            accepted += 1
            for point in product((-4, -1, 0, Rational(1, 4), 1), repeat=2):
                assert value(put(If(All(*given), goal), dict(zip((x, y), point, strict=True))))
    assert 20 < accepted < 130
