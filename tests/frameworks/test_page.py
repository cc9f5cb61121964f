"""The HTML report, in Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

import rmsproof
from rmsproof.io.terminal import printable
from rmsproof.render import html
from sample_reports import FAILING, HOSTILE, PASSING, SPOILING


@pytest.fixture(scope="module")
def browser():
    assert shutil.which("chromium"), "these tests need Chromium: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report, and checks afterwards that it asked for nothing else and logged no error."""
    context = browser.new_context(offline=True)
    page, path, events = context.new_page(), tmp_path / "report.html", set()
    page.on("request", lambda request: events.add(request.url))
    page.on("console", lambda message: events.add(message.text))

    def show(report):
        path.write_bytes(html.render(report))
        page.goto(path.as_uri())
        return page

    yield show
    context.close()
    assert events == {path.as_uri()}


def test_a_failure_shows_its_verdict_diagnosis_and_grid(opened):
    page = opened(FAILING)
    assert page.inner_text("h1").startswith("FAIL my opt.py fails 2 of 4 cases")
    assert "eps-inside-root: ε is inside the root" in page.inner_text("#diagnosis")
    assert "x in [0.25, 0.5]" in page.inner_text("#smallest")
    assert page.locator("#grid td").all_inner_texts() == ["2/2 fail", "1 pass", "1 pass", ""]
    assert page.locator(".example:visible").count() == 0
    page.click("#grid td.fail a")
    assert "--case rmsprop/float32/epsilon/near" in page.inner_text(".example:visible")


def test_failures_are_drawn_above_the_band_and_passes_inside(opened):
    inside = """dots => dots.map(dot => dot.parentNode.querySelector("path")
        .isPointInFill(new DOMPoint(dot.cx.baseVal.value, dot.cy.baseVal.value)))"""
    page = opened(FAILING)
    assert page.locator("circle.fail").evaluate_all(inside) == [False, False]
    assert page.locator("circle.pass").evaluate_all(inside) == [True, True]


def test_a_hazard_is_not_shown_as_a_failure_of_the_run(opened):
    page = opened(PASSING)
    assert page.inner_text("h1 b") == "PASS"
    assert (page.locator("#grid .fail").count(), page.locator("#grid .warn").count()) == (0, 1)


def test_a_targets_words_stay_text(opened):
    page = opened(SPOILING)
    assert page.locator("script").count() == 0
    assert printable(HOSTILE) in page.inner_text("h1")
    assert printable(HOSTILE) in page.inner_text("#smallest")


def test_a_real_report_fits_a_laptop_and_a_phone(opened):
    page = opened(rmsproof.check("numpy", ("rmsprop", "adagrad"), cases=["epsilon", "hazard"]))
    assert page.locator("#plots svg").count() == 8
    assert (
        page.locator("#grid").bounding_box()["width"] <= page.locator("h1").bounding_box()["width"]
    )
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
