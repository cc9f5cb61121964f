"""Many rounds of a rule at once, on arrays.

A round of a band takes hundreds of operations, and on a few coordinates each costs only its call. But
only a few lead from one state to the next. Tracing tells which: they run round by round, and the others
once for a whole stretch of rounds.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import astuple, replace

from ..arithmetic import Arithmetic
from ..band.intervals import Interval, ends_of
from ..formats import Array
from ..rules import Round, Rule, State, advance
from .tracer import OPERATIONS, Graph, TracedEnds, Undecided, Varies, evaluate, needed, recurring

STRETCH = 1 << 13  # updates: each operation leaves an array of them


class Scan:
    """Rounds after the first, whose `lr`, `x` and `g` are stacked in `at`, with as many axes each.

    `step` and `state` are what any one of them gives under `a`, whose numbers are terms of `graph`.
    """

    def __init__(self, rule: Rule, a: Arithmetic, graph: Graph, at: Round) -> None:
        self.graph, self.shape = graph, ends_of(at.g)[0].shape
        self._fixed: dict[int, Array] = {}  # the values of inputs, by the index of the term
        self._stacked: dict[int, Array] = {}
        self._first: dict[int, Array] = {}  # of the state
        numbers = {k: v for k, v in at.s.given().items() if v is not True}
        s = replace(at.s, **{k: self._input(v, self._fixed) for k, v in numbers.items()})
        taken = at.before.t + np.indices(self.shape, sparse=True)[0]
        t = self._term(taken, self._stacked, Varies.BY_ROUND, 1, np.inf)
        lr, x, g = (self._input(v, self._stacked) for v in (at.lr, at.x, at.g))
        accumulator, *others = astuple(at.before)[1:]
        before = [self._carried(accumulator, True), *(self._carried(v, False) for v in others)]
        self.step, self.state = advance(rule, a, Round(s, State(t, *before), lr, x, g))
        if getattr(before[0], "nonnegative", False) and not self.state.accumulator.nonnegative:
            raise Undecided
        self._next = {
            old.index: graph.term(new)
            for pair in zip(before, astuple(self.state)[1:], strict=True)
            for old, new in zip(*map(ends_of, pair), strict=True)
        }

    def values(self, outputs: Sequence[Any]) -> Array:
        """Of each of these terms, in each round."""
        terms = [self.graph.term(v) for v in outputs]
        live = recurring(terms, self._next)
        chain, direct = [], []  # what the next state needs: through this one, or from inputs alone
        through = set(live)
        for term in needed(live.values()):
            if any(v.index in through for v in term.args):
                through.add(term.index)
                chain.append((term.index, OPERATIONS[term.op], [v.index for v in term.args]))
            elif term.index not in live:
                direct.append(term)
        read = {i for _, _, args in chain for i in args} | {v.index for v in live.values()}

        results = np.empty((len(terms), *self.shape), self.graph.dtype)
        state = {i: self._first[i] for i in live}
        stretch = max(1, STRETCH // results[0, 0].size)
        for start in range(0, len(results[0]), stretch):
            part = results[:, start : start + stretch]
            values = self._fixed | {i: v[start : start + stretch] for i, v in self._stacked.items()}
            evaluate(direct, values)
            rows = {i: np.broadcast_to(values[i], part.shape[1:]) for i in read - through}
            states = {i: np.empty_like(part[0]) for i in live}
            for t in range(part.shape[1]):
                now = state | {i: v[t] for i, v in rows.items()}
                for i, operation, args in chain:
                    now[i] = operation(*[now[j] for j in args])
                for i, following in live.items():
                    states[i][t], state[i] = now[i], now[following.index]
            known = evaluate(needed(terms), values | states)
            for row, term in zip(part, terms, strict=True):
                row[:] = known[term.index]
        return results

    def _term(self, v: Any, values: dict[int, Array], *known: Any) -> Any:
        term = self.graph.input(*known)
        values[term.index] = np.asarray(v, self.graph.dtype)
        return term

    def _input(self, v: Any, values: dict[int, Array]) -> Any:
        """Of the values the trace knows only whether all are at least 0, or at most 1."""
        if isinstance(v, Interval):
            lo, hi, exact = (self._input(w, values) for w in (v.lo, v.hi, v.power_of_two))
            return Interval(TracedEnds(self.graph), lo, hi, v.nonnegative, exact > 0)
        low, high = 0 if np.all(v >= 0) else -np.inf, 1 if np.all(v <= 1) else np.inf
        return self._term(v, values, Varies.BY_COORDINATE, low, high)

    def _carried(self, v: Any, keeps_sign: bool) -> Any:
        nonnegative = keeps_sign and isinstance(v, Interval) and v.nonnegative
        known = Varies.BY_COORDINATE, 0 if nonnegative else -np.inf
        ends = [self._term(end, self._first, *known) for end in ends_of(v)]
        if isinstance(v, Interval):
            return Interval(TracedEnds(self.graph), ends[0], ends[1], nonnegative)
        return ends[0]
