"""The band of a whole run, from `rules.advance` on an arithmetic that cites a theorem at each step."""

from typing import Any

import sympy
from sympy import Symbol

from ...arithmetic import Arithmetic
from ...rules import Round, advance
from ..book import Book, Run, always, k, n
from ..checking import value
from ..kernel import Consider, Have, Induction, Specialise, Step, Unfold, Use
from ..optimizer import g, rho
from ..terms import All, At, Claim, Equal, Every, If, Power, Term, Unproved, free, put, t
from . import model
from .counting import EXAMPLE, count
from .enclosures import Chain, Held
from .ends import huge, interval, rounding, term, u, u_state
from .operations import flagged


def named(name: str, nonnegative: bool = True) -> Held:
    number, lo, hi = sympy.symbols(f"{name} {name}.lo {name}.hi")
    return Held(number, interval(lo, hi, nonnegative))


class Traced:
    """A number of `Faithful`."""

    def __init__(self, a: "Faithful", held: Held) -> None:
        self.a, self.held = a, held

    def __mul__(self, other: "Traced") -> "Traced":
        return Traced(self.a, self.a.chain.exact("product", self.held, other.held))

    def __neg__(self) -> "Traced":
        return Traced(self.a, self.a.chain.exact("negation", self.held))

    def __rsub__(self, constant: int) -> "Traced":
        """1 − ρ, for a ρ that need not be rounded as the other one is."""
        other = Held(self.a.unknown(f"{self.held.value}′", self.held.value), self.held.band)
        self.a.allowed += (*other.enclosed, other.hi <= constant)
        return Traced(self.a, self.a.chain.exact("complement", other))


class Faithful(Arithmetic[Any]):
    """Each result is any number that the model allows, in any interval that holds the band's.

    Naming the ends keeps the terms short, and leaves room for their being rounded outward.
    """

    def __init__(self, book: Book) -> None:
        self.band, self.chain = rounding(), Chain(book)
        self.allowed: tuple[Claim, ...] = ()
        self.exactly: dict[Symbol, Term] = {}  # a value for each unknown, with no error at all

    def unknown(self, name: str, exact: Term) -> Symbol:
        variable = Symbol(name + "′" * (Symbol(name) in self.exactly))
        self.exactly[variable] = exact
        return variable

    def given(self, held: Held) -> Traced:
        self.allowed += held.enclosed
        return Traced(self, held)

    def result(self, z: Symbol, band: Any, allowed: tuple[Claim, ...]) -> Traced:
        lo, hi = self.unknown(f"{z}.lo", term(band.lo)), self.unknown(f"{z}.hi", term(band.hi))
        self.allowed += (*allowed, lo <= term(band.lo), term(band.hi) <= hi)
        self.allowed += (lo >= 0,) * band.nonnegative
        held = Held(z, interval(lo, hi, band.nonnegative))
        self.chain.append(Have(All(*held.enclosed)))
        return Traced(self, held)

    def square(self, v: Traced) -> Traced:
        self.chain.exact("square", v.held)
        return Traced(self, Held(v.held.value**2, self.band.square(v.held.band)))

    def sum(self, *terms: Traced) -> Traced:
        held, exact = [v.held for v in terms], [v.held.value for v in terms]
        rounded = {
            name: self.unknown(name, v) for name, v in zip(("y₁", "y₂"), exact, strict=False)
        }
        z = self.unknown("r", sum(exact))
        self.chain.cite("band-sum", *held, z=z, **rounded)
        allowed = model.total(z, exact, list(rounded.values()))
        return self.result(z, self.band.sum(*(h.band for h in held)), allowed)

    def sqrt(self, v: Traced) -> Traced:
        z = self.unknown("root", sympy.sqrt(v.held.value))
        self.chain.cite("band-root", v.held, z=z)
        allowed = (v.held.value >= 0, v.held.hi >= 0, *model.root(z, v.held.value))
        return self.result(z, self.band.sqrt(v.held.band), allowed)

    def add(self, p: Traced, held: Traced) -> Traced:
        first, second = p.held, held.held
        y, z = (self.unknown(name, first.value + second.value) for name in "yD")
        self.chain.cite("band-addition", first, second, y=y, z=z)
        allowed = model.addition(z, y, first.value, second.value)
        return self.result(z, self.band.add(first.band, second.band), allowed)

    def quotient(self, p: Traced, q: Traced, divisor: Traced) -> Traced:
        first, second, third = p.held, q.held, divisor.held
        exact, zero = first.value * second.value / third.value, sympy.S.Zero
        z, p2, q2 = self.unknown("step", exact), self.unknown("p₂", zero), self.unknown("q₂", zero)
        self.chain.cite("band-quotient", first, second, third, z=z)
        band = self.band.quotient(flagged(first, p2), flagged(second, q2), third.band)
        defined = (third.lo > 0, third.hi > 0, third.value > 0)
        return self.result(z, band, (*defined, *model.quotient(z, exact, p2, q2)))

    def _unused(self, *operands: Any, **keywords: Any) -> Any:
        raise Unproved("the rule uses an operation that the plain rules do not")

    number = power = maximum = sign = rounded = noise = _unused


def write(book: Book) -> None:
    for run in book.runs:
        _run(book, run)
        _width(book, run)


