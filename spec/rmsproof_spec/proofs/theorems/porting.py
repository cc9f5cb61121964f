"""What can be carried from one library's convention to another's, and at what cost."""

import sympy
from sympy import sqrt

from ...deviations import Change, Formula
from ...rules import Algorithm, Round, Rule, Settings, State, advance
from ..book import Book, by_squares, c, rate
from ..kernel import Consider, Have
from ..optimizer import Terms, eps, rho, x1
from ..terms import Equal, Term
from .epsilon import denominator, r

s, b, m, mu = sympy.symbols("s b m μ")


def _with(algorithm: Algorithm, deviation: str) -> Rule:
    return Formula(algorithm, (Change(deviation),)).rule


def _round(rule: Rule, settings: Settings, accumulator: Term, buffer: Term) -> tuple[Term, State]:
    before = State(0, accumulator, m, buffer, accumulator)
    return advance(rule, Terms(), Round(settings, before, rate, x1, c))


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

    step, state = _round(_with("adagrad", "eps-inside-root"), Settings(eps=eps), r, b)
    bare_step, shifted = _round(adagrad, Settings(eps=sympy.S.Zero), s, b)
    book.add(
        "adagrad-eps-as-start",
        "AdaGrad with ε inside the root steps as it does with no ε and an accumulator larger by ε, "
        "which stays larger by ε.",
        given=[r >= 0, eps > 0, Equal(s, r + eps)],
        then=[Equal(bare_step, step), Equal(shifted.accumulator, state.accumulator + eps)],
        twin=Equal(shifted.accumulator, state.accumulator),
        example={r: 4, s: 5, eps: 1},
    )

    settings = Settings(eps=eps, rho=rho, momentum=mu)
    step, state = _round(rmsprop, settings, r, b)
    inner_step, scaled = _round(_with("rmsprop", "lr-inside-momentum"), settings, r, rate * b)
    book.add(
        "momentum-constant-rate",
        "At a constant rate, momentum steps alike with the rate inside or outside the buffer: "
        "one buffer stays the rate times the other.",
        given=[r >= 0, eps > 0, *book.rmsprop.domain],
        then=[Equal(inner_step, step), Equal(scaled.buffer, rate * state.buffer)],
        twin=Equal(scaled.buffer, state.buffer),
        example={r: 4, b: 1, mu: sympy.S.Half},
    )

    _, state = _round(rmsprop, Settings(eps=eps, rho=rho, centered=True), r, b)
    book.add(
        "centred-variance-nonnegative",
        "A centred variance r − m² that is not negative stays so, and the bounds on ε apply to it.",
        given=[r >= m**2, *book.rmsprop.domain],
        then=[state.estimate >= 0],
        proof=[Consider(rho * (r - m**2), rho * (1 - rho) * (c - m) ** 2)],
        twin=state.estimate > 0,
        example={r: 4, m: 2},
    )
