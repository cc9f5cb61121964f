"""Deviations in the accumulator: its recurrence, its start, and what is read from it."""

from collections.abc import Callable

from ..arithmetic import Number
from ..rules import Slot
from ..rules.adaptive import ACCUMULATOR, RHO
from .deviation import (
    AnyArithmetic,
    AnyRound,
    AnyStage,
    Constant,
    Deviation,
    K,
    around,
    reads,
    replacing,
    starting_from,
)
from .generated import fixed, misread, not_kept, scaled, wrong_start


def _weighted(
    name: str,
    says: str,
    weights: Callable[[AnyArithmetic, Number], tuple[Number, Number]],
    constant: Constant | None = None,
) -> Deviation:
    """A recurrence with other weights on the past and on g², from ρ or, in a sum, from the constant."""

    def accumulate(k: K, old: AnyStage, a: AnyArithmetic, at: AnyRound, g: Number) -> Number:
        past, new = weights(a, at.s["rho"] if k is None else a.setting(k))
        return a.sum(past * at.before["accumulator"], new * a.square(g))

    fix = "weigh the old accumulator and g² as in the expected formula"
    edits = around("total" if constant else "average", accumulate)
    return Deviation(name, "recurrence", says, fix, edits, constant)


def _starts_at_first_square(
    k: K, old: AnyStage, a: AnyArithmetic, at: AnyRound, g: Number
) -> Number:
    return old(a, starting_from(at, "accumulator", a.square(g)) if at.t == 1 else at, g)


def _frozen_at_zero(k: K, old: AnyStage, a: AnyArithmetic, at: AnyRound, g: Number) -> Number:
    moved = a.absolute(a.sign(g))
    return moved * old(a, at, g) + a.absolute(1 - moved) * at.before["accumulator"]


def _total_weight(a: AnyArithmetic, at: AnyRound) -> Number:
    """1 − ρᵗ"""
    return a.sum(a.number(1), -a.power(at.s["rho"], at.t))


RECURRENCES = (
    _weighted("rho-complement", "ρ and 1−ρ are swapped", lambda a, rho: (1 - rho, rho)),
    _weighted("gain-missing", "g² is not weighted by 1−ρ", lambda a, rho: (rho, a.number(1))),
    _weighted("gain-is-rho", "g² is weighted by ρ, not 1−ρ", lambda a, rho: (rho, rho)),
    _weighted("decay-missing", "r is never multiplied by ρ", lambda a, rho: (a.number(1), 1 - rho)),
    _weighted("decay-is-gain", "r is multiplied by 1−ρ, not ρ", lambda a, rho: (1 - rho, 1 - rho)),
    _weighted(
        "accumulator-decays",
        "the sum is multiplied by {k} in every round",
        lambda a, k: (k, a.number(1)),
        Constant("fraction", 0.999),
    ),
    _weighted(
        "rmsprop-for-adagrad",
        "this is RMSProp, with ρ = {k}",
        lambda a, k: (k, 1 - k),
        Constant("fraction", 0.9),
    ),
    Deviation(
        "adagrad-for-rmsprop",
        "recurrence",
        "this is AdaGrad: ρ is not used",
        "write r = rho*r + (1 - rho)*g*g",
        replacing("average", lambda a, at, g: a.sum(at.before["accumulator"], a.square(g))),
    ),
)

