"""Every deviation of every rule, with settings under which it shows."""

import pytest

from rmsproof_spec.deviations import Change, Formula, catalogue
from rmsproof_spec.rules import RULES

# Each name once, with the first rule that has it.
RULE_OF = {name: rule for rule in reversed(RULES.values()) for name in catalogue(rule)}
DEVIATIONS = {name: catalogue(rule)[name] for name, rule in RULE_OF.items()}
each_deviation = pytest.mark.parametrize("name", DEVIATIONS)


def formula_and_settings(name):
    rule, deviation = RULE_OF[name], DEVIATIONS[name]
    constant = deviation.constant and (11 if deviation.loosens else deviation.constant.example)
    settings = {n: rule.settings[n].values[0] for n in rule.core if n != "lr"} | {"eps": 2.0**-10}
    if deviation.option:
        settings[deviation.option] = rule.settings[deviation.option].is_switch or 0.25
    return Formula(rule).changed(Change(deviation, constant)), settings
