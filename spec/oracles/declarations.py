"""What the rules declare, what is derived from that, and what a user's own formula becomes."""

import pickle
from functools import partial
from typing import get_args

import numpy as np
from msgspec.structs import replace

from rmsproof_spec.arithmetic import Floating
from rmsproof_spec.band.intervals import ArrayEnds
from rmsproof_spec.band.rounding import Model, Rounding
from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import FLOAT16
from rmsproof_spec.rules import (
    RULES,
    SETTINGS,
    SLOTS,
    Domain,
    Registry,
    Round,
    SettingName,
    Settings,
    Slot,
    advance,
    begin,
)
from rmsproof_spec.rules.own import OwnStep

UNIT = "declarations and formulas"

# From R1, E1 to E6 and A1 to A4: which of these values each setting may take.
TRIED = (-0.5, 0, 0.5, 1, 2)
POSITIVE, NONNEGATIVE, FRACTION = (0.5, 1, 2), (0, 0.5, 1, 2), (0, 0.5)
DOMAINS = {"lr": POSITIVE, "eps": POSITIVE}
DOMAINS |= dict.fromkeys(("rho", "beta1", "beta2", "momentum"), FRACTION)
DOMAINS |= dict.fromkeys(("weight_decay", "lr_decay", "start"), NONNEGATIVE)
SWITCHES = {"centered", "maximize", "amsgrad"}
# Each rule's settings, its extensions, its state, and the state that an extension adds.
ADAM = ("lr beta1 beta2 eps", "amsgrad weight_decay maximize", "mean accumulator")
DECLARED = {
    "rmsprop": ("lr rho eps", "momentum centered weight_decay start maximize", "accumulator"),
    "adagrad": ("lr eps", "momentum lr_decay weight_decay start maximize", "accumulator"),
    "adam": ADAM,
    "adamw": ADAM,
    "rowwise-adagrad": ("lr eps", "lr_decay weight_decay maximize", "accumulator"),
}
ADDED = {"momentum": ["buffer"], "centered": ["mean"], "amsgrad": ["maximum"]}
STAGES = "read schedule step gradient couple accumulate estimate denominator rate decouple"
OWN_STAGES = {
    "rmsprop": {"average", "numerator", "momentum"},
    "adagrad": {"total", "numerator", "momentum"},
    "rowwise-adagrad": {"row mean", "numerator"},
} | {name: {"average", "mean", "correct mean", "correct square"} for name in ("adam", "adamw")}


def declared(name):
    rule, (core, options, state) = RULES[name], map(str.split, DECLARED[name])
    assert (list(rule.core), list(rule.options)) == (core, options), "its settings"
    assert rule.extensions([*core, options[0]]) == {options[0]}, "which are extensions"
    for key, setting in rule.settings.items():
        assert setting.is_switch == (key in SWITCHES), f"whether {key} is a switch"
        assert key in SWITCHES or tuple(filter(setting.domain.holds, TRIED)) == DOMAINS[key], key
        assert all(map(setting.domain.holds, setting.values)) and setting.values[0], f"a {key}"
        assert setting.off_at_zero == (key in ("momentum", "weight_decay", "lr_decay")), key
        assert setting.on_by_default == ((name, key) == ("adamw", "weight_decay")), key
    for option in options:
        assert list(rule.slots([*core, option])) == state + ADDED.get(option, []), option
    for key, slot in rule.state.items():
        assert slot.nonnegative == (key in ("accumulator", "maximum")), f"the sign of {key}"
    assert rule.stages() == {*STAGES.split(), *OWN_STAGES[name]}, "its stages"
    assert rule.by_rows == name.startswith("rowwise"), "whether it goes by rows"
    assert SETTINGS.keys() >= rule.settings.keys() and SLOTS.keys() >= rule.state.keys()
    return len(rule.settings)


