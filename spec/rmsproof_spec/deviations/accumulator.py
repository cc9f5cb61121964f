"""Deviations in the accumulator: its recurrence, its start, and what is read from it."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from ..arithmetic import Arithmetic, Number
from ..rules import Algorithm, Round, Stage, running_total
from .deviation import (
    ADAGRAD,
    RMSPROP,
    Constant,
    Deviation,
    around,
    reads,
    stages,
    unless_given,
)


def _weighted(
    name: str,
    says: str,
    weights: Callable[[Arithmetic, Number], tuple[Number, Number]],
    algorithms: tuple[Algorithm, ...] = RMSPROP,
    constant: Constant | None = None,
) -> Deviation:
    """A recurrence with other weights on the past and on g², from ρ or else from the constant."""

    def accumulate(old: Stage, k: Any, a: Arithmetic, at: Round, g: Number) -> Number:
        past, new = weights(a, at.s.rho if k is None else a.setting(k))
        return a.sum(past * at.before.accumulator, new * a.square(g))

    fix = "weigh the old accumulator and g² as in the expected formula"
    edit = around("accumulate", accumulate)
    return Deviation(name, "recurrence", says, fix, edit, constant, algorithms)


def _from(accumulator: Number, at: Round) -> Round:
    return replace(at, before=replace(at.before, accumulator=accumulator))


def _starts_at_first_square(old: Stage, k: None, a: Arithmetic, at: Round, g: Number) -> Number:
    return old(a, _from(a.square(g), at) if at.t == 1 else at, g)


def _frozen_at_zero(old: Stage, k: None, a: Arithmetic, at: Round, g: Number) -> Number:
    moved = a.absolute(a.sign(g))
    return moved * old(a, at, g) + a.absolute(1 - moved) * at.before.accumulator


def _total_weight(a: Arithmetic, at: Round) -> Number:
    """1 − ρᵗ"""
    return a.sum(a.number(1), -(at.s.rho**at.t))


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
        ADAGRAD,
        Constant("fraction", 0.999),
    ),
    _weighted(
        "rmsprop-for-adagrad",
        "this is RMSProp, with ρ = {k}",
        lambda a, k: (k, 1 - k),
        ADAGRAD,
        Constant("fraction", 0.9),
    ),
    Deviation(
        "adagrad-for-rmsprop",
        "recurrence",
        "this is AdaGrad: ρ is not used",
        "write r = rho*r + (1 - rho)*g*g",
        stages(accumulate=running_total),
        algorithms=RMSPROP,
    ),
)

DEVIATIONS = (
    Deviation(
        "rho-fixed",
        "rho",
        "ρ is {k}, not what is passed",
        "use the ρ that is passed",
        reads("rho", lambda a, s, k: a.setting(k)),
        Constant("fraction", 0.9),
        RMSPROP,
    ),
    Deviation(
        "rho-scaled",
        "rho",
        "ρ is multiplied by {k}",
        "use the ρ that is passed",
        reads("rho", lambda a, s, k: a.rounded(s.rho * a.setting(k))),
        Constant("fraction", 0.99),
        RMSPROP,
    ),
    Deviation(
        "rho-clamped",
        "rho",
        "a ρ above {k} is lowered to that",
        "use the ρ that is passed",
        reads("rho", lambda a, s, k: a.absolute(a.minimum(s.rho, a.setting(k)))),
        Constant("fraction", 0.99),
        RMSPROP,
    ),
    Deviation(
        "rho-squared",
        "rho",
        "ρ² is used in place of ρ",
        "use the ρ that is passed",
        reads("rho", lambda a, s, k: a.rounded(s.rho * s.rho)),
        algorithms=RMSPROP,
    ),
    Deviation(
        "no-decay-at-zero-gradient",
        "skipping",
        "the accumulator does not decay where the gradient is zero",
        "multiply r by ρ in every round, also where g = 0",
        around("accumulate", _frozen_at_zero),
        algorithms=RMSPROP,
    ),
    Deviation(
        "initial-accumulator",
        "start",
        "the accumulator starts at {k}",
        "start the accumulator as in the expected formula",
        unless_given("start"),
        Constant("positive", 0.1, low=1e-30),
    ),
    Deviation(
        "initial-accumulator-eps",
        "start",
        "the accumulator starts at ε",
        "start the accumulator as in the expected formula",
        reads("start", lambda a, s, k: s.eps if s.start is None else s.start),
    ),
    Deviation(
        "initial-accumulator-first-gradient",
        "start",
        "the accumulator starts at the square of the first gradient",
        "start the accumulator as in the expected formula",
        around("accumulate", _starts_at_first_square),
    ),
    Deviation(
        "state-not-kept",
        "memory",
        "the accumulator is not carried from one round to the next",
        "store the new accumulator",
        around(
            "accumulate",
            lambda old, k, a, at, g: old(
                a,
                _from(a.number(0) if at.s.start is None else at.s.start, at) if at.t > 1 else at,
                g,
            ),
        ),
    ),
    Deviation(
        "state-not-read",
        "memory",
        "the accumulator that is passed in is not read",
        "update the accumulator that is passed in",
        around("accumulate", lambda old, k, a, at, g: old(a, _from(a.number(0), at), g)),
        variant_of="state-not-kept",
    ),
    Deviation(
        "magnitude-accumulated",
        "accumulated",
        "|g| is accumulated in place of g²",
        "accumulate g*g",
        around("accumulate", lambda old, k, a, at, g: old(a, at, a.sqrt(a.absolute(g)))),
    ),
    Deviation(
        "lr-inside-accumulator",
        "accumulated",
        "(η·g)² is accumulated in place of g²",
        "multiply by η only in the step",
        around("accumulate", lambda old, k, a, at, g: old(a, at, a.rounded(at.lr * g))),
    ),
    Deviation(
        "accumulator-clipped",
        "ceiling",
        "the accumulator is capped at {k}",
        "remove the cap",
        around(
            "accumulate",
            lambda old, k, a, at, g: a.maximum(a.minimum(old(a, at, g), a.setting(k)), a.number(0)),
        ),
        Constant("positive", 1e4, low=1e-3, high=1e38),
    ),
    Deviation(
        "stale-accumulator",
        "reading",
        "the step uses the accumulator of the round before",
        "update the accumulator before computing the step",
        stages(estimate=lambda a, at, r: at.before.accumulator),
    ),
    Deviation(
        "running-maximum",
        "reading",
        "the step uses the largest accumulator so far, as in AMSGrad",
        "use the current accumulator",
        stages(estimate=lambda a, at, r: a.maximum(r, at.before.estimate)),
        algorithms=RMSPROP,
    ),
    Deviation(
        "bias-correction",
        "correction",
        "the accumulator is divided by 1−ρᵗ, as in Adam",
        "remove the bias correction",
        around(
            "denominator",
            lambda old, k, a, at, r: old(a, at, a.quotient(a.number(1), r, _total_weight(a, at))),
        ),
        algorithms=RMSPROP,
    ),
    Deviation(
        "bias-correction-of-step",
        "correction",
        "the step is multiplied by √(1−ρᵗ), as in Adam",
        "remove the bias correction",
        around("rate", lambda old, k, a, at: a.rounded(old(a, at) * a.sqrt(_total_weight(a, at)))),
        algorithms=RMSPROP,
        variant_of="bias-correction",
    ),
    Deviation(
        "accumulator-averaged",
        "correction",
        "the sum of squares is divided by t",
        "use the sum, not the mean",
        around(
            "denominator",
            lambda old, k, a, at, r: old(a, at, a.quotient(a.number(1), r, a.number(at.t))),
        ),
        algorithms=ADAGRAD,
    ),
    Deviation(
        "hidden-centering",
        "centring",
        "the squared mean gradient is subtracted, though centring was not asked for",
        "turn centring off",
        reads("centered", lambda a, s, k: True),
        algorithms=RMSPROP,
    ),
)
