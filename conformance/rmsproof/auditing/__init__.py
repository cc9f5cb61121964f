"""Judging every step of a real run: recorded (`audit`), or live (`live`)."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rmsproof_spec.deviations import Formula
from rmsproof_spec.dialects import Dialect
from rmsproof_spec.domain import algorithm_named
from rmsproof_spec.formats import FORMATS

from ..errors import UsageError
from ..model.observation import Observation
from ..model.options import dtypes_named, load_dialect
from . import explaining
from .codes import Kind
from .kernel import speed_notes
from .recordings import from_arrays, from_file, recording
from .report import AuditReport, Entry, first_of, summary
from .settings import chosen_conventions, convention_of, relevant
from .sweep import Recording, part_of, tallied
from .traces import read_trace

__all__ = ["AuditReport", "audit"]


def audit(
    x: Any,
    grads: Any = None,
    *,
    algorithm: str | None = None,
    dtype: Any = None,
    dialect: str | Path | Dialect = "reference",
    strict: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
    **settings: Any,
) -> AuditReport:
    """Judge each step of a run: `x` is (T+1, …) and `grads` (T, …), or `x` is a trace's path.

    The settings are `lr` (one, or T), `rho`, `eps`, the extensions, and a starting `accumulator`.
    For several tensors, pass `x`, `grads` and any setting that differs as mappings by name.
    `progress` hears how many updates were just judged, of how many, perhaps from another thread.
    """
    notes, given = [], {name: value for name, value in settings.items() if value is not None}
    if isinstance(x, str | os.PathLike):
        if grads is not None:
            raise UsageError("grads: a trace's file holds its own")
        arrays = read_trace(Path(x))
        if "algorithm" in arrays:
            stored = " ".join(map(str, arrays.pop("algorithm").ravel()[:2]))
            algorithm = algorithm or stored
        tensors, unknown = from_file(arrays)
        tensors = {name: entries | given for name, entries in tensors.items()}
        if unknown:
            notes.append(f"these arrays mean nothing here, and were ignored: {', '.join(unknown)}")
    else:
        tensors = from_arrays(x=x, grads=grads, **given)
    if algorithm is None and not any("rho" in entries for entries in tensors.values()):
        raise UsageError("algorithm: say rmsprop or adagrad")
    name, dialect = algorithm_named(algorithm or "rmsprop"), load_dialect(dialect)
    formats = [FORMATS[spelt] for spelt in dtypes_named(dtype)]
    if len(formats) > 1:
        raise UsageError("dtype: a run has one format")
    recordings = [recording(*item, dialect, name, *formats) for item in tensors.items()]
    rounds = max((len(r.grads) for r in recordings), default=0)
    total = sum(r.grads.size for r in recordings)

    def entries_under(formula: Formula) -> list[Entry]:
        tallies = tallied(recordings, formula, rounds, lambda done: progress(done, total))
        pairs = zip(recordings, tallies, strict=True)
        return [Entry(r.name, r.x.shape[1:], r.format.name, tally) for r, tally in pairs]

    options = {option for r in recordings for option in r.settings.options()}
    formulas = list(
        dict.fromkeys(relevant(f, options) for f in convention_of(dialect, name).formulas(name))
    )
    formula, entries = formulas[0], entries_under(formulas[0])
    if not_finite := first_of(entries, Kind.UNUSABLE):
        # An implementation may rightly skip such a round whole, so none of it is judged.
        notes.append(
            f"judged up to round {not_finite.round - 1} of {rounds}: the run is not finite after that"
        )
        rounds = not_finite.round - 1
        entries = entries_under(formula)
    for other in formulas[1:]:
        if _violations(entries) > 0 and _violations(rival := entries_under(other)) < _violations(
            entries
        ):
            formula, entries = other, rival
    notes += chosen_conventions(formula, formulas, options) + speed_notes(total)
    report = summary(
        entries,
        algorithm=name,
        dialect=dialect.name,
        strict=strict,
        rounds=rounds,
        not_finite=not_finite,
        notes=tuple(notes),
    )
    return explaining.explained(report, formula, list(_samples(report, recordings, entries)))


def _violations(entries: Sequence[Entry]) -> int:
    return sum(entry.tally.violations for entry in entries)


def _samples(
    report: AuditReport, recordings: Sequence[Recording], entries: Sequence[Entry]
) -> Iterator[Observation]:
    pairs = zip(recordings, entries, strict=True)
    failing = [(min(e.tally.suspects.values()), r, e) for r, e in pairs if e.tally.suspects]
    for first, r, entry in sorted(failing, key=lambda item: item[0])[: explaining.TENSORS]:
        if first >= explaining.MAX_ROUNDS:
            return
        rounds = min(first + explaining.ROUNDS_AFTER, report.rounds, len(r.grads))
        columns = explaining.sampled_columns(entry.tally, r.size)
        x, grads = (
            part_of(values, slice(count), columns, np.float64)
            for values, count in ((r.x, rounds + 1), (r.grads, rounds))
        )
        start = (
            None if r.accumulator is None else part_of(r.accumulator, slice(1), columns, float)[0]
        )
        lr = np.array(r.lr[:rounds], np.float64)
        yield explaining.observation(report.algorithm, entry, r.settings, lr, x, grads, start)
