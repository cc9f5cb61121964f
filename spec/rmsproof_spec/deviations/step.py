"""Deviations in the step: the learning rate, the sign, clipping, and terms nobody asked for."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from typing import Any

from msgspec.structs import replace

from ..arithmetic import Arithmetic, Number
from ..rules import (
    Momentum,
    Round,
    coupled_decay,
    decoupled_decay,
    lr_inside_buffer,
    lr_outside_buffer,
)
from .deviation import Constant, Deviation, around, both, clip, stages, unless_given
from .extensions import dampened, nesterov


def _first_throughout(rates: Iterable[Any]) -> Iterator[Any]:
    for first in islice(rates, 1):
        yield from repeat(first)


def _one_round_late(rates: Iterable[Any]) -> Iterator[Any]:
    rest = iter(rates)
    for first in islice(rest, 1):
        yield from chain((first, first), rest)


def _hidden_momentum(name: str, how: str, momentum: Momentum) -> Deviation:
    return Deviation(
        name,
        "hidden momentum",
        f"there is momentum {{k}}{how}, though none was asked for",
        "turn momentum off",
        both(unless_given("momentum"), stages(momentum=momentum)),
        Constant("fraction", 0.9),
        variant_of="hidden-momentum",
    )


def _decaying(a: Arithmetic, at: Round, k: Any) -> Round:
    """The round with a weight decay of k, unless one is in force already."""
    decay = a.setting(k) if at.s.weight_decay is None else None
    return replace(at, s=replace(at.s, weight_decay=decay))


def _rate(name: str, says: str, rate: Any, constant: Constant | None = None) -> Deviation:
    def misread(old: Any, k: Any, a: Arithmetic, at: Round) -> Number:
        return rate(a, old(a, at), k)

    fix = "multiply the step by the η that is passed, once"
    return Deviation(name, "lr", says, fix, around("rate", misread), constant)


_DECAY = Constant("positive", 0.01, low=1e-20, high=10)

DEVIATIONS = (
    _rate("step-missing", "x is never updated", lambda a, lr, k: a.number(0)),
    _rate(
        "lr-inverted",
        "the step is divided by η",
        lambda a, lr, k: a.quotient(a.number(1), a.number(1), lr),
    ),
    _rate("lr-squared", "η is applied twice", lambda a, lr, k: a.rounded(lr * lr)),
    _rate(
        "lr-fixed",
        "η is {k}, not what is passed",
        lambda a, lr, k: a.setting(k),
        Constant("positive", 0.01),
    ),
    _rate(
        "lr-scaled",
        "every step is multiplied by {k}",
        lambda a, lr, k: a.rounded(lr * a.setting(k)),
        Constant("positive", 1.001, low=1e-6),
    ),
    Deviation(
        "schedule-ignored",
        "schedule",
        "the first η is used in every round",
        "read η afresh in each round",
        stages(schedule=_first_throughout),
    ),
    Deviation(
        "schedule-late",
        "schedule",
        "each round uses the η of the round before",
        "read η before the step, at the current round",
        stages(schedule=_one_round_late),
    ),
    Deviation(
        "sign-flipped",
        "sign",
        "x moves along the gradient, not against it",
        "subtract the step",
        around("finish", lambda old, k, a, at, step: -old(a, at, step)),
    ),
    Deviation(
        "sign-lost",
        "sign",
        "the step uses |g|",
        "keep the sign of g in the step",
        around("numerator", lambda old, k, a, at, g: a.absolute(old(a, at, g))),
    ),
    Deviation(
        "gradient-clipped",
        "gradient",
        "the gradient is clipped to ±{k}",
        "remove the clipping",
        around("gradient", lambda old, k, a, at: clip(a, old(a, at), k)),
        Constant("positive", 100, low=1e-4, high=1e19),
    ),
    Deviation(
        "step-clipped",
        "step limit",
        "the step is clipped to ±{k}",
        "remove the clipping",
        around("finish", lambda old, k, a, at, step: clip(a, old(a, at, step), k)),
        Constant("positive", 1, low=1e-4, high=1e19),
    ),
    Deviation(
        "direction-clipped",
        "step limit",
        "the scaled gradient is clipped to ±{k}, before η is applied",
        "remove the clipping",
        around(
            "finish",
            lambda old, k, a, at, step: a.rounded(
                at.lr * clip(a, a.quotient(a.number(1), old(a, at, step), at.lr), k)
            ),
        ),
        Constant("positive", 0.5, low=1e-4, high=1e4),
    ),
    _hidden_momentum("hidden-momentum", "", lr_outside_buffer),
    _hidden_momentum("hidden-momentum-lr-inside", " with η inside the buffer", lr_inside_buffer),
    _hidden_momentum("hidden-nesterov", " in Nesterov's form", nesterov),
    _hidden_momentum("hidden-momentum-dampened", " as a moving average", dampened),
    Deviation(
        "hidden-weight-decay",
        "hidden decay",
        "{k}·x is added to the gradient, though no weight decay was asked for",
        "turn weight decay off",
        around(
            "couple", lambda old, k, a, at, g: coupled_decay(a, _decaying(a, at, k), old(a, at, g))
        ),
        _DECAY,
    ),
    Deviation(
        "hidden-decoupled-decay",
        "hidden decay",
        "η·{k}·x is added to the step, though no weight decay was asked for",
        "turn weight decay off",
        around(
            "decouple",
            lambda old, k, a, at, lr, v: decoupled_decay(
                a, _decaying(a, at, k), lr, old(a, at, lr, v)
            ),
        ),
        _DECAY,
        variant_of="hidden-weight-decay",
    ),
    Deviation(
        "hidden-shrinkage",
        "hidden decay",
        "x is multiplied by 1 − {k} in every round, though no weight decay was asked for",
        "turn weight decay off",
        around(
            "finish",
            lambda old, k, a, at, v: decoupled_decay(
                a, _decaying(a, at, k), a.number(1), old(a, at, v)
            ),
        ),
        _DECAY,
        variant_of="hidden-weight-decay",
    ),
    Deviation(
        "hidden-lr-decay",
        "hidden lr decay",
        "η is divided by 1 + (t−1)·{k}, though no decay was asked for",
        "turn learning-rate decay off",
        unless_given("lr_decay"),
        _DECAY,
    ),
)
