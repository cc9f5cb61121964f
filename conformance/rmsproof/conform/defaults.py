"""What a target does when it is given as few settings as it allows."""

from collections.abc import Iterable, Iterator

import numpy as np
from msgspec.structs import replace

from rmsproof_spec.formats import FORMATS, Array

from ..model.case import Case
from ..model.trial import Part, Trial
from .running import Runner
from .selection import LONGEST_LAID_OUT


def blown_up(runner: Runner, hazards: Iterable[Case]) -> Iterator[str]:
    """The ids of the hazards whose gradients give NaN or ∞ at the target's own settings."""
    for case in hazards:
        if len(case.grads) <= LONGEST_LAID_OUT:
            x = _last_iterate(runner, case.grads)
            if x is not None and not np.isfinite(x).all():
                yield case.id


def moves(runner: Runner) -> dict[str, str]:
    """Where two rounds of each gradient take x from 0. Between them they show η, ρ and ε."""
    fmt = FORMATS[runner.dtype]
    exponents = [e for e in range(0, -61, -6) if 4.0**e >= fmt.tiny]
    x = _last_iterate(runner, np.tile(np.exp2(exponents), (2, 1)))
    if x is None:
        return {}
    return {f"2^{e}": f"{value:.6g}" for e, value in zip(exponents, x, strict=True)}


def _last_iterate(runner: Runner, grads: Array) -> Array | None:
    """A setting that has no default gets the harmless value of a trivial case."""
    trivial = runner.trivial().case
    case = replace(
        trivial,
        id=f"{runner.rule.name}/{runner.dtype}/probe/defaults",
        x=np.zeros(grads.shape[1]),
        grads=grads,
        width=min(trivial.width, 1),
        lr=np.full(len(grads), trivial.lr[0]),
    )
    unset = frozenset(case.rule.core)
    trial = Trial((Part(case),), "behaviour", frozenset({"defaults"}), defaulted=unset)
    sightings = runner.attempt(trial).sightings
    if not sightings:
        return None
    seen = sightings[0].observation
    return seen.x[-1, :: seen.case.width or 1][: grads.shape[1]]  # the first of each row
