"""An audit's report, as the terminal shows it."""

import math
from collections.abc import Iterator

from ..io.terminal import columns, printable, wrapped
from ..render.summary import counted
from .report import AuditReport, Update

TENSORS_SHOWN = 8
_BAR = 30
_HAZARDS = {
    "imprecise": "within the format's band, but outside that of wider settings and state",
    "not-finite": "not finite, where the format cannot hold a setting or an intermediate",
}
_UNJUDGED = {
    "drowned": "drown in x: its rounding is more than a quarter of the step",
    "wide": "have a band too wide to vouch for them",
    "void": "have no band: the format may not hold a setting or an intermediate",
}


def verdict(report: AuditReport) -> str:
    return "\n".join(_lines(report, columns()))


def _share(part: int, whole: int) -> str:
    """Never rounded to all or to none."""
    percent = 100 * part / whole if whole else 0
    return "<0.1%" if 0 < percent < 0.1 else f"{math.floor(10 * percent) / 10:g}%"


def _headline(r: AuditReport) -> str:
    judged = f"{_share(r.judged, r.updates)} of {counted(r.updates, 'update')} could be judged"
    hazards = sum(hazard.count for hazard in r.hazards)
    if r.violations:
        return f"FAIL: {counted(r.violations, 'violation')}; {judged}"
    if r.exit_status == 1:
        return f"FAIL: {counted(hazards, 'hazard')}, under strict; {judged}"
    if r.exit_status == 2:
        return f"NOT JUDGED: {r.unchecked or 'no step could be vouched for'}; {judged}"
    caveats = [counted(hazards, "hazard")] * bool(hazards)
    caveats += [f"not finite in round {r.not_finite.round}"] if r.not_finite else []
    only = "only " if r.judged_share < 0.5 else ""
    return "; ".join([f"PASS: no violation; {only}{judged}", *caveats])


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


def _lines(r: AuditReport, width: int) -> Iterator[str]:
    dtypes = ", ".join(dict.fromkeys(tensor.dtype for tensor in r.tensors))
    scope = f"{counted(len(r.tensors), 'tensor')}, {counted(r.rounds, 'round')}"
    yield wrapped(f"{r.algorithm} {dtypes} ({r.dialect}): {scope}", width)
    yield wrapped(_headline(r), width)
    for name, reason in _UNJUDGED.items():
        if count := getattr(r.unjudged, name):
            yield wrapped(
                f"{counted(count, 'step')} ({_share(count, r.updates)}) {reason}", width, "  "
            )
    if u := r.not_finite:
        text = f"{_place(u)}: x = {u.x!r}, g = {u.gradient!r}"
        yield wrapped(text, width, "not finite: ")
    for note in r.notes:
        yield wrapped(note, width, "note: ")

    if r.first and r.worst:
        yield ""
        yield from _update("first: ", r.first, width)
        if r.worst.beyond > r.first.beyond:
            yield from _update("worst: ", r.worst, width)
        failing = [tensor for tensor in r.tensors if tensor.first] if len(r.tensors) > 1 else []
        for tensor in failing[:TENSORS_SHOWN]:
            assert tensor.first
            text = f"{counted(tensor.violations, 'violation')} from round {tensor.first.round}"
            yield f"  {printable(tensor.name[:60])}: {text}"
        if len(failing) > TENSORS_SHOWN:
            yield f"  and {counted(len(failing) - TENSORS_SHOWN, 'more tensor')}"
    for finding in r.findings:
        yield wrapped(finding.message, width, f"{finding.id}: ")
        if finding.fix:
            yield wrapped(finding.fix, width, "  fix: ")
    if r.comparison:
        for lead, lines in (
            ("expected: ", r.comparison.expected),
            ("observed: ", r.comparison.observed),
        ):
            for i, line in enumerate(lines):
                yield wrapped(line, width, " " * len(lead) if i else lead)
        if r.comparison.dialects:
            yield wrapped(f"that is the dialect {' or '.join(r.comparison.dialects)}", width, "  ")
    for hazard in r.hazards:
        yield ""
        yield wrapped(f"{counted(hazard.count, 'step')} {_HAZARDS[hazard.id]}", width, "hazard: ")
        yield from _update("  first: ", hazard.first, width)

    filled = [i for i, bar in enumerate(r.histogram) if bar.count]
    if filled:
        yield "\nerror of the judged steps, beyond the rounding of x"
        most = max(bar.count for bar in r.histogram)
        for bar in r.histogram[filled[0] : filled[-1] + 1]:
            label = {0: "none", None: "more"}.get(bar.up_to, f"≤ {bar.up_to}u")
            yield f"{label:>9} {bar.count:>15,} {'#' * math.ceil(_BAR * bar.count / most)}".rstrip()
