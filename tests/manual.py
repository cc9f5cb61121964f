"""The pages of the manual, their fenced examples, and how those are run."""

import os
import shutil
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
KEPT = ("PYTHONPATH", "LD_LIBRARY_PATH")
INTERPRETERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def name(page):
    return page.relative_to(ROOT).as_posix()


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def fences(page):
    return [token for token in tokens(page) if token.type == "fence"]


def examples(mark):
    """One test for each block with this mark: a reader may paste any of them alone."""
    return [
        pytest.param(block.info.split()[0], block.content, id=f"{name(page)}:{block.map[0] + 1}")
        for page in PAGES
        for block in fences(page)
        if block.info.split()[1:] == [mark]
    ]


def run(language, code, folder, **variables):
    """With nothing set but what finds programs, and what the caller adds."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {key: os.environ[key] for key in KEPT if key in os.environ}
    environment |= {"PATH": path, "PYTHONUTF8": "1"} | variables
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


def paste(language, code, scratch):
    """Run an example in a reader's own project, and see that it and their home stay as they were."""
    project, home = scratch / "project", scratch / "home"
    for folder in ("examples", "vectors"):
        litter = shutil.ignore_patterns("node_modules", "__pycache__")
        shutil.copytree(ROOT / folder, project / folder, ignore=litter)
    home.mkdir()
    for folder in (project, home):
        (folder / "pyproject.toml").write_text('[project]\nname = "theirs"\n')

    def contents():
        paths = [*project.rglob("*"), *home.glob("[!.]*")]  # libraries keep caches in ~/.cache
        return {path: path.is_file() and path.read_bytes() for path in paths}

    before = contents()
    done = run(language, code, project, HOME=str(home))
    assert done.returncode == 0, f"{code}\n{done.stdout}"
    after = contents()
    touched = sorted(str(path) for path in before | after if before.get(path) != after.get(path))
    assert not touched, f"the example touched {touched}"
