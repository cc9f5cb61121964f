"""One parameter of a watched optimizer: copied before each step, and judged after it."""

from collections.abc import Mapping
from functools import lru_cache
from operator import is_
from typing import Any

import numpy as np
import torch

from rmsproof_spec.arithmetic import Floating
from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import FORMATS, Array
from rmsproof_spec.rules import Settings, begin

from ..codes import BINS, Bin, Kind
from ..explaining import ROUNDS_AFTER, sampled_columns
from ..kernel import Kernel, Tile, kernel_for
from ..plan import Plan
from ..program import Details
from ..tally import Tally
from ..workers import Task
from .groups import state_keys
from .mirrors import Mirrors, stream_of

WORTH_A_TASK = 1 << 13  # updates; fewer are judged on the spot
SAMPLED_ROUNDS = 64  # from the first watched step, so that a diagnosis sees the run begin


class Unwatchable(Exception):
    """Why a parameter cannot be judged."""


class Sample:
    """A few coordinates' run, for as long as it is one unbroken run with the same settings."""

    def __init__(
        self, columns: Array, rounds: int, settings: Settings, start: Array | None
    ) -> None:
        self.columns, self.rounds, self.settings = columns, rounds, settings
        self.accumulator = None if start is None else start[0, columns].astype(np.float64)
        self.steps: list[tuple[float, Array, Array, Array]] = []  # η, x, g, and x after

    def extend(self, lr: float, settings: Settings, streams: list[Array]) -> None:
        if len(self.steps) < self.rounds:
            before, after, g = (v.take(self.columns) for v in streams[:3])
            joins = not self.steps or self.steps[-1][3].tobytes() == before.tobytes()
            if joins and settings == self.settings:
                self.steps.append((lr, before, g, after))
            else:
                self.rounds = 0

    def arrays(self) -> tuple[Array, Array, Array, Array | None]:
        lr, before, grads, after = (np.array(v, np.float64) for v in zip(*self.steps, strict=True))
        return lr, np.concatenate([before[:1], after]), grads, self.accumulator


@lru_cache(256)
def _prepared(
    formula: Formula, dtype: str, settings: Settings, exposed: bool
) -> tuple[Kernel, Array]:
    plan = Plan(formula, FORMATS[dtype], tuple(settings.given()), exposed)
    kernel = kernel_for(plan, stream_of(plan.format).dtype)
    return kernel, kernel.fixed(settings)


@lru_cache(256)
def _schedule(kernel: Kernel, lr: float, taken: int) -> Array:
    return kernel.schedule(np.array([lr]), taken)


