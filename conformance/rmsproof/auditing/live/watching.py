"""`watch`: an audit inside a live torch training loop. It only ever reads."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from rmsproof_spec.deviations import Formula
from rmsproof_spec.dialects import Dialect
from rmsproof_spec.rules import Rule

from ...errors import UsageError
from .. import explaining
from ..report import AuditReport, TalliedTensor, reported
from ..settings import TRIAL, convention_of, rule_asked
from ..skipping import skipped
from ..tally import Tally
from .groups import Groups
from .steps import Step, tallied

if TYPE_CHECKING:
    from .tracks import Track

_under = lru_cache(256)(Formula.under)


class _Account(NamedTuple):
    """What one tally is kept for. Formulas that these extensions do not tell apart share it."""

    track: "Track"
    extensions: frozenset[str]
    formula: Formula


def _account(
    track: "Track", formula: Formula, extensions: frozenset[str] | None = None
) -> _Account:
    extensions = track.extensions if extensions is None else extensions
    return _Account(track, extensions, _under(formula, extensions))


def _tallies_under(
    formula: Formula, tallies: Mapping[_Account, Tally]
) -> Iterator[tuple["Track", Tally]]:
    for account, tally in tallies.items():
        if account.formula == _under(formula, account.extensions):
            yield account.track, tally


class Watch:
    """Judges each step from its making until `close`, or the end of its `with` block."""

    def __init__(
        self, optimizer: Any, groups: Groups, strict: bool, own_state: bool, model: Any
    ) -> None:
        import torch

        self._pool = ThreadPoolExecutor(torch.get_num_threads())
        self.optimizer, self.groups, self.rule = optimizer, groups, groups.rule
        self.strict, self.own_state = strict, own_state
        self.formulas = convention_of(groups.dialect, self.rule).formulas(
            self.rule
        )  # that fit best
        if any("schedule" in formula.rule.edits for formula in self.formulas):
            raise UsageError("watch cannot follow a dialect that changes the schedule; use audit")
        self.names = {p: name for name, p in model.named_parameters()} if model is not None else {}
        self.rounds = 0
        self._tracks: dict[Any, Track | None] = {}  # None: it cannot be judged
        self._tallies: dict[_Account, Tally] = defaultdict(Tally)
        self._stepping: list[Track] = []
        self._unchecked = ""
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
        self._pool.shutdown()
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
            for track in self._stepping:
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

        self._stepping, state = [], self.optimizer.state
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
                            self._tracks[p] = Track(
                                name, p, self.formulas[0].rule, own, self.own_state
                            )
                        except Unwatchable as reason:
                            self._give_up(p, name, reason)
                    if (track := self._tracks[p]) and track.size:
                        track.before(own, lr, settings)
                        self._stepping.append(track)

    def _give_up(self, parameter: Any, name: str, reason: object) -> None:
        self._tracks[parameter], self._unchecked = None, f"{name}: {reason}"

    def _after(self, optimizer: Any, args: Any, keywords: Any) -> None:
        if sys._getframe(1) is not self._frame:
            return
        self._report = None
        try:
            self._judge()
        except BaseException:
            for track in self._stepping:
                if track.carried:  # which may have missed this round
                    self._give_up(track.parameter, track.name, "a step was interrupted")
            raise
        self._frame = None

    def _judge(self) -> None:
        import torch

        from .tracks import Unwatchable

        with torch.no_grad():
            for track in self._stepping:
                track.after(self.optimizer.state.get(track.parameter, {}))
        moving, steps = self._moving(), dict[_Account, Step]()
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
        for track in self._stepping:
            track.rows = {}  # which would keep the optimizer's tensors alive
        self.rounds += 1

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
        return [track for track in given if track not in idle]

    def _after_trial(self, steps: Mapping[_Account, Step]) -> dict[_Account, Step]:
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
        formula, tensors = self.formulas[0].under(extensions), list(by_parameter.values())
        report = reported(
            tensors,
            self.groups.dialect,
            formula,
            extensions,
            strict=self.strict,
            rounds=self.rounds,
            unchecked=self._unchecked,
        )
        observations = [seen for track in failing for seen in track.observations(self.rule)]
        return explaining.explained(report, tensors, formula, observations)


def watch(
    optimizer: Any,
    *,
    model: Any = None,
    algorithm: str | None = None,
    rule: str | Path | Rule | None = None,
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
    groups = Groups(first, *rule_asked(algorithm, rule, dialect), names or {}, settings)
    return Watch(optimizer, groups, strict, own_state, model)
