"""Every output format says what the report says, and a target's words stay text in each."""

import io
import json
import math
import shlex
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from rmsproof.io import terminal
from rmsproof.render import chart, document, html, junit, markdown
from rmsproof.render.text import verdict
from sample_reports import FAILING, HOSTILE, PASSING, SPOILING, finding, report, result

SCHEMA = Path(__file__).parents[1] / "docs" / "report.schema.json"
DRIFTED = replace(PASSING, drift=("stale entry: a/b",), update=("rmsproof", "check", "a b"))
EXTREME = report(result("rmsprop/float32/range/top", "fail", error=math.inf, allowed=math.nan))
ALL = [PASSING, FAILING, SPOILING, DRIFTED, EXTREME, report(), replace(PASSING, unchecked="no")]


def test_the_verdict_of_a_failure():
    lines = [" ".join(line.split()) for line in str(FAILING).splitlines()]
    assert " ".join(lines[:2]) == (
        "FAIL my opt.py fails 2 of 4 cases in the reference dialect: only in rmsprop, in the epsilon"
        " cases; the rest passes"
    )
    assert {
        "rmsprop float32 2/3 fail 4000u of 12u",
        "* eps-inside-root: ε is inside the root (rmsprop; float32; 2 cases)",
        "fix: write sqrt(r) + eps",
        "rmsprop observed x ← x − η·g/√(r + ε)",
        "Smallest failing case: rmsprop/float32/epsilon/near",
        "where round 2, coordinate 3 of 5",
        "inputs x = 1.0; g = 2.0, -3.0 in rounds 1 to 2",
        "expected new x in [0.25, 0.5]",
        "observed new x = 0.75",
    } <= set(lines)
    (rerun,) = (shlex.split(line)[1:] for line in lines if line.startswith("rerun"))
    assert rerun == ["rmsproof", "check", "my opt.py", "--case", "rmsprop/float32/epsilon/near"]


def test_a_pass_counts_what_it_did_not_vouch_for():
    header, *rows = (line.split("  ") for line in str(PASSING).split("\n\n")[1].splitlines())
    table = [
        dict(zip(*(map(str.strip, filter(None, r)) for r in (header, row)), strict=True))
        for row in rows
    ]
    assert (table[0]["core"], table[0]["extensions"], table[0]["unsupported"]) == (
        "1 pass",
        "1 pass",
        "1",
    )
    assert (table[1]["hazards"], table[2]["unjudged"]) == ("1/1 fail", "1")
    assert "hazard: float16: tiny-eps" in str(PASSING)
    assert str(replace(PASSING, strict=True)).startswith("FAIL")
    assert str(report()).startswith("NOT CHECKED")


def test_the_verdict_stays_on_one_screen():
    noisy = report(
        *(
            result(f"rmsprop/float32/f/{i}", "fail", message="word " * 10**4, violation=None)
            for i in range(500)
        ),
        findings=tuple(finding(f"fault-{i}") for i in range(40)),
    )
    assert len(str(noisy).splitlines()) <= 35


def test_a_narrow_terminal_loses_no_fact():
    narrow = verdict(FAILING, 40)
    assert all(len(line) <= 40 for line in narrow.splitlines() if "rerun" not in line)
    assert set(str(FAILING).replace(",", "").split()) - set(narrow.replace(",", "").split()) == {
        "algorithm",
        "format",
    }


def test_a_target_cannot_forge_a_line_or_move_the_cursor():
    lines = str(SPOILING).splitlines()
    assert all(line.isprintable() and not line.startswith("PASS") for line in lines)


class Screen(io.TextIOWrapper):
    def isatty(self):
        return True


