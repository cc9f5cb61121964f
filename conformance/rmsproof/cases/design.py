"""From the families' drafts to the cases that a format can be held to."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from rmsproof_spec.band.rounding import Model
from rmsproof_spec.band.tiers import dependable_rounds
from rmsproof_spec.formats import Array, Format
from rmsproof_spec.rules import Rule

from ..model.case import Case
from ..model.stored import Inputs
from .drafting import CaseBuilder
from .families import FAMILIES


def designed(rule: Rule, fmt: Format, seed: int) -> Iterator[Inputs]:
    for name, family in FAMILIES.items():
        bench = CaseBuilder(rule, fmt, name, seed)
        for draft in family.drafts(bench):
            inputs = bench.inputs(draft, family.hunts, family.tier)
            inputs = _as_rows(inputs, fmt) if rule.by_rows else inputs
            if family.tier == "hazard" or not inputs.rounds:
                yield inputs
            elif kept := trimmed(inputs):
                yield kept


def _as_rows(inputs: Inputs, fmt: Format) -> Inputs:
    """Each coordinate becomes a row, whose gradients are of about its size and do not cancel."""
    factors = (1, -0.5, 0.75)[: 2 + len(inputs.x) % 2]

    def widened(values: list[float]) -> list[float]:
        return list(fmt.nearest(np.outer(values, factors)).ravel().tolist())

    grads = [widened(row) for row in inputs.grads]
    return replace(inputs, width=len(factors), x=widened(inputs.x), grads=grads)


def is_required(case: Case) -> bool:
    return bool((_required_rounds(case) == len(case.grads)).all())


def _required_rounds(case: Case) -> Array:
    run = case.run(np.broadcast_to(case.x, case.grads.shape))
    return dependable_rounds(case.rule, Model.native(case.format), run)


def trimmed(inputs: Inputs) -> Inputs | None:
    """The largest block of coordinates and leading rounds that is required, if there is one."""
    case = inputs.case()
    width = case.width or 1
    lasts = np.repeat(_required_rounds(case).reshape(-1, width).min(axis=1), width)
    rounds = int(max(lasts, key=lambda n: (n * (lasts >= n).sum(), n)))
    if not rounds:
        return None

    def kept(row: list[float]) -> list[float]:
        return [value for value, n in zip(row, lasts, strict=True) if n >= rounds]

    return replace(
        inputs,
        rounds=rounds,
        period=inputs.period if rounds > len(inputs.grads) else 0,
        lr=inputs.lr[:rounds],
        x=kept(inputs.x),
        accumulator=inputs.accumulator and kept(inputs.accumulator),
        grads=[kept(row) for row in inputs.grads[:rounds]],
    )
