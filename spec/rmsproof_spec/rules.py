"""RMSProp and AdaGrad, written once, for one coordinate, over any arithmetic.

              accumulator, from 0              iterate
    RMSProp   r_t = ρ·r_{t−1} + (1−ρ)·g_t²     x_{t+1} = x_t − η_t·g_t / (√r_t + ε)
    AdaGrad   G_t = G_{t−1} + g_t²             x_{t+1} = x_t − η_t·g_t / (√G_t + ε)

A `Rule` is a record of small functions. Dialects and known faults replace some of them
(`deviations.py`). An extension whose setting is absent contributes no operation at all.
"""

from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from .arithmetic import Arithmetic, Number

Algorithm = Literal["rmsprop", "adagrad"]
ALGORITHMS: tuple[Algorithm, ...] = ("rmsprop", "adagrad")


class Settings(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """All that stays fixed over a run. The learning rate comes with each round."""

    eps: Number
    rho: Number = None  # RMSProp only
    start: Number = None
    momentum: Number = None
    weight_decay: Number = None
    lr_decay: Number = None
    centered: bool = False
    maximize: bool = False

    def given(self) -> dict[str, Any]:
        """The settings in use, by name."""
        values = ((name, getattr(self, name)) for name in self.__struct_fields__)
        return {name: value for name, value in values if value is not None and value is not False}

    def options(self) -> frozenset[str]:
        """The extensions in use."""
        return frozenset(self.given()) - {"eps", "rho"}


OPTIONS: dict[Algorithm, tuple[str, ...]] = {
    "rmsprop": ("momentum", "centered", "weight_decay", "start", "maximize"),
    "adagrad": ("momentum", "lr_decay", "weight_decay", "start", "maximize"),
}


class State(Struct, frozen=True):
    """What one coordinate carries out of round t."""

    t: int
    accumulator: Number
    mean: Number  # of the gradients, when centred
    buffer: Number  # of momentum
    estimate: Number  # what went under the root


class Round(Struct, frozen=True):
    """All that one round may read."""

    s: Settings
    before: State
    lr: Number
    x: Number
    g: Number

    @property
    def t(self) -> int:
        return self.before.t + 1


# ---- The normative core


def moving_average(a: Arithmetic, at: Round, g: Number) -> Number:
    """r_t = ρ·r_{t−1} + (1−ρ)·g_t²"""
    rho = at.s.rho
    return a.sum(rho * at.before.accumulator, (1 - rho) * a.square(g))


def running_total(a: Arithmetic, at: Round, g: Number) -> Number:
    """G_t = G_{t−1} + g_t²"""
    return a.sum(at.before.accumulator, a.square(g))


def eps_outside(a: Arithmetic, at: Round, r: Number) -> Number:
    """√r + ε"""
    return a.add(a.sqrt(r), at.s.eps)


def scaled_gradient(a: Arithmetic, lr: Number, g: Number, denominator: Number) -> Number:
    """η·g / (√r + ε)"""
    return a.quotient(lr, g, denominator)


# ---- Extensions


def descent_gradient(a: Arithmetic, at: Round) -> Number:
    return -at.g if at.s.maximize else at.g


def coupled_decay(a: Arithmetic, at: Round, g: Number) -> Number:
    """g + λ·x, in the accumulator and the numerator alike"""
    return g if at.s.weight_decay is None else a.add(a.sum(at.s.weight_decay * at.x), g)


def decoupled_decay(a: Arithmetic, at: Round, lr: Number, step: Number) -> Number:
    """step + η·λ·x, where the noise admits the form x·(1 − η·λ)"""
    if at.s.weight_decay is None:
        return step
    return a.sum(step, lr * at.s.weight_decay * at.x) + a.noise(at.x, 2)


def decayed_rate(a: Arithmetic, at: Round) -> Number:
    """η / (1 + (t−1)·κ)"""
    if at.s.lr_decay is None:
        return at.lr
    one = a.number(1)
    return a.quotient(at.lr, one, a.sum(one, a.number(at.t - 1) * at.s.lr_decay))


def centre(a: Arithmetic, at: Round, g: Number, r: Number) -> tuple[Number, Number]:
    """The variance r_t − m_t², and the mean m_t = ρ·m_{t−1} + (1−ρ)·g_t"""
    if not at.s.centered:
        return r, at.before.mean
    mean = a.sum(at.s.rho * at.before.mean, (1 - at.s.rho) * g)
    return a.sum(r, -a.square(mean)), mean


def lr_outside_buffer(
    a: Arithmetic, at: Round, lr: Number, g: Number, denominator: Number
) -> tuple[Number, Number]:
    """The step η·b_t, and the buffer b_t = μ·b_{t−1} + g/D"""
    direction = scaled_gradient(a, a.number(1), g, denominator)
    buffer = a.sum(at.s.momentum * at.before.buffer, direction)
    return a.rounded(lr * buffer), buffer


def lr_inside_buffer(
    a: Arithmetic, at: Round, lr: Number, g: Number, denominator: Number
) -> tuple[Number, Number]:
    """The step and the buffer are both b_t = μ·b_{t−1} + η·g/D"""
    buffer = a.sum(at.s.momentum * at.before.buffer, scaled_gradient(a, lr, g, denominator))
    return buffer, buffer


# ---- A rule, and one round of it

Stage: TypeAlias = Callable[[Arithmetic, Round, Number], Number]
Momentum: TypeAlias = Callable[[Arithmetic, Round, Number, Number, Number], tuple[Number, Number]]


def unchanged(*arguments: Any) -> Any:
    """The stage that passes its last argument on."""
    return arguments[-1]


class Rule(Struct, frozen=True):
    """The stages of a round, in the order in which they act. The defaults are the reference's."""

    accumulate: Stage
    read: Callable[[Arithmetic, Settings], Settings] = unchanged
    schedule: Callable[[Iterable[Any]], Iterable[Any]] = unchanged
    rate: Callable[[Arithmetic, Round], Number] = decayed_rate
    gradient: Callable[[Arithmetic, Round], Number] = descent_gradient
    couple: Stage = coupled_decay
    estimate: Stage = unchanged
    denominator: Stage = eps_outside
    numerator: Stage = unchanged
    momentum: Momentum = lr_outside_buffer
    decouple: Callable[[Arithmetic, Round, Number, Number], Number] = unchanged
    finish: Stage = unchanged
    narrow: tuple[
        tuple[str, str], ...
    ] = ()  # (part of the rounding model, the format it is held in)


RULES: dict[Algorithm, Rule] = {"rmsprop": Rule(moving_average), "adagrad": Rule(running_total)}


def begin(
    rule: Rule, a: Arithmetic, settings: Settings, accumulator: Any = None
) -> tuple[Settings, State]:
    """The settings as numbers of `a`, and the state before round 1."""
    numbers = {name: a.setting(v) for name, v in settings.given().items() if v is not True}
    s = rule.read(a, replace(settings, **numbers))
    zero = a.number(0)
    start = zero if s.start is None else s.start
    return s, State(0, start if accumulator is None else a.number(accumulator), zero, zero, zero)


def advance(rule: Rule, a: Arithmetic, at: Round) -> tuple[Number, State]:
    """One round: the step x_t − x_{t+1}, and the new state."""
    lr = rule.rate(a, at)
    g = rule.couple(a, at, rule.gradient(a, at))
    r = rule.accumulate(a, at, g)
    variance, mean = centre(a, at, g, r)
    estimate = rule.estimate(a, at, variance)
    denominator = rule.denominator(a, at, estimate)
    g = rule.numerator(a, at, g)
    if at.s.momentum is None:
        step, buffer = scaled_gradient(a, lr, g, denominator), at.before.buffer
    else:
        step, buffer = rule.momentum(a, at, lr, g, denominator)
    step = rule.finish(a, at, rule.decouple(a, at, lr, step))
    return step, State(at.t, r, mean, buffer, estimate)
