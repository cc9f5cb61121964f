"""Recorded runs for the audit's tests, from an optimizer that is written apart from the rules."""

import numpy as np

from rmsproof_spec.formats import FORMATS

SETTINGS = {"lr": 0.01, "rho": 0.9, "eps": 1e-3}


def train(
    x, grads, lr, eps, rho=None, start=0, inside=False, lr_inside=False, decoupled=False, **more
):
    """Every operation is rounded to x's format. Without ρ it is AdaGrad."""
    held = x.dtype.type
    mu, decay = (held(more.get(name, 0)) for name in ("momentum", "weight_decay"))
    r, m, b, xs = np.full_like(x, start), np.zeros_like(x), np.zeros_like(x), [x]
    with np.errstate(all="ignore"):
        for t, (g, rate) in enumerate(zip(grads, np.broadcast_to(lr, len(grads)), strict=True)):
            rate = held(rate / (1 + t * more.get("lr_decay", 0)))
            g = -g if more.get("maximize") else g
            g = g + decay * x if decay and not decoupled else g
            r = r + g * g if rho is None else held(rho) * r + held(1 - rho) * g * g
            m = held(rho) * m + held(1 - rho) * g if more.get("centered") else m
            v = r - m * m
            direction = g / (np.sqrt(v + held(eps)) if inside else np.sqrt(v) + held(eps))
            b = mu * b + (rate * direction if lr_inside else direction)
            step = b if lr_inside else rate * b
            x = x - (step + rate * decay * x if decoupled else step)
            xs.append(x)
    return np.array(xs)


def recorded(dtype="float32", rounds=6, shape=(37,), scale=0.02, seed=0, **settings):
    """x and the gradients."""
    rng, dtype = np.random.default_rng(seed), FORMATS[dtype].dtype
    grads = rng.standard_normal((rounds, *shape)).astype(dtype)
    start = np.asarray(scale * rng.standard_normal(shape)).astype(dtype)
    return train(start, grads, **(SETTINGS | settings)), grads
