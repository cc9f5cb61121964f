"""The certified reference at 256 bits, beside plain loops on mpmath.iv and on Arb.

Run: python benchmarks/reference_speed.py
"""

import random
import time
from collections import deque

import flint
import mpmath

from rmsproof_spec import iterates
from rmsproof_spec.reference.runs import GUARD_BITS

BITS = 256
DIGITS = -((GUARD_BITS - BITS) * 3 // 10)  # the fewest for which the reference works in 256 bits


def reference(grads):
    x = [0.5] * len(grads[0])
    deque(iterates("rmsprop", x, grads, lr="0.01", rho="0.9", eps="1e-8", digits=DIGITS), 0)


def loop(number, sqrt, grads):
    """Encloses each iterate, and unlike the reference neither checks input nor extracts digits."""
    lr, rho, eps = number("0.01"), number("0.9"), number("1e-8")
    gain, d = 1 - rho, len(grads[0])
    x, r = [number(0.5)] * d, [number(0)] * d
    for row in grads:
        for i, value in enumerate(row):
            g = number(value)
            r[i] = rho * r[i] + gain * g * g
            x[i] = x[i] - lr * g / (sqrt(r[i]) + eps)


def main():
    mpmath.iv.prec = flint.ctx.prec = BITS
    ways = (
        reference,
        lambda grads: loop(mpmath.iv.mpf, mpmath.iv.sqrt, grads),
        lambda grads: loop(flint.arb, flint.arb.sqrt, grads),
    )
    print(f"Updates a second at {BITS} bits; the reference also gives {DIGITS} digits of each x.\n")
    print("| T | d | reference | mpmath.iv | ratio | Arb |\n|" + " ---: |" * 6)
    for rounds, d in ((100, 1), (2_000, 1), (20_000, 1), (2_000, 10), (20, 1_000), (20, 10_000)):
        rng = random.Random(0)
        grads = [[rng.gauss(0, 1) for _ in range(d)] for _ in range(rounds)]
        best = [0.0] * len(ways)
        for _ in range(3):
            for k, way in enumerate(ways):
                start = time.process_time()
                way(grads)
                best[k] = max(best[k], rounds * d / (time.process_time() - start))
        ours, iv, arb = best
        print(f"| {rounds:,} | {d:,} | {ours:,.0f} | {iv:,.0f} | {ours / iv:.1f}× | {arb:,.0f} |")


if __name__ == "__main__":
    main()
