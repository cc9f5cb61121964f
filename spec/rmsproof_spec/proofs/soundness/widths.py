"""How wide the band can be, and so how far from the rule a step that passes can be."""

from typing import Any

import sympy
from msgspec.structs import replace
from sympy import Not, sqrt

from ...band.intervals import Interval
from ...band.rounding import Rounding
from ...rules import Round, advance
from ..book import Book, Quantities, always, by_squares, k
from ..kernel import Consider, Have, Induction, Specialise, Step, Theorem, Unfold, Use
from ..optimizer import Unrolled, eps, eta, g, rho
from ..terms import Abs, All, At, Claim, Equal, Every, If, Power, Term, t
from . import judging, model
from .counting import EXAMPLE, count
from .enclosures import VARIABLES, Held, error, operands, values
from .ends import SymbolicEnd, SymbolicEnds, any_model, interval, term, tiny, u, u_state
from .model import COARSEST, gamma
from .runs import named

first, second = sympy.symbols("e₁ e₂")
FOURS = EXAMPLE | {v: 4 for names in VARIABLES for v in names} | {error: 0}


class Normal(Rounding[SymbolicEnd]):
    """The band's arithmetic where nothing is subnormal, which is wherever underflow is not raised."""

    def _leaves_range(self, *values: Any) -> bool:
        return False


def normal(smallest: Term = tiny) -> Normal:
    return Normal(any_model(smallest), SymbolicEnds())


def point(number: Term, nonnegative: bool = True) -> Interval[SymbolicEnd]:
    return interval(number, number, nonnegative)


def tight(p: Held, share: Term) -> tuple[Claim, ...]:
    """The ends are on either side of the value, within a factor of 1 − share."""
    return *p.enclosed, p.lo >= (1 - share) * p.value, (1 - share) * p.hi <= p.value


def write(book: Book) -> None:
    _lemmas(book)
    _denominator(book)
    _quotient(book)
    for run in book.runs:
        _step(book, run, _accumulator(book, run))


def _lemmas(book: Book) -> None:
    book.add(
        "gamma-linear",
        "For the counts in use, γ(m) is at most (m + 1)·u.",
        given=[*model.STEP_FORMAT[:2], count >= 0, count <= 7],
        then=[gamma(count, u) >= 0, gamma(count, u) <= (count + 1) * u],
        proof=[
            Use(book["gamma-range"]),
            Have(count * u <= 7 * u, Consider((7 - count) * u)),
            Have(count**2 * u <= 49 * u, Consider((7 - count) * count * u)),
            Consider(u * (1 - count * u - count**2 * u) / (1 - count * u)),
        ],
        twin=gamma(count, u) <= count * u,
        example=EXAMPLE | {count: 5},
    )
    (p,) = operands(True)
    scaled, both = Held(p.value, p.band.scaled(SymbolicEnd(first))), error + second
    book.add(
        "interval-scaled-width",
        "An interval within a share e of a number, scaled by at most e₂, is within e + e₂ of it.",
        given=[*tight(p, error), error >= 0, first >= 0, first <= second, both <= 1],
        then=tight(scaled, both),
        proof=[
            Consider(first * p.lo, first * p.hi, (1 - first) * p.lo, first * (p.value - p.lo)),
            Consider(*((second - first) * v for v in (p.value, p.hi)), both * first * p.hi),
        ],
        twin=scaled.hi <= p.value,
        example=FOURS | {first: COARSEST, second: COARSEST},
    )


