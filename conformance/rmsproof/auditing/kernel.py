"""Running a `Program` on a tile of updates: compiled where llvmlite is installed, else on NumPy."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec
from itertools import product
from typing import Any

import numpy as np

from rmsproof_spec.formats import Array
from rmsproof_spec.rules import Settings
from rmsproof_spec.tracing.tracer import Term, evaluate, needed

from .codes import BINS, CODES
from .plan import Plan
from .program import Details, Program
from .tally import Tally

TILE = 1 << 18  # updates in one call, at most
_STRIP = 4096  # columns that NumPy takes at once: each operation leaves an array of them


class _Scratch(threading.local):
    """The notes and the list of `machine.loops.Loops`, which stores a whole vector at the list's end."""

    def __init__(self) -> None:
        self.notes = np.empty((TILE, 2 + len(Details._fields)))
        self.columns = np.empty(2 * TILE, np.int32)
        self.addresses = self.notes.ctypes.data, self.columns.ctypes.data


_scratch = _Scratch()


def has_compiler() -> bool:
    return find_spec("llvmlite") is not None


class Kernel:
    """`stream` is the dtype that the trace is given in: float64, float32 or bfloat16."""

    def __init__(self, plan: Plan, stream: Any) -> None:
        self.plan, self.stream, self.program = plan, np.dtype(stream), Program(plan)
        self.compiled: Callable[..., int] | None = None
        if has_compiler():
            from .machine.compiler import compilable, compiled

            self.compiled = compiled(self.program, self.stream) if compilable(plan.dtype) else None

    def fixed(self, settings: Settings) -> Array:
        return self.plan.held(np.array([getattr(settings, name) for name in self.plan.numbers]))

    def schedule(self, lr: Array, taken: int) -> Array:
        """The rows for rounds with these rates, after `taken` earlier ones."""
        return np.column_stack([self.plan.held(lr), np.arange(taken, taken + len(lr))])

    def initial(self, fixed: Array) -> Array:
        """The state of a coordinate before its first round, as a column."""
        terms = [carried.initial for carried in self.program.carried]
        values = evaluate(needed(terms), _bound(self.program.fixed, fixed.ravel()))
        return np.array([values[term.index] for term in terms], self.plan.dtype)[:, None]


kernel_for = cache(Kernel)


def speed_notes(updates: int) -> list[str]:
    slow = updates > 4 * TILE and not has_compiler()
    return ['this ran on NumPy; for the compiled kernel: pip install ".[audit]"'] * slow


class Tile:
    """A kernel, set to some arrays. A watch runs the same tile again after every step.

    Each stream is (rounds, columns), of the kernel's `stream`, with contiguous rows. `state` is
    contiguous, with a row for each number that the program carries.
    """

    def __init__(
        self, kernel: Kernel, streams: Sequence[Array], state: Array, tally: Tally
    ) -> None:
        self.kernel, self.streams, self.state = kernel, streams, state
        self.tally, self.size, self.shape = tally, streams[0].size, streams[0].shape
        assert 0 < self.size <= TILE and all(v.shape == self.shape for v in streams)
        arguments = [*self.shape, state.ctypes.data, tally.counts.ctypes.data]
        for stream in streams:
            arguments += (stream.ctypes.data, stream.strides[0])
        self._arguments = (ctypes.c_int64 * len(arguments))(*arguments)

    def run(self, fixed: Array, schedule: Array, corner: tuple[int, int]) -> None:
        """Judge these updates, the first of which is at `corner`, and advance the state."""
        if compiled := self.kernel.compiled:
            settings = fixed.tobytes(), schedule.tobytes()  # quicker than asking for an address
            notes = _scratch.notes[: compiled(*_scratch.addresses, *settings, self._arguments)]
        else:
            notes = self._interpreted(fixed, schedule)
        if len(notes):
            places = notes[:, :2].T.astype(np.intp)
            x, _, g, *_ = self.streams
            self.tally.note(places, Details(*notes[:, 2:].T), x, g, corner)

    def _interpreted(self, fixed: Array, schedule: Array) -> Array:
        program, (rounds, columns) = self.kernel.program, self.shape
        details = np.empty((len(Details._fields), rounds, columns))
        order = needed([*program.details, *program.following])
        inputs = [*program.fixed, *program.scheduled, *program.streams]
        inputs += (carried.term for carried in program.carried)
        for t, start in product(range(rounds), range(0, columns, _STRIP)):
            part = slice(start, start + _STRIP)
            arrays = (v[t, part].astype(program.plan.dtype) for v in self.streams)
            given = [*fixed.ravel(), *schedule[t], *arrays, *self.state[:, part].copy()]
            values = evaluate(order, _bound(inputs, given))
            with np.errstate(all="ignore"):
                for row, term in zip(self.state, program.following, strict=True):
                    row[part] = values[term.index]
                for row, term in zip(details, program.details, strict=True):
                    row[t, part] = values[term.index]
        self.tally.counts += np.bincount(details[0].astype(int).ravel(), minlength=CODES)
        amiss = details[0] >= BINS
        return np.column_stack([np.argwhere(amiss), details[:, amiss].T])


def _bound(terms: Sequence[Term], values: Any) -> dict[int, Any]:
    return {term.index: value for term, value in zip(terms, values, strict=True)}
