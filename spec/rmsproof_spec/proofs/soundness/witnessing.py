"""What the audit's witness clears, the judge passes: `band.witness`, run on symbols.

The witness has little room, so here its own float64 arithmetic rounds too.
"""

import operator
from collections.abc import Callable
from typing import Any

import sympy
from sympy import Ne, Not, Rational

from ...band.witness import Witness, clears_state, clears_step
from ..book import Book
from ..kernel import Consider, Have, Step, Use
from ..terms import Abs, All, Claim, Equal, If, Max, Min, Term, put
from . import judging, model
from .counting import EXAMPLE, count, more, y
from .enclosures import VARIABLES, Chain, error, operands, z
from .ends import SymbolicEnd, any_model, rounding, term, tiny, u, u_state
from .model import gamma, near
from .operations import flagged, p_exact, q_exact

OWN = Rational(1, 2**53)  # float64's unit roundoff
theta = sympy.Symbol("θ")
v, w, d = (names[0] for names in VARIABLES)


def _rounded(operation: Callable[[Term, Term], Term]) -> Any:
    def method(self: "Float64", other: SymbolicEnd) -> "Float64":
        self.errors.append(sympy.Symbol(f"δ{len(self.errors) + 1}"))
        return Float64(operation(self.term, other.term) * (1 + self.errors[-1]), self.errors)

    return method


class Float64(SymbolicEnd):
    """Each operation errs by a factor 1 + δ, with a new δ that is added to `errors`."""

    def __init__(self, value: Term, errors: list[Term]) -> None:
        self.term, self.errors = value, errors

    __add__, __truediv__ = _rounded(operator.add), _rounded(operator.truediv)
    __mul__ = __rmul__ = _rounded(operator.mul)

    def __abs__(self) -> "Float64":
        return Float64(Abs(self.term), self.errors)


def leaning(lean: int, errors: list[Term]) -> tuple[Term, tuple[Claim, ...]]:
    """The witness's v·w/d, and what is known of its errors. A product with ±2ⁿ has none."""
    operands: Any = [Float64(number, errors) for number in (v, w, d)]
    result = term(Witness(any_model(), lean).quotient(*operands))
    product, *others = errors[-4:]
    inexact = model.quotient_roundings(p_exact, q_exact) - 5
    return result, (Abs(product) <= inexact * OWN, *(Abs(e) <= OWN for e in others))


def write(book: Book) -> None:
    for lean, name in ((-1, "down"), (1, "up")):
        _quotient(book, lean, name)
    _step(book)
    _state(book)


def _quotient(book: Book, lean: int, name: str) -> None:
    errors: list[Term] = []
    (result, known), exact = leaning(lean, errors), v * w / d
    product, division, scaling, addition = errors
    roundings, share = model.quotient_roundings(p_exact, q_exact), 5 * u - 2 * OWN
    plain = exact * (1 + product) * (1 + division)
    leaned = plain + lean * share * Abs(plain) * (1 + scaling)

    def further(so_far: Term, spent: Term, now: Term, cost: Term) -> Use:
        """`gamma-adds`, with errors counted in units of 1."""
        return Use(
            book["gamma-adds"], {u: 1, v: exact, y: so_far, z: now, count: spent, more: cost}
        )

    def perturbed(number: Term, factor: Term, cost: Term) -> list[Step]:
        return [
            Have(Abs(factor) <= gamma(cost, 1), Consider(cost * gamma(cost, 1))),
            Use(book["relative-error"], {v: number, theta: factor, error: gamma(cost, 1)}),
        ]

    first = (roundings - 5) * u
    sides = (share * Abs(plain) * (OWN + side * scaling) for side in (1, -1))
    book.add(
        f"witness-quotient-{name}",
        f"The quotient that the witness leans {name} obeys the rounding model, if float64 does not "
        "underflow.",
        given=[u >= OWN, u <= model.COARSEST, Ne(d, 0), *known],
        then=model.quotient(result, exact, p_exact, q_exact),
        proof=[
            Have(All(scaling >= -OWN, scaling <= OWN), Have(Abs(scaling) <= OWN)),
            Have(All(first >= 0, first <= 2 * u, Abs(product) <= first)),
            *perturbed(exact, product, first),
            *perturbed(exact * (1 + product), division, OWN),
            further(exact * (1 + product), first, plain, OWN),
            Have(
                near(leaned, plain, gamma(share, 1)),
                Have(Abs(plain) >= 0),
                Have(
                    share * (1 + OWN) <= gamma(share, 1),
                    Consider(share * (share - OWN), share * share * gamma(share, 1)),
                ),
                Consider(
                    *sides, share * Abs(plain), (gamma(share, 1) - share * (1 + OWN)) * Abs(plain)
                ),
            ),
            further(plain, first + OWN, leaned, share),
            *perturbed(leaned, addition, OWN),
            further(leaned, first + OWN + share, result, OWN),
        ],
        twin=near(result, exact, 4 * u),
        example=EXAMPLE | dict.fromkeys((*errors, p_exact, q_exact), 0) | {v: 1, w: 1, d: 1},
    )