def _denominator(book: Book) -> None:
    a, (p,) = normal(), operands(True)
    exact, rough = Held(sqrt(p.value), p.band.sqrt()), Held(sqrt(p.value), a.sqrt(p.band))
    shrink = (1 - error) * error
    book.add(
        "band-root-width",
        "The band of a root is within 6u more than that of its operand.",
        given=[*model.STEP_FORMAT[:2], *tight(p, error), error >= 0, error + 6 * u <= 1],
        then=tight(rough, error + 6 * u),
        proof=[
            Use(book["interval-root-n"]),
            by_squares(exact.lo >= (1 - error) * exact.value, shrink * p.value),
            by_squares((1 - error) * exact.hi <= exact.value, shrink * p.hi),
            Use(book["gamma-linear"], {count: 5}),
            Use(
                book["interval-scaled-width"],
                values([exact]) | {first: model.ROOT_ERROR, second: 6 * u},
            ),
        ],
        twin=rough.hi <= exact.value,
        example=FOURS,
    )
    exact, total = (
        Held(p.value + eps, band) for band in (p.band + point(eps), a.add(p.band, point(eps)))
    )
    scaled = exact.band.scaled(SymbolicEnd(u))
    book.add(
        "band-addition-width",
        "With no underflow, adding an exact ε widens a band by at most u.",
        given=[*model.STEP_FORMAT[:2], *tight(p, error), error >= 0, error + u <= 1, eps >= 0],
        then=tight(total, error + u),
        proof=[
            Consider(error * eps, u * exact.lo, u * exact.hi),
            Use(book["interval-scaled-width"], values([exact]) | {first: u, second: u}),
            Have(All(term(scaled.lo) <= total.lo, total.hi <= term(scaled.hi))),
            Have(All(total.lo >= 0, total.lo <= exact.lo, exact.hi <= total.hi)),
            Consider((1 - error - u) * (term(scaled.hi) - total.hi)),
        ],
        twin=total.hi <= exact.value,
        example=FOURS,
    )


def _quotient(book: Book) -> None:
    (p,), rate, gradient = operands(True), VARIABLES[1][0], VARIABLES[2][0]

    def around(band: Interval[SymbolicEnd], exact: Term, share: Term) -> tuple[Claim, Claim]:
        allowed = gamma(share, 1) * Abs(exact)
        return term(band.lo) >= exact - allowed, term(band.hi) <= exact + allowed

    scaled, reach = Held(p.value, p.band.scaled(SymbolicEnd(first))), gamma(error, 1) * p.value
    product = (p.band * point(gradient, False)).scaled(SymbolicEnd(first))
    room = (reach - scaled.hi + p.value, reach + scaled.lo - p.value)
    plain, close = p.band * point(gradient, False), around(product, p.value * gradient, error)
    products = Consider(*(gradient * v for v in (p.lo, p.value, p.hi, p.hi - p.lo, *room)))

    def with_sign(sign: int) -> Have:
        lo, hi = (gradient * end for end in (p.lo, p.hi)[::sign])
        ends = (Equal(term(plain.lo), lo), Equal(term(plain.hi), hi))
        sized = (term(plain.lo), term(plain.hi), p.value * gradient)
        return Have(
            If(sign * gradient >= 0, All(*close)),
            products,
            *(Have(claim, products) for claim in ends),
            *(Have(Equal(Abs(v), sign * v), products) for v in sized),
        )

    signed = book.add(
        "interval-signed-width",
        "What is within a share e of a number when scaled, is so too when multiplied and then scaled.",
        given=[*p.enclosed, *tight(scaled, error), error >= 0, error < 1],
        then=close,
        proof=[
            Have(room[0] >= 0, Consider((p.value - (1 - error) * scaled.hi) / (1 - error))),
            Have(room[1] >= 0, Consider(error * reach)),
            *map(with_sign, (1, -1)),
        ],
        twin=term(product.hi) <= p.value * gradient,
        example=FOURS | {first: COARSEST, error: COARSEST},
    )

    band = normal().quotient(point(rate), point(gradient, False), p.band)
    inverse, share = Held(1 / p.value, p.band.reciprocal()), error + 8 * u
    multiplier = Held(rate / p.value, point(rate) * inverse.band)
    scaling = values([multiplier]) | {first: gamma(7, u)}
    _, *gaps = (claim.gts - claim.lts for claim in tight(p, error))
    ends = (p.lo, p.hi, p.lo, p.hi)
    book.add(
        "band-quotient-width",
        "With no underflow, and η and g exact, the band of η·g/D is within 8u more than that of D.",
        given=[
            *(*model.STEP_FORMAT[:2], *tight(p, error)),
            *(error >= 0, share < 1, p.value > 0, rate >= 0),
        ],
        then=around(band, rate * gradient / p.value, share),
        proof=[
            Have(p.lo > 0, Consider((1 - error) * p.value)),
            Have(All(Equal(inverse.lo, 1 / p.hi), Equal(inverse.hi, 1 / p.lo))),
            Have(
                All(*tight(multiplier, error)),
                Consider(*(rate * v / p.value / end for v, end in zip(gaps, ends, strict=True))),
            ),
            Use(book["gamma-linear"], {count: 7}),
            Use(book["interval-scaled-width"], scaling | {second: 8 * u}),
            Use(signed, scaling | {error: share}),
        ],
        twin=term(band.hi) <= rate * gradient / p.value,
        example=FOURS,
    )


