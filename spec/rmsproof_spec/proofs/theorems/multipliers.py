"""The multiplier η₀/D of the gradient, where D is the denominator and η₀ is fixed."""

from sympy import Rational, oo, sqrt

from ..book import Book, Quantities, always, j, rate
from ..kernel import Consider, Have, Induction, Specialise, Take, Unfold, Use
from ..optimizer import eps, g, rho
from ..terms import Equal, Every, If, Limit, Power, Sequence, Term, bound, delta, t, threshold
from .accumulators import squares
from .lemmas import a, b, m
from .steps import h

ADMISSIBLE = (rate > 0, eps > 0)


def multiplier(run: Quantities, index: Term) -> Term:
    return rate / run.denominator(index)


def write(book: Book) -> None:
    _adagrad(book, book.adagrad)
    pause = book.rmsprop.given({g: Sequence(j, 10 - 5 * j), rho: Rational(16, 25), eps: 1})
    book.add(
        "rmsprop-multiplier-rises",
        "RMSProp's multiplier can rise again: here, after the gradients 5 and 0.",
        given=[rate > 0],
        then=[Equal(multiplier(pause, 1), rate / 4), multiplier(pause, 2) > multiplier(pause, 1)],
        twin=multiplier(pause.given({g: always(5)}), 2) > multiplier(pause, 1),
    )
    for run in book.runs:
        other = run.given({g: h})
        book.add(
            f"{run.name}-quieter-coordinate",
            "Of two coordinates, the one with the smaller accumulator has the larger multiplier.",
            given=[*run.domain, *ADMISSIBLE, t >= 1, run.r(t) < other.r(t)],
            then=[multiplier(run, t) > multiplier(other, t)],
            proof=[
                Use(book[f"{run.name}-nonnegative"]),
                Unfold(run.denominator(t), other.denominator(t)),
                Use(book["root-order-strict"], {a: run.r(t), b: other.r(t), m: rate}),
            ],
            twin=run.step(t) > other.step(t),
            example={h: Sequence(j, j + 2), t: 1},
        )


def _adagrad(book: Book, run: Quantities) -> None:
    total, now = run.r, multiplier(run, t)
    nonnegative, root = Use(book["adagrad-nonnegative"]), sqrt(total(t))
    book.add(
        "adagrad-multiplier-falls",
        "AdaGrad's multiplier never rises.",
        given=[*ADMISSIBLE, t >= 1],
        then=[multiplier(run, t + 1) <= now],
        proof=[
            nonnegative,
            Unfold(total(t + 1), run.denominator(t), run.denominator(t + 1)),
            Use(book["root-order-weak"], {a: total(t), b: total(t + 1), m: rate}),
        ],
        twin=multiplier(run, t + 1) < now,
        example={g: Sequence(j, 3 - j)},
    )

    diverges, vanishes = Limit(Sequence(t, squares(t)), oo), Limit(Sequence(t, now), 0)
    from_then_on = (
        Take(threshold),
        Specialise(t, t),
        Use(book["adagrad-sum"]),
        nonnegative,
        Unfold(run.denominator(t)),
    )
    ample, high = rate / delta, bound**2 + 1
    only_if = (
        Specialise(bound, ample**2),
        *from_then_on,
        Have(root > ample, Consider((root - ample) * (root + ample))),
        Consider((root + eps - ample) * delta / (root + eps)),
    )
    provided = (
        Specialise(delta, rate / (high + eps)),
        *from_then_on,
        Have(root > high, Consider(rate * (high - root) / (root + eps) / (high + eps))),
        Consider(root * (root - 1), (bound - 1) ** 2),
    )
    book.add(
        "adagrad-multiplier-vanishes",
        "AdaGrad's multiplier tends to 0 exactly when the sum of squared gradients diverges.",
        given=ADMISSIBLE,
        then=[If(vanishes, diverges), If(diverges, vanishes)],
        proof=[
            Have(Every(t, If(t >= 1, run.denominator(t) > 0)), Use(book["adagrad-defined"])),
            Have(If(vanishes, diverges), *provided),
            Have(If(diverges, vanishes), *only_if),
        ],
        twin=If(diverges, Limit(Sequence(t, now), rate)),
    )

    half = Power(t, Rational(1, 2))
    fading = run.given({g: Sequence(j, Power(j, Rational(1, 2)))})
    closed = Equal(fading.r(t), (1 - half**2) / 3)
    book.add(
        "adagrad-multiplier-persists",
        "With the gradients 2⁻ᵗ, whose squares are summable, it stays above η/(1 + ε).",
        given=[*ADMISSIBLE, t >= 1],
        then=[closed, multiplier(fading, t) > rate / (1 + eps)],
        proof=[
            Have(closed, Induction(t, 1, step=(Unfold(fading.r(t), half),))),
            Use(book["adagrad-nonnegative"], fading.inputs),
            Unfold(fading.denominator(t)),
            Use(book["root-order-strict"], {a: fading.r(t), b: 1, m: rate}),
        ],
        twin=multiplier(fading, t) > rate / (Rational(1, 2) + eps),
    )
