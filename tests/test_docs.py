"""The manual's examples run, and its links lead somewhere."""

import re
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest

import manual


@pytest.mark.parametrize(("language", "code"), manual.examples("run"))
def test_examples_run(language, code, tmp_path):
    manual.paste(language, code, tmp_path)


def test_a_failing_example_is_noticed(tmp_path):
    assert manual.run("sh", "false | cat\ntrue", tmp_path).returncode == 1
    assert manual.run("python", "assert False", tmp_path).returncode == 1


@pytest.mark.parametrize(
    "code", ['cd "${TMPDIR-}"; echo > pyproject.toml', "touch litter", "cd; touch litter"]
)
def test_an_example_that_touches_the_readers_files_is_noticed(code, tmp_path):
    with pytest.raises(AssertionError, match="the example touched"):
        manual.paste("sh", code, tmp_path)


@pytest.mark.parametrize("page", manual.PAGES, ids=manual.name)
def test_no_example_is_skipped_through_a_misspelt_mark(page):
    marked = {fence.info for fence in manual.fences(page) if len(fence.info.split()) > 1}
    assert marked <= {"sh run", "python run", "sh run-frameworks", "python run-frameworks"}


def anchors(page):
    """As GitHub derives them from the headings."""
    titles = (
        t.content for opening, t in pairwise(manual.tokens(page)) if opening.type == "heading_open"
    )
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", manual.PAGES, ids=manual.name)
def test_relative_links_resolve(page):
    inline = (child for token in manual.tokens(page) for child in token.children or ())
    links = (child.attrs.get("href") or child.attrs.get("src") for child in inline)
    for link in map(urlsplit, filter(None, links)):
        if not link.scheme:
            target = page.parent / unquote(link.path) if link.path else page
            assert target.exists(), link.geturl()
            if link.fragment and target.suffix == ".md":
                assert unquote(link.fragment) in anchors(target), link.geturl()
