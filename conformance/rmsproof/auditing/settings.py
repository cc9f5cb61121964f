"""The user's settings, checked as for any other command, and the rule that they are for."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rmsproof_spec.dialects import Convention, Dialect
from rmsproof_spec.domain import DomainError, float_settings, nearest_float, rule_named
from rmsproof_spec.rules import RULES, Rule, Settings

from ..errors import UsageError
from ..model.options import load_dialect
from ..model.own_rules import load_rule

TRIAL = 64  # columns of each tensor on which the conventions that a dialect allows are tried first


def convention_of(dialect: Dialect, rule: Rule, settings: Mapping[str, float] = {}) -> Convention:
    """It must define these settings."""
    if rule.by_rows:  # an audit splits a tensor's columns freely
        raise UsageError(f"algorithm: audit and watch cannot follow {rule.title}; check can")
    try:
        dialect.require_defined(rule, settings)
    except DomainError as error:
        raise UsageError(str(error)) from None
    return dialect.convention(rule)


def checked(dialect: Dialect, rule: Rule, given: Mapping[str, object]) -> Settings:
    """As floats. An extension at zero is no extension: libraries leave its operations out."""
    convention = convention_of(dialect, rule)
    absent = convention.epsilon == "absent"
    started = bool(given.get("start") or convention.start)  # which keeps the divisor from 0 too
    settings = float_settings(rule, {**given, "eps": 0} if absent else given, absent or started)
    settings |= {n: None for n, v in settings.items() if v == 0 and rule.settings[n].off_at_zero}
    convention_of(dialect, rule, settings)
    return settings


def rule_asked(
    algorithm: str | None, own: object, dialect: str | Path | Dialect
) -> tuple[Rule | None, Dialect]:
    """The rule that is named, or the user's `own`, and a dialect for it."""
    if own is None:
        return None if algorithm is None else rule_named(algorithm), load_dialect(dialect)
    rule = load_rule(own)
    if algorithm is not None and rule_named(algorithm) is not rule:
        raise UsageError(f"algorithm: {algorithm} is not the rule that was given, {rule.name}")
    return rule, load_dialect(dialect).including(rule)


def rule_with(given: Iterable[str]) -> Rule:
    """The only one that has these settings."""
    core = {name for rule in RULES.values() for name in rule.core}.intersection(given)
    fitting = [rule for rule in RULES.values() if core <= set(rule.core)]
    if len(fitting) != 1:
        names = ", ".join(name for name, rule in RULES.items() if not rule.by_rows)
        raise UsageError(f"algorithm: say one of {names}")
    return fitting[0]


def share(min_judged: object) -> float:
    if not 0 <= (least := nearest_float(min_judged, "min_judged")) <= 1:
        raise UsageError(f"min_judged: expected a share from 0 to 1, got {least}")
    return least


def unpaired(given: Mapping[str, object]) -> dict[str, Any]:
    """With torch's `betas` as the two settings that it holds."""
    rest = dict(given)
    if isinstance(pair := rest.get("betas"), tuple | list) and len(pair) == 2:
        del rest["betas"]
        return {"beta1": pair[0], "beta2": pair[1]} | rest
    return rest
