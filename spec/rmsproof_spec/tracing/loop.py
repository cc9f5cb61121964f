"""A traced round, repeated over many rounds and coordinates on NumPy.

A round of a band takes hundreds of operations, and on a few coordinates each costs only its call. But
only a few lead from one state to the next. They run round by round, and the others once for a whole
stretch of rounds.
"""

from collections.abc import Iterable, Mapping
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..formats import Array
from .tracer import Carried, Graph, TracedTerm, needed

STRETCH = 1 << 13  # updates that one operation takes at once


class Program:
    """The operations that lead from some known terms to some wanted ones."""

    def __init__(self, wanted: Iterable[TracedTerm], known: Iterable[TracedTerm]) -> None:
        self.wanted, self.known = list(wanted), list(known)
        self.terms = needed(self.wanted, self.known)
        self._constants = {v.index: v.low for v in self.terms if v.op == "constant"}
        operations = [v for v in self.terms if v.args]
        last_reader = {arg.index: v.index for v in operations for arg in v.args}
        last_reader |= {v.index: -1 for v in self.wanted}
        self._steps = []
        for v in operations:
            args = [arg.index for arg in v.args]
            spent = {i for i in args if last_reader[i] == v.index}  # freed, they stay in the cache
            self._steps.append((v.index, v.function, args, spent))

    def __call__(self, *known: Array) -> list[Array]:
        values = self._constants | {v.index: k for v, k in zip(self.known, known, strict=True)}
        for index, function, args, spent in self._steps:
            values[index] = function(*[values[i] for i in args])
            for i in spent:
                del values[i]
        return [values[v.index] for v in self.wanted]


class Loop:
    """Gives the `outputs` for each round and coordinate, from three kinds of term.

    The `shared` ones are alike for all coordinates, and come in a table with a row for each round.
    The `streams` are inputs with a value for each round and coordinate. The `carried` ones are state.
    """

    def __init__(
        self, graph: Graph, outputs: Iterable[object], dtype: DTypeLike | None = None
    ) -> None:
        self.graph, self.dtype = graph, dtype or graph.dtype
        self.outputs = [graph.term(v) for v in outputs]
        self.carried = _recurring(self.outputs, graph.carried)
        state, following = [c.term for c in self.carried], [c.following for c in self.carried]
        results = [*self.outputs, *following]
        terms = needed(results)
        self.shared = _frontier(terms, results, {v.index for v in terms if v.by_coordinate})
        self.streams = {v.name: v for v in terms if v.name and v.by_coordinate}
        self.reads = {v.name for v in terms if v.name}
        inputs = [*self.shared, *self.streams.values()]
        self.round = Program(results, [*inputs, *state])

        through = {v.index for v in state}  # what depends on the state
        for v in needed(following):
            if any(arg.index in through for arg in v.args):
                through.add(v.index)
        self._stateless = Program(_frontier(needed(following), following, through), inputs)
        self._chain = Program(following, [*self._stateless.wanted, *state])
        self._table = _from_inputs(self.shared)
        self._first = _from_inputs([c.first for c in self.carried])

    def table(self, inputs: Mapping[str, ArrayLike], rounds: int) -> Array:
        """Of the shared terms, from inputs that have one value, or one for each round."""
        return np.ascontiguousarray(self._rows(self._table, inputs, rounds).T)

    def start(self, inputs: Mapping[str, ArrayLike], columns: int) -> Array:
        """The state before the first round, from inputs that have one value, or one for each column."""
        return self._rows(self._first, inputs, columns)

    def _rows(self, program: Program, inputs: Mapping[str, ArrayLike], length: int) -> Array:
        rows = np.empty((len(program.wanted), length), self.graph.dtype)
        with np.errstate(all="ignore"):
            known = (np.asarray(inputs[v.name], self.graph.dtype) for v in program.known)
            for row, values in zip(rows, program(*known), strict=True):
                row[:] = values
        return rows

    def run(self, table: Array, streams: Mapping[str, Array], state: Array) -> Array:
        """The outputs, as (outputs, rounds, columns). `state` is advanced in place."""
        rounds, columns = len(table), state.shape[1]
        results = np.empty((len(self.outputs), rounds, columns), self.dtype)
        height = max(1, STRETCH // columns)
        for t, j in product(range(0, rounds, height), range(0, columns, STRETCH)):
            rows, part = slice(t, t + height), slice(j, j + STRETCH)
            shared = zip(self.shared, table[rows].T[..., None], strict=True)
            inputs = [values > 0 if v.is_flag else values for v, values in shared]
            with np.errstate(all="ignore"):
                inputs += (streams[name][rows, part].astype(state.dtype) for name in self.streams)
                self._stretch(inputs, state[:, part], results[:, rows, part])
        return results

    def _stretch(self, inputs: list[Array], state: Array, results: Array) -> None:
        shape = results.shape[1:]
        states = np.empty((len(state), *shape), state.dtype)  # before each round
        states[:, 0] = state
        if shape[0] > 1 and len(state):
            rows = [np.broadcast_to(values, shape) for values in self._stateless(*inputs)]
            now = list(state)
            for t in range(1, shape[0]):
                now = self._chain(*[values[t - 1] for values in rows], *now)
                for history, values in zip(states, now, strict=True):
                    history[t] = values
        computed = self.round(*inputs, *states)
        for result, values in zip(results, computed, strict=False):
            result[:] = values
        for row, values in zip(state, computed[len(results) :], strict=True):
            row[:] = np.broadcast_to(values, shape)[-1]


def _from_inputs(wanted: list[TracedTerm]) -> Program:
    return Program(wanted, (v for v in needed(wanted) if v.name))


def _frontier(
    terms: list[TracedTerm], results: list[TracedTerm], inside: set[int]
) -> list[TracedTerm]:
    """What the terms `inside` read from the others, with the results that are not inside."""
    read = [*results, *(arg for v in terms if v.index in inside for arg in v.args)]
    return list({v.index: v for v in read if v.index not in inside and v.varies}.values())


def _recurring(outputs: list[TracedTerm], carried: list[Carried]) -> list[Carried]:
    """The state that these terms need, now or in a later round."""
    live: list[Carried] = []
    while True:
        read = {v.index for v in needed([*outputs, *(c.following for c in live)])}
        found = [c for c in carried if c.term.index in read]
        if len(found) == len(live):
            return found
        live = found
