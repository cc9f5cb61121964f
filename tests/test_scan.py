"""A long run's band, scanned, against the same band taken round by round."""

import numpy as np
import pytest
from msgspec.structs import astuple

from catalogued import each_deviation, formula_and_settings
from rmsproof_spec.band.bounds import Run, band
from rmsproof_spec.band.rounding import Model
from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import FORMATS
from rmsproof_spec.rules import RMSPROP, Settings
from rmsproof_spec.tracing import scan

ROUNDS = scan.LONG + 8


def assert_same_band(formula, model, settings, monkeypatch, lr=None):
    rng, fmt = np.random.default_rng(0), model.parameters
    scales = np.array([1, 1, 0.01, 30, 0, np.sqrt(fmt.tiny), np.sqrt(fmt.huge) / 2])
    grads = fmt.nearest(scales * rng.choice([0, 1, -2, 0.3, -1.7], (ROUNDS, len(scales))))
    grads[:, 0] = -1 - rng.random(ROUNDS).round(1)  # so that no round has gradients of one sign
    x = fmt.nearest(rng.standard_normal((ROUNDS + 1, len(scales))))
    run = Run(settings, rng.choice([0.01, 0.25], ROUNDS) if lr is None else lr, x, grads)
    monkeypatch.setattr("rmsproof_spec.tracing.loop.STRETCH", 100)
    monkeypatch.setattr(scan, "Undecided", ())  # it must not fall back on single rounds
    scanned, expected = (way(formula.rule, model, run) for way in (scan.band, band))
    assert np.isfinite(expected.step_hi[-1]).any()
    np.testing.assert_equal(astuple(scanned), astuple(expected))


@each_deviation
def test_every_deviation(name, monkeypatch):
    formula, settings = formula_and_settings(name)
    assert_same_band(formula, Model.native(FORMATS["float32"]), settings, monkeypatch)


@pytest.mark.parametrize("model", [Model.native, Model.wide])
@pytest.mark.parametrize("dtype", FORMATS)
def test_every_format_with_extensions(dtype, model, monkeypatch):
    settings = Settings(rho=0.5, eps=1e-3, momentum=0.5, weight_decay=0.1, start=0.1, maximize=True)
    assert_same_band(Formula(RMSPROP), model(FORMATS[dtype]), settings, monkeypatch)


def test_settings_by_coordinate_and_a_rate_that_leaves_the_range(monkeypatch):
    lr = np.full((ROUNDS, 7), 0.1)
    lr[20, 1] = 1e40
    settings = Settings(rho=np.linspace(0, 0.99, 7), eps=np.logspace(-8, 0, 7), centered=True)
    assert_same_band(Formula(RMSPROP), Model.native(FORMATS["float32"]), settings, monkeypatch, lr)
