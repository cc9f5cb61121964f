"""Running a `Program` on a tile of updates: compiled where llvmlite is installed, else on NumPy."""

import threading
from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from rmsproof_spec.formats import Array
from rmsproof_spec.rules import Settings
from rmsproof_spec.tracer import OPERATIONS, Term, needed

from .codes import BINS, CODES
from .plan import Plan
from .program import Details, Program
from .tally import Tally

TILE = 1 << 18  # updates in one call, at most
_STRIP = 4096  # columns that NumPy takes at once: each operation leaves an array of them


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.details = np.zeros((len(Details._fields), TILE))
        self.address = self.details.ctypes.data


_scratch = _Scratch()


class Kernel:
    """`stream` is the dtype that the trace is given in: float32 or float64."""

    def __init__(self, plan: Plan, stream: Any, compile: bool = True) -> None:
        self.plan, self.stream, self.program = plan, np.dtype(stream), Program(plan)
        self.compiled: Callable[..., int] | None = None
        if compile and find_spec("llvmlite"):
            from .compiler import compilable, compiled

            self.compiled = compiled(self.program, stream) if compilable(plan.dtype) else None

    def fixed(self, settings: Settings) -> Array:
        return self.plan.held(np.array([getattr(settings, name) for name in self.plan.numbers]))

    def schedule(self, lr: Array, taken: int) -> Array:
        """The rows for rounds with these rates, after `taken` earlier ones."""
        return np.column_stack([self.plan.held(lr), np.arange(taken, taken + len(lr))])

    def initial(self, fixed: Array) -> Array:
        """The state of a coordinate before its first round, as a column."""
        terms = [carried.initial for carried in self.program.carried]
        values = _evaluate(needed(terms), _bound(self.program.fixed, fixed.ravel()))
        return np.array([values[term.index] for term in terms], self.plan.dtype)[:, None]

    def run(
        self,
        fixed: Array,
        schedule: Array,
        streams: Sequence[Array],
        state: Array,
        tally: Tally,
        corner: tuple[int, int],
    ) -> None:
        """Judge the updates from `corner` on, and advance `state`.

        Each stream is (rounds, columns), of `self.stream`, with contiguous rows; the rest are contiguous.
        """
        rounds, columns = streams[0].shape
        assert 0 < rounds * columns <= TILE and len(schedule) == rounds
        if self.compiled:
            tables = (fixed, schedule, state, tally.counts)
            arguments = [_scratch.address, *(table.ctypes.data for table in tables)]
            for stream in streams:
                arguments += (stream.ctypes.data, stream.strides[0])
            highest = self.compiled(rounds, columns, TILE, *arguments)
        else:
            highest = self._interpreted(fixed, schedule, streams, state, tally.counts)
        if highest >= BINS:
            details = _scratch.details[:, : rounds * columns].reshape(-1, rounds, columns)
            tally.note(Details(*details), streams[0], streams[2], corner)
            details[0] = 0  # the screen leaves these as they are

    def _interpreted(
        self, fixed: Array, schedule: Array, streams: Sequence[Array], state: Array, counts: Array
    ) -> int:
        program, (rounds, columns) = self.program, streams[0].shape
        details = _scratch.details[:, : rounds * columns].reshape(-1, rounds, columns)
        order = needed([*program.details, *(carried.following for carried in program.carried)])
        for t in range(rounds):
            for start in range(0, columns, _STRIP):
                part = slice(start, start + _STRIP)
                inputs = [*program.fixed, *program.scheduled, *program.streams]
                arrays = [v[t, part].astype(self.plan.dtype) for v in streams]
                values = _bound(inputs, [*fixed.ravel(), *schedule[t], *arrays])
                values |= _bound([c.term for c in program.carried], state[:, part].copy())
                _evaluate(order, values)
                for row, carried in zip(state, program.carried, strict=True):
                    row[part] = values[carried.following.index]
                with np.errstate(all="ignore"):
                    for row, term in zip(details, program.details, strict=True):
                        row[t, part] = values[term.index]
        counts += np.bincount(details[0].astype(int).ravel(), minlength=CODES)
        return int(details[0].max())


kernel_for = cache(Kernel)


def _bound(terms: Sequence[Term], values: Any) -> dict[int, Any]:
    return {term.index: value for term, value in zip(terms, values, strict=True)}


def _evaluate(order: Sequence[Term], values: dict[int, Any]) -> dict[int, Any]:
    with np.errstate(all="ignore"):
        for term in order:
            if term.op == "constant":
                values[term.index] = term.low
            elif term.op != "input":
                values[term.index] = OPERATIONS[term.op](*(values[v.index] for v in term.args))
    return values
