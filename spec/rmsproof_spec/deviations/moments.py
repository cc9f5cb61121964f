"""Deviations in Adam's own parts: its mean, and the corrections of its two moments."""

from collections.abc import Callable

from msgspec.structs import replace

from ..arithmetic import Number
from .deviation import (
    AnyArithmetic,
    AnyRound,
    AnyStage,
    Deviation,
    Edit,
    K,
    Read,
    around,
    replacing,
)

_FIRST, _SECOND = "correct mean", "correct square"
_BETA = {_FIRST: "beta1", _SECOND: "beta2"}
_SLOT = {_FIRST: "mean", _SECOND: "accumulator"}

Correction = Callable[[str], tuple[Edit, ...]]  # the edits of one of those two stages


def _missing(stage: str) -> tuple[Edit, ...]:
    return replacing(stage, lambda a, at, v: v)


def _in_round(shifted: Callable[[int], int]) -> Correction:
    return lambda stage: around(
        stage, lambda k, old, a, at, v: old(a, replace(at, t=shifted(at.t)), v)
    )


def _multiplied(stage: str) -> tuple[Edit, ...]:
    def multiplied(a: AnyArithmetic, at: AnyRound, v: Number) -> Number:
        weight = a.total_weight(at.s[_BETA[stage]], at.t)
        return a.rounded(v * a.absolute(weight))  # a traced band cannot see the weight's sign

    return replacing(stage, multiplied)


def _stored(stage: str) -> tuple[Edit, ...]:
    return around(stage, lambda k, old, a, at, v: at.keep(_SLOT[stage], old(a, at, v)))


def _with_the_other_beta(stage: str) -> tuple[Edit, ...]:
    return around(stage, lambda k, old, a, at, v: old(a, replace(at, s=_swapped(at.s)), v))


def _swapped(s: Read) -> Read:
    return {**s, "beta1": s["beta2"], "beta2": s["beta1"]}


def _of_corrections(fault: str, says: str, edit: Correction) -> list[Deviation]:
    """The fault in both corrections, and in each alone."""
    fix = "divide m by 1−β₁ᵗ and v by 1−β₂ᵗ, with t = 1 in the first round, and store neither quotient"
    return [
        Deviation(f"{which}-{fault}", part, f"{subject} {says}", fix, edits)
        for which, part, subject, edits in (
            (
                "corrections",
                "first correction",
                "each bias correction",
                edit(_FIRST) + edit(_SECOND),
            ),
            ("first-correction", "first correction", "the bias correction of m", edit(_FIRST)),
            ("second-correction", "second correction", "the bias correction of v", edit(_SECOND)),
        )
    ]


def _eps_uncorrected(a: AnyArithmetic, at: AnyRound, v: Number) -> Number:
    """(√v + ε) / √(1−β₂ᵗ), from the corrected v"""
    root = a.sqrt(a.total_weight(at.s["beta2"], at.t))
    return a.add(a.sqrt(v), a.quotient(a.number(1), at.s["eps"], root))


def _eps_inside_uncorrected(a: AnyArithmetic, at: AnyRound, v: Number) -> Number:
    weight = a.total_weight(at.s["beta2"], at.t)
    return a.sqrt(a.add(v, a.quotient(a.number(1), at.s["eps"], weight)))


def _mean(
    name: str, says: str, weights: Callable[[AnyArithmetic, Number], tuple[Number, Number]]
) -> Deviation:
    def mean(a: AnyArithmetic, at: AnyRound, g: Number) -> Number:
        past, new = weights(a, at.s["beta1"])
        return a.sum(past * at.before["mean"], new * g)

    fix = "write m = beta1*m + (1 - beta1)*g"
    return Deviation(name, "mean", says, fix, replacing("mean", mean))


def _unless_zero(a: AnyArithmetic, g: Number, new: Number, otherwise: Number) -> Number:
    moved = a.absolute(a.sign(g))
    return moved * new + a.absolute(1 - moved) * otherwise


def _frozen(stage: str, slot: str) -> tuple[Edit, ...]:
    return around(
        stage, lambda k, old, a, at, g: _unless_zero(a, g, old(a, at, g), at.before[slot])
    )


def _looking_ahead(a: AnyArithmetic, at: AnyRound, m: Number) -> Number:
    return a.sum(at.s["beta1"] * m, (1 - at.s["beta1"]) * at.g)


