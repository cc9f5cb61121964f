"""Dialects: frozen declarations of how a library means its optimizers to behave."""

from itertools import product
from typing import Literal

from msgspec import Struct

from .deviations import Change, Formula
from .rules import Algorithm, Settings

_CHANGES = {
    "inside": "eps-inside-root",
    "absent": "eps-absent",
    "lr-inside": "lr-inside-momentum",
    "decoupled": "decoupled-decay",
}


class Defaults(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What an optimizer built with no arguments uses. None: the library has no default."""

    lr: float | None = None
    rho: float | None = None
    eps: float | None = None


class Convention(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One algorithm in one dialect. An extension that it leaves undefined is not checked."""

    epsilon: Literal["outside", "inside", "absent"] = "outside"
    start: float = 0.0
    momentum: Literal["lr-outside", "lr-inside", "either"] | None = None
    weight_decay: Literal["coupled", "decoupled", "either"] | None = None
    centered: bool = False  # whether centring is defined: the variance r − m² then stands for r
    defaults: Defaults | None = None
    deviations: tuple[Change, ...] = ()

    def formulas(self, algorithm: Algorithm) -> list[Formula]:
        """The formulas that conform: one, unless a convention is left to the implementation."""
        momenta = ("lr-outside", "lr-inside") if self.momentum == "either" else (self.momentum,)
        decays = ("coupled", "decoupled") if self.weight_decay == "either" else (self.weight_decay,)
        start = [Change("initial-accumulator", self.start)] if self.start else []
        return [
            Formula(algorithm).changed(
                *(Change(_CHANGES[c]) for c in choice if c in _CHANGES), *start, *self.deviations
            )
            for choice in product((self.epsilon,), momenta, decays)
        ]

    def defines(self, settings: Settings) -> bool:
        """Whether every extension that these settings use has a meaning here."""
        if (
            self.epsilon == "absent" and settings.start == 0
        ):  # nothing would keep the divisor from 0
            return False
        return all(getattr(self, option, True) for option in settings.options() - {"start"})


class Dialect(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    version: Literal[1]
    name: str
    rmsprop: Convention | None = None
    adagrad: Convention | None = None

    def convention(self, algorithm: Algorithm) -> Convention | None:
        return self.rmsprop if algorithm == "rmsprop" else self.adagrad


def _dialect(name: str, rmsprop: Convention | None, adagrad: Convention | None) -> Dialect:
    return Dialect(version=1, name=name, rmsprop=rmsprop, adagrad=adagrad)


REFERENCE = _dialect(
    "reference",
    Convention(momentum="either", weight_decay="either", centered=True),
    Convention(momentum="either", weight_decay="either"),
)

_LIBRARIES = (
    _dialect(
        "torch",
        Convention(
            momentum="lr-outside",
            weight_decay="coupled",
            centered=True,
            defaults=Defaults(0.01, 0.99, 1e-8),
        ),
        Convention(weight_decay="coupled", defaults=Defaults(0.01, eps=1e-10)),
    ),
    _dialect(
        "optax",
        Convention(
            epsilon="inside",
            momentum="lr-inside",
            centered=True,
            defaults=Defaults(None, 0.9, 1e-8),
        ),
        Convention(epsilon="inside", start=0.1, defaults=Defaults(eps=1e-7)),
    ),
    _dialect(
        "keras",
        Convention(
            epsilon="inside",
            momentum="lr-inside",
            weight_decay="decoupled",
            centered=True,
            defaults=Defaults(0.001, 0.9, 1e-7),
        ),
        Convention(
            epsilon="inside",
            start=0.1,
            weight_decay="decoupled",
            defaults=Defaults(0.001, eps=1e-7),
        ),
    ),
    _dialect(
        "tf1",
        Convention(
            epsilon="inside",
            start=1.0,
            momentum="lr-inside",
            centered=True,
            defaults=Defaults(None, 0.9, 1e-10),
        ),
        Convention(epsilon="absent", start=0.1, defaults=Defaults()),
    ),
    _dialect(
        "tensorflow",  # its raw ops, which have no defaults
        Convention(epsilon="inside", momentum="lr-inside", centered=True),
        Convention(),
    ),
    _dialect(
        "tfjs",
        Convention(
            epsilon="inside",
            momentum="lr-inside",
            centered=True,
            defaults=Defaults(None, 0.9, 1e-7),
        ),
        Convention(
            epsilon="inside",
            start=0.1,
            defaults=Defaults(eps=1e-7),
            deviations=(Change("eps-fixed", 1e-7),),
        ),
    ),
    _dialect(
        "mlx",
        Convention(defaults=Defaults(None, 0.99, 1e-8)),
        Convention(defaults=Defaults(eps=1e-8)),
    ),
    _dialect(
        "paddle",
        Convention(
            epsilon="inside",
            momentum="lr-inside",
            weight_decay="coupled",
            centered=True,
            defaults=Defaults(None, 0.95, 1e-6),
        ),
        Convention(weight_decay="coupled", defaults=Defaults(eps=1e-6)),
    ),
    _dialect(
        "timm",
        Convention(
            epsilon="inside",
            start=1.0,
            momentum="lr-inside",
            weight_decay="coupled",
            centered=True,
            defaults=Defaults(0.01, 0.9, 1e-10),
        ),
        None,
    ),
    _dialect("onnx", None, Convention(weight_decay="coupled", defaults=Defaults(eps=1e-6))),
)

DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (REFERENCE, *_LIBRARIES)}
