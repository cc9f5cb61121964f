"""Facts about roots, powers and limits that the later chapters use."""

import sympy
from sympy import Rational, sqrt

from ..book import DECAY, Book, always, by_squares, n
from ..kernel import Consider, Have, Induction, Specialise, Take, Unfold, Use
from ..optimizer import eps, rho
from ..terms import Abs, At, Every, If, Limit, Power, Sequence, delta, t

a, b, C, L, m = sympy.symbols("a b C L m")


def write(book: Book) -> None:
    fall = (sqrt(b) - sqrt(a)) * m / (sqrt(a) + eps) / (sqrt(b) + eps)
    for name, relation, words in (("weak", sympy.Le, "no larger"), ("strict", sympy.Lt, "smaller")):
        book.add(
            f"root-order-{name}",
            f"m/(√b + ε) is {words} than m/(√a + ε) when a is {words} than b.",
            given=[a >= 0, relation(a, b), m > 0, eps >= 0, sqrt(a) + eps > 0],
            then=[relation(m / (sqrt(b) + eps), m / (sqrt(a) + eps))],
            proof=[by_squares(relation(sqrt(a), sqrt(b))), Consider(fall)],
            twin=relation(m / (sqrt(a) + eps), m / (sqrt(b) + eps)),
            example={a: 1, b: 4, m: 1},
        )

    p, before = Power(n, rho), Power(n - 1, rho)
    book.add(
        "power-range",
        "The powers of ρ lie from 0 to 1, and are positive if ρ is.",
        given=[rho >= 0, rho <= 1, n >= 0],
        then=[p >= 0, p <= 1, If(rho > 0, p > 0)],
        proof=[Induction(n, 0, step=(Unfold(p), Consider(rho * (1 - before))))],
        twin=p > 0,
        example={rho: 0},
    )
    book.add(
        "power-decay",
        "ρⁿ falls at least as fast as 1/n.",
        given=[*DECAY, n >= 0],
        then=[n * (1 - rho) * p <= 1 - p],
        proof=[
            Induction(
                n,
                0,
                step=(
                    Use(book["power-range"]),
                    Unfold(p),
                    Consider(rho * (1 - before - (n - 1) * (1 - rho) * before)),
                    Consider((1 - rho) * (1 - p)),
                ),
            )
        ],
        twin=(n + 1) * (1 - rho) * p <= 1 - p,
    )
    book.add(
        "power-below-base",
        "From the first on, the powers of ρ are at most ρ.",
        given=[*DECAY, n >= 1],
        then=[p >= 0, p <= rho],
        proof=[Use(book["power-range"], {n: n - 1}), Unfold(p), Consider(rho * (1 - before))],
        twin=p < rho,
    )

    gap = At(a, t) - L
    book.add(
        "squeeze",
        "A sequence within √(C/t) of L tends to L.",
        given=[Every(t, If(t >= 1, t * gap**2 <= C))],
        then=[Limit(Sequence(t, At(a, t)), L)],
        proof=[
            Take(C / delta**2),
            Specialise(t, t),
            Have(t * delta**2 > C, Consider((t - C / delta**2) * delta**2)),
            Have(gap**2 < delta**2, Consider(t * (gap**2 - delta**2))),
            Consider((Abs(gap) - delta) * (Abs(gap) + delta)),
        ],
        twin=Limit(Sequence(t, At(a, t)), L + C),
        example={a: always(Rational(1, 2)), L: Rational(1, 2), C: 1},
    )
