"""Adam, written once, for one coordinate, over any arithmetic.

    m_t = β₁·m_{t−1} + (1−β₁)·g_t
    v_t = β₂·v_{t−1} + (1−β₂)·g_t²
    x_{t+1} = x_t − η_t·(m_t / (1−β₁ᵗ)) / (√(v_t / (1−β₂ᵗ)) + ε)

AdamW is the same rule. Every dialect holds its weight decay to the decoupled form.
"""

from msgspec.structs import replace

from ..arithmetic import Arithmetic, N
from .adaptive import EPS, LR, denominator, moving_average
from .declaration import Domain, Round, Rule, Setting, Slot, stage
from .extensions import decoupled, descent_gradient, extensions, rate, unchanged


def adam(a: Arithmetic[N], at: Round[N], g: N, /) -> N:
    g = descent_gradient(a, at, g)
    at = replace(at, g=g, s={**at.s, "rho": at.s["beta2"]})  # v is RMSProp's accumulator
    m = at.keep("mean", average_gradient(a, at, g))
    v = at.keep("accumulator", moving_average(a, at, g))
    if "amsgrad" in at.s:
        v = at.keep("maximum", a.maximum(v, at.before["maximum"]))
    divisor = denominator(a, at, corrected_square(a, at, estimate(a, at, v)))
    at = replace(at, lr=rate(a, at, at.lr))
    return decoupled(a, at, a.quotient(at.lr, corrected_mean(a, at, m), divisor))


@stage("mean")
def average_gradient(a: Arithmetic[N], at: Round[N], g: N, /) -> N:
    """m_t = β₁·m_{t−1} + (1−β₁)·g_t, where the noise admits m + (1−β₁)(g − m) at any β₁"""
    beta, m = at.s["beta1"], at.before["mean"]
    return a.sum(beta * m, (1 - beta) * g) + a.noise((1 - beta) * m, 3)


@stage("correct mean")
def corrected_mean(a: Arithmetic[N], at: Round[N], m: N, /) -> N:
    """m / (1−β₁ᵗ)"""
    return a.quotient(a.number(1), m, a.total_weight(at.s["beta1"], at.t))


@stage("correct square")
def corrected_square(a: Arithmetic[N], at: Round[N], v: N, /) -> N:
    """v / (1−β₂ᵗ)"""
    return a.quotient(a.number(1), v, a.total_weight(at.s["beta2"], at.t))


estimate = stage("estimate")(unchanged)

BETA1 = Setting("β₁", Domain.FRACTION, "beta1 beta_1 b1 β₁ β1", values=(0.625, 0.25), typical=0.9)
BETA2 = Setting("β₂", Domain.FRACTION, "beta2 beta_2 b2 β₂ β2", values=(0.75, 0.5), typical=0.999)
AMSGRAD = Setting("amsgrad", Domain.SWITCH, "amsgrad ams_grad use_amsgrad", (True,), optional=True)

ADAM = Rule(
    "adam",
    "Adam",
    {"lr": LR, "beta1": BETA1, "beta2": BETA2, "eps": EPS, "amsgrad": AMSGRAD}
    | extensions("weight_decay", "maximize"),
    {
        "mean": Slot("m", "m exp_avg mu mean first_moment moment1 m1 mom1 momentums mom"),
        "accumulator": Slot(
            "v", "v exp_avg_sq nu second_moment moment2 m2 mom2 velocity velocities", True
        ),
        "maximum": Slot(
            "M", "max_exp_avg_sq v_max vmax v_hat vhat maximum nu_max", True, needs="amsgrad"
        ),
    },
    adam,
)
_DECAY = replace(ADAM.settings["weight_decay"], on_by_default=True)
ADAMW = replace(
    ADAM, name="adamw", title="AdamW", settings={**ADAM.settings, "weight_decay": _DECAY}
)
