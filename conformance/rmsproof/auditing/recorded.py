"""`audit`: every step of a recorded run."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain, islice
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from rmsproof_spec.deviations import Formula
from rmsproof_spec.dialects import Dialect, best_fit
from rmsproof_spec.domain import rule_named
from rmsproof_spec.formats import FORMATS
from rmsproof_spec.rules import Rule

from ..errors import UsageError
from ..model.observation import Observation
from ..model.options import dtypes_named
from . import explaining
from .recordings import Recording, from_file, part_of, recording
from .report import AuditReport, TalliedTensor, reported
from .settings import TRIAL, rule_asked, rule_with, share, unpaired
from .sweep import stepped_rounds, tallied
from .tally import Tally
from .traces import read_trace
from .trees import from_arrays


def audit(
    x: object,
    grads: object = None,
    *,
    algorithm: str | None = None,
    rule: str | Path | Rule | None = None,
    dtype: object = None,
    dialect: str | Path | Dialect = "reference",
    strict: bool = False,
    min_judged: float = 0.0,
    progress: Callable[[int, int], None] = lambda done, total: None,
    **settings: object,
) -> AuditReport:
    """Judge each step of a run: `x` is (T+1, …) and `grads` (T, …), or `x` is a trace's path.

    The settings are `lr` (one, T, or a function of the step), the rule's others, and the state to
    start from. For several tensors, pass `x`, `grads` and any setting that differs as pytrees.
    `progress` hears how many updates were just judged, of how many, perhaps from another thread.
    """
    given = unpaired({name: value for name, value in settings.items() if value is not None})
    least = share(min_judged)
    notes, (known, dialect) = [], rule_asked(algorithm, rule, dialect)
    if isinstance(x, str | os.PathLike):
        if grads is not None:
            raise UsageError("grads: a trace's file holds its own")
        arrays = dict(read_trace(Path(x)))
        if "algorithm" in arrays:
            stored = " ".join(map(str, arrays.pop("algorithm")[...].ravel()[:2]))
            known = known or rule_named(stored)
        tensors, unknown = from_file(arrays, known)
        tensors = {name: entries | given for name, entries in tensors.items()}
        if unknown:
            notes.append(f"these arrays mean nothing here, and were ignored: {', '.join(unknown)}")
    else:
        tensors = from_arrays(x=x, grads=grads, **given)
    known = known or rule_with(chain(*tensors.values()))
    formats = [FORMATS[spelt] for spelt in dtypes_named(dtype)]
    if len(formats) > 1:
        raise UsageError("dtype: a run has one format")
    recordings = [recording(*item, dialect, known, *formats) for item in tensors.items()]
    return replace(_audited(recordings, known, dialect, strict, progress, notes), min_judged=least)


def _audited(
    recordings: Sequence[Recording],
    rule: Rule,
    dialect: Dialect,
    strict: bool,
    progress: Callable[[int, int], None],
    notes: Sequence[str],
) -> AuditReport:
    stretches, tallies = stepped_rounds(recordings)
    total = sum(r.size * sum(map(len, s)) for r, s in zip(recordings, stretches, strict=True))
    extensions = rule.extensions(chain(*(r.settings for r in recordings)))
    formulas = [f.under(extensions) for f in dialect.convention(rule).formulas(rule)]

    @cache
    def under(formula: Formula) -> list[Tally]:
        return tallied(recordings, stretches, formula, lambda done: progress(done, total))

    if len(set(formulas)) > 1:  # the wrong one leaves every update to the bands, which is slow
        trial = best_fit(
            formulas, lambda f: _violations(tallied(recordings, stretches, f, columns=TRIAL))
        )
        formulas.insert(0, trial)
    formula = best_fit(formulas, lambda f: _violations(under(f)))
    tensors = []
    for r, tally, judged in zip(recordings, tallies, under(formula), strict=True):
        tally.add(judged)
        tensors.append(TalliedTensor(r.name, r.x.shape[1:], r.format.name, tally))
    rounds = max((r.rounds for r in recordings), default=0)
    report = reported(
        tensors, dialect, formula, extensions, strict=strict, rounds=rounds, notes=notes
    )
    samples = list(_samples(rule, recordings, stretches, tallies))
    return explaining.explained(report, tensors, formula, samples)


def _violations(tallies: Sequence[Tally]) -> int:
    return sum(tally.violations for tally in tallies)


def _samples(
    rule: Rule,
    recordings: Sequence[Recording],
    stretches: Sequence[list[range]],
    tallies: Sequence[Tally],
) -> Iterator[Observation]:
    """Of the tensors that fail first, without the rounds that they skipped."""
    failing = sorted((min(t.suspects.values()), k) for k, t in enumerate(tallies) if t.suspects)
    for first, k in failing[: explaining.TENSORS]:
        if first >= explaining.MAX_ROUNDS or recordings[k].taken:
            return
        r, columns = recordings[k], explaining.sampled_columns(tallies[k], recordings[k].size)
        rounds = np.fromiter(islice(chain(*stretches[k]), first + explaining.ROUNDS_AFTER), int)
        streams = r.streams(span := slice(0, rounds[-1] + 1), columns)
        x = np.concatenate([streams["x"][:1], streams["after"][rounds]])
        state = {slot: part_of(v, slice(1), columns)[0] for slot, v in r.state.items()}
        lr, grads = r.lr[span][rounds], streams["g"][rounds]
        yield explaining.observation(rule, r.format.name, r.settings, lr, x, grads, state)
