"""Deviations that show only when an extension is in use: its conventions, and its faults."""

from typing import Any

from msgspec.structs import replace

from ..arithmetic import Arithmetic, Number
from ..rules import (
    Round,
    coupled_decay,
    decoupled_decay,
    descent_gradient,
    lr_inside_buffer,
    lr_outside_buffer,
    scaled_gradient,
    unchanged,
)
from .deviation import Deviation, Edit, around, reads, stages


def nesterov(
    a: Arithmetic, at: Round, lr: Number, g: Number, denominator: Number
) -> tuple[Number, Number]:
    _, buffer = lr_outside_buffer(a, at, lr, g, denominator)
    direction = scaled_gradient(a, a.number(1), g, denominator)
    return a.rounded(lr * a.sum(at.s.momentum * buffer, direction)), buffer


def dampened(
    a: Arithmetic, at: Round, lr: Number, g: Number, denominator: Number
) -> tuple[Number, Number]:
    return lr_outside_buffer(a, at, lr, a.sum((1 - at.s.momentum) * g), denominator)


def _before_scaling(
    a: Arithmetic, at: Round, lr: Number, g: Number, denominator: Number
) -> tuple[Number, Number]:
    buffer = a.sum(at.s.momentum * at.before.buffer, g)
    return scaled_gradient(a, lr, buffer, denominator), buffer


def _negated_after_decay(a: Arithmetic, at: Round, g: Number) -> Number:
    return -coupled_decay(a, at, -g) if at.s.maximize else coupled_decay(a, at, g)


def _one_round_early(old: Any, k: None, a: Arithmetic, at: Round) -> Number:
    return old(a, replace(at, before=replace(at.before, t=at.t)))


def _of(option: str, name: str, says: str, apply: Edit, part: str | None = None) -> Deviation:
    fix = f"apply {option} as in the expected formula"
    return Deviation(name, part or option, says, fix, apply, option=option)


def _ignored(option: str, off: Any = None) -> Deviation:
    name = f"{option.replace('_', '-')}-ignored"
    return _of(option, name, f"{option} has no effect", reads(option, lambda a, s, k: off), name)


DEVIATIONS = (
    _ignored("momentum"),
    _ignored("weight_decay"),
    _ignored("lr_decay"),
    _ignored("start"),
    _ignored("centered", False),
    _ignored("maximize", False),
    _of("momentum", "lr-outside-momentum", "η is applied outside the momentum buffer", stages()),
    _of(
        "momentum",
        "lr-inside-momentum",
        "η is applied inside the momentum buffer",
        stages(momentum=lr_inside_buffer),
    ),
    _of(
        "momentum", "momentum-nesterov", "momentum takes Nesterov's form", stages(momentum=nesterov)
    ),
    _of(
        "momentum",
        "momentum-dampened",
        "what enters the momentum buffer is weighted by 1−μ",
        stages(momentum=dampened),
    ),
    _of(
        "momentum",
        "momentum-before-scaling",
        "momentum acts on g, before the division",
        stages(momentum=_before_scaling),
    ),
    _of("weight_decay", "coupled-decay", "weight decay is added to the gradient", stages()),
    _of(
        "weight_decay",
        "decoupled-decay",
        "weight decay is decoupled from the gradient",
        stages(couple=unchanged, decouple=decoupled_decay),
    ),
    _of(
        "weight_decay",
        "decay-without-lr",
        "weight decay is decoupled, and not multiplied by η",
        stages(
            couple=unchanged,
            decouple=lambda a, at, lr, step: decoupled_decay(a, at, a.number(1), step),
        ),
    ),
    _of(
        "weight_decay",
        "decay-applied-twice",
        "weight decay is both added to the gradient and applied to x",
        stages(decouple=decoupled_decay),
    ),
    _of(
        "weight_decay",
        "decay-in-numerator-only",
        "weight decay enters the numerator, but not the accumulator",
        stages(couple=unchanged, numerator=coupled_decay),
    ),
    _of(
        "weight_decay",
        "decay-in-accumulator-only",
        "weight decay enters the accumulator, but not the numerator",
        stages(numerator=lambda a, at, g: descent_gradient(a, at)),
    ),
    _of(
        "weight_decay",
        "decay-sign-flipped",
        "weight decay has the wrong sign",
        reads("weight_decay", lambda a, s, k: None if s.weight_decay is None else -s.weight_decay),
        "decay sign",
    ),
    _of(
        "maximize",
        "maximize-negates-decay",
        "maximize negates the weight decay along with the gradient",
        stages(couple=_negated_after_decay),
    ),
    _of(
        "lr_decay",
        "lr-decay-early",
        "η is divided by 1 + t·κ, one round early",
        around("rate", _one_round_early),
    ),
)
