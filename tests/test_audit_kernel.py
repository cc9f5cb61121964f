"""The three traced tests against `band` and `judge`, and Numba against NumPy."""

import sys
import types

import numpy as np
import pytest

import rmsproof
from catalogued import each_deviation, formula_and_settings
from recorded import SETTINGS, recorded, train
from rmsproof.auditing import explaining, judging, kernels, sweep
from rmsproof.auditing.recordings import Recording
from rmsproof.auditing.tally import BREAKDOWNS, EDGES, Kind
from rmsproof_spec.band.bounds import JUDGED_WITHIN, Run, band, judge
from rmsproof_spec.band.rounding import Model
from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import FORMATS
from rmsproof_spec.rules import ADAGRAD, RMSPROP, Rule, Settings, Slot
from rmsproof_spec.tracing.loop import Loop
from rmsproof_spec.tracing.tracer import Graph, Varies

ROUNDS = 8
EVERYTHING = {"rho": 0.75, "eps": 1e-3, "momentum": 0.9, "centered": True, "weight_decay": 0.01}


def rough_run(fmt, settings, spread, columns=2003):
    """Values of all sizes, zeros and dyadics, with steps that are then knocked about their bands."""
    rng = np.random.default_rng(0)
    scale, size, knock = rng.random((3, columns))
    scale = 2.0 ** np.round(spread * (2 * scale - 1))
    grads = scale * rng.choice([0, 1, -0.5, 0.3, -1.7], (ROUNDS, columns)) * (scale != 2)
    grads *= np.where(rng.random(columns) < 0.8, rng.uniform(0.5, 2, grads.shape), 1)
    start = rng.standard_normal(columns) * 2.0 ** (-12 + (fmt.precision + 12) * size) * (size > 0.2)
    lr = rng.choice([0.01, 2.0**-6, 0.3], ROUNDS)
    with np.errstate(all="ignore"):
        grads = grads.astype(fmt.dtype)
        x = train(start.astype(fmt.dtype), grads, lr, **settings).astype(np.float64)
        knocks = rng.integers(-1, 2, x.shape) * np.where(knock < 0.5, 0, 2 ** (14 * (knock - 0.5)))
        x = (x * (1 + knocks * fmt.u)).astype(fmt.dtype)
    return x, grads, lr


def tally_of(formula, fmt, settings, x, grads, lr):
    run = Recording("x", x, grads, lr, Settings(**settings), fmt)
    return sweep.tallied([run], [[range(len(grads))]], formula)[0]


def assert_verdicts_are_the_bands(formula, fmt, settings, x, grads, lr):
    tally, rule = tally_of(formula, fmt, settings, x, grads, lr), formula.rule
    x, grads = x.astype(np.float64), grads.astype(np.float64)
    run, parameters = Run(settings, lr, x, grads), Model.native(fmt).under(rule).parameters
    bounds = [band(rule, model(fmt), run) for model in (Model.native, Model.wide)]
    native, wide = (judge(b, x, parameters) for b in bounds)
    usable = np.logical_and.accumulate(np.isfinite(x[:-1]) & np.isfinite(grads))
    wrong = usable & native.wrong
    broken = usable & ~wrong & ~np.isfinite(x[1:])
    assert (tally.updates, tally.violations) == (grads.size, wrong.sum())
    assert sum(tally.kinds[kind] for kind in BREAKDOWNS) == broken.sum()
    assert tally.kinds[Kind.IMPRECISE] == (usable & wide.wrong & ~wrong & ~broken).sum()
    if wrong.any():
        assert tally.first[Kind.VIOLATION][:2] == tuple(np.argwhere(wrong)[0])
    # All that the band vouches for is judged, and beyond that only steps near the exact one.
    with np.errstate(all="ignore"):
        exact = bounds[0].step
        near = abs(x[:-1] - x[1:] - exact) + native.slack <= 2 * JUDGED_WITHIN * abs(exact)
    assert (
        (usable & native.judged).sum()
        <= tally.judged
        <= (native.judged | near | (exact == 0)).sum()
    )
    return tally


@pytest.fixture(params=[False, True], ids=["numpy", "numba"])
def compiled(request, monkeypatch):
    monkeypatch.setattr(judging, "LARGE", 0 if request.param else np.inf)


@pytest.mark.parametrize("dtype", FORMATS)
@pytest.mark.parametrize(
    ("rule", "settings"),
    [
        (RMSPROP, {"rho": 0.9, "eps": 1e-8}),
        (RMSPROP, EVERYTHING),
        (ADAGRAD, {"eps": 1e-3, "start": 0.1, "maximize": True, "lr_decay": 0.1}),
    ],
)
def test_the_verdicts_are_the_bands(rule, settings, dtype, monkeypatch):
    fmt = FORMATS[dtype]
    run = rough_run(fmt, settings, 0.7 * np.log2(fmt.huge))
    monkeypatch.setattr(judging, "LARGE", np.inf)
    tally = assert_verdicts_are_the_bands(Formula(rule), fmt, settings, *run)
    assert tally.violations > 100 and tally.judged > 1000


