"""ε outside the root, as the rules have it, against ε inside, as some libraries do."""

import sympy
from msgspec.structs import replace
from sympy import Ne, Rational, sqrt

from ...deviations import Formula
from ...rules import RMSPROP, Round, Rule
from ..book import Book, by_squares
from ..kernel import Consider, Have, Unfold
from ..optimizer import eps, eta, g, quantities_of, rho, x1
from ..terms import All, Equal, If, Term, t

r, other = sympy.symbols("r ε′")


def denominator(rule: Rule, accumulator: Term, epsilon: Term = eps) -> Term:
    """What the rule divides by, in a round whose new accumulator is this one."""
    given = replace(rule, edits={**rule.edits, "accumulate": (lambda *_: sympy.S(accumulator),)})
    at = Round({"rho": rho, "eps": sympy.S(epsilon)}, {"accumulator": r}, 1, eta, x1, g)
    return quantities_of(given, at)["denominator"]


def write(book: Book) -> None:
    rule = book.rmsprop.optimizer.rule
    moved, squared = (
        Formula(RMSPROP).having(name).rule
        for name in ("eps-inside-root", "eps-squared-inside-root")
    )
    outside, inside = denominator(rule, r), denominator(moved, r)
    admissible, excess = (r >= 0, eps > 0), eps * (2 * sqrt(r) + eps - 1)
    total, divisor = book.adagrad.r(t), book.adagrad.denominator(t)
    adagrad = Have(If(All(t >= 1, Equal(total, r)), Equal(divisor, outside)), Unfold(divisor))
    book.add(
        "eps-difference",
        "The squares of the two denominators differ by ε·(2√r + ε − 1), in both rules.",
        given=admissible,
        then=[adagrad.claim, Equal(outside**2 - inside**2, excess)],
        proof=[adagrad],
        twin=Equal(outside**2 - inside**2, eps * (2 * sqrt(r) + eps)),
        example={r: 4, t: 1},
    )
    root = (1 - eps) / 2
    sides = [
        Have(
            If(relation(r, root**2), relation(outside, inside)),
            by_squares(relation(sqrt(r), root)),
            by_squares(relation(outside, inside), excess),
        )
        for relation in (Equal, sympy.Gt, sympy.Lt)
    ]
    book.add(
        "eps-crossing",
        "For ε ≤ 1 they agree only at r = ((1−ε)/2)²: outside is larger above it, and smaller below.",
        given=[*admissible, eps <= 1],
        then=[side.claim for side in sides],
        proof=sides,
        twin=If(r <= root**2, outside < inside),
        example={r: Rational(1, 16)},
    )
    book.add(
        "eps-large",
        "For ε > 1 the outside denominator is always the larger.",
        given=[r >= 0, eps > 1],
        then=[outside > inside],
        proof=[by_squares(outside > inside, excess)],
        twin=outside > inside + eps - 1,
        example={r: 0, eps: 2},
    )
    (zero, one) = ((denominator(rule, v), denominator(moved, v, other)) for v in (0, 1))
    book.add(
        "eps-no-translation",
        "No ε′ inside the root matches ε outside for all r: none does at both r = 0 and r = 1.",
        given=[eps > 0, other >= 0],
        then=[If(Equal(*zero), Ne(*one))],
        proof=[Consider((one[0] - one[1]) * (one[0] + one[1]))],
        twin=Ne(*zero),
        example={other: Rational(1, 4)},
    )
    below = denominator(squared, r)
    above, spread = sqrt(2) * below, (sqrt(r) - eps) ** 2
    book.add(
        "eps-sandwich",
        "With ε² inside the root, the denominators are within a factor of √2.",
        given=admissible,
        then=[below <= outside, outside <= above],
        proof=[by_squares(below <= outside, eps * sqrt(r)), by_squares(outside <= above, spread)],
        twin=outside <= Rational(7, 5) * below,
        example={r: Rational(1, 4)},
    )
    lower = Have(If(Equal(r, 0), Equal(outside, below)), by_squares(Equal(outside, below)))
    upper = Have(
        If(Equal(r, eps**2), Equal(outside, above)),
        by_squares(Equal(sqrt(r), eps)),
        by_squares(Equal(outside, above)),
    )
    book.add(
        "eps-sandwich-tight",
        "Both of those bounds are attained: at r = 0, and at r = ε².",
        given=admissible,
        then=[lower.claim, upper.claim],
        proof=[lower, upper],
        twin=If(Equal(r, eps), Equal(outside, above)),
        example={r: Rational(1, 2)},
    )
