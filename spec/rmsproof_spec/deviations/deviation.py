"""What a deviation is, and the few ways of building one."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from ..arithmetic import Arithmetic, Number
from ..formats import FORMAT_WITH_BITS
from ..rules import ALGORITHMS, Algorithm, Rule, Settings

Edit: TypeAlias = Callable[[Rule, Any], Rule]  # from a rule and the constant k

RMSPROP: tuple[Algorithm, ...] = ("rmsprop",)
ADAGRAD: tuple[Algorithm, ...] = ("adagrad",)


class Constant(Struct, frozen=True):
    """The number k that a deviation depends on."""

    kind: Literal["positive", "fraction", "bits"]  # k ≥ 0; 0 ≤ k < 1; the precision of a format
    example: float
    low: float = 1e-12  # the range over which a positive one is sought
    high: float = 1e6


class Deviation(Struct, frozen=True):
    name: str
    part: str  # two deviations in one part exclude each other
    says: str  # what happens, with {k} for the constant
    fix: str
    apply: Edit
    constant: Constant | None = None
    algorithms: tuple[Algorithm, ...] = ALGORITHMS
    option: str | None = None  # the extension without which it does not show
    variant_of: str | None = None  # the finding that it is reported as
    loosens: bool = False  # it changes only the rounding, not the mathematics

    def describe(self, k: float | None) -> str:
        if k is None or self.constant is None:
            return self.says
        if self.constant.kind == "bits":
            return self.says.format(k=f"precision of {FORMAT_WITH_BITS[int(k)]}")
        return self.says.format(k=repr(float(k)).removesuffix(".0"))

    @property
    def finding(self) -> str:
        return self.variant_of or self.name


def stages(**replacements: Any) -> Edit:
    """Replace whole stages."""
    return lambda rule, k: replace(rule, **replacements)


def around(stage: str, wrapper: Callable[..., Any]) -> Edit:
    """Replace a stage by `wrapper(old_stage, k, *its_arguments)`."""

    def edit(rule: Rule, k: Any) -> Rule:
        old = getattr(rule, stage)
        return replace(rule, **{stage: lambda *arguments: wrapper(old, k, *arguments)})

    return edit


def reads(name: str, value: Callable[[Arithmetic, Settings, Any], Any]) -> Edit:
    """Use `value(a, settings, k)` for one setting."""

    def misread(old: Any, k: Any, a: Arithmetic, given: Settings) -> Settings:
        s: Settings = old(a, given)
        return replace(s, **{name: value(a, s, k)})

    return around("read", misread)


def unless_given(name: str) -> Edit:
    """Use k for a setting that the caller left out."""
    return reads(
        name, lambda a, s, k: a.setting(k) if getattr(s, name) is None else getattr(s, name)
    )


def both(first: Edit, second: Edit) -> Edit:
    return lambda rule, k: second(first(rule, k), k)


def clip(a: Arithmetic, v: Number, k: Any) -> Number:
    return a.minimum(a.maximum(v, -a.setting(k)), a.setting(k))
