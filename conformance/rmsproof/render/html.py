"""The report as one HTML page that needs no other file, and no script."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from ..io.terminal import printable
from ..model.report import Report, Result
from . import chart, summary
from .document import provenance


def render(report: Report) -> bytes:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,  # not markup
    )
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    by_format = summary.grouped(report.results, lambda r: f"{r.algorithm} {r.dtype}")
    charts = {name: chart.chart(results) for name, results in by_format.items()}
    cells = summary.grouped(report.results, lambda r: (r.family, f"{r.algorithm} {r.dtype}"))
    page = template.render(
        report=report,
        summary=summary,
        frame=chart,
        formats=list(by_format),
        families={r.family: s for s in summary.SECTIONS for r in report.results if r.section == s},
        cells={key: _cell(report, results, n) for n, (key, results) in enumerate(cells.items())},
        charts={name: drawn for name, drawn in charts.items() if drawn},
        tone=lambda result: _tone(report, result),
        provenance=provenance(report),
    )
    return page.encode()


def _tone(report: Report, result: Result) -> str:
    if result.status != "fail":
        return "pass" if result.status == "pass" else "none"
    return "fail" if report.counts(result) and not result.known else "warn"


def _cell(report: Report, results: Sequence[Result], number: int) -> dict[str, Any]:
    """One family in one format."""
    by_tone = summary.grouped(results, lambda result: _tone(report, result))
    tone = next(tone for tone in ("fail", "warn", "pass", "none") if tone in by_tone)
    return {
        "tone": tone,
        "text": summary.share(results) or results[0].status,
        "example": summary.smallest(by_tone[tone]) if tone in ("fail", "warn") else None,
        "anchor": f"cell-{number}",
    }
