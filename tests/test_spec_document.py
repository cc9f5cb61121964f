"""SPEC.md's generated parts are current, and every requirement has evidence."""

import re
import runpy
from fnmatch import filter as matching
from pathlib import Path
from types import SimpleNamespace

import pytest

from rmsproof_spec.band import bounds as band
from rmsproof_spec.band import rounding
from rmsproof_spec.proofs import theorems
from rmsproof_spec.proofs.kernel import derivation
from rmsproof_spec.proofs.terms import All

tables = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "spec" / "tables.py")))
TEXT = tables.SPEC.read_text("utf-8")


def test_the_tables_are_current():
    assert tables.regenerated(TEXT) == TEXT, "run `python spec/tables.py`"


def test_a_stale_table_is_noticed():
    stale = TEXT.replace("| 0.2294157339 |", "| 0.2294157338 |").replace("| R6 |", "| R66 |")
    assert stale != TEXT
    assert tables.regenerated(stale) == TEXT


def test_a_requirement_without_evidence_is_refused():
    with pytest.raises(ValueError, match="R99 has no evidence"):
        tables.evidence(TEXT + "\n**R99.** Something new.\n")


def test_evidence_must_exist(monkeypatch):
    monkeypatch.setitem(tables.EVIDENCE, "R1", ("rmsprop-converges", ""))
    with pytest.raises(ValueError, match="R1 cites rmsprop-converges"):
        tables.evidence(TEXT)


def test_every_theorem_is_evidence_or_is_used_by_another():
    book = theorems()
    patterns = [pattern for proved, _ in tables.EVIDENCE.values() for pattern in proved.split()]
    cited = {book[name] for pattern in patterns for name in matching(book, pattern)}
    proofs = (derivation(t.hypotheses, All(*t.statement), t.proof) for t in cited)
    used = {line.needs for proof in proofs for line in proof}
    lemmas = {
        line.needs
        for t in used & set(book.values()) - cited
        for line in derivation(t.hypotheses, All(*t.statement), t.proof)
    }
    assert [name for name, t in book.items() if t not in cited | used | lemmas] == []


def test_the_text_gives_the_constants_of_the_band():
    words = re.sub(r"\s+", " ", TEXT)
    for phrase in (
        f"each within {rounding.SUM_ROUNDINGS} roundings",
        f"lose {rounding.SUM_FLUSHES}·*tiny*",
        f"counted as {rounding.APPROXIMATE_ROUNDINGS} roundings",
        f"within {band.JUDGED_WITHIN:.0%} of the exact step",
    ):
        assert phrase in words
