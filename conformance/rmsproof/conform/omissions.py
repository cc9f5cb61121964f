"""What a check left out, and why, in words."""

from collections.abc import Iterator, Sequence
from textwrap import shorten

from rmsproof_spec.rules import RULES

from ..model.job import ADAPTER_FEATURES, FEATURES, Description
from ..model.options import Options
from ..model.report import Result
from ..render.summary import counted, grouped, some
from ..vectors.store import load_cases
from .running import NOT_OFFERED, not_offered
from .selection import selects


def why_nothing(results: Sequence[Result]) -> str:
    """Empty if a step was judged, or a case failed."""
    if any(result.judged or result.status == "fail" for result in results):
        return ""
    if all(result.status == "pass" for result in results):
        return "no case takes a step"
    messages = (result.message for result in results if result.message)
    return next(messages, "no band was narrow enough to judge by")


def unmet_requests(results: Sequence[Result], options: Options) -> Iterator[str]:
    """Each --case that names nothing, and each replayed case that did not run."""
    for pattern in options.cases:
        if not any(selects((pattern,), result.case) for result in results):
            yield f"no case matches {pattern!r}"
    by_case = grouped(results, lambda result: result.case)
    for name in _replayed(options):
        own = by_case.get(name, [])
        if _chosen(name, options) and all(result.status == "unsupported" for result in own):
            why = own[0].message if own else "the target or the dialect lacks its rule or options"
            yield f"{name}: {why}"


def _replayed(options: Options) -> list[str]:
    return [inputs.case().id for path in options.replay for inputs in load_cases(path)]


def _chosen(case_id: str, options: Options) -> bool:
    choices = (options.algorithms, options.dtypes, options.cases)
    return all(selects(patterns, case_id) for patterns in choices)


def outside_the_dialect(description: Description, options: Options) -> dict[str, str]:
    """The target's algorithms that the dialect lacks. One that was named is an error instead."""
    return {
        algorithm: f"the dialect {options.dialect.name!r} has no {algorithm}"
        for algorithm in description.offers
        if not options.algorithms and algorithm not in options.dialect.conventions
    }


def skipped(description: Description, results: Sequence[Result], options: Options) -> Iterator[str]:
    """All that a pass does not vouch for, though it does not stand in the way of one."""
    yield from outside_the_dialect(description, options).values()
    if others := some(name for name in _replayed(options) if not _chosen(name, options)):
        yield f"replayed cases outside the selection: {others}"
    yield from refusals(results)
    for algorithm in dict.fromkeys(result.algorithm for result in results):
        said = {result.message for result in results if result.algorithm == algorithm}
        features = (*RULES[algorithm].options, *FEATURES, *ADAPTER_FEATURES)
        if lacking := [f for f in features if not_offered(f) in said]:
            yield f"the target's {algorithm} does not offer: {', '.join(lacking)}"
        convention, varied = (
            options.dialect.conventions[algorithm],
            description.offers[algorithm].features,
        )
        undefined = [
            o for o in RULES[algorithm].options if o in varied and convention.undefined({o: 1})
        ]
        if undefined:
            yield f"the dialect does not define {algorithm}'s {', '.join(undefined)}"


def refusals(results: Sequence[Result]) -> Iterator[str]:
    """A line for each thing that the target said in turning cases down."""
    refused = (
        r for r in results if r.status == "unsupported" and not r.message.startswith(NOT_OFFERED)
    )
    for message, own in grouped(refused, lambda result: result.message).items():
        where = (
            some(r.algorithm for r in own),
            some(r.dtype for r in own),
            some(r.path for r in own),
            some((r.family for r in own), 2),
        )
        yield f"{counted(len(own), 'case')} ({'; '.join(filter(None, where))}): {shorten(message, 180)}"
