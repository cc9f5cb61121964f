"""The trajectory: which iterates the first t inputs determine, and where r goes on a constant one."""

import sympy
from sympy import Ne

from ..book import DECAY, Book, Quantities, always, c, j, k, n, rate
from ..kernel import Consider, Have, Induction, Specialise, Unfold, Use
from ..optimizer import eps, eta, g, rho
from ..terms import All, At, Equal, Every, If, Limit, Power, Sequence, Where, put, t
from .lemmas import C, L, a
from .steps import h

theta = sympy.Symbol("θ")


def write(book: Book) -> None:
    for run in book.runs:
        _prefixes(book, run)
    _settling(book, book.rmsprop.given({g: always(c), eta: always(rate)}))


def _prefixes(book: Book, run: Quantities) -> None:
    other, nonnegative = run.given({g: h, eta: theta}), book[f"{run.name}-nonnegative"]
    same_inputs = All(Equal(At(h, k), At(g, k)), Equal(At(theta, k), At(eta, k)))
    agree = Every(k, If(All(k >= 1, k <= t), same_inputs))
    same = (Equal(other.r(n), run.r(n)), Equal(other.x(n + 1), run.x(n + 1)))
    next_round = (
        Specialise(k, n),
        Have(same[0], Unfold(run.r(n), other.r(n))),
        Use(nonnegative, {t: n}),
        Unfold(run.step(n), other.step(n), run.x(n + 1), other.x(n + 1)),
    )
    constant = {g: always(2), h: always(2), theta: always(1), eta: always(1)}
    causal = book.add(
        f"{run.name}-causal",
        "The first t gradients and learning rates determine the t + 1 iterates x₁, …, x_{t+1}.",
        given=[*run.domain, eps > 0, agree, n >= 0, n <= t],
        then=same,
        proof=[Induction(n, 0, step=next_round)],
        twin=Equal(other.x(n + 1), run.x(n)),
        example=constant,
    )
    cut = {v: Sequence(j, Where(j <= t, At(w, j), 0)) for v, w in ((h, g), (theta, eta))}
    finite = run.given({g: cut[h], eta: cut[theta]})
    book.add(
        f"{run.name}-prefix",
        "A run whose inputs end after round t has the first t + 1 iterates of the endless one.",
        given=[*run.domain, eps > 0, n >= 0, n <= t],
        then=[Equal(finite.x(n + 1), run.x(n + 1))],
        proof=[Have(put(agree, cut)), Use(causal, cut)],
        twin=Equal(finite.x(n + 2), run.x(n + 2)),
        example={n: 2},
    )
    later = t + 1
    book.add(
        f"{run.name}-no-further",
        "They determine no more: x_{t+2} differs if only one run's next gradient is zero.",
        given=[
            *(*run.domain, eps > 0, agree, t >= 0),
            *(At(eta, later) > 0, Ne(At(g, later), 0), Equal(At(h, later), 0)),
        ],
        then=[Ne(other.x(t + 2), run.x(t + 2))],
        proof=[
            Use(causal, {n: t}),
            Use(book[f"{run.name}-zero-gradient"], other.inputs | {t: later}),
            Use(book[f"{run.name}-descends"], {t: later}),
        ],
        twin=Ne(other.x(t + 1), run.x(t + 1)),
        example=constant | {h: Sequence(j, Where(j <= 2, 2, 0))},
    )


def _settling(book: Book, run: Quantities) -> None:
    r, p = run.r, Power(t, rho)
    closed = book["rmsprop-constant"]
    book.add(
        "rmsprop-constant-rises",
        "With a constant gradient c ≠ 0 and ρ > 0, r rises strictly, and stays below c².",
        given=[rho > 0, rho < 1, Ne(c, 0), t >= 0],
        then=[r(t + 1) > r(t), r(t) < c**2],
        proof=[
            Use(closed),
            Use(book["power-range"], {n: t}),
            Unfold(r(t + 1)),
            Consider(c**2 * p, c**2 * p * (1 - rho)),
        ],
        twin=r(t) < rho * c**2,
        example={t: 5},
    )
    reach = c**4 / (1 - rho)
    near = Have(
        Every(t, If(t >= 1, t * (r(t) - c**2) ** 2 <= reach)),
        Use(closed),
        Use(book["power-range"], {n: t}),
        Use(book["power-decay"], {n: t}),
        Consider(reach * (1 - t * (1 - rho) * p), c**4 * t * p * (1 - p)),
    )
    book.add(
        "rmsprop-constant-settles",
        "With a constant gradient c, r tends to c².",
        given=DECAY,
        then=[Limit(Sequence(t, r(t)), c**2)],
        proof=[near, Use(book["squeeze"], {a: Sequence(t, r(t)), L: c**2, C: reach})],
        twin=Limit(Sequence(t, r(t)), (1 - rho) * c**2),
    )
