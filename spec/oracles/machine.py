"""Bit-exact 16-bit arithmetic, held in float64. It shares nothing with the specification's code.

float64 holds a product of two such numbers exactly. It has more than 2p + 2 bits, so a sum, a quotient
or a root that is rounded to it first is still rounded correctly. A fused sum is rounded to odd first.
"""

import ml_dtypes
import numpy as np

EXPONENT = np.int64(0x7FF << 52)


def every_finite(name):
    """Each finite bit pattern of a 16-bit format, both zeros among them."""
    with np.errstate(invalid="ignore"):
        values = np.arange(2**16, dtype=np.uint16).view(name).astype(np.float64)
    return values[np.isfinite(values)]


class Machine:
    """Calling it rounds to nearest, ties to even. With `flush`, a subnormal result becomes zero."""

    def __init__(self, name, flush=False):
        limits = ml_dtypes.finfo(name)
        self.flush, self.epsilon = flush, float(limits.eps)
        self.tiny, self.huge = float(limits.smallest_normal), float(limits.max)

    def gap(self, v):
        """The distance between the numbers of v's binade."""
        binade = (np.asarray(v, np.float64).view(np.int64) & EXPONENT).view(np.float64)
        return np.minimum(np.maximum(binade, self.tiny), self.huge) * self.epsilon

    def __call__(self, v):
        gap = self.gap(v)
        v = np.rint(v / gap) * gap
        size = abs(v)
        if (overflows := size > self.huge).any():
            v = np.where(overflows, np.copysign(np.inf, v), v)
        return np.where(size < self.tiny, 0.0, v) if self.flush else v

    def fused(self, p, q, c):
        """p·q + c, rounded once."""
        product = p * q
        total = np.asarray(product + c)
        shift = total - product
        lost = (product - (total - shift)) + (c - shift)
        bits = total.view(np.int64)
        odd = (bits - (lost * np.sign(total) < 0)) | (abs(lost) > 0)
        return self(np.asarray(odd).view(np.float64))

    def roughly(self, v):
        """A root or a quotient at its worst: two numbers nearer to zero, and two further from it."""
        nearest = self(v)
        less = more = abs(nearest)
        for _ in range(2):
            less = np.maximum(less - self.gap(less * (1 - self.epsilon / 4)), 0)
            more = more + self.gap(more)
        return self(np.copysign(less, v)), self(np.sign(v) * more)
