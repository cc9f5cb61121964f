"""The target of the stored files: RMSProp with ε inside the root."""

import numpy as np


def rmsprop(x, g, state, lr, rho, eps):
    state = rho * state + (1 - rho) * g * g
    return x - lr * g / np.sqrt(state + eps), state
