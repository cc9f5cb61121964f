"""Deviations that show only when an extension is in use: its conventions, and its faults."""

from msgspec.structs import replace

from ..arithmetic import Number
from ..rules.extensions import (
    buffered,
    coupled_decay,
    decoupled_decay,
    lr_inside_buffer,
    lr_outside_buffer,
    signed,
    unchanged,
)
from .deviation import (
    AnyArithmetic,
    AnyRound,
    Deviation,
    Edit,
    around,
    reads,
    replacing,
)
from .generated import ignored


def nesterov(a: AnyArithmetic, at: AnyRound, divisor: Number) -> Number:
    direction = a.quotient(a.number(1), at.g, divisor)
    return a.rounded(at.lr * a.sum(at.s["momentum"] * buffered(a, at, direction), direction))


def dampened(a: AnyArithmetic, at: AnyRound, divisor: Number) -> Number:
    return lr_outside_buffer(a, replace(at, g=a.sum((1 - at.s["momentum"]) * at.g)), divisor)


def _before_scaling(a: AnyArithmetic, at: AnyRound, divisor: Number) -> Number:
    return a.quotient(at.lr, buffered(a, at, at.g), divisor)


def _negated_after_decay(a: AnyArithmetic, at: AnyRound, g: Number) -> Number:
    return -coupled_decay(a, at, -g) if "maximize" in at.s else coupled_decay(a, at, g)


def _decay_after_step(a: AnyArithmetic, at: AnyRound, step: Number) -> Number:
    """x′ = (x − step)·(1 − η·λ)"""
    if "weight_decay" not in at.s:
        return step
    return decoupled_decay(a, replace(at, x=a.sum(at.x, -step)), step)


def _of(option: str, name: str, says: str, edits: tuple[Edit, ...], part: str = "") -> Deviation:
    fix = f"apply {option} as in the expected formula"
    return Deviation(name, part or option, says, fix, edits, option=option)


_UNCOUPLED = replacing("couple", unchanged)

DEVIATIONS = (
    # That an option does nothing is likelier than any form of it that acts alike.
    *map(ignored, ("momentum", "weight_decay", "lr_decay", "start", "centered", "maximize")),
    _of("momentum", "lr-outside-momentum", "η is applied outside the momentum buffer", ()),
    _of(
        "momentum",
        "lr-inside-momentum",
        "η is applied inside the momentum buffer",
        replacing("momentum", lr_inside_buffer),
    ),
    _of(
        "momentum",
        "momentum-nesterov",
        "momentum takes Nesterov's form",
        replacing("momentum", nesterov),
    ),
    _of(
        "momentum",
        "momentum-dampened",
        "what enters the momentum buffer is weighted by 1−μ",
        replacing("momentum", dampened),
    ),
    _of(
        "momentum",
        "momentum-before-scaling",
        "momentum acts on g, before the division",
        replacing("momentum", _before_scaling),
    ),
    _of("weight_decay", "coupled-decay", "weight decay is added to the gradient", ()),
    _of(
        "weight_decay",
        "decoupled-decay",
        "weight decay is decoupled from the gradient",
        _UNCOUPLED + replacing("decouple", decoupled_decay),
    ),
    _of(
        "weight_decay",
        "decay-without-lr",
        "weight decay is decoupled, and not multiplied by η",
        _UNCOUPLED
        + replacing(
            "decouple", lambda a, at, step: decoupled_decay(a, replace(at, lr=a.number(1)), step)
        ),
    ),
    _of(
        "weight_decay",
        "decay-after-step",
        "weight decay is decoupled, and shrinks x after the step, not before it",
        _UNCOUPLED + replacing("decouple", _decay_after_step),
    ),
    _of(
        "weight_decay",
        "decay-applied-twice",
        "weight decay is both added to the gradient and applied to x",
        replacing("decouple", decoupled_decay),
    ),
    _of(
        "weight_decay",
        "decay-in-numerator-only",
        "weight decay enters the numerator, but not the accumulator",
        _UNCOUPLED + replacing("numerator", coupled_decay),
    ),
    _of(
        "weight_decay",
        "decay-in-accumulator-only",
        "weight decay enters the accumulator, but not the numerator",
        replacing("numerator", lambda a, at, g: signed(a, at, at.g)),
    ),
    _of(
        "weight_decay",
        "decay-sign-flipped",
        "weight decay has the wrong sign",
        reads("weight_decay", lambda a, s, k: -s["weight_decay"] if "weight_decay" in s else None),
        "decay sign",
    ),
    _of(
        "maximize",
        "maximize-negates-decay",
        "maximize negates the weight decay along with the gradient",
        replacing("couple", _negated_after_decay),
    ),
    _of(
        "lr_decay",
        "lr-decay-early",
        "η is divided by 1 + t·κ, one round early",
        around("rate", lambda k, old, a, at, lr: old(a, replace(at, t=at.t + 1), lr)),
    ),
)
