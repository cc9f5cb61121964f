"""Row-wise AdaGrad: the n elements of a row share one accumulator.

G_t = G_{t−1} + (1/n)·Σ_j g_{t,j}²        x_{t+1,j} = x_{t,j} − η_t·g_{t,j} / (√G_t + ε)
"""

from msgspec.structs import replace

from ..arithmetic import Arithmetic, N
from .adaptive import ADAGRAD, EPS, LR, scaled_step
from .declaration import Round, Rule, stage
from .extensions import descent_gradient, extensions


def rowwise_adagrad(a: Arithmetic[N], at: Round[N], g: N, /) -> N:
    g = descent_gradient(a, at, g)
    total = at.keep("accumulator", row_total(a, at, g))
    return scaled_step(a, at, g, total)


@stage("accumulate")
def row_total(a: Arithmetic[N], at: Round[N], g: N, /) -> N:
    return a.sum(at.before["accumulator"], mean_square(a, at, g))


@stage("row mean")
def mean_square(a: Arithmetic[N], at: Round[N], g: N, /) -> N:
    return a.mean(a.square(g), at.rows)


ROWWISE_ADAGRAD = Rule(
    "rowwise-adagrad",
    "row-wise AdaGrad",
    {"lr": LR, "eps": EPS} | extensions("lr_decay", "weight_decay", "maximize"),
    {"accumulator": replace(ADAGRAD.state["accumulator"], start=None, per_row=True)},
    rowwise_adagrad,
)
