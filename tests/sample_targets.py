"""The source of a user's optimizer, with and without a fault."""

RIGHT = """\
import numpy as np

def rmsprop(x, g, state, lr, rho, eps):
    state = rho * state + (1 - rho) * g * g
    return x - lr * g / (np.sqrt(state) + eps), state
"""
WRONG = RIGHT.replace("np.sqrt(state) + eps", "np.sqrt(state + eps)")
