"""The flags are raised wherever they are due, and nowhere else."""

from collections.abc import Callable, Iterable
from typing import Any

from sympy import Or, Rational

from ...band.rounding import Rounding
from ..book import Book
from ..kernel import Cases, Consider, Have, Step, Use
from ..terms import Abs, All, Claim, Equal, If, Min, Term, Where
from . import model
from .counting import EXAMPLE, count
from .enclosures import FLAGS, VARIABLES, Chain, Held, error, operands, variant
from .ends import SymbolicEnd, huge, rounding, term, tiny, u, u_state
from .model import gamma
from .operations import flagged, p_exact, q_exact

FOURS = EXAMPLE | {v: 4 for names in VARIABLES for v in names}


def size(p: Held) -> Term:
    """The size of the interval's largest member."""
    return term(p.band.magnitude)


def write(book: Book) -> None:
    for flag in FLAGS:
        _range(book, *operands(flag))
        _scaled_size(book, *operands(flag))
    _product_size(book, *operands(True, False))
    for flag in FLAGS:
        _single(book, *operands(flag))
        _sum(book, *operands(flag, flag))
        _addition(book, *operands(flag, flag))
        _quotient(book, *operands(True, flag, True))
    (p,) = held = operands(False)
    _void(book, "root", "a member is negative", held, Rounding.sqrt, p.lo < 0)


def _range(book: Book, p: Held) -> None:
    a = rounding()
    a._leaves_range(a.model.step, p.band)
    middle = (term(p.band.mignitude) + Min(size(p), tiny)) / 2
    member = Where(p.hi >= middle, middle, -middle)
    book.add(
        variant("band-flags-only", [p]),
        "A flag is raised only where an interval has a member that overflows, or one that is subnormal.",
        given=p.enclosed,
        then=[
            If(a.void, Or(Abs(p.lo) > huge, Abs(p.hi) > huge)),
            If(a.underflow, All(p.lo <= member, member <= p.hi, model.subnormal(member))),
        ],
        proof=[Cases(p.lo >= 0, p.hi >= 0)],
        twin=If(a.underflow, Or(model.subnormal(p.lo), model.subnormal(p.hi))),
        example=EXAMPLE | dict(zip(VARIABLES[0], (1, 0, 1), strict=True)),
    )


def _scaled_size(book: Book, p: Held) -> None:
    scaled = Held(p.value, p.band.scaled(SymbolicEnd(error)))
    book.add(
        variant("interval-scaled-size", [p]),
        "Scaling by e multiplies the size of an interval's largest member by 1 + e.",
        given=[*p.enclosed, error >= 0, error < 1],
        then=[*scaled.enclosed, Equal(size(scaled), (1 + error) * size(p))],
        proof=[
            Cases(p.lo >= 0, p.hi >= 0),
            Consider(*(v * e for v in (p.lo, p.hi, p.lo + p.hi) for e in (error, 1 - error))),
        ],
        twin=Equal(size(scaled), size(p)),
        example=FOURS | {error: Rational(1, 2)},
    )


def _product_size(book: Book, p: Held, q: Held) -> None:
    chain = Chain(book)
    product = chain.exact("product", p, q)
    moves = ((p.hi - p.lo) * v for v in (q.lo, q.hi))
    signs = (v * w for v in (p.lo, p.hi) for w in (q.lo, q.hi, q.lo + q.hi))
    book.add(
        variant("interval-product-size", [p, q]),
        "The size of a product's largest member is the product of those of its factors.",
        given=[*p.enclosed, *q.enclosed],
        then=[*product.enclosed, Equal(size(product), size(p) * size(q))],
        proof=[*chain, Cases(q.lo >= 0, q.hi >= 0), Consider(*moves, *signs)],
        twin=Equal(size(product), size(p) + size(q)),
        example=FOURS,
    )


def _void(
    book: Book,
    name: str,
    when: str,
    held: list[Held],
    operation: Callable[..., Any],
    due: Claim,
    given: Iterable[Claim] = (),
    proof: Iterable[Step] = (),
) -> None:
    a = rounding()
    operation(a, *(h.band for h in held))
    book.add(
        variant(f"band-void-{name}", held),
        f"The {name} raises void exactly when {when}.",
        given=[*(claim for h in held for claim in h.enclosed), *given],
        then=[If(a.void, due), If(due, a.void)],
        proof=proof,
        twin=a.void,
        example=FOURS | {p_exact: 0, q_exact: 0},
    )


