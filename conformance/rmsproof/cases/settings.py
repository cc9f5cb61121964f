"""Cases for the settings that have no family of their own, made from the rule's declaration."""

import math
from collections.abc import Iterator

from rmsproof_spec.formats import FLOAT16
from rmsproof_spec.rules import Domain, Setting

from .drafting import CaseBuilder, Draft, History

_WITH_A_FAMILY = ("lr", "rho", "eps")
_ENDS = {
    Domain.FRACTION: (0, 0.1, 0.5, 0.9, 0.99, 0.9999),
    Domain.NONNEGATIVE: (0, 1e-4, 10),
    Domain.POSITIVE: (1e-4, 10),
}


def _worth_trying(setting: Setting) -> Iterator[float]:
    values = (*setting.values, setting.typical, *_ENDS.get(setting.domain, ()))
    yield from sorted({value for value in values if setting.domain.holds(value)})


def settings(b: CaseBuilder) -> Iterator[Draft]:
    """Each alone, to the ends of its domain; all as in training; and all at 0, for narrow bands."""
    own = {name: b.rule.settings[name] for name in b.rule.core if name not in _WITH_A_FAMILY}
    if not own:
        return

    def rising() -> list[History]:
        """As they do not fall, r + (1−ρ)(g² − r) is admitted on these at any decay."""
        return [[b.value(e) for e in range(first, first + 4)] for first in (-2, -2, 0, 0, 2, 2)]

    for name, setting in own.items():
        for value in _worth_trying(setting):
            yield Draft(f"{name}-{value:g}", rising(), eps=0.01, settings={name: value})

    typical = {name: setting.typical or setting.values[0] for name, setting in own.items()}
    histories = [[g * scale for g in b.varied(20)] for scale in (2, 1, 0.1, 1e-3)]
    yield Draft("typical", histories, lr=1e-3, x=b.values(4, -9), settings=typical)

    zero = {name: 0.0 for name, setting in own.items() if setting.domain is Domain.FRACTION}
    yield Draft("no-memory", rising(), lr=1, settings=zero)
    e = 9 if b.fmt is FLOAT16 else b.fmt.precision + 4  # so that a root is lost beside ε
    eps = math.ldexp(1 + 6 * b.fmt.u, e)
    histories = [[0.125], [-0.125], *([b.value(-3)] for _ in range(4))]
    yield Draft("no-memory-division", histories, lr=2.0**e, eps=eps, settings=zero)
