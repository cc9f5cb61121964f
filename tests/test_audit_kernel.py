"""The generated kernel, with its screen, against `band.band` and `band.judge`."""

import numpy as np
import pytest

import rmsproof
from recorded import train
from rmsproof.auditing import kernel
from rmsproof.auditing.codes import BINS, EDGES, Bin, Kind
from rmsproof.auditing.kernel import Kernel, Tile
from rmsproof.auditing.plan import Plan
from rmsproof.auditing.sweep import Recording, tallied
from rmsproof.auditing.tally import Tally
from rmsproof_spec.band.bounds import Run, band, judge
from rmsproof_spec.band.rounding import Model
from rmsproof_spec.deviations import CATALOGUE, Change, Formula
from rmsproof_spec.formats import FORMATS
from rmsproof_spec.rules import Settings

ROUNDS, COLUMNS = 8, 2003


def rough_run(fmt, settings, spread, seed=0, columns=COLUMNS):
    """Values of all sizes, zeros and dyadics, with steps that are then knocked about their bands."""
    rng = np.random.default_rng(seed)
    # Neighbours share a scale and a fate, so that the screen gets to clear whole vectors.
    scale, size, knock = (np.repeat(v, 8)[:columns] for v in rng.random((3, columns)))
    scale = 2.0 ** np.round(spread * (2 * scale - 1))
    grads = scale * rng.choice([0, 1, -0.5, 0.3, -1.7], (ROUNDS, columns)) * (scale != 2)
    grads *= np.where(rng.random(columns) < 0.8, rng.uniform(0.5, 2, grads.shape), 1)
    start = rng.standard_normal(columns) * 2.0 ** (-12 + (fmt.precision + 12) * size) * (size > 0.2)
    lr = rng.choice([0.01, 2.0**-6, 0.3], ROUNDS)
    with np.errstate(all="ignore"):
        grads = grads.astype(fmt.dtype)
        x = train(start.astype(fmt.dtype), grads, lr, **settings.given()).astype(np.float64)
        knocks = rng.integers(-1, 2, x.shape) * np.where(knock < 0.5, 0, 2 ** (14 * (knock - 0.5)))
        x = (x * (1 + knocks * fmt.u)).astype(fmt.dtype)
    return x, grads, lr


def expected_table(formula, fmt, settings, x, grads, lr):
    x, grads = x.astype(np.float64), grads.astype(np.float64)
    run, rule = Run(settings, lr, x, grads), formula.rule
    models = [model(fmt).under(rule) for model in (Model.native, Model.wide)]
    bounds = [band(rule, model, run) for model in models]
    native, wide = (judge(b, x, models[0].parameters) for b in bounds)
    usable = np.isfinite(x[:-1]) & np.isfinite(grads)
    kinds = np.select(
        [~usable, native.wrong, ~np.isfinite(x[1:]), wide.wrong],
        [Kind.UNUSABLE, Kind.X, Kind.BLOWN, Kind.IMPRECISE],
    )
    bins = np.where(bounds[0].step == 0, Bin.ZERO, Bin.ERROR + np.searchsorted(EDGES, native.error))
    codes = np.where(native.judged, bins, 0) + BINS * kinds
    on_an_edge = (native.error > 0) & (abs(native.error[..., None] - EDGES) < 1e-5).any(axis=-1)
    table = np.bincount(codes.ravel(), minlength=BINS * len(Kind)).reshape(-1, BINS)
    return table, on_an_edge.sum()


def kernel_table(formula, fmt, settings, x, grads, lr):
    """With all columns through all rounds, and the reasons for not judging taken together."""
    stream = np.float64 if fmt.name == "float64" else np.float32
    k, tally = Kernel(Plan(formula, fmt, tuple(settings.given())), stream), Tally()
    fixed, x = k.fixed(settings), x.astype(stream)
    state = k.initial(fixed).repeat(x.shape[1], axis=1)
    tile = Tile(k, (x[:-1], x[1:], grads.astype(stream)), state, tally)
    tile.run(fixed, k.schedule(lr, 0), (0, 0))
    table = tally.table.copy()
    table[:, 0], table[:, 1 : Bin.ZERO] = table[:, : Bin.ZERO].sum(axis=1), 0
    return table


def assert_same_verdicts(formula, fmt, settings, spread, columns=COLUMNS):
    inputs = (formula, fmt, settings, *rough_run(fmt, settings, spread, columns=columns))
    got, (expected, ties) = kernel_table(*inputs), expected_table(*inputs)
    if fmt.name == "float64":
        # `band` rounds its ends outward to float64, by up to 2u; the kernel keeps them as they are.
        gained = got[Kind.X].sum() - expected[Kind.X].sum()
        assert 0 <= gained <= 0.1 * expected[Kind.X].sum()
        assert got[Kind.BLOWN].sum() == expected[Kind.BLOWN].sum()
        assert abs(got[:, 0].sum() - expected[:, 0].sum()) <= 2
        return got
    assert got.sum(axis=1).tolist() == expected.sum(axis=1).tolist()
    assert got[:, : Bin.ERROR].tolist() == expected[:, : Bin.ERROR].tolist()
    assert abs(got - expected).sum() <= 2 * ties
    return got


