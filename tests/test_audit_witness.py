"""The witness must never clear what the band would fail."""

import numpy as np
import pytest

from catalogued import each_deviation, formula_and_settings
from rmsproof_spec.band.bounds import Band, Run, band, judge_state, judge_steps, rounds
from rmsproof_spec.band.rounding import Model
from rmsproof_spec.band.witness import Witness, clears_state, clears_step
from rmsproof_spec.formats import FLOAT64, FORMATS
from rmsproof_spec.rules import ADAGRAD, RMSPROP

RULES = pytest.mark.parametrize(
    ("rule", "settings"),
    [
        (RMSPROP, {"rho": 0.1, "eps": 1e-8}),
        (RMSPROP, {"rho": 0.999, "eps": 1e-3, "maximize": True}),
        (RMSPROP, {"rho": 0.3, "eps": 0.1, "momentum": 0.9, "centered": True, "weight_decay": 0.1}),
        (ADAGRAD, {"eps": 2.0**-10, "lr_decay": 0.3, "start": 0.1, "momentum": 0.5}),
    ],
)


def rough(fmt, settings, count=6, columns=3000, state=()):
    """Numbers of all sizes, with zeros and powers of two, whose products leave the least room."""
    rng = np.random.default_rng(0)
    scale = 2.0 ** np.round(0.6 * np.log2(fmt.huge) * rng.uniform(-1, 1, columns) ** 5)

    def numbers(*shape):
        dyadic = rng.choice([0, 1, -1, -0.5], shape)
        return fmt.nearest(
            scale * np.where(rng.random(shape) < 0.3, dyadic, rng.normal(size=shape))
        )

    with np.errstate(over="ignore"):
        given = {slot: numbers(columns) for slot in state}
        given |= {"accumulator": fmt.nearest(numbers(columns) ** 2)} if state else {}
    lr = rng.choice([0.25, 0.01], count)
    return Run(settings, lr, numbers(count, columns), numbers(count, columns), given)


def leaning_steps(rule, model, run):
    with np.errstate(all="ignore"):
        both = [[step for step, _ in rounds(rule, Witness(model, lean), run)] for lean in (-1, 1)]
    return np.minimum(*both), np.maximum(*both)


def assert_faithful(rule, fmt, run):
    low, high = leaning_steps(rule, Model.native(fmt).under(rule), run)
    # Below its smallest normal number float64 itself is no longer faithful to the model of hazards.
    normal = np.minimum(abs(low), abs(high)) >= FLOAT64.tiny
    for model, speaks in ((Model.native, ~np.isnan(high)), (Model.wide, normal)):
        bounds = band(rule, model(fmt), run)
        assert not (speaks & ((low < bounds.step_lo) | (high > bounds.step_hi))).any()
        assert (np.isfinite(high) & np.isfinite(bounds.step_hi)).any()


@RULES
@pytest.mark.parametrize("dtype", FORMATS)
@pytest.mark.parametrize("own_state", [False, True])
def test_both_leaning_steps_are_in_both_bands(rule, settings, dtype, own_state):
    state = rule.slots(settings) if own_state else ()
    assert_faithful(rule, FORMATS[dtype], rough(FORMATS[dtype], settings, state=state))


@each_deviation
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_so_they_are_under_every_deviation(name, dtype):
    formula, settings = formula_and_settings(name)
    assert_faithful(formula.rule, FORMATS[dtype], rough(FORMATS[dtype], settings, 4, 300))


@RULES
@pytest.mark.parametrize("dtype", FORMATS)
def test_the_first_x_beyond_either_end_is_not_cleared(rule, settings, dtype):
    fmt = FORMATS[dtype]
    run, model = rough(fmt, settings), Model.native(fmt)
    run = Run(
        settings, run.lr, run.x * (np.arange(3000) % 2), run.grads
    )  # from 0 there is no slack
    bounds, (low, high) = band(rule, model, run), leaning_steps(rule, model, run)
    inner, failed, cleared = Band(low, low, high), 0, 0
    with np.errstate(all="ignore"):
        for end in (bounds.step_lo, bounds.step_hi, inner.step_lo, inner.step_hi):
            for ulps in range(-4, 5):
                after = fmt.nearest(run.x - end + ulps * fmt.ulp(run.x - end))
                slack = fmt.ulp(run.x) + fmt.ulp(after)
                wrong = judge_steps(bounds, run.x, after, slack, fmt).wrong
                clear = clears_step(low, high, run.x, after, slack)
                assert not (wrong & clear).any()
                failed, cleared = failed + (wrong & np.isfinite(after)).sum(), cleared + clear.sum()
    assert min(failed, cleared) > 10_000


@RULES
@pytest.mark.parametrize("dtype", FORMATS)
def test_the_first_state_beyond_either_end_is_not_cleared(rule, settings, dtype):
    fmt, slots = FORMATS[dtype], rule.slots(settings)
    run, model = rough(fmt, settings, 1, 20_000, slots), Model.native(fmt)
    bounds, witnesses = band(rule, model, run), [Witness(model, lean) for lean in (-1, 1)]
    with np.errstate(all="ignore"):
        states = [next(rounds(rule, witness, run))[1] for witness in witnesses]
        for slot in slots:
            (lo,), (hi,), pair = *bounds.state[slot], [state[slot] for state in states]
            leeway = np.minimum(*map(Witness.leeway, witnesses, pair))
            known = np.minimum(*pair), np.maximum(*pair), leeway
            for observed in (np.nextafter(lo, -np.inf), np.nextafter(hi, np.inf)):
                wrong = judge_state(lo, hi, observed)
                assert not (wrong & clears_state(*known, observed, fmt.tiny)).any() and wrong.any()
            assert clears_state(*known, fmt.nearest(pair[0]), fmt.tiny).mean() > 0.7


@pytest.mark.parametrize("g", [1e200, 1e-200, np.inf])
def test_it_says_nothing_once_float64_may_have_left_its_range(g):
    run = Run({"eps": 1e-300}, np.ones(2), np.zeros((2, 1)), np.array([[g], [1.0]]))
    assert np.isnan(leaning_steps(ADAGRAD, Model.native(FLOAT64), run)).all()