def _step(book: Book) -> None:
    p, q, divisor = held = operands(True, False, True)
    band = rounding().quotient(flagged(p, p_exact), flagged(q, q_exact), divisor.band)
    errors: list[Term] = []
    (down, known), (up, known_too) = leaning(-1, errors), leaning(1, errors)
    low, high, lo, hi = sympy.symbols("low high step.lo step.hi")
    ends: Any = map(
        SymbolicEnd, (Min(low, high), Max(low, high), judging.before, judging.after, judging.slack)
    )
    cleared, chain = clears_step(*ends), Chain(book)
    chain.append(Use(book["witness-quotient-down"]))
    chain.append(Use(book["witness-quotient-up"], dict(zip(errors[:4], errors[4:], strict=True))))
    for result in (down, up):
        chain.cite("band-quotient", *held, z=result)
    inside = All(lo <= low, low <= hi, lo <= high, high <= hi)
    points = dict.fromkeys((name for names in VARIABLES for name in names), 1)
    example = EXAMPLE | dict.fromkeys((*errors, p_exact, q_exact), 0) | points | judging.AT_REST
    book.add(
        "witness-step",
        "A step that the witness clears passes, if the operands of its quotient are in their bands.",
        given=[
            *(*model.STEP_FORMAT, u >= OWN, *(claim for h in held for claim in h.enclosed)),
            *(divisor.lo > 0, *known, *known_too, lo <= term(band.lo), term(band.hi) <= hi),
            *(Equal(low, down), Equal(high, up), cleared),
        ],
        then=[Not(judging.judgement().wrong)],
        proof=[
            Have(inside, *chain),
            Have(
                All(lo - judging.slack <= judging.observed, judging.observed <= hi + judging.slack)
            ),
        ],
        twin=judging.observed <= low + judging.slack,
        example=example
        | {low: put(down, example), high: put(up, example), lo: 0, hi: 2, judging.before: 1},
    )


def _state(book: Book) -> None:
    witness, terms, held = Witness(any_model()), (v, w), sympy.symbols("v′ w′")
    computed: Any = map(SymbolicEnd, held)
    total = witness.sum(*computed)
    rounded, leeway = sympy.Symbol("total"), term(witness.leeway(total))
    ends: Any = map(SymbolicEnd, (rounded, rounded, leeway, z, tiny))
    cleared = clears_state(*ends)
    sizes, own = Abs(v) + Abs(w), gamma(3, OWN)
    reach, flush = model.SUM_ERROR * sizes, model.flush(list(terms))
    held_sizes, pairs = Abs(held[0]) + Abs(held[1]), list(zip(held, terms, strict=True))
    miss = Abs(held[0] - v) + Abs(held[1] - w)
    triangles = (
        *(Abs(x) >= 0 for x in (*terms, *held)),
        *(Abs(x) <= Abs(exact) + Abs(x - exact) for x, exact in pairs),
        *(Abs(sum(held)) <= held_sizes, Abs(rounded - v - w) <= Abs(rounded - sum(held)) + miss),
    )
    room, most = 5 * u_state - 3 * OWN, (1 + own) * sizes
    spent = (
        Have(room * held_sizes <= room * most, Consider(room * (most - held_sizes))),
        Have(5 * u_state * most <= reach, Consider(reach * (5 * u_state * (1 + own) - own))),
    )
    lowest, highest = rounded - leeway >= v + w - reach, rounded + leeway <= v + w + reach
    nonnegative = Have(
        If(All(v >= 0, w >= 0), z >= 0),
        Have(All(Equal(Abs(v), v), Equal(Abs(w), w))),
        Have(v + w >= reach, Consider((1 - model.SUM_ERROR) * sizes)),
        Have(cleared),
    )
    book.add(
        "witness-state",
        "A state that the witness clears is as near to the sum of its terms as the model asks, and is "
        "not negative unless a term is.",
        given=[
            *(*model.STATE_FORMAT, u_state >= OWN),
            *(near(x, exact, own) for x, exact in pairs),
            *(near(rounded, term(total), OWN), cleared),
        ],
        then=[nonnegative.claim, Abs(z - v - w) <= reach + flush],
        proof=[
            *map(Have, triangles),
            Use(book["gamma-range"], {count: 5, u: u_state}),
            Have(leeway + OWN * held_sizes + own * sizes <= reach, *spent),
            Have(Abs(rounded - v - w) + leeway <= reach),
            Have(leeway >= 0),
            Have(All(lowest, highest), Have(Abs(rounded - v - w) >= 0)),
            nonnegative,
            Have(If(All(Equal(v, 0), Equal(w, 0)), Equal(rounded, 0)), Have(Equal(sizes, 0))),
            Have(cleared),
        ],
        twin=Abs(z - v - w) <= reach,
        example=EXAMPLE
        | dict.fromkeys((v, held[0], rounded), EXAMPLE[tiny] / 2)
        | {w: 0, held[1]: 0, z: 0},
    )
