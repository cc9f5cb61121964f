"""Adadelta as a rule: rmsproof check torch.optim:Adadelta --rule examples/rules/adadelta.py"""

from numpy import sqrt

from rmsproof.rules import declare, fraction, positive


@declare(rho=fraction(0.9), eps=positive(1e-6), state={"square_avg": 0, "acc_delta": 0})
def adadelta(s, state, g, x, t):
    state.square_avg = s.rho * state.square_avg + (1 - s.rho) * g**2
    delta = sqrt(state.acc_delta + s.eps) / sqrt(state.square_avg + s.eps) * g
    state.acc_delta = s.rho * state.acc_delta + (1 - s.rho) * delta**2
    return s.lr * delta
