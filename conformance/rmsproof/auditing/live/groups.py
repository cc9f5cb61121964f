"""What a torch optimizer's parameter groups and state say, whatever names they use."""

from collections.abc import Container, Mapping
from typing import Any, TypeAlias

from rmsproof_spec.dialects import DEVIATION_OF, FORMS, REFERENCE, Dialect
from rmsproof_spec.domain import nearest_float
from rmsproof_spec.rules import RULES, SETTINGS, Rule, Setting, Settings, Slot

from ...errors import UsageError
from ..settings import checked, unpaired

# Keys that torch's own state uses, but which would be no likely name for an argument.
_FURTHER_KEYS = {"accumulator": ["sum"]}
# Switches that choose the other form of an extension than the reference's.
_FORM_KEYS = {
    "decoupled_decay": "weight_decay",
    "decoupled_weight_decay": "weight_decay",
    "lr_in_momentum": "momentum",
}
_OTHER_RULES = ("caution", "corrected_weight_decay")  # switches for what no rule here declares
_HARMLESS = {"foreach", "fused", "capturable", "differentiable", "max_lr_snapshot"}
_HARMLESS |= {"lookahead_alpha", "lookahead_k", "lookahead_step"}  # a wrapper's, and not the step's

Forms: TypeAlias = tuple[tuple[str, bool], ...]  # deviations that a group asks for, or rules out


class Groups:
    """`given` are settings that the groups lack; `names` are their keys for the others."""

    def __init__(
        self,
        first: Mapping[str, object],
        rule: Rule | None,
        dialect: Dialect,
        names: Mapping[str, str],
        given: Mapping[str, object],
    ) -> None:
        self.dialect, self.given = dialect, unpaired(given)
        first, given = unpaired(first), self.given
        self.rule = rule or _likeliest(first, names, given)
        wanted = {name: v for name, v in self.rule.settings.items() if name not in given}
        self.keys = keys_of(wanted, first, names)
        for name, key in names.items():
            if name not in wanted or key not in first:
                raise UsageError(f"names: {name}={key!r} is not a setting and a key of the groups")
        free = REFERENCE.including(self.rule).convention(self.rule).open
        self._form_keys = {
            key: DEVIATION_OF[list(FORMS[option])[1]]
            for key, option in _FORM_KEYS.items()
            if option in free and option in self.rule.settings
        }
        self._settings: dict[int, tuple[dict[str, Any], Settings]] = {}  # by group, as last read

    def unknown(self, defaults: Mapping[str, Any]) -> list[str]:
        """The optimizer's own keys that are in use, and mean nothing here."""
        overridden = keys_of(self.rule.settings, unpaired(defaults)).values()
        known = {*self.keys.values(), *overridden, *_FORM_KEYS, *_HARMLESS}
        values = unpaired(defaults).items()
        return [key for key, v in values if key not in known and isinstance(v, int | float) and v]

    def forms(self, group: Mapping[str, Any]) -> Forms:
        return tuple((name, bool(group[k])) for k, name in self._form_keys.items() if k in group)

    def read(self, position: int, group: Mapping[str, Any]) -> tuple[float, Settings]:
        """The learning rate, which may be zero as in a warm-up, and the other settings."""
        group = unpaired(group)
        for key in _OTHER_RULES:
            if group.get(key) and key not in self.keys.values():
                raise UsageError(
                    f"group {position + 1}, {key}: this changes the rule in a way that is unknown "
                    f"to {self.rule.title}; turn it off, or declare a rule of your own"
                )
        values = {name: _plain(group.get(key)) for name, key in self.keys.items()} | self.given
        try:
            if (lr := nearest_float(values.pop("lr", None), "lr")) < 0:
                raise UsageError(f"lr: must not be negative, got {lr}")
            if position not in self._settings or self._settings[position][0] != values:
                self._settings[position] = values, checked(self.dialect, self.rule, values)
        except ValueError as error:
            raise UsageError(
                f"group {position + 1}, {error}. Pass a setting that the groups lack as a keyword, "
                'and its other name as in names={"rho": "beta"}'
            ) from None
        return lr, self._settings[position][1]


def _likeliest(
    group: Mapping[str, object], names: Mapping[str, str], given: Container[str]
) -> Rule:
    """The rule that finds the most of the settings that it needs, and misses the fewest."""
    # Extensions choose first: `momentum` stands for ρ only in what is known to be RMSProp.
    extensions = {name: setting for name, setting in SETTINGS.items() if setting.optional}

    def fit(rule: Rule) -> int:
        found = keys_of({**extensions, **rule.settings}, group, names)
        return sum(1 if name in found or name in given else -1 for name in rule.core)

    return max(RULES.values(), key=fit)


def keys_of(
    wanted: Mapping[str, Setting | Slot], present: Container[str], known: Mapping[str, str] = {}
) -> dict[str, str]:
    """For each that is there under a usual name, its key. Earlier ones choose first."""
    keys = dict(known)
    for name, declared in wanted.items():
        usual = (*declared.names.split(), *_FURTHER_KEYS.get(name, ()))
        free = [key for key in usual if key in present and key not in keys.values()]
        if free:
            keys.setdefault(name, free[0])
    return keys


def _plain(value: object) -> Any:
    return value.item() if hasattr(value, "item") else value
