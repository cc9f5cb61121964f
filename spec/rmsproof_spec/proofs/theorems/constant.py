"""A constant gradient c at a fixed learning rate η₀, and then the worked example."""

import sympy
from sympy import Ne, Rational, sqrt

from ..book import DECAY, Book, Quantities, always, by_squares, c, n, rate
from ..kernel import Consider, Have, Induction, Proof, Specialise, Take, Unfold, Use
from ..optimizer import eps, eta, g, rho
from ..terms import Abs, Equal, Every, If, Limit, Power, Sequence, Term, delta, t, threshold
from .lemmas import C, L, a, b, m

w = sympy.Symbol("w")
TENTH = Rational(1, 10)
WORKED = {c: 2, rate: TENTH, eps: 0}
ADMISSIBLE = (Ne(c, 0), rate > 0, eps >= 0)


def _weight(run: Quantities, index: Term) -> Term:
    """The total weight of the first gradients in the accumulator."""
    return 1 - Power(index, rho) if run.decays else index


def _weight_is_positive(book: Book, run: Quantities, index: Term = t) -> Proof:
    return (Use(book["power-below-base"], {n: index}),) if run.decays else ()


def write(book: Book) -> None:
    constant = {g: always(c), eta: always(rate)}
    rmsprop, adagrad = (run.given(constant) for run in book.runs)
    _closed_forms(book, rmsprop)
    _closed_forms(book, adagrad)
    _rmsprop_limit(book, rmsprop)
    size = Abs(adagrad.step(t))
    room = rate * eps * (sqrt(t) * size + rate) / (Abs(c) * sqrt(t) + eps)
    near = Have(
        Every(t, If(t >= 1, t * size**2 <= rate**2)),
        Use(book["adagrad-constant-step"]),
        Have(Abs(c) > 0),
        Consider(room),
    )
    book.add(
        "adagrad-constant-limit",
        "With a constant gradient, AdaGrad's step tends to 0.",
        given=ADMISSIBLE,
        then=[Limit(Sequence(t, size), 0)],
        proof=[near, Use(book["squeeze"], {a: Sequence(t, size), L: 0, C: rate**2})],
        twin=Limit(Sequence(t, size), rate * Abs(c) / (Abs(c) + eps)),
    )
    worked = {g: always(2), eta: always(TENTH), eps: 0}
    for run in book.runs:
        _worked_example(book, run.given(worked))
    rmsprop, adagrad = book.rmsprop.given(worked | {rho: Rational(9, 10)}), adagrad.given(worked)
    table = [(adagrad, 1, 4), (adagrad, 2, 8)]
    table += [(rmsprop, 1, Rational(2, 5)), (rmsprop, 2, Rational(19, 25))]
    steps = [Equal(run.step(i), 2 * TENTH / sqrt(r)) for run, i, r in table]
    book.add(
        "worked-table",
        "The two rounds of the worked example: g = 2, η = 0.1, ρ = 0.9, ε = 0.",
        then=[*(Equal(run.r(i), r) for run, i, r in table), *steps],
        proof=map(by_squares, steps),
        twin=Equal(rmsprop.step(2), Rational(2294157339, 10**10)),
    )


def _closed_forms(book: Book, run: Quantities) -> None:
    weight, r, step = _weight(run, t), run.r(t), run.step(t)
    unfold = Unfold(r, Power(t, rho)) if run.decays else Unfold(r)
    total = "1 − ρᵗ" if run.decays else "t"
    accumulator = book.add(
        f"{run.name}-constant",
        f"With a constant gradient c, {run.letter} is c² times {total}.",
        given=[t >= 0],
        then=[Equal(r, c**2 * weight)],
        proof=[Induction(t, 0, step=(unfold,))],
        twin=Equal(r, c**2 * _weight(run, t - 1)),
    )
    divisor = Abs(c) * sqrt(weight) + eps
    book.add(
        f"{run.name}-constant-step",
        f"With a constant gradient c, the step is η·c/(|c|·√({total}) + ε).",
        given=[*run.domain, *ADMISSIBLE, t >= 1],
        then=[Equal(step, rate * c / divisor), Equal(Abs(step), rate * Abs(c) / divisor)],
        proof=[
            *_weight_is_positive(book, run),
            Use(accumulator),
            Unfold(step),
            by_squares(Equal(sqrt(r), Abs(c) * sqrt(weight))),
        ],
        twin=Equal(Abs(step), rate / sqrt(weight)),
    )


