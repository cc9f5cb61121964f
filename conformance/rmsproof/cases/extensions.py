"""Cases for the extensions, alone and in every combination. Their bands are computed at run time."""

import math
from collections.abc import Iterable, Iterator
from itertools import combinations

from msgspec.structs import replace

from rmsproof_spec.formats import FLOAT64, Format
from rmsproof_spec.rules import Rule

from ..model.trial import Part, Trial
from .drafting import CaseBuilder, Draft, Family, History

_ZIGZAG = [0.25, 0.5, 0.125, 0.75, 0.3]


def usual(rule: Rule, names: Iterable[str]) -> dict[str, float]:
    return {name: rule.settings[name].values[0] for name in names}


def _ordinary(b: CaseBuilder, name: str, **options: bool | float) -> Draft:
    """Both signs, a pause and a silent coordinate, with ε and x large enough to matter."""
    paused = [b.value(1), 0, 0, b.value(), 0]
    histories: list[History] = [*(b.varied(5) for _ in range(5)), paused, [0] * 5]
    x = [*b.values(4, -1), 0, *b.values(2)]
    return Draft(name, histories, lr=0.3, rho=0.75, eps=0.3, x=x, options=options)


def momentum(b: CaseBuilder) -> Iterator[Draft]:
    yield _ordinary(b, "steady", momentum=0.9)
    yield _ordinary(b, "slight", momentum=0.1)
    histories = [b.varied(5) for _ in range(4)]
    yield Draft("schedule", histories, lr=_ZIGZAG, options={"momentum": 0.5})
    yield Draft("coasting", [[b.value(), *[0] * 11] for _ in range(2)], options={"momentum": 0.99})


def centered(b: CaseBuilder) -> Iterator[Draft]:
    yield _ordinary(b, "ordinary", centered=True)
    histories: list[History] = [[0, 0, 0], [0, b.value(), 0], [2, 2, 2], b.varied(3)]
    yield Draft("small-eps", histories, options={"centered": True})


def weight_decay(b: CaseBuilder) -> Iterator[Draft]:
    yield _ordinary(b, "ordinary", weight_decay=0.3)
    histories: list[History] = [[0] * 3, [0] * 3, b.varied(3), b.varied(3), b.varied(3)]
    x = [*b.values(4, 6), b.value(-3)]
    yield Draft("large-x", histories, lr=2, x=x, options={"weight_decay": 0.01})
    histories = [b.varied(5) for _ in range(3)]
    yield Draft("schedule", histories, _ZIGZAG, x=b.values(3), options={"weight_decay": 0.125})


def lr_decay(b: CaseBuilder) -> Iterator[Draft]:
    yield _ordinary(b, "ordinary", lr_decay=0.5)
    yield Draft("schedule", [b.varied(5) for _ in range(3)], _ZIGZAG, options={"lr_decay": 0.01})


def start(b: CaseBuilder) -> Iterator[Draft]:
    for value in (0.0, 0.1, 30.0):
        yield _ordinary(b, f"{value:g}", start=value)


def maximize(b: CaseBuilder) -> Iterator[Draft]:
    yield _ordinary(b, "ordinary", maximize=True)


def amsgrad(b: CaseBuilder) -> Iterator[Draft]:
    yield _ordinary(b, "ordinary", amsgrad=True)
    falling = [[abs(b.value(e)) for e in (first, 3, 1, -1, 0, 4, 1)] for first in (0, 2, 4)]
    yield Draft("peaks", falling, rho=0.5, options={"amsgrad": True})


def combined(b: CaseBuilder) -> Iterator[Draft]:
    names = b.rule.options
    for count in range(2, len(names) + 1):
        for chosen in combinations(names, count):
            yield _ordinary(b, "+".join(chosen), **usual(b.rule, chosen))


EXTENSIONS: dict[str, Family] = {
    "momentum": Family("Momentum that is ignored, or takes another form.", momentum),
    "centered": Family("Centring that is ignored, or gives a negative variance.", centered),
    "weight-decay": Family("Decay that misses the accumulator or the numerator.", weight_decay),
    "lr-decay": Family("A decay of η that is ignored, or a round off.", lr_decay),
    "start": Family("A start value that is ignored.", start),
    "maximize": Family("A negation that is missing, or made twice.", maximize),
    "amsgrad": Family("A maximum that is ignored, or taken of another quantity.", amsgrad),
    "combined": Family("Extensions that are right alone and wrong together.", combined),
}


def extension_trials(rule: Rule, fmt: Format, offered: frozenset[str]) -> Iterator[Trial]:
    """An option that the target lacks gets one trial, by which it is counted."""
    for name, family in EXTENSIONS.items():
        bench = CaseBuilder(rule, fmt, name)
        allowed = offered if name == "combined" else set(rule.options)
        for draft in (d for d in family.drafts(bench) if set(d.options) <= allowed):
            yield Trial((Part(bench.inputs(draft, family.hunts).case()),), "extension")
            if not set(draft.options) <= offered:
                break
    if "centered" in offered and fmt is not FLOAT64:
        yield _vanishing_variance(CaseBuilder(rule, fmt, "hazard"))


def _vanishing_variance(b: CaseBuilder) -> Trial:
    """A constant g has the variance g²·ρᵗ·(1−ρᵗ), which falls below the rounding of r and m².

    Wider state cures that, and so does a floor of zero. So no more is asked than a finite x.
    """
    rho = 0.9
    rounds = math.ceil(math.log(b.fmt.u / 16, rho))
    histories = [[g] for g in b.values(32)]
    options: dict[str, bool | float] = {"centered": True}
    draft = Draft(
        "centred-variance-negative", histories, 2**-7, rho, rounds=rounds, options=options
    )
    hunts = "The variance r − m² rounds below zero, so its root is NaN."
    case = replace(b.inputs(draft, hunts, "hazard").case(), stays_finite=True)
    return Trial((Part(case),), "extension")
