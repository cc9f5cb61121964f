"""An audit's report, as the terminal shows it."""

import math
from collections.abc import Iterator

from ..io.terminal import columns, printable, wrapped
from ..render.summary import WORDS, counted
from ..render.text import diagnosis, formulas, paragraphs
from .summary import AuditSummary, Update

TENSORS_SHOWN = 8
_BAR = 30
_HAZARDS = {
    "imprecise": "within the format's band, but outside that of wider settings and state",
    "not-finite": "turned finite numbers into NaN or ∞",
}
_UNJUDGED = {
    "drowned": "drown in x: its rounding is more than a quarter of the step",
    "wide": "have a band too wide to vouch for them",
    "void": "have no band: the format may not hold a setting or an intermediate",
    "not_finite": "began from an x, a gradient or a state that was not finite",
    "skipped": "are in rounds that the optimizer skipped, for a gradient that was not finite",
}


def verdict(report: AuditSummary) -> str:
    width = columns()
    return paragraphs(
        _overview(report, width),
        diagnosis(report.findings, width),
        formulas(filter(None, [report.comparison]), width),
        _violations(report, width),
        _hazards(report, width),
        _histogram(report),
    )


def _share(part: int, whole: int) -> str:
    """Never rounded to all or to none."""
    percent = 100 * part / whole if whole else 0
    return "<0.1%" if 0 < percent < 0.1 else f"{math.floor(10 * percent) / 10:g}%"


def _headline(r: AuditSummary) -> str:
    facts = [counted(r.violations, "violation")] if r.violations else []
    for hazard in r.hazards:
        if hazard.id == "not-finite":
            facts.append(f"{counted(hazard.count, 'update')} {_HAZARDS[hazard.id]}")
        else:
            facts.append(counted(hazard.count, "hazard") + (", under strict" if r.strict else ""))
    if r.state_changes:
        facts.append(f"the state changed before round {r.state_changes[0].round}")
    if r.exit_status != 1:
        facts.insert(0, r.doubt or "no violation")
    moving = r.judged - r.zero_steps
    judged = f"{_share(moving, r.updates)} of {counted(r.updates, 'update')} could be judged"
    if r.passed and 2 * moving < r.updates:
        judged = f"only {judged}"
    if r.zero_steps:
        judged += f", besides {_share(r.zero_steps, r.updates)} that were zero steps"
    facts.append(judged)
    if r.not_finite:
        facts.append(f"not finite in round {r.not_finite.round}")
    return "; ".join(facts)


def _overview(r: AuditSummary, width: int) -> Iterator[str]:
    yield wrapped(_headline(r), width, f"{WORDS[r.exit_status]}  ")
    dtypes = ", ".join(dict.fromkeys(tensor.dtype for tensor in r.tensors))
    scope = f"{counted(len(r.tensors), 'tensor')}, {counted(r.rounds, 'round')}"
    yield wrapped(f"{r.algorithm} {dtypes} in the {r.dialect} dialect: {scope}", width)
    for name, reason in _UNJUDGED.items():
        if count := getattr(r.unjudged, name):
            text = f"{counted(count, 'step')} ({_share(count, r.updates)}) {reason}"
            yield wrapped(text, width, "  ")
    if r.unchecked and r.exit_status == 1:
        yield wrapped(r.unchecked, width, "not checked: ")
    if u := r.not_finite:
        yield wrapped(f"{_place(u)}: x = {u.x!r}, g = {u.gradient!r}", width, "not finite: ")
    for note in r.notes:
        yield wrapped(note, width, "note: ")


def _place(u: Update) -> str:
    return f"{u.tensor}, round {u.round}, coordinate {u.coordinate} (index {list(u.index)})"


def _update(lead: str, u: Update, width: int) -> Iterator[str]:
    yield wrapped(_place(u), width, lead)
    text = f"from x = {u.x!r} with g = {u.gradient!r}, {u.quantity} became {u.observed!r}"
    if math.isfinite(u.lo):
        text += f", outside [{u.lo!r}, {u.hi!r}]"
    if math.isfinite(u.beyond):
        text += f" by {100 * u.beyond:.3g}% of {'the step' if u.quantity == 'x' else 'its size'}"
    yield wrapped(text, width, " " * len(lead))


def _violations(r: AuditSummary, width: int) -> Iterator[str]:
    if not (r.first and r.worst):
        return
    yield from _update("first: ", r.first, width)
    if r.worst.beyond > r.first.beyond:
        yield from _update("worst: ", r.worst, width)
    if len(r.tensors) > 1:
        failing = [(tensor, tensor.first) for tensor in r.tensors if tensor.first]
        for tensor, first in failing[:TENSORS_SHOWN]:
            text = f"{counted(tensor.violations, 'violation')} from round {first.round}"
            yield f"  {printable(tensor.name[:60])}: {text}"
        if len(failing) > TENSORS_SHOWN:
            yield f"  and {counted(len(failing) - TENSORS_SHOWN, 'more tensor')}"


def _hazards(r: AuditSummary, width: int) -> Iterator[str]:
    for hazard in r.hazards:
        yield wrapped(f"{counted(hazard.count, 'step')} {_HAZARDS[hazard.id]}", width, "hazard: ")
        yield from _update("  first: ", hazard.first, width)


def _histogram(r: AuditSummary) -> Iterator[str]:
    if filled := [i for i, bar in enumerate(r.histogram) if bar.count]:
        yield "error of the judged steps, beyond the rounding of x"
        most = max(bar.count for bar in r.histogram)
        for bar in r.histogram[filled[0] : filled[-1] + 1]:
            label = {0: "none", None: "more"}.get(bar.up_to, f"≤ {bar.up_to}u")
            yield f"{label:>9} {bar.count:>15,} {'#' * math.ceil(_BAR * bar.count / most)}".rstrip()
