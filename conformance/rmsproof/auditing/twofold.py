"""Traced numbers of twice the trace's precision, as the sum of two: for float64 on vector units."""

from typing import Any

import numpy as np

from rmsproof_spec.formats import FLOAT64
from rmsproof_spec.tracing.tracer import Term


def _fused(p: Term, q: Term, r: Any) -> Any:
    """p·q + r, rounded once. Nothing regroups or contracts it."""
    return p.graph.apply("fused", p, q, r)


class Twofold:
    """`head` + `tail`. Each operation adds the exact error of its head to the tail."""

    def __init__(self, head: Any, tail: Any) -> None:
        self.head, self.tail = head, tail

    def __neg__(self) -> "Twofold":
        return Twofold(-self.head, -self.tail)

    def __add__(self, q: "Twofold") -> "Twofold":
        rough = self.head + q.head
        share = rough - self.head
        tail = (self.head - (rough - share)) + (q.head - share) + (self.tail + q.tail)
        head = rough + tail  # the heads may have cancelled
        return Twofold(head, tail - (head - rough))

    def __mul__(self, q: "Twofold") -> "Twofold":
        head = _fused(self.head, q.head, 0)
        lost = _fused(self.head, q.head, -head)
        return Twofold(head, lost + self.head * q.tail + self.tail * q.head)

    def __truediv__(self, q: "Twofold") -> "Twofold":
        head = self.head / q.head
        remainder = _fused(-head, q.head, self.head) + self.tail - head * q.tail
        return Twofold(head, remainder / q.head)

    def sqrt(self) -> "Twofold":
        head = np.sqrt(self.head)
        remainder = _fused(-head, head, self.head) + self.tail
        return Twofold(head, remainder / (2 * head + FLOAT64.tiny))
