import numpy as np
import pytest
from gmpy2 import mpq
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from miniatures import with_options
from oracles.faithful import EVERY_STYLE, faithful
from rmsproof import strategies
from rmsproof.model.observation import Observation
from rmsproof_spec.band.bounds import Run, band, judge
from rmsproof_spec.band.intervals import ArrayEnds, Interval
from rmsproof_spec.band.precise import precise_band
from rmsproof_spec.band.rounding import Model
from rmsproof_spec.band.tiers import dependable_rounds
from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import FLOAT16, FLOAT32, FORMATS
from rmsproof_spec.rules import RULES, Settings

quickly = settings(
    max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)


def observed(function, case):
    x, grads = (v.astype(case.format.dtype) for v in (case.x, case.grads))
    with np.errstate(all="ignore"):
        rows = function(x, grads, lr=case.lr.tolist(), **case.settings)
    return Observation(case, rows.astype(float))


@pytest.mark.parametrize("dtype", FORMATS)
@pytest.mark.parametrize("algorithm", ["rmsprop", "adagrad"])
@quickly
@given(data=st.data())
def test_faithful_implementations_stay_in_the_band(algorithm, dtype, data):
    case = data.draw(strategies.cases(algorithm, dtype))
    for style in data.draw(st.lists(st.sampled_from(EVERY_STYLE), min_size=4, max_size=4)):
        assert (
            not observed(faithful(algorithm, **style), case).held_to(Formula(case.rule)).wrong.any()
        )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@quickly
@given(data=st.data(), lr_inside=st.booleans(), decoupled=st.booleans())
def test_faithful_extensions_stay_in_the_band(dtype, data, lr_inside, decoupled):
    case = data.draw(strategies.cases("rmsprop", dtype, ("schedule", *RULES["rmsprop"].options)))
    names = ["lr-inside-momentum"] * lr_inside + ["decoupled-decay"] * decoupled
    formula = Formula(case.rule)
    for name in names:
        formula = formula.having(name)
    assert not observed(with_options(None, lr_inside, decoupled), case).held_to(formula).wrong.any()


@pytest.mark.parametrize("dtype", FORMATS)
@quickly
@given(data=st.data(), algorithm=st.sampled_from(list(RULES)))
def test_the_array_band_contains_the_mpmath_band_and_little_more(dtype, data, algorithm):
    case = data.draw(strategies.cases(algorithm, dtype, ("schedule", *RULES[algorithm].options)))
    x = np.broadcast_to(case.x, case.grads.shape)
    coarse = band(RULES[algorithm], case.model, case.run(x))[:, 0]
    n = case.width or 1
    run = Run(case.settings, case.lr, x[:, :n], case.grads[:, :n])
    for t, (fine, *_) in enumerate(precise_band(RULES[algorithm], case.model, run)):
        lo, hi = fine.step
        assert coarse.step_lo[t] <= lo <= hi <= coarse.step_hi[t]
        assert coarse.step_hi[t] - coarse.step_lo[t] <= 4 * (hi - lo)
        for name, (lo, hi) in fine.state.items():
            assert coarse.state[name][0][t] <= lo <= hi <= coarse.state[name][1][t]


@pytest.mark.parametrize("ends", [np.float64, np.longdouble])
def test_ends_that_underflow_still_hold_the_exact_step(ends, monkeypatch):
    monkeypatch.setattr("rmsproof_spec.band.bounds.working_dtype", lambda model: ends)
    run = Run({"eps": 1e-200}, np.array([0.1]), np.zeros((1, 1)), np.array([[1e-170]]))
    bounds = band(RULES["adagrad"], Model.native(FORMATS["float64"]), run)
    assert bounds.step_lo.item() <= 0.1 <= bounds.step_hi.item()
    assert dependable_rounds(RULES["adagrad"], Model.native(FORMATS["float64"]), run) == [0]


def test_a_subnormal_end_is_scaled_outward():
    scaled = Interval.point(ArrayEnds(), 7 * 5e-324).scaled(2.0**-8)
    assert scaled.lo < 7 * 5e-324 < scaled.hi


def test_an_end_that_overflowed_is_not_forgotten_in_a_reciprocal():
    with np.errstate(all="ignore"):
        assert np.isnan(Interval.point(ArrayEnds(), 1e200).square().reciprocal().hi)


@pytest.mark.parametrize("ends", [np.float64, np.longdouble])
def test_a_power_is_enclosed(ends):
    rho = np.random.default_rng(0).uniform(0, 1, 40) ** 0.01
    for n in (1, 2, 3, 63, 1000, 5000):
        power = Interval.point(ArrayEnds(ends), np.append(rho, 0.5)).power(n)
        for v, lo, hi in zip([*rho, 0.5], power.lo, power.hi, strict=True):
            assert mpq(*lo.as_integer_ratio()) <= mpq(v) ** n <= mpq(*hi.as_integer_ratio())


def one_step(fmt, g, lr=1.0, x=0.0, **given):
    run = Run(Settings(**given), np.array([lr]), np.array([[x]]), np.array([[g]]))
    return band(RULES["rmsprop"], Model.native(fmt), run)


def test_a_rounded_rho_near_one_moves_the_step_by_about_110_roundoffs():
    bounds = one_step(FLOAT32, 1.0, rho=0.999, eps=1e-8)
    assert 110 < (bounds.step_hi / bounds.step - 1).item() / FLOAT32.u < 125


@pytest.mark.parametrize(("g", "eps"), [(300.0, 1e-3), (0.0, 1e-8)])
def test_overflow_and_a_vanishing_eps_void_the_band(g, eps):
    bounds = one_step(FLOAT16, g, rho=0.9, eps=eps)
    verdict = judge(bounds, np.array([[0.0], [np.nan]]), FLOAT16)
    assert (bounds.step_lo.item(), bounds.step_hi.item()) == (-np.inf, np.inf)
    assert not verdict.wrong.any() and not verdict.judged.any()


def test_a_drowned_step_is_not_judged_but_can_still_fail():
    bounds = one_step(FLOAT32, 1.0, lr=1e-9, x=1.0, rho=0.5, eps=1e-8)
    unmoved, moved = (judge(bounds, np.array([[1.0], [x]]), FLOAT32) for x in (1.0, 0.999))
    assert not unmoved.wrong.any() and not unmoved.judged.any()
    assert moved.wrong.all()


@pytest.mark.parametrize("fmt", FORMATS.values(), ids=FORMATS)
def test_nearest_agrees_with_a_cast(fmt):
    rng = np.random.default_rng(0)
    values = (
        rng.uniform(-1, 1, 2000).astype(np.float32) * fmt.tiny * 2.0 ** rng.integers(-12, 25, 2000)
    )
    assert (fmt.nearest(values) == values.astype(fmt.dtype).astype(float)).all()
