"""A recipe: one library's arguments, read into what they mean."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rmsproof_spec import domain
from rmsproof_spec.dialects import Convention
from rmsproof_spec.rules import SETTINGS, Algorithm, Domain

from ..errors import UsageError
from ..io.typed import named
from .libraries import Constructor

LEAST, MOST = 1e-150, 1e150  # of a setting that is not 0, so that its square is a float64


class Recipe(Struct, frozen=True, kw_only=True):
    """A setting that is zero or false is not in use."""

    algorithm: Algorithm
    convention: Convention  # of it, only the places of ε, η and the weight decay count
    lr: float | None  # None: left to the caller
    rho: float | None
    eps: float
    start: float
    momentum: float = 0.0
    centered: bool = False
    weight_decay: float = 0.0
    lr_decay: float = 0.0
    maximize: bool = False
    beyond: tuple[str, ...] = ()  # arguments in use that leave the rules

    def following(self, **conventions: object) -> "Recipe":
        return replace(self, convention=replace(self.convention, **conventions))


def read(optimizer: Constructor, algorithm: Algorithm, arguments: dict[str, Any]) -> Recipe:
    convention = optimizer.convention
    values: dict[str, Any] = {"lr": None, "rho": None, "eps": 0.0, "start": convention.start}
    values |= convention.defaults or {}
    settings = {own: name for name, own in optimizer.names.items()}
    known = (*settings, *optimizer.switches, *optimizer.beyond, *optimizer.inert)
    beyond, seen = [], set()
    for spelt, value in arguments.items():
        own = _argument(spelt, known, optimizer)
        if own in seen:
            raise UsageError(f"{own} is set twice")
        seen.add(own)
        if own in optimizer.switches:
            field, *choices = optimizer.switches[own]
            convention = replace(convention, **{field: choices[_flag(own, value)]})
        elif own in optimizer.beyond and value not in (None, optimizer.beyond[own]):
            beyond.append(own)
        elif own in settings and value is not None:
            values[settings[own]] = _value(settings[own], own, value)
    if algorithm == "adagrad" and not values["eps"] + values["start"]:
        raise UsageError("with neither ε nor a start value, a first gradient of 0 gives 0/0")
    return Recipe(algorithm=algorithm, convention=convention, beyond=tuple(beyond), **values)


def _argument(spelt: str, known: tuple[str, ...], optimizer: Constructor) -> str:
    if spelt in optimizer.names and spelt not in known:
        raise UsageError(f"{optimizer.constructor} calls {spelt} {optimizer.names[spelt]}")
    try:
        return str(named(spelt, known, f"argument of {optimizer.constructor},"))
    except ValueError as error:
        raise UsageError(str(error)) from None


def _flag(own: str, value: object) -> bool:
    if value not in (False, True):
        raise UsageError(f"{own}: expected true or false, got {value!r:.60}")
    return bool(value)


def _value(name: str, own: str, value: object) -> float | bool:
    if SETTINGS[name].is_switch:
        return _flag(own, value)
    allowed = Domain.NONNEGATIVE if name == "eps" else SETTINGS[name].domain  # libraries take ε = 0
    exact = domain.within(allowed, value, own)
    if exact and not LEAST <= exact <= MOST:
        raise UsageError(f"{own}: expected 0 or a number from {LEAST:g} to {MOST:g}")
    return float(exact)