DEVIATIONS = (
    fixed("rho", RHO),
    scaled("rho", RHO),
    misread(
        "rho",
        RHO,
        "clamped",
        "a ρ above {k} is lowered to that",
        lambda a, rho, k: a.absolute(a.minimum(rho, a.setting(k))),
        Constant("fraction", 0.99),
    ),
    misread(
        "rho", RHO, "squared", "ρ² is used in place of ρ", lambda a, rho, k: a.rounded(rho * rho)
    ),
    Deviation(
        "no-decay-at-zero-gradient",
        "skipping",
        "the accumulator does not decay where the gradient is zero",
        "multiply r by ρ in every round, also where g = 0",
        around("average", _frozen_at_zero),
    ),
    wrong_start("accumulator", ACCUMULATOR),
    Deviation(
        "initial-accumulator-eps",
        "accumulator start",
        "the accumulator starts at ε",
        "start the accumulator as in the expected formula",
        reads("start", lambda a, s, k: s.get("start", s["eps"])),
        needs=("eps", "start"),
    ),
    Deviation(
        "initial-accumulator-first-gradient",
        "accumulator start",
        "the accumulator starts at the square of the first gradient",
        "start the accumulator as in the expected formula",
        around("accumulate", _starts_at_first_square),
    ),
    not_kept("accumulator", ACCUMULATOR, "state-not-kept"),
    Deviation(
        "state-not-read",
        "accumulator memory",
        "the accumulator that is passed in is not read",
        "update the accumulator that is passed in",
        around(
            "accumulate",
            lambda k, old, a, at, g: old(a, starting_from(at, "accumulator", a.number(0)), g),
        ),
        variant_of="state-not-kept",
    ),
    Deviation(
        "magnitude-accumulated",
        "accumulated",
        "|g| is accumulated in place of g²",
        "accumulate g*g",
        around("accumulate", lambda k, old, a, at, g: old(a, at, a.sqrt(a.absolute(g)))),
    ),
    Deviation(
        "lr-inside-accumulator",
        "accumulated",
        "(η·g)² is accumulated in place of g²",
        "multiply by η only in the step",
        around("accumulate", lambda k, old, a, at, g: old(a, at, a.rounded(at.lr * g))),
    ),
    Deviation(
        "accumulator-clipped",
        "ceiling",
        "the accumulator is capped at {k}",
        "remove the cap",
        around(
            "accumulate",
            lambda k, old, a, at, g: a.maximum(a.minimum(old(a, at, g), a.setting(k)), a.number(0)),
        ),
        Constant("positive", 1e4, low=1e-3, high=1e38),
    ),
    Deviation(
        "stale-accumulator",
        "reading",
        "the step uses the accumulator of the round before",
        "update the accumulator before computing the step",
        replacing("estimate", lambda a, at, r: at.before["accumulator"]),
    ),
    Deviation(
        "running-maximum",
        "reading",
        "the step uses the largest accumulator so far, as in AMSGrad",
        "use the current accumulator",
        around(
            "estimate",
            lambda k, old, a, at, r: at.keep(
                "maximum", a.maximum(old(a, at, r), at.before["maximum"])
            ),
        ),
        needs=("average",),
        state={"maximum": Slot("M", "maximum", nonnegative=True)},
    ),
    Deviation(
        "bias-correction",
        "correction",
        "the accumulator is divided by 1−ρᵗ, as in Adam",
        "remove the bias correction",
        around(
            "denominator",
            lambda k, old, a, at, r: old(a, at, a.quotient(a.number(1), r, _total_weight(a, at))),
        ),
        needs=("rho",),
    ),
    Deviation(
        "bias-correction-of-step",
        "correction",
        "the step is multiplied by √(1−ρᵗ), as in Adam",
        "remove the bias correction",
        around(
            "rate",
            lambda k, old, a, at, lr: a.rounded(old(a, at, lr) * a.sqrt(_total_weight(a, at))),
        ),
        needs=("rho",),
        variant_of="bias-correction",
    ),
    Deviation(
        "accumulator-averaged",
        "correction",
        "the sum of squares is divided by t",
        "use the sum, not the mean",
        around(
            "denominator",
            lambda k, old, a, at, r: old(a, at, a.quotient(a.number(1), r, a.number(at.t))),
        ),
        needs=("total",),
    ),
    Deviation(
        "hidden-centering",
        "centring",
        "the squared mean gradient is subtracted, though centring was not asked for",
        "turn centring off",
        reads("centered", lambda a, s, k: a.number(1)),
        needs=("centered",),
    ),
)
