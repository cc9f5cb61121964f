"""Trials of what an optimizer does beyond one vector. Each tensor is judged by its own band."""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from msgspec.structs import replace

from rmsproof_spec.dialects import Convention
from rmsproof_spec.formats import FORMATS, Format
from rmsproof_spec.rules import Rule

from ..model.case import Case, Tier
from ..model.job import Sparse
from ..model.trial import Part, Trial
from .crossed import BESIDE
from .drafting import CaseBuilder, Draft
from .extensions import usual


def _other_settings(rule: Rule) -> dict[str, Any]:
    return {name: rule.settings[name].values[1] for name in rule.core}


def _case(b: CaseBuilder, name: str, rounds: int = 4, d: int = 6, **changes: object) -> Case:
    histories = [b.varied(rounds) for _ in range(d)]
    draft = Draft(name, histories, lr=0.3, rho=0.75, eps=0.3, x=b.values(d, -3))
    return b.inputs(draft.having(**changes), BEHAVIOURS[b.family][0]).case()


def _trial(*parts: Part, features: str, **how: Any) -> Trial:
    return Trial(parts, "behaviour", frozenset(features.split()), **how)


def shapes(b: CaseBuilder) -> Iterator[Trial]:
    forms = {"matrix": (5, 7), "column": (6, 1), "cube": (2, 3, 4), "scalar": (), "empty": (0,)}
    for name, shape in forms.items():
        if b.rule.by_rows and len(shape) != 2:
            continue
        yield _trial(Part(_case(b, name, d=13), shape=shape), features="shapes")
    yield _trial(
        Part(_case(b, "transposed", d=35), shape=(5, 7), transposed=True), features="shapes"
    )


def strides(b: CaseBuilder) -> Iterator[Trial]:
    for name, transposed in (("x-transposed", True), ("g-transposed", False)):
        part = Part(_case(b, name, d=35), shape=(5, 7), transposed=transposed, crosswise=True)
        yield _trial(part, features="strides")


def formats(b: CaseBuilder) -> Iterator[Trial]:
    for name in BESIDE[b.fmt.name]:
        other = CaseBuilder(b.rule, FORMATS[name], b.family)
        yield _trial(
            *(Part(_case(own, f"beside-{name}")) for own in (b, other)), features="formats"
        )


def tensor_lr(b: CaseBuilder) -> Iterator[Trial]:
    for name, lr in (("steady", 0.3), ("schedule", [0.3, 0.7, 0.7, 0.125])):
        yield _trial(Part(_case(b, name, lr=lr)), features="tensor-lr")


def tensors(b: CaseBuilder) -> Iterator[Trial]:
    for name, lengths in (("alike", (6, 6)), ("unlike", (1, 17, 6)), ("many", (3,) * 40)):
        yield _trial(*(Part(_case(b, name, d=d)) for d in lengths), features="tensors")


def groups(b: CaseBuilder) -> Iterator[Trial]:
    for name, value in _other_settings(b.rule).items():
        yield _trial(Part(_case(b, name)), Part(_case(b, name, **{name: value})), features="groups")
    for name in ("momentum", "weight_decay", "maximize"):
        if name in b.rule.options and (name != "momentum" or b.decays):
            with_option = _case(b, name, options=usual(b.rule, [name]))
            yield _trial(Part(_case(b, name)), Part(with_option), features="groups")


def late(b: CaseBuilder) -> Iterator[Trial]:
    joining = Part(_case(b, "third-round", rounds=2), absent=frozenset({0, 1}), joins=2)
    yield _trial(Part(_case(b, "third-round")), joining, features="late")
    own = _case(b, "own-settings", rounds=2, **_other_settings(b.rule))
    yield _trial(Part(_case(b, "own-settings")), replace(joining, case=own), features="late groups")


def absent(b: CaseBuilder) -> Iterator[Trial]:
    for name, skipped in (("in-turn", ({1, 3}, {0, 2})), ("pause", (set(), {1, 2}))):
        parts = (Part(_case(b, name, 4 - len(s)), absent=frozenset(s)) for s in skipped)
        yield _trial(*parts, features="absent")