def test_colour_is_only_for_terminals_that_want_it(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stdout", io.StringIO())
    assert not terminal.coloured()
    monkeypatch.setattr("sys.stdout", Screen(io.BytesIO()))
    assert terminal.coloured()
    monkeypatch.setenv("NO_COLOR", "1")
    assert not terminal.coloured()
    assert verdict(FAILING, colour=True).startswith("\x1b[1;31mFAIL\x1b[0m  my opt.py")


def test_an_ascii_terminal_gets_names_for_symbols(monkeypatch):
    screen = Screen(io.BytesIO(), "ascii")
    monkeypatch.setattr("sys.stdout", screen)
    terminal.spell_missing_characters()
    print("ρ·g² − ε, x₁ 日", end="", flush=True)
    assert screen.buffer.getvalue() == rb"rho*g^2 - eps, x1 \u65e5"


def test_the_published_schema_is_current():
    how = f"python -m rmsproof.render.document > docs/{SCHEMA.name}"
    assert json.loads(SCHEMA.read_text("utf-8")) == document.schema(), how


@pytest.mark.parametrize("given", ALL)
def test_json_follows_its_schema(given):
    saved = json.loads(document.render(given), parse_constant=pytest.fail)
    jsonschema.validate(saved, document.schema())
    assert (saved["version"], saved["passed"], saved["vectors"]) == (1, given.passed, "1")
    assert [(f["id"], f["value"]) for f in saved["findings"]] == [
        (f.id, f.value) for f in given.findings
    ]
    del saved["passed"]
    assert not jsonschema.Draft202012Validator(document.schema()).is_valid(saved)


@pytest.mark.parametrize("given", ALL)
def test_junit_is_green_only_if_the_run_is(given):
    root = ElementTree.fromstring(junit.render(given))
    assert int(root.get("tests")) == len(given.results) + 1
    assert int(root.get("failures")) == len(given.failures) + (given.exit_status == 1)
    assert int(root.get("errors")) == (given.exit_status == 2)


def test_junit_carries_the_diagnosis_and_skips_hazards():
    failure = ElementTree.fromstring(junit.render(FAILING)).find(".//*[@type='outside-band']")
    assert failure.get("message") == "eps-inside-root: ε is inside the root"
    assert "--case rmsprop/float32/epsilon/far" in failure.text
    skipped = ElementTree.fromstring(junit.render(PASSING)).iter("skipped")
    assert [s.get("message") for s in skipped] == ["unsupported", "hazard: not-finite", "unjudged"]


def test_markdown_renders_to_the_same_words():
    def as_html(given):
        return MarkdownIt().enable("table").render(markdown.render(given).decode())

    assert "<td>2/3 fail</td>" in as_html(FAILING)
    assert "<strong>eps-inside-root</strong>" in as_html(FAILING)
    assert "rmsproof check 'a b'" in as_html(DRIFTED)
    spoilt = ElementTree.fromstring(f"<body>{as_html(replace(SPOILING, drift=('```',)))}</body>")
    assert not {"script", "a", "em"} & {element.tag for element in spoilt.iter()}
    assert terminal.printable(HOSTILE) in spoilt.find("h2").text


@pytest.mark.parametrize("given", ALL)
def test_the_page_renders_for_any_report(given):
    page = html.render(given).decode()
    assert f"<b>{('PASS', 'FAIL', 'NOT CHECKED')[given.exit_status]}</b>" in page
    assert "<script" not in page


def test_a_chart_is_logarithmic_with_nan_off_the_scale():
    errors = [result(f"rmsprop/float32/f/{u}", error=u, allowed=100.0) for u in (1.0, 10.0, 100.0)]
    drawn = chart.chart(
        [*errors, result("rmsprop/float32/f/nan", "fail", cause="not-finite", allowed=0.0)]
    )
    heights = {label: y for y, label in drawn.ticks}
    assert [y for _, y, _ in drawn.dots] == [heights[k] for k in ("1u", "10u", "100u", "other")]
    assert heights["1u"] - heights["10u"] == pytest.approx(
        heights["10u"] - heights["100u"], abs=0.2
    )
