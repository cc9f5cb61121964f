"""What a deviation is, and the few ways of building one."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from ..arithmetic import Arithmetic, Number
from ..formats import FORMAT_WITH_BITS, Array
from ..rules import Round, Rule, Slot

# A deviation runs in every arithmetic, so all that it may know of a number is that it is one.
AnyArithmetic: TypeAlias = Arithmetic[Number]
AnyRound: TypeAlias = Round[Number]
AnyStage: TypeAlias = Callable[[AnyArithmetic, AnyRound, Number], Number]
Read: TypeAlias = Mapping[str, Number]  # the settings, as a rule has read them
K: TypeAlias = (
    float | Array | None
)  # a deviation's constant; many at once while one is being fitted


class Edit(NamedTuple):
    stage: str
    wrapper: Callable[..., object]  # of the constant, the old stage, and that stage's arguments


class Constant(Struct, frozen=True):
    """The number k that a deviation depends on."""

    kind: Literal["positive", "fraction", "bits"]  # k ≥ 0; 0 ≤ k < 1; the precision of a format
    example: float
    low: float = 1e-12  # the range over which a positive one is sought
    high: float = 1e6


class Deviation(Struct, frozen=True, eq=False):
    """It applies to each rule that has the stages that it edits, its option, and all that it needs."""

    name: str
    part: str  # two deviations in one part exclude each other
    says: str  # what happens, with {k} for the constant
    fix: str
    edits: tuple[Edit, ...]  # none, if it names the reference's own way
    constant: Constant | None = None
    needs: tuple[str, ...] = ()  # further stages, settings or slots
    option: str | None = None  # the extension without which it does not show
    variant_of: str | None = None  # the finding that it is reported as
    loosens: bool = False  # it changes only the rounding, not the mathematics
    narrows: tuple[str, ...] = ()  # the parts of the rounding model that have k bits
    state: Mapping[str, Slot] = {}  # that it adds to the rule's

    @property
    def finding(self) -> str:
        return self.variant_of or self.name

    def applies(self, rule: Rule, stages: frozenset[str]) -> bool:
        """`stages` are the rule's."""
        return (
            stages >= {edit.stage for edit in self.edits}
            and {*stages, *rule.settings, *rule.state} >= set(self.needs)
            and self.option in (None, *rule.options)
        )

    def describe(self, k: float | None) -> str:
        if k is None or self.constant is None:
            return self.says
        if self.constant.kind == "bits":
            return self.says.format(k=f"precision of {FORMAT_WITH_BITS[int(k)]}")
        return self.says.format(k=repr(float(k)).removesuffix(".0"))

    def apply(self, rule: Rule, k: K) -> Rule:
        edits = dict(rule.edits)
        for stage, wrapper in self.edits:
            edits[stage] = (*edits.get(stage, ()), partial(wrapper, k))
        narrow = {part: FORMAT_WITH_BITS[int(k or 0)] for part in self.narrows}
        state = {**rule.state, **self.state}
        return replace(rule, edits=edits, state=state, narrow=narrow or rule.narrow)


def around(
    stage: str, wrapper: Callable[[K, AnyStage, AnyArithmetic, AnyRound, Number], Number]
) -> tuple[Edit, ...]:
    """Put `wrapper(k, old, a, at, v)` in place of a stage."""
    return (Edit(stage, wrapper),)


def replacing(stage: str, new: AnyStage) -> tuple[Edit, ...]:
    return around(stage, lambda k, old, a, at, v: new(a, at, v))


def reads(name: str, value: Callable[[AnyArithmetic, Read, K], Number | None]) -> tuple[Edit, ...]:
    """Use `value(a, settings, k)` for one setting; None leaves it out."""

    def misread(k: K, old: Callable[[AnyArithmetic], Read], a: AnyArithmetic) -> Read:
        s = old(a)
        changed = {**s, name: value(a, s, k)}
        return {key: v for key, v in changed.items() if v is not None}

    return (Edit("read", misread),)


def unless_given(name: str) -> tuple[Edit, ...]:
    """Use k for a setting that the caller left out."""
    return reads(name, lambda a, s, k: s[name] if name in s else a.setting(k))


def starting_from(at: AnyRound, slot: str, value: Number) -> AnyRound:
    return replace(at, before={**at.before, slot: value})


def clip(a: AnyArithmetic, v: Number, k: K) -> Number:
    return a.minimum(a.maximum(v, -a.setting(k)), a.setting(k))
