"""The pages of the manual, their fenced examples, and how those are run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PATTERNS = ("*.md", "docs/*.md", "spec/*.md", "vectors/*.md", "examples/**/README.md")
PAGES = sorted(
    page for pattern in PATTERNS for page in ROOT.glob(pattern) if "node_modules" not in page.parts
)
INTERPRETERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def name(page):
    return page.relative_to(ROOT).as_posix()


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def fences(page):
    return [token for token in tokens(page) if token.type == "fence"]


def examples(mark):
    """One test for each page that has blocks with this mark: a block may use an earlier one's files."""
    marked = {page: [f for f in fences(page) if f.info.split()[1:] == [mark]] for page in PAGES}
    return [pytest.param(blocks, id=name(page)) for page, blocks in marked.items() if blocks]


def run(language, code, scratch, folder=ROOT, **variables):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "TMPDIR": str(scratch)} | variables
    return subprocess.run(
        [*INTERPRETERS[language], code],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=900,
    )


def run_all(blocks, scratch):
    for block in blocks:
        done = run(block.info.split()[0], block.content, scratch)
        assert done.returncode == 0, f"line {block.map[0] + 1}:\n{block.content}\n{done.stdout}"
