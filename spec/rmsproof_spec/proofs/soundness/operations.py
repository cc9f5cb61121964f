"""Each operation of `Rounding` encloses every result that the model allows."""

from functools import reduce
from itertools import product
from operator import or_
from typing import Any

import sympy
from sympy import And

from ...band.intervals import Interval
from ..book import Book
from ..kernel import Consider, Have, Use
from ..terms import Abs, All, If, Min, Term, Where
from . import model
from .counting import EXAMPLE, count, y
from .enclosures import FLAGS, VARIABLES, Chain, Held, operands, state, variant, z
from .ends import SymbolicEnd, huge, interval, rounding, tiny, u, u_state
from .model import COARSEST, gamma, near

p_exact, q_exact = sympy.symbols("p₂ q₂")
ROUNDED = sympy.symbols("y₁ y₂")


def write(book: Book) -> None:
    for flag in FLAGS:
        _range(book, *operands(flag))
        _single(book, *operands(flag))
        _root(book, *operands(flag))
        _sum(book, operands(flag))
    for flags in product(FLAGS, repeat=2):
        _sum(book, operands(*flags))
        _addition(book, *operands(*flags))
    for flags in product(FLAGS, repeat=3):
        _quotient(book, *operands(*flags))


def _range(book: Book, p: Held) -> None:
    a, chain = rounding(), Chain(book)
    flagged = a._leaves_range(a.model.step, p.band)
    chain.cite("interval-size", p)
    book.add(
        variant("band-flags", [p]),
        "The flags are raised wherever an interval has a member that overflows or is subnormal.",
        given=p.enclosed,
        then=[
            If(Abs(p.value) > huge, a.void),
            If(model.subnormal(p.value), And(flagged, a.underflow)),
        ],
        proof=chain,
        twin=If(flagged, model.subnormal(p.value)),
        example=EXAMPLE | dict(zip(VARIABLES[0], (1, 0, 1), strict=True)),
    )


def _store(chain: Chain, p: Held) -> None:
    a = rounding()
    allowance = Where(a._leaves_range(a.model.step, p.band), tiny, 0)
    chain.cite("band-flags", p)
    chain.append(Have(Where(model.subnormal(p.value), tiny, 0) <= allowance))
    chain.padded(p, allowance, z)


def _single(book: Book, p: Held) -> None:
    chain, top = Chain(book), 4 * (1 + COARSEST)
    _store(chain, chain.scaled(p, u, y))
    state(
        book,
        "band-rounded",
        "The band holds any number that is rounded once.",
        [p],
        Held(z, rounding().rounded(p.band)),
        given=[*model.STEP_FORMAT, *model.single(z, y, p.value)],
        proof=chain,
        example=EXAMPLE | {y: top, z: top},
    )


def _root(book: Book, p: Held) -> None:
    a, chain = rounding(), Chain(book)
    result = Held(z, a.sqrt(p.band))
    chain.append(Use(book["gamma-range"], {count: 5}))
    chain.scaled(chain.exact("root", p), model.ROOT_ERROR, z)
    state(
        book,
        "band-root",
        "The band holds any square root, unless it is void.",
        [p],
        result,
        given=[
            *model.STEP_FORMAT,
            *model.root(z, p.value),
            *([] if a.void is False else [~a.void]),
        ],
        proof=chain,
        example=EXAMPLE | {z: 2 * (1 + gamma(5, COARSEST))},
    )


def _sum(book: Book, held: list[Held]) -> None:
    chain, terms, rounded = Chain(book), [h.value for h in held], ROUNDED[: len(held)]
    allowance = Where(reduce(or_, (h.band.magnitude > 0 for h in held)), 3 * tiny, 0)
    chain.append(Have(model.flush(terms) <= allowance))
    chain.append(Use(book["gamma-range"], {count: 5, u: u_state}))
    scaled = [chain.scaled(h, model.SUM_ERROR, y) for h, y in zip(held, rounded, strict=True)]
    chain.padded(reduce(lambda p, q: chain.exact("sum", p, q), scaled), allowance, z)
    top = 4 * (1 + gamma(5, COARSEST))
    state(
        book,
        "band-sum",
        "The band holds any update of an accumulator.",
        held,
        Held(z, rounding().sum(*(h.band for h in held))),
        given=[*model.STATE_FORMAT, *model.total(z, terms, rounded)],
        proof=chain,
        example=EXAMPLE | dict.fromkeys(rounded, top) | {z: len(held) * top + 3 * EXAMPLE[tiny]},
    )


def _addition(book: Book, p: Held, q: Held) -> None:
    chain, top = Chain(book), 8 * (1 + COARSEST)
    total = p.value + q.value
    if p.band.nonnegative and q.band.nonnegative:
        chain.append(Have(All(y >= 0, z >= 0), Consider((1 - u) * total)))
    # Take the two bounds on the error apart: each gives ends that rise with both operands.
    chain.append(Have(All(near(y, total, u), Abs(y - total) <= Abs(p.value))))
    chain.append(Have(All(y >= p.lo - Abs(p.lo) + q.lo, y <= p.hi + Abs(p.hi) + q.hi)))
    exact = chain.exact("sum", p, q)
    chain.scaled(exact, u, y)
    errors = (Min(Abs(end) * u, Abs(part)) for end, part in ((exact.lo, p.lo), (exact.hi, p.hi)))
    rounded = Held(y, exact.band.padded(*map(SymbolicEnd, errors)))
    chain.append(Have(All(*rounded.enclosed)))
    _store(chain, rounded)
    state(
        book,
        "band-addition",
        "The band holds any addition to a number held in a variable, such as ε.",
        [p, q],
        Held(z, rounding().add(p.band, q.band)),
        given=[*model.STEP_FORMAT, *model.addition(z, y, p.value, q.value)],
        proof=chain,
        example=EXAMPLE | {y: top, z: top},
    )


def flagged(held: Held, exact: Term) -> Interval[Any]:
    """The interval, known to be a power of two if `exact` is positive."""
    return interval(held.lo, held.hi, held.band.nonnegative, exact > 0)


def _quotient(book: Book, p: Held, q: Held, divisor: Held) -> None:
    a, chain = rounding(), Chain(book)
    result = Held(z, a.quotient(flagged(p, p_exact), flagged(q, q_exact), divisor.band))
    roundings = model.quotient_roundings(p_exact, q_exact)
    relative = gamma(roundings, u)
    chain.append(Use(book["gamma-range"], {count: roundings}))
    inverse = chain.exact("reciprocal", divisor)
    exact = chain.exact("product", chain.exact("product", p, inverse), q)
    narrow = chain.scaled(exact, relative, z)
    # What the band adds where an intermediate may be subnormal only widens it.
    allowance = result.hi.args[-1] - narrow.hi
    chain.cite("interval-size", p)
    chain.cite("interval-size", q)
    chain.append(Have(allowance >= 0))
    wide = chain.padded(narrow, allowance, z)
    chain.append(Have(All(result.lo <= wide.lo, result.hi >= wide.hi)))
    state(
        book,
        "band-quotient",
        "The band holds p·q/d in any order of evaluation, if no intermediate underflows.",
        [p, q, divisor],
        result,
        given=[
            *model.STEP_FORMAT,
            divisor.lo > 0,
            *model.quotient(z, exact.value, p_exact, q_exact),
        ],
        proof=chain,
        example=EXAMPLE | {p_exact: 0, q_exact: 1, z: 4 * (1 + gamma(6, COARSEST))},
    )