def _round(run: Quantities, index: Term) -> tuple[Interval[SymbolicEnd], Interval[SymbolicEnd]]:
    """The band of the step and of the accumulator, from the past accumulator's and exact inputs."""
    band = named(run.letter)
    past = interval(At(band.lo, index - 1), At(band.hi, index - 1), True)
    rate, gradient = point(At(eta, index)), point(At(g, index), False)
    settings = {"rho": point(rho), "eps": point(eps)}
    at = Round(settings, {"accumulator": past}, 1, rate, gradient, gradient)
    step, state = advance(run.optimizer.rule, normal(smallest=0), at)
    return step, state["accumulator"]


def _accumulator(book: Book, run: Quantities) -> Theorem:
    band, new = named(run.letter), _round(run, k)[1]
    lo, hi, r = At(band.lo, t), At(band.hi, t), run.r(t)
    next_ends = All(Equal(At(band.lo, k), term(new.lo)), Equal(At(band.hi, k), term(new.hi)))
    given = [
        *(*run.domain, *model.STATE_FORMAT[:2]),
        All(Equal(At(band.lo, 0), 0), Equal(At(band.hi, 0), 0)),
        Every(k, If(k >= 1, next_ends)),
        t >= 0,
    ]
    example = EXAMPLE | dict.fromkeys((g, band.lo, band.hi), always(0))
    shrink, grow = 1 - model.SUM_ERROR, 1 + model.SUM_ERROR
    bounds = (lo >= Power(t, shrink) * r, hi <= Power(t, grow) * r)
    step: list[Step] = [Specialise(k, t), Unfold(r, Power(t, shrink), Power(t, grow))]
    for factor, end in ((shrink, band.lo), (grow, band.hi)):
        so_far = Power(t - 1, factor)
        step.append(
            Consider(
                factor * (so_far - 1),
                factor * (so_far - 1) * run.gain * At(g, t) ** 2,
                factor * run.keep * (so_far * run.r(t - 1) - At(end, t - 1)),
            )
        )
    invariant = All(Power(t, shrink) <= 1, Power(t, grow) >= 1, *bounds)
    book.add(
        f"{run.name}-band-width",
        f"With exact settings, and a format whose tiny is 0, {run.letter}'s band grows by at most γ(5) "
        "a round.",
        given=given,
        then=bounds,
        proof=[
            Use(book["gamma-range"], {count: 5, u: u_state}),
            Have(invariant, Induction(t, 0, step=tuple(step))),
        ],
        twin=hi < Power(t, grow) * r,
        example=example,
    )

    share, earlier, fresh = 6 * t * u_state, 6 * (t - 1) * u_state, run.gain * At(g, t) ** 2
    past = Held(run.r(t - 1), interval(At(band.lo, t - 1), At(band.hi, t - 1), True))
    summed = Held(r, interval(run.keep * past.lo + fresh, run.keep * past.hi + fresh, True))
    gaps = (claim.gts - claim.lts for claim in tight(past, earlier))
    next_round = (
        Unfold(r),
        Consider(earlier),
        Have(
            All(*tight(summed, earlier)), Consider(earlier * fresh, *(run.keep * v for v in gaps))
        ),
        Use(
            book["interval-scaled-width"],
            values([summed]) | {error: earlier, first: model.SUM_ERROR, second: 6 * u_state},
        ),
        Have(
            All(Equal(lo, shrink * summed.lo), Equal(hi, grow * summed.hi)),
            Specialise(k, t),
        ),
    )
    within = tight(Held(r, interval(lo, hi, True)), share)
    return book.add(
        f"{run.name}-band-share",
        f"With exact settings, and a format whose tiny is 0, {run.letter}'s band is within a share "
        "6t·u of it.",
        given=[*given, share <= 1],
        then=within,
        proof=[
            Use(book["gamma-linear"], {count: 5, u: u_state}),
            Induction(t, 0, step=next_round),
        ],
        twin=hi < r,
        example=example,
    )


