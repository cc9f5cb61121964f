"""Polynomials with rational coefficients. Equal ones are one object, so each result is computed once.

An atom is named by a prime, and a monomial by the product of its atoms' primes.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cache
from typing import Any, TypeAlias

from gmpy2 import mpq, next_prime, remove

Coefficient: TypeAlias = Any  # gmpy2's


class Polynomial:
    def __init__(self, terms: dict[int, Coefficient]) -> None:
        self.terms = terms  # the coefficients that are not 0, by monomial

    @property
    def constant(self) -> Coefficient | None:
        """The value, if it has no atom."""
        return self.terms.get(1, mpq(0)) if self.terms.keys() <= {1} else None


@cache
def _unique(terms: frozenset[tuple[int, Coefficient]]) -> Polynomial:
    return Polynomial(dict(terms))


def _collected(terms: Iterable[tuple[int, Coefficient]]) -> Polynomial:
    sums: dict[int, Coefficient] = defaultdict(mpq)
    for monomial, coefficient in terms:
        sums[monomial] += coefficient
    return _unique(frozenset(term for term in sums.items() if term[1]))


@cache
def number(numerator: Coefficient, denominator: int = 1) -> Polynomial:
    return _collected([(1, mpq(numerator, denominator))])


_PRIMES = [1]


@cache
def prime(name: Hashable) -> int:
    """Larger than that of every atom that was named before."""
    _PRIMES.append(int(next_prime(_PRIMES[-1])))
    return _PRIMES[-1]


@cache
def atom(name: Hashable) -> Polynomial:
    return _collected([(prime(name), 1)])


@cache
def total(*members: Polynomial) -> Polynomial:
    return _collected(term for member in members for term in member.terms.items())


@cache
def product(*factors: Polynomial) -> Polynomial:
    if len(factors) < 2:
        return factors[0] if factors else number(1)
    left, right = product(*factors[:-1]).terms.items(), factors[-1].terms.items()
    return _collected((m * n, a * b) for m, a in left for n, b in right)


@cache
def negated(p: Polynomial) -> Polynomial:
    return product(number(-1), p)


@cache
def coefficients(p: Polynomial, name: Hashable) -> dict[int, Polynomial]:
    """The coefficient of each power of one atom."""
    groups = defaultdict(list)
    for monomial, coefficient in p.terms.items():
        rest, degree = remove(monomial, prime(name))
        groups[degree].append((int(rest), coefficient))
    return {degree: _collected(terms) for degree, terms in groups.items()}
