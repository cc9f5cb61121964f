"""`watch`: an audit inside a live torch training loop. It only ever reads."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, Self

from rmsproof_spec.deviations import Formula
from rmsproof_spec.dialects import Dialect
from rmsproof_spec.rules import Settings, unchanged

from ...errors import UsageError
from ...model.options import load_dialect
from .. import explaining
from ..codes import Kind
from ..kernel import speed_notes
from ..report import AuditReport, Entry, Update, first_of, summary
from ..settings import chosen_conventions, convention_of, relevant
from ..tally import Tally
from ..workers import Task, Team, share_out
from .groups import Groups

if TYPE_CHECKING:
    from .tracks import Track

CACHED = 1 << 21  # parameters: the copies of fewer may stay in the cache

Options = frozenset[str]
_relevant = cache(relevant)


@lru_cache
def _candidates(formulas: tuple[Formula, ...], settings: Settings) -> tuple[Options, list[Formula]]:
    """The extensions in use, and those of the formulas that they tell apart."""
    options = settings.options()
    return options, list(dict.fromkeys(relevant(formula, options) for formula in formulas))


class Watch:
    """Judges each step from its making until `close`, or the end of its `with` block."""

    def __init__(
        self, optimizer: Any, groups: Groups, strict: bool, own_state: bool, model: Any
    ) -> None:
        self.optimizer, self.groups, self.strict, self.own_state = (
            optimizer,
            groups,
            strict,
            own_state,
        )
        self.formulas = convention_of(groups.dialect, groups.algorithm).formulas(groups.algorithm)
        if any(formula.rule.schedule is not unchanged for formula in self.formulas):
            raise UsageError("watch cannot follow a dialect that changes the schedule; use audit")
        self.names = {p: name for name, p in model.named_parameters()} if model is not None else {}
        self.rounds = 0
        self._allowed = self.formulas  # of which `formulas` are those that fit best so far
        self._tracks: dict[Any, Track | None] = {}  # None: it cannot be judged
        self._tallies: dict[tuple[Track, Options, Formula], Tally] = defaultdict(Tally)
        self._stepping: list[tuple[Track, float, Settings]] = []
        self._not_finite: Update | None = None
        self._skipped, self._unchecked = 0, ""
        self._frame: FrameType | None = None  # of the outermost `step` that is under way
        self._report: AuditReport | None = None
        for position, group in enumerate(optimizer.param_groups):
            groups.read(position, group)  # what cannot be read is refused before training starts
        # Nearest to the step itself, inside any hooks of the user's own.
        before = optimizer.register_step_pre_hook(self._before)
        after = optimizer.register_step_post_hook(self._after)
        after.hooks_dict_ref().move_to_end(after.id, last=False)
        loaded = optimizer.register_load_state_dict_post_hook(lambda _: self._forget())
        self._hooks = [before, after, loaded]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        for hook in self._hooks:
            hook.remove()
        self._forget()

    def _forget(self) -> None:
        for track in filter(None, self._tracks.values()):
            track.release()
        self._tracks, self._frame, self._stepping = {}, None, []

    def _before(self, optimizer: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        step = frame = sys._getframe(1)
        while self._frame and frame.f_back:
            if (frame := frame.f_back) is self._frame:
                return None  # a subclass is calling its base's `step`
        if self._frame:  # the last step never ended, and may have been a parameter's first
            for track, _, _ in self._stepping:
                if track.fresh and self._tracks.get(track.parameter):
                    track.release()
                    del self._tracks[track.parameter]
        self._frame = step
        self._copy()
        closure = args[1] if len(args) > 1 else keywords.get("closure")
        if not callable(closure):
            return None

        def evaluated() -> Any:
            loss = closure()
            self._copy()  # only now are the gradients those that the step will use
            return loss

        if len(args) > 1:
            return (args[0], evaluated, *args[2:]), keywords
        return args, keywords | {"closure": evaluated}

    def _copy(self) -> None:
        import torch

        from .tracks import Track, Unwatchable

        self._stepping, state, tasks = [], self.optimizer.state, []
        if getattr(self.optimizer, "grad_scale", None) is not None:
            self._unchecked = "the optimizer unscales its own gradients; call unscale_ first"
            return
        with torch.no_grad():
            for position, group in enumerate(self.optimizer.param_groups):
                try:
                    lr, settings = self.groups.read(position, group)
                except UsageError as error:
                    self._unchecked = f"in round {self.rounds + 1}, {error}"
                    continue
                for i, p in enumerate(group["params"]):
                    own = state.get(p, {})  # indexing would add an entry
                    if (track := self._tracks.get(p)) and not track.is_current():
                        track.release()
                        del self._tracks[p]
                    if p not in self._tracks:
                        usual = f"group {position + 1}, parameter {i + 1}"
                        name = group["param_names"][i] if "param_names" in group else usual
                        name = self.names.get(p, name)
                        try:
                            self._tracks[p] = Track(name, p, own, self.own_state)
                        except Unwatchable as reason:
                            self._give_up(p, name, reason)
                    if (track := self._tracks[p]) and track.size:
                        self._stepping.append((track, lr, settings))
            updates = sum(track.size for track, _, _ in self._stepping)
            for track, _, _ in self._stepping:
                for name, values in track.before(state.get(track.parameter, {})).items():
                    if updates < CACHED:
                        track.mirrors.copy(name, values)
                    else:
                        tasks.append(track.mirrors.stream(name, values))
        _run(tasks, updates)

    def _give_up(self, parameter: Any, name: str, reason: object) -> None:
        self._tracks[parameter], self._unchecked = None, f"{name}: {reason}"

    def _after(self, optimizer: Any, args: Any, keywords: Any) -> None:
        if sys._getframe(1) is not self._frame:
            return
        self._report = None
        try:
            self._judge()
        except BaseException:
            for track, _, _ in self._stepping:
                if track.carried:  # which may have missed this round
                    self._give_up(track.parameter, track.name, "a step was interrupted")
            raise
        self._frame = None

    def _judge(self) -> None:
        import torch

        from .tracks import Unwatchable

        step: dict[tuple[Track, Options, Formula], Tally] = {}
        stepped, tasks, formulas = [], [], tuple(self.formulas)
        with torch.no_grad():
            for track, lr, settings in self._stepping:
                if not track.has_gradient:
                    if moved := track.stillness(self.rounds):
                        plain = frozenset[str]()
                        step[track, plain, _relevant(formulas[0], plain)] = moved
                    continue
                options, candidates = _candidates(formulas, settings)
                state = self.optimizer.state.get(track.parameter, {})
                try:
                    for formula in candidates:
                        tally, more = track.after(state, formula, lr, settings, self.rounds)
                        step[track, options, formula] = tally
                        tasks.append(more)
                    stepped.append((track, lr, settings, options))
                except Unwatchable as reason:
                    self._give_up(track.parameter, track.name, reason)
        _run(tasks, sum(track.size for track, *_ in stepped))
        self._count(step)
        for track, lr, settings, options in stepped:
            track.stepped(lr, settings, step[track, options, _relevant(self.formulas[0], options)])
        self.rounds += 1

    def _count(self, step: Mapping[tuple["Track", Options, Formula], Tally]) -> None:
        eventful = [_entry(track, tally) for (track, _, _), tally in step.items() if tally.first]
        if not_finite := first_of(eventful, Kind.UNUSABLE):
            # An optimizer may rightly skip such a round whole, so none of it is judged.
            self._not_finite, self._skipped = self._not_finite or not_finite, self._skipped + 1
            return
        for key, tally in step.items():
            self._tallies[key].add(tally)
        if len(self.formulas) > 1 and any(entry.tally.worst for entry in eventful):
            counts = [sum(t.violations for _, t in self._under(f)) for f in self.formulas]
            self.formulas = [
                f for f, n in zip(self.formulas, counts, strict=True) if n == min(counts)
            ]

    def _under(self, formula: Formula) -> Iterator[tuple["Track", Tally]]:
        for (track, options, used), tally in self._tallies.items():
            if used == _relevant(formula, options):
                yield track, tally

    @property
    def report(self) -> AuditReport:
        """Of all the steps so far."""
        self._report = self._report or self._summary()
        return self._report

    def _summary(self) -> AuditReport:
        options = frozenset[str]().union(*(options for _, options, _ in self._tallies))
        formula, algorithm = relevant(self.formulas[0], options), self.groups.algorithm
        entries: dict[tuple[Any, ...], Entry] = {}  # a parameter may have had several tracks
        failing: dict[Track, Entry] = {}
        for track, tally in self._under(self.formulas[0]):
            key = (id(track.parameter), track.shape, track.dtype, track.mirrors.order)
            entries.setdefault(key, _entry(track, Tally())).tally.add(tally)
            if tally.suspects and len(failing) < explaining.TENSORS:
                failing[track] = entries[key]
        notes = chosen_conventions(formula, self._allowed, options)
        notes += speed_notes(self.rounds * sum(track.size for track, _, _ in self._tallies))
        if self._skipped:
            notes.append(f"{self._skipped} of {self.rounds} rounds were not finite, and not judged")
        report = summary(
            list(entries.values()),
            algorithm=algorithm,
            dialect=self.groups.dialect.name,
            strict=self.strict,
            rounds=self.rounds,
            not_finite=self._not_finite,
            notes=tuple(notes),
            unchecked=self._unchecked,
        )
        observations = [
            explaining.observation(algorithm, entry, sample.settings, *sample.arrays())
            for track, entry in failing.items()
            for sample in track.samples
        ]
        return explaining.explained(report, formula, observations)


def _run(tensors: list[list[Task]], updates: int) -> None:
    """On torch's threads. Each begins with the same part of each tensor as in torch's operations."""
    if any(tensors):
        import torch

        team = Team(torch.get_num_threads(), torch._C.__file__)
        queues: list[list[Task]] = [[] for _ in range(team.size)]
        for tasks in tensors:
            for k, task in enumerate(tasks):
                queues[k * team.size // len(tasks)].append(task)
        share_out(list(map(iter, queues)), updates, team=team)


def _entry(track: "Track", tally: Tally) -> Entry:
    return Entry(track.name, track.shape, track.format.name, tally, track.mirrors.order)


def watch(
    optimizer: Any,
    *,
    model: Any = None,
    algorithm: str | None = None,
    dialect: str | Path | Dialect = "reference",
    strict: bool = False,
    own_state: bool = True,
    names: Mapping[str, str] | None = None,
    **settings: Any,
) -> Watch:
    """Audit every step that a torch optimizer takes from now on.

    The settings are read from its groups at each step: `names` gives their keys where those are
    unusual, and keywords such as `rho=0.9` supply what the groups lack. `model` names the tensors.
    Each step is judged from the optimizer's own state, which is judged too; with `own_state=False`,
    or where that state is not recognised, from a band that is carried from the first step.
    """
    if not hasattr(optimizer, "register_step_pre_hook"):
        raise UsageError(f"watch needs a torch.optim.Optimizer, got {type(optimizer).__name__}")
    first = optimizer.param_groups[0]
    groups = Groups(first, algorithm, load_dialect(dialect), names or {}, settings)
    return Watch(optimizer, groups, strict, own_state, model)
