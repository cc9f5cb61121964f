"""The rules as equations, and what their accumulators hold."""

from collections.abc import Callable

import sympy
from sympy import Ne, sqrt

from ..book import DECAY, Book, Quantities, always, k, n
from ..kernel import Consider, Have, Induction, Specialise, Unfold, Use
from ..optimizer import eps, eta, g, rho, x1
from ..terms import All, At, Equal, Every, If, Power, Sequence, Term, Total, t

M = sympy.Symbol("M")
g_t, eta_t = At(g, t), At(eta, t)


def squares(count: Term) -> Term:
    """g₁² + … + g_count²"""
    return Total(count, Sequence(k, At(g, k) ** 2), 1)


def write(book: Book) -> None:
    for run in book.runs:
        _either_rule(book, run)
    _moving_average(book, book.rmsprop)
    _running_total(book, book.adagrad)


def _either_rule(book: Book, run: Quantities) -> None:
    r, step, x, divisor = run.r, run.step, run.x, run.denominator(t)
    book.add(
        f"{run.name}-rule",
        f"Where a round is defined, the code computes {run.title} as the specification writes it.",
        given=[t >= 1, r(t) >= 0, Ne(sqrt(r(t)) + eps, 0)],
        then=[
            Equal(r(0), 0),
            Equal(x(1), x1),
            Equal(r(t), run.keep * r(t - 1) + run.gain * g_t**2),
            Equal(x(t + 1), x(t) - eta_t * g_t / (sqrt(r(t)) + eps)),
        ],
        proof=[Unfold(r(t), step(t), x(t + 1))],
        twin=Equal(x(t + 1), x(t) - eta_t * g_t / sqrt(r(t) + eps)),
    )
    nonnegative = book.add(
        f"{run.name}-nonnegative",
        f"{run.letter} is never negative.",
        given=[*run.domain, t >= 0],
        then=[r(t) >= 0],
        proof=[Induction(t, 0, step=(Unfold(r(t)),))],
        twin=r(t) > 0,
        example={g: always(0)},
    )
    book.add(
        f"{run.name}-defined",
        "With ε > 0 the denominator is at least ε, so every round is defined.",
        given=[*run.domain, eps > 0, t >= 1],
        then=[r(t) >= 0, Equal(step(t), eta_t * g_t / divisor), divisor >= eps],
        proof=[Use(nonnegative), Unfold(divisor, step(t))],
        twin=divisor > eps,
        example={g: always(0)},
    )
    book.add(
        f"{run.name}-positive",
        f"{run.letter} is positive where the gradient is not zero.",
        given=[*run.domain, t >= 1, Ne(g_t, 0)],
        then=[r(t) > 0, r(t) >= run.gain * g_t**2],
        proof=[Use(nonnegative, {t: t - 1}), Unfold(r(t))],
        twin=r(t) > run.gain * g_t**2,
        example={t: 1},
    )
    book.add(
        f"{run.name}-zero-gradient",
        f"A zero gradient leaves x alone, and {'multiplies r by ρ' if run.decays else 'G too'}.",
        given=[*run.domain, eps > 0, t >= 1, Equal(g_t, 0)],
        then=[Equal(x(t + 1), x(t)), Equal(r(t), run.keep * r(t - 1))],
        proof=[Use(nonnegative), Unfold(r(t), step(t), x(t + 1))],
        twin=Equal(r(t), (1 if run.decays else rho) * r(t - 1)),
        example={g: Sequence(k, 2 - k)},
    )


def weighted_sum(
    book: Book, name: str, says: str, average: Callable[[Term], Term], decay: Term, power: int
) -> None:
    """Add the theorem that this is the moving average of that power of the gradients."""
    aged = Sequence(k, Power(k, decay) * At(g, t - k) ** power)
    backward = Sequence(k, Power(k, decay) * At(g, k + 1) ** power)
    unrolled = Equal(average(t), (1 - decay) * Total(n, aged, 0) + Power(n, decay) * average(t - n))
    unroll = Unfold(average(t - n + 1), Power(n, decay), Total(n, aged, 0))
    book.add(
        name,
        says,
        given=[t >= 0],
        then=[Equal(average(t), (1 - decay) * Total(t, aged, 0))],
        proof=[
            Have(Every(n, If(All(n >= 0, n <= t), unrolled)), Induction(n, 0, step=(unroll,))),
            Specialise(n, t),
        ],
        twin=Equal(average(t), (1 - decay) * Total(t, backward, 0)),
    )


def _moving_average(book: Book, run: Quantities) -> None:
    r, says = run.r, "In r, a squared gradient that is k rounds old weighs (1−ρ)·ρᵏ."
    weighted_sum(book, "rmsprop-weights", says, r, rho, 2)
    weights = Total(t, Sequence(k, (1 - rho) * Power(k, rho)), 0)
    book.add(
        "rmsprop-total-weight",
        "After t rounds the weights sum to 1 − ρᵗ.",
        given=[t >= 0],
        then=[Equal(weights, 1 - Power(t, rho))],
        proof=[Induction(t, 0, step=(Unfold(weights, Power(t, rho)),))],
        twin=Equal(weights, 1 - Power(t + 1, rho)),
    )

    def room(index: Term) -> Term:
        return (1 - Power(index, rho)) * M - r(index)

    one_more = (
        Specialise(k, n),
        Unfold(r(n), Power(n, rho)),
        Consider(rho * room(n - 1), (1 - rho) * (M - At(g, n) ** 2)),
    )
    book.add(
        "rmsprop-ceiling",
        "r is at most 1 − ρᵗ times the largest squared gradient so far.",
        given=[*DECAY, t >= 0, Every(k, If(All(k >= 1, k <= t), At(g, k) ** 2 <= M))],
        then=[r(t) <= (1 - Power(t, rho)) * M],
        proof=[
            Have(Every(n, If(All(n >= 0, n <= t), room(n) >= 0)), Induction(n, 0, step=one_more)),
            Specialise(n, t),
        ],
        twin=r(t) <= (1 - Power(t - 1, rho)) * M,
        example={g: always(2), M: 4},
    )


def _running_total(book: Book, run: Quantities) -> None:
    total = run.r
    book.add(
        "adagrad-sum",
        "G is the sum of all squared gradients so far.",
        given=[t >= 0],
        then=[Equal(total(t), squares(t))],
        proof=[Induction(t, 0, step=(Unfold(total(t), squares(t)),))],
        twin=Equal(total(t), squares(t - 1)),
    )
    first = (Use(book["adagrad-nonnegative"], {t: k - 1}), Unfold(total(k)))
    book.add(
        "adagrad-never-forgets",
        "A gradient stays in G for ever, at full weight.",
        given=[k >= 1, n >= 0],
        then=[total(k + n) >= At(g, k) ** 2],
        proof=[Induction(n, 0, base=first, step=(Unfold(total(k + n)),))],
        twin=book.rmsprop.r(k + n) >= At(g, k) ** 2,
    )
