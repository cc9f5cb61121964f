"""What the judge makes of one round: `judge_steps` and `judge_state`, run on symbols."""

from typing import Any

import sympy
from sympy import And, Ne, Not, Or, Rational

from ...band.bounds import Band, judge_state, judge_steps
from ..book import Book
from ..kernel import Have
from ..terms import Abs, All, Claim, Equal, If, Max, Term
from .counting import EXAMPLE
from .ends import SymbolicEnd, any_model, huge

step, exact, lo, hi = sympy.symbols("step exact step.lo step.hi")
before, after, held, ulp, next_ulp = sympy.symbols("x x′ held ulp ulp′")
observed, slack = before - after, ulp + next_ulp

AT_REST = dict.fromkeys((before, after, held, ulp, next_ulp), 0)
MOVED = EXAMPLE | {exact: 8, lo: 7, hi: 9, step: 9, held: 10, huge: 100}
MOVED |= {before: Rational(21, 2)} | dict.fromkeys((ulp, next_ulp, after), Rational(1, 2))


def judgement(lo: Term = lo, hi: Term = hi, exact: Term = exact) -> Any:
    ends: Any = [SymbolicEnd(v) for v in (exact, lo, hi, before, after, slack)]
    return judge_steps(Band(*ends[:3]), ends[3], ends[4], ends[5], any_model().step)


def state_is_wrong(lo: Term = lo, hi: Term = hi) -> Claim:
    ends: Any = [SymbolicEnd(v) for v in (lo, hi, held)]
    return judge_state(*ends)


def in_range(lo: Term = lo, hi: Term = hi) -> tuple[Claim, ...]:
    """No step of the band takes x out of the format's range."""
    return Abs(before - lo) <= huge, Abs(before - hi) <= huge


def write(book: Book) -> None:
    wrong, judged = judgement().wrong, judgement().judged
    book.add(
        "judge-accepts",
        "A step in the band passes, if each x that is shown is within an ulp of the one that is held.",
        given=[
            *(lo <= step, step <= hi),
            *(Abs(before - held) <= ulp, Abs(after - (held - step)) <= next_ulp),
        ],
        then=[Not(wrong)],
        twin=observed <= hi + ulp,
        example=MOVED,
    )
    outside = Or(observed < lo - slack, observed > hi + slack)
    book.add(
        "judge-rejects",
        "A step fails exactly when it is outside its band by more than the two ulps, and no step of "
        "the band would make x overflow.",
        then=[If(wrong, All(*in_range(), outside)), If(All(*in_range(), outside), wrong)],
        twin=If(observed > hi, wrong),
        example=MOVED,
    )
    book.add(
        "judge-state",
        "An exposed state fails exactly when it is outside its band.",
        then=[
            If(state_is_wrong(), Or(held < lo, held > hi)),
            If(held < lo, state_is_wrong()),
            If(held > hi, state_is_wrong()),
        ],
        twin=If(held >= hi, state_is_wrong()),
        example={lo: 1, hi: 2, held: 2},
    )
    narrow = And(hi + slack <= exact + Abs(exact) / 4, lo - slack >= exact - Abs(exact) / 4)
    zero, reach = And(*(Equal(v, 0) for v in (exact, lo, hi))), Max(hi - exact, exact - lo)
    tight, still = reach + slack <= Abs(exact) / 4, Equal(reach + Abs(exact), 0)
    counts = All(*in_range(), Or(narrow, zero))
    book.add(
        "judge-counts",
        "A round is judged exactly when x cannot overflow, and its widened band is within 25% of the "
        "exact step or its band is 0 alone.",
        given=[lo <= exact, exact <= hi],
        then=[If(judged, counts), If(counts, judged)],
        proof=[Have(If(judged, counts), Have(Or(narrow, zero), Have(Or(tight, still))))],
        twin=If(judged, hi + slack < exact + Abs(exact) / 4),
        example=MOVED,
    )
    miss = Abs(observed - exact)
    book.add(
        "judge-vouches",
        "A judged round that passes is within 25% of the exact step, if that is in its band and not 0.",
        given=[judged, Not(wrong), lo <= exact, exact <= hi],
        then=[If(Ne(exact, 0), miss <= Abs(exact) / 4)],
        twin=miss < Abs(exact) / 4,
        example=MOVED,
    )
