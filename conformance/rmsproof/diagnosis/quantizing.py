"""State that is stored in 8 bits, as a share of the largest value in its block."""

import numpy as np
from msgspec.structs import astuple, replace

from rmsproof_spec.arithmetic import Floating, Number
from rmsproof_spec.band.bounds import Run, band, judge, rounds
from rmsproof_spec.deviations import Formula
from rmsproof_spec.deviations.deviation import AnyArithmetic, AnyRound, AnyStage
from rmsproof_spec.formats import BFLOAT16, Array
from rmsproof_spec.rules import Round, Rule

from ..model.observation import Observation
from .rereadings import wrapped

ROUNDS = 8  # after these, such a band says next to nothing
# Evenly spaced codes err by a share of the largest value, and 8-bit floats by one of their own.
OF_LARGEST, OF_ITSELF = 2.0**-7, 2.0**-3
VARIETY = 8  # different errors, at least


def is_quantized(formula: Formula, observations: list[Observation]) -> bool:
    """Whether 8-bit state admits every step, and the errors bear its marks.

    They go both ways, they exceed those of 16 bits, and at first they spare the largest value.
    """
    rule, errors = formula.rule, []
    for seen in observations:
        case, x = seen.case, seen.x[: ROUNDS + 1]
        run = replace(case.run(x), grads=case.grads[:ROUNDS])
        with np.errstate(all="ignore"):
            states = [state for _, state in rounds(rule, Floating(), run)]
            exact = band(rule, case.model, run)
            wrong = judge(exact, x, case.format).wrong
            errors.append(((x[:-1] - x[1:]) / exact.step - 1)[wrong])
        largest = [abs(values).argmax() for values in states[0].values()]
        if not largest or wrong[0, largest].any() or not _admits(rule, seen, run, states):
            return False
    error = np.unique(np.concatenate(errors))
    error = error[np.isfinite(error)]
    if len(error) < VARIETY:
        return False
    return bool(0.1 < np.mean(error > 0) < 0.9 and abs(error).max() > BFLOAT16.u)


def _admits(rule: Rule, seen: Observation, run: Run, states: list[dict[str, Array]]) -> bool:
    model = seen.case.model

    def step(old: AnyStage, a: AnyArithmetic, at: AnyRound, g: Number) -> Number:
        class Quantizing(Round[Number], frozen=True):
            def keep(self, slot: str, value: Number) -> Number:
                largest = a.number(abs(states[at.t - 1][slot]).max())
                for of, share in ((value, OF_ITSELF), (largest, OF_LARGEST)):
                    value = value + a.noise(of, int(share / model.step.u))
                if rule.state[slot].nonnegative:
                    value = a.maximum(value, a.number(0))
                return at.keep(slot, value)

        return old(a, Quantizing(*astuple(at)), g)

    bounds = band(wrapped(rule, "step", step), model, run)
    return not judge(bounds, run.x, seen.case.format).wrong.any()