@each_deviation
def test_so_they_are_under_every_deviation(name):
    (formula, settings), fmt = formula_and_settings(name), FORMATS["float32"]
    assert_verdicts_are_the_bands(formula, fmt, settings, *rough_run(fmt, settings, 10, 99))


def test_a_rule_that_is_declared_elsewhere(compiled):
    def normalised(a, at, g):
        """A running total of |g| + g², whose number of rounds enters the step."""
        total = at.keep("total", a.sum(at.before["total"], a.absolute(g), a.square(g)))
        return a.quotient(at.lr, g, a.add(a.rounded(a.number(at.t) * total), at.s["eps"]))

    settings = {name: ADAGRAD.settings[name] for name in ("lr", "eps")}
    rule = Rule("normalised", "", settings, {"total": Slot("S", "", nonnegative=True)}, normalised)
    grads = np.random.default_rng(0).standard_normal((5, 30), np.float32)
    counts = np.arange(1, 6, dtype=np.float32)[:, None]
    steps = 0.5 * grads / (counts * np.cumsum(abs(grads) + grads**2, axis=0) + 0.25)
    x = np.subtract.accumulate(np.vstack([np.zeros_like(grads[0]), steps]))
    inputs = Formula(rule), FORMATS["float32"], {"eps": 0.25}, x, grads, np.full(5, 0.5)
    assert assert_verdicts_are_the_bands(*inputs).violations == 0
    x[-1, 7] += 1e-4
    assert assert_verdicts_are_the_bands(*inputs).violations == 1


@pytest.mark.parametrize("dtype", FORMATS)
@pytest.mark.parametrize("settings", [{"rho": 0.9, "eps": 1e-8}, EVERYTHING])
def test_numba_and_numpy_give_the_same_report_in_any_tiles(dtype, settings, monkeypatch):
    fmt, reports = FORMATS[dtype], []
    x, grads, lr = rough_run(fmt, settings, 0.7 * np.log2(fmt.huge))
    monkeypatch.setattr(explaining, "TENSORS", 0)
    monkeypatch.setattr(judging, "LARGE", np.inf)
    reports.append(rmsproof.audit(x, grads, lr=lr, dialect="torch", **settings))
    monkeypatch.setattr(judging, "LARGE", 0)
    monkeypatch.setattr(sweep, "TILE", dict.fromkeys(judging.Test, 999))
    monkeypatch.setattr(sweep, "TALL", 3)
    monkeypatch.setattr(sweep, "PAGE", 5)
    if dtype != "float64":  # whose bands need `long double`
        monkeypatch.setattr(Loop, "run", None)
    reports.append(rmsproof.audit(x, grads, lr=lr, dialect="torch", **settings))
    assert reports[0].violations and reports[0].hazards
    np.testing.assert_equal(*(report.as_json() for report in reports))


def through_both(operation, *streams):
    graph = Graph()
    terms = [graph.input(str(k), Varies.BY_COORDINATE) for k in range(len(streams))]
    loop, state = Loop(graph, [operation(*terms)]), np.empty((0, len(streams[0])))
    named = {str(k): stream[None] for k, stream in enumerate(streams)}
    return [kernels.run(loop, loop.table({}, 1), named, state, way) for way in (False, True)]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_kernel_reads_every_number_of_sixteen_bits(dtype):
    values = np.arange(1 << 16, dtype=np.uint16).view(FORMATS[dtype].dtype)
    np.testing.assert_array_equal(*through_both(lambda v: v, values))


@pytest.mark.parametrize("operation", [np.minimum, np.maximum])
def test_a_kernel_keeps_nan(operation):
    pairs = np.array(np.meshgrid(*[[-np.inf, -1.5, 0, 2, np.inf, np.nan]] * 2)).reshape(2, -1)
    np.testing.assert_array_equal(*through_both(operation, *pairs))


def test_a_kernel_bins_an_error_at_an_edge():
    errors = np.array([*EDGES, *np.nextafter(EDGES, np.inf), 0.3, 3, 1e9, np.inf])
    np.testing.assert_array_equal(*through_both(judging.edges_exceeded, errors))


@pytest.mark.parametrize("version", [None, "0.50.1"])
def test_without_a_recent_numba_a_large_run_takes_numpy_and_says_so(version, monkeypatch):
    run = recorded(rounds=3, shape=(700_000,))
    run[0][2:, 654_321] += 1e-3
    monkeypatch.setitem(
        sys.modules, "numba", version and types.SimpleNamespace(__version__=version)
    )
    monkeypatch.setattr(kernels, "compiler", kernels.compiler.__wrapped__)
    report = rmsproof.audit(*run, **SETTINGS)
    assert (report.violations, report.first.index) == (1, (654_321,))
    assert "this ran on NumPy" in report.notes[0]
