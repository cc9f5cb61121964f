"""Every finite 16-bit gradient, through one round of each element-wise rule, stays in the band.

The rules are written again here, in each order of evaluation that SPEC.md admits. A quantity is a
list of its possible results. Rounding is monotonic, so only the lowest and the highest go on to the
next operation: whatever another result would lead to lies between theirs.
"""

from functools import partial, reduce
from itertools import product

import numpy as np
from machine import Machine, every_finite

from rmsproof_spec.band.bounds import enclosing, judge
from rmsproof_spec.band.intervals import ArrayEnds
from rmsproof_spec.band.rounding import Model, Rounding
from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import FORMATS
from rmsproof_spec.rules import RULES, Round, advance, begin

X = -1.375
AT_ONCE = 12_000  # gradients: so few stay in the cache
UNIT = "gradients, each with one state and one choice of settings"


def extremes(results):
    results = list(results)
    return [reduce(np.minimum, results), reduce(np.maximum, results)]


# ---- Operations, in every admitted order


def sums(f, p, q, r, s):
    """p·q + r·s, with either product fused or neither."""
    first, second = f(p * q), f(r * s)
    return f(first + second), f.fused(p, q, second), f.fused(r, s, first)


def weighted(f, p, qs, r, ss):
    return extremes(v for q, s in product(qs, ss) for v in sums(f, p, q, r, s))


def average(f, decay, old, gs, squared, lerp=False):
    """decay·old + (1 − decay)·g, or g². 1 − decay is formed before or after decay is rounded."""
    held, results = f(decay), []
    for gain, g in product({float(f(1 - decay)), float(f(1 - held))}, gs):
        new = f(g * g) if squared else g
        results += sums(f, held, old, gain, new)
        if squared:
            results += sums(f, held, old, f(gain * g), g)
        if lerp or decay >= 0.5:
            for gap in (f(new - old), f.fused(g, g if squared else 1.0, -old)):
                results += f(old + f(gain * gap)), f.fused(gain, gap, old)
    return extremes(results)


def plus_square(f, olds, gs, sign=1):
    return extremes(v for r, g in product(olds, gs) for v in sums(f, 1.0, r, sign * g, g))


def root(f, vs):
    return extremes(v for radicand in vs for v in f.roughly(np.sqrt(radicand)))


def quotient(f, ps, qs, divisors):
    results = []
    for p, q, d in product(ps, qs, divisors):
        results += f.roughly(f(p * q) / d)
        results += (f(p * v) for v in f.roughly(q / d))
        results += (f(q * v) for v in f.roughly(p / d))
        for inverse in f.roughly(1 / d):
            results += f(f(inverse * p) * q), f(f(inverse * q) * p), f(f(p * q) * inverse)
    return extremes(results)


# ---- The rules


def gradient(f, s, g, forms):
    g = -g if s.get("maximize") else g
    if "weight_decay" not in s or "decoupled-decay" in forms:
        return [f(g)]  # a machine that flushes reads a subnormal gradient as zero
    return weighted(f, f(s["weight_decay"]), [X], 1.0, [g])


def decayed(f, s, lr, steps, forms):
    if "decoupled-decay" not in forms:
        return steps
    decay = f(s["weight_decay"])
    shrunk = f(X * f(1 - f(lr * decay)))
    added = weighted(f, 1.0, steps, f(lr * decay), [X]) + weighted(
        f, 1.0, steps, lr, [f(decay * X)]
    )
    return extremes([*added, *(step + (X - shrunk) for step in steps)])


def adaptive(f, s, old, g, t, forms):
    """RMSProp where there is a ρ, and otherwise AdaGrad."""
    gs, lr, new = gradient(f, s, g, forms), f(s["lr"]), {}
    if "rho" in s:
        estimates = new["accumulator"] = average(f, s["rho"], old["accumulator"], gs, True)
    else:
        estimates = new["accumulator"] = plus_square(f, [old["accumulator"]], gs)
    if s.get("centered"):
        new["mean"] = average(f, s["rho"], old["mean"], gs, False)
        estimates = plus_square(f, estimates, new["mean"], -1)
    divisors = [f(v + f(s["eps"])) for v in root(f, estimates)]
    rates = [lr]
    if "lr_decay" in s:
        rates = quotient(f, rates, [1.0], weighted(f, 1.0, [1.0], t - 1, [f(s["lr_decay"])]))
    if "momentum" not in s:
        return decayed(f, s, lr, quotient(f, rates, gs, divisors), forms), new
    inside = "lr-inside-momentum" in forms
    entering = quotient(f, rates if inside else [1.0], gs, divisors)
    buffers = new["buffer"] = weighted(f, f(s["momentum"]), [old["buffer"]], 1.0, entering)
    steps = buffers if inside else extremes(f(p * q) for p, q in product(rates, buffers))
    return decayed(f, s, lr, steps, forms), new


def total_weights(f, decay, t):
    """1 − decayᵗ, by a running product, by an approximate `pow`, and in a wider format."""
    powers = [reduce(lambda p, q: f(p * q), [f(decay)] * t), decay**t]
    if t > 1:
        powers += f.roughly(f(decay) ** t)
    return extremes(f(1 - power) for power in powers)


