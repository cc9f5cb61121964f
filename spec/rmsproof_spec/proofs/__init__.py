"""Machine-checked theorems about the rules and their band. `docs/proofs.md` says what is trusted."""

from collections.abc import Mapping

from sympy import false

from ..rules import RULES, Rule
from .book import Book
from .soundness import counting, enclosures, flags, judging, operations, runs, widths, witnessing
from .theorems import (
    accumulators,
    adam,
    constant,
    epsilon,
    lemmas,
    multipliers,
    neighbours,
    porting,
    steps,
    trajectories,
)

CHAPTERS = (
    *(
        lemmas,
        accumulators,
        steps,
        constant,
        trajectories,
        multipliers,
        epsilon,
        porting,
        neighbours,
        adam,
    ),
    *(counting, enclosures, operations, flags, judging, runs, widths, witnessing),
)


def theorems(rules: Mapping[str, Rule] = RULES) -> Book:
    """Every theorem, stated about these rules. Nothing is checked yet."""
    book = Book(rules)
    for chapter in CHAPTERS:
        try:
            chapter.write(book)
        except Exception as error:  # an edited rule may not even run on its terms
            name = chapter.__name__.rpartition(".")[2]
            says = f"These theorems can be stated about the rules; but: {error!r:.200}"
            book.add(f"chapter-{name}", says, then=[false], twin=false)
    return book
