"""Adam: what its two averages hold, and what their corrections do."""

from typing import Any

from sympy import sqrt

from ...deviations import Formula
from ...rules import Round
from ...rules.adam import corrected_mean, corrected_square
from ..book import Book, Quantities, always, beta1, beta2, by_squares, c, k, n
from ..kernel import Have, Induction, Proof, Specialise, Unfold, Use
from ..optimizer import ArbitraryRound, Terms, Unrolled, eps, eta, g, rho, x1
from ..terms import Abs, All, At, Equal, Every, If, Power, Sequence, Term, Total, put, t
from .accumulators import weighted_sum

BETAS = (beta1, beta2)
DECAYS = (beta1 >= 0, beta1 < 1, beta2 >= 0, beta2 < 1)
ADMISSIBLE = (*DECAYS, eps > 0, t >= 1)
g_t, eta_t = At(g, t), At(eta, t)


def mean(run: Quantities, index: Term) -> Term:
    return run.optimizer.term("mean", index, run.inputs)


def weight(beta: Term) -> Term:
    return 1 - Power(t, beta)


def _weights_are_positive(book: Book, *betas: Term) -> Proof:
    return tuple(Use(book["power-below-base"], {rho: beta, n: t}) for beta in betas)


def write(book: Book) -> None:
    run = book.adam
    _rule(book, run)
    says = "In m, a gradient that is k rounds old weighs (1−β₁)·β₁ᵏ."
    weighted_sum(book, "adam-mean-weights", says, lambda index: mean(run, index), beta1, 1)
    says = "In v, a squared gradient that is k rounds old weighs (1−β₂)·β₂ᵏ."
    weighted_sum(book, "adam-square-weights", says, run.r, beta2, 2)
    _corrections(book)
    _constant(book, run.given({g: always(c)}))
    _no_momentum(book, run.given({beta1: 0}))


def _rule(book: Book, run: Quantities) -> None:
    m, v, x = mean(run, t), run.r(t), run.x
    nonnegative = book.add(
        "adam-nonnegative",
        "v is never negative.",
        given=[*DECAYS[2:], t >= 0],
        then=[v >= 0],
        proof=[Induction(t, 0, step=(Unfold(v),))],
        twin=v > 0,
        example={g: always(0)},
    )
    numerator = eta_t * m / weight(beta1)
    book.add(
        "adam-rule",
        "The code computes Adam as the specification writes it, and every round is defined.",
        given=ADMISSIBLE,
        then=[
            All(Equal(mean(run, 0), 0), Equal(run.r(0), 0), Equal(x(1), x1)),
            Equal(m, beta1 * mean(run, t - 1) + (1 - beta1) * g_t),
            Equal(v, beta2 * run.r(t - 1) + (1 - beta2) * g_t**2),
            Equal(x(t + 1), x(t) - numerator / (sqrt(v / weight(beta2)) + eps)),
        ],
        proof=[
            *_weights_are_positive(book, *BETAS),
            Use(nonnegative),
            Unfold(run.step(t), x(t + 1), m, v),
        ],
        twin=Equal(x(t + 1), x(t) - numerator * sqrt(weight(beta2)) / (sqrt(v) + eps)),
    )


def _corrections(book: Book) -> None:
    number: Any = ArbitraryRound(t)
    at = Round({"beta1": beta1, "beta2": beta2}, {}, number, eta_t, x1, g_t)
    first, second = (Total(t, Sequence(k, (1 - b) * Power(k, b)), 0) for b in BETAS)
    corrected = corrected_mean(Terms(), at, first), corrected_square(Terms(), at, second)
    book.add(
        "adam-corrected-weights",
        "Once corrected, the weights in m sum to 1, and so do those in v.",
        given=[*DECAYS, t >= 1],
        then=[Equal(total, 1) for total in corrected],
        proof=[
            *_weights_are_positive(book, *BETAS),
            *(Use(book["rmsprop-total-weight"], {rho: beta}) for beta in BETAS),
        ],
        twin=Equal(second, 1),
    )


def _constant(book: Book, run: Quantities) -> None:
    m, v = mean(run, t), run.r(t)
    averages = book.add(
        "adam-constant",
        "With a constant gradient c, m is c·(1 − β₁ᵗ) and v is c²·(1 − β₂ᵗ).",
        given=[t >= 0],
        then=[Equal(m, c * weight(beta1)), Equal(v, c**2 * weight(beta2))],
        proof=[Induction(t, 0, step=(Unfold(m, v, *(Power(t, beta) for beta in BETAS)),))],
        twin=Equal(v, c**2),
    )
    book.add(
        "adam-constant-step",
        "With a constant gradient c, the step is η·c/(|c| + ε) in every round.",
        given=ADMISSIBLE,
        then=[Equal(run.step(t), eta_t * c / (Abs(c) + eps))],
        proof=[
            *_weights_are_positive(book, *BETAS),
            Use(averages),
            Unfold(run.step(t)),
            by_squares(Equal(sqrt(v / weight(beta2)), Abs(c))),
        ],
        twin=Equal(run.step(t), eta_t),
    )


def _no_momentum(book: Book, run: Quantities) -> None:
    rule = Formula(book.rmsprop.optimizer.rule).having("bias-correction").rule
    corrected = Quantities(Unrolled(rule, "corrected"), {rho: beta2})
    same = Equal(corrected.r(t), run.r(t))
    book.add(
        "adam-no-momentum",
        "With β₁ = 0, Adam takes the steps of RMSProp with ρ = β₂ whose r is divided by 1 − ρᵗ.",
        given=ADMISSIBLE[2:],
        then=[Equal(run.step(t), corrected.step(t))],
        proof=[
            Have(
                Every(n, If(n >= 0, put(same, {t: n}))),
                Induction(n, 0, step=(Unfold(corrected.r(n), run.r(n)),)),
            ),
            Specialise(n, t),
            *_weights_are_positive(book, beta2),
            Use(book["adam-nonnegative"], run.inputs),
            Unfold(Power(t, 0), mean(run, t), run.step(t), corrected.step(t)),
        ],
        twin=Equal(run.step(t), book.rmsprop.given({rho: beta2}).step(t)),
    )
