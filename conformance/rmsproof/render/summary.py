"""What every output format says about a report, as plain text that each then escapes."""

import shlex
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from ..io.terminal import printable
from ..model.report import Comparison, Finding, Report, Result, Violation

K = TypeVar("K", bound=Hashable)

WORDS = ("PASS", "FAIL", "NOT CHECKED")  # by exit status
SECTIONS = {"core": "core", "extension": "extensions", "behaviour": "behaviour"}


def grouped(results: Iterable[Result], key: Callable[[Result], K]) -> dict[K, list[Result]]:
    groups: dict[K, list[Result]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return groups


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def some(names: Iterable[str], limit: int = 4) -> str:
    """The first few of some names, each once."""
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - limit:,} more" if len(distinct) > limit else ""
    return ", ".join(distinct[:limit]) + more


def headline(report: Report) -> str:
    statuses = Counter(result.status for result in report.results)
    known = sum(bool(result.known) for result in report.results)
    if report.failures:
        tried = len(report.results) - statuses["unsupported"]
        outcome = f"fails {len(report.failures):,} of {counted(tried, 'case')}"
    elif known or any(r.status == "pass" and r.judged for r in report.results):
        outcome = f"passes {counted(statuses['pass'], 'case')}"
    else:
        outcome = "was judged on no case"
    accepted = f", with {counted(known, 'known failure')}" if known else ""
    drifted = ", and differs from its baseline" if report.drift else ""
    formats = some(case.split("/")[1] for case in report.blown_up)
    alarm = f"; at its default settings it can give NaN or ∞ in {formats}" if formats else ""
    verdict = f"{report.target} {outcome} in the {report.dialect} dialect"
    return f"{verdict}{accepted}{drifted}{_confinement(report)}{alarm}"


def _confinement(report: Report) -> str:
    """Where the failures are, if they keep to one code path or one family and all else passes."""
    failures = report.failures
    passes = [r for r in report.results if r.status == "pass" and r.judged]
    paths, families = {r.path for r in failures}, {r.family for r in failures}
    places = []
    if len(paths) == 1 and any(r.path not in paths for r in passes):
        places.append(f"on the {failures[0].path} path")
    # A fault of one family shows again wherever that is crossed with something else.
    if len(families - {"crossed"}) <= 1 and any(r.family not in families for r in passes):
        names = sorted(families, key=lambda family: family == "crossed")
        places.append(f"in the {' and '.join(names)} cases")
    if not (failures and places):
        return ""
    algorithms = {r.algorithm for r in failures}
    if len(algorithms) == 1 and any(r.algorithm not in algorithms for r in passes):
        places.insert(0, f"in {failures[0].algorithm}")
    hazards = ", but for hazards" if report.hazards and not report.strict else ""
    return f": only {', '.join(places)}; the rest passes{hazards}"


def table(report: Report) -> list[list[str]]:
    """A header, and the counts for each algorithm and format. Empty columns are left out."""
    groups = grouped(report.results, lambda r: (r.algorithm, r.dtype))
    rows = [{"algorithm": a, "format": f} | _counts(rs) for (a, f), rs in groups.items()]
    header = [name for name in next(iter(rows), ()) if any(row[name] for row in rows)]
    return [header, *([row[name] or "-" for name in header] for row in rows)] if rows else []


def share(results: Iterable[Result]) -> str:
    """How some results fared, in two words; empty if none was judged."""
    statuses = Counter(result.status for result in results)
    judged = statuses["pass"] + statuses["fail"]
    if statuses["fail"]:
        return f"{statuses['fail']}/{judged} fail"
    return f"{judged} pass" if judged else ""


def _counts(results: Sequence[Result]) -> dict[str, str]:
    required = [r for r in results if r.tier == "required"]
    counts = {
        title: share(r for r in required if r.section == section)
        for section, title in SECTIONS.items()
    }
    counts["hazards"] = share(r for r in results if r.tier == "hazard")
    for status in ("unjudged", "unsupported"):
        counts[status] = str(sum(r.status == status for r in results) or "")
    worst = max((r for r in required if r.judged), key=lambda r: r.error, default=None)
    counts["worst error"] = f"{in_u(worst.error)} of {in_u(worst.allowed)}" if worst else ""
    return counts


