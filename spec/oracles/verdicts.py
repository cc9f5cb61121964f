"""A run's band in float64, the judge and the witness, on arrays, against R14 and R15 in rationals."""

from fractions import Fraction
from functools import partial
from itertools import product
from math import frexp, inf, isclose, nan

import numpy as np
from msgspec.structs import replace

from rmsproof_spec.band.bounds import (
    Band,
    Run,
    band,
    enclosing,
    judge,
    judge_state,
    rounds,
    working_dtype,
)
from rmsproof_spec.band.precise import precise_band
from rmsproof_spec.band.rounding import Model
from rmsproof_spec.band.witness import Witness, clears_state, clears_step
from rmsproof_spec.formats import FLOAT16, FLOAT32, FLOAT64, FORMATS
from rmsproof_spec.rules import ADAGRAD, ROWWISE_ADAGRAD, RULES

UNIT = "bands, verdicts and witnesses"
TINY, HUGE, U = 2.0**-14, 65504.0, 2.0**-11  # of float16


def ulp(x):
    return TINY if abs(x) < TINY else 2.0 ** (frexp(x)[1] - 11)


def steps():
    """Each band is tried with steps at, and next to, every boundary that R15 draws."""
    bands = [(1, 0.875, 1.125), (-1, -1.5, -0.875), (-1, -1.125, -0.5), (0, 0, 0), (0, -0.5, 0.5)]
    bands += [
        (1, 1, 1.25 - 2 * U - TINY),
        (1, 1, 1.25 - 2 * U),
        (1, 0.765625, 1),
        (0.25, 0.25, 0.25),
    ]
    bands += [(0, 0, 16), (0, -16, 0), (4, -inf, inf)]
    count = 0
    for (exact, lo, hi), x in product(bands, (0.0, 1.0, -3.0, HUGE, -HUGE)):
        bounds = Band(*(np.array([[float(v)]]) for v in (exact, lo, hi)))
        in_range = abs(x - lo) <= HUGE and abs(x - hi) <= HUGE
        edges = [end + side * (ulp(x) + ulp(x - end)) for end, side in ((lo, -1), (hi, 1))]
        near = (edge + k * 2.0**-30 for edge in edges if abs(edge) < inf for k in (-1, 0, 1))
        for step in (exact, exact + 2.0**-6, exact - 2.0**-20, -exact, *near):
            ours, what = judge(bounds, np.array([[x], [x - step]]), FLOAT16), (x, step, lo, hi)
            slack = ulp(x) + ulp(x - step)
            inside = lo - slack <= step <= hi + slack
            narrow = max(hi - exact, exact - lo) + slack <= abs(exact) / 4 or lo == hi == 0
            excess = max(abs(step - exact) - (slack if x else 0), 0)
            error = excess / abs(exact) / U if in_range and narrow and exact else 0
            assert ours.slack.item() == slack, f"the slack of {what}"
            assert ours.wrong.item() == (in_range and not inside), f"whether {what} is wrong"
            assert ours.judged.item() == (in_range and narrow), f"whether {what} is judged"
            assert isclose(ours.error.item(), error), f"the error of {what}"
            cleared = clears_step(*map(np.array, (lo, hi, x, x - step, slack)))
            assert cleared == inside, f"whether {what} is cleared"
            count += 1
        for broken in (nan, inf):
            wrong = judge(bounds, np.array([[x], [broken]]), FLOAT16).wrong.item()
            assert wrong == in_range, f"whether {broken} is wrong"
    return count


def trajectory():
    """Each round is judged from its own x, and with the ulps of its own two."""
    x = np.array([[0.0], [-1], [-5], [-64]])
    exact = np.array([[1.0], [4], [16]])
    ours = judge(Band(exact, exact, exact), x, FLOAT16)
    assert ours.wrong[:, 0].tolist() == [False, False, True], "which rounds are wrong"
    assert ours.slack[:, 0].tolist() == [TINY + 2 * U, 10 * U, 136 * U], "the slack of each round"
    return len(exact)


def states():
    values = (0.5, 1.0, 1.5, 2.0, 2.5, inf, nan)
    for v in map(np.array, values):
        assert judge_state(np.array(1.0), np.array(2.0), v) != (1 <= v <= 2), f"the state {v}"
        assert not judge_state(np.array(-inf), np.array(inf), v), "a void band fails a state"
    return len(values)


