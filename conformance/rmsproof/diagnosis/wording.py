"""From an explanation, or the lack of one, to findings and formulas that a person can act on."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from rmsproof_spec.deviations import Change, Formula, catalogue
from rmsproof_spec.dialects import DIALECTS, Convention
from rmsproof_spec.rules import Rule

from ..model.report import Comparison, Finding, Result
from ..render.formulas import lines
from ..render.summary import some
from .search import differences

_ADVICE = {
    "resume-inexact": "save and load all of the state, in the format in which it is kept",
    "gradient-overwritten": "leave the gradient as it is: compute in a buffer of your own",
    "start-changed": "return x₁ as row 0, and copy x into each row rather than a reference to it",
    "moved-without-gradient": "skip a tensor that has no gradient",
}


def finding(id: str, message: str, results: list[Result], **more: Any) -> Finding:
    return about(Finding(id=id, message=message, algorithm=results[0].algorithm, **more), results)


def about(found: Finding, results: list[Result]) -> Finding:
    """The finding, as accounting for these results too."""
    return replace(
        found,
        dtypes=tuple(dict.fromkeys((*found.dtypes, *(r.dtype for r in results)))),
        paths=tuple(dict.fromkeys((*found.paths, *(r.path for r in results if r.path)))),
        cases=tuple(dict.fromkeys((*found.cases, *(r.case for r in results)))),
    )


def deviations(expected: Formula, observed: Formula) -> Iterator[tuple[Change, Finding]]:
    for change in differences(expected, observed):
        shown = change if change in observed.changes else _undoing(change, expected.base)
        deviation = (shown or change).deviation
        if shown is None:
            says = f"unlike in the dialect, it is not so that {deviation.describe(change.value)}"
            name, fix, value = f"without-{change.name}", "follow the expected formula", None
        else:
            says = deviation.describe(shown.value)
            name, fix, value = deviation.finding, deviation.fix, shown.value
        yield (
            change,
            Finding(id=name, message=says, value=value, fix=fix, algorithm=expected.algorithm),
        )


def _undoing(change: Change, rule: Rule) -> Change | None:
    """The catalogue's own name for the reference's way with this part, if it has one."""
    if change.name == "initial-accumulator":
        return Change(change.deviation, 0.0)
    same_part = (d for d in catalogue(rule).values() if d.part == change.deviation.part)
    return next((Change(d) for d in same_part if not (d.edits or d.constant)), None)


def nearest(conforming: list[Formula], formula: Formula) -> Formula:
    return min(conforming, key=lambda expected: len(differences(expected, formula)))


def comparison(
    expected: Formula, observed: Formula, passes: Callable[[Convention], bool]
) -> Comparison:
    options = dict.fromkeys(c.deviation.option for c in differences(expected, observed))
    shown = [option for option in options if option]
    declaring = dialects_declaring(observed) if None in options else ()
    return Comparison(
        algorithm=expected.algorithm,
        expected=lines(expected, shown),
        observed=lines(observed, shown),
        dialects=tuple(n for n in declaring if passes(DIALECTS[n].convention(observed.base))),
    )


def dialects_declaring(formula: Formula) -> tuple[str, ...]:
    """The built-in dialects whose plain rule is this one."""

    def core(f: Formula) -> list[Change]:
        return [c for c in f.changes if not (c.deviation.option or c.deviation.loosens)]

    def alike(ours: list[Change], theirs: list[Change]) -> bool:
        return len(ours) == len(theirs) and all(
            p.name == q.name and math.isclose(p.value or 0, q.value or 0, rel_tol=1e-6)
            for p, q in zip(ours, theirs, strict=True)
        )

    conventions = ((name, d.conventions.get(formula.algorithm)) for name, d in DIALECTS.items())
    return tuple(
        name
        for name, convention in conventions
        if convention and alike(core(convention.formulas(formula.base)[0]), core(formula))
    )


def by_cause(results: list[Result]) -> Iterator[Finding]:
    """For failures that gave no numbers to reason from."""
    for cause in dict.fromkeys(result.cause for result in results):
        own = [result for result in results if result.cause == cause]
        message = f"{own[0].message} (in {_families(own)})"
        yield finding(cause, message, own, fix=_ADVICE.get(cause, ""))


def unexplained(results: list[Result], remark: str = "") -> Finding:
    """What is known, where no cause is."""
    violations = [result.violation for result in results if result.violation]
    facts = [f"no known cause reproduces the failures in {_families(results)}"]
    if violations:
        rounds = _span([v.round for v in violations])
        facts.append(f"they first show in round {rounds}")
        facts.append(f"at coordinate {_span([v.coordinate for v in violations])}")
    if all(result.cause == "not-finite" for result in results):
        facts.append("as NaN or infinity")
    return finding("unexplained", "; ".join(filter(None, (", ".join(facts), remark))), results)


def _families(results: list[Result]) -> str:
    return some(name for name, _ in Counter(result.family for result in results).most_common())


def _span(numbers: list[int]) -> str:
    low, high = min(numbers), max(numbers)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def _alike(p: float, q: float) -> bool:
    """Also in how far they are from 1, which is what matters of a factor."""
    return math.isclose(p, q, rel_tol=0.01) and math.isclose(p - 1, q - 1, rel_tol=0.01)


def merged(findings: list[Finding]) -> list[Finding]:
    """One finding for each cause, however many formats and code paths show it."""
    kept: list[Finding] = []
    for new in findings:
        for i, old in enumerate(kept):
            same_words = old.message == new.message or new.id not in (
                "settings-shared",
                "state-lost-on-resume",
            )
            if old.id == new.id and same_words and _alike(old.value or 0, new.value or 0):
                fields = ("dtypes", "paths", "cases")
                both = {f: tuple(dict.fromkeys(getattr(old, f) + getattr(new, f))) for f in fields}
                kept[i] = replace(old, **both)
                break
        else:
            kept.append(new)
    return kept
