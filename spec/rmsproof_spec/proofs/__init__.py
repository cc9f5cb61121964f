"""Machine-checked theorems about the rules and their band. `docs/proofs.md` says what is trusted."""

from collections.abc import Mapping

from ..rules import RULES, Algorithm, Rule
from .book import Book
from .soundness import enclosures, operations, runs
from .theorems import (
    accumulators,
    constant,
    epsilon,
    lemmas,
    multipliers,
    neighbours,
    porting,
    steps,
)

CHAPTERS = (
    *(lemmas, accumulators, steps, constant, multipliers, epsilon, porting, neighbours),
    *(enclosures, operations, runs),
)


def theorems(rules: Mapping[Algorithm, Rule] = RULES) -> Book:
    """Every theorem, stated about these rules. Nothing is checked yet."""
    book = Book(rules)
    for chapter in CHAPTERS:
        chapter.write(book)
    return book
