"""What libraries add to the rules. An extension that is not asked for contributes no operation."""

from ..arithmetic import Arithmetic, N
from .declaration import Domain, Round, Setting, Slot, stage


def _amount(symbol: str, domain: Domain, names: str, usual: float, typical: float) -> Setting:
    return Setting(symbol, domain, names, (usual,), typical, optional=True, off_at_zero=True)


def _switch(symbol: str, names: str) -> Setting:
    return Setting(symbol, Domain.SWITCH, names, (True,), optional=True)


_EXTENSIONS = {
    "momentum": _amount("μ", Domain.FRACTION, "momentum mom mu", 0.75, 0.9),
    "centered": _switch("centered", "centered centred center centre"),
    "weight_decay": _amount(
        "λ", Domain.NONNEGATIVE, "weight_decay wd l2 norm_coefficient", 0.3, 0.01
    ),
    "lr_decay": _amount(
        "κ", Domain.NONNEGATIVE, "lr_decay learning_rate_decay decay_factor", 0.3, 0.01
    ),
    "start": Setting(
        "start",
        Domain.NONNEGATIVE,
        "start initial_accumulator_value initial_accumulator initial_scale init_accumulator "
        "initial_accum",
        values=(0.7,),
        typical=0.1,
        optional=True,
    ),
    "maximize": _switch("maximize", "maximize maximise"),
}
MEAN = Slot("m", "mean grad_avg mean_grad avg_grad mg", needs="centered")
BUFFER = Slot("b", "buffer buf momentum_buffer momentum_buf mom_buf mom velocity", needs="momentum")


def extensions(*names: str) -> dict[str, Setting]:
    return {name: _EXTENSIONS[name] for name in names}


# ---- maximize, and weight decay


def descent_gradient(a: Arithmetic[N], at: Round[N], g: N) -> N:
    return coupled(a, at, signed(a, at, g))


@stage("gradient")
def signed(a: Arithmetic[N], at: Round[N], g: N, /) -> N:
    return -g if "maximize" in at.s else g


def coupled_decay(a: Arithmetic[N], at: Round[N], g: N, /) -> N:
    """g + λ·x, in the accumulator and the numerator alike"""
    if "weight_decay" not in at.s:
        return g
    return a.add(a.sum(at.s["weight_decay"] * at.x), g)


def decoupled_decay(a: Arithmetic[N], at: Round[N], step: N, /) -> N:
    """step + η·λ·x, where the noise admits the form x·(1 − η·λ)"""
    if "weight_decay" not in at.s:
        return step
    return a.sum(step, at.lr * at.s["weight_decay"] * at.x) + a.noise(at.x, 2)


def unchanged(a: Arithmetic[N], at: Round[N], v: N, /) -> N:
    return v


# The decay is coupled unless a dialect says otherwise. Other forms act at these other places.
coupled = stage("couple")(coupled_decay)
numerator = stage("numerator")(unchanged)
decoupled = stage("decouple")(unchanged)


# ---- Decay of the learning rate


@stage("rate")
def rate(a: Arithmetic[N], at: Round[N], lr: N, /) -> N:
    """η / (1 + (t−1)·κ)"""
    if "lr_decay" not in at.s:
        return lr
    one = a.number(1)
    return a.quotient(lr, one, a.sum(one, a.number(at.t - 1) * at.s["lr_decay"]))


# ---- Centring


def track_mean(a: Arithmetic[N], at: Round[N], g: N) -> None:
    """m_t = ρ·m_{t−1} + (1−ρ)·g_t"""
    if "centered" in at.s:
        rho = at.s["rho"]
        at.keep("mean", a.sum(rho * at.before["mean"], (1 - rho) * g))


@stage("estimate")
def centred(a: Arithmetic[N], at: Round[N], r: N, /) -> N:
    """The variance r_t − m_t²"""
    return a.sum(r, -a.square(at.after["mean"])) if "centered" in at.s else r


# ---- Momentum


def buffered(a: Arithmetic[N], at: Round[N], v: N) -> N:
    """b_t = μ·b_{t−1} + v"""
    return at.keep("buffer", a.sum(at.s["momentum"] * at.before["buffer"], v))


def lr_outside_buffer(a: Arithmetic[N], at: Round[N], divisor: N, /) -> N:
    """η·b_t, where g/D enters the buffer"""
    return a.rounded(at.lr * buffered(a, at, a.quotient(a.number(1), at.g, divisor)))


def lr_inside_buffer(a: Arithmetic[N], at: Round[N], divisor: N, /) -> N:
    """b_t, where η·g/D enters the buffer"""
    return buffered(a, at, a.quotient(at.lr, at.g, divisor))


with_momentum = stage("momentum")(lr_outside_buffer)
