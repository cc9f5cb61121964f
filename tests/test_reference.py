import random
import tracemalloc
from collections import deque
from decimal import Context, Decimal
from fractions import Fraction
from itertools import count, cycle, islice, product, repeat

import flint
import gmpy2
import mpmath
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from catalogued import each_deviation, formula_and_settings
from rmsproof_spec import DomainError, iterates, trajectory
from rmsproof_spec.reference.enclosure import Enclosing, Unbounded
from rmsproof_spec.reference.exact import Exact, bounds
from rmsproof_spec.reference.runs import Coordinate, Origin

PLAIN = {"lr": "0.1", "rho": "0.9", "eps": "1e-8"}
CANCELLING = {"rho": 0.5, "eps": 0, "accumulator": [7], "lr": [4, 9], "analytic": True}


def last(rows):
    return deque(rows, 1)[0]


@pytest.mark.parametrize(
    ("algorithm", "rho", "accumulators", "steps"),
    [
        ("adagrad", None, [4, 8], ["0.1000000000", "0.0707106781"]),
        ("rmsprop", "0.9", ["0.4", "0.76"], ["0.3162277660", "0.2294157339"]),
    ],
)
def test_the_worked_example(algorithm, rho, accumulators, steps):
    inputs = (algorithm, [0], [[2], [2]], ("accumulator", "step"))
    keywords = {"lr": "0.1", "rho": rho, "eps": 0, "analytic": True}
    rounded = list(trajectory(*inputs, digits=20, **keywords))[1:]
    assert [f"{row['step'][0]:.10f}" for row in rounded] == steps
    exact = list(trajectory(*inputs, **keywords))[1:]
    assert [row["accumulator"][0] for row in exact] == list(map(sympy.Rational, accumulators))
    assert [f"{float(row['step'][0]):.10f}" for row in exact] == steps


def test_no_gradients_give_the_start():
    assert list(iterates("rmsprop", ["1/3", 2], [], **PLAIN)) == [(sympy.Rational(1, 3), 2)]
    [row] = iterates("rmsprop", ["1/3", 2], [], digits=3, **PLAIN)
    assert list(map(str, row)) == ["0.333", "2.00"]


def on_arb(x, grads, lr, rho, eps, momentum=None, weight_decay=None):
    """An independent oracle, for one coordinate. AdaGrad has no ρ."""

    def ball(v):
        return flint.arb(flint.fmpq(*Fraction(v).as_integer_ratio()))

    x, r, b = ball(x), ball(0), ball(0)
    for g, rate in zip(grads, lr, strict=True):
        g = ball(g) + ball(weight_decay or 0) * x
        r = r + g * g if rho is None else ball(rho) * r + (1 - ball(rho)) * g * g
        b = ball(momentum or 0) * b + g / (r.nonnegative_part().sqrt() + ball(eps))
        x -= ball(rate) * b
        yield x


def assert_rounds_to(value, ball, digits):
    """No other number of that many digits is nearer to the ball."""
    if not value:
        assert ball.contains(0)
        return
    assert len(value.as_tuple().digits) == digits
    context = Context(digits)
    below, above = (
        (Fraction(value) + Fraction(neighbour)) / 2
        for neighbour in (context.next_minus(value), context.next_plus(value))
    )
    assert ball.rad() < abs(ball.mid()) * flint.arb(10) ** (-digits - 20)
    assert not ball < flint.fmpq(*below.as_integer_ratio())
    assert not ball > flint.fmpq(*above.as_integer_ratio())


@pytest.fixture(autouse=True, scope="module")
def precise_arb():
    with flint.ctx.workprec(6000):
        yield


def fractions(low, high):
    return st.fractions(Fraction(low), Fraction(high), max_denominator=10**6)


numbers = st.floats(-1e30, 1e30, width=64).filter(lambda v: abs(v) > 1e-60) | fractions(-9, 9)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    x=numbers,
    rounds=st.lists(st.tuples(numbers, fractions("1e-6", 10)), max_size=8),
    rho=st.none() | fractions(0, "0.999"),
    eps=st.floats(1e-30, 10),
    momentum=st.none() | fractions(0, "0.99"),
    digits=st.integers(1, 80),
)
def test_digits_agree_with_arb(x, rounds, rho, eps, momentum, digits):
    grads, lr = [g for g, _ in rounds], [rate for _, rate in rounds]
    keywords = {"lr": lr, "rho": rho, "eps": eps, "momentum": momentum}
    algorithm = "adagrad" if rho is None else "rmsprop"
    rows = list(iterates(algorithm, [x], [[g] for g in grads], digits=digits, **keywords))
    for (value,), ball in zip(rows[1:], on_arb(x, grads, **keywords), strict=True):
        assert_rounds_to(value, ball, digits)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(grads=st.lists(numbers, max_size=4), rho=st.none() | fractions(0, "0.999"))