@pytest.mark.parametrize("dtype", FORMATS)
@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("rmsprop", Settings(rho=0.9, eps=1e-8)),
        ("adagrad", Settings(eps=1e-3, start=0.1, maximize=True)),
        ("rmsprop", Settings(rho=0.75, eps=1e-3, momentum=0.9, centered=True, weight_decay=0.01)),
        ("adagrad", Settings(eps=1e-3, lr_decay=0.1)),
    ],
)
def test_the_verdicts_are_the_bands(algorithm, settings, dtype):
    fmt = FORMATS[dtype]
    table = assert_same_verdicts(Formula(algorithm), fmt, settings, 0.7 * np.log2(fmt.huge))
    assert table[Kind.X].sum() > 100 and table[Kind.FINE, Bin.ZERO :].sum() > 100


@pytest.mark.parametrize("rho", [0.0, 0.999, 1 - 2.0**-23])
@pytest.mark.parametrize("eps", [1e-30, 1e-8, 5.0])
def test_the_screen_agrees_on_ordinary_values_too(rho, eps):
    formula = Formula("rmsprop").changed(*[Change("eps-inside-root")] * (eps > 1))
    assert_same_verdicts(formula, FORMATS["float32"], Settings(rho=rho, eps=eps), 40, 6001)


@pytest.mark.parametrize("name", [n for n, d in CATALOGUE.items() if d.part != "schedule"])
def test_every_deviation_can_be_traced(name, monkeypatch):
    deviation = CATALOGUE[name]
    # One of each kind of operation is compiled, and the others are interpreted, which starts sooner.
    if name not in {
        "bias-correction",
        "state-not-kept",
        "no-decay-at-zero-gradient",
        "narrow-state",
    }:
        monkeypatch.setattr(kernel, "find_spec", lambda name: None)
    constant = deviation.constant and (8 if deviation.loosens else deviation.constant.example)
    algorithm, option = deviation.algorithms[-1 if "lr-decay" in name else 0], deviation.option
    chosen = {"eps": 1e-3} | ({"rho": 0.9} if algorithm == "rmsprop" else {})
    chosen |= {option: option in ("centered", "maximize") or 0.25} if option else {}
    formula = Formula(algorithm).changed(Change(name, constant))
    assert_same_verdicts(formula, FORMATS["float32"], Settings(**chosen), 10, 99)


@pytest.mark.parametrize("name", ["schedule-ignored", "schedule-late"])
def test_a_dialect_may_change_the_schedule(name):
    fmt, settings, lr = FORMATS["float32"], Settings(eps=1e-3), np.array([0.1, 0.2])
    grads = np.ones((2, 3), np.float32)
    x = train(np.zeros(3, np.float32), grads, 0.1, 1e-3)
    for changes, violations in (([Change(name)], 0), ([], 3)):
        formula = Formula("adagrad").changed(*changes)
        [tally] = tallied([Recording("x", x, grads, lr, settings, fmt)], formula, 2, lambda n: None)
        assert tally.violations == violations


def test_numpy_alone_gives_the_same_report(monkeypatch):
    x, grads, lr = rough_run(FORMATS["float32"], Settings(rho=0.9, eps=1e-8), 20, columns=5001)
    monkeypatch.setattr(rmsproof.auditing.explaining, "TENSORS", 0)
    compiled = rmsproof.audit(x, grads, lr=lr, rho=0.9, eps=1e-8)
    monkeypatch.setattr(kernel, "find_spec", lambda name: None)
    monkeypatch.setattr("rmsproof.auditing.sweep.kernel_for", Kernel)
    interpreted = rmsproof.audit(x, grads, lr=lr, rho=0.9, eps=1e-8)
    for name in ("violations", "judged", "unjudged", "zero_steps"):
        assert getattr(compiled, name) == getattr(interpreted, name) and compiled.violations
    assert compiled.first.index == interpreted.first.index


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_screen_agrees_on_an_optimizers_own_accumulator(dtype, monkeypatch):
    fmt, settings, rng = FORMATS[dtype], Settings(rho=0.9, eps=1e-8), np.random.default_rng(0)
    scale, knock = (np.repeat(v, 8)[None] for v in rng.integers(-60, 50, (2, 4000)))
    g, before = (rng.standard_normal(scale.shape) * 2.0**scale for _ in range(2))
    g, before = (v.astype(dtype) * (scale % k != 0) for v, k in ((g, 5), (before**2, 3)))
    after = 0.9 * before + (1 - 0.9) * g * g
    x = np.zeros_like(g), -0.01 * g / (np.sqrt(after) + 1e-8)
    after = (after.astype(np.longdouble) * (1 + np.longdouble(knock / 8 * fmt.u))).astype(dtype)
    tables = []
    for find in (kernel.find_spec, lambda name: None):  # NumPy runs the full model alone
        monkeypatch.setattr(kernel, "find_spec", find)
        k, tally = Kernel(Plan(Formula("rmsprop"), fmt, ("eps", "rho"), True), fmt.dtype), Tally()
        tile = Tile(k, (*x, g, before, after), np.empty((0, 0)), tally)
        tile.run(k.fixed(settings), k.schedule(np.array([0.01]), 0), (0, 0))
        tables.append((tally.table.sum(axis=1).tolist(), tally.table[:, : Bin.ERROR].tolist()))
    assert tables[0] == tables[1] and 1000 < tables[0][0][Kind.ACCUMULATOR] < 20_000
