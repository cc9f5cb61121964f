"""Counting roundings: why the model's constants admit the usual ways of evaluating the rules."""

import sympy
from sympy import Rational

from ..book import Book
from ..kernel import Consider, Have, Use
from ..optimizer import rho
from ..terms import Abs, All, Equal, Term
from . import model
from .enclosures import VARIABLES, error, z
from .ends import huge, tiny, u, u_state
from .model import COARSEST, gamma, near

y, count, more = sympy.symbols("y m m′")
EXAMPLE = {u: COARSEST, u_state: COARSEST, tiny: Rational(1, 1024), huge: 1024}


def write(book: Book) -> None:
    relative = gamma(count, u)
    book.add(
        "gamma-range",
        "γ(m) = m·u/(1 − m·u) is at least m·u, and is less than 1 for the counts in use.",
        given=[*model.STEP_FORMAT[:2], count >= 0, count <= 7],
        then=[relative >= 0, relative >= count * u, relative < 1],
        proof=[
            Have(count * u <= 7 * u, Consider((7 - count) * u)),
            Consider(count * u, count * u * relative, (1 - 2 * count * u) / (1 - count * u)),
        ],
        twin=relative <= count * u,
        example=EXAMPLE | {count: 5},
    )
    v, first, second = VARIABLES[0][0], relative, gamma(more, u)
    both, top = gamma(count + more, u), (1 + gamma(5, COARSEST)) * (1 + gamma(2, COARSEST))
    slack = count * more * u**2 / (1 - count * u) / (1 - more * u) / (1 - (count + more) * u)
    book.add(
        "gamma-adds",
        "Errors are counted in roundings: m of them and then m′ more are within γ(m + m′).",
        given=[
            *(u >= 0, count >= 0, more >= 0, (count + more) * u < 1),
            *(near(y, v, first), near(z, y, second)),
        ],
        then=[near(z, v, both)],
        proof=[
            Have(All(count * u >= 0, more * u >= 0)),
            Have(Abs(y) <= Abs(v) + Abs(y - v)),
            Have(Abs(z - v) <= Abs(z - y) + Abs(y - v)),
            Have(Abs(v) >= 0),
            Consider(second * ((1 + first) * Abs(v) - Abs(y)), slack * Abs(v)),
        ],
        twin=near(z, v, first + second),
        example=EXAMPLE | {count: 5, more: 2, v: 1, y: 1 + gamma(5, COARSEST), z: top},
    )
    _interpolation(book)


def _interpolation(book: Book) -> None:
    v, (r, s, theta, first, last) = VARIABLES[0][0], sympy.symbols("r s θ δ₁ δ₂")
    one, three = gamma(1, u), gamma(3, u)
    perturbed = book.add(
        "relative-error",
        "A factor of 1 + θ is a relative error of |θ|.",
        given=[Abs(theta) <= error],
        then=[near(v * (1 + theta), v, error)],
        proof=[
            Have(All(-error <= theta, theta <= error)),
            Consider(v * (error - theta), v * (error + theta)),
        ],
        twin=Abs(v * (1 + theta) - v) <= error,
        example={v: 2, theta: 1, error: 1},
    )

    def then_rounded(
        exact: Term, so_far: Term, roundings: int, factor: Term, cost: int
    ) -> list[Use]:
        chained = {v: exact, y: so_far, z: so_far * (1 + factor), count: roundings, more: cost}
        return [
            Use(perturbed, {v: so_far, theta: factor, error: gamma(cost, u)}),
            Use(book["gamma-adds"], chained),
        ]

    # s is g² and δ₁ its rounding. θ is those of 1 − ρ, the difference and the product; δ₂ the sum's.
    computed = (r + (1 - rho) * (s * (1 + first) - r) * (1 + theta)) * (1 + last)
    old, new = rho * r, (1 - rho) * s
    past, squared = (rho - (1 - rho) * theta) * r, new * (1 + first)
    fresh = squared * (1 + theta)
    shares = (past * (1 + last), fresh * (1 + last))
    book.add(
        "lerp-admitted",
        "For ρ ≥ ½, r + (1−ρ)·(g² − r) errs by at most five roundings in each of ρ·r and (1−ρ)·g².",
        given=[
            *(*model.STEP_FORMAT[:2], rho >= Rational(1, 2), rho <= 1, r >= 0),
            *(Abs(first) <= one, Abs(last) <= one, Abs(theta) <= three),
        ],
        then=[
            Equal(computed, sum(shares)),
            near(shares[1], new, gamma(5, u)),
            near(shares[0], old, gamma(4, u)),
        ],
        proof=[
            Have(Equal(computed, sum(shares))),
            Have(
                near(shares[1], new, gamma(5, u)),
                Use(perturbed, {v: new, theta: first, error: one}),
                *then_rounded(new, squared, 1, theta, 3),
                *then_rounded(new, fresh, 4, last, 1),
            ),
            Have(
                near(past, old, three),
                Have(All(-three <= theta, theta <= three)),
                Consider(*(r * (1 - rho) * (three + side * theta) for side in (1, -1))),
                Consider(r * three * (2 * rho - 1), old),
            ),
            *then_rounded(old, past, 3, last, 1),
        ],
        twin=near(shares[0], old, three),
        example=EXAMPLE
        | {rho: Rational(1, 2), r: 1, s: 1, first: 0, theta: -gamma(3, COARSEST), last: COARSEST},
    )