def test_exact_values_agree_with_arb(grads, rho):
    keywords = {"lr": ["1/7"] * len(grads), "rho": rho, "eps": "1/1000"}
    rows = iterates("adagrad" if rho is None else "rmsprop", [3], [[g] for g in grads], **keywords)
    for (value,), ball in zip(list(rows)[1:], on_arb(3, grads, **keywords), strict=True):
        assert abs(flint.arb(str(value.evalf(50, maxn=3000))) - ball) < 1e-45


def test_weight_decay_outruns_the_first_precision_and_gets_more():
    rng = random.Random(0)
    grads = [rng.gauss(0, 1) for _ in range(600)]
    keywords = {"lr": ["0.5"] * 600, "rho": "0.5", "eps": "0.1", "weight_decay": "0.5"}
    (value,) = last(iterates("rmsprop", [1], [[g] for g in grads], digits=12, **keywords))
    assert_rounds_to(value, last(on_arb(1, grads, **keywords)), 12)
    with pytest.raises(DomainError, match="pass the gradients as a list"):
        last(iterates("rmsprop", [1], ([g] for g in grads), digits=12, **keywords))


def holds(enclosure, lo, hi):
    return gmpy2.mpq(enclosure.lo) <= lo <= hi <= gmpy2.mpq(enclosure.hi)


@each_deviation
def test_an_enclosure_contains_the_exact_value_and_little_more(name):
    formula, chosen = formula_and_settings(name)
    origin = Origin(formula.rule, chosen, Fraction(1, 3), {})
    coarse, exact = Coordinate(Enclosing(60), origin), Coordinate(Exact(), origin)
    for g in (3.0, Fraction(-1, 7)):
        for run in (coarse, exact):
            run.advance(run.a.setting(Fraction(1, 10)), g)
        for quantity, enclosure in coarse.values.items():
            assert holds(enclosure, *bounds(exact.values[quantity], 400)), quantity
            assert enclosure.hi - enclosure.lo < 1e-12 * (1 + abs(enclosure.hi))


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(fractions(-2, 2), min_size=6, max_size=6))
def test_each_operation_encloses_its_results_at_every_corner(ends):
    a, pairs = Enclosing(53), [sorted(ends[k : k + 2]) for k in (0, 2, 4)]
    pairs[2] = sorted(abs(v) + Fraction(1, 3) for v in pairs[2])
    p, q, d = (a.between(*pair) for pair in pairs)
    for u, v, w in product(*pairs):
        for enclosure, exact in (
            *((p + q, u + v), (p - q, u - v), (1 - p, 1 - u), (-p, -u), (p * q, u * v)),
            *((a.square(p), u * u), (a.quotient(p, q, d), u * v / w), (a.power(d, 3), w**3)),
            (a.square(a.sqrt(d)), w),
        ):
            assert holds(enclosure, exact, exact)


def test_an_enclosure_refuses_a_divisor_that_may_be_zero():
    a = Enclosing(64)
    with pytest.raises(Unbounded):
        a.quotient(a.number(1), a.number(1), a.between(Fraction(0), Fraction(1)))


@pytest.mark.parametrize("rho", ["0.9", "0.5"])  # with the second, round 9's accumulator is a tie
def test_a_centred_variance_that_shrinks_for_ever_gets_more_bits(rho):
    keywords = PLAIN | {"centered": True, "digits": 10, "rho": rho}
    rows = trajectory("rmsprop", [0], [["0.3"]] * 2000, ("accumulator", "step"), **keywords)
    assert str(last(rows)["step"][0]) == "3000000.000"  # η·g/ε


def test_exact_values_that_grow_too_large_are_refused_with_a_way_out():
    rows = iterates("rmsprop", [1], [["0.3"], [-2]] * 5, weight_decay="0.1", **PLAIN)
    with pytest.raises(DomainError, match=r"coordinate 1, round 5: .* ask for digits"):
        list(rows)


