"""What the judge makes of one round: `band.judge_steps`, run on symbols."""

from typing import Any

import sympy
from sympy import Ne, Not, Rational

from ...band.bounds import Band, judge_steps
from ..book import Book
from ..terms import Abs, If
from .counting import EXAMPLE
from .ends import End, huge, rounding

step, exact, lo, hi = sympy.symbols("step exact step.lo step.hi")
before, after, held, ulp, next_ulp = sympy.symbols("x x′ held ulp ulp′")


def write(book: Book) -> None:
    ends: Any = [End(v) for v in (exact, lo, hi, before, after, ulp + next_ulp)]
    judgement: Any = judge_steps(Band(*ends[:3]), ends[3], ends[4], ends[5], rounding().model.step)
    example = EXAMPLE | {exact: 8, lo: 7, hi: 9, step: 9, held: 10, huge: 100}
    example |= {ulp: Rational(1, 2), next_ulp: Rational(1, 2), before: Rational(21, 2)}
    example |= {after: Rational(1, 2)}
    book.add(
        "judge-accepts",
        "A step in the band passes, if each x that is shown is within an ulp of the one that is held.",
        given=[
            *(lo <= step, step <= hi),
            *(Abs(before - held) <= ulp, Abs(after - (held - step)) <= next_ulp),
        ],
        then=[Not(judgement.wrong)],
        twin=before - after <= hi + ulp,
        example=example,
    )
    miss = Abs(before - after - exact)
    book.add(
        "judge-vouches",
        "A round that is judged and passes is within 25% of the exact step, unless that is 0.",
        given=[judgement.judged, Not(judgement.wrong), lo <= exact, exact <= hi],
        then=[If(Ne(exact, 0), miss <= Abs(exact) / 4)],
        twin=miss < Abs(exact) / 4,
        example=example,
    )
