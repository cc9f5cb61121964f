"""The search for a certificate's multipliers. It is not trusted: `algebra` checks what it finds."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import TypeAlias

from gmpy2 import mpq

from .polynomials import Coefficient, Polynomial

Signed: TypeAlias = tuple[Polynomial, bool]  # a polynomial that is ≥ 0, and whether it is > 0
Multipliers: TypeAlias = dict[Signed, Coefficient]


def cancelling(known: Iterable[Signed], suspect: Signed | None = None) -> Multipliers:
    """Multipliers > 0 with which some of these, one of them strict, sum to 0; or else {}.

    The search gives up once it is clear that the suspect, if one is named, can play no part.
    """
    rows = list(map(_with_signs, known))
    needed = _with_signs(suspect)[3] if suspect else 0
    while True:  # leave out each polynomial with a monomial that no other can cancel
        above = below = 0
        for _, positive, negative, _ in rows:
            above |= positive
            below |= negative
        if not (lonely := above ^ below):
            return _solved(tuple(row[0] for row in rows))
        if needed & lonely:
            return {}
        rows = [row for row in rows if not row[3] & lonely]


_BITS: dict[int, int] = defaultdict(lambda: 1 << len(_BITS))


@cache
def _with_signs(signed: Signed) -> tuple[Signed, int, int, int]:
    """The monomials with a positive coefficient, a negative one, and either, as sets of bits."""
    terms = signed[0].terms
    positive = sum(_BITS[monomial] for monomial, c in terms.items() if c > 0)
    either = sum(_BITS[monomial] for monomial in terms)
    return signed, positive, either - positive, either


@cache
def _solved(known: tuple[Signed, ...]) -> Multipliers:
    by_monomial: dict[int, dict[int, Coefficient]] = defaultdict(dict)
    for i, (p, _) in enumerate(known):
        for monomial, coefficient in p.terms.items():
            by_monomial[monomial][i] = coefficient
    # Maximize the weight on strict ones. The cone's tableau has no right-hand side: the
    # optimum is 0 or unbounded, and an unbounded ray is the answer.
    gain = {i: mpq(1) for i, (_, strict) in enumerate(known) if strict}
    rows: dict[int, dict[int, Coefficient]] = {}  # by basic variable
    pending = sorted(by_monomial.values(), key=len, reverse=True)
    while pending and gain:
        if row := pending.pop():
            _pivot(row, min(row), [*pending, *rows.values(), gain])
            rows[min(row)] = row
    while (entering := min((i for i in gain if gain[i] > 0), default=None)) is not None:
        blocking = [basic for basic, row in rows.items() if row.get(entering, 0) > 0]
        if not blocking:
            ray = {known[basic]: -row[entering] for basic, row in rows.items() if entering in row}
            return {known[entering]: mpq(1), **ray}
        row = rows.pop(min(blocking))  # Bland's rule, which cannot cycle
        _pivot(row, entering, [*rows.values(), gain])
        rows[entering] = row
    return {}


def _pivot(row: dict[int, Coefficient], column: int, others: list[dict[int, Coefficient]]) -> None:
    scale = row[column]
    for i in row:
        row[i] /= scale
    for other in others:
        if factor := other.get(column):
            for i, coefficient in row.items():
                other[i] = other.get(i, 0) - factor * coefficient
                if not other[i]:
                    del other[i]
