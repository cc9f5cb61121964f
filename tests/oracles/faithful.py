"""Right ways of writing the rules, in any of the four formats. None of them may ever be failed."""

from itertools import product

import ml_dtypes
import numpy as np

WIDE = np.longdouble


class Machine:
    """Computes wide, and rounds each result to the format: so one rounding of a·b + c is an FMA."""

    def __init__(self, dtype, flush=False, off_by=0):
        self.dtype, self.flush, self.off_by = np.dtype(dtype), flush, off_by
        self.tiny = float(ml_dtypes.finfo(dtype).smallest_normal)

    def __call__(self, v):
        v = np.asarray(v).astype(np.float64).astype(self.dtype).astype(np.float64).astype(WIDE)
        return np.where(abs(v) < self.tiny, 0, v) if self.flush else v

    def neighbour(self, v, toward):
        held, toward = (np.asarray(a, np.float64).astype(self.dtype) for a in (v, toward))
        return np.nextafter(held, toward).astype(np.float64).astype(WIDE)

    def roughly(self, v):
        """A root or a quotient, as many ulp from the nearest number as this machine is off."""
        v = self(v)
        for _ in range(abs(self.off_by)):
            toward = np.copysign(np.inf, v) if self.off_by > 0 else np.zeros_like(v)
            v = np.where(v == 0, v, self.neighbour(v, toward))
        return self(v)


def _lerp(f, r, g, rho, gain):
    if rho < 0.5:  # where this form cancels, a careful implementation turns it round
        return f(f(rho * r) + f(gain * f(g * g)))
    return f(r + f(gain * f(f(g * g) - r)))


AVERAGES = {
    "plain": lambda f, r, g, rho, gain: f(f(rho * r) + f(gain * f(g * g))),
    "gain-first": lambda f, r, g, rho, gain: f(f(rho * r) + f(f(gain * g) * g)),
    "fused": lambda f, r, g, rho, gain: f(rho * r + f(f(gain * g) * g)),
    "fused-twice": lambda f, r, g, rho, gain: f(f(gain * g) * g + f(rho * r)),
    "lerp": _lerp,
}
STEPS = {
    "product-first": lambda f, lr, g, d: f.roughly(f(lr * g) / d),
    "quotient-first": lambda f, lr, g, d: f(lr * f.roughly(g / d)),
    "multiplier": lambda f, lr, g, d: f(f.roughly(lr / d) * g),
    "reciprocal": lambda f, lr, g, d: f(f(f.roughly(1 / d) * g) * lr),
    "fused": lambda f, lr, g, d: lr * f.roughly(g / d),
}
UPDATES = ("nearest", "master", "kahan", "stochastic")


def faithful(
    algorithm,
    average="plain",
    step="product-first",
    update="nearest",
    gain_after=False,
    wide_state=False,
    flush=False,
    off_by=0,
):
    def run(x, grads, lr, rho, eps):
        f = Machine(x.dtype, flush, off_by)
        state = Machine(np.float32 if x.itemsize < 4 else np.float64) if wide_state else f
        held, gain = (1, 1) if rho is None else (state(rho), state(1 - WIDE(rho)))
        gain = state(1 - held) if gain_after and rho is not None else gain
        rng, rows = np.random.default_rng(0), [x]
        x = master = x.astype(np.float64).astype(WIDE)
        r = carry = np.zeros_like(x)
        for eta, g in zip(lr, grads.astype(np.float64).astype(WIDE), strict=False):
            r = AVERAGES["plain" if rho is None and average == "lerp" else average](
                state, r, g, held, gain
            )
            move = STEPS[step](f, f(eta), g, f(f.roughly(np.sqrt(r)) + f(eps)))
            if update == "master":
                master = master - move
                x = f(master)
            elif update == "kahan":
                owed = f(carry - move)
                new = f(x + owed)
                x, carry = new, f(owed - f(new - x))
            elif update == "stochastic":
                exact = x - move
                near = f(exact)
                other = f.neighbour(near, np.where(exact > near, np.inf, -np.inf))
                x = np.where(
                    rng.random(x.shape) * abs(other - near) < abs(exact - near), other, near
                )
            else:
                x = f(x - move)
            rows.append(x.astype(np.float64).astype(f.dtype))
        return np.array(rows)

    def rmsprop(x, grads, *, lr, rho, eps):
        return run(x, grads, lr, rho, eps)

    def adagrad(x, grads, *, lr, eps):
        return run(x, grads, lr, None, eps)

    return rmsprop if algorithm == "rmsprop" else adagrad


AXES = {
    "average": list(AVERAGES),
    "step": list(STEPS),
    "update": UPDATES,
    "gain_after": (False, True),
    "wide_state": (False, True),
    "flush": (False, True),
    "off_by": (0, 2, -2),
}
EVERY_STYLE = [dict(zip(AXES, choice, strict=True)) for choice in product(*AXES.values())]
ONE_AT_A_TIME = [{}, *({axis: value} for axis, values in AXES.items() for value in values[1:])]
