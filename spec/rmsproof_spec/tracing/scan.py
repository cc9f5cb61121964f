"""The band of a long run, many rounds at once.

A round of a band takes hundreds of operations, and on a few coordinates each costs only its call. But
only a few lead from one state to the next. Tracing tells which: they run round by round, and the others
once for a whole stretch of rounds.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, Generic, cast

import numpy as np

from ..arithmetic import Arithmetic, Floating, N
from ..band import bounds
from ..band.bounds import Band, Run, enclosing, rounds, working_dtype
from ..band.intervals import ArrayEnds, Interval
from ..band.rounding import Model, Rounding
from ..formats import Array
from ..rules import Round, Rule, begin
from .recurrence import Recurrence, ends_of, recurring
from .tracer import (
    OPERATIONS,
    Graph,
    TracedEnds,
    TracedFloating,
    Undecided,
    Varies,
    evaluate,
    needed,
)

LONG, THIN = 32, 512  # from so many rounds, of up to so many coordinates, a scan is quicker
STRETCH = 1 << 13  # updates: each operation leaves an array of them


def band(rule: Rule, model: Model, run: Run) -> Band:
    """The same as `bounds.band`, to the bit."""
    if len(run.grads) >= LONG and 0 < run.grads[0].size <= THIN:
        with suppress(Undecided), np.errstate(all="ignore"):
            return _scanned(rule, model.under(rule), run)
    return bounds.band(rule, model, run)


def _scanned(rule: Rule, model: Model, run: Run) -> Band:
    """Round 1 is taken as usual, since a rule may treat it apart."""
    dtype, (count, *shape) = working_dtype(model), run.grads.shape
    lr = np.array(list(islice(rule.scheduled(run.lr), 1, count)))
    lr = lr.reshape(count - 1, *[1] * (1 + len(shape) - lr.ndim), *lr.shape[1:])

    def stacked(a: Arithmetic[N], before: dict[str, N]) -> Round[N]:
        x, g = a.number(run.x[1:count]), a.number(run.grads[1:])
        return Round(begin(rule, a, run.settings)[0], before, 2, a.setting(lr), x, g)

    plain, graph = Floating(dtype), Graph(dtype)
    exact, void = np.empty((count, *shape), dtype), np.empty((count, *shape), bool)
    exact[0], exact_state = next(rounds(rule, plain, run))
    scan = Scan(rule, TracedFloating(graph), graph, stacked(plain, exact_state))
    (exact[1:],) = scan.values([scan.round.step])

    a, traced = Rounding(model, ArrayEnds(dtype)), Rounding(model, TracedEnds(graph))
    step, state = next(rounds(rule, a, run))
    slots, void[0] = list(exact_state), a.void
    lo, hi = np.empty((2, 1 + len(slots), count, *shape), dtype)
    for k, interval in enumerate((step, *(state[name] for name in slots))):
        lo[k, 0], hi[k, 0] = interval.lo, interval.hi
    later = Rounding(model, ArrayEnds(dtype))
    bands = Scan(rule, traced, graph, stacked(later, state))
    intervals = (bands.round.step, *(bands.round.after[name] for name in slots))
    values = bands.values([traced.void, *(end for v in intervals for end in ends_of(v))])
    void[1:], lo[:, 1:], hi[:, 1:] = (values[0] > 0) | later.void, values[1::2], values[2::2]
    return enclosing(exact, lo, hi, np.logical_or.accumulate(void), slots)


class Scan(Generic[N]):
    """The rounds from `at.t` on, whose `lr`, `x` and `g` are arrays stacked in `at`, with as many axes
    each. `round` is any one of them under `a`, whose numbers are terms of `graph`."""

    def __init__(self, rule: Rule, a: Arithmetic[N], graph: Graph, at: Round[N]) -> None:
        self.graph = graph
        self.shape: tuple[int, ...] = cast(Array, ends_of(at.g)[0]).shape
        self._fixed: dict[int, Array] = {}  # the values of inputs, by the index of the term
        self._stacked: dict[int, Array] = {}
        s = {name: self._input(v, self._fixed) for name, v in at.s.items()}
        numbers = at.t + np.indices(self.shape, sparse=True)[0]
        t = self._term(numbers, self._stacked, Varies.BY_ROUND, at.t, np.inf)
        lr, x, g = (self._input(v, self._stacked) for v in (at.lr, at.x, at.g))
        like = {name: self._input(v, {}) for name, v in at.before.items()}
        self.round = Recurrence(rule, a, graph, Round(s, like, t, lr, x, g))
        self._first = {  # the state's
            term.index: np.asarray(value, graph.dtype)
            for name, v in at.before.items()
            for term, value in zip(ends_of(self.round.before[name]), ends_of(v), strict=True)
        }

    def values(self, outputs: Sequence[Any]) -> Array:
        """Of each of these terms, in each round."""
        terms = [self.graph.term(v) for v in outputs]
        live = recurring(terms, self.round.following)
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
