"""The search for the simplest formula that reproduces what was seen, within its own band."""

import math
from collections.abc import Collection, Iterator
from heapq import heappop, heappush
from itertools import chain, count, takewhile

import numpy as np

from rmsproof_spec.deviations import Change, Deviation, Formula, catalogue
from rmsproof_spec.formats import BFLOAT16, Array

from .evidence import Batch, joined
from .fitting import LAST_DIGITS, ROUGHLY, Fitter
from .loosening import narrowings, rounds_its_settings, unstable_forms

MOST_CHANGES = 4
EXPANSIONS = 14  # formulas whose neighbours are all tried, before giving up
SAMPLE = 150  # columns
SHORTEST_SAMPLE, LONGEST_SAMPLE = 4, 16  # rounds
FOLLOWED = 6  # neighbours of each formula that are refitted, tested and queued
DETOUR = 0.05  # what each better sibling costs a formula in the queue, even if it is barely better
GAIN = 0.98  # a neighbour must cut the loss to this share, to be worth following
ODD = 1 / 3  # of the cases, at most, may be set aside to explain the rest
PRICE = (1.5, 1)  # cases that each change must then explain, and each constant besides
LATE_SAMPLE = 16  # columns, of a run that goes wrong only late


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
        forgiving: bool = False,
    ) -> None:
        self.expected, self.evidence, self.most, self.budget = expected, evidence, most, expansions
        self.whole = evidence  # with the odd cases
        # The suite's cases are short and varied. A real run is long, and has one choice of settings.
        self.designed = any(len(batch.valid) <= LONGEST_SAMPLE for batch in evidence)
        self.samples: dict[object, Batch] = {}  # by kind
        self.tried: list[Formula] = []  # in the latest fit: the best neighbour of each formula
        self.odd: set[int] = set()  # the cases that it has set aside, if it is forgiving
        cases = {source for batch in evidence for source in batch.sources(batch.valid)}
        self.most_odd = ODD * len(cases) if forgiving else 0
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
                formula = self._pruned(formula, start)
                return formula if self._credible(formula) else None
            sample = self._sampled(*refutation)
            if not self._fits_samples(formula):
                better = self._fit(formula, sample)
            else:
                better = self._fit_late(formula, *refutation)
            formula = better or self._setting_aside(formula, refutation[0], sample)
        return None

    def _credible(self, formula: Formula) -> bool:
        """Each constant must matter, and the changes be right in most cases in which they act."""
        changes = differences(self.expected, formula)
        fitted = [
            c for c in changes if c in formula.changes and c.value and not c.deviation.loosens
        ]
        for change in fitted if len(changes) > 1 else ():
            if not any(b.differ(formula, formula.without(change)).any() for b in self.evidence):
                return False  # it only stretches the band
        if not self.designed:  # one choice of settings, and so one way in which they can round
            return all(rounds_its_settings(formula, batch) for batch in self.evidence)
        acting: set[int] = set()
        for batch in self.whole if self.odd else ():
            acting |= batch.sources(batch.differ(formula, self.expected))
        return len(acting & self.odd) <= ODD * len(acting)

    def _setting_aside(self, formula: Formula, batch: Batch, sample: Batch) -> Formula | None:
        """The formula that best explains most of a batch. Its other cases leave the evidence."""
        if not self.most_odd:
            return None
        fitter = Fitter(sample, self.expected)
        best = {self._size(f): f for f in sorted(self.tried, key=fitter.loss, reverse=True)}
        formulas = [formula, *map(fitter.snapped, best.values())]
        formulas += [form for f in formulas for form in unstable_forms(f, sample)]
        odd = {f: batch.sources(batch.misfits(f)) for f in formulas}
        formula = min(odd, key=lambda f: len(odd[f]) + np.dot(PRICE, self._complexity(f)))
        self.odd |= odd[formula]
        self.evidence = [batch.without(self.odd) for batch in self.evidence]
        self.samples = {kind: sample.without(self.odd) for kind, sample in self.samples.items()}
        self.budget, self.tried = max(self.budget, 2), []
        return formula if len(self.odd) <= self.most_odd else None

    def _fit_late(self, formula: Formula, batch: Batch, wrong: Array) -> Formula | None:
        """Only late rounds refute it. They pin a small constant down best, or show one more change."""
        self.tried = []
        if self.designed:
            # Designed cases show each known change early, and so spare the cost of long replays.
            refitted = Fitter(batch, self.expected).refined(formula, LAST_DIGITS)
            return None if refitted == formula else refitted
        sample = batch.sample(np.flatnonzero(wrong.any(axis=0)), LATE_SAMPLE)
        fitter, moves = Fitter(sample, self.expected), self._moves(sample)
        self.samples[batch.kind, "late"] = sample
        plain = _without_constants(moves)
        # An earlier change may have been a stand-in for the true one.
        starts = (formula, *map(formula.without, differences(self.expected, formula)))
        rivals = chain(
            ([start, *map(start.changed, plain)] for start in starts),
            [(fitter.scanned(formula, Change(move)) for move in moves if move.constant)],
        )
        for formulas in rivals:
            best = sorted((f for f in formulas if self._size(f) <= self.most), key=fitter.loss)
            refined = (fitter.refined(f, ROUGHLY) for f in best[:FOLLOWED])
            if found := self._fitting([*best[:FOLLOWED], *refined], fitter):
                return found
        return None

    def _moves(self, sample: Batch) -> list[Deviation]:
        return [d for d in self.candidates if d.option in (None, *sample.extensions)]

    def _sampled(self, batch: Batch, wrong: Array) -> Batch:
        """The sample of this batch's kind, now with some of its wrong columns."""
        for passed in takewhile(lambda other: other is not batch, self.evidence):
            if passed.extensions:  # extensions have few cases: keep them all in view
                self.samples.setdefault(passed.kind, passed)
        if batch.kind not in self.samples:
            shortest = next(other for other in self.evidence if other.kind == batch.kind)
            columns = np.arange(shortest.valid.shape[1])
            self.samples[batch.kind] = shortest.sample(columns, SAMPLE, SHORTEST_SAMPLE)
        self.samples[batch.kind] = joined(
            [self.samples[batch.kind], _counterexamples(batch, wrong)]
        )
        return self.samples[batch.kind]

    def _refutation(self, formula: Formula) -> tuple[Batch, Array] | None:
        wrongs = ((batch, batch.misfits(formula)) for batch in self.evidence)
        return next(((batch, wrong) for batch, wrong in wrongs if wrong.any()), None)

    def _pruned(self, formula: Formula, start: Formula) -> Formula:
        holding = (f for f in self._simpler(formula, start) if self._refutation(f) is None)
        simpler = next(holding, None)
        return self._pruned(simpler, start) if simpler else formula

    def _simpler(self, formula: Formula, start: Formula) -> Iterator[Formula]:
        """Without one of its changes, or with a plainer constant."""
        for change in (c for c in formula.changes if c not in self.expected.changes):
            part, rest = change.deviation.part, formula.without(change)
            yield rest.changed(*(c for c in self.expected.changes if c.deviation.part == part))
            if change in start.changes:  # a sharper format has shown that this constant matters
                continue
            setting, _, fault = change.name.rpartition("-")
            if fault in ("fixed", "scaled"):
                for name in (f"{setting}-absent", f"{setting}-ignored"):
                    if name in self.catalogue:
                        yield rest.having(name)
                if (zero := formula.having(f"{setting}-fixed", 0.0)) != formula:
                    yield zero
            short = float(f"{change.value or 0:.1e}")
            if change.value and 0 < abs(change.value - short) < 1e-4 * short:
                # A constant that just misses a round number may stand in for some other change.
                rounded = formula.changed(Change(change.deviation, short))
                others = (Change(d) for d in self.candidates if not (d.constant or d.option))
                yield from filter(self._fits_samples, map(rounded.changed, others))

    def _fit(self, start: Formula, sample: Batch) -> Formula | None:
        """Follow the best change each time; then the paths that passed it over at least cost."""
        fitter, order = Fitter(sample, self.expected), count()
        moves, self.tried = self._moves(sample), []
        fitted = fitter.refined(start)
        if found := self._fitting([fitted], fitter):
            return found
        queue, queued = [(0.0, next(order), 1, fitted)], {_names(start)}
        while queue and self.budget > 0:
            self.budget -= 1
            regret, _, depth, formula = heappop(queue)
            loss = fitter.loss(formula)
            neighbours = self._neighbours(formula, moves, fitter)
            self.tried += [formula, *(f for _, f in neighbours[:1])]
            rivals = [f for _, f in neighbours]
            if not self.designed:  # a few steps may barely leave the band, which the loss overlooks
                plain = map(fitter.snapped(formula).changed, _without_constants(moves))
                rivals += [f for f in plain if self._size(f) <= self.most]
            found = self._fitting(rivals, fitter)
            settled = not neighbours or neighbours[0][0] > 0.9 * loss
            if found := self._loosened(formula, fitter, found, settled) or found:
                return found
            for rank, (new_loss, new) in enumerate(neighbours):
                if new_loss < GAIN * loss and _names(new) not in queued:
                    queued.add(_names(new))
                    more = depth * math.log((new_loss + 1) / (neighbours[0][0] + 1) + DETOUR * rank)
                    heappush(queue, (regret + more, next(order), depth + 1, new))
        return None

    def _loosened(
        self, formula: Formula, fitter: Fitter, rival: Formula | None, settled: bool
    ) -> Formula | None:
        """The formula with looser rounding, if the mathematics is settled and that explains the rest.

        A form that rounds badly is also likelier than a rival that needs one more constant.
        """
        more = rival and self._complexity(rival)[1] > self._complexity(formula)[1]
        if not (self.may_loosen and (more if rival else settled)):
            return None
        loose: Iterator[Formula] = filter(
            self._fits_samples, unstable_forms(formula, fitter.sample)
        )
        if not (rival or self.odd):
            # A scale that is nearly 1 may be the rounding of a setting, seen at one value.
            scales = (c for c in differences(self.expected, formula) if c.name.endswith("-scaled"))
            slight = (c for c in scales if abs((c.value or 0) - 1) <= BFLOAT16.u)
            for base in dict.fromkeys((formula.without(*slight), formula)):
                loose = chain(loose, narrowings(base, fitter.sample, self._fits_samples))
        return next(map(fitter.snapped, loose), None)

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
        # A change and a scale together may stand in for one other change of the same part.
        scales = [c for c in differences(self.expected, formula) if c.name == "lr-scaled"]
        if scales:
            changed = {change.deviation.part for change in formula.changes} - {"lr"}
            rivals = (Change(move) for move in moves if move.constant and move.part in changed)
            found += [fitter.scanned(formula.without(*scales), rival) for rival in rivals]
        found = [fitter.refined(new, ROUGHLY) for new in found]
        if formula == self.expected and "lr" in parts and self.most > 1:
            found += filter(None, [_rescaled(new, fitter) for new in found])
        found.sort(key=fitter.loss)
        # A free constant fits noise too, and so would crowd out a change that has none.
        constants = self._complexity(formula)[1]
        plain = [new for new in found[FOLLOWED:] if self._complexity(new)[1] <= constants]
        found = [fitter.rescanned(new) for new in found[:FOLLOWED] + plain[:1]]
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


def _without_constants(moves: list[Deviation]) -> list[Change]:
    return [Change(move) for move in moves if not move.constant]


def _names(formula: Formula) -> frozenset[str]:
    return frozenset(change.name for change in formula.changes)


def _counterexamples(batch: Batch, wrong: Array) -> Batch:
    columns = np.flatnonzero(wrong.any(axis=0))
    needed = int(wrong[:, columns].argmax(axis=0).min()) + 2
    length = min(max(needed, SHORTEST_SAMPLE), LONGEST_SAMPLE)
    early = columns[wrong[:length, columns].any(axis=0)]
    return batch.sample(early if len(early) else columns, SAMPLE // 5, length)
