"""The terms that theorems speak of: recursions whose every equation is a run of `rules.advance`."""

from collections.abc import Mapping
from typing import Any, NoReturn

import sympy
from msgspec.structs import replace

from ..reference.exact import Symbolic
from ..rules import Round, Rule, advance, begin
from . import terms
from .terms import At, Recursive, Term, Unproved

# What a run depends on: the sequences of gradients and of learning rates, its settings and the start.
g, eta, rho, eps, x1 = sympy.symbols("g η ρ ε x₁")


class Terms(Symbolic):
    """Exact arithmetic, with its powers and its two case distinctions in the kernel's language."""

    def power(self, v: Term, n: "int | ArbitraryRound") -> Term:
        return terms.Power(n.index if isinstance(n, ArbitraryRound) else n, v)

    def maximum(self, p: Term, q: Term) -> Term:
        return terms.Max(p, q)

    def sign(self, v: Term) -> Term:
        return terms.Where(v > 0, 1, terms.Where(v < 0, -1, 0))


class ArbitraryRound:
    """The number of an arbitrary round. A rule may raise a number to it, and may not look at it."""

    def __init__(self, index: Term) -> None:
        self.index = index

    def __add__(self, other: int) -> "ArbitraryRound":
        return ArbitraryRound(self.index + other)

    def _refuse(self, *other: object) -> NoReturn:
        raise Unproved("the rule reads the number of the round")

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __sub__ = __mod__ = _refuse
    __bool__ = __index__ = _sympy_ = _refuse


class Quantity(Recursive):
    """Quantity(t, *optimizer.inputs). Each optimizer has a subclass for each of its quantities."""

    optimizer: "Unrolled"
    name: str
    sequences = (1, 2)  # g and η

    def initial(self) -> Term:
        if self.name == "x":
            return self.args[-1]
        return self.optimizer.begun(self.args[1:])[1].get(self.name, sympy.S.Zero)

    def later(self) -> Term:
        optimizer, (t, *inputs) = self.optimizer, self.args
        if self.name == "x":
            return self.previous() - optimizer.quantities["step"](t - 1, *inputs)
        try:
            return optimizer.round(t, tuple(inputs), self.name)
        except TypeError as error:  # such as a branch on the value of a symbol
            raise Unproved(f"the rule does not run on symbols: {error}") from None


class Unrolled:
    """One rule's run on one coordinate. A term may put others in place of some of its `inputs`."""

    def __init__(self, rule: Rule, label: str = "") -> None:
        self.rule, self.label = rule, label
        self.settings = [name for name in rule.core if name != "lr"]
        symbols = (sympy.Symbol(rule.settings[name].symbol) for name in self.settings)
        self.inputs = (g, eta, *symbols, x1)
        self.quantities: dict[str, Any] = {
            name: type(
                f"{rule.name}{label}.{name}",
                (Quantity,),
                {"optimizer": self, "name": name, "first": int(name == "x")},
            )
            for name in ("x", "step", "denominator", *rule.state)
        }

    def term(self, name: str, t: Term, inputs: dict[Any, Term] | None = None) -> Term:
        return self.quantities[name](t, *((inputs or {}).get(v, v) for v in self.inputs))

    def begun(self, inputs: tuple[Term, ...]) -> tuple[Mapping[str, Term], dict[str, Term]]:
        return begin(self.rule, Terms(), dict(zip(self.settings, inputs[2:-1], strict=True)))

    def round(self, t: Term, inputs: tuple[Term, ...], name: str) -> Term:
        """A quantity of round t, from those of the round before."""
        rule, of = self.rule, self.quantities
        if "schedule" in rule.edits:
            raise Unproved("the rule rearranges the learning rates")
        number: Any = int(t) if t.is_Integer else ArbitraryRound(t)
        s, first = self.begun(inputs)
        before = {slot: of[slot](t - 1, *inputs) for slot in first}
        x, gradient, rate = of["x"](t, *inputs), At(inputs[0], t), At(inputs[1], t)
        named = {  # the rest of the round refers to these by name
            stage: (lambda *_, slot=slot: of[slot](t, *inputs),)
            for slot, stage in (("accumulator", "accumulate"), ("mean", "mean"))
            if slot != name
        }
        rule = replace(rule, edits={**rule.edits, **named})
        return quantities_of(rule, Round(s, before, number, rate, x, gradient))[name]


def quantities_of(rule: Rule, at: Round[Term]) -> dict[str, Term]:
    """One round's step, its new state, and its denominator with the `estimate` that is under it."""
    seen: dict[str, Term] = {}

    def noting(old: Any, a: Terms, at: Round[Term], r: Term) -> Term:
        seen.update(estimate=r, denominator=old(a, at, r))
        return seen["denominator"]

    edits = {**rule.edits, "denominator": (*rule.edits.get("denominator", ()), noting)}
    step, state = advance(replace(rule, edits=edits), Terms(), at)
    return {"step": step, **state, **seen}
