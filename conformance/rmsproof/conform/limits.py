"""What a dialect excuses a target from, and what a verdict says of how the target was met."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from rmsproof_spec.dialects import Convention
from rmsproof_spec.rules import Rule

from ..model.job import Job, Offer, Target, Trace
from ..model.report import Finding


class _Limited(Target):
    def __init__(self, target: Target, rule: Rule, convention: Convention) -> None:
        self.target, self.convention = target, convention
        offer = target.description.offers[rule.name]
        if not convention.schedule:
            offer = replace(offer, features=offer.features - {"schedule"})
        self.description = replace(target.description, offers={rule.name: offer})

    def run(self, job: Job) -> list[Trace]:
        traces = self.target.run(job)
        if self.convention.overwrites_gradients:
            return [replace(trace, overwritten=False) for trace in traces]
        return traces


def within_limits(target: Target, rule: Rule, convention: Convention) -> Target:
    """The target in one algorithm, as far as the dialect holds it to account."""
    return _Limited(target, rule, convention) if convention.limits else target


def with_doubts(findings: Sequence[Finding], offer: Offer) -> Iterator[Finding]:
    """What nothing explains may be no fault of the target's, if it was called on a guess."""
    doubt = (
        f"the binding guessed that {', '.join(offer.guesses)}; the guess may be wrong, and --map or"
        " --algorithm corrects it"
    )
    for finding in findings:
        if finding.id == "unexplained" and offer.guesses:
            finding = replace(finding, message=f"{finding.message}; {doubt}")
        yield finding
