"""The search for the simplest formula that reproduces what was seen, within its own band."""

import math
from collections.abc import Collection
from heapq import heappop, heappush
from itertools import count, takewhile

import numpy as np

from rmsproof_spec.deviations import Change, Deviation, Formula, catalogue
from rmsproof_spec.formats import Array

from .evidence import Batch, joined
from .fitting import LAST_DIGITS, ROUGHLY, Fitter
from .loosening import loosenings

MOST_CHANGES = 4
EXPANSIONS = 14  # formulas whose neighbours are all tried, before giving up
SAMPLE = 150  # columns
SHORTEST_SAMPLE, LONGEST_SAMPLE = 4, 16  # rounds
FOLLOWED = 6  # neighbours of each formula that are refitted, tested and queued
DETOUR = 0.05  # what each better sibling costs a formula in the queue, even if it is barely better
GAIN = 0.98  # a neighbour must cut the loss to this share, to be worth following


def differences(expected: Formula, formula: Formula) -> list[Change]:
    """The changes of `formula` that `expected` lacks, and those of `expected` that it has dropped."""
    parts = {change.deviation.part for change in formula.changes}
    dropped = [change for change in expected.changes if change.deviation.part not in parts]
    return [change for change in formula.changes if change not in expected.changes] + dropped


class Search:
    """Fits a small sample, tests on everything, and adds what refutes it to the sample."""

    def __init__(
        self,
        expected: Formula,
        evidence: list[Batch],
        most: int = MOST_CHANGES,
        expansions: int = EXPANSIONS,
        among: Collection[str] | None = None,
    ) -> None:
        self.expected, self.evidence, self.most, self.budget = expected, evidence, most, expansions
        self.samples: dict[object, Batch] = {}  # by kind
        self.catalogue = catalogue(expected.base)
        deviations = [self.catalogue[name] for name in (self.catalogue if among is None else among)]
        self.may_loosen = any(d.loosens for d in deviations)
        self.candidates = [d for d in deviations if d.edits and not d.loosens]

    def explanation(self, start: Formula) -> Formula | None:
        if all(np.isnan(batch.steps).all() for batch in self.evidence[:1]):
            return None if self.evidence else start  # NaN throughout could come from anything
        formula: Formula | None = start
        for _ in range(2 * MOST_CHANGES):
            if formula is None:
                break
            refutation = self._refutation(formula)
            if refutation is None:
                return self._pruned(formula)
            sample = self._sampled(*refutation)
            if not self._fits_samples(formula):
                formula = self._fit(formula, sample)
            else:  # only late rounds refute it, and they pin a small constant down best
                refitted = Fitter(refutation[0], self.expected).refined(formula, LAST_DIGITS)
                formula = None if refitted == formula else refitted
        return None

    def _sampled(self, batch: Batch, wrong: Array) -> Batch:
        """The sample of this batch's kind, now with some of its wrong columns."""
        for passed in takewhile(lambda other: other is not batch, self.evidence):
            if passed.extensions:  # extensions have few cases: keep them all in view
                self.samples.setdefault(passed.kind, passed)
        if batch.kind not in self.samples:
            shortest = next(other for other in self.evidence if other.kind == batch.kind)
            columns = _evenly(np.arange(shortest.valid.shape[1]), SAMPLE)
            self.samples[batch.kind] = shortest.select(columns, SHORTEST_SAMPLE)
        self.samples[batch.kind] = joined(
            [self.samples[batch.kind], _counterexamples(batch, wrong)]
        )
        return self.samples[batch.kind]

    def _refutation(self, formula: Formula) -> tuple[Batch, Array] | None:
        wrongs = ((batch, batch.misfits(formula)) for batch in self.evidence)
        return next(((batch, wrong) for batch, wrong in wrongs if wrong.any()), None)

    def _pruned(self, formula: Formula) -> Formula:
        for change in formula.changes:
            if change not in self.expected.changes:
                part = change.deviation.part
                original = (c for c in self.expected.changes if c.deviation.part == part)
                simpler = formula.without(change).changed(*original)
                formula = simpler if self._refutation(simpler) is None else formula
        return formula

    def _fit(self, start: Formula, sample: Batch) -> Formula | None:
        """Follow the best change each time; then the paths that passed it over at least cost."""
        fitter, order = Fitter(sample, self.expected), count()
        moves = [d for d in self.candidates if d.option in (None, *sample.extensions)]
        fitted = fitter.refined(start)
        if found := self._fitting([fitted], fitter):
            return found
        queue, queued = [(0.0, next(order), 1, fitted)], {_names(start)}
        while queue and self.budget > 0:
            self.budget -= 1
            regret, _, depth, formula = heappop(queue)
            loss = fitter.loss(formula)
            neighbours = self._neighbours(formula, moves, fitter)
            if found := self._fitting([f for _, f in neighbours], fitter):
                return found
            settled = not neighbours or neighbours[0][0] > 0.9 * loss  # the mathematics may be
            if settled and self.may_loosen:
                loose = (f for f in loosenings(formula, sample) if self._fits_samples(f))
                if found := next(loose, None):
                    return fitter.snapped(found)
            for rank, (new_loss, new) in enumerate(neighbours):
                if new_loss < GAIN * loss and _names(new) not in queued:
                    queued.add(_names(new))
                    more = depth * math.log((new_loss + 1) / (neighbours[0][0] + 1) + DETOUR * rank)
                    heappush(queue, (regret + more, next(order), depth + 1, new))
        return None

    def _neighbours(
        self, formula: Formula, moves: list[Deviation], fitter: Fitter
    ) -> list[tuple[float, Formula]]:
        """The most promising, with their losses, best first."""
        parts = {move.part for move in moves}
        found = [formula.without(c) for c in formula.changes if c.deviation.part in parts]
        for move in moves:
            new = formula.changed(Change(move))
            if self._size(new) <= self.most and new != formula:
                found.append(fitter.scanned(formula, Change(move)) if move.constant else new)
        found = [fitter.refined(new, ROUGHLY) for new in found]
        if formula == self.expected and "lr" in parts and self.most > 1:
            found += filter(None, [_rescaled(new, fitter) for new in found])
        found.sort(key=fitter.loss)
        found = [fitter.rescanned(new) for new in found[:FOLLOWED]]
        return sorted(((fitter.loss(new), new) for new in found), key=lambda pair: pair[0])

    def _fitting(self, formulas: list[Formula], fitter: Fitter) -> Formula | None:
        """The simplest of these that the sample bears out, unless another cause does as well."""
        fits = []
        for formula in formulas:
            if fitter.is_close(formula):
                forms = dict.fromkeys((fitter.snapped(formula), formula))
                fits += [f for f in forms if self._fits_samples(f)][:1]
        simplest = min(map(self._complexity, fits), default=None)
        fits = [f for f in fits if self._complexity(f) == simplest]
        if (
            self.most == 1
            and len({d.deviation.part for f in fits for d in differences(self.expected, f)}) > 1
        ):
            self.budget = 0
            return None
        # Of equals that the evidence cannot tell apart, the catalogue lists the likeliest first.
        least = min(map(fitter.loss, fits), default=0)
        equals = (f for f in fits if fitter.loss(f) <= 2 * least + 1)
        return min(
            equals, key=lambda f: sum(map(list(self.catalogue).index, _names(f))), default=None
        )

    def _fits_samples(self, formula: Formula) -> bool:
        return not any(sample.misfits(formula).any() for sample in self.samples.values())

    def _size(self, formula: Formula) -> int:
        changes = differences(self.expected, formula)
        return sum(not (c.deviation.loosens or c.deviation.option) for c in changes)

    def _complexity(self, formula: Formula) -> tuple[int, int]:
        changes = differences(self.expected, formula)
        return len(changes), sum(change.value is not None for change in changes)


def _rescaled(formula: Formula, fitter: Fitter) -> Formula | None:
    """A wrong scale spoils every step, and so hides the merit of any other change."""
    if any(c.deviation.constant or c.deviation.part == "lr" for c in formula.changes):
        return None
    scaled = fitter.refined(formula.having("lr-scaled", 1.0), ROUGHLY)
    return scaled if fitter.loss(scaled) < 0.9 * fitter.loss(formula) else None


def _names(formula: Formula) -> frozenset[str]:
    return frozenset(change.name for change in formula.changes)


def _evenly(columns: Array, most: int) -> Array:
    return np.unique(columns[np.linspace(0, len(columns) - 1, most).astype(int)])


def _counterexamples(batch: Batch, wrong: Array) -> Batch:
    columns = _evenly(np.flatnonzero(wrong.any(axis=0)), SAMPLE // 5)
    needed = int(wrong[:, columns].argmax(axis=0).min()) + 2
    return batch.select(columns, min(max(needed, SHORTEST_SAMPLE), LONGEST_SAMPLE))
