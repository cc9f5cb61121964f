"""The faults that any declared setting or slot can have."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from ..arithmetic import Number
from ..rules import Domain, Rule, Setting, Slot
from ..rules.extensions import unchanged
from .deviation import (
    AnyArithmetic,
    AnyRound,
    AnyStage,
    Constant,
    Deviation,
    K,
    around,
    reads,
    starting_from,
    unless_given,
)


def generated(rule: Rule) -> Iterator[Deviation]:
    for name, setting in rule.settings.items():
        if setting.optional:
            yield ignored(name)
        if not setting.is_switch:
            misreadings = (fixed(name, setting), scaled(name, setting))
            unstaged = name == "lr" and "rate" not in rule.stages()
            yield from map(_on_the_whole_step, misreadings) if unstaged else misreadings
    for name, slot in rule.state.items():
        yield from (wrong_start(name, slot), not_kept(name, slot))


def _on_the_whole_step(deviation: Deviation) -> Deviation:
    """A misreading of η, for a rule that names no stage for its rate."""
    ((_, misread_rate),) = deviation.edits

    def step(k: K, old: AnyStage, a: AnyArithmetic, at: AnyRound, g: Number) -> Number:
        return old(a, replace(at, lr=misread_rate(k, unchanged, a, at, at.lr)), g)

    return replace(deviation, edits=around("step", step))


def _id(name: str, fault: str) -> str:
    return f"{name.replace('_', '-')}-{fault}"


def ignored(name: str) -> Deviation:
    id, says = _id(name, "ignored"), f"{name} has no effect"
    fix = f"apply {name} as in the expected formula"
    return Deviation(id, id, says, fix, reads(name, lambda a, s, k: None), option=name)


def misread(
    name: str,
    setting: Setting,
    fault: str,
    says: str,
    value: Callable[[AnyArithmetic, Number, K], Number],
    constant: Constant | None = None,
) -> Deviation:
    """The rule uses `value(a, what is passed, k)` for a setting."""
    if name == "lr":
        edits = around("rate", lambda k, old, a, at, lr: value(a, old(a, at, lr), k))
        fix = "multiply the step by the η that is passed, once"
    else:
        edits = reads(name, lambda a, s, k: value(a, s[name], k) if name in s else None)
        fix = f"use the {setting.symbol} that is passed"
    option = name if setting.optional else None
    part = f"{name} value" if option else name  # an extension's own name is for its form
    return Deviation(_id(name, fault), part, says, fix, edits, constant, (name,), option)


def fixed(name: str, setting: Setting, low: float = 1e-12) -> Deviation:
    fraction = setting.domain is Domain.FRACTION
    constant = Constant("fraction" if fraction else "positive", setting.typical, low)
    says = f"{setting.symbol} is {{k}}, not what is passed"
    return misread(name, setting, "fixed", says, lambda a, v, k: a.setting(k), constant)


def scaled(name: str, setting: Setting, example: float = 0.99, says: str = "") -> Deviation:
    fraction = setting.domain is Domain.FRACTION
    constant = Constant("fraction" if fraction else "positive", example, low=1e-6)
    says = says or f"{setting.symbol} is multiplied by {{k}}"
    return misread(
        name, setting, "scaled", says, lambda a, v, k: a.rounded(v * a.setting(k)), constant
    )


def wrong_start(name: str, slot: Slot) -> Deviation:
    def from_k(k: K, old: AnyStage, a: AnyArithmetic, at: AnyRound, g: Number) -> Number:
        return old(a, starting_from(at, name, a.setting(k)) if at.t == 1 else at, g)

    edits = unless_given(slot.start) if slot.start else around("step", from_k)
    says, fix = f"the {name} starts at {{k}}", f"start the {name} as in the expected formula"
    constant = Constant("positive", 0.1, low=1e-30)
    needs = (name, slot.start) if slot.start else (name,)
    return Deviation(
        f"initial-{name}", f"{name} start", says, fix, edits, constant, needs, slot.needs
    )


def not_kept(name: str, slot: Slot, id: str = "") -> Deviation:
    def afresh(k: K, old: AnyStage, a: AnyArithmetic, at: AnyRound, g: Number) -> Number:
        start = slot.initial(a, at.s)
        return old(a, starting_from(at, name, start) if at.t > 1 else at, g)

    return Deviation(
        id or _id(name, "not-kept"),
        f"{name} memory",
        f"the {name} is not carried from one round to the next",
        f"store the new {name}",
        around("step", afresh),
        needs=(name,),
        option=slot.needs,
        variant_of="state-not-kept",
    )
