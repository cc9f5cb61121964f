"""The catalogue: every known way in which a library differs from the reference, by design or not.

A deviation is a small change to a `Rule`, so it runs in every arithmetic. A `Formula` is an
algorithm with some deviations: what a dialect declares, and what a diagnosis arrives at.
"""

from msgspec import Struct

from ..rules import RULES, Algorithm, Rule
from . import accumulator, epsilon, extensions, precision, step
from .deviation import Constant, Deviation

__all__ = ["CATALOGUE", "Change", "Constant", "Deviation", "Formula"]

# In the order of application: those that replace a stage come before those that wrap it.
CATALOGUE: dict[str, Deviation] = {
    deviation.name: deviation
    for group in (
        accumulator.RECURRENCES,
        epsilon.DEVIATIONS,
        extensions.DEVIATIONS,
        accumulator.DEVIATIONS,
        step.DEVIATIONS,
        precision.DEVIATIONS,
    )
    for deviation in group
}
_ORDER = {name: position for position, name in enumerate(CATALOGUE)}


class Change(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A deviation, with its constant if it has one."""

    name: str
    value: float | None = None

    @property
    def deviation(self) -> Deviation:
        return CATALOGUE[self.name]


class Formula(Struct, frozen=True, cache_hash=True):
    algorithm: Algorithm
    changes: tuple[Change, ...] = ()

    def changed(self, *changes: Change) -> "Formula":
        """With these changes, each in place of any earlier change to the same part."""
        by_part = {change.deviation.part: change for change in (*self.changes, *changes)}
        ordered = sorted(by_part.values(), key=lambda change: _ORDER[change.name])
        return Formula(self.algorithm, tuple(ordered))

    def without(self, *changes: Change) -> "Formula":
        return Formula(self.algorithm, tuple(c for c in self.changes if c not in changes))

    @property
    def rule(self) -> Rule:
        rule = RULES[self.algorithm]
        for change in self.changes:
            rule = change.deviation.apply(rule, change.value)
        return rule
