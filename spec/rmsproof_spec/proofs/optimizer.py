"""The terms that theorems speak of: recursions whose every equation is a run of `rules.advance`."""

from typing import Any, NoReturn

import sympy
from msgspec.structs import replace

from ..reference.exact import Symbolic
from ..rules import Algorithm, Round, Rule, Settings, State, advance, begin, unchanged
from . import terms
from .terms import At, Recursive, Term, Unproved

# What a run depends on: the sequences of gradients and of learning rates, ρ, ε and the start.
INPUTS = g, eta, rho, eps, x1 = sympy.symbols("g η ρ ε x₁")


class Terms(Symbolic):
    """Exact arithmetic, with its two case distinctions in the kernel's language."""

    def maximum(self, p: Term, q: Term) -> Term:
        return terms.Max(p, q)

    def sign(self, v: Term) -> Term:
        return terms.Where(v > 0, 1, terms.Where(v < 0, -1, 0))


class AnyRound:
    """The number of an arbitrary round. A rule that looks at it is not the same in every round."""

    def __add__(self, other: int) -> "AnyRound":
        return self

    def _refuse(self, *other: object) -> NoReturn:
        raise Unproved("the rule reads the number of the round")

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __sub__ = __mod__ = _refuse
    __bool__ = __index__ = _sympy_ = _refuse


class Quantity(Recursive):
    """Quantity(t, *INPUTS). Each optimizer has a subclass for each of its quantities."""

    optimizer: "Optimizer"
    name: str
    sequences = (1, 2)  # g and η

    def initial(self) -> Term:
        if self.name == "x":
            return self.args[-1]
        return getattr(self.optimizer.begun(self.args[1:])[1], self.name, sympy.S.Zero)

    def later(self) -> Term:
        optimizer, (t, *inputs) = self.optimizer, self.args
        if self.name == "x":
            return self.previous() - optimizer.quantities["step"](t - 1, *inputs)
        try:
            return optimizer.round(t, tuple(inputs), self.name)
        except TypeError as error:  # such as a branch on the value of a symbol
            raise Unproved(f"the rule does not run on symbols: {error}") from None


class Optimizer:
    """One rule's run on one coordinate. `inputs` says what stands for some of the `INPUTS`."""

    def __init__(self, algorithm: Algorithm, rule: Rule, label: str = "") -> None:
        self.algorithm, self.rule, self.label = algorithm, rule, label
        self.quantities: dict[str, Any] = {
            name: type(
                f"{algorithm}{label}.{name}",
                (Quantity,),
                {"optimizer": self, "name": name, "first": int(name == "x")},
            )
            for name in ("x", "step", "denominator", *State.__struct_fields__[1:])
        }

    def term(self, name: str, t: Term, inputs: dict[Any, Term] | None = None) -> Term:
        return self.quantities[name](t, *((inputs or {}).get(v, v) for v in INPUTS))

    def begun(self, inputs: tuple[Term, ...]) -> tuple[Settings, State]:
        decay = inputs[2] if self.algorithm == "rmsprop" else None
        return begin(self.rule, Terms(), Settings(rho=decay, eps=inputs[3]))

    def round(self, t: Term, inputs: tuple[Term, ...], name: str) -> Term:
        """A quantity of round t, from those of the round before."""
        a, rule, of = Terms(), self.rule, self.quantities
        if rule.schedule is not unchanged:
            raise Unproved("the rule rearranges the learning rates")
        count: Any = int(t) - 1 if t.is_Integer else AnyRound()
        before = State(count, *(of[field](t - 1, *inputs) for field in State.__struct_fields__[1:]))
        x, gradient, rate = of["x"](t, *inputs), At(inputs[0], t), At(inputs[1], t)
        at = Round(self.begun(inputs)[0], before, rate, x, gradient)
        if name != "accumulator":  # the rest of the round refers to it by name
            rule = replace(rule, accumulate=lambda *_: of["accumulator"](t, *inputs))
        step, state = advance(rule, a, at)
        if name == "denominator":
            return rule.denominator(a, at, state.estimate)
        return step if name == "step" else getattr(state, name)