def float64_ends():
    """Ends are rounded outward to the next float64. A NaN in any of them voids the whole round."""
    assert working_dtype(Model.native(FLOAT32)) is np.float64, "the ends of a float32 band"
    assert working_dtype(Model.wide(FLOAT32)) is np.longdouble, "the ends of a float64 state"
    third = np.longdouble(1) / 3
    for v in (third, -third, third / 11, np.longdouble(0.5)):
        ends = np.full((2, 1), v)
        bounds = enclosing(ends[0], ends, ends, np.array([False]), ["r"])
        for lo, hi in ((bounds.step_lo, bounds.step_hi), bounds.state["r"]):
            assert lo.dtype == hi.dtype == bounds.step.dtype == np.float64, "the band's type"
            assert lo <= v <= hi and np.nextafter(lo, inf) > v > np.nextafter(hi, -inf), f"{v}"
    for place in product(range(2), range(2)):
        ends = np.ones((2, 2, 2))
        ends[(*place, 0)] = nan
        bounds = enclosing(np.ones(2), *ends, np.zeros(2, bool), ["r"])
        for lo, hi in ((bounds.step_lo, bounds.step_hi), bounds.state["r"]):
            assert [*lo, *hi] == [-inf, 1, inf, 1], "a NaN does not void its round alone"
    return 8


def some_run(rule):
    """Four rounds on three coordinates, with every extension. The last one overflows float16."""
    settings = {name: v.values[0] for name, v in rule.settings.items() if name != "lr"}
    grads = np.array([[2, -0.5, 1], [-1, 0.25, 400], [0, 3, 1], [0.75, -1.5, 1]])
    x = np.array([[1.0, -2, 0.5]]) + np.arange(4)[:, None]
    return Run(settings, np.array([0.3, 0.1, 0.7, 0.2]), x, grads, {"accumulator": np.full(3, 4.0)})


def whole_run(rule, fmt):
    """The band on arrays holds the one on mpmath numbers, and has the same width."""
    run, model = some_run(rule), Model.native(fmt)
    bounds = band(rule, model, run)
    for i in range(3):
        alone = Run(run.settings, run.lr, run.x[:, [i]], run.grads[:, [i]], {"accumulator": [4.0]})
        for t, (fine,) in enumerate(precise_band(rule, model, alone)):
            coarse = bounds[t, i]
            ends = {"step": (coarse.step_lo, coarse.step_hi), **coarse.state}
            for name, (lo, hi) in {"step": fine.step, **fine.state}.items():
                if fine.void:
                    assert ends[name] == (-inf, inf), f"the {name} of a void round"
                    continue
                excess = 1.01 if np.finfo(np.longdouble).nmant > 52 or fmt is not FLOAT64 else 4
                assert ends[name][0] <= lo <= hi <= ends[name][1], f"the {name} of round {t + 1}"
                assert np.ptp(ends[name]) <= excess * (hi - lo) + 2 * np.spacing(abs(hi)), name
            assert fine.void or fine.step[0] <= coarse.step <= fine.step[1], "the exact step"
    return run.grads.size


def by_hand():
    """Round t has the t-th of each input, and the state that round t − 1 left."""
    settings = {"eps": 1.0, "lr_decay": 1.0, "weight_decay": 1.0}
    x, grads = np.array([[1.0], [2], [9]]), np.array([[2.0], [10]])
    run = Run(settings, np.array([2.0, 7.0]), x, grads, {"accumulator": np.array([16.0])})
    bounds = band(ADAGRAD, Model.native(FLOAT32), run)
    assert bounds.step[:, 0].tolist() == [2 * 3 / (5 + 1), 7 / 2 * 12 / (13 + 1)], "the steps"
    narrowed = band(replace(ADAGRAD, narrow={"step": "float16"}), Model.native(FLOAT32), run)
    assert (narrowed.step_hi > bounds.step * (1 + U)).all(), "a narrower part is not heeded"
    return 2


