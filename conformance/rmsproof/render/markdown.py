"""The report as GitHub-flavoured Markdown, for a job summary."""

import re
from collections.abc import Iterable, Iterator

from ..io.terminal import printable
from ..model.report import Report
from . import summary, text
from .document import provenance


def render(report: Report) -> bytes:
    failures = report.failures
    page = text.paragraphs(
        [f"## {summary.WORDS[report.exit_status]}: {_inert(summary.headline(report))}"],
        [f"Not checked: {_inert(report.unchecked)}"] if report.unchecked else (),
        _table(summary.table(report)),
        _findings(report),
        _code(text.formulas(report.comparisons)),
        _code(text.failure(report, summary.smallest(failures)) if failures else ()),
        (f"- {kind}: {_inert(remark)}" for kind, remark in summary.remarks(report)),
        _code(text.drift(report)),
        [_inert(provenance(report))],
    )
    return f"{page}\n".encode()


def _inert(words: str) -> str:
    """One line in which nothing is markup, mathematics, a mention or a link."""
    return re.sub(r"[\\`*_\[\]<>|&~$@#]|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(words))


def _table(rows: list[list[str]]) -> Iterator[str]:
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]) if rows else ():
        yield f"| {' | '.join(map(_inert, row))} |"


def _findings(report: Report) -> Iterator[str]:
    for finding in report.findings:
        said = _inert(f"{finding.message} ({summary.scope(finding)})")
        fix = f". Fix: {_inert(finding.fix)}" if finding.fix else ""
        yield f"- **{_inert(finding.id)}**: {said}{fix}"


def _code(lines: Iterable[str]) -> list[str]:
    body = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return [f"{fence}text", body, fence] if body else []
