"""A baseline: the failures that a team has accepted, and the coverage that it must not lose."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct
from msgspec.structs import replace

from rmsproof_spec.formats import FORMATS
from rmsproof_spec.rules import Algorithm

from ..errors import UsageError
from ..io.files import json_bytes, read_json, write_atomically
from ..model.report import Report, Result
from ..render.summary import findings_by_case, grouped, in_u, some

Cause: TypeAlias = tuple[str, float | None, str]  # a finding, its constant, and how a case fails
StoredNumber: TypeAlias = Annotated[str, Meta(pattern=r"^(nan|-?(inf|\d+(\.\d+)?(e[-+]\d+)?))$")]

GROWTH = 1.5  # an unexplained error may reach this many times its accepted size


class Known(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One accepted finding."""

    finding: str
    value: float | None = None
    algorithm: Algorithm
    reason: Annotated[str, Meta(pattern=r"\S")]
    cases: dict[str, tuple[str, ...]]  # by how they fail; each is one of a result's `_names`
    errors: dict[str, float] = {}  # of an unexplained finding: each result's worst, in u


class Baseline(Struct, frozen=True, kw_only=True):
    version: Literal[1, 2]  # 1 pins no errors, conventions or defaults
    dialect: str
    strict: bool
    known: tuple[Known, ...]
    coverage: dict[str, dict[str, int]]  # cases judged, by algorithm/format and then by family
    conventions: dict[str, str] = {}  # these two are as in the report
    default_moves: dict[str, dict[str, StoredNumber]] = {}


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
    errors: dict[Algorithm, dict[str, float]] = {}
    for result in report.failures:
        for cause in sorted(causes[result.label], key=str):
            finding, value, symptom = cause
            widest = next(name for name in _names(result) if cause in shared[name])
            cases = entries.setdefault((finding, value, result.algorithm), {})
            cases.setdefault(symptom, {})[widest] = None
            if finding == "unexplained":
                errors.setdefault(result.algorithm, {})[result.label] = float(f"{result.error:.3g}")
    known = (
        Known(
            finding=key[0],
            value=key[1],
            algorithm=key[2],
            reason=earlier.get(key) or said.get(key) or key[0],
            cases={symptom: tuple(names) for symptom, names in cases.items()},
            errors=errors[key[2]] if key[0] == "unexplained" else {},
        )
        for key, cases in entries.items()
    )
    return Baseline(
        version=2,
        dialect=report.dialect,
        strict=report.strict,
        known=tuple(known),
        coverage=_coverage(report),
        conventions=report.conventions,
        default_moves=report.default_moves,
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
    accepted |= _newcomers(report, baseline, causes, accepted)
    accepted = {label: reasons for label, reasons in accepted.items() if reasons}
    same = {label for label, now in causes.items() if now == accepted.get(label, {}).keys()}
    differences = {
        "new failure": [label for label in causes if label not in accepted],
        "changed cause": [
            f"{label} was {_spelt(set(accepted[label]))} and is {_spelt(now)}"
            for label, now in causes.items()
            if label in accepted and label not in same
        ],
        "unexpected pass": [label for label in accepted if label not in causes],
        "larger error": list(_grown(baseline, report)),
        "changed convention": [
            f"{name} was {old} and is {report.conventions[name]}"
            for name, old in baseline.conventions.items()
            if report.conventions.get(name, old) != old
        ],
        "changed defaults": list(_other_defaults(baseline, report)),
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


def _newcomers(
    report: Report,
    baseline: Baseline,
    causes: dict[str, set[Cause]],
    accepted: dict[str, dict[Cause, str]],
) -> dict[str, dict[Cause, str]]:
    """What to accept of cases that the suite has gained: a pass, or findings that are known.

    A baseline counts a family's cases and does not list them. So the results that it did not foresee
    are taken to be new only if it names none of them, and their family has grown by as many.
    """
    reasons = {(k.finding, k.value, k.algorithm): k.reason for k in baseline.known}
    named = {name for k in baseline.known for names in k.cases.values() for name in names}
    unforeseen = (
        r
        for r in report.results
        if causes.get(r.label, set()) != accepted.get(r.label, {}).keys()
        and not named & {r.case, r.label}
    )
    coverage, new = _coverage(report), {}
    families = grouped(unforeseen, lambda r: (f"{r.algorithm}/{r.dtype}", r.family))
    for (name, family), results in families.items():
        now, before = (c.get(name, {}).get(family, 0) for c in (coverage, baseline.coverage))
        if sum(r.status != "unjudged" for r in results) > now - before:
            continue
        for r in results:
            keys = {cause: (*cause[:2], r.algorithm) for cause in causes.get(r.label, ())}
            if all(key in reasons for key in keys.values()):
                new[r.label] = {cause: reasons[keys[cause]] for cause in sorted(keys, key=str)}
    return new


def _grown(baseline: Baseline, report: Report) -> Iterator[str]:
    before = {label: error for known in baseline.known for label, error in known.errors.items()}
    for r in report.failures:
        if r.label in before and r.error > GROWTH * before[r.label] + r.allowed:
            yield f"{r.label} was {in_u(before[r.label])} and is {in_u(r.error)}"


def _other_defaults(baseline: Baseline, report: Report) -> Iterator[str]:
    for name, moves in baseline.default_moves.items():
        if name not in report.default_moves:
            if name in _coverage(report):  # or else it is lost coverage
                yield f"{name} has none now"
            continue
        # Rounding ρ before or after 1−ρ is formed must not look like another ρ.
        tolerance = max(1e-3, 16 * FORMATS[name.partition("/")[2]].u)
        for g, new in report.default_moves[name].items():
            old = moves.get(g, new)
            if old != new and not math.isclose(float(old), float(new), rel_tol=tolerance):
                yield f"{name}: two rounds of g = {g} took x from 0 to {old}, and now to {new}"
                break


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
