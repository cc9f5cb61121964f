"""`watch_optax`: an audit of each update of an Optax transformation, under `jit` too."""

import threading
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from rmsproof_spec.deviations import Formula
from rmsproof_spec.dialects import Dialect, best_fit
from rmsproof_spec.domain import nearest_float
from rmsproof_spec.formats import FORMATS, Array
from rmsproof_spec.rules import Rule, Settings

from ...errors import UsageError
from ...model.foreign import Implementation, Native, Tree
from .. import explaining
from ..judging import Plan, Schedule, judge_for
from ..report import AuditReport, TalliedTensor, reported
from ..settings import checked, convention_of, rule_asked, rule_with, share, unpaired
from ..sweep import cores
from ..tally import Tally
from .continuity import GLIMPSED
from .samples import SAMPLED_ROUNDS, Sample
from .steps import TensorStep, started, tallied


class WatchedTransformation:
    """It has the same `init`, `update` and state as the transformation inside."""

    def __init__(
        self,
        inner: Implementation,
        rule: Rule,
        dialect: Dialect,
        lr: Native,
        settings: Settings,
        strict: bool,
        min_judged: float,
    ) -> None:
        self.init, self._update = inner.init, inner.update
        self._rule, self._dialect, self._lr, self._settings = rule, dialect, lr, settings
        self._strict, self._min_judged = strict, min_judged
        formulas = convention_of(dialect, rule).formulas(rule)
        self._formulas = list(dict.fromkeys(f.under(settings) for f in formulas))
        if any("schedule" in formula.rule.edits for formula in formulas):
            raise UsageError("watch cannot follow a dialect that changes the schedule; use audit")
        self._tensors: dict[Formula, dict[str, TalliedTensor]] = defaultdict(dict)
        self._carried: dict[tuple[Formula, str], list[list[Array]]] = {}
        self._samples: dict[str, Sample] = {}
        self._left: list[bytes] | None = None  # a glimpse of the state after the last update
        self._rounds, self._taken, self._unchecked = 0, 0, ""
        self._lock = threading.Lock()

    def update(
        self, grads: Tree, state: Tree, params: Tree = None, **extra: Any
    ) -> tuple[Any, Any]:
        import jax

        updates, after = self._update(grads, state, params, **extra)
        try:
            x = jax.tree.map(jax.numpy.zeros_like, grads) if params is None else params
            equal = jax.tree.map(jax.numpy.array_equal, state, self.init(x))
            paths = (path for path, _ in jax.tree.leaves_with_path(x))
            names = [jax.tree_util.keystr(p, simple=True, separator=".") or "x" for p in paths]
            glimpses = jax.tree.map(_glimpsed, (state, after))
            trees = map(jax.tree.leaves, (equal, *glimpses, x, grads, updates))
            jax.debug.callback(partial(self._heard, names), *trees)
        except Exception as error:
            self._unchecked = f"the update cannot be watched: {error!r}"
        return updates, after

    def _heard(
        self, names: list[str], equal: Any, before: Native, after: Native, *trees: Tree
    ) -> None:
        with self._lock:
            found, left = ([np.asarray(v).tobytes() for v in state] for state in (before, after))
            if found != self._left:
                self._taken = 0
                if not all(equal):
                    self._unchecked = self._unchecked or (
                        f"round {self._rounds + 1} began neither from a new state, nor from the one "
                        "that the last update left (state-changed-between-steps)"
                    )
            try:
                if not self._unchecked:
                    self._judge(dict(zip(names, zip(*trees, strict=True), strict=True)))
            except Exception as error:  # which must not reach the training
                self._unchecked = f"the watch ended in round {self._rounds + 1}, on {error!r}"
            self._left, self._rounds, self._taken = left, self._rounds + 1, self._taken + 1

    def _judge(self, leaves: Mapping[str, tuple[Any, ...]]) -> None:
        lr = nearest_float(self._lr(self._taken), "lr") if callable(self._lr) else self._lr
        schedule, steps, tallies = Schedule(self._settings, np.array([lr]), self._taken), [], []
        for name, leaf in leaves.items():
            x, g, update = (np.asarray(v).reshape(1, -1) for v in leaf)
            if not x.size:
                continue
            fmt, rows = FORMATS[x.dtype.name], {"x": x, "g": g}
            rows["after"] = (x + update).astype(x.dtype)  # as `optax.apply_updates` has it
            for formula in self._formulas:
                judge = judge_for(Plan(formula, fmt, tuple(self._settings)))
                if not self._taken:
                    self._carried[formula, name] = started(judge, self._settings, x.size)
                steps.append(TensorStep(judge, schedule, rows, self._carried[formula, name]))
                empty = TalliedTensor(name, np.shape(leaf[0]), fmt.name, Tally())
                tallies.append(self._tensors[formula].setdefault(name, empty).tally)
            if name not in self._samples:
                columns = explaining.sampled_columns(Tally(), x.size)
                self._samples[name] = Sample(columns, SAMPLED_ROUNDS, self._settings, {})
            if self._taken == self._rounds:
                self._samples[name].extend(lr, self._settings, rows)
        with ThreadPoolExecutor(cores()) as pool:
            for total, tally in zip(tallies, tallied(steps, self._rounds, pool), strict=True):
                total.add(tally)

    @property
    def report(self) -> AuditReport:
        """Of all the updates so far."""
        import jax

        jax.effects_barrier()
        formula = best_fit(
            self._formulas, lambda f: sum(t.tally.violations for t in self._tensors[f].values())
        )
        tensors = list(self._tensors[formula].values())
        report = reported(
            tensors,
            self._dialect,
            formula,
            self._rule.extensions(self._settings),
            strict=self._strict,
            rounds=self._rounds,
            unchecked=self._unchecked,
        )
        failing = [tensor for tensor in tensors if tensor.tally.suspects][: explaining.TENSORS]
        samples = [(self._samples[tensor.name], tensor.dtype) for tensor in failing]
        seen = [sample.observation(self._rule, dtype) for sample, dtype in samples if sample.steps]
        report = replace(report, min_judged=self._min_judged)
        return explaining.explained(report, tensors, formula, seen)


def _glimpsed(leaf: Native) -> Native:
    return leaf.ravel()[:: leaf.size // GLIMPSED | 1] if hasattr(leaf, "ravel") else leaf


def watch_optax(
    transformation: object,
    *,
    algorithm: str | None = None,
    rule: str | Path | Rule | None = None,
    dialect: str | Path | Dialect = "reference",
    strict: bool = False,
    min_judged: float = 0.0,
    **settings: object,
) -> WatchedTransformation:
    """Use this in the transformation's place. The settings are those of `audit`."""
    if not (hasattr(transformation, "init") and hasattr(transformation, "update")):
        raise UsageError(f"expected an Optax transformation, got {type(transformation).__name__}")
    known, dialect = rule_asked(algorithm, rule, dialect)
    known = known or rule_with(unpaired(settings))
    given: dict[str, Any] = {**(convention_of(dialect, known).defaults or {}), **unpaired(settings)}
    if not callable(lr := given.pop("lr", None)) and (lr := nearest_float(lr, "lr")) <= 0:
        raise UsageError(f"lr: must be positive, got {lr}")
    in_use = checked(dialect, known, given)
    return WatchedTransformation(
        transformation, known, dialect, lr, in_use, strict, share(min_judged)
    )
