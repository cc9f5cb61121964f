"""Both rules, as whole-run NumPy functions. Try: rmsproof check examples/right.py"""

import numpy as np


def rmsprop(x, grads, *, lr, rho, eps):
    r, trajectory = np.zeros_like(x), [x]
    for eta, g in zip(lr, grads, strict=True):
        r = rho * r + (1 - rho) * g**2
        x = x - eta * g / (np.sqrt(r) + eps)
        trajectory.append(x)
    return trajectory


def adagrad(x, grads, *, lr, eps):
    total, trajectory = np.zeros_like(x), [x]
    for eta, g in zip(lr, grads, strict=True):
        total = total + g**2
        x = x - eta * g / (np.sqrt(total) + eps)
        trajectory.append(x)
    return trajectory
