"""Each operation of `Interval[Any]` encloses the exact result.

An interval is either flagged as not negative, or signed, and the code differs. A theorem's id ends
in a letter for each operand, n or s.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any

import sympy
from sympy import Rational, sqrt

from ...band.intervals import Interval
from ..book import Book, by_squares
from ..kernel import Cases, Consider, Step, Use
from ..terms import Abs, Claim, Term
from .ends import SymbolicEnd, inside, interval, term
from .model import near

z, error = sympy.symbols("z e")
VARIABLES = [sympy.symbols(f"{name} {name}.lo {name}.hi") for name in "vwd"]
FLAGS = (True, False)


@dataclass(frozen=True)
class Held:
    """A number, and the interval that the band has for it."""

    value: Term
    band: Interval[Any]

    @property
    def lo(self) -> Term:
        return term(self.band.lo)

    @property
    def hi(self) -> Term:
        return term(self.band.hi)

    @property
    def enclosed(self) -> tuple[Claim, ...]:
        return inside(self.value, self.band)


def operands(*flags: bool) -> list[Held]:
    return [Held(v, interval(lo, hi, f)) for (v, lo, hi), f in zip(VARIABLES, flags, strict=False)]


def variant(name: str, held: Iterable[Held]) -> str:
    return f"{name}-" + "".join("n" if h.band.nonnegative else "s" for h in held)


def values(held: Iterable[Held]) -> dict[Any, Term]:
    """What the variables of a theorem about these operands stand for."""
    rows = zip(VARIABLES, held, strict=False)
    return {v: x for names, h in rows for v, x in zip(names, (h.value, h.lo, h.hi), strict=True)}


def state(
    book: Book,
    name: str,
    says: str,
    held: list[Held],
    result: Held,
    given: Iterable[Claim] = (),
    proof: Iterable[Step] = (),
    example: dict[Any, Term] | None = None,
) -> None:
    """Add the theorem that the result is enclosed. Its twin denies that the upper end is attained."""
    book.add(
        variant(name, held),
        says,
        given=[*(claim for h in held for claim in h.enclosed), *given],
        then=result.enclosed,
        proof=proof,
        twin=result.value < result.hi,
        example={v: 4 for names in VARIABLES for v in names} | (example or {}),
    )


class Chain(list[Step]):
    """Follows a computation on intervals, and collects the theorems that enclose each result."""

    def __init__(self, book: Book) -> None:
        self.book = book

    def cite(self, name: str, *held: Held, **more: Term) -> None:
        named = {sympy.Symbol(variable): value for variable, value in more.items()}
        self.append(Use(self.book[variant(name, held)], values(held) | named))

    def exact(self, name: str, *held: Held) -> Held:
        self.cite(f"interval-{name}", *held)
        return _exactly(name, *held)

    def scaled(self, p: Held, relative: Term, result: Term) -> Held:
        self.cite("interval-scaled", p, z=result, e=relative)
        return Held(result, p.band.scaled(SymbolicEnd(relative)))

    def padded(self, p: Held, absolute: Term, result: Term) -> Held:
        self.cite("interval-padded", p, z=result, e=absolute)
        return Held(result, p.band.padded(SymbolicEnd(absolute)))


# Each exact operation on numbers, and on intervals.
_EXACT: dict[str, tuple[Callable[..., Term], Callable[..., Interval[Any]]]] = {
    "negation": (lambda v: -v, Interval.__neg__),
    "complement": (lambda v: 1 - v, lambda band: 1 - band),
    "sum": (lambda v, w: v + w, Interval.__add__),
    "product": (lambda v, w: v * w, Interval.__mul__),
    "square": (lambda v: v**2, lambda band: band.square()),
    "root": (sqrt, Interval.sqrt),
    "reciprocal": (lambda v: 1 / v, Interval.reciprocal),
}


def _exactly(name: str, *held: Held) -> Held:
    on_numbers, on_intervals = _EXACT[name]
    return Held(on_numbers(*(h.value for h in held)), on_intervals(*(h.band for h in held)))


def write(book: Book) -> None:
    def exact(name: str, held: list[Held], *proof: Step, given: Iterable[Claim] = ()) -> None:
        says, result = (
            f"The {name} of intervals encloses that of their members.",
            _exactly(name, *held),
        )
        example = {v: Rational(1, 4) for names in VARIABLES for v in names}
        state(book, f"interval-{name}", says, held, result, given, proof, example)

    for flag in FLAGS:
        (p,) = held = operands(flag)
        v, small, large = p.value, term(p.band.mignitude), term(p.band.magnitude)
        book.add(
            variant("interval-size", held),
            "An interval's mignitude and magnitude bound the size of its members.",
            given=p.enclosed,
            then=[small >= 0, small <= Abs(v), Abs(v) <= large],
            twin=Abs(v) <= small,
            example=dict(zip(VARIABLES[0], (2, 1, 3), strict=True)),
        )
        exact("negation", held)
        # The complement is flagged only where the band has found that its lower end is ≥ 0.
        exact("complement", held, given=[p.hi <= 1] if flag else [])
        sizes = Use(book[variant("interval-size", held)])
        exact(
            "square", held, sizes, Consider(*((Abs(v) - e) * (Abs(v) + e) for e in (small, large)))
        )
        roots = _exactly("root", p)
        order = (by_squares(claim) for claim in roots.enclosed[1:])
        exact("root", held, *order, given=[] if flag else [v >= 0])
        inverses = Consider((v - p.lo) / v / p.lo, (p.hi - v) / v / p.hi)
        exact("reciprocal", held, inverses, given=[p.lo > 0])
        _inexact(book, p)
    for flags in product(FLAGS, repeat=2):
        p, q = held = operands(*flags)
        exact("sum", held)
        # A product is monotonic in each factor: move one to an end, and then the other.
        p, q = (q, p) if q.band.nonnegative else (p, q)
        moves = [(q.value - end) * p.value for end in (q.lo, q.hi)]
        moves += [(p.value - end) * other for end in (p.lo, p.hi) for other in (q.lo, q.hi)]
        signed = [q.lo, q.hi] * (not q.band.nonnegative) + [p.value] * (not p.band.nonnegative)
        cases = [Cases(*(v >= 0 for v in signed))] if signed else []
        exact("product", held, *cases, Consider(*moves))


def _inexact(book: Book, p: Held) -> None:
    v, ends = p.value, (p.lo, p.hi)
    gaps = [(v - end) * (1 + side * error) for end in ends for side in (1, -1)]
    state(
        book,
        "interval-scaled",
        "A scaled interval encloses its members, each with a relative error of up to e.",
        [p],
        Held(z, p.band.scaled(SymbolicEnd(error))),
        given=[error >= 0, error < 1, near(z, v, error)],
        proof=[
            Consider(*gaps, *(error * end for end in ends), *(x * (1 - error) for x in (v, p.lo)))
        ],
        example={z: 6, error: Rational(1, 2)},
    )
    state(
        book,
        "interval-padded",
        "A padded interval encloses its members, each with an absolute error of up to e.",
        [p],
        Held(z, p.band.padded(SymbolicEnd(error))),
        given=[Abs(z - v) <= error, *([z >= 0] if p.band.nonnegative else [])],
        example={z: 5, error: 1},
    )
