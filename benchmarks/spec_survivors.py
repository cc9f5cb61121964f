"""The edits that `spec_mutation.py` finds no check to notice, by their model-written reasons."""

# These change no result.
EQUIVALENT = {
    "it is the branch that is taken when the code runs": ["__init__: if False:"],
    "no setting is named None": ["Slot.initial: if self.start in s:"],
    "a round that is taken only for its stages' names has the same stages": [
        "Rule.stages: return True",
        "Rule.stages: …e = begin(self, a, {name: v.values[-1] for name, v in self.s…",
        "Rule.stages: one = a.number(2)",
        "Rule.stages: one = a.number(0)",
        "Rule.stages: …dits=Noting()), a, Round(s, state, 2, one, one, one))…",
        "Rule.stages: …dits=Noting()), a, Round(s, state, 0, one, one, one))…",
    ],
    "the same exponents are accepted, and the same are negative": [
        "Value.__pow__: if exponent not in (-0.5, *range(-8, 0), *range(1, 9)):",
        "Value.__pow__: …/ self ** (-exponent) if exponent <= 0 else reduce(operator.…",
        "Value.__pow__: … self ** (-exponent) if exponent < 1 else reduce(operator.mu…",
    ],
    "the list has one member": [
        "Value.__array_ufunc__: return self._new(getattr(self.a, name)(p.number, q[-1].number))",
        "Value.__array_ufunc__: result: Value[N] = _OPERATORS[name](p, q[-1])",
    ],
    "the module is only imported sooner": ["Format.dtype: if True:"],
    "no type has 65 bits": ["ArrayEnds.__init__: wide = limits.bits > 65"],
    "the lower end of an interval that is not negative is not below 0": [
        "Interval.sqrt: lo, hi = (ends.maximum(v, 0) for v in (self.lo, self.hi))",
        "Rounding.sqrt: if True:",
    ],
    "the value stands in only where the band is void": [
        "Interval.reciprocal: lo, hi = (ends.where(self.lo <= 0, 2, v) for v in (self.lo, self.hi))",
        "Rounding.share: roundings = self.ends.where(too_many, 1, count.hi + 1)",
        "Rounding.share: roundings = self.ends.where(too_many, -1, count.hi + 1)",
    ],
    "the two ends of a point are equal": [
        "Rounding.setting: lo, hi = (exact.hi - error, exact.hi + error)",
        "Rounding.setting: lo, hi = (exact.lo - error, exact.lo + error)",
        "Rounding.share: too_many = (count.lo + 1) * fmt.u > 0.25",
        "Rounding.share: roundings = self.ends.where(too_many, 0, count.lo + 1)",
        "Rounding.share: …ed(gamma(roundings, fmt.u) + count.lo * self.ends.epsilon)…",
    ],
    "the side is −∞ or +∞": [
        "_toward: short = nearest < values if side >= 0 else nearest > values",
        "_toward: short = nearest < values if side > 1 else nearest > values",
        "_toward: short = nearest < values if side > -1 else nearest > values",
    ],
    "an excess of 0 is an error of 0": [
        "judge_steps: …ere(judged & (size > 0) & (excess >= 0), excess / size / fmt…"
    ],
}
# These do. `docs/proofs.md` lists them under "What is not proved".
NOT_PROVED = {
    "the values that cases try, and that a diagnosis guesses first": [
        "declaration: typical: float = 1.0",
        "declaration: typical: float = -1.0",
        "extensions: …ain.FRACTION, 'momentum mom mu', 0.375, 0.9), 'centered': _s…",
        "extensions: …FRACTION, 'momentum mom mu', 0.75, 1.8), 'centered': _switch…",
        "extensions: …ACTION, 'momentum mom mu', 0.75, 0.45), 'centered': _switch(…",
        "extensions: …t_decay wd l2 norm_coefficient', 0.6, 0.01), 'lr_decay': _am…",
        "extensions: …t_decay wd l2 norm_coefficient', 0.15, 0.01), 'lr_decay': _a…",
        "extensions: …y wd l2 norm_coefficient', 0.3, 0.02), 'lr_decay': _amount('…",
        "extensions: …y wd l2 norm_coefficient', 0.3, 0.005), 'lr_decay': _amount(…",
        "extensions: …arning_rate_decay decay_factor', 0.6, 0.01), 'start': Settin…",
        "extensions: …arning_rate_decay decay_factor', 0.15, 0.01), 'start': Setti…",
        "extensions: …_rate_decay decay_factor', 0.3, 0.02), 'start': Setting('sta…",
        "extensions: …_rate_decay decay_factor', 0.3, 0.005), 'start': Setting('st…",
    ],
    "ml_dtypes is imported on demand, and the oracles import it beforehand": [
        "Format.dtype: if False:",
        "Format.dtype: if self.name != 'bfloat16':",
    ],
    "the margin for the rounding of the band's own ends, which still holds every result tried": [
        "ArrayEnds.__init__: self.smallest = np.asarray(limits.smallest_subnormal)",
        "Interval.scaled: return self._spread(relative + self.ends.epsilon)._underflowed(self)",
        "Interval.scaled: …return self._spread(relative + 3 * self.ends.epsilon)._u…",
        "Interval.scaled: …return self._spread(relative + 1 * self.ends.epsilon)._u…",
        "Interval.power: return power._spread(n * ends.epsilon)._underflowed(self)",
        "Interval.power: return power._spread((n + 2) * ends.epsilon)._underflowed(self)",
        "Interval.power: return power._spread((n + 0) * ends.epsilon)._underflowed(self)",
    ],
}