def _nesterov(k: K, old: AnyStage, a: AnyArithmetic, at: AnyRound, m: Number) -> Number:
    """Dozat's form, in which m is corrected as of the next round."""
    ahead, beta = old(a, replace(at, t=at.t + 1), m), at.s["beta1"]
    return a.sum(beta * ahead, (1 - beta) * old(a, at, at.g))


def _maximum_of_corrected(k: K, old: AnyStage, a: AnyArithmetic, at: AnyRound, v: Number) -> Number:
    if "amsgrad" not in at.s:
        return old(a, at, v)
    return at.keep("maximum", a.maximum(old(a, at, at.after["accumulator"]), at.before["maximum"]))


_FROZEN = _frozen("mean", "mean") + _frozen("average", "accumulator")
_AT_ZERO = "update both moments, and take the step, also where g = 0"
_NO_NESTEROV = "step along the corrected m itself"

DEVIATIONS = (
    *_of_corrections("missing", "is missing", _missing),
    *_of_corrections("early", "is that of the next round", _in_round(lambda t: t + 1)),
    *_of_corrections(
        "late", "is that of the round before", _in_round(lambda t: t - 1 if t > 1 else t)
    ),
    *_of_corrections("frozen", "stays that of round 1", _in_round(lambda t: 1)),
    *_of_corrections("inverted", "multiplies where it should divide", _multiplied),
    *_of_corrections("swapped", "uses the other β", _with_the_other_beta),
    *_of_corrections("stored", "is stored in the moment, and so piles up", _stored),
    Deviation(
        "second-correction-outside-root",
        "second correction",
        "√v is divided by 1−β₂ᵗ, and not by its root",
        "divide v by 1−β₂ᵗ under the root",
        around(_SECOND, lambda k, old, a, at, v: old(a, at, old(a, at, v))),
    ),
    Deviation(
        "eps-before-correction",
        "denominator",
        "ε is added to √v before the bias correction, so it counts for more in early rounds",
        "add ε to the root of the corrected v",
        replacing("denominator", _eps_uncorrected),
        needs=(_SECOND,),
    ),
    Deviation(
        "eps-inside-root-before-correction",
        "denominator",
        "ε is inside the root, and is added before the bias correction",
        "add ε to the root of the corrected v",
        replacing("denominator", _eps_inside_uncorrected),
        needs=(_SECOND,),
        variant_of="eps-inside-root",
    ),
    Deviation(
        "betas-swapped",
        "betas",
        "β₁ and β₂ are swapped",
        "use β₁ for m, and β₂ for v",
        (Edit("read", lambda k, old, a: _swapped(old(a))),),
        needs=(_FIRST,),
    ),
    _mean("beta1-complement", "β₁ and 1−β₁ are swapped in m", lambda a, beta: (1 - beta, beta)),
    _mean("mean-gain-missing", "g is not weighted by 1−β₁", lambda a, beta: (beta, a.number(1))),
    Deviation(
        "state-frozen-at-zero-gradient",
        "skipping",
        "neither moment decays where the gradient is zero",
        _AT_ZERO,
        _FROZEN,
    ),
    Deviation(
        "skipped-at-zero-gradient",
        "skipping",
        "neither the moments nor x change where the gradient is zero",
        _AT_ZERO,
        _FROZEN + around(_FIRST, lambda k, old, a, at, m: a.absolute(a.sign(at.g)) * old(a, at, m)),
        variant_of="state-frozen-at-zero-gradient",
    ),
    Deviation(
        "stale-mean",
        "direction",
        "the step uses the m of the round before",
        "update m before computing the step",
        around(_FIRST, lambda k, old, a, at, m: old(a, at, at.before["mean"])),
    ),
    Deviation(
        "nesterov",
        "direction",
        "the step looks ahead, as in NAdam",
        _NO_NESTEROV,
        around(_FIRST, _nesterov),
    ),
    Deviation(
        "nesterov-simplified",
        "direction",
        "the step looks ahead: it uses β₁·m + (1−β₁)·g in place of m",
        _NO_NESTEROV,
        around(_FIRST, lambda k, old, a, at, m: old(a, at, _looking_ahead(a, at, m))),
        variant_of="nesterov",
    ),
    Deviation(
        "maximum-of-corrected",
        "amsgrad",
        "amsgrad keeps the largest corrected v, and not the largest v",
        "take the maximum before the bias correction",
        around(_SECOND, _maximum_of_corrected),
        option="amsgrad",
    ),
)
