"""The rules. Each declares its settings and its state, and all else is derived from that."""

from typing import TYPE_CHECKING, Literal, TypeAlias

from .adam import ADAM, ADAMW
from .adaptive import ADAGRAD, RMSPROP
from .declaration import Domain, Round, Rule, Setting, Settings, Slot, advance, begin
from .rowwise import ROWWISE_ADAGRAD

__all__ = [
    "ADAGRAD",
    "ADAM",
    "ADAMW",
    "CORE_RULES",
    "RMSPROP",
    "ROWWISE_ADAGRAD",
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


class Registry(dict[str, Rule]):
    """The built-in rules by name. A user's own can be looked up once declared, and is never listed."""

    def __init__(self, *rules: Rule) -> None:
        super().__init__({rule.name: rule for rule in rules})
        self.own: dict[str, Rule] = {}

    def __missing__(self, name: str) -> Rule:
        return self.own[name]

    def declare(self, rule: Rule) -> Rule:
        self.own[rule.name] = rule
        return rule


CORE_RULES = (RMSPROP, ADAGRAD)
RULES = Registry(*CORE_RULES, ADAM, ADAMW, ROWWISE_ADAGRAD)
# Each name once, as the first rule that has it declares it.
SETTINGS: dict[str, Setting] = {}
SLOTS: dict[str, Slot] = {}
for _rule in RULES.values():
    SETTINGS |= {name: v for name, v in _rule.settings.items() if name not in SETTINGS}
    SLOTS |= {name: v for name, v in _rule.state.items() if name not in SLOTS}

Algorithm: TypeAlias = str  # a rule's name, as files and messages hold it

# Readers see the choices; mypy cannot.
if TYPE_CHECKING:
    SettingName: TypeAlias = str
else:
    SettingName = Literal[tuple(SETTINGS)]
