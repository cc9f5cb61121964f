"""Exact witnesses that the rules are not the variants that are most often mistaken for them."""

from sympy import Ne, Rational

from ...deviations import Formula
from ...dialects import Declared
from ...rules import RULES
from ..book import Book, Quantities, always, j
from ..optimizer import Unrolled, eps, eta, g, rho, x1
from ..terms import Equal, Sequence

# Two gradients, the second 0, chosen so that every root is rational.
_SHARED = {eta: always(1), eps: 16, x1: 0}
INPUTS = {
    "rmsprop": _SHARED | {g: Sequence(j, 10 - 5 * j), rho: Rational(16, 25)},
    "adagrad": _SHARED | {g: Sequence(j, 6 - 3 * j)},
}

# The rule, its neighbour, the round that tells them apart, and their steps in that round.
WITNESSES = (
    ("rmsprop", "bias-corrected", Declared("bias-correction"), 1, (5, 19), (5, 21)),
    ("rmsprop", "centred", Declared("hidden-centering"), 1, (5, 19), (25, 92)),
    ("rmsprop", "momentum", Declared("hidden-momentum", 0.5), 2, (0, 1), (5, 38)),
    ("rmsprop", "nonzero-start", Declared("initial-accumulator", 25), 1, (5, 19), (5, 21)),
    ("rmsprop", "eps-inside", Declared("eps-inside-root"), 1, (5, 19), (1, 1)),
    ("adagrad", "momentum", Declared("hidden-momentum", 0.5), 2, (0, 1), (3, 38)),
    ("adagrad", "nonzero-start", Declared("initial-accumulator", 16), 1, (3, 19), (1, 7)),
    ("adagrad", "eps-inside", Declared("eps-inside-root"), 1, (3, 19), (3, 5)),
)


def write(book: Book) -> None:
    for plain in book.runs:
        run = plain.given(INPUTS[plain.name])
        for _, name, declared, index, *steps in (w for w in WITNESSES if w[0] == run.name):
            formula = Formula(RULES[run.name]).having(declared.name, declared.value)
            neighbour = Quantities(Unrolled(formula.rule, name), run.inputs)
            (change,) = formula.changes
            ours, theirs = run.step(index), neighbour.step(index)
            book.add(
                f"{run.name}-not-{name}",
                f"{run.title} is not the rule in which {change.deviation.describe(change.value)}.",
                then=[
                    *(Equal(v, Rational(*q)) for v, q in zip((ours, theirs), steps, strict=True)),
                    Ne(ours, theirs),
                ],
                twin=Ne(run.x(index), neighbour.x(index)),
            )
