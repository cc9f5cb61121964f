"""The band of a whole run, from `rules.advance` on an arithmetic that cites a theorem at each step."""

from typing import Any

import sympy
from sympy import Not, Symbol

from ...arithmetic import Arithmetic
from ...rules import Round, advance
from ..book import Book, Quantities, always, j, k, n
from ..checking import value
from ..kernel import Have, Induction, Specialise, Step, Theorem, Unfold, Use
from ..optimizer import eps, eta, g, rho
from ..terms import (
    Abs,
    All,
    At,
    Claim,
    Every,
    If,
    Sequence,
    Term,
    Unproved,
    free,
    parts,
    put,
    t,
)
from . import judging, model
from .counting import EXAMPLE, count
from .enclosures import Chain, Held
from .ends import huge, interval, rounding, term, u, u_state
from .operations import flagged, p_exact, q_exact

i = Symbol("i", integer=True)
FORMATS = (*model.STEP_FORMAT, *model.STATE_FORMAT[:2])


def named(name: str, nonnegative: bool = True) -> Held:
    number, lo, hi = sympy.symbols(f"{name}.held {name}.lo {name}.hi")
    return Held(number, interval(lo, hi, nonnegative))


class Computed:
    """A number of `Faithful`."""

    def __init__(self, a: "Faithful", held: Held) -> None:
        self.a, self.held = a, held

    def __mul__(self, other: "Computed") -> "Computed":
        return Computed(self.a, self.a.chain.exact("product", self.held, other.held))

    def __neg__(self) -> "Computed":
        return Computed(self.a, self.a.chain.exact("negation", self.held))

    def __rsub__(self, constant: int) -> "Computed":
        """1 − ρ, for a ρ that need not be rounded as the other one is."""
        other = Held(self.a.unknown(f"{self.held.value}′", self.held.value), self.held.band)
        self.a.obeyed += other.enclosed
        self.a.banded += (other.hi <= constant,)
        return Computed(self.a, self.a.chain.exact("complement", other))


class Faithful(Arithmetic[Any]):
    """Each result is any number that the model allows, in any interval that holds the band's.

    Naming the ends keeps the terms short, and leaves room for their being rounded outward.
    """

    def __init__(self, book: Book) -> None:
        self.band, self.chain = rounding(), Chain(book)
        self.banded: tuple[Claim, ...] = ()  # what is known of the band's ends
        self.obeyed: tuple[Claim, ...] = ()  # and of the numbers that the implementation holds
        self.tightest: dict[Symbol, Term] = {}  # a value for each end, with no room to spare
        self.exactly: dict[Symbol, Term] = {}  # and for each number, with no error at all

    def unknown(self, name: str, exact: Term) -> Symbol:
        variable = Symbol(name + "′" * (Symbol(name) in self.exactly))
        self.exactly[variable] = exact
        return variable

    def given(self, held: Held) -> Computed:
        self.obeyed += held.enclosed
        return Computed(self, held)

    def result(self, z: Symbol, band: Any, allowed: tuple[Claim, ...]) -> Computed:
        held = Held(z, named(z.name.removesuffix(".held"), band.nonnegative).band)
        self.tightest |= {held.lo: term(band.lo), held.hi: term(band.hi)}
        self.banded += (held.lo <= term(band.lo), term(band.hi) <= held.hi)
        if band.nonnegative:
            self.banded += (held.lo >= 0, held.hi >= held.lo)
        self.obeyed += allowed
        self.chain.append(Have(All(*held.enclosed)))
        return Computed(self, held)

    def square(self, v: Computed) -> Computed:
        self.chain.exact("square", v.held)
        return Computed(self, Held(v.held.value**2, self.band.square(v.held.band)))

    def sum(self, *terms: Computed) -> Computed:
        held, exact = [v.held for v in terms], [v.held.value for v in terms]
        rounded = {
            name: self.unknown(name, v) for name, v in zip(("y₁", "y₂"), exact, strict=False)
        }
        z = self.unknown("r.held", sum(exact))
        self.chain.cite("band-sum", *held, z=z, **rounded)
        allowed = model.total(z, exact, list(rounded.values()))
        return self.result(z, self.band.sum(*(h.band for h in held)), allowed)

    def sqrt(self, v: Computed) -> Computed:
        z = self.unknown("root.held", sympy.sqrt(v.held.value))
        self.chain.cite("band-root", v.held, z=z)
        allowed = (v.held.value >= 0, *model.root(z, v.held.value))
        return self.result(z, self.band.sqrt(v.held.band), allowed)

    def add(self, p: Computed, held: Computed) -> Computed:
        first, second = p.held, held.held
        y, z = (self.unknown(name, first.value + second.value) for name in ("y", "D.held"))
        self.chain.cite("band-addition", first, second, y=y, z=z)
        allowed = model.addition(z, y, first.value, second.value)
        return self.result(z, self.band.add(first.band, second.band), allowed)

    def quotient(self, p: Computed, q: Computed, divisor: Computed) -> Computed:
        first, second, third = p.held, q.held, divisor.held
        exact = first.value * second.value / third.value
        z = self.unknown("step.held", exact)
        self.tightest |= dict.fromkeys((p_exact, q_exact), sympy.S.Zero)
        self.chain.cite("band-quotient", first, second, third, z=z)
        band = self.band.quotient(flagged(first, p_exact), flagged(second, q_exact), third.band)
        self.banded += (third.lo > 0,)
        return self.result(z, band, (third.value > 0, *model.quotient(z, exact, p_exact, q_exact)))

    def _unused(self, *operands: Any, **keywords: Any) -> Any:
        raise Unproved("the rule uses an operation that the plain rules do not")

    number = power = maximum = sign = rounded = noise = _unused


