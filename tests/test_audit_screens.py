"""The compiled screens against the full model on NumPy, update by update, at the bands' very ends."""

import numpy as np
import pytest

from rmsproof.auditing.codes import BINS, CODES, Bin, Kind
from rmsproof.auditing.kernel import Kernel, Tile, _bound
from rmsproof.auditing.machine.compiler import compiled
from rmsproof.auditing.plan import Plan
from rmsproof.auditing.tally import Tally
from rmsproof_spec.deviations import Change, Formula
from rmsproof_spec.formats import FORMATS
from rmsproof_spec.rules import Settings
from rmsproof_spec.tracing.tracer import evaluate, needed

COLUMNS = 20_000
RULES = {
    "plain": ("rmsprop", [], {}),
    "adagrad": ("adagrad", [], {"lr_decay": 0.1, "maximize": True}),
    "inside": ("rmsprop", ["eps-inside-root", "lr-inside-momentum"], {"momentum": 0.9}),
    "absent": ("adagrad", ["eps-absent", "decoupled-decay"], {"weight_decay": 0.1, "start": 0.1}),
    "all": ("rmsprop", [], {"momentum": 0.5, "centered": True, "weight_decay": 0.01}),
}
SETTINGS = [  # η, ρ and ε; the first are usual
    (0.01, 0.9, 1e-8),
    (2.0**-7, 0.5, 2.0**-20),
    (1e-5, 0.999, 1e-10),
    (700.0, 0.0, 3.0),
    (1e-11, 0.99, 1e-30),
]


class Trial:
    """A kernel whose full model only reports what reaches it, and that model itself on NumPy."""

    def __init__(self, rule, dtype, exposed):
        algorithm, changes, self.options = RULES[rule]
        self.format, formula = FORMATS[dtype], Formula(algorithm).changed(*map(Change, changes))
        plan = Plan(formula, self.format, tuple(self.settings(0.5, 1).given()), exposed)
        self.kernel = Kernel(plan, self.format.dtype)
        self.program = p = self.kernel.program
        self.code = p.details.code
        p.details = p.details._replace(code=p.graph.term(Kind.UNUSABLE * BINS))
        self.kernel.compiled = compiled(p, self.format.dtype)

    def settings(self, rho, eps):
        rho = rho if "lr_decay" not in self.options and "start" not in self.options else None
        return Settings(rho=rho, eps=eps, **self.options)

    def modelled(self, terms, fixed, schedule, streams, state):
        p = self.program
        inputs = [*p.fixed, *p.scheduled, *p.streams, *(carried.term for carried in p.carried)]
        given = [*fixed.ravel(), *schedule[0], *(v.astype(p.plan.dtype) for v in streams), *state]
        values = evaluate(needed(terms), _bound(inputs, given))
        return [values[term.index] for term in terms]

    def near_an_end(self, rng, lo, hi):
        """Mostly well inside, so that one value at a time is in doubt."""
        share = np.where(rng.random(COLUMNS) < 0.7, 0, rng.uniform(-1.3, 1.3, COLUMNS))
        return ((lo + hi) / 2 + share * (hi - lo) / 2).astype(np.float64).astype(self.format.dtype)

    def one_round(self, rng, fixed, schedule, streams, state):
        """Fill in what is observed, compare, advance `state`, and return the share cleared."""
        p, arguments = self.program, (fixed, schedule, streams, state)
        bands = [(p.native.step_lo, p.native.step_hi), (p.wide.step_lo, p.wide.step_hi)]
        bands += [(getattr(p.state, field).lo, getattr(p.state, field).hi) for field in p.own]
        native, wide, *own = (self.modelled(band, *arguments) for band in bands)
        lo, hi = np.where(rng.random(COLUMNS) < 0.5, native, wide)
        x = streams[0].astype(p.plan.dtype)
        slack = 2 * self.format.ulp(streams[0].astype(np.float64)) * rng.integers(0, 2, COLUMNS)
        streams[1] = self.near_an_end(rng, x - hi - slack, x - lo + slack)
        streams[4::2] = [self.near_an_end(rng, *band) for band in own]
        codes, *following = self.modelled([self.code, *p.following], *arguments)

        tally, left = Tally(), np.zeros(COLUMNS, bool)
        tally.note = lambda places, *rest: left.put(places[1], True)
        Tile(self.kernel, [v[None] for v in streams], state, tally).run(fixed, schedule, (0, 0))
        expected = np.bincount(codes[~left].astype(int), minlength=CODES)
        assert expected[BINS:].sum() == 0, np.flatnonzero((codes >= BINS) & ~left)
        for bins in (Bin.VOID, Bin.ZERO, slice(Bin.ERROR, BINS)):
            assert tally.counts[bins].sum() == expected[bins].sum()
        # An error may be right on a bin's edge; of float64's u, long double tells only thousandths.
        ties = COLUMNS // (50 if self.format.name == "float64" else 500)
        assert abs(tally.counts - expected)[:BINS].sum() <= ties
        for got, wanted in zip(state, following, strict=True):
            np.testing.assert_allclose(got[~left], wanted[~left], rtol=1e-9)
        return 1 - left.mean()


