"""What can be carried from one library's convention to another's, and at what cost."""

import sympy
from sympy import sqrt

from ...deviations import Formula
from ...rules import RULES, Round, Rule
from ..book import Book, by_squares, c, rate
from ..kernel import Consider, Have
from ..optimizer import eps, quantities_of, rho, x1
from ..terms import Equal, Term
from .epsilon import denominator, r

s, b, m, mu = sympy.symbols("s b m μ")


def _with(algorithm: str, deviation: str) -> Rule:
    return Formula(RULES[algorithm]).having(deviation).rule


def _round(
    rule: Rule, settings: dict[str, Term], accumulator: Term, buffer: Term
) -> tuple[Term, dict[str, Term]]:
    before = {"accumulator": accumulator, "mean": m, "buffer": buffer}
    quantities = quantities_of(rule, Round(settings, before, 1, rate, x1, c))
    return quantities["step"], quantities


def write(book: Book) -> None:
    adagrad, rmsprop = book.adagrad.optimizer.rule, book.rmsprop.optimizer.rule

    squared = _with("adagrad", "eps-squared-inside-root")
    now, first = (denominator(adagrad, v) * denominator(squared, w) for v, w in ((r, s), (s, r)))
    overlap = sqrt(r) * sqrt(s) - eps**2
    book.add(
        "eps-sandwich-from-start",
        "Above ε², the ratio of those denominators falls as the accumulator grows from s to r.",
        given=[eps > 0, s >= eps**2, r >= s],
        then=[now <= first],
        proof=[
            by_squares(sqrt(s) >= eps),
            by_squares(sqrt(r) >= sqrt(s)),
            Have(overlap >= 0, Consider((sqrt(r) - eps) * sqrt(s), (sqrt(s) - eps) * eps)),
            by_squares(now <= first, eps * (sqrt(r) - sqrt(s)) * overlap),
        ],
        twin=now >= first,
        example={s: 1, r: 4},
    )

    step, state = _round(_with("adagrad", "eps-inside-root"), {"eps": eps}, r, b)
    bare_step, shifted = _round(adagrad, {"eps": sympy.S.Zero}, s, b)
    book.add(
        "adagrad-eps-as-start",
        "AdaGrad with ε inside the root steps as it does with no ε and an accumulator larger by ε, "
        "which stays larger by ε.",
        given=[r >= 0, eps > 0, Equal(s, r + eps)],
        then=[Equal(bare_step, step), Equal(shifted["accumulator"], state["accumulator"] + eps)],
        twin=Equal(shifted["accumulator"], state["accumulator"]),
        example={r: 4, s: 5, eps: 1},
    )

    settings = {"eps": eps, "rho": rho, "momentum": mu}
    step, state = _round(rmsprop, settings, r, b)
    inner_step, scaled = _round(_with("rmsprop", "lr-inside-momentum"), settings, r, rate * b)
    book.add(
        "momentum-constant-rate",
        "At a constant rate, momentum steps alike with the rate inside or outside the buffer: "
        "one buffer stays the rate times the other.",
        given=[r >= 0, eps > 0, *book.rmsprop.domain],
        then=[Equal(inner_step, step), Equal(scaled["buffer"], rate * state["buffer"])],
        twin=Equal(scaled["buffer"], state["buffer"]),
        example={r: 4, b: 1, mu: sympy.S.Half},
    )

    _, state = _round(rmsprop, {"eps": eps, "rho": rho, "centered": True}, r, b)
    book.add(
        "centred-variance-nonnegative",
        "A centred variance r − m² that is not negative before a round is not negative after it.",
        given=[r >= m**2, *book.rmsprop.domain],
        then=[state["estimate"] >= 0],
        proof=[Consider(rho * (r - m**2), rho * (1 - rho) * (c - m) ** 2)],
        twin=state["estimate"] > 0,
        example={r: 4, m: 2},
    )