class Rounded:
    """A run in floating point, beside its band. What changes from round to round is a sequence."""

    def __init__(self, book: Book, run: Quantities) -> None:
        self.run, self.a, self.old = run, Faithful(book), named("past")
        settings = {"rho": rho} if run.decays else {}
        self.settings = {v: named(v.name) for v in (*settings.values(), eps, eta)}
        given: dict[Symbol, Any] = {v: self.a.given(held) for v, held in self.settings.items()}
        self.gradient = Held(g, named("g", False).band)
        gradient = self.a.given(self.gradient)
        s = {name: given[v] for name, v in (settings | {"eps": eps}).items()}
        before = {"accumulator": Computed(self.a, self.old)}
        step, state = advance(
            run.optimizer.rule, self.a, Round(s, before, 1, given[eta], gradient, gradient)
        )
        self.step: Held = step.held
        self.new: Held = state["accumulator"].held
        everything = free(All(*self.a.banded, *self.a.obeyed))
        self.varying = everything - free(All(*FORMATS, *self.old.enclosed)) - {huge}

    def in_round(self, index: Term) -> dict[Symbol, Term]:
        carried = zip(*((h.value, h.lo, h.hi) for h in (self.old, self.new)), strict=True)
        return {v: At(v, index) for v in self.varying} | {v: At(w, index - 1) for v, w in carried}

    def at(self, index: Term, *claims: Claim) -> Claim:
        return put(All(*claims), self.in_round(index))

    @property
    def banded(self) -> Claim:
        """Each round's ends are the band's, or further out."""
        return Every(i, If(i >= 1, self.at(i, *self.a.banded)))

    @property
    def obeyed(self) -> tuple[Claim, Claim]:
        """The numbers that are held start in the band, and obey the rounding model."""
        return self.at(0, *self.new.enclosed), Every(k, If(k >= 1, self.at(k, *self.a.obeyed)))

    def example(self, past: int, gradient: int) -> dict[Symbol, Term]:
        chosen = {rho: sympy.Rational(3, 4), eps: 1, eta: 1}
        points = [(held, chosen[v]) for v, held in self.settings.items()]
        values: dict[Symbol, Term] = EXAMPLE | chosen
        for held, number in (*points, (self.gradient, gradient), (self.old, past)):
            values |= dict.fromkeys((held.value, held.lo, held.hi), sympy.S(number))
        for variable, exact in (self.a.exactly | self.a.tightest).items():
            values[variable] = _outward(variable, value(put(exact, values)))
        return values

    @property
    def at_rest(self) -> dict[Symbol, Term]:
        """The example of a whole run, in which every gradient is 0."""
        values = self.example(0, 0)
        return {v: always(x) if v in {*self.varying, eta} else x for v, x in values.items()}


def _outward(variable: Symbol, exact: Term) -> Term:
    """Keeps an example's numbers rational."""
    direction = sympy.floor if variable.name.endswith(".lo") else sympy.ceiling
    return exact if exact.is_Rational else direction(exact * 2**20) / 2**20


def write(book: Book) -> None:
    for run in book.runs:
        rounded = Rounded(book, run)
        _faithful(book, rounded)
        _verdict(book, rounded, _exact(book, rounded))


