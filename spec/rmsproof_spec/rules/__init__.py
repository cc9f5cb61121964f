"""The rules. Each declares its settings and its state, and all else is derived from that."""

from typing import TYPE_CHECKING, Literal, TypeAlias

from .adaptive import ADAGRAD, RMSPROP
from .declaration import Domain, Round, Rule, Setting, Settings, Slot, advance, begin

__all__ = [
    "ADAGRAD",
    "RMSPROP",
    "RULES",
    "SETTINGS",
    "SLOTS",
    "Algorithm",
    "Domain",
    "Round",
    "Rule",
    "Setting",
    "SettingName",
    "Settings",
    "Slot",
    "advance",
    "begin",
]

RULES = {rule.name: rule for rule in (RMSPROP, ADAGRAD)}
SETTINGS = {name: setting for rule in RULES.values() for name, setting in rule.settings.items()}
SLOTS = {name: slot for rule in RULES.values() for name, slot in rule.state.items()}

# Names as files and messages hold them. Readers and schemas see the choices; mypy cannot.
if TYPE_CHECKING:
    Algorithm: TypeAlias = str
    SettingName: TypeAlias = str
else:
    Algorithm = Literal[tuple(RULES)]
    SettingName = Literal[tuple(SETTINGS)]
