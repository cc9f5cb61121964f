"""Each operation of `Rounding` encloses every result that the model allows."""

from functools import reduce
from itertools import product
from operator import or_

import sympy
from sympy import And, Rational

from ...intervals import Interval
from ..book import Book
from ..kernel import Consider, Have, Use
from ..terms import Abs, All, If, Min, Term, Where
from . import model
from .enclosures import FLAGS, VARIABLES, Chain, Held, operands, state, variant, z
from .ends import huge, interval, rounding, term, tiny, u, u_state
from .model import COARSEST, gamma, near

y, count, more, p_exact, q_exact = sympy.symbols("y m m′ p₂ q₂")
ROUNDED = sympy.symbols("y₁ y₂")
EXAMPLE = {u: COARSEST, u_state: COARSEST, tiny: Rational(1, 1024), huge: 1024}


def write(book: Book) -> None:
    _counting(book)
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


def _counting(book: Book) -> None:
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
    if p.band.nonnegative and q.band.nonnegative:
        chain.append(Have(All(y >= 0, z >= 0), Consider((1 - u) * (p.value + q.value))))
    exact = chain.exact("sum", p, q)
    size, large = Abs(exact.value), term(exact.band.magnitude)
    allowance = Min(large * u, term(p.band.magnitude))
    chain.cite("interval-size", p)
    chain.cite("interval-size", exact)
    chain.append(Have(Min(u * size, Abs(p.value)) <= allowance, Consider(u * (large - size))))
    _store(chain, chain.padded(exact, allowance, y))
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


def flagged(held: Held, exact: Term) -> Interval:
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
