"""Adam as libraries write it: in several faithful forms, and with known faults."""

from itertools import product

import numpy as np

STYLES = {
    "folding": ("textbook", "into-lr", "into-both", "reciprocal-root"),
    "power": ("double", "pow", "running"),
    "mean": ("weighted", "lerp", "lerp-from-g"),
    "wide": (False, True),
}
EVERY_STYLE = [dict(zip(STYLES, style, strict=True)) for style in product(*STYLES.values())]


def faithful_adam(folding="textbook", power="double", mean="weighted", wide=False):
    def adam(x, grads, *, lr, beta1, beta2, eps):
        f = np.float64 if wide else x.dtype.type
        rows, m, v, one = [x], f(0), f(0), f(1)
        b1, b2, powers = f(beta1), f(beta2), (one, one)
        for t, (g, eta) in enumerate(zip(grads.astype(f), lr, strict=True), 1):
            gain = f(1 - beta1) if power == "double" else one - b1
            if mean == "weighted":
                m = b1 * m + gain * g
            elif mean == "lerp" or gain < 0.5:
                m = m + gain * (g - m)
            else:  # as torch does
                m = g - (g - m) * (one - gain)
            v = b2 * v + (f(1 - beta2) if power == "double" else one - b2) * (g * g)
            powers = (powers[0] * b1, powers[1] * b2)
            if power == "double":
                c1, c2 = f(1 - beta1**t), f(1 - beta2**t)
            elif power == "pow":
                c1, c2 = one - f(float(b1) ** t), one - f(float(b2) ** t)
            else:
                c1, c2 = one - powers[0], one - powers[1]
            if folding == "textbook":
                step = f(eta) * (m / c1) / (np.sqrt(v / c2) + f(eps))
            elif folding == "into-lr":
                step = f(eta) / c1 * (m / (np.sqrt(v) / np.sqrt(c2) + f(eps)))
            elif folding == "into-both":
                step = f(eta) * np.sqrt(c2) / c1 * m / (np.sqrt(v) + f(eps) * np.sqrt(c2))
            else:
                step = f(eta) / c1 * m / (np.sqrt(v) * (one / np.sqrt(c2)) + f(eps))
            rows.append((rows[-1].astype(f) - step).astype(x.dtype))
        return np.array(rows)

    return adam


_CORRECTIONS = {
    f"{which}-{fault}": None
    for which in ("corrections", "first-correction", "second-correction")
    for fault in ("missing", "early", "late", "frozen", "inverted", "swapped", "stored")
}
# Each fault under the id of its finding, with its constant.
ADAM_FAULTS = _CORRECTIONS | {
    "second-correction-outside-root": None,
    "eps-before-correction": None,
    "eps-inside-root": None,
    "eps-floor": None,
    "eps-fixed": 1e-8,
    "betas-swapped": None,
    "beta1-fixed": 0.9,
    "beta2-fixed": 0.999,
    "beta1-complement": None,
    "mean-gain-missing": None,
    "gain-missing": None,
    "state-frozen-at-zero-gradient": None,
    "stale-mean": None,
    "nesterov": None,
    "running-maximum": None,
    "initial-accumulator": 1e-3,
    "hidden-weight-decay": 0.01,
    "schedule-ignored": None,
    "gradient-clipped": 10.0,
    "lr-scaled": 1.001,
}


def planted_adam(fault, k=None):
    def corrected(which, moment, beta, other, t):
        kind = fault.rpartition("-")[2] if fault.startswith(("corrections", which)) else ""
        t = {"early": t + 1, "late": max(t - 1, 1), "frozen": 1}.get(kind, t)
        c = moment.dtype.type(1 - (other if kind == "swapped" else beta) ** t)
        value = {"missing": moment, "inverted": moment * c, "root": moment / c / c}.get(kind)
        value = moment / c if value is None else value
        return value, value if kind == "stored" else moment

    def adam(x, grads, *, lr, beta1, beta2, eps):
        f, rows = x.dtype.type, [x]
        beta1, beta2 = (beta2, beta1) if fault == "betas-swapped" else (beta1, beta2)
        beta1 = k if fault == "beta1-fixed" else beta1
        beta2 = k if fault == "beta2-fixed" else beta2
        eps = f(k if fault == "eps-fixed" else eps)
        m = top = np.zeros_like(x)
        v = np.full_like(x, k if fault == "initial-accumulator" else 0)
        for t, (g, eta) in enumerate(zip(grads, lr, strict=True), 1):
            eta = lr[0] if fault == "schedule-ignored" else eta
            g = np.clip(g, -f(k), f(k)) if fault == "gradient-clipped" else g
            g = g + f(k) * rows[-1] if fault == "hidden-weight-decay" else g
            past, new = (1 - beta1, beta1) if fault == "beta1-complement" else (beta1, 1 - beta1)
            old_m, old_v = m, v
            m = f(past) * m + f(1 if fault == "mean-gain-missing" else new) * g
            v = f(beta2) * v + f(1 if fault == "gain-missing" else 1 - beta2) * (g * g)
            if fault == "state-frozen-at-zero-gradient":
                m, v = np.where(g == 0, old_m, m), np.where(g == 0, old_v, v)
            top = np.maximum(top, v)
            m_hat, m = corrected("first", m, beta1, beta2, t)
            v_hat, v = corrected("second", v, beta2, beta1, t)
            c1, c2 = f(1 - beta1**t), f(1 - beta2**t)
            if fault == "stale-mean":
                m_hat = old_m / c1
            if fault == "nesterov":
                m_hat = f(beta1) * m / f(1 - beta1 ** (t + 1)) + f(1 - beta1) * g / c1
            root = np.sqrt(top / c2 if fault == "running-maximum" else v_hat)
            divisor = {
                "eps-before-correction": (np.sqrt(v) + eps) / np.sqrt(c2),
                "eps-inside-root": np.sqrt(v_hat + eps),
                "eps-floor": np.maximum(root, eps),
            }.get(fault, root + eps)
            step = f(eta) * m_hat / divisor
            rows.append(rows[-1] - (step * f(k) if fault == "lr-scaled" else step))
        return np.array(rows)

    return adam
