"""Deviations in the step: the learning rate, the sign, clipping, and terms nobody asked for."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from typing import TypeVar

from msgspec.structs import replace

from ..rules.adaptive import LR
from ..rules.extensions import coupled_decay, decoupled_decay, lr_inside_buffer, lr_outside_buffer
from .deviation import (
    AnyArithmetic,
    AnyRound,
    AnyStage,
    Constant,
    Deviation,
    Edit,
    K,
    around,
    clip,
    replacing,
    unless_given,
)
from .extensions import dampened, nesterov
from .generated import fixed, misread, scaled

V = TypeVar("V")


def _first_throughout(k: K, old: object, rates: Iterable[V]) -> Iterator[V]:
    for first in islice(rates, 1):
        yield from repeat(first)


def _one_round_late(k: K, old: object, rates: Iterable[V]) -> Iterator[V]:
    rest = iter(rates)
    for first in islice(rest, 1):
        yield from chain((first, first), rest)


def _hidden_momentum(name: str, how: str, momentum: AnyStage) -> Deviation:
    return Deviation(
        name,
        "hidden momentum",
        f"there is momentum {{k}}{how}, though none was asked for",
        "turn momentum off",
        unless_given("momentum") + replacing("momentum", momentum),
        Constant("fraction", 0.9),
        variant_of="hidden-momentum",
    )


def _decaying(a: AnyArithmetic, at: AnyRound, k: K) -> AnyRound:
    """The round with a weight decay of k as its one setting, unless a decay is in force already."""
    return replace(at, s={} if "weight_decay" in at.s else {"weight_decay": a.setting(k)})


_DECAY = Constant("positive", 0.01, low=1e-20, high=10)

DEVIATIONS = (
    replace(
        misread("lr", LR, "zero", "x is never updated", lambda a, lr, k: a.number(0)),
        name="step-missing",
    ),
    misread(
        "lr",
        LR,
        "inverted",
        "the step is divided by η",
        lambda a, lr, k: a.quotient(a.number(1), a.number(1), lr),
    ),
    misread("lr", LR, "squared", "η is applied twice", lambda a, lr, k: a.rounded(lr * lr)),
    fixed("lr", LR),
    scaled("lr", LR, 1.001, "every step is multiplied by {k}"),
    Deviation(
        "schedule-ignored",
        "schedule",
        "the first η is used in every round",
        "read η afresh in each round",
        (Edit("schedule", _first_throughout),),
    ),
    Deviation(
        "schedule-late",
        "schedule",
        "each round uses the η of the round before",
        "read η before the step, at the current round",
        (Edit("schedule", _one_round_late),),
    ),
    Deviation(
        "sign-flipped",
        "sign",
        "x moves along the gradient, not against it",
        "subtract the step",
        around("step", lambda k, old, a, at, g: -old(a, at, g)),
    ),
    Deviation(
        "sign-lost",
        "sign",
        "the step uses |g|",
        "keep the sign of g in the step",
        around("numerator", lambda k, old, a, at, g: a.absolute(old(a, at, g))),
    ),
    Deviation(
        "gradient-clipped",
        "gradient",
        "the gradient is clipped to ±{k}",
        "remove the clipping",
        around("gradient", lambda k, old, a, at, g: clip(a, old(a, at, g), k)),
        Constant("positive", 100, low=1e-4, high=1e19),
    ),
    Deviation(
        "step-clipped",
        "step limit",
        "the step is clipped to ±{k}",
        "remove the clipping",
        around("step", lambda k, old, a, at, g: clip(a, old(a, at, g), k)),
        Constant("positive", 1, low=1e-4, high=1e19),
    ),
    Deviation(
        "direction-clipped",
        "step limit",
        "the scaled gradient is clipped to ±{k}, before η is applied",
        "remove the clipping",
        around(
            "step",
            lambda k, old, a, at, g: a.rounded(
                at.lr * clip(a, a.quotient(a.number(1), old(a, at, g), at.lr), k)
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
            "couple", lambda k, old, a, at, g: coupled_decay(a, _decaying(a, at, k), old(a, at, g))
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
            lambda k, old, a, at, v: decoupled_decay(a, _decaying(a, at, k), old(a, at, v)),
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
            "step",
            lambda k, old, a, at, v: decoupled_decay(
                a, replace(_decaying(a, at, k), lr=a.number(1)), old(a, at, v)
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
        needs=("rate",),
    ),
)
