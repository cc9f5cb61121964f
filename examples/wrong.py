"""An RMSProp that trains well enough, and is not the rule. Try: rmsproof check examples/wrong.py"""

import numpy as np


def rmsprop(x, grads, *, lr, rho, eps):
    r, trajectory = np.ones_like(x), [x]
    for eta, g in zip(lr, grads, strict=True):
        r = rho * r + (1 - rho) * g**2
        x = x - eta * g / np.sqrt(r + eps)
        trajectory.append(x)
    return trajectory