def lookups():
    assert not SETTINGS["weight_decay"].on_by_default and SLOTS["accumulator"].symbol == "r"
    registry, own = Registry(RULES["adam"]), replace(RULES["adam"], name="own")
    assert registry.declare(own) is registry["own"] is own and list(registry) == ["adam"]
    assert set(get_args(SettingName)) == {*DOMAINS, *SWITCHES}, "the names that files may hold"
    assert replace(own, state={**own.state, "G": Slot("G", "G", per_row=True)}).by_rows
    assert Domain.SWITCH.holds(False) and Domain.SWITCH.holds(True)
    s = Settings(rho=0.0, eps=None, centered=False, maximize=True)
    assert (dict(s), len(s), s.rho, s.eps) == ({"rho": 0, "maximize": True}, 2, 0, None)
    assert dict(s | {"rho": None, "eps": 2}) == {"maximize": True, "eps": 2}
    assert hash(s) == hash(Settings(maximize=True, rho=0.0)) and not hasattr(s, "_other")
    assert repr(s) == "Settings(rho=0.0, maximize=True)"
    return 1


class Written(Floating):
    """Writes out which operations a formula takes."""

    class Text(str):
        def __mul__(self, other):
            return Written.Text(f"{self}·{other}")

        def __add__(self, other):
            return Written.Text(f"{self} + {other}")

        def __neg__(self):
            return Written.Text(f"-{self}")

        def __rsub__(self, other):
            return Written.Text(f"({other} - {self})")

    def __getattribute__(self, name):
        if name == "number":
            return Written.Text
        return lambda *operands: Written.Text(f"{name}({', '.join(map(str, operands))})")


def starts():
    rule, a = RULES["rmsprop"], Written()
    s, state = begin(rule, a, {"rho": 0.5, "centered": True})
    assert (s, state) == ({"rho": "setting(0.5)", "centered": "1"}, dict.fromkeys(state, "0"))
    given = {"start": 2, "centered": True}
    assert begin(rule, a, given, {"mean": 3})[1] == {"accumulator": "setting(2)", "mean": "3"}
    assert Slot("s", "s", first=0.1).initial(a, {}) == "setting(0.1)"
    twice = (lambda old, *v: [*old(*v), 1], lambda old, *v: [*old(*v), 2])
    assert replace(rule, edits={"schedule": twice}).scheduled([0]) == [0, 1, 2]
    return 4


def allowances():
    """E3 and A2 admit some further roundings, which no single order of evaluation uses up."""
    rule, text = Formula(RULES["adam"]).having("decoupled-decay").rule, Written.Text
    s = {name: text(name) for name in ("beta1", "beta2", "eps", "weight_decay")}
    before = {"mean": text("m"), "accumulator": text("v")}
    step, state = advance(rule, Written(), Round(s, before, 5, text("η"), text("x"), text("g")))
    assert state["mean"] == "sum(beta1·m, (1 - beta1)·g) + noise((1 - beta1)·m, 3)", state["mean"]
    assert step.endswith(", η·weight_decay·x) + noise(x, 2)"), step
    at = Round(
        {"eps": text("ε"), "momentum": text("μ")},
        {**before, "buffer": text("b")},
        5,
        *map(text, "ηxg"),
    )
    step, state = advance(RULES["adagrad"], Written(), at)
    assert step == f"rounded(η·{state['buffer']})", step
    undecayed = replace(at, s={name: v for name, v in s.items() if name != "weight_decay"})
    assert advance(rule, Written(), undecayed) == advance(RULES["adam"], Written(), undecayed)
    return 3


