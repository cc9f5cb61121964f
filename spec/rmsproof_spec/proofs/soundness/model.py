"""The rounding model as SPEC.md states it: which results z each operation may give.

Its constants are written out here, apart from the band's, so that narrowing the band breaks a proof.
"""

import sympy
from sympy import Ne, Or, Rational, sqrt

from ..terms import Abs, All, Claim, If, Min, Term, Where
from .ends import tiny, u, u_state

COARSEST = Rational(1, 256)  # bfloat16
STEP_FORMAT = (u >= 0, u <= COARSEST, tiny >= 0)
STATE_FORMAT = (u_state >= 0, u_state <= COARSEST, tiny >= 0)


def gamma(count: Term, roundoff: Term) -> Term:
    return count * roundoff / (1 - count * roundoff)


SUM_ERROR, ROOT_ERROR = gamma(5, u_state), gamma(5, u)


def near(z: Term, exact: Term, relative: Term) -> Claim:
    return Abs(z - exact) <= relative * Abs(exact)


def flush(terms: list[Term]) -> Term:
    """What a sum may lose to underflow."""
    return Where(Or(*(Ne(term, 0) for term in terms)), 3 * tiny, 0)


def total(z: Term, terms: list[Term], rounded: list[Term]) -> tuple[Claim, ...]:
    """Each term carries five roundings. Three flushes may follow, and no sign is changed."""
    return (
        *(near(y, term, SUM_ERROR) for y, term in zip(rounded, terms, strict=True)),
        Abs(z - sum(rounded)) <= flush(terms),
        If(All(*(term >= 0 for term in terms)), z >= 0),
    )


def subnormal(y: Term) -> Claim:
    return sympy.And(Abs(y) > 0, Abs(y) < tiny)


def stored(z: Term, y: Term) -> tuple[Claim, ...]:
    """y is rounded as if the exponent were unbounded. If it is subnormal, z may lose all of it."""
    return Abs(z - y) <= Where(subnormal(y), tiny, 0), If(y >= 0, z >= 0)


def addition(z: Term, y: Term, p: Term, held: Term) -> tuple[Claim, ...]:
    return Abs(y - (p + held)) <= Min(u * Abs(p + held), Abs(p)), *stored(z, y)


def single(z: Term, y: Term, exact: Term) -> tuple[Claim, ...]:
    return near(y, exact, u), *stored(z, y)


def root(z: Term, v: Term) -> tuple[Claim, ...]:
    return (near(z, sqrt(v), ROOT_ERROR),)


def quotient_roundings(p_exact: Term, q_exact: Term) -> Term:
    """Five for the division, and one for each factor that is not a power of two.

    A positive `p_exact` or `q_exact` says that the factor is one.
    """
    return 7 - Where(p_exact > 0, 1, 0) - Where(q_exact > 0, 1, 0)


def quotient(z: Term, exact: Term, p_exact: Term, q_exact: Term) -> tuple[Claim, ...]:
    return (near(z, exact, gamma(quotient_roundings(p_exact, q_exact), u)),)
