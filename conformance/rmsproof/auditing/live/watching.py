"""`watch`: an audit inside a live torch training loop. It only ever reads."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from msgspec.structs import replace

from rmsproof_spec.deviations import Formula
from rmsproof_spec.dialects import Dialect
from rmsproof_spec.rules import Rule

from ...errors import UsageError
from ...model.foreign import Implementation, Native
from ...render.summary import some
from .. import explaining
from ..report import AuditReport, TalliedTensor, reported
from ..settings import TRIAL, convention_of, rule_asked, share
from ..skipping import skipped
from ..summary import How, StateChange
from ..tally import BREAKDOWNS, Kind, Tally
from .continuity import Glimpse, change
from .groups import Forms, Groups
from .ranks import merged
from .steps import TensorStep, tallied

if TYPE_CHECKING:
    from .tracks import Track

_FAILURES = (Kind.VIOLATION, *BREAKDOWNS)


@lru_cache(256)
def _under(formula: Formula, extensions: frozenset[str], forms: Forms) -> Formula:
    for name, wanted in forms:
        formula = formula.without(*(c for c in formula.changes if c.name == name))
        formula = formula.having(name) if wanted else formula
    return formula.under(extensions)


class _Account(NamedTuple):
    """What one tally is kept for. Formulas that these extensions do not tell apart share it."""

    track: "Track"
    extensions: frozenset[str]
    forms: Forms
    formula: Formula


def _account(
    track: "Track", formula: Formula, extensions: frozenset[str] | None = None
) -> _Account:
    extensions = track.extensions if extensions is None else extensions
    return _Account(track, extensions, track.forms, _under(formula, extensions, track.forms))


def _tallies_under(
    formula: Formula, tallies: Mapping[_Account, Tally]
) -> Iterator[tuple["Track", Tally]]:
    for account, tally in tallies.items():
        if account.formula == _under(formula, account.extensions, account.forms):
            yield account.track, tally


class Demands(NamedTuple):
    strict: bool
    own_state: bool
    every: int
    min_judged: float
    on_violation: Callable[[AuditReport], object] | None
    save: Path | None


class Watch:
    """Judges each step from its making until `close`, or the end of its `with` block."""

    def __init__(
        self,
        outer: Implementation,
        optimizer: Implementation,
        groups: Groups,
        demands: Demands,
        model: Implementation,
    ) -> None:
        import torch

        from .hooks import Hooks

        self._pool = ThreadPoolExecutor(torch.get_num_threads())
        self.optimizer, self.groups, self.rule = optimizer, groups, groups.rule
        self.demands, self._outer, self._model = demands, outer, model
        convention = convention_of(groups.dialect, self.rule)
        self.formulas = convention.formulas(self.rule)  # that fit best
        if any("schedule" in formula.rule.edits for formula in self.formulas):
            raise UsageError("watch cannot follow a dialect that changes the schedule; use audit")
        self._start_is_free = not (convention.start or "start" in groups.given)
        self.names = {p: name for name, p in model.named_parameters()} if model is not None else {}
        self.rounds = 0
        self._tracks: dict[Native, Track | None] = {}  # None: it cannot be judged
        self._tallies: dict[_Account, Tally] = defaultdict(Tally)
        self._stepping: list[Track] = []
        self._left: dict[Native, Glimpse] = {}  # by parameter, as the last step left its state
        self._changes: dict[tuple[int, How], dict[str, None]] = defaultdict(dict)
        self._unchecked, self._broken, self._failed = "", False, False
        self._report: AuditReport | None = None
        for position, group in enumerate(optimizer.param_groups):
            groups.read(position, group)  # what cannot be read is refused before training starts
        self._notes = []
        if outer is not optimizer:
            inner, wrapper = type(optimizer).__name__, type(outer).__name__
            self._notes.append(f"the steps of {inner} are judged, and not what {wrapper} adds")
        if unknown := groups.unknown(optimizer.defaults):
            self._notes.append(
                f"these keys are unknown, and taken to change nothing: {some(unknown)}"
            )
            _warn(self._notes[-1])
        if demands.every > 1:
            self._notes.append(f"only one round in {demands.every} was watched")
        self._hooks = Hooks(optimizer, self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._hooks.remove()
        self._pool.shutdown()
        self.loaded()

    # ---- What the hooks tell. No error of ours may reach the training loop.

    def loaded(self) -> None:
        for track in filter(None, self._tracks.values()):
            track.release()
        self._tracks, self._stepping = {}, []

    def abandoned(self) -> None:
        for track in self._stepping:
            if track.fresh and self._tracks.get(track.parameter):  # it may have state by now
                track.release()
                del self._tracks[track.parameter]
        self._left = {}

    def unchecked(self, reason: str) -> None:
        if not self._unchecked:
            self._unchecked, self._report = reason, None
            _warn(f"not checked: {reason}")

    def before(self) -> None:
        self._stepping = []
        if self.rounds % self.demands.every == 0:
            self._guarded(self._copy)

    def after(self) -> None:
        self._report, failed = None, self._failed
        try:
            self._guarded(self._miss if self.rounds % self.demands.every else self._judge)
        except BaseException:
            for track in self._stepping:
                if track.carried:  # which may have missed this round
                    self._give_up(track.parameter, track.name, "a step was interrupted")
            self.abandoned()
            raise
        finally:
            for track in self._stepping:
                track.rows = {}  # which would keep the optimizer's tensors alive
        self.rounds += 1
        if self._failed and not failed and self.demands.on_violation:
            self.demands.on_violation(self.report)

    def _guarded(self, work: Callable[[], None]) -> None:
        import torch

        try:
            if not self._broken:
                with torch.no_grad():
                    work()
        except Exception as error:
            self._broken = True
            self.loaded()
            self.unchecked(f"the watch ended in round {self.rounds + 1}, on {error!r}")

    def _copy(self) -> None:
        if getattr(self.optimizer, "grad_scale", None) is not None:
            self.unchecked("the optimizer unscales its own gradients; call unscale_ first")
            return
        from .tracks import Unwatchable, is_absent

        for position, group in enumerate(self.optimizer.param_groups):
            try:
                lr, settings = self.groups.read(position, group)
            except UsageError as error:
                self.unchecked(f"in round {self.rounds + 1}, {error}")
                continue
            forms, seedable = self.groups.forms(group), self._start_is_free and not settings.start
            for i, p in enumerate(group["params"]):
                if p.grad is None and is_absent(p):
                    continue
                state = self.optimizer.state.get(p, {})  # indexing would add an entry
                try:
                    if (track := self._track(position, i, state)) and track.size:
                        track.before(state, lr, settings, forms, seedable)
                        self._stepping.append(track)
                except Unwatchable as reason:
                    self._give_up(p, self._name(position, i), reason)

    def _track(self, position: int, i: int, state: Mapping[str, Native]) -> "Track | None":
        p = self.optimizer.param_groups[position]["params"][i]
        if (track := self._tracks.get(p)) and not track.is_current():
            track.release()
            del self._tracks[p]
        if p not in self._tracks:
            from .tracks import Track

            name, rule = self._name(position, i), self.formulas[0].rule
            self._tracks[p] = Track(name, p, rule, state, self.demands.own_state)
        return self._tracks[p]

    def _name(self, position: int, i: int) -> str:
        group, usual = (
            self.optimizer.param_groups[position],
            f"group {position + 1}, parameter {i + 1}",
        )
        name = group["param_names"][i] if "param_names" in group else usual
        return str(self.names.get(group["params"][i], name))

    def _give_up(self, parameter: object, name: str, reason: object) -> None:
        self._tracks[parameter] = None
        self.unchecked(f"{name}: {reason}")

    # ---- After a step

    def _miss(self) -> None:
        self._left = {}
        for track in filter(None, self._tracks.values()):
            track.missed(self.optimizer.state.get(track.parameter, {}))

    def _read(self) -> None:
        """What the step left, and whether it began from what the one before it left."""
        from .tracks import Unwatchable

        earlier, self._left = self._left, {}
        for track in list(self._stepping):
            p = track.parameter
            try:
                glimpse = track.after(self.optimizer.state.get(p, {}))
            except Unwatchable as reason:
                self._give_up(p, track.name, reason)
                self._stepping.remove(track)
                continue
            if glimpse:
                self._left[p] = glimpse
                if p in earlier and (how := change(earlier[p], track.found, earlier.values())):
                    self._changes[self.rounds + 1, how][track.name] = None

    def _judge(self) -> None:
        from .tracks import Unwatchable

        self._read()
        moving, steps = self._moving(), dict[_Account, TensorStep]()
        for track in moving:
            try:
                accounts = dict.fromkeys(_account(track, formula) for formula in self.formulas)
                steps |= {account: track.step(account.formula) for account in accounts}
            except Unwatchable as reason:
                self._give_up(track.parameter, track.name, reason)
        if len(steps) > len(moving) and not any(step.carried for step in steps.values()):
            steps = self._after_trial(steps)
        tallies = dict(zip(steps, tallied([*steps.values()], self.rounds, self._pool), strict=True))
        for account, tally in tallies.items():
            self._tallies[account].add(tally)
        if any(tally.violations for tally in tallies.values()):
            self._keep_best(self._tallies)
        for track in moving:
            if (account := _account(track, self.formulas[0])) in steps:
                track.stepped(steps[account].judge, tallies[account])
            if account in steps and any(tallies[account].kinds[kind] for kind in _FAILURES):
                self._fail(track, tallies[account])

    def _fail(self, track: "Track", tally: Tally) -> None:
        if not self._failed and self.demands.save:
            from .saving import save

            self._notes.append(save(self.demands.save, track, tally, self.rounds + 1))
        self._failed = True

    def _moving(self) -> list["Track"]:
        """Those that had a gradient and did not skip the round. The others are counted here."""
        given = [track for track in self._stepping if "g" in track.rows]
        idle = {t: t.stillness(self.rounds) for t in self._stepping if "g" not in t.rows}
        # Of those that plainly moved, one is enough to show that not all stood still.
        moving = [track for track in given if track.moves_at_a_glance()]
        others = {track: Tally() for track in (*moving[:1], *set(given).difference(moving))}
        skipped(list(others), list(others.values()), range(1), self.rounds)
        idle |= others
        idle = {
            track: idle[track] for track in self._stepping if track in idle and idle[track].updates
        }
        for track, tally in idle.items():
            self._tallies[_account(track, self.formulas[0], frozenset())].add(tally)
            self._failed = self._failed or bool(tally.violations)
        return [track for track in given if track not in idle]

    def _after_trial(self, steps: Mapping[_Account, TensorStep]) -> dict[_Account, TensorStep]:
        """A wrong convention would leave every update to the bands, and a few columns show it."""
        trial = [step.columns(slice(TRIAL)) for step in steps.values()]
        self._keep_best(dict(zip(steps, tallied(trial, self.rounds, self._pool), strict=True)))
        kept = {_account(account.track, f) for account in steps for f in self.formulas}
        return {account: step for account, step in steps.items() if account in kept}

    def _keep_best(self, tallies: Mapping[_Account, Tally]) -> None:
        counts = {
            f: sum(t.violations for _, t in _tallies_under(f, tallies)) for f in self.formulas
        }
        self.formulas = [f for f, count in counts.items() if count == min(counts.values())]

    @property
    def report(self) -> AuditReport:
        """Of all the steps so far."""
        self._report = self._report or self._summary()
        return self._report

    def gathered(self, group: object = None) -> AuditReport:
        """One report for all ranks of a process group, each of which must call this."""
        import torch.distributed as distributed

        reports: list[Any] = [None] * distributed.get_world_size(group)
        distributed.all_gather_object(reports, self.report, group)
        return merged(reports)

    def _summary(self) -> AuditReport:
        by_parameter: dict[object, TalliedTensor] = {}  # a parameter may have had several tracks
        failing: dict[Track, None] = {}
        for track, tally in _tallies_under(self.formulas[0], self._tallies):
            empty = TalliedTensor(track.name, track.shape, track.format.name, Tally(), track.order)
            key = (id(track.parameter), track.shape, track.dtype, track.order)
            by_parameter.setdefault(key, empty).tally.add(tally)
            if tally.suspects and len(failing) < explaining.TENSORS:
                failing[track] = None
        extensions = frozenset[str]().union(*(account.extensions for account in self._tallies))
        shown = next(iter(failing), None) or max(
            (account.track for account in self._tallies),
            key=lambda track: len(track.extensions),
            default=None,
        )
        forms = shown.forms if shown else ()
        formula, tensors = _under(self.formulas[0], extensions, forms), list(by_parameter.values())
        report = reported(
            tensors,
            self.groups.dialect,
            formula,
            extensions,
            strict=self.demands.strict,
            notes=[*self._notes, *self._remarks()],
            rounds=self.rounds,
            unchecked=self._unchecked,
        )
        changes = tuple(
            StateChange(round=number, how=how, tensors=tuple(names))
            for (number, how), names in self._changes.items()
        )
        report = replace(report, state_changes=changes, min_judged=self.demands.min_judged)
        alike = (track for track in failing if track.forms == forms)
        observations = [seen for track in alike for seen in track.observations(self.rule)]
        return explaining.explained(report, tensors, formula, observations)

    def _remarks(self) -> Iterator[str]:
        if seeded := dict.fromkeys(a.track.name for a in self._tallies if a.track.seeded):
            yield f"the state that was there before the first step is taken as given: {some(seeded)}"
        groups = getattr(self._outer, "param_groups", self.optimizer.param_groups)
        held = {p for group in groups for p in group["params"]}
        named = self._model.named_parameters() if self._model is not None else ()
        if lacking := [name for name, p in named if p.requires_grad and p not in held]:
            yield f"the optimizer lacks these trainable parameters of the model: {some(lacking)}"


def _warn(message: str) -> None:
    with suppress(Warning):  # where warnings are errors; the report says it too
        warnings.warn(f"rmsproof.watch: {message}", stacklevel=2)


def watch(
    optimizer: Implementation,
    *,
    model: Implementation = None,
    algorithm: str | None = None,
    rule: str | Path | Rule | None = None,
    dialect: str | Path | Dialect = "reference",
    strict: bool = False,
    own_state: bool = True,
    names: Mapping[str, str] | None = None,
    every: int = 1,
    min_judged: float = 0.0,
    on_violation: Callable[[AuditReport], object] | None = None,
    save: str | Path | None = None,
    **settings: Any,
) -> Watch:
    """Audit every step that a torch optimizer takes from now on.

    The settings are read from its groups at each step: `names` gives their keys where those are
    unusual, and keywords such as `rho=0.9` supply what the groups lack. `model` names the tensors.
    Each step is judged from the optimizer's own state, which is judged too; with `own_state=False`,
    or where that state is not recognised, from a band that is carried from the first step.
    Only one round in `every` is watched. `on_violation` is given the report after the first step
    that fails, and may raise to stop the training. That step is written to `save`, as a case.
    """
    from .hooks import innermost

    if not isinstance(every, int) or every < 1:
        raise UsageError(f"every: expected a whole number of at least 1, got {every!r}")
    if every > 1 and not own_state:
        raise UsageError("every: with own_state=False, a band is carried through every step")
    if on_violation is not None and not callable(on_violation):
        raise UsageError(f"on_violation: expected a function of the report, got {on_violation!r}")
    path = None if save is None else Path(save).absolute()
    if path and (path.exists() or not path.parent.is_dir()):
        raise UsageError(f"save: {path} must be a new file, in a folder that exists")
    demands = Demands(strict, own_state, every, share(min_judged), on_violation, path)
    inner = innermost(optimizer)
    first = inner.param_groups[0]
    groups = Groups(first, *rule_asked(algorithm, rule, dialect), names or {}, settings)
    return Watch(optimizer, inner, groups, demands, model)
