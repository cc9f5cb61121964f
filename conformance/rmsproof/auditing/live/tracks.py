"""One parameter of a watched optimizer: copied before each step, and read after it."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import torch
from msgspec.structs import replace

from rmsproof_spec.arithmetic import Floating
from rmsproof_spec.deviations import Formula
from rmsproof_spec.formats import FORMATS, Array
from rmsproof_spec.rules import Rule, Settings, begin

from ...model.foreign import Native
from ...model.observation import Observation
from ..explaining import ROUNDS_AFTER, sampled_columns
from ..judging import Judge, Plan, Schedule, after_key, before_key, judge_for
from ..skipping import GLANCE
from ..tally import EVENT, Bin, Kind, Tally
from .continuity import Glimpse, glimpsed
from .groups import Forms, keys_of
from .samples import SAMPLED_ROUNDS, Sample
from .steps import TensorStep, started

_FORMATS = {getattr(torch, name): fmt for name, fmt in FORMATS.items()}
_BITS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


@lru_cache(256)
def _schedule(settings: Settings, lr: float, taken: int) -> Schedule:
    return Schedule(settings, np.array([lr]), taken)


@lru_cache(256)
def _state_keys(rule: Rule, present: tuple[str, ...]) -> dict[str, str]:
    return keys_of(rule.state, present)


class Unwatchable(Exception):
    """Why a parameter cannot be judged."""


class Track:
    """Rows run in the order of the parameter's memory, which its gradient and state usually share."""

    rounds = 1  # that its rows hold

    def __init__(
        self, name: str, parameter: Native, rule: Rule, state: Mapping[str, Native], own_state: bool
    ) -> None:
        self.name, self.parameter, self.rule, self.own_state = name, parameter, rule, own_state
        values = local(parameter)
        self.dtype, self.shape, self.size = values.dtype, tuple(values.shape), values.numel()
        plain = type(values.data) is torch.Tensor and values.layout == torch.strided
        if self.dtype not in _FORMATS or not plain or values.is_meta:
            raise Unwatchable(f"it is not a plain dense tensor of {', '.join(FORMATS)}")
        self.format = _FORMATS[self.dtype]
        self.order: tuple[int, ...] = () if values.is_contiguous() else values.dim_order()
        self.seeded = False  # its first step began from state that was put there beforehand
        self.fresh = not state or bool(state.get("step", 1) == 0)  # it has yet to be stepped
        self.had_state = False  # after the last step
        self.taken = 0  # earlier steps
        self.copies: dict[str, tuple[Native, Array]] = {}  # each as a tensor, and as a row
        self.rows: dict[str, Array] = {}  # the streams of the step under way
        self.carried: dict[Plan, list[list[Array]]] = {}  # by strip, where no state is exposed
        self.samples: list[Sample] = []
        self.failed = False

    def is_current(self) -> bool:
        return bool(
            self.parameter.dtype == self.dtype and local(self.parameter).shape == self.shape
        )

    def release(self) -> None:
        self.copies, self.rows, self.carried = {}, {}, {}

    def streams(self, rounds: slice, columns: slice) -> dict[str, Array]:
        return {name: row[:, columns] for name, row in self.rows.items()}

    # ---- Around the optimizer's step

    def before(
        self,
        state: Mapping[str, Native],
        lr: float,
        settings: Settings,
        forms: Forms,
        seedable: bool,
    ) -> None:
        """Unless it is `seedable`, a first step is held to the declared start."""
        self.lr, self.settings, self.extensions = lr, settings, self.rule.extensions(settings)
        self.forms, self.rows = forms, {"x": self._copy("x", local(self.parameter))}
        if (g := self.parameter.grad) is None:
            return
        if getattr(g, "placements", None) != getattr(self.parameter, "placements", None):
            raise Unwatchable("its gradient is sharded otherwise than itself")
        g = local(g) if g.layout == torch.strided else g.clone().coalesce().to_dense()
        self.rows["g"] = self._copy("g", g)
        self.fresh = self.fresh or (self.had_state and not state)  # the user has cleared it
        self.taken = 0 if self.fresh else int(state.get("step", self.taken))
        exposed = {k: self._copy(before_key(k), v) for k, v in self._exposed(state).items()}
        self.found = self._glimpse(state, exposed)
        if self.fresh and seedable and any(row.any() for row in exposed.values()):
            self.fresh, self.seeded = False, True
        if not self.fresh:
            self.rows |= {before_key(slot): row for slot, row in exposed.items()}

    def after(self, state: Mapping[str, Native]) -> Glimpse | None:
        self.rows["after"] = self._view("after", local(self.parameter))
        if "g" not in self.rows:
            return None
        self.had_state = bool(state)
        exposed = {k: self._view(after_key(k), v) for k, v in self._exposed(state).items()}
        self.rows |= {after_key(slot): row for slot, row in exposed.items()}
        return self._glimpse(state, exposed)

    def missed(self, state: Mapping[str, Native]) -> None:
        """After a step that was not watched."""
        if self.parameter.grad is not None:
            self.fresh, self.had_state = False, bool(state)
            self.taken, self.carried = self.taken + 1, {}

    def _glimpse(self, state: Mapping[str, Native], rows: Mapping[str, Array]) -> Glimpse:
        count = int(state["step"]) if "step" in state else None
        parts = {slot: glimpsed(row) for slot, row in rows.items()}
        return Glimpse((self.shape, self.order), bool(state), count, parts)

    def moves_at_a_glance(self) -> bool:
        return self.rows["x"][0, :GLANCE].tobytes() != self.rows["after"][0, :GLANCE].tobytes()

    def stillness(self, number: int) -> Tally:
        """The violations of a parameter that had no gradient, and so must not have moved."""
        (before,), (after,), tally = self.rows["x"], self.rows["after"], Tally()
        bits = f"u{before.itemsize}"
        changed = np.flatnonzero(before.view(bits) != after.view(bits))
        before, after = (row[changed].astype(np.float64) for row in (before, after))
        events = np.zeros(len(changed), EVENT)
        events["column"], events["kind"] = changed, Kind.VIOLATION
        events["quantity"], events["observed"], events["beyond"] = "x", after, np.inf
        events["x"] = events["lo"] = events["hi"] = before
        tally.note(events[(before != after) & ~np.isnan(before)], number, range(self.size))
        tally.bins[Bin.ZERO] = tally.violations
        return tally

    def step(self, formula: Formula) -> TensorStep:
        """From the optimizer's own state where all of it is exposed, and else from ours."""
        streams = {name: self.rows[name] for name in ("x", "after", "g")}
        judge, carried = judge_for(Plan(formula, self.format, tuple(self.settings))), None
        if all(after_key(slot) in self.rows for slot in judge.slots):
            judge = judge_for(replace(judge.plan, given=judge.slots, exposed=True))
        else:
            carried = self._carried(judge)
        for slot in judge.plan.given:
            before, after = self.rows.get(before_key(slot)), self.rows[after_key(slot)]
            if before is None:
                before = np.full_like(after, begin(judge.rule, Floating(), self.settings)[1][slot])
            streams |= {before_key(slot): before, after_key(slot): after}
        schedule = _schedule(self.settings, self.lr, self.taken if judge.counts_rounds else 0)
        return TensorStep(judge, schedule, streams, carried)

    def stepped(self, judge: Judge, tally: Tally) -> None:
        """Extend the samples. One begins with the watch, and one at the first violation."""
        failing = bool(tally.suspects) and not self.failed
        slots = () if self.fresh else judge.plan.given
        whole = slots and all(before_key(slot) in self.rows for slot in slots)
        if (failing or not self.samples) and (self.fresh or (whole and not judge.counts_rounds)):
            state = {slot: self.rows[before_key(slot)] for slot in slots}
            columns, rounds = (
                sampled_columns(tally, self.size),
                ROUNDS_AFTER if failing else SAMPLED_ROUNDS,
            )
            self.samples.append(Sample(columns, rounds, self.settings, state))
        for sample in self.samples:
            sample.extend(self.lr, self.settings, self.rows)
        self.failed, self.fresh, self.taken = self.failed or failing, False, self.taken + 1

    def observations(self, rule: Rule) -> list[Observation]:
        return [sample.observation(rule, self.format.name) for sample in self.samples]

    def _carried(self, judge: Judge) -> list[list[Array]]:
        if self.fresh:
            self.carried[judge.plan] = started(judge, self.settings, self.size)
        if judge.plan not in self.carried:
            raise Unwatchable(
                "its state is not under the usual names, so it must be watched from its first "
                "step, at every step, and with the same extensions throughout"
            )
        return self.carried[judge.plan]

    # ---- Tensors as rows

    def _exposed(self, state: Mapping[str, Native]) -> dict[str, Native]:
        """The parts of the state that are there under usual names."""
        alike = {
            key: part
            for key, v in (state.items() if self.own_state else ())
            if isinstance(v, torch.Tensor) and v.dtype in _FORMATS
            if (part := local(v)).shape == self.shape
        }
        return {slot: alike[key] for slot, key in _state_keys(self.rule, tuple(alike)).items()}

    def _copy(self, name: str, values: Native) -> Array:
        ordered = self._ordered(values)
        if name not in self.copies or self.copies[name][0].dtype != values.dtype:
            with torch.inference_mode(False):
                tensor = torch.empty(ordered.shape, dtype=values.dtype, device="cpu")
            self.copies[name] = tensor, _row(tensor)
        self.copies[name][0].copy_(ordered)
        return self.copies[name][1]

    def _view(self, name: str, values: Native) -> Array:
        ordered = self._ordered(values)
        readable = ordered.is_cpu and ordered.is_contiguous()
        return _row(ordered) if readable else self._copy(name, values)

    def _ordered(self, values: Native) -> Native:
        if _is_freed(values):
            raise Unwatchable("its storage, or that of its state, is freed around the step")
        return values.permute(self.order) if self.order else values


def local(tensor: Native) -> Native:
    """This process's shard of a DTensor."""
    return tensor.to_local() if hasattr(tensor, "to_local") else tensor


def is_absent(parameter: Native) -> bool:
    """Whether it is lazy and has yet to be made, or is offloaded."""
    if torch.nn.parameter.is_lazy(parameter):
        return True
    return parameter.layout == torch.strided and _is_freed(local(parameter))


def _is_freed(tensor: Native) -> bool:
    """Offloading leaves the shape, and nothing to read."""
    return not tensor.untyped_storage().nbytes()


def _row(tensor: Native) -> Array:
    """NumPy is handed the bits, as it takes no bfloat16. `numpy()` would pin the storage for good."""
    bits = tensor.detach().view(1, -1).view(_BITS[tensor.element_size()])
    return np.from_dlpack(bits).view(_FORMATS[tensor.dtype].dtype)
