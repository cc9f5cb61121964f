"""An independent implementation of both rules, into which known faults can be planted by name.

It shares no code with the specification, so that finding and naming its faults tests something.
"""

import numpy as np

BOTH, RMSPROP, ADAGRAD = ("rmsprop", "adagrad"), ("rmsprop",), ("adagrad",)


def log_uniform(low, high):
    return lambda rng: float(np.exp(rng.uniform(np.log(low), np.log(high))))


def uniform(low, high):
    return lambda rng: float(rng.uniform(low, high))


# name: (faults of one group exclude each other, algorithms, how its constant is drawn)
FAULTS = {
    "eps-inside-root": ("denominator", BOTH, None),
    "eps-floor": ("denominator", BOTH, None),
    "eps-floor-inside-root": ("denominator", BOTH, None),
    "eps-twice": ("denominator", BOTH, None),
    "eps-squared-inside-root": ("denominator", BOTH, None),
    "root-missing": ("denominator", BOTH, None),
    "eps-absent": ("denominator", BOTH, None),
    "eps-fixed": ("eps", BOTH, log_uniform(1e-10, 1e-2)),
    "eps-scaled": ("eps", BOTH, log_uniform(1.5, 100)),
    "rho-complement": ("rho", RMSPROP, None),
    "rho-fixed": ("rho", RMSPROP, uniform(0.5, 0.999)),
    "gain-missing": ("rho", RMSPROP, None),
    "decay-missing": ("rho", RMSPROP, None),
    "adagrad-for-rmsprop": ("rho", RMSPROP, None),
    "accumulator-decays": ("rho", ADAGRAD, uniform(0.5, 0.999)),
    "rmsprop-for-adagrad": ("rho", ADAGRAD, uniform(0.5, 0.999)),
    "initial-accumulator": ("start", BOTH, log_uniform(1e-4, 10)),
    "initial-accumulator-first-gradient": ("start", BOTH, None),
    "bias-correction": ("correction", RMSPROP, None),
    "accumulator-averaged": ("correction", ADAGRAD, None),
    "stale-accumulator": ("reading", BOTH, None),
    "running-maximum": ("reading", RMSPROP, None),
    "no-decay-at-zero-gradient": ("skipping", RMSPROP, None),
    "magnitude-accumulated": ("accumulated", BOTH, None),
    "lr-inside-accumulator": ("accumulated", BOTH, None),
    "lr-scaled": ("lr", BOTH, log_uniform(0.1, 10)),
    "lr-fixed": ("lr", BOTH, log_uniform(1e-4, 1)),
    "lr-inverted": ("lr", BOTH, None),
    "schedule-ignored": ("schedule", BOTH, None),
    "schedule-late": ("schedule", BOTH, None),
    "sign-flipped": ("sign", BOTH, None),
    "gradient-clipped": ("clip", BOTH, log_uniform(0.1, 1000)),
    "hidden-momentum": ("momentum", BOTH, uniform(0.05, 0.95)),
    "hidden-weight-decay": ("decay", BOTH, log_uniform(1e-5, 0.1)),
    "hidden-decoupled-decay": ("decay", BOTH, log_uniform(1e-5, 0.1)),
    "hidden-lr-decay": ("lr decay", BOTH, log_uniform(1e-4, 0.5)),
}


def random_faults(rng, algorithm, count):
    chosen = {}
    while len(chosen) < count:
        name = str(rng.choice(list(FAULTS)))
        group, algorithms, draw = FAULTS[name]
        if algorithm in algorithms and group not in {FAULTS[other][0] for other in chosen}:
            chosen[name] = draw and draw(rng)
    return chosen


def planted(algorithm, faults):
    """A whole-run function with these faults: a dict from each name to its constant, or None."""

    def rmsprop(x, grads, *, lr, rho, eps):
        return _run(faults, x, grads, lr, rho, eps)

    def adagrad(x, grads, *, lr, eps):
        return _run(faults, x, grads, lr, None, eps)

    return rmsprop if algorithm == "rmsprop" else adagrad


def _weights(f, rho):
    if "rmsprop-for-adagrad" in f:
        rho = f["rmsprop-for-adagrad"]
    if rho is None or "adagrad-for-rmsprop" in f:
        return f.get("accumulator-decays", 1), 1
    if "rho-complement" in f:
        return 1 - rho, rho
    return 1 if "decay-missing" in f else rho, 1 if "gain-missing" in f else 1 - rho


def _denominator(f, v, eps):
    forms = {
        "eps-inside-root": lambda: np.sqrt(v + eps),
        "eps-floor": lambda: np.maximum(np.sqrt(v), eps),
        "eps-floor-inside-root": lambda: np.sqrt(np.maximum(v, eps)),
        "eps-twice": lambda: np.sqrt(v + eps) + eps,
        "eps-squared-inside-root": lambda: np.sqrt(v + eps * eps),
        "root-missing": lambda: v + eps,
        "eps-absent": lambda: np.sqrt(v),
    }
    return next((form() for name, form in forms.items() if name in f), np.sqrt(v) + eps)


def _rate(f, lr, t):
    eta = lr[0 if "schedule-ignored" in f else max(t - 2, 0) if "schedule-late" in f else t - 1]
    decayed = eta / (1 + (t - 1) * f.get("hidden-lr-decay", 0))
    if "lr-inverted" in f:
        return eta, 1 / decayed
    return eta, f.get("lr-fixed", decayed) * f.get("lr-scaled", 1)


def _run(f, x, grads, lr, rho, eps):
    rho = rho if rho is None else f.get("rho-fixed", rho)
    eps = f.get("eps-fixed", eps) * f.get("eps-scaled", 1)
    past, new = _weights(f, rho)
    r = np.full_like(x, eps if "initial-accumulator-eps" in f else f.get("initial-accumulator", 0))
    buffer, peak, rows = np.zeros_like(x), np.zeros_like(x), [x]
    for t, g in enumerate(grads, 1):
        given, eta = _rate(f, lr, t)
        if "gradient-clipped" in f:
            g = np.clip(g, -f["gradient-clipped"], f["gradient-clipped"])
        if "hidden-weight-decay" in f:
            g = g + f["hidden-weight-decay"] * x
        square = (given * g) ** 2 if "lr-inside-accumulator" in f else g * g
        square = abs(g) if "magnitude-accumulated" in f else square
        old = r
        r = square if t == 1 and "initial-accumulator-first-gradient" in f else r
        r = past * r + new * square
        r = np.where(g == 0, old, r) if "no-decay-at-zero-gradient" in f else r
        peak = np.maximum(peak, r)
        v = old if "stale-accumulator" in f else peak if "running-maximum" in f else r
        v = v / (1 - rho**t) if "bias-correction" in f else v
        v = v / t if "accumulator-averaged" in f else v
        direction = g / _denominator(f, v, eps)
        if "hidden-momentum" in f:
            direction = buffer = f["hidden-momentum"] * buffer + direction
        step = eta * direction
        if "hidden-decoupled-decay" in f:
            step = step + eta * f["hidden-decoupled-decay"] * x
        x = (x + step if "sign-flipped" in f else x - step).astype(x.dtype)
        rows.append(x)
    return np.array(rows)