@pytest.mark.parametrize("stream", [list, iter])
@pytest.mark.parametrize(
    ("x", "grads", "keywords", "expected"),
    [
        ("0.1", [3], {"rho": 0, "eps": 0}, "0"),
        ("0.35", [3], {"rho": 0, "eps": 0}, "0.2"),  # 0.25, to even
        ("0.45", [3], {"rho": 0, "eps": 0}, "0.4"),
        ("-0.15", [3], {"rho": 0, "eps": 0}, "-0.2"),
        ("1.05", [3], {"rho": 0, "eps": 0}, "1"),  # 0.95, into the next decade
        # The steps are 12/√8 and −9/√4.5: irrational, and opposite.
        ("0", [3, -1], CANCELLING, "0"),
        ("0.15", [3, -1], CANCELLING, "0.2"),
        ("0.25", [3, -1], CANCELLING, "0.2"),
    ],
)
def test_exact_zeros_and_ties_end(x, grads, keywords, expected, stream):
    keywords = {"lr": "0.1", "digits": 1, "analytic": True} | keywords
    rows = iterates("rmsprop", [x], stream([[g] for g in grads]), **keywords)
    assert str(last(rows)[0]) == expected


@pytest.mark.parametrize("p", [1_000_003, 2**521 - 1])
def test_roots_cancel_even_where_a_square_factor_is_hard_to_find(p):
    # G is 2, then 2k², so the steps are 1/√2 and −1/√2.
    k, g = Fraction(2 + p * p, p * p - 2), Fraction(4 * p, p * p - 2)
    assert 2 + g * g == 2 * k * k
    keywords = {"lr": [1, k / g], "eps": 0, "analytic": True, "accumulator": [1], "digits": 3}
    assert last(iterates("adagrad", [0], [[1], [-g]], **keywords)) == (0,)


def test_a_centred_variance_of_exactly_zero():
    keywords = {"lr": "0.1", "rho": 0, "eps": "0.5", "centered": True, "digits": 5}
    rows = iterates("rmsprop", [0], [["0.3"], ["0.7"]], **keywords)
    assert [str(x) for (x,) in rows] == ["0", "-0.060000", "-0.20000"]


def test_zeros_and_ties_keep_ending_far_into_a_stream():
    keywords = {"lr": "0.1", "rho": 0, "eps": "0.3", "digits": 5}
    rows = iterates("rmsprop", [0], cycle([["0.7"], ["-0.7"]]), **keywords)
    assert {str(x) for (x,) in islice(rows, 700)} == {"0", "-0.070000"}
    resting = iterates("rmsprop", ["0.15"], repeat([0]), digits=1, start="0.1", **PLAIN)
    assert {x for (x,) in islice(resting, 900)} == {Decimal("0.2")}


def test_an_undefined_round_is_named():
    for digits in (None, 10):
        rows = iterates("adagrad", [1, 1], [[1, 0]], lr=1, eps=0, analytic=True, digits=digits)
        with pytest.raises(
            DomainError, match="coordinate 2, round 1 is undefined: division by zero"
        ):
            list(rows)


def test_huge_radicands_are_not_factored():
    grads = [["1e19999"], ["3e-19999"]]
    (x,) = last(iterates("rmsprop", [0], grads, **PLAIN))
    assert str(x.evalf(10, maxn=10**5)) == "-0.3162277660"


def test_a_stream_is_read_no_further_than_asked():
    grads = ([t] for t in count(1))
    list(islice(iterates("rmsprop", [0], grads, digits=9, **PLAIN), 4))
    assert next(grads) == [4]


def test_memory_does_not_grow_along_a_stream():
    rng = random.Random(0)
    grads = ([rng.gauss(0, 1), 0.0 if t > 5 else 1.0] for t in count())
    rates = (Fraction(1, t) for t in count(1))
    rows = iterates("rmsprop", [1, 1], grads, digits=30, **(PLAIN | {"lr": rates}))
    deque(islice(rows, 1024), 0)
    tracemalloc.start()
    sizes = []
    for _ in range(3):
        deque(islice(rows, 2048), 0)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[2] - sizes[0] < 8_000  # under two bytes a round


def test_global_precision_is_neither_read_nor_changed():
    def answers():
        plain = iterates("rmsprop", [1], [["0.3"], [0.7]], digits=60, **PLAIN)
        tie = iterates("rmsprop", ["0.15"], [[3], [-1]], digits=1, **CANCELLING)
        return [str(x) for (x,) in (*plain, *tie)]

    usual = answers()
    with mpmath.workprec(5), gmpy2.context(precision=3, round=gmpy2.RoundUp):
        mpmath.iv.prec = 7
        try:
            assert answers() == usual
            assert (mpmath.mp.prec, mpmath.iv.prec, gmpy2.get_context().precision) == (5, 7, 3)
        finally:
            mpmath.iv.prec = 53


def test_ten_thousand_digits():
    rows = trajectory(
        "adagrad", [0], [[1], [1]], ("step",), lr=2, eps=0, analytic=True, digits=10**4
    )
    assert last(rows)["step"][0] == Context(10**4).sqrt(2)
