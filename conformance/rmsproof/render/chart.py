"""The geometry of one plot of observed error against the band, in the units of its SVG."""

import math
from collections.abc import Sequence

from msgspec import Struct

from ..model.report import Result

LEFT, RIGHT, TOP, BOTTOM = 48, 452, 26, 190
OFF_SCALE = 10  # where a failure goes that has no error to show, such as a NaN or an exception


class Chart(Struct):
    band: str  # the outline of the allowed region
    ticks: list[tuple[float, str]]  # heights and labels
    dots: list[tuple[float, float, Result]]


def chart(results: Sequence[Result]) -> Chart | None:
    """Cases from left to right by the width of their band, and u upward by decades."""
    shown = [r for r in results if r.error or r.status == "fail"]
    if not shown:
        return None
    shown.sort(key=lambda r: (not _finite(r.allowed), r.allowed))
    sizes = [v for r in shown for v in (r.error, r.allowed) if _finite(v)]
    decades = max(2, math.ceil(math.log10(max(sizes, default=1))))

    def height(u: float) -> float:  # the floor holds all that is under 0.1u
        share = (math.log10(min(max(u, 0.1), 10.0**decades)) + 1) / (decades + 1)
        return round(BOTTOM - share * (BOTTOM - TOP), 1)

    pitch = (RIGHT - LEFT) / len(shown)
    band, dots = f"M{LEFT} {BOTTOM}", []
    for i, r in enumerate(shown):
        band += f"V{height(r.allowed) if _finite(r.allowed) else BOTTOM}h{pitch:.3f}"
        measured = r.status != "fail" or (_finite(r.error) and r.cause == "outside-band")
        y = height(r.error) if measured else OFF_SCALE
        dots.append((round(LEFT + (i + 0.5) * pitch, 1), y, r))
    stride = math.ceil(decades / 6)
    powers = range(stride - 1, decades + 1, stride)
    ticks = [(height(10.0**k), f"{10**k}u" if k < 4 else f"1e{k}u") for k in powers]
    return Chart(f"{band}V{BOTTOM}z", [(BOTTOM, "≤0.1u"), *ticks, (OFF_SCALE, "other")], dots)


def _finite(u: float) -> bool:
    return 0 < u < 1e300
