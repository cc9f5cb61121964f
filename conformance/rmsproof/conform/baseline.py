"""A baseline: the failures that a team has accepted, and the coverage that it must not lose."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct
from msgspec.structs import replace

from rmsproof_spec.rules import Algorithm

from ..errors import UsageError
from ..io.files import json_bytes, read_json, write_atomically
from ..model.report import Report, Result
from ..render.summary import findings_by_case, grouped, some

Cause: TypeAlias = tuple[str, float | None, str]  # a finding, its constant, and how a case fails


class Known(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One accepted finding."""

    finding: str
    value: float | None = None
    algorithm: Algorithm
    reason: Annotated[str, Meta(pattern=r"\S")]
    cases: dict[str, tuple[str, ...]]  # by how they fail; each is one of a result's `_names`


class Baseline(Struct, frozen=True, kw_only=True):
    version: Literal[1]
    dialect: str
    strict: bool
    known: tuple[Known, ...]
    coverage: dict[str, dict[str, int]]  # cases judged, by algorithm/format and then by family


def read_baseline(path: Path) -> Baseline:
    if not path.exists():
        raise UsageError(f"{path}: there is no such baseline; write it with --update-baseline")
    return read_json(path, Baseline)


def _names(result: Result) -> list[str]:
    """All that a baseline may call a result, from the widest name to the narrowest."""
    parts = result.case.split("/")
    groups = ("/".join([*parts[:n], "*"]) for n in range(1, len(parts)))
    return list(dict.fromkeys([*groups, result.case, result.label]))


def _by_name(report: Report) -> dict[str, list[Result]]:
    """The results that ran and count, under each of their names."""
    members: dict[str, list[Result]] = {}
    for result in report.results:
        if result.status != "unsupported" and report.counts(result):
            for name in _names(result):
                members.setdefault(name, []).append(result)
    return members


def _stable(value: float | None) -> float | None:
    """The last digits of a fitted constant may differ from one machine to the next."""
    return value and float(f"{value:.6g}")


def _causes(report: Report) -> dict[str, set[Cause]]:
    """Why each failure fails, by its label."""
    findings = findings_by_case(report)
    return {
        r.label: {(f.id, _stable(f.value), r.cause) for f in findings(r)}
        or {(r.cause, None, r.cause)}
        for r in report.failures
    }


def _coverage(report: Report) -> dict[str, dict[str, int]]:
    judged = (result for result in report.results if result.status in ("pass", "fail"))
    groups = grouped(judged, lambda r: f"{r.algorithm}/{r.dtype}")
    return {name: dict(Counter(r.family for r in results)) for name, results in groups.items()}


# ---- Writing


def baseline_of(report: Report, old: Baseline | None = None) -> Baseline:
    """The baseline that accepts this run. Reasons come from the old one, or from the diagnosis."""
    causes, members = _causes(report), _by_name(report)
    shared = {  # the causes that all of a name's results have
        name: set.intersection(*(causes.get(result.label, set()) for result in results))
        for name, results in members.items()
    }
    earlier = {(k.finding, k.value, k.algorithm): k.reason for k in (old.known if old else ())}
    said = {(f.id, _stable(f.value), f.algorithm): f.message for f in report.findings}
    entries: dict[tuple[str, float | None, Algorithm], dict[str, dict[str, None]]] = {}
    for result in report.failures:
        for cause in sorted(causes[result.label], key=str):
            finding, value, symptom = cause
            widest = next(name for name in _names(result) if cause in shared[name])
            cases = entries.setdefault((finding, value, result.algorithm), {})
            cases.setdefault(symptom, {})[widest] = None
    known = (
        Known(
            finding=key[0],
            value=key[1],
            algorithm=key[2],
            reason=earlier.get(key) or said.get(key) or key[0],
            cases={symptom: tuple(names) for symptom, names in cases.items()},
        )
        for key, cases in entries.items()
    )
    return Baseline(
        version=1,
        dialect=report.dialect,
        strict=report.strict,
        known=tuple(known),
        coverage=_coverage(report),
    )


def update_baseline(path: Path, report: Report, old: Baseline | None) -> Baseline:
    baseline = baseline_of(report, old)
    if report.unchecked or not compared(report, baseline).passed:
        why = report.unchecked or "the run judged nothing"
        raise UsageError(f"{path} was not written: {why}")
    write_atomically(path, json_bytes(baseline))
    return baseline


# ---- Comparing


def compared(report: Report, baseline: Baseline) -> Report:
    """The report with its known failures marked, and with every difference as drift."""
    causes, members = _causes(report), _by_name(report)
    accepted: dict[str, dict[Cause, str]] = {}  # by label: each cause, and its reason
    stale = []
    for known in baseline.known:
        stale += [] if any(known.cases.values()) else [known.finding]
        for symptom, names in known.cases.items():
            for name in names:
                stale += [] if name in members else [name]
                for result in members.get(name, ()):
                    cause = known.finding, known.value, symptom
                    accepted.setdefault(result.label, {})[cause] = known.reason
    same = {label for label, now in causes.items() if now == accepted.get(label, {}).keys()}
    differences = {
        "new failure": [label for label in causes if label not in accepted],
        "changed cause": [
            f"{label} was {_spelt(set(accepted[label]))} and is {_spelt(now)}"
            for label, now in causes.items()
            if label in accepted and label not in same
        ],
        "unexpected pass": [label for label in accepted if label not in causes],
        "lost coverage": list(_lost(baseline.coverage, _coverage(report))),
        "stale entry": stale,
        "other settings": [
            f"{name} was {getattr(baseline, name)}"
            for name in ("dialect", "strict")
            if str(getattr(baseline, name)).lower() != str(getattr(report, name)).lower()
        ],
    }
    results = (
        replace(r, known="; ".join(dict.fromkeys(accepted[r.label].values())))
        if r.label in same
        else r
        for r in report.results
    )
    drift = tuple(f"{kind}: {some(items, 2)}" for kind, items in differences.items() if items)
    return replace(report, results=tuple(results), drift=drift)


def _spelt(causes: set[Cause]) -> str:
    findings = (name if k is None else f"{name} = {k!r}" for name, k, _ in causes)
    symptoms = {symptom for _, _, symptom in causes}
    return f"{' + '.join(sorted(findings))} ({', '.join(sorted(symptoms))})"


def _lost(before: dict[str, dict[str, int]], now: dict[str, dict[str, int]]) -> Iterator[str]:
    for name, families in before.items():
        if name not in now:
            yield f"all of {name}"
            continue
        for family, count in families.items():
            if (left := now[name].get(family, 0)) < count:
                yield f"{name}/{family} ({left} of {count} cases)"