def adam(f, s, old, g, t, forms):
    """Each correction is a quotient of its own, or is folded into η or into the denominator."""
    gs, lr, eps = gradient(f, s, g, forms), f(s["lr"]), f(s["eps"])
    means = average(f, s["beta1"], old["mean"], gs, False, lerp=True)
    squares = average(f, s["beta2"], old["accumulator"], gs, True)
    new = {"mean": means, "accumulator": squares}
    if s.get("amsgrad"):
        squares = new["maximum"] = [np.maximum(v, old["maximum"]) for v in squares]
    first, second = (total_weights(f, s[name], t) for name in ("beta1", "beta2"))
    roots = root(f, quotient(f, [1.0], squares, second))
    roots += (f(v / f(np.sqrt(w))) for v in root(f, squares) for w in second)
    divisors = [f(v + eps) for v in extremes(roots)]
    steps = quotient(f, [lr], quotient(f, [1.0], means, first), divisors)
    steps += quotient(f, [f(lr / w) for w in first], means, divisors)
    return decayed(f, s, lr, extremes(steps), forms), new


ORACLES = {"rmsprop": adaptive, "adagrad": adaptive, "adam": adam}

# ---- The grid

RATES_AND_EPSILONS = ((0.3, 1e-3), (1.0, 0.3), (1e-3, 1e-7), (37.0, 2.0**-12))
DECAYS = {
    "rmsprop": [{"rho": rho} for rho in (0.9, 0.0, 0.3, 0.5, 0.99)],
    "adagrad": [{}],
    "adam": [
        {"beta1": p, "beta2": q} for p, q in ((0.6, 0.7), (0.0, 0.5), (0.1, 0.0), (0.9, 0.95))
    ],
}
EXTENSIONS = (
    ({"maximize": True}, ()),
    ({"weight_decay": 0.3}, ()),
    ({"weight_decay": 0.3}, ("decoupled-decay",)),
    ({"lr_decay": 0.3}, ()),
    ({"centered": True}, ()),
    ({"amsgrad": True}, ()),
    ({"momentum": 0.7}, ()),
    ({"momentum": 0.7}, ("lr-inside-momentum",)),
)


def states(f):
    """From the middle of the range, from the edge of underflow, from nothing, and from the top."""
    for size in (1.3, 1.3 * f.tiny, 0.0, f.huge / 3):
        signed = {"mean": -(size**0.5) / 3, "buffer": size**0.25, "maximum": 2 * size}
        yield {name: float(f(v)) for name, v in {"accumulator": size, **signed}.items()}


def grid(rule, f):
    """Each state meets each pair of η and ε, and each decay. The first two meet each extension."""
    cores = [{"lr": lr, "eps": eps} for lr, eps in RATES_AND_EPSILONS]
    decays = DECAYS[rule.name]
    for i, old in enumerate(states(f)):
        for k in range(max(len(cores), len(decays))):
            yield cores[k % len(cores)] | decays[(i + k) % len(decays)], old, 1 + i * k, ()
        for extension, forms in EXTENSIONS if i < 2 else ():
            if extension.keys() <= rule.settings.keys():
                yield cores[0] | decays[0] | extension, old, 3 + i, forms


def band_of(rule, fmt, s, old, g, t):
    a = Rounding(Model.native(fmt), ArrayEnds())
    settings = {name: v for name, v in s.items() if name != "lr"}
    held, before = begin(rule, a, settings, {name: old[name] for name in rule.slots(s)})
    step, new = advance(
        rule, a, Round(held, before, t, a.setting(s["lr"]), a.number(X), a.number(g))
    )
    lo, hi = (np.array([getattr(v, end) for v in (step, *new.values())]) for end in ("lo", "hi"))
    return enclosing(step.lo, lo, hi, a.void, list(new))


def one_round(name, dtype, s, old, t, forms, stride):
    """The number of gradients for which the band promises something."""
    rule = reduce(Formula.having, forms, Formula(RULES[name])).rule
    gradients = every_finite(dtype)[::stride]
    parts = np.array_split(gradients, 1 + len(gradients) // AT_ONCE)
    return sum(some_gradients(rule, dtype, s, old, g, t, forms) for g in parts)


def some_gradients(rule, dtype, s, old, g, t, forms):
    fmt = FORMATS[dtype]
    bounds = band_of(rule, fmt, s, old, g, t)
    promised = np.isfinite(bounds.step_hi)
    g, bounds = g[promised], bounds[promised]
    for f in (Machine(dtype), Machine(dtype, flush=True)):
        steps, new = ORACLES[rule.name](f, s, old, g, t, forms)
        assert new.keys() == bounds.state.keys(), f"the state is {list(bounds.state)}"
        ends = {"step": (bounds.step_lo, bounds.step_hi), **bounds.state}
        for what, (lowest, highest) in {"step": steps, **new}.items():
            outside = ~((ends[what][0] <= lowest) & (highest <= ends[what][1]))
            assert not outside.any(), f"the {what} leaves its band at g = {g[outside][0]!r}"
        for step in steps:
            wrong = judge(bounds, np.array([np.full_like(g, X), f(X - step)]), fmt).wrong[0]
            assert not wrong.any(), f"a faithful x is failed at g = {g[wrong][0]!r}"
    return len(g)


def checks(stride=1):
    for name, dtype in product(ORACLES, ("float16", "bfloat16")):
        for s, old, t, forms in grid(RULES[name], Machine(dtype)):
            title = f"{name} in {dtype}, round {t}, {s}, from {old} {' '.join(forms)}"
            yield title, partial(one_round, name, dtype, s, old, t, forms, stride)
