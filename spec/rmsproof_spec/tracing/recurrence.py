"""One round of a rule, traced: its step and its new state as terms in its inputs and its old state."""

from collections.abc import Iterable, Mapping
from typing import Generic, cast

import numpy as np
from msgspec.structs import replace

from ..arithmetic import Arithmetic, N
from ..band.intervals import Interval
from ..rules import Round, Rule, advance
from .tracer import Graph, Term, Undecided, Varies, needed


def ends_of(v: object) -> tuple[Term, ...]:
    """Those of an interval, or a plain number itself."""
    return (v.lo, v.hi) if isinstance(v, Interval) else (cast(Term, v),)


class Recurrence(Generic[N]):
    """The numbers of `a` are terms of `graph`, or intervals of them, and so are those in `at`.

    Of `at.before` only the kind counts: `before` holds new inputs in its place.
    """

    def __init__(self, rule: Rule, a: Arithmetic[N], graph: Graph, at: Round[N]) -> None:
        self.graph = graph
        signed = {name for name, slot in rule.state.items() if not slot.nonnegative}
        self.before = {name: self._input(v, name not in signed) for name, v in at.before.items()}
        self.step, self.after = advance(rule, a, replace(at, before=self.before))
        for name, old in self.before.items():
            if getattr(old, "nonnegative", False) > getattr(self.after[name], "nonnegative", False):
                raise Undecided  # a deviation loses the sign that the next round would rely on
        # By the index of each input in `before`: its value in the next round.
        self.following = {
            old.index: graph.term(new)
            for name, v in self.before.items()
            for old, new in zip(ends_of(v), ends_of(self.after[name]), strict=True)
        }

    def _input(self, like: N, keeps_sign: bool) -> N:
        if not isinstance(like, Interval):
            return cast(N, self.graph.input(Varies.BY_COORDINATE))
        nonnegative = keeps_sign and like.nonnegative
        lo, hi = (
            self.graph.input(Varies.BY_COORDINATE, 0 if nonnegative else -np.inf) for _ in "lh"
        )
        return cast(N, Interval(like.ends, lo, hi, nonnegative))


def recurring(outputs: Iterable[Term], following: Mapping[int, Term]) -> dict[int, Term]:
    """The part of `following` that these terms need, now or in a later round."""
    outputs, live = list(outputs), dict[int, Term]()
    while True:
        read = {term.index for term in needed([*outputs, *live.values()])}
        found = {index: term for index, term in following.items() if index in read}
        if len(found) == len(live):
            return found
        live = found
