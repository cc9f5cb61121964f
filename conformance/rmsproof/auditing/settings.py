"""The user's settings, checked as for any other command, and the rule that they are for."""

from collections.abc import Iterable, Mapping

from rmsproof_spec.dialects import Convention, Dialect
from rmsproof_spec.domain import DomainError, float_settings, rule_named
from rmsproof_spec.rules import RULES, Rule, Settings

from ..errors import UsageError

TRIAL = 64  # columns of each tensor on which the conventions that a dialect allows are tried first


def convention_of(dialect: Dialect, rule: Rule, settings: Mapping[str, float] = {}) -> Convention:
    """It must define these settings."""
    try:
        dialect.require_defined(rule, settings)
    except DomainError as error:
        raise UsageError(str(error)) from None
    return dialect.convention(rule)


def checked(dialect: Dialect, rule: Rule, given: Mapping[str, object]) -> Settings:
    """As floats. An extension at zero is no extension: libraries leave its operations out."""
    absent = convention_of(dialect, rule).epsilon == "absent"
    settings = float_settings(rule, {**given, "eps": 0} if absent else given, absent)
    settings |= {n: None for n, v in settings.items() if v == 0 and rule.settings[n].off_at_zero}
    convention_of(dialect, rule, settings)
    return settings


def rule_for(algorithm: str | None, given: Iterable[str]) -> Rule:
    """The one that is named, or else the only one that has these settings."""
    if algorithm is not None:
        return rule_named(algorithm)
    core = {name for rule in RULES.values() for name in rule.core}.intersection(given)
    fitting = [rule for rule in RULES.values() if core <= set(rule.core)]
    if len(fitting) != 1:
        raise UsageError(f"algorithm: say {' or '.join(RULES)}")
    return fitting[0]