def by_rows():
    """Rows of 2 and of 1, whose mean squares are 25 and 9, share nothing."""
    grads = np.array([[1.0, -7, 3]])
    run = Run(
        {"eps": 1.0, "maximize": True}, np.array([3.0]), 0 * grads, grads, {}, np.array([2, 1])
    )
    bounds = band(ROWWISE_ADAGRAD, Model.native(FLOAT32), run)
    assert bounds.step.tolist() == [[-3 / 6, 21 / 6, -9 / 4]], "the steps"
    (lo,), (hi,) = bounds.state["accumulator"]
    for sum_lo, sum_hi, exact, n in zip(lo, hi, (25, 25, 9), (2, 2, 1), strict=True):
        reach = (n + 1 + 5) * 2.0**-24 * exact
        assert isclose(exact - sum_lo, reach, rel_tol=1e-5), "the lower end of a mean"
        assert isclose(sum_hi - exact, reach, rel_tol=1e-5), "the upper end of a mean"
    alone = band(ROWWISE_ADAGRAD, Model.native(FLOAT32), replace(run, rows=None))
    assert alone.step.tolist() == [[-3 / 2, 21 / 8, -9 / 4]], "the steps of rows of one"
    g = np.array([[2.0**64, 1, 1, 1]])
    run = Run({"eps": 1.0}, np.ones(1), 0 * g, g, rows=np.array([2, 2]))
    void = np.isinf(band(ROWWISE_ADAGRAD, Model.native(FLOAT32), run).step_hi)
    assert void.tolist() == [[True, True, False, False]], "the rows that an overflow reaches"
    return 10


def witnessed(rule, fmt):
    """In the narrowest band that it stands in for, a witness and its leeway are inside."""
    run, model = some_run(rule), Model.wide(fmt)
    bounds = band(rule, model, run)
    for a in (Witness(model, lean) for lean in (-1, 0, 1)):
        for t, (step, state) in enumerate(rounds(rule, a, run)):
            assert ((bounds.step_lo[t] <= step) & (step <= bounds.step_hi[t])).all(), "its step"
            for name, (lo, hi) in bounds[t].state.items():
                leeway = 0 if a.leeway(state[name]) is None else a.leeway(state[name])
                assert ((lo <= state[name] - leeway) & (state[name] + leeway <= hi)).all(), name
    return run.grads.size


def witness():
    """It leans by all that float64's own roundings leave, and vouches for no extreme square."""
    model, own = Model.wide(FLOAT16), Fraction(1, 2**53)
    one, terms = np.array(1.0), (np.array(3.0), np.array(-1.0))
    for lean, sign in product((-1, 0, 1), (-1, 1)):
        expected = sign + lean * (5 * Fraction(U) - 2 * own)
        assert Witness(model, lean).quotient(one, sign * one, one) == float(expected), "its lean"
    a = Witness(model)
    assert a.quotient(one, one, one) == 1, "it leans unasked"
    total, _ = a.sum(*terms), a.sum(one, one)
    assert a.leeway(total) == float(4 * (5 * Fraction(2) ** -24 - 4 * own)), "its leeway"
    assert a.leeway(np.array(2.0)) is None, "a number that is no sum has leeway"
    for size in (0.0, 2.0**-399, 3.0, 2.0**399):
        assert (a.square(np.array([size, -size])) == size**2).all(), f"the square of {size}"
    for size in (2.0**-400, 2.0**400):
        assert np.isnan(a.square(np.array([size, -size]))).all(), f"the square of {size}"
    power = Fraction(float(a.power(np.array(0.999), 1000)))
    roundings = 2 if np.finfo(np.longdouble).nmant > 52 else 1000
    assert abs(power / Fraction(0.999) ** 1000 - 1) <= roundings * own, "its power"

    values = (-2.0, -1.0, -0.5, -0.25, 0.0, 0.25, 0.5, 1.0, 2.0)  # where tiny is 1
    for low, high, observed in product(values, repeat=3):
        near = low - 0.25 <= observed <= high + 0.25
        flushed = (0 < low < 1 and 0 <= observed <= 1) or (-1 < high < 0 and -1 <= observed <= 0)
        for leeway, expected in ((0.25, near or flushed), (-9.0, flushed)):
            cleared = clears_state(*map(np.array, (low, high, leeway, observed)), 1.0)
            assert cleared == expected, f"whether {observed} is cleared by {low} and {high}"
    return len(values) ** 3


def checks(stride=1):
    for check in (by_hand, by_rows, trajectory, states, float64_ends, witness, steps):
        yield check.__name__, check
    for name, fmt in product(("rmsprop", "adagrad", "adam"), FORMATS.values()):
        for check in (whole_run, witnessed):
            yield f"{check.__name__} of {name} in {fmt.name}", partial(check, RULES[name], fmt)
