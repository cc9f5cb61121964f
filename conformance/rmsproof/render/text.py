"""The verdict as plain text, on one screen."""

from collections.abc import Iterable, Iterator, Sequence

from ..io.terminal import WIDTH, wrapped
from ..model.report import Comparison, Finding, Report, Result
from . import summary

SHOWN = 6  # findings; the other formats list them all
_COLOURS = ("32", "31", "33")  # by exit status


def verdict(report: Report, width: int = WIDTH, colour: bool = False) -> str:
    word = summary.WORDS[report.exit_status]
    headline = wrapped(summary.headline(report), width, f"{word}  ")
    if colour:
        headline = f"\x1b[1;{_COLOURS[report.exit_status]}m{word}\x1b[0m{headline[len(word) :]}"
    failures = report.failures
    return paragraphs(
        [headline, *_each("not checked: ", [report.unchecked], width)],
        _table(summary.table(report), width),
        diagnosis(report.findings, width),
        formulas(report.comparisons, width),
        failure(report, summary.smallest(failures), width) if failures else (),
        (wrapped(text, width, f"{kind}: ") for kind, text in summary.remarks(report)),
        drift(report, width),
    )


class CheckReport(Report, frozen=True):
    """A report that prints as its verdict."""

    def __str__(self) -> str:
        return verdict(self)

    __repr__ = __str__  # what a failed `assert report.passed` shows


def paragraphs(*blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, map("\n".join, blocks)))


def _each(lead: str, texts: Iterable[str], width: int) -> Iterator[str]:
    return (wrapped(text, width, lead) for text in dict.fromkeys(texts) if text)


def _table(rows: list[list[str]], width: int) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    if sum(widths) + 2 * (len(widths) - 1) <= width:
        for row in rows:
            yield "  ".join(map(str.ljust, row, widths)).rstrip()
        return
    for algorithm, dtype, *cells in rows[1:]:
        named = (f"{n} {cell}" for n, cell in zip(rows[0][2:], cells, strict=True) if cell != "-")
        yield f"{algorithm} {dtype}"
        yield wrapped(", ".join(named), width, "  ")


def diagnosis(findings: Sequence[Finding], width: int = WIDTH) -> Iterator[str]:
    for finding in findings[:SHOWN]:
        yield wrapped(f"{finding.id}: {finding.message} ({summary.scope(finding)})", width, "* ")
        yield from _each("  fix: ", [finding.fix], width)
    if rest := findings[SHOWN:]:
        yield wrapped(f"also: {summary.some((f.id for f in rest), 12)}", width, "* ")


def formulas(comparisons: Iterable[Comparison], width: int = WIDTH) -> Iterator[str]:
    for comparison in comparisons:
        for side, lines in (("expected", comparison.expected), ("observed", comparison.observed)):
            lead = f"  {comparison.algorithm} {side}  "
            for i, line in enumerate(lines):
                yield wrapped(line, width, " " * len(lead) if i else lead)
        yield from _each("  ", [summary.matching(comparison)], width)


def failure(report: Report, result: Result, width: int = WIDTH) -> Iterator[str]:
    yield wrapped(f"Smallest failing case: {result.label}", width)
    yield from facts(report, result, width)


def facts(report: Report, result: Result, width: int = WIDTH) -> Iterator[str]:
    for name, fact in summary.details(result):
        yield wrapped(fact, width, f"  {name:<9} ")
    if command := summary.rerun(report, result):
        yield f"  {'rerun':<9} {command}"  # on one line, to be pasted


def drift(report: Report, width: int = WIDTH) -> Iterator[str]:
    yield from _each("baseline: ", report.drift, width)
    if report.drift and report.update:
        yield f"To accept this run: {summary.shell(report.update)}"
