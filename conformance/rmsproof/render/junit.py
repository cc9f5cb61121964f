"""The report as JUnit XML: a suite for each algorithm and format, and a test for each case."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..io.terminal import printable
from ..model.report import Finding, Report, Result
from . import summary, text
from .document import provenance

_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(report: Report) -> bytes:
    root = Element("testsuites", name="rmsproof")
    whole = _child(root, "testsuite", name="rmsproof")
    _child(_child(whole, "properties"), "property", name="versions", value=provenance(report))
    _verdict(_child(whole, "testcase", classname="rmsproof", name="verdict"), report)
    findings = summary.findings_by_case(report)
    groups = summary.grouped(report.results, lambda r: f"rmsproof.{r.algorithm}.{r.dtype}")
    for name, results in groups.items():
        suite = _child(root, "testsuite", name=name)
        for result in results:
            test = _child(suite, "testcase", classname=f"{name}.{result.family}", name=result.label)
            _outcome(test, report, result, findings(result))
    for group in (root, *root):
        group.attrib |= {name: str(len(list(group.iter(tag)))) for name, tag in _COUNTS.items()}
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _child(parent: Element, tag: str, /, **attributes: str) -> Element:
    """XML cannot hold most control characters at all, not even escaped."""
    return SubElement(parent, tag, {name: printable(value) for name, value in attributes.items()})


def _verdict(test: Element, report: Report) -> None:
    """This test fails whenever the run does, even if no single case is to blame."""
    if report.passed:
        outcome = _child(test, "system-out")
    else:
        tag = "failure" if report.exit_status == 1 else "error"
        outcome = _child(test, tag, message=report.unchecked or summary.headline(report))
    outcome.text = text.verdict(report)


def _outcome(test: Element, report: Report, result: Result, findings: list[Finding]) -> None:
    if result.status == "pass":
        return
    if result.status != "fail":
        _child(test, "skipped", message=": ".join(filter(None, (result.status, result.message))))
    elif result.known:
        _child(test, "skipped", message=f"known failure: {result.known}")
    elif not report.counts(result):
        _child(test, "skipped", message=f"hazard: {result.cause}")
    else:
        message = "; ".join(f"{f.id}: {f.message}" for f in findings) or result.cause
        failure = _child(test, "failure", type=result.cause, message=message)
        failure.text = "\n".join(text.facts(report, result))