SQUARE, TWO = "rounded(square(g))", "setting(2.0)"
FORMULAS = [
    (lambda g, x, t: g + x, "sum(g, x)"),
    (lambda g, x, t: 2 + g, f"sum(g, {TWO})"),
    (lambda g, x, t: g - x, "sum(g, -x)"),
    (lambda g, x, t: 1 - g, "rounded((1 - g))"),
    (lambda g, x, t: 2 - g, f"sum(-g, {TWO})"),
    (lambda g, x, t: g * x, "rounded(g·x)"),
    (lambda g, x, t: g * g, SQUARE),
    (lambda g, x, t: g / x, "quotient(1, g, x)"),
    (lambda g, x, t: 2 / g, f"quotient(1, {TWO}, g)"),
    (lambda g, x, t: g**t, "(1 - total_weight(g, 5))"),
    (lambda g, x, t: 2**t, f"(1 - total_weight({TWO}, 5))"),
    (lambda g, x, t: g**1 * t, "rounded(g·5)"),
    (lambda g, x, t: g**3, f"rounded({SQUARE}·g)"),
    (lambda g, x, t: g**-1, "quotient(1, setting(1.0), g)"),
    (lambda g, x, t: g**-0.5, "quotient(1, setting(1.0), sqrt(g))"),
    (lambda g, x, t: (g**8, g**-8, -g)[-1], "-g"),
    (lambda g, x, t: np.sqrt(g), "sqrt(g)"),
    (lambda g, x, t: np.square(g), SQUARE),
    (lambda g, x, t: np.multiply(g, g), SQUARE),
    (lambda g, x, t: np.abs(g), "absolute(g)"),
    (lambda g, x, t: np.sign(g), "sign(g)"),
    (lambda g, x, t: np.maximum(g, 2), f"maximum(g, {TWO})"),
    (lambda g, x, t: np.minimum(g, x), "minimum(g, x)"),
    (lambda g, x, t: np.float64(2) / g, f"quotient(1, {TWO}, g)"),
    (lambda g, x, t: np.float64(2) - g, f"sum({TWO}, -g)"),
]
REFUSED = [
    lambda g, x, t: g**x,
    lambda g, x, t: g + "1",
    lambda g, x, t: np.exp(g),
    lambda g, x, t: g if g > 0 else x,
    lambda g, x, t: g if g == x else x,
]


def own_round(function):
    step, text = OwnStep(function, ("v",)), Written.Text
    at = Round({"b": text("b")}, {"v": text("v")}, 5, text("η"), text("x"), text("g"))
    return advance(replace(RULES["adam"], step=step), Written(), at)


def stateless(formula):
    return lambda s, state, *inputs: formula(*inputs)


def refused(function):
    try:
        own_round(function)
    except TypeError as refusal:
        return str(refusal)
    return ""


def own_formulas():
    """Each operator of a user's rule is the rounded one, and what has no model is refused."""
    for formula, expected in FORMULAS:
        step, _ = own_round(stateless(formula))
        assert step == expected, f"{step} in place of {expected}"

    def keeping(s, state, g, x, t):
        state.v = s.b * state.v
        return s.lr

    assert own_round(keeping) == ("η", {"v": "rounded(b·v)"}), "the state that is kept"
    assert pickle.loads(pickle.dumps(OwnStep(keeping, ("v",)))).slots == ("v",)
    assert refused(lambda s, state, g, x, t: setattr(state, "w", g) or g), (
        "undeclared state is kept"
    )
    for count, formula in enumerate(REFUSED, 1):
        assert refused(stateless(formula)), f"wrong formula {count} is accepted"
    for n in (0, 9, -9, 1.5):
        assert refused(stateless(lambda g, x, t, n=n: g**n)).endswith(f"got {n}"), f"the power {n}"
    return len(FORMULAS) + len(REFUSED)


def joined_roots():
    """√p·√q and √p/√q may be computed under one root, and are void where that overflows."""

    def void(formula, g, x):
        a = Rounding(Model.native(FLOAT16), ArrayEnds())
        at = Round({}, {}, 1, a.number(1), a.number(x), a.number(g))
        OwnStep(stateless(formula), ())(a, at, at.g)
        return a.void

    assert void(lambda g, x, t: g**0.5 * x**0.5, 1000.0, 1000.0), "a product of roots"
    assert void(lambda g, x, t: g**0.5 / x**0.5, 1000.0, 0.001), "a quotient of roots"
    assert not void(lambda g, x, t: g**0.5 * x + x * g**0.5 * 0.5, 1000.0, 100.0), "a root alone"
    return 3


def checks(stride=1):
    for name in DECLARED:
        yield f"the declaration of {name}", partial(declared, name)
    for check in (lookups, starts, allowances, own_formulas, joined_roots):
        yield check.__name__, check
