"""The step: its direction, its size and its symmetries."""

import numpy as np
import sympy
from sympy import Ne, sqrt

from ...rules import Round, advance
from ..book import Book, Quantities, always, by_squares, c, j
from ..kernel import Consider, Have, Induction, Unfold, Use
from ..optimizer import Terms, eps, eta, g, rho
from ..terms import Abs, All, At, Equal, If, Sequence, Term, t

h = sympy.Symbol("h")
g_t, eta_t = At(g, t), At(eta, t)


class Vectors(Terms):
    def sqrt(self, v: Term) -> Term:
        return np.vectorize(sqrt)(v)


def write(book: Book) -> None:
    for run in book.runs:
        _size(book, run)
        _symmetries(book, run)
    run = book.rmsprop.given({rho: 0})
    book.add(
        "rmsprop-no-memory",
        "With ρ = 0 the step is η·g/(|g| + ε).",
        given=[t >= 1, Abs(g_t) + eps > 0],
        then=[Equal(run.step(t), eta_t * g_t / (Abs(g_t) + eps))],
        proof=[Unfold(run.r(t)), by_squares(Equal(sqrt(run.r(t)), Abs(g_t))), Unfold(run.step(t))],
        twin=Equal(run.step(t), eta_t * g_t / (g_t + eps)),
        example={g: always(-2)},
    )
    for run in book.runs:
        _coordinates(book, run)


def _size(book: Book, run: Quantities) -> None:
    r, step, x = run.r, run.step, run.x
    nonnegative, root, floor = book[f"{run.name}-nonnegative"], sqrt(r(t)), sqrt(run.gain)
    admissible = (*run.domain, t >= 1, eta_t > 0, eps > 0)
    book.add(
        f"{run.name}-descends",
        "x moves against the gradient, strictly unless that is zero.",
        given=admissible,
        then=[g_t * (x(t + 1) - x(t)) <= 0, If(Ne(g_t, 0), g_t * (x(t + 1) - x(t)) < 0)],
        proof=[
            Use(nonnegative),
            Unfold(step(t), x(t + 1)),
            Consider(eta_t * g_t**2 / (root + eps)),
        ],
        twin=g_t * (x(t + 1) - x(t)) < 0,
        example={g: always(0)},
    )
    size = Have(Equal(Abs(step(t)), eta_t * Abs(g_t) / (root + eps)))
    limit = "η/√(1−ρ)" if run.decays else "η"
    book.add(
        f"{run.name}-step-bound",
        f"With ε > 0 the step is smaller in size than {limit}.",
        given=admissible,
        then=[Abs(step(t)) < eta_t / floor],
        proof=[
            Use(nonnegative, {t: t - 1}),
            Unfold(r(t), step(t)),
            size,
            by_squares(floor * Abs(g_t) <= root),
            Consider(eta_t * (root + eps - floor * Abs(g_t)) / (root + eps) / floor),
        ],
        twin=Abs(step(t)) < eta_t * (1 if run.decays else 1 - eps),
        example={t: 1},
    )
    bare, g_1, eta_1 = run.given({eps: 0}), At(g, 1), At(eta, 1)
    book.add(
        f"{run.name}-step-bound-attained",
        f"With ε = 0 the first step has size exactly {limit}.",
        given=[*run.domain, eta_1 > 0, Ne(g_1, 0)],
        then=[Equal(Abs(bare.step(1)), eta_1 / floor)],
        proof=[by_squares(Equal(Abs(bare.step(1)), eta_1 / floor))],
        twin=Equal(Abs(run.step(1)), eta_1 / floor),
    )


def _symmetries(book: Book, run: Quantities) -> None:
    r, step, x = run.r, run.step, run.x
    nonnegative = book[f"{run.name}-nonnegative"]
    negated = run.given({g: Sequence(j, -At(g, j))})
    scaled = run.given({g: Sequence(j, c * At(g, j)), eps: c * eps})
    quadratic = book.add(
        f"{run.name}-quadratic",
        f"Multiplying all gradients by c multiplies {run.letter} by c², whatever becomes of ε.",
        given=[t >= 0],
        then=[Equal(scaled.given({eps: h}).r(t), c**2 * r(t))],
        proof=[Induction(t, 0, step=(Unfold(r(t), scaled.given({eps: h}).r(t)),))],
        twin=Equal(scaled.r(t), c * r(t)),
        example={h: 1},
    )
    book.add(
        f"{run.name}-odd",
        "Negating all gradients negates every step.",
        given=[*run.domain, eps > 0, t >= 1],
        then=[Equal(negated.step(t), -step(t))],
        proof=[
            Use(nonnegative),
            Use(quadratic, {c: -1, h: eps}),
            Unfold(step(t), negated.step(t)),
        ],
        twin=Equal(negated.x(t + 1), -x(t + 1)),
    )
    last = t - 1
    same_step = (
        Use(quadratic, {t: last, h: c * eps}),
        Use(nonnegative, {t: last}),
        by_squares(Equal(sqrt(scaled.r(last)), c * sqrt(r(last)))),
        Unfold(step(last), scaled.step(last), x(t), scaled.x(t)),
    )
    book.add(
        f"{run.name}-scale-free",
        "Multiplying all gradients and ε by c > 0 leaves x unchanged.",
        given=[*run.domain, eps > 0, c > 0, t >= 1],
        then=[Equal(scaled.x(t), x(t))],
        proof=[Induction(t, 1, step=same_step)],
        twin=Equal(scaled.given({eps: eps}).x(t), x(t)),
    )


def _coordinates(book: Book, run: Quantities) -> None:
    """Run one round on a vector, as the array band does."""
    pair = (run, run.given({g: h}))

    def vector(name: str, index: Term) -> Term:
        return np.array([run.optimizer.term(name, index, member.inputs) for member in pair])

    settings, start = run.optimizer.begun(run.optimizer.inputs)
    before = {name: vector(name, t - 1) for name in start}
    at = Round(settings, before, 1, eta_t, vector("x", t), np.array([g_t, At(h, t)]))
    steps, state = advance(run.optimizer.rule, Vectors(), at)
    book.add(
        f"{run.name}-coordinates",
        "A round on two coordinates at once is the round of each on its own.",
        given=[*run.domain, eps > 0, t >= 1],
        then=[
            All(Equal(state["accumulator"][i], member.r(t)), Equal(steps[i], member.step(t)))
            for i, member in enumerate(pair)
        ],
        proof=[
            *(Use(book[f"{run.name}-nonnegative"], member.inputs) for member in pair),
            *(Unfold(member.r(t), member.step(t)) for member in pair),
        ],
        twin=Equal(steps[1], eta_t * At(h, t) / (sqrt(sum(state["accumulator"])) + eps)),
        example={h: always(1)},
    )
