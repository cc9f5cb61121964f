"""Cases whose inputs and results the format holds, while a setting or an intermediate does not.

Settings and state in the next wider format cure each one. So float64 has none, and bfloat16, whose
range is that of float32, has only those of precision.
"""

import math
from collections.abc import Iterator

from rmsproof_spec.formats import FLOAT16, FLOAT32, FLOAT64

from .drafting import CaseBuilder, Draft


def hazards(b: CaseBuilder) -> Iterator[Draft]:
    if b.fmt in (FLOAT16, FLOAT32):
        yield from _of_range(b)
    if b.fmt is not FLOAT64:
        yield from _of_precision(b)


def _of_range(b: CaseBuilder) -> Iterator[Draft]:
    fmt, edge = b.fmt, b.top // 2
    yield Draft(
        "eps-underflows",
        [[0, 0], [0, 2], [2, 2]],
        eps=1e-8 if fmt is FLOAT16 else 1e-50,
        hunts="ε rounds to zero in this format, so a zero gradient gives 0/0.",
    )
    yield Draft(
        "multiplier-overflows",
        [[0, 1]],
        lr=1024,
        eps=2 * fmt.tiny,
        hunts="η/ε overflows, so a zero gradient gives ∞·0.",
    )
    yield Draft(
        "square-overflows",
        [[math.ldexp(sign * 1.1, edge + 1)] * 3 for sign in (1, -1)],
        hunts="g² overflows, so the step is 0 or NaN.",
    )
    yield Draft(
        "square-underflows",
        [b.values(2, -edge - fmt.precision // 2 - 2) for _ in range(2)],
        lr=1,
        eps=2 * fmt.tiny,
        hunts="g² underflows to zero, so the step is far too large.",
    )
    yield Draft(
        "product-overflows",
        [[sign * 2.0 ** (edge - 1)] for sign in (1, -1)],
        lr=2.0 ** (edge + 4),
        rho=0.5,
        hunts="η·g overflows, though the step does not.",
    )


def _of_precision(b: CaseBuilder) -> Iterator[Draft]:
    fmt = b.fmt
    if b.decays:
        yield Draft(
            "rho-rounds-to-one",
            [b.values(3, 4) for _ in range(2)],
            rho={8: 0.999, 11: 0.9999}.get(fmt.precision, 0.99999999),
            hunts="ρ rounds to 1 in this format, so 1−ρ may be 0.",
        )
    if fmt.precision < FLOAT32.precision:
        yield Draft(
            "accumulator-stalls",
            [[1, -1]],
            lr=1,
            rho=1 - fmt.u,
            rounds=3 * 2**fmt.precision // 2,
            period=2,
            hunts="The accumulator stops growing once g² is below its last place.",
        )
