"""Small implementations with one thing wrong that is not a catalogued formula, or is a rounding."""

import numpy as np


def rmsprop_with(average=None, step=None, update=None):
    """RMSProp, with any of its three lines replaced."""
    average = average or (lambda r, g, rho: rho * r + (1 - rho) * g * g)
    step = step or (lambda lr, g, r, eps, t: lr * g / (np.sqrt(r) + eps))
    update = update or (lambda x, s: x - s)

    def rmsprop(x, grads, *, lr, rho, eps):
        r, rows = np.zeros_like(x), [x]
        for t, g in enumerate(grads, 1):
            r = average(r, g, rho)
            x = update(x, step(lr[t - 1], g, r, eps, t)).astype(x.dtype)
            rows.append(x)
        return np.array(rows)

    return rmsprop


def scaled(factor):
    """With each step multiplied by factor(g, t)."""
    return rmsprop_with(step=lambda lr, g, r, eps, t: lr * g / (np.sqrt(r) + eps) * factor(g, t))


def only_at(region):
    """With x left alone wherever region(position, length) holds."""
    return rmsprop_with(update=lambda x, s: np.where(region(np.arange(len(x)), len(x)), x, x - s))


def through(dtype, v):
    return np.asarray(v).astype(dtype).astype(np.asarray(v).dtype)


def in_float32(x, grads, *, lr, rho, eps):
    return rmsprop_with()(x.astype(np.float32), grads.astype(np.float32), lr=lr, rho=rho, eps=eps)


def float32_settings(x, grads, *, lr, rho, eps):
    rho, eps = (float(np.float32(v)) for v in (rho, eps))
    return rmsprop_with()(x, grads, lr=lr, rho=rho, eps=eps)


lerp = rmsprop_with(average=lambda r, g, rho: r + (1 - rho) * (g * g - r))
nan_at_zero = rmsprop_with(step=lambda lr, g, r, eps, t: lr * g / (r * (1 / np.sqrt(r)) + eps))


def state_in(dtype):
    return rmsprop_with(average=lambda r, g, rho: through(dtype, rho * r + (1 - rho) * g * g))


def with_options(fault=None, lr_inside=False, decoupled=False):
    """RMSProp with every extension, right unless `fault` names one of the catalogue's."""

    def rmsprop(
        x,
        grads,
        *,
        lr,
        rho,
        eps,
        momentum=0,
        centered=False,
        weight_decay=0,
        maximize=False,
        start=0,
    ):
        momentum *= fault != "momentum-ignored"
        weight_decay *= {"weight-decay-ignored": 0, "decay-sign-flipped": -1}.get(fault, 1)
        centered &= fault != "centered-ignored"
        sign = -1 if maximize and fault != "maximize-ignored" else 1
        r = np.full_like(x, start * (fault != "start-ignored"))
        m, b, rows = np.zeros_like(x), np.zeros_like(x), [x]
        for eta, raw in zip(lr, grads, strict=True):
            pull = 0 if decoupled or not weight_decay else weight_decay * x
            g = sign * (raw + pull) if fault == "maximize-negates-decay" else sign * raw + pull
            squared = sign * raw if fault == "decay-in-numerator-only" else g
            r, m = rho * r + (1 - rho) * squared**2, rho * m + (1 - rho) * squared
            g = sign * raw if fault == "decay-in-accumulator-only" else g
            direction = g / (np.sqrt(r - m * m if centered else r) + eps)
            weight = 1 - momentum if fault == "momentum-dampened" else 1
            b = momentum * b + weight * (eta if lr_inside else 1) * direction
            step = momentum * b + direction if fault == "momentum-nesterov" else b
            x = x - (1 if lr_inside else eta) * step - (eta * weight_decay * x if decoupled else 0)
            rows.append(x)
        return np.array(rows)

    return rmsprop
