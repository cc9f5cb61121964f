"""One report from those of the processes that share a run."""

from collections.abc import Sequence

from msgspec.structs import astuple, replace

from ..report import AuditReport
from ..summary import Bar, Unjudged, Update


def merged(reports: Sequence[AuditReport]) -> AuditReport:
    """Each tensor is named after its rank too, and its coordinates are those of that rank's shard."""
    ranks = [_on_rank(report, f"rank {rank}") for rank, report in enumerate(reports)]
    hazards = [hazard for r in ranks for hazard in r.hazards]
    firsts = {h.id: h for h in sorted(hazards, key=lambda h: h.first.round, reverse=True)}
    explained = max(ranks, key=lambda r: r.violations)
    findings = {f.id: f for r in (explained, *ranks) for f in r.findings}
    return replace(
        explained,
        rounds=max(r.rounds for r in ranks),
        updates=sum(r.updates for r in ranks),
        judged=sum(r.judged for r in ranks),
        zero_steps=sum(r.zero_steps for r in ranks),
        unjudged=Unjudged(*map(sum, zip(*(astuple(r.unjudged) for r in ranks), strict=True))),
        histogram=tuple(
            Bar(bars[0].up_to, sum(bar.count for bar in bars))
            for bars in zip(*(r.histogram for r in ranks), strict=True)
        ),
        violations=sum(r.violations for r in ranks),
        first=_earliest([r.first for r in ranks]),
        worst=max((r.worst for r in ranks if r.worst), key=lambda u: u.beyond, default=None),
        hazards=tuple(
            replace(first, count=sum(h.count for h in hazards if h.id == name))
            for name, first in firsts.items()
        ),
        tensors=tuple(tensor for r in ranks for tensor in r.tensors),
        not_finite=_earliest([r.not_finite for r in ranks]),
        state_changes=tuple(
            sorted((change for r in ranks for change in r.state_changes), key=lambda c: c.round)
        ),
        findings=tuple(findings.values()),
        notes=tuple(dict.fromkeys(note for r in ranks for note in r.notes)),
        unchecked=next((r.unchecked for r in ranks if r.unchecked), ""),
    )


def _earliest(updates: Sequence[Update | None]) -> Update | None:
    return min(filter(None, updates), key=lambda update: update.round, default=None)


def _on_rank(r: AuditReport, rank: str) -> AuditReport:
    def placed(update: Update) -> Update:
        return replace(update, tensor=f"{rank}, {update.tensor}")

    return replace(
        r,
        first=r.first and placed(r.first),
        worst=r.worst and placed(r.worst),
        not_finite=r.not_finite and placed(r.not_finite),
        hazards=tuple(replace(hazard, first=placed(hazard.first)) for hazard in r.hazards),
        tensors=tuple(
            replace(t, name=f"{rank}, {t.name}", first=t.first and placed(t.first))
            for t in r.tensors
        ),
        state_changes=tuple(
            replace(change, tensors=tuple(f"{rank}, {name}" for name in change.tensors))
            for change in r.state_changes
        ),
        unchecked=r.unchecked and f"{rank}, {r.unchecked}",
    )
