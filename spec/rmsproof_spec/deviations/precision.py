"""Deviations that leave the mathematics alone, and round worse than the model allows."""

from ..arithmetic import Number
from ..band.rounding import SUM_ROUNDINGS
from .deviation import (
    AnyArithmetic,
    AnyRound,
    AnyStage,
    Constant,
    Deviation,
    K,
    around,
    replacing,
)


def _cancelling(k: K, old: AnyStage, a: AnyArithmetic, at: AnyRound, g: Number) -> Number:
    """The error is relative to the old accumulator, however little of it should remain."""
    r = old(a, at, g) + a.noise(at.before["accumulator"], SUM_ROUNDINGS)
    return a.maximum(r, a.number(0))


def _cancelling_square(k: K, old: AnyStage, a: AnyArithmetic, at: AnyRound, g: Number) -> Number:
    """The error is relative to g², however little of it should enter."""
    r = old(a, at, g) + a.noise(a.square(g), SUM_ROUNDINGS)
    return a.maximum(r, a.number(0))


def _narrow(name: str, what: str, *parts: str) -> Deviation:
    says, fix = f"{what} only about the {{k}}", "keep the tensor's precision, or more, throughout"
    return Deviation(
        name, "precision", says, fix, (), Constant("bits", 24), loosens=True, narrows=parts
    )


DEVIATIONS = (
    Deviation(
        "nan-at-zero",
        "denominator",
        "the root is formed as r/√r, or the like, which is NaN at r = 0",
        "use sqrt(r), not r*rsqrt(r)",
        replacing(
            "denominator",
            lambda a, at, r: a.add(a.quotient(a.number(1), r, a.sqrt(r)), at.s["eps"]),
        ),
        loosens=True,
    ),
    Deviation(
        "accumulator-cancels",
        "cancellation",
        "the accumulator is updated as r + (1−ρ)(g² − r), or the like, which cancels for small ρ",
        "write r = rho*r + (1 - rho)*g*g",
        around("accumulate", _cancelling),
        needs=("average",),
        loosens=True,
    ),
    Deviation(
        "accumulator-cancels-near-one",
        "cancellation",
        "the accumulator is updated as g² + ρ(r − g²), or the like, which cancels for ρ near 1",
        "write r = rho*r + (1 - rho)*g*g, and do not let fast-math reassociate it",
        around("accumulate", _cancelling_square),
        needs=("average",),
        variant_of="accumulator-cancels",
        loosens=True,
    ),
    _narrow("narrow-settings", "some settings are held with", "settings"),
    _narrow("narrow-state", "the accumulator, or its root, is held with", "settings", "state"),
    _narrow("narrow-arithmetic", "the step is computed with", "settings", "state", "step"),
    _narrow(
        "narrow-parameters",
        "x and all else are held with",
        "settings",
        "state",
        "step",
        "parameters",
    ),
)