def _faithful(book: Book, rounded: Rounded) -> None:
    run, a, new, step = rounded.run, rounded.a, rounded.new, rounded.step
    one_round = book.add(
        f"{run.name}-band-round",
        f"If the past {run.letter} is in its band, so are the next one and the step, however rounded, "
        "if the divisor's band is positive and the quotient does not underflow.",
        given=[*FORMATS, *rounded.old.enclosed, *a.banded, *a.obeyed],
        then=[*new.enclosed, *step.enclosed],
        proof=a.chain,
        twin=step.value <= step.lo,
        example=rounded.example(4 if run.decays else 0, 2),
    )

    def next_round(index: Term) -> tuple[Step, ...]:
        return Specialise(i, index), Specialise(k, index), Use(one_round, rounded.in_round(index))

    always_inside = Every(n, If(n >= 0, rounded.at(n, *new.enclosed)))
    book.add(
        f"{run.name}-band",
        f"In a run that obeys the rounding model, {run.letter} and the step never leave the band, "
        "if the divisor's band is positive and no quotient underflows.",
        given=[*FORMATS, rounded.banded, *rounded.obeyed, t >= 1],
        then=rounded.at(t, *new.enclosed, *step.enclosed).args,
        proof=[
            Have(always_inside, Induction(n, 0, step=next_round(n))),
            Specialise(n, t - 1),
            *next_round(t),
        ],
        twin=At(step.value, t) < At(step.hi, t),
        example=rounded.at_rest,
    )


def _exact(book: Book, rounded: Rounded) -> Theorem:
    """The exact run is one of those that obey the model."""
    run, new, step = rounded.run, rounded.new, rounded.step
    exact = {held.value: At(v, j) if v == eta else v for v, held in rounded.settings.items()}
    exact |= {g: At(g, j), rounded.old.value: run.r(j - 1)}
    known = {new.value: run.r(j), step.value: run.step(j)}
    for variable, number in rounded.a.exactly.items():
        exact[variable] = known.get(variable, put(number, exact))
    sequences = {v: Sequence(j, number) for v, number in exact.items() if v != g}
    inputs = (*rounded.settings.values(), rounded.gradient)
    enclosed = rounded.at(k, *(claim for held in inputs for claim in held.enclosed))
    start, obeyed = (put(claim, sequences) for claim in rounded.obeyed)
    nonnegative = book[f"{run.name}-nonnegative"]
    roundings = model.quotient_roundings(At(p_exact, k), At(q_exact, k))
    sizes = [size for size in parts(obeyed) if isinstance(size, Abs)]
    return book.add(
        f"{run.name}-band-exact",
        f"The exact {run.letter} and the exact step lie in the band, if the divisor's is positive.",
        given=[
            *(*FORMATS, *run.domain, eps > 0, rounded.banded, start),
            *(Every(k, If(k >= 1, put(enclosed, sequences))), t >= 1),
        ],
        then=put(rounded.at(t, *new.enclosed[1:], *step.enclosed), sequences).args,
        proof=[
            Use(book["gamma-range"], {count: 5, u: u_state}),
            Use(book["gamma-range"], {count: 5}),
            Have(
                obeyed,
                Specialise(k, k),
                Use(nonnegative, {t: k - 1}),
                Use(nonnegative, {t: k}),
                Unfold(run.r(k), run.step(k)),
                Use(book["gamma-range"], {count: roundings}),
                *(Have(size >= 0) for size in sizes),
            ),
            Use(book[f"{run.name}-band"], sequences),
        ],
        twin=run.step(t) < At(step.hi, t),
        example=rounded.at_rest,
    )


def _verdict(book: Book, rounded: Rounded, exact: Theorem) -> None:
    run, new, step = rounded.run, rounded.new, rounded.step
    band = {judging.lo: At(step.lo, t), judging.hi: At(step.hi, t), judging.exact: run.step(t)}
    band[judging.step] = At(step.value, t)
    state = {judging.lo: At(new.lo, t), judging.hi: At(new.hi, t), judging.held: At(new.value, t)}
    accepts, vouches = book["judge-accepts"], book["judge-vouches"]
    shown = put(All(*accepts.hypotheses[2:]), band)
    passes = All(put(All(*accepts.statement), band), Not(put(judging.state_is_wrong(), state)))
    sound = Have(
        If(All(*rounded.obeyed, shown), passes),
        Use(book[f"{run.name}-band"]),
        Use(accepts, band),
        Use(book["judge-state"], state),
    )
    judged = put(All(*vouches.hypotheses[:2]), band)
    close = Have(If(judged, put(All(*vouches.statement), band)), Use(exact), Use(vouches, band))
    book.add(
        f"{run.name}-verdict",
        "If the divisor's band is positive, a run that obeys the model with no underflow in its "
        "quotients passes; and a judged round that passes is within 25% of the rule's step, if not 0.",
        given=exact.hypotheses,
        then=[close.claim, sound.claim],
        proof=[close, sound],
        twin=If(All(*rounded.obeyed), passes),
        example=rounded.at_rest | judging.AT_REST,
    )
