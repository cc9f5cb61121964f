"""RMSProp and AdaGrad, written once, for one coordinate, over any arithmetic.

              accumulator, from 0              iterate
    RMSProp   r_t = ρ·r_{t−1} + (1−ρ)·g_t²     x_{t+1} = x_t − η_t·g_t / (√r_t + ε)
    AdaGrad   G_t = G_{t−1} + g_t²             x_{t+1} = x_t − η_t·g_t / (√G_t + ε)

What comes from `extensions` passes its number on unchanged, unless an extension is asked for.
"""

from msgspec.structs import replace

from ..arithmetic import Arithmetic, N
from .declaration import Domain, Round, Rule, Setting, Slot, stage
from .extensions import (
    BUFFER,
    MEAN,
    centred,
    decoupled,
    descent_gradient,
    extensions,
    numerator,
    rate,
    track_mean,
    with_momentum,
)


def rmsprop(a: Arithmetic[N], at: Round[N], g: N, /) -> N:
    g = descent_gradient(a, at, g)
    r = at.keep("accumulator", moving_average(a, at, g))
    track_mean(a, at, g)
    return scaled_step(a, at, g, r)


def adagrad(a: Arithmetic[N], at: Round[N], g: N, /) -> N:
    g = descent_gradient(a, at, g)
    total = at.keep("accumulator", running_total(a, at, g))
    return scaled_step(a, at, g, total)


@stage("accumulate")
@stage("average")
def moving_average(a: Arithmetic[N], at: Round[N], g: N, /) -> N:
    """r_t = ρ·r_{t−1} + (1−ρ)·g_t²"""
    rho = at.s["rho"]
    return a.sum(rho * at.before["accumulator"], (1 - rho) * a.square(g))


@stage("accumulate")
@stage("total")
def running_total(a: Arithmetic[N], at: Round[N], g: N, /) -> N:
    """G_t = G_{t−1} + g_t²"""
    return a.sum(at.before["accumulator"], a.square(g))


@stage("denominator")
def denominator(a: Arithmetic[N], at: Round[N], r: N, /) -> N:
    """√r + ε"""
    return a.add(a.sqrt(r), at.s["eps"])


def scaled_step(a: Arithmetic[N], at: Round[N], g: N, r: N) -> N:
    """η·g / (√r + ε)"""
    divisor = denominator(a, at, centred(a, at, r))
    at = replace(at, lr=rate(a, at, at.lr), g=numerator(a, at, g))
    step = with_momentum(a, at, divisor) if "momentum" in at.s else a.quotient(at.lr, at.g, divisor)
    return decoupled(a, at, step)


# Some names have two meanings, which the order of a rule's settings settles. `alpha` is η unless η has
# another name, and then ρ. `decay` and `beta` are ρ unless ρ has another name, and then they are left
# alone. `momentum` is ρ only where nothing else can be.
LR = Setting(
    "η",
    Domain.POSITIVE,
    "lr learning_rate lrs learning_rates learn_rate lrate step_size stepsize eta etas base_lr "
    "init_lr initial_lr learning_rate_init step_rate lr_t alpha rate η",
    values=(0.3, 0.7),
    typical=0.01,
)
RHO = Setting(
    "ρ",
    Domain.FRACTION,
    "rho decay_rate rms_decay smoothing smoothing_constant discount discounting_factor "
    "forgetting_factor beta2 beta_2 b2 alpha gamma gamma1 beta decay decay_factor momentum ρ",
    values=(0.75, 0.5),
    typical=0.9,
)
EPS = Setting(
    "ε",
    Domain.POSITIVE,
    "eps epsilon fudge_factor fudge delta damping ε",
    values=(0.3, 0.05),
    typical=1e-7,
)
ACCUMULATOR = Slot(
    "r",
    "state accumulator acc accum r v s cache square_avg sq_avg avg_sq mean_square ms state_sum "
    "sum_sq sum_squares nu h G velocity",
    nonnegative=True,
    start="start",
)

RMSPROP = Rule(
    "rmsprop",
    "RMSProp",
    {"lr": LR, "rho": RHO, "eps": EPS}
    | extensions("momentum", "centered", "weight_decay", "start", "maximize"),
    {"accumulator": ACCUMULATOR, "mean": MEAN, "buffer": BUFFER},
    rmsprop,
)
ADAGRAD = Rule(
    "adagrad",
    "AdaGrad",
    {"lr": LR, "eps": EPS}
    | extensions("momentum", "lr_decay", "weight_decay", "start", "maximize"),
    {"accumulator": replace(ACCUMULATOR, symbol="G"), "buffer": BUFFER},
    adagrad,
)
