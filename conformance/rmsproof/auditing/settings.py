"""The user's settings, checked, and the formulas that a dialect allows for them."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

from msgspec.structs import replace

from rmsproof_spec import domain
from rmsproof_spec.deviations import CATALOGUE, Formula
from rmsproof_spec.dialects import Convention, Dialect
from rmsproof_spec.rules import Algorithm, Settings

from ..errors import UsageError

OFF_AT_ZERO = ("momentum", "weight_decay", "lr_decay")
_USUAL = {"momentum": "lr-outside-momentum", "weight_decay": "coupled-decay"}


def convention_of(dialect: Dialect, algorithm: Algorithm) -> Convention:
    convention = dialect.convention(algorithm)
    if convention is None:
        raise UsageError(f"the dialect {dialect.name!r} has no {algorithm}")
    return convention


def checked(dialect: Dialect, algorithm: Algorithm, given: Mapping[str, Any]) -> Settings:
    """As floats. An extension at zero is no extension: libraries leave its operations out."""
    convention = convention_of(dialect, algorithm)
    absent = convention.epsilon == "absent"
    exact = domain.exact_settings(algorithm, {**given, "eps": 0} if absent else given, absent)
    floats = {name: number(v, name) for name, v in exact.given().items() if v is not True}
    domain.exact_settings(
        algorithm, exact.given() | floats, absent
    )  # rounding may leave the domain
    settings = replace(exact, **(floats | {n: floats.get(n) or None for n in OFF_AT_ZERO}))
    if not convention.defines(settings):
        undefined = min(
            (n for n in settings.options() - {"start"} if not getattr(convention, n, 1)),
            default="start = 0, with no ε",
        )
        raise UsageError(f"{undefined}: the dialect {dialect.name!r} does not define it")
    return settings


def number(value: Any, name: str) -> float:
    try:
        return float(domain.rational(value, name))
    except OverflowError:
        raise UsageError(f"{name}: too large for a float64") from None


def relevant(formula: Formula, options: Iterable[str]) -> Formula:
    """Without the changes that show only under an extension that is not in use."""
    shown = {None, *options}
    return replace(
        formula, changes=tuple(c for c in formula.changes if c.deviation.option in shown)
    )


def chosen_conventions(chosen: Formula, allowed: Sequence[Formula], options: Set[str]) -> list[str]:
    """Notes on what the run did, where its dialect leaves it the choice."""
    notes = []
    for option, usual in _USUAL.items():
        ways = {tuple(c for c in f.changes if c.deviation.part == option) for f in allowed}
        if option in options and len(ways) > 1:
            name = next((c.name for c in chosen.changes if c.deviation.part == option), usual)
            notes.append(f"of the allowed conventions, this fits best: {CATALOGUE[name].says}")
    return notes