def resume(b: CaseBuilder) -> Iterator[Trial]:
    yield _trial(Part(_case(b, "plain")), features="resume", resume_before=2)
    both = (Part(_case(b, "two-tensors")) for _ in range(2))
    yield _trial(*both, features="resume tensors", resume_before=2)
    for name in ("momentum", "centered", "lr_decay", "start"):  # each has state of its own
        if name in b.rule.options:
            case = _case(b, name, options=usual(b.rule, [name]))
            yield _trial(Part(case), features="resume", resume_before=2)
    yield _trial(Part(_case(b, "before-first-step")), features="resume", resume_before=0)
    # A state that lost its last bits changes x only now and then.
    yield _trial(Part(_case(b, "many-steps", 8, d=127)), features="resume", resume_before=2)


def instances(b: CaseBuilder) -> Iterator[Trial]:
    for name, other in (("alike", {}), ("unlike", _other_settings(b.rule))):
        second = Part(_case(b, name, **other), instance=1)
        yield _trial(Part(_case(b, name)), second, features="instances")


def sparse(b: CaseBuilder) -> Iterator[Trial]:
    height, width = 4, 3
    for name, hits in (
        ("hit-skip-hit", ([0, 2], [1], [3], [2, 0])),
        ("duplicates", ([1, 1, 3], [0, 3, 0, 3], [2, 1, 2], [0, 1, 2, 3, 1])),
    ):
        dense, given = np.zeros((len(hits), height, width)), []
        for t, rows in enumerate(hits):  # in quarters, so that duplicates add up exactly
            values = np.round(4 * np.reshape(b.values(len(rows) * width, 1), (-1, width))) / 4
            values = abs(values) * [1, -1, 1]  # and never cancel, which would look like a skip
            np.add.at(dense[t], rows, values)
            given.append(Sparse(np.array(rows, np.int64), values.astype(b.fmt.dtype)))
        case = _case(b, name, d=height * width, histories=dense.reshape(len(hits), -1).T.tolist())
        yield _trial(Part(case, shape=(height, width), sparse=tuple(given)), features="sparse")


BEHAVIOURS: dict[str, tuple[str, Callable[[CaseBuilder], Iterator[Trial]]]] = {
    "shapes": ("A kernel that assumes a flat, contiguous, non-empty tensor.", shapes),
    "strides": ("A kernel that reads a gradient in its parameter's order.", strides),
    "formats": ("One tensor's format taken for that of all.", formats),
    "tensor-lr": (
        "An η that is a tensor, and is changed by the step or read only once.",
        tensor_lr,
    ),
    "tensors": ("State that is shared between tensors.", tensors),
    "groups": ("One group's settings used for another.", groups),
    "late": ("State that is missing for a tensor added late.", late),
    "absent": ("A tensor without a gradient that moves, decays or lends its state.", absent),
    "resume": ("State that is lost between saving and loading.", resume),
    "instances": ("State or settings that two optimizers share.", instances),
    "sparse": ("Duplicates that are not summed, and skipped rows that do not decay.", sparse),
}


def behaviour_trials(
    rule: Rule, fmt: Format, offered: frozenset[str], convention: Convention
) -> Iterator[Trial]:
    """A behaviour that the target lacks gets one trial, by which it is counted."""
    for name, (_, trials) in BEHAVIOURS.items():
        yield from islice(trials(CaseBuilder(rule, fmt, name)), None if name in offered else 1)
    if convention.defaults is not None:
        yield _with_defaults(CaseBuilder(rule, fmt, "defaults"), convention)


def _with_defaults(b: CaseBuilder, convention: Convention) -> Trial:
    declared: dict[str, Any] = convention.defaults or {}
    eps = declared.get("eps", b.eps)
    histories = [b.near(size, 3) for size in (eps, 8 * eps, math.sqrt(eps), 1, 4)]
    options = {name: v for name, v in declared.items() if name in b.rule.options}
    core = {name: v for name, v in declared.items() if name not in options}
    draft = Draft("no-arguments", histories, options=options).having(**core)
    if options:  # a slight weight decay shows only on a large x
        draft = replace(draft, x=[0] * (len(histories) - 1) + [1])
    if (
        convention.start and "rho" in b.rule.settings
    ):  # ε shows only once the start value is forgotten
        there_and_back = [[*history, *(-g for g in history)] for history in histories]
        draft = replace(draft, histories=there_and_back, rounds=300, period=6)
    tier: Tier = "required" if eps >= b.fmt.tiny else "hazard"
    case = b.inputs(draft, "A default that differs from the dialect's.", tier).case()
    if case.width:  # in one row, the large gradients would hide ε from the small ones
        case = replace(case, width=1)
    return _trial(Part(case), features="defaults", defaulted=frozenset(declared))
