"""The catalogue: every known way in which a library differs from the reference, by design or not.

A deviation is a small change to a rule, so it runs in every arithmetic. A `Formula` is a rule with some
deviations: what a dialect declares, and what a diagnosis arrives at.
"""

from collections.abc import Iterable, Mapping
from functools import cache

from msgspec import Struct

from ..rules import Rule
from . import accumulator, epsilon, extensions, moments, precision, rows, step
from .deviation import Constant, Deviation
from .generated import generated

__all__ = ["Change", "Constant", "Deviation", "Formula", "catalogue"]

# In the order of application: those that replace a stage come before those that wrap it.
_WRITTEN = (
    *accumulator.RECURRENCES,
    *rows.DEVIATIONS,
    *epsilon.DEVIATIONS,
    *moments.DEVIATIONS,
    *extensions.DEVIATIONS,
    *accumulator.DEVIATIONS,
    *step.DEVIATIONS,
    *precision.DEVIATIONS,
)


@cache
def catalogue(rule: Rule) -> Mapping[str, Deviation]:
    """The deviations that a rule can have, by name. Of two that act alike, the likelier comes first."""
    stages = rule.stages()
    written = [deviation for deviation in _WRITTEN if deviation.applies(rule, stages)]
    said = {(deviation.part, deviation.says) for deviation in written}
    further = {d.name: d for d in generated(rule) if (d.part, d.says) not in said}
    found = {deviation.name: deviation for deviation in written}
    return found | {name: d for name, d in further.items() if name not in found}


@cache
def _positions(rule: Rule) -> dict[str, int]:
    return {name: position for position, name in enumerate(catalogue(rule))}


class Change(Struct, frozen=True):
    """A deviation, with its constant if it has one."""

    deviation: Deviation
    value: float | None = None

    @property
    def name(self) -> str:
        return self.deviation.name


class Formula(Struct, frozen=True, cache_hash=True):
    base: Rule
    changes: tuple[Change, ...] = ()

    @property
    def algorithm(self) -> str:
        return self.base.name

    @property
    def rule(self) -> Rule:
        rule = self.base
        for change in self.changes:
            rule = change.deviation.apply(rule, change.value)
        return rule

    def changed(self, *changes: Change) -> "Formula":
        """With these changes, each in place of any earlier change to the same part."""
        by_part = {change.deviation.part: change for change in (*self.changes, *changes)}
        position = _positions(self.base)
        return Formula(self.base, tuple(sorted(by_part.values(), key=lambda c: position[c.name])))

    def having(self, name: str, value: float | None = None) -> "Formula":
        """With the deviation of this name."""
        return self.changed(Change(catalogue(self.base)[name], value))

    def without(self, *changes: Change) -> "Formula":
        return Formula(self.base, tuple(c for c in self.changes if c not in changes))

    def under(self, extensions: Iterable[str]) -> "Formula":
        """Without the changes that show only under another extension than these."""
        shown = {None, *extensions}
        return Formula(self.base, tuple(c for c in self.changes if c.deviation.option in shown))