class Track:
    def __init__(
        self, name: str, parameter: Any, state: Mapping[str, Any], own_state: bool
    ) -> None:
        self.name, self.parameter, self.own_state = name, parameter, own_state
        self.dtype = parameter.dtype
        self.shape, self.size = tuple(parameter.shape), parameter.numel()
        spelt = str(parameter.dtype).removeprefix("torch.")
        if spelt not in FORMATS or type(parameter.data) is not torch.Tensor or parameter.is_sparse:
            raise Unwatchable(f"it is not a plain dense tensor of {', '.join(FORMATS)}")
        self.format = FORMATS[spelt]
        self.mirrors = Mirrors(parameter, self.format)
        self.fresh = not state or bool(state.get("step", 1) == 0)  # it has yet to be stepped
        self.had_state = False  # after the last step
        self.keys = {} if self.fresh else state_keys(state, parameter)
        self.taken = 0  # earlier steps
        self.tiles: dict[Kernel, tuple[list[Array], list[Tile]]] = {}  # with the arrays they read
        self.carried: dict[Plan, list[Array]] = {}  # our own band, where the state is not exposed
        self.samples: list[Sample] = []
        self.streams: list[Array] = []  # of the last step
        self.failed = False

    def is_current(self) -> bool:
        return bool(self.parameter.dtype == self.dtype and self.parameter.shape == self.shape)

    def release(self) -> None:
        self.mirrors.release()
        self.carried, self.tiles, self.streams = {}, {}, []

    def before(self, state: Mapping[str, Any]) -> dict[str, Any]:
        """The tensors to copy before the step, by name."""
        g = self.parameter.grad
        self.has_gradient = g is not None
        if g is None:
            return {"x": self.parameter}
        g = g if g.layout == torch.strided else g.clone().coalesce().to_dense()
        self.fresh = self.fresh or (self.had_state and not state)  # the user has cleared it
        self.taken = 0 if self.fresh else int(state.get("step", self.taken))
        kept = {field: state[key] for field, key in self.keys.items() if state.get(key) is not None}
        self.kept = set(kept)
        return {"x": self.parameter, "g": g, **kept}

    def stillness(self, number: int) -> Tally | None:
        """The violations of a parameter that had no gradient, and so must not have moved."""
        before, after = self.mirrors.copied("x"), self.mirrors.live("x", self.parameter)
        bits = f"u{before.itemsize}"
        if np.array_equal(before.view(bits), after.view(bits)):
            return None
        moved = (before != after) & ~np.isnan(before)
        if not moved.any():
            return None
        tally, code, zero = Tally(), Kind.X * BINS + Bin.ZERO, np.zeros_like(before)
        details = (v[moved].astype(np.float64) for v in (moved * code, after, before, before, zero))
        tally.note(np.argwhere(moved).T, Details(*details), before, zero, (number, 0))
        tally.counts[code] = moved.sum()
        return tally

    def after(
        self, state: Mapping[str, Any], formula: Formula, lr: float, settings: Settings, number: int
    ) -> tuple[Tally, list[Task]]:
        """The tally of step `number`, and the tasks that have yet to fill it."""
        kernel, fixed = _prepared(formula, self.format.name, settings, True)
        if any(state.get(self.keys.get(field, "")) is None for field in kernel.program.own):
            self.keys = state_keys(state, self.parameter)
        mirrors, self.had_state = self.mirrors, bool(state)
        self.streams = [mirrors.copied("x"), mirrors.live("x", self.parameter), mirrors.copied("g")]
        self.exposed = self.own_state and kernel.program.own.keys() <= self.keys.keys()
        if not self.exposed:
            kernel, fixed = _prepared(formula, self.format.name, settings, False)
        for field in kernel.program.own:
            now = state[self.keys[field]]
            if self.fresh or field not in self.kept:
                start = getattr(begin(formula.rule, Floating(), settings)[1], field)
                mirrors.copy(field, torch.tensor(start).to(now.dtype))
            self.streams += mirrors.copied(field), mirrors.live(field, now)
        schedule = _schedule(kernel, lr, self.taken if kernel.program.counts_rounds else 0)
        tiles = self._tiles(kernel, fixed)
        if self.size < WORTH_A_TASK:
            tiles[0].tally.clear()
            tiles[0].run(fixed, schedule, (number, 0))
            return tiles[0].tally, []
        tally = Tally()

        def task(part: slice, tile: Tile) -> Task:
            tile.tally.clear()
            tile.run(fixed, schedule, (number, part.start))
            tally.add(tile.tally)
            yield tile.size

        return tally, list(map(task, mirrors.parts, tiles))

    def _tiles(self, kernel: Kernel, fixed: Array) -> list[Tile]:
        streams, tiles = self.tiles.get(kernel, ([], []))
        if self.fresh or not (tiles and all(map(is_, self.streams, streams))):
            parts = self.mirrors.parts
            states = [fixed[:0]] * len(parts) if self.exposed else self._carried(kernel, fixed)
            tiles = [
                Tile(kernel, [v[:, part] for v in self.streams], state, Tally())
                for part, state in zip(parts, states, strict=True)
            ]
            self.tiles[kernel] = self.streams, tiles
        return tiles

    def _carried(self, kernel: Kernel, fixed: Array) -> list[Array]:
        if self.fresh:
            widths = (part.stop - part.start for part in self.mirrors.parts)
            self.carried[kernel.plan] = [kernel.initial(fixed).repeat(n, axis=1) for n in widths]
        if kernel.plan not in self.carried:
            raise Unwatchable(
                "its state is not under the usual names, so it must be watched from its first "
                "step, with the same extensions throughout"
            )
        return self.carried[kernel.plan]

    def stepped(self, lr: float, settings: Settings, tally: Tally) -> None:
        """Extend the samples. One begins with the watch, and one at the first violation."""
        failing = bool(tally.suspects) and not self.failed
        simple = not (settings.momentum or settings.centered or settings.lr_decay)
        if (failing or not self.samples) and (self.fresh or (self.exposed and simple)):
            start = None if self.fresh else self.mirrors.copied("accumulator")
            rounds = ROUNDS_AFTER if failing else SAMPLED_ROUNDS
            self.samples.append(Sample(sampled_columns(tally, self.size), rounds, settings, start))
        for sample in self.samples:
            sample.extend(lr, settings, self.streams)
        self.failed, self.fresh, self.taken = self.failed or failing, False, self.taken + 1
