"""What a rule declares, and how one round of it is taken in any arithmetic."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from fractions import Fraction
from functools import partial
from typing import Generic, Protocol, TypeAlias, TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

from ..arithmetic import Arithmetic, Floating, N, Rows
from ..formats import FormatName

F = TypeVar("F", bound=Callable[..., object])
V = TypeVar("V")

# For each stage, its wrappers from the innermost out. Each takes the old stage and its arguments.
Edits: TypeAlias = Mapping[str, tuple[Callable[..., object], ...]]


class Domain(Enum):
    """The values that a setting may take."""

    POSITIVE = "must be positive"
    NONNEGATIVE = "must not be negative"
    FRACTION = "must be at least 0 and less than 1"
    SWITCH = "must be true or false"

    def holds(self, v: float | Fraction) -> bool:
        if self is Domain.POSITIVE:
            return v > 0
        return 0 <= v < 1 if self is Domain.FRACTION else v >= 0


class Setting(Struct, frozen=True):
    symbol: str
    domain: Domain
    names: str  # what libraries call it, the likeliest first
    values: tuple[float, ...]  # worth trying, as they matter in every format; the usual one first
    typical: float = 0.0  # in training: what a hard-coded value is likely to be
    optional: bool = False  # an extension, which contributes no operation unless it is given
    off_at_zero: bool = False  # libraries take a value of 0 for "not given"
    on_by_default: bool = False  # libraries need that 0 to leave it out

    @property
    def is_switch(self) -> bool:
        return self.domain is Domain.SWITCH


class Slot(Struct, frozen=True):
    """One number that each coordinate carries from round to round."""

    symbol: str
    names: str  # what libraries call it, the likeliest first
    nonnegative: bool = False
    start: str | None = None  # a setting that may give its first value
    needs: str | None = None  # the extension without which it is not kept
    first: float = 0  # its first value otherwise
    per_row: bool = False  # the elements of a row share it

    def initial(self, a: Arithmetic[N], s: Mapping[str, N]) -> N:
        if self.start is not None and self.start in s:
            return s[self.start]
        return a.setting(self.first) if self.first else a.number(0)


class Settings(Mapping[str, float]):
    """The settings in use, by key or as attributes. A switch that is on is `True`."""

    def __init__(self, **values: float | None) -> None:
        self._values = {name: v for name, v in values.items() if v is not None and v is not False}

    def __getitem__(self, name: str) -> float:
        return self._values[name]

    def __getattr__(self, name: str) -> float | None:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._values.get(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return hash(frozenset(self._values.items()))

    def __or__(self, changes: Mapping[str, float | None]) -> "Settings":
        return Settings(**{**self._values, **changes})

    def __repr__(self) -> str:
        return f"Settings({', '.join(f'{name}={v!r}' for name, v in self.items())})"


class Round(Struct, Generic[N], frozen=True):
    """All that round t may read, and the state that it leaves."""

    s: Mapping[str, N]  # the settings in use
    before: Mapping[str, N]
    t: int
    lr: N
    x: N
    g: N
    rows: Rows = None
    edits: Edits = {}
    after: dict[str, N] = {}

    def keep(self, slot: str, value: N) -> N:
        self.after[slot] = value
        return value


class Stage(Protocol):
    """A part of a round, from one number to another. A whole rule goes from g to the step."""

    def __call__(self, a: Arithmetic[N], at: Round[N], v: N, /) -> N: ...


def edited(edits: Edits, name: str, function: F) -> F:
    for wrapper in edits.get(name, ()):
        function = cast(F, partial(wrapper, function))
    return function


def stage(name: str) -> Callable[[Stage], Stage]:
    """Name a part of a round, so that a dialect or a known fault can replace it."""

    def named(function: Stage) -> Stage:
        def staged(a: Arithmetic[N], at: Round[N], v: N, /) -> N:
            if name in at.edits:
                return edited(at.edits, name, function)(a, at, v)
            return function(a, at, v)

        return staged

    return named


class Rule(Struct, frozen=True, eq=False):
    """Every rule has the stages `read` (its settings), `schedule` (its rates) and `step` (all of it)."""

    name: str
    title: str
    settings: Mapping[str, Setting]  # `lr` comes with each round, and the others stay fixed
    state: Mapping[str, Slot]
    step: Stage
    edits: Edits = {}
    narrow: Mapping[str, FormatName] = {}  # parts of the rounding model held in a narrower format

    @property
    def core(self) -> tuple[str, ...]:
        """The settings that every run has."""
        return tuple(name for name, setting in self.settings.items() if not setting.optional)

    @property
    def options(self) -> tuple[str, ...]:
        """The extensions that it may have."""
        return tuple(name for name, setting in self.settings.items() if setting.optional)

    @property
    def by_rows(self) -> bool:
        """Whether an element's step depends on the rest of its row, along a tensor's last axis."""
        return any(slot.per_row for slot in self.state.values())

    def extensions(self, settings: Iterable[str]) -> frozenset[str]:
        """Those of these settings that are extensions."""
        return frozenset(settings).difference(self.core)

    def slots(self, settings: Iterable[str]) -> dict[str, Slot]:
        """The state that is kept under these settings."""
        in_use = {None, *settings}
        return {name: slot for name, slot in self.state.items() if slot.needs in in_use}

    def scheduled(self, rates: Iterable[V]) -> Iterable[V]:
        """The rate that each round uses, which is its own unless a deviation says otherwise."""
        unchanged: Callable[[Iterable[V]], Iterable[V]] = iter
        return edited(self.edits, "schedule", unchanged)(rates)

    def stages(self) -> frozenset[str]:
        """The names of its stages, found by taking a round with every extension."""
        a, asked = Floating(), {"read", "schedule", "step"}

        class Noting(dict[str, tuple[Callable[..., object], ...]]):
            def __contains__(self, name: object) -> bool:
                asked.add(str(name))
                return False

        s, state = begin(self, a, {name: v.values[0] for name, v in self.settings.items()})
        one = a.number(1)
        advance(replace(self, edits=Noting()), a, Round(s, state, 1, one, one, one))
        return frozenset(asked)


def begin(
    rule: Rule, a: Arithmetic[N], settings: Mapping[str, object], state: Mapping[str, object] = {}
) -> tuple[Mapping[str, N], dict[str, N]]:
    """The settings as numbers of `a`, and the state before round 1, of which some may be given."""

    def read(a: Arithmetic[N]) -> Mapping[str, N]:
        return {name: a.number(1) if v is True else a.setting(v) for name, v in settings.items()}

    s = edited(rule.edits, "read", read)(a)
    first = {name: slot.initial(a, s) for name, slot in rule.slots(s).items()}
    return s, first | {name: a.number(value) for name, value in state.items()}


def advance(rule: Rule, a: Arithmetic[N], at: Round[N]) -> tuple[N, dict[str, N]]:
    """One round: the step x_t − x_{t+1}, and the new state."""
    at = replace(at, edits=rule.edits, after={})
    return edited(rule.edits, "step", rule.step)(a, at, at.g), at.after
