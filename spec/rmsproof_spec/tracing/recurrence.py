"""One round of a rule, traced: its step and its new state as terms in its inputs and its old state."""

from collections.abc import Mapping
from copy import copy
from functools import partial
from typing import Generic, cast

import numpy as np
from msgspec import Struct

from ..arithmetic import Arithmetic, Floating, N
from ..band.intervals import ArrayEnds, Flag, Interval
from ..band.rounding import Model, Rounding
from ..band.witness import Witness, rounded_power
from ..formats import Array, binade
from ..rules import Round, Rule, advance, begin
from .tracer import Carried, Graph, TracedTerm, Undecided, Varies


class TracedFloating(Floating):
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def number(self, value: object) -> Array:
        return self.graph.array(value)


class TracedWitness(TracedFloating, Witness):
    def __init__(self, graph: Graph, model: Model, lean: int) -> None:
        Witness.__init__(self, model, lean)
        self.graph = graph

    def power(self, v: Array, n: int) -> Array:
        return self.graph.array(self.graph.call(rounded_power, v, n))


class TracedEnds(ArrayEnds):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph.dtype)
        self.graph = graph

    def convert(self, value: object) -> Array:
        return self.graph.array(value)

    def nonnegative(self, v: Array) -> bool:
        return bool(self.graph.term(v).low >= 0)

    def power_of_two(self, v: Array) -> Flag:
        exact: Array = (abs(v) == binade(v)) & (abs(v) > 0)
        return exact


class TracedRounding(Rounding[Array]):
    def __init__(self, graph: Graph, model: Model) -> None:
        super().__init__(model, TracedEnds(graph))
        self.graph = graph

    def setting(self, value: object) -> Interval[Array]:
        """Rounding to a format cannot be traced, so it is one operation. It never passes 0 or 1."""
        term, exact = self.graph.term(value), self.number(value)
        fmt, low = self.model.settings, 0 if term.low >= 0 else -np.inf
        high = min(abs(term.high) * (1 + 2 * fmt.u) + fmt.tiny, 1) if term.high <= 1 else np.inf
        ends = (self.graph.call(partial(self._held, k), term, low=low, high=high) for k in (0, 1))
        lo, hi = map(self.graph.array, ends)
        held = Interval(self.ends, lo, hi, exact.nonnegative, exact.power_of_two)
        self._leaves_range(fmt, held)
        return held

    def _held(self, end: int, value: Array) -> Array:
        return _ends(Rounding(self.model, ArrayEnds(self.graph.dtype)).setting(value))[end]


class Traced(Struct, Generic[N], frozen=True):
    step: N
    before: Mapping[str, N]
    after: Mapping[str, N]


class Recurrence:
    """Traces a rule on the inputs of `graph` named `t`, `lr`, `x` and `g`, in any number of arithmetics.

    `state` has the slots that do not begin at their start value. Unless the state is `carried` from
    round to round, every round begins from it.
    """

    def __init__(
        self,
        rule: Rule,
        graph: Graph,
        settings: Mapping[str, TracedTerm | bool],
        state: Mapping[str, TracedTerm],
        carried: bool = True,
    ) -> None:
        self.rule, self.graph, self.settings, self.state = rule, graph, settings, state
        self.carried = carried
        self.signs_lost = set[str]()  # slots that the trace cannot show to stay at 0 or above

    def round(self, a: Arithmetic[N], twin: Traced[N] | None = None) -> Traced[N]:
        """A `twin` has the same first state. What both update alike is carried only once."""
        s, first = begin(self.rule, a, self.settings, self.state)
        if not self.carried:
            return self._advanced(a, s, first)
        shared, flags = dict(twin.before) if twin else {}, dict(vars(a))
        while True:  # until what was assumed of the old state holds of the new
            own = {name: self._unknown(name, v) for name, v in first.items() if name not in shared}
            traced = self._advanced(a, s, shared | own)
            parted = {
                name for name in shared if twin and traced.after[name] is not twin.after[name]
            }
            lost = {
                name
                for name, v in own.items()
                if _nonnegative(v) > _nonnegative(traced.after[name])
            }
            if not (parted or lost):
                break
            shared = {name: v for name, v in shared.items() if name not in parted}
            self.signs_lost |= lost
            a.__dict__ = dict(flags)
        for name, old in own.items():
            self._carry(old, first[name], traced.after[name])
        return traced

    def _advanced(self, a: Arithmetic[N], s: Mapping[str, N], before: Mapping[str, N]) -> Traced[N]:
        t, lr, x, g = (self.graph.array(self.graph.inputs[name]) for name in ("t", "lr", "x", "g"))
        given = a.setting(lr), a.number(x), a.number(g)
        at_first = copy(a)  # before any flag of this round is raised

        def taken(a: Arithmetic[N], number: object) -> tuple[N, dict[str, N]]:
            return advance(self.rule, a, Round(s, before, cast(int, number), *given))

        try:
            step, after = taken(a, t)
        except Undecided:  # the rule treats the first round apart
            (first_step, first), (step, after) = taken(at_first, 1), taken(a, np.maximum(t, 2))
            step = _chosen(t == 1, first_step, step)
            after = {name: _chosen(t == 1, first[name], v) for name, v in after.items()}
            if isinstance(a, Rounding) and isinstance(at_first, Rounding):
                a.void = ((t == 1) & at_first.void) | ((t > 1) & a.void)
        return Traced(step, before, after)

    def sticky(self, flag: Flag) -> Flag:
        """Whether the flag was raised in this round or an earlier one."""
        if not self.carried:
            return flag
        earlier = self.graph.input("", Varies.BY_COORDINATE)
        ever: Flag = (earlier > 0) | flag
        self._carry(earlier, 0, np.where(self.graph.array(ever), 1, 0))
        return ever

    def _unknown(self, name: str, like: N) -> N:
        """New inputs, for a slot of the same kind."""
        if not isinstance(like, Interval):
            return cast(N, self.graph.input("", Varies.BY_COORDINATE))
        nonnegative = self.rule.state[name].nonnegative and like.nonnegative
        nonnegative &= name not in self.signs_lost
        low = 0 if nonnegative else -np.inf
        lo, hi = (self.graph.array(self.graph.input("", Varies.BY_COORDINATE, low)) for _ in (0, 1))
        return cast(N, Interval(like.ends, lo, hi, nonnegative))

    def _carry(self, old: object, first: object, new: object) -> None:
        for ends in zip(_ends(old), _ends(first), _ends(new), strict=True):
            self.graph.carried.append(Carried(*map(self.graph.term, ends)))


def _ends(v: object) -> tuple[Array, ...]:
    """Those of an interval, or a plain number itself."""
    return (v.lo, v.hi) if isinstance(v, Interval) else (cast(Array, v),)


def _nonnegative(v: object) -> bool:
    return isinstance(v, Interval) and v.nonnegative


def _chosen(condition: Array, p: N, q: N) -> N:
    ends = [np.where(condition, *pair) for pair in zip(_ends(p), _ends(q), strict=True)]
    if isinstance(p, Interval) and isinstance(q, Interval):
        return cast(N, Interval(p.ends, ends[0], ends[1], p.nonnegative and q.nonnegative))
    return cast(N, ends[0])