def _rmsprop_limit(book: Book, run: Quantities) -> None:
    gap = rate * m / (m * w + eps) - rate * m / (m + eps)
    divisors = (m * w + eps) * (m + eps)
    close = book.add(
        "step-gap",
        "How far η·m/(m·w + ε) can be from its value at w = 1.",
        given=[m > 0, rate > 0, eps >= 0, w > 0, w <= 1],
        then=[w**2 * gap**2 <= rate**2 * (1 - w**2)],
        proof=[
            Have(gap >= 0, Consider(rate * m**2 * (1 - w) / divisors)),
            Have(
                w * gap <= rate * (1 - w),
                Consider(rate * (1 - w) * eps * (m * w + m + eps) / divisors),
            ),
            Consider((rate * (1 - w) - w * gap) * (rate * (1 - w) + w * gap)),
            Consider(rate**2 * w * (1 - w)),
        ],
        twin=gap**2 <= rate**2 * (1 - w**2),
        example={m: 1, w: TENTH, eps: 0},
    )
    reach = rate**2 / (1 - rho) ** 2
    quick = book.add(
        "step-gap-decays",
        "A square a that is of the order of b = ρᵗ is also of the order of 1/t.",
        given=[
            *(*DECAY, t >= 1, a >= 0, b >= 0, b <= rho),
            *((1 - b) * a <= rate**2 * b, t * (1 - rho) * b <= 1 - b),
        ],
        then=[t * a <= reach],
        proof=[
            Have((1 - rho) * a <= rate**2 * b, Consider((rho - b) * a)),
            Consider(t * (rate**2 * b - (1 - rho) * a) / (1 - rho)),
            Consider(reach * (1 - t * (1 - rho) * b)),
        ],
        twin=t * a < rate**2,
        example={t: 4, a: TENTH**2, b: Rational(1, 2)},
    )
    size, limit, p = Abs(run.step(t)), rate * Abs(c) / (Abs(c) + eps), Power(t, rho)
    error = (size - limit) ** 2
    near = Have(
        Every(t, If(t >= 1, t * error <= reach)),
        Have(Abs(c) > 0),
        *_weight_is_positive(book, run),
        Have(
            (1 - p) * error <= rate**2 * p,
            by_squares(sqrt(1 - p) <= 1),
            Use(close, {m: Abs(c), w: sqrt(1 - p)}),
            Use(book["rmsprop-constant-step"]),
        ),
        Use(book["power-decay"], {n: t}),
        Use(quick, {a: error, b: p}),
    )
    book.add(
        "rmsprop-constant-limit",
        "With a constant gradient c, the size of RMSProp's step tends to η·|c|/(|c| + ε).",
        given=[*DECAY, *ADMISSIBLE],
        then=[Limit(Sequence(t, size), limit)],
        proof=[near, Use(book["squeeze"], {a: Sequence(t, size), L: limit, C: reach})],
        twin=Limit(Sequence(t, size), rate),
    )


def _worked_example(book: Book, run: Quantities) -> None:
    step, weight, later = run.step, _weight(run, t), _weight(run, t + 1)
    formula, limit = ("0.1/√(1 − ρᵗ)", TENTH) if run.decays else ("0.1/√t", sympy.S.Zero)
    closed = book.add(
        f"worked-{run.name}",
        f"In the worked example, {run.title}'s step is {formula}.",
        given=[*run.domain, t >= 1],
        then=[Equal(run.r(t), 4 * weight), Equal(step(t), TENTH / sqrt(weight))],
        proof=[
            *_weight_is_positive(book, run),
            Use(book[f"{run.name}-constant"], WORKED),
            Use(book[f"{run.name}-constant-step"], WORKED),
        ],
        twin=Equal(step(t), TENTH / weight),
    )
    order = {m: TENTH, eps: 0, a: weight}
    strictly: Proof = (
        *_weight_is_positive(book, run),
        *_weight_is_positive(book, run, t + 1),
        Use(closed),
        Use(closed, {t: t + 1}),
    )
    if run.decays:
        strictly += (
            Use(book["power-range"], {n: t}),
            Unfold(Power(t + 1, rho)),
            Consider((1 - rho) * Power(t, rho)),
            Use(book["root-order-strict"], order | {b: 1}),
        )
    book.add(
        f"worked-{run.name}-falls",
        f"That step falls strictly, and stays above {float(limit):g}"
        + ", if ρ > 0" * run.decays
        + ".",
        given=[rho > 0, rho < 1, t >= 1] if run.decays else [t >= 1],
        then=[step(t + 1) < step(t), step(t) > limit],
        proof=[*strictly, Use(book["root-order-strict"], order | {b: later})],
        twin=run.given({rho: 0}).step(t) > TENTH,
    )
    if run.decays:
        book.add(
            "worked-rmsprop-level",
            "With ρ = 0 that step is 0.1 in every round.",
            given=[t >= 1],
            then=[Equal(run.given({rho: 0}).step(t), TENTH)],
            proof=[Unfold(Power(t, 0)), Use(closed, {rho: 0})],
            twin=Equal(step(t), TENTH),
        )
    book.add(
        f"worked-{run.name}-limit",
        f"That step tends to {float(limit):g}.",
        given=run.domain,
        then=[Limit(Sequence(t, step(t)), limit)],
        proof=[
            Use(book[f"{run.name}-constant-limit"], WORKED),
            Specialise(delta, delta),
            Take(threshold),
            Specialise(t, t),
            *_weight_is_positive(book, run),
            Use(closed),
        ],
        twin=Limit(Sequence(t, step(t)), TENTH - limit),
    )