def _step(book: Book, run: Quantities, accumulator: Theorem) -> None:
    a, band, step = normal(smallest=0), named(run.letter), run.step(t)
    state = Held(run.r(t), interval(At(band.lo, t), At(band.hi, t), True))
    root = Held(sqrt(state.value), a.sqrt(state.band))
    divisor = Held(root.value + eps, a.add(root.band, point(eps)))
    rule = run.optimizer.rule
    rule = replace(rule, edits={**rule.edits, "accumulate": (lambda *_: state.band,)})
    ends = _round(Quantities(Unrolled(rule)), t)[0]
    lo, hi = sympy.symbols("step.lo step.hi")
    share, allowed = 6 * t * u_state, gamma(6 * t * u_state + 15 * u, 1) * Abs(step)
    given = [
        *(*accumulator.hypotheses[:-2], *model.STEP_FORMAT[:2], eps > 0, t >= 1, At(eta, t) > 0),
        *(share + 15 * u < 1, Equal(lo, term(ends.lo)), Equal(hi, term(ends.hi))),
    ]
    example = {**accumulator.example, lo: 0, hi: 0} | judging.AT_REST
    inputs = {VARIABLES[1][0]: At(eta, t), VARIABLES[2][0]: At(g, t)}
    width = book.add(
        f"{run.name}-step-width",
        "With exact settings, and a format whose tiny is 0, the step's band in round t is within "
        "6t + 15 roundings of the exact step.",
        given=given,
        then=[lo >= step - allowed, hi <= step + allowed],
        proof=[
            Have(share >= 0),
            Use(accumulator),
            Use(book["band-root-width"], values([state]) | {error: share}),
            Use(book["band-addition-width"], values([root]) | {error: share + 6 * u}),
            Use(book["band-quotient-width"], values([divisor]) | inputs | {error: share + 7 * u}),
            Unfold(step),
            Have(Equal(Abs(step), Abs(At(eta, t) * At(g, t) / divisor.value))),
        ],
        twin=hi < step + allowed,
        example=example,
    )
    miss, passes = Abs(judging.observed - step), Not(judging.judgement(lo, hi).wrong)
    book.add(
        f"{run.name}-passing-is-close",
        "With exact settings, a format whose tiny is 0 and no overflow of x, a step that passes is "
        "within 6t + 15 roundings of the exact step, and the two ulps of x.",
        given=[*given, *judging.in_range(lo, hi), passes],
        then=[miss <= allowed + judging.slack],
        proof=[
            Have(
                All(lo - judging.slack <= judging.observed, judging.observed <= hi + judging.slack)
            ),
            Use(width),
        ],
        twin=miss < allowed + judging.slack,
        example=example,
    )
