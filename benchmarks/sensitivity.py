"""The least bias of the step that is caught, in roundoffs, to the nearest quarter."""

from bisect import bisect_left

import numpy as np
from mutation import suite_passes

from rmsproof_spec.formats import FORMATS

BIASES = [quarters / 4 for quarters in range(1, 129)]


def biased(algorithm, bias):
    """Exact but for the bias and the rounding of x, so that no other error helps to expose it."""

    def run(x, grads, lr, rho, eps):
        r, rows = 0, [x]
        for eta, g in zip(lr, grads.astype(float).astype(np.longdouble), strict=False):
            r = r + g * g if rho is None else rho * r + (1 - np.longdouble(rho)) * g * g
            step = eta * g / (np.sqrt(r) + eps)
            rows.append((rows[-1].astype(float) - step - bias * step).astype(float).astype(x.dtype))
        return rows

    if algorithm == "adagrad":
        return lambda x, grads, lr, eps: run(x, grads, lr, None, eps)
    return run


def least_caught(algorithm, fmt, sign):
    def caught(bias):
        return not suite_passes(biased(algorithm, sign * bias * fmt.u), algorithm, fmt.dtype)

    return BIASES[bisect_left(BIASES, True, key=caught)]


if __name__ == "__main__":
    print("| format | RMSProp, too large | too small | AdaGrad, too large | too small |")
    print("| --- | --- | --- | --- | --- |")
    for fmt in FORMATS.values():
        least = (least_caught(a, fmt, sign) for a in ("rmsprop", "adagrad") for sign in (1, -1))
        print(f"| {fmt.name} | {' | '.join(f'{bias:g}u' for bias in least)} |")
