"""A long run's band, scanned, against the same band taken round by round."""

import numpy as np
import pytest
from msgspec.structs import astuple

from rmsproof_spec.band import bounds as bands
from rmsproof_spec.band.bounds import LONG, Run, band
from rmsproof_spec.band.rounding import Model
from rmsproof_spec.deviations import CATALOGUE, Change, Formula
from rmsproof_spec.formats import FORMATS
from rmsproof_spec.rules import Settings

ROUNDS = LONG + 8


def assert_same_band(formula, model, settings, monkeypatch, lr=None):
    rng, fmt = np.random.default_rng(0), model.parameters
    scales = np.array([1, 1, 0.01, 30, 0, np.sqrt(fmt.tiny), np.sqrt(fmt.huge) / 2])
    grads = fmt.nearest(scales * rng.choice([0, 1, -2, 0.3, -1.7], (ROUNDS, len(scales))))
    grads[:, 0] = -1 - rng.random(ROUNDS).round(1)  # so that no round has gradients of one sign
    x = fmt.nearest(rng.standard_normal((ROUNDS + 1, len(scales))))
    run = Run(settings, rng.choice([0.01, 0.25], ROUNDS) if lr is None else lr, x, grads)
    monkeypatch.setattr("rmsproof_spec.tracing.scan.STRETCH", 100)
    with monkeypatch.context() as patch:
        patch.setattr(bands, "Undecided", ())  # it must not fall back on single rounds
        scanned = band(formula.rule, model, run)
    monkeypatch.setattr(bands, "LONG", np.inf)
    expected = band(formula.rule, model, run)
    assert np.isfinite(expected.step_hi[-1]).any()
    for got, wanted in zip(astuple(scanned), astuple(expected), strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("name", CATALOGUE)
def test_every_deviation(name, monkeypatch):
    deviation = CATALOGUE[name]
    constant = deviation.constant and (11 if deviation.loosens else deviation.constant.example)
    algorithm, option = deviation.algorithms[-1 if "lr-decay" in name else 0], deviation.option
    algorithm = "adagrad" if option == "lr_decay" else algorithm
    chosen = {"eps": 1e-3} | ({"rho": 0.9} if algorithm == "rmsprop" else {})
    chosen |= {option: option in ("centered", "maximize") or 0.25} if option else {}
    formula = Formula(algorithm).changed(Change(name, constant))
    assert_same_band(formula, Model.native(FORMATS["float32"]), Settings(**chosen), monkeypatch)


@pytest.mark.parametrize("model", [Model.native, Model.wide])
@pytest.mark.parametrize("dtype", FORMATS)
def test_every_format_with_extensions(dtype, model, monkeypatch):
    settings = Settings(rho=0.5, eps=1e-3, momentum=0.5, weight_decay=0.1, start=0.1, maximize=True)
    assert_same_band(Formula("rmsprop"), model(FORMATS[dtype]), settings, monkeypatch)


def test_settings_by_coordinate_and_a_rate_that_leaves_the_range(monkeypatch):
    lr = np.full((ROUNDS, 7), 0.1)
    lr[20, 1] = 1e40
    settings = Settings(rho=np.linspace(0, 0.99, 7), eps=np.logspace(-8, 0, 7), centered=True)
    assert_same_band(
        Formula("rmsprop"), Model.native(FORMATS["float32"]), settings, monkeypatch, lr
    )