def in_u(error: float) -> str:
    return f"{error:.0f}u" if 100 <= error < 1e5 else f"{error:.3g}u"


def scope(finding: Finding) -> str:
    """Where a finding shows."""
    cases = counted(len(finding.cases), "case") if finding.cases else ""
    parts = (finding.algorithm, ", ".join(finding.dtypes), ", ".join(finding.paths), cases)
    return "; ".join(part for part in parts if part)


def matching(comparison: Comparison) -> str:
    names = ", ".join(comparison.dialects)
    return names and f"If that is meant, check with a --dialect that declares it: {names}."


def remarks(report: Report) -> list[tuple[str, str]]:
    """All that bears on a verdict without deciding it, each with its kind."""
    known = grouped((r for r in report.results if r.known), lambda r: r.known)
    lines = [("known", f"{reason} ({counted(len(rs), 'case')})") for reason, rs in known.items()]
    for dtype, results in grouped(report.hazards, lambda r: r.dtype).items():
        lines.append(("hazard", f"{dtype}: {some((r.case.split('/', 3)[-1] for r in results), 3)}"))
    if report.blown_up:
        lines.append(("hazard", f"NaN or ∞ at the default settings: {some(report.blown_up, 2)}"))
    if report.hazards and not report.strict:
        lines.append(("note", "hazards fail a run only under --strict"))
    lines += [("not checked", line) for line in report.skipped]
    lines += [("note", note) for note in report.notes]
    lines += [("advice", advice) for advice in report.advice]
    return list(dict.fromkeys(lines))


def findings_by_case(report: Report) -> Callable[[Result], list[Finding]]:
    """A lookup of the findings that account for a result."""
    by_case: dict[str, list[Finding]] = {}
    for finding in report.findings:
        for case in dict.fromkeys(finding.cases):
            by_case.setdefault(case, []).append(finding)
    return lambda r: [f for f in by_case.get(r.case, ()) if not f.paths or r.path in f.paths]


def smallest(failures: Iterable[Result]) -> Result:
    """The failure that is easiest to work through by hand: the earliest, in the plainest case."""

    def size(result: Result) -> tuple[float, ...]:
        v = result.violation
        where = (0, v.round, v.coordinate) if v else (1, 0, 0)
        return result.tier != "required", result.section != "core", *where

    return min(failures, key=size)


def details(result: Result) -> list[tuple[str, str]]:
    """A failure, as named facts."""
    message = "" if result.violation else result.message  # which would say the same
    cause = ": ".join(filter(None, (result.cause, message)))
    facts = [("hunts", result.hunts), ("cause", cause)]
    facts += _violation(result.violation) if result.violation else []
    return [(name, fact) for name, fact in facts if fact]


def _violation(v: Violation) -> list[tuple[str, str]]:
    first = v.round - len(v.grads) + 1
    rounds = f"round {first}" if first == v.round else f"rounds {first} to {v.round}"
    start = "" if v.accumulator is None else f"; accumulator = {v.accumulator!r} at the start"
    tensor = f"tensor {v.tensor}, " if v.tensor else ""
    return [
        ("where", f"round {v.round:,}, {tensor}coordinate {v.coordinate:,} of {v.length:,}"),
        ("settings", ", ".join(f"{name} = {value!r}" for name, value in v.settings.items())),
        ("inputs", f"x = {v.x!r}; g = {', '.join(map(repr, v.grads))} in {rounds}{start}"),
        ("expected", f"new {v.quantity} in [{v.lo!r}, {v.hi!r}]"),
        ("observed", f"new {v.quantity} = {v.observed}"),
    ]


def rerun(report: Report, result: Result) -> str:
    """The shell command that runs only this case; empty if the target has no name to give it."""
    return shell((*report.command, "--case", result.case)) if report.command else ""


def shell(words: Iterable[str]) -> str:
    return printable(shlex.join(words))