def _run(book: Book, run: Run) -> None:
    a, old = Faithful(book), named("past")
    inputs = {name: named(name, name != "g") for name in ("ρ" * run.decays + "εηg")}
    given: dict[str, Any] = {name: a.given(held) for name, held in inputs.items()}
    settings = {"rho": given.get("ρ"), "eps": given["ε"]}
    at: Round[Any] = Round(
        settings, {"accumulator": Traced(a, old)}, 1, given["η"], given["g"], given["g"]
    )
    step, state = advance(run.optimizer.rule, a, at)
    step, new = step.held, state["accumulator"].held

    def example(past: int, gradient: int) -> dict[Symbol, Term]:
        values: dict[Symbol, Term] = dict(EXAMPLE)
        chosen = {"ρ": sympy.Rational(3, 4), "ε": 1, "η": 1, "g": gradient}
        for held, number in (*((inputs[name], chosen[name]) for name in inputs), (old, past)):
            values |= dict.fromkeys((held.value, held.lo, held.hi), sympy.S(number))
        for variable, exact in a.exactly.items():
            values[variable] = _outward(variable, value(put(exact, values)))
        return values

    formats = (*model.STEP_FORMAT, *model.STATE_FORMAT[:2])
    one_round = book.add(
        f"{run.name}-band-round",
        f"If the past {run.letter} is in its band, so are the next one and the step, however rounded.",
        given=[*formats, *old.enclosed, *a.allowed],
        then=[*new.enclosed, *step.enclosed],
        proof=a.chain,
        twin=step.value <= step.lo,
        example=example(4 if run.decays else 0, 2),
    )

    varying = free(All(*a.allowed)) - free(All(*formats, *old.enclosed)) - {huge}
    carried = dict(zip(*((h.value, h.lo, h.hi) for h in (old, new)), strict=True))

    def in_round(index: Term) -> dict[Symbol, Term]:
        return {v: At(v, index) for v in varying} | {
            v: At(w, index - 1) for v, w in carried.items()
        }

    def holds(held: Held, index: Term) -> Claim:
        return put(All(*held.enclosed), in_round(index))

    def next_round(index: Term) -> tuple[Specialise, Use]:
        return Specialise(k, index), Use(one_round, in_round(index))

    always_inside = Every(n, If(n >= 0, holds(new, n)))
    book.add(
        f"{run.name}-band",
        f"In a run that obeys the rounding model, {run.letter} and the step never leave the band.",
        given=[
            *formats,
            holds(new, 0),
            Every(k, If(k >= 1, put(All(*a.allowed), in_round(k)))),
            t >= 1,
        ],
        then=[*holds(new, t).args, *holds(step, t).args],
        proof=[
            Have(always_inside, Induction(n, 0, step=next_round(n))),
            Specialise(n, t - 1),
            *next_round(t),
        ],
        twin=At(step.value, t) < At(step.hi, t),
        example={v: always(x) if v in varying else x for v, x in example(0, 0).items()},
    )


def _outward(variable: Symbol, exact: Term) -> Term:
    """Keeps an example's numbers rational."""
    direction = sympy.floor if variable.name.endswith(".lo") else sympy.ceiling
    return exact if exact.is_Rational else direction(exact * 2**20) / 2**20


def _width(book: Book, run: Run) -> None:
    a, band = rounding(smallest=0), named(run.letter)

    def point(number: Term, nonnegative: bool) -> Any:
        return interval(number, number, nonnegative)

    def next_ends(index: Term) -> Claim:
        past = interval(At(band.lo, index - 1), At(band.hi, index - 1), True)
        one, gradient = point(1, True), point(At(g, index), False)
        at = Round(
            {"rho": point(rho, True), "eps": one}, {"accumulator": past}, 1, one, one, gradient
        )
        new = advance(run.optimizer.rule, a, at)[1]["accumulator"]
        return All(Equal(At(band.lo, index), term(new.lo)), Equal(At(band.hi, index), term(new.hi)))

    shrink, grow = 1 - model.SUM_ERROR, 1 + model.SUM_ERROR
    bounds = (
        At(band.lo, t) >= Power(t, shrink) * run.r(t),
        At(band.hi, t) <= Power(t, grow) * run.r(t),
    )
    step: list[Step] = [Specialise(k, t), Unfold(run.r(t), Power(t, shrink), Power(t, grow))]
    for factor, end in ((shrink, band.lo), (grow, band.hi)):
        so_far = Power(t - 1, factor)
        step.append(
            Consider(
                factor * (so_far - 1),
                factor * (so_far - 1) * run.gain * At(g, t) ** 2,
                factor * run.keep * (so_far * run.r(t - 1) - At(end, t - 1)),
            )
        )
    invariant = All(Power(t, shrink) <= 1, Power(t, grow) >= 1, *bounds)
    book.add(
        f"{run.name}-band-width",
        f"With exact settings and no underflow, {run.letter}'s band grows by at most γ(5) a round.",
        given=[
            *run.domain,
            *model.STATE_FORMAT[:2],
            All(Equal(At(band.lo, 0), 0), Equal(At(band.hi, 0), 0)),
            Every(k, If(k >= 1, next_ends(k))),
            t >= 0,
        ],
        then=bounds,
        proof=[
            Use(book["gamma-range"], {count: 5, u: u_state}),
            Have(invariant, Induction(t, 0, step=tuple(step))),
        ],
        twin=At(band.hi, t) < Power(t, 1 + model.SUM_ERROR) * run.r(t),
        example=EXAMPLE | dict.fromkeys((g, band.lo, band.hi), always(0)),
    )