def _scale(chain: Chain, p: Held, relative: Term) -> Held:
    chain.cite("interval-scaled-size", p, e=relative)
    return Held(p.value, p.band.scaled(SymbolicEnd(relative)))


def _single(book: Book, p: Held) -> None:
    when, chain = "its largest member can overflow once it is rounded", Chain(book)
    _scale(chain, p, u)
    due = (1 + u) * size(p) > huge
    _void(book, "rounding", when, [p], Rounding.rounded, due, model.STEP_FORMAT, chain)
    due = (1 + u_state) * size(p) ** 2 > huge
    _void(book, "square", when, [p], Rounding.square, due, model.STATE_FORMAT)


def _sum(book: Book, p: Held, q: Held) -> None:
    chain, relative = Chain(book), model.SUM_ERROR
    chain.append(Use(book["gamma-range"], {count: 5, u: u_state}))
    terms = [_scale(chain, h, relative) for h in (p, q)]
    flush = Where(Or(size(p) > 0, size(q) > 0), 3 * tiny, 0)
    highest = sum(h.hi + relative * Abs(h.hi) for h in (p, q)) + flush
    lowest = sum(h.lo - relative * Abs(h.lo) for h in (p, q)) - flush
    overflows = [highest > huge, *((1 + relative) * size(h) > huge for h in (p, q))]
    if p.band.nonnegative:
        chain.append(Have(All(*(Equal(Abs(h.hi), h.hi) for h in (p, q)))))
    else:
        overflows.append(lowest < -huge)
        total = (terms[0].band + terms[1].band).padded(SymbolicEnd(flush))
        chain.append(Have(All(term(total.magnitude) >= highest, term(total.magnitude) >= -lowest)))
    when = "a term or the total can overflow, at its worst"
    _void(book, "sum", when, [p, q], Rounding.sum, Or(*overflows), model.STATE_FORMAT, chain)


def _addition(book: Book, p: Held, q: Held) -> None:
    def worst(v: Term, w: Term, side: int) -> Term:
        return v + w + side * Min(u * Abs(v + w), Abs(v))

    due = worst(p.hi, q.hi, 1) > huge
    if not p.band.nonnegative:
        due = Or(due, worst(p.lo, q.lo, -1) < -huge)
    when = "the result can overflow, at its worst"
    _void(book, "addition", when, [p, q], Rounding.add, due, model.STEP_FORMAT)


def _quotient(book: Book, p: Held, q: Held, divisor: Held) -> None:
    def operation(a: Rounding[SymbolicEnd], *_: object) -> None:
        a.quotient(flagged(p, p_exact), flagged(q, q_exact), divisor.band)

    def times(v: Held, w: Held) -> Held:
        chain.cite("interval-product" if w.band.nonnegative else "interval-product-size", v, w)
        return Held(v.value * w.value, v.band * w.band)

    chain, roundings = Chain(book), model.quotient_roundings(p_exact, q_exact)
    relative = gamma(roundings, u)
    chain.append(Use(book["gamma-range"], {count: roundings}))
    inverse = chain.exact("reciprocal", divisor)
    chain.append(Have(Equal(inverse.hi, 1 / divisor.lo)))
    multiplier = times(p, inverse)
    intermediates = (
        (inverse, 1 / divisor.lo),
        (multiplier, size(p) / divisor.lo),
        (times(p, q), size(p) * size(q)),
        (times(inverse, q), size(q) / divisor.lo),
        (times(multiplier, q), size(p) * size(q) / divisor.lo),
    )
    overflows = [size(q) > huge]
    for v, largest in intermediates:
        worst, scaled = (1 + relative) * largest, size(_scale(chain, v, relative))
        overflows.append(worst > huge)
        chain.append(Have(All(scaled <= worst, scaled >= worst)))
    due = Or(*overflows)
    given, when = (*model.STEP_FORMAT, divisor.lo > 0), "an intermediate can overflow, if d > 0"
    _void(book, "quotient", when, [p, q, divisor], operation, due, given, chain)

    a = rounding()
    operation(a)
    book.add(
        variant("band-void-divisor", [p, q, divisor]),
        "A quotient raises void wherever its divisor can be 0.",
        given=[*model.STEP_FORMAT, *divisor.enclosed, Equal(divisor.value, 0)],
        then=[a.void],
        twin=divisor.hi > 0,
        example=FOURS | dict.fromkeys(VARIABLES[2], 0) | {p_exact: 0, q_exact: 0},
    )
