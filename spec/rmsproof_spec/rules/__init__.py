"""The rules. Each declares its settings and its state, and all else is derived from that."""

from typing import TYPE_CHECKING, Literal, TypeAlias

from .adam import ADAM, ADAMW
from .adaptive import ADAGRAD, RMSPROP
from .declaration import Domain, Round, Rule, Setting, Settings, Slot, advance, begin

__all__ = [
    "ADAGRAD",
    "ADAM",
    "ADAMW",
    "CORE_RULES",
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

CORE_RULES = (RMSPROP, ADAGRAD)
RULES = {rule.name: rule for rule in (*CORE_RULES, ADAM, ADAMW)}
# Each name once, as the first rule that has it declares it.
SETTINGS: dict[str, Setting] = {}
SLOTS: dict[str, Slot] = {}
for _rule in RULES.values():
    SETTINGS |= {name: v for name, v in _rule.settings.items() if name not in SETTINGS}
    SLOTS |= {name: v for name, v in _rule.state.items() if name not in SLOTS}

# Names as files and messages hold them. Readers and schemas see the choices; mypy cannot.
if TYPE_CHECKING:
    Algorithm: TypeAlias = str
    SettingName: TypeAlias = str
else:
    Algorithm = Literal[tuple(RULES)]
    SettingName = Literal[tuple(SETTINGS)]