def numbers(rng, fmt, scale, zeros=0.1):
    dyadic = rng.choice([-1, 0.5, 1.5], COLUMNS)
    values = np.where(rng.random(COLUMNS) < 0.2, dyadic, rng.standard_normal(COLUMNS))
    return (values * scale * (rng.random(COLUMNS) > zeros)).astype(fmt.dtype)


def scales(rng, fmt, usual):
    """Half are within `usual` binades of 1. The others are anywhere, subnormals included."""
    anywhere = rng.integers(np.log2(fmt.subnormal), np.log2(fmt.huge), COLUMNS)
    anywhere = np.where(rng.random(COLUMNS) < 0.5, anywhere, rng.integers(-80, 50, COLUMNS))
    return 2.0 ** np.where(
        rng.random(COLUMNS) < 0.5, rng.integers(-usual, usual, COLUMNS), anywhere
    )


def shares_cleared(trial, seed):
    rng, fmt, kernel = np.random.default_rng(seed), trial.format, trial.kernel
    for lr, rho, eps in SETTINGS:
        fixed, scale = kernel.fixed(trial.settings(rho, eps)), scales(rng, fmt, 8)
        state = kernel.initial(fixed).repeat(COLUMNS, axis=1)
        for t in range(1 if trial.program.own else 3):
            x = numbers(rng, fmt, lr * scales(rng, fmt, fmt.precision + 3))
            g = numbers(rng, fmt, np.where(rng.random(COLUMNS) < 0.8, scale, scales(rng, fmt, 8)))
            own = {
                "accumulator": abs(numbers(rng, fmt, scale**2)),
                "mean": numbers(rng, fmt, scale / 2),
                "buffer": numbers(rng, fmt, scales(rng, fmt, 2)),
            }
            streams = [x, x, g, *(own[field] for field in trial.program.own for _ in range(2))]
            yield trial.one_round(rng, fixed, kernel.schedule(np.array([lr]), t), streams, state)


@pytest.mark.parametrize("exposed", [True, False])
@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16"])
@pytest.mark.parametrize("rule", RULES)
def test_what_a_screen_clears_the_model_passes_in_the_same_bin(rule, dtype, exposed):
    with np.errstate(all="ignore"):
        usual, *_ = shares_cleared(Trial(rule, dtype, exposed), seed=0)
    assert usual > 0.1


@pytest.mark.parametrize(
    ("dtype", "rho", "x", "g", "accumulator", "kind"),
    [
        # Two ulps, which are subnormal, and a step the other way that is smaller still.
        (
            "float32",
            0.5,
            (-1.04440474e-36, -1.04440492e-36),
            -1.7e-44,
            (4096, 2048),
            Kind.IMPRECISE,
        ),
        # 1 − ρ may be zero, so the band reaches zero; but no further.
        ("bfloat16", 0.999, (-6.37e-07, -6.37e-07), -6.34e-18, (0, -1.7e-39), Kind.ACCUMULATOR),
    ],
)
def test_no_screen_clears_these(dtype, rho, x, g, accumulator, kind):
    fmt, tally = FORMATS[dtype], Tally()
    kernel = Kernel(Plan(Formula("rmsprop"), fmt, ("eps", "rho"), True), fmt.dtype)
    streams = [np.full((1, 8), v, fmt.dtype) for v in (*x, g, *accumulator)]
    settings = kernel.fixed(Settings(rho=rho, eps=1e-10)), kernel.schedule(np.array([1e-5]), 0)
    Tile(kernel, streams, np.empty((0, 8)), tally).run(*settings, (0, 0))
    assert tally.table[kind].sum() == 8
