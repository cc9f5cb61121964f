"""Accounting for the wrong numbers of one format on one code path.

The formula comes first: the plain rule, then its extensions. The tensors that it leaves wrong are put
to the other kinds of cause in turn, and each takes away those that it reproduces.
"""

from collections import Counter, defaultdict

from msgspec.structs import replace

from rmsproof_spec.deviations import Formula, catalogue

from ..model.observation import Observation
from ..model.report import Finding
from . import positions, wording
from .evidence import batches, sources
from .quantizing import is_quantized
from .rereadings import reread
from .search import EXPANSIONS, MOST_CHANGES, Search, differences
from .specimens import Specimen, results

ENOUGH_CASES = 12  # with fewer, several changes together could be fitted to almost anything


class Inquiry:
    def __init__(
        self,
        expected: Formula,
        conforming: list[Formula],
        specimens: list[Specimen],
        earlier: list["Inquiry"],
    ) -> None:
        self.expected, self.conforming, self.specimens = expected, conforming, specimens
        self.core = [s for s in specimens if s.trial.section == "core"]
        self.formula: Formula | None = None  # that reproduces most of what was seen
        self.is_whole = True  # it reproduces every core case
        self.left: list[Specimen] = []  # wrong, and not accounted for yet
        self.found: list[Finding] = []
        self.guesses = [inquiry.formula for inquiry in earlier if inquiry.formula][-1:]
        # What defied one format will rarely yield in a coarser one.
        self.expansions = EXPANSIONS if all(inquiry.is_whole for inquiry in earlier) else 2

    def findings(self) -> list[Finding]:
        formula = self._plain_rule()
        if formula is None:
            self.is_whole, self.left = False, [s for s in self.specimens if s.result.violation]
            self._quantized(self.expected, [s for s in self.left if s.refutes(self.expected)])
            return self._with_the_unexplained([])
        formula = self._extensions(formula)
        changed = {change.deviation.option for change in differences(self.expected, formula)}
        # A change has to hold in the cases that passed without it, too.
        doubtful = [s for s in self.specimens if s.result.violation or changed & {None, *s.options}]
        settled = set(self.core) if self.is_whole and formula != self.expected else set()
        self.left = [s for s in doubtful if s not in settled and s.refutes(formula)]
        odd = [s for s in self.left if s.trial.section == "core"]
        self.is_whole = not odd

        if odd:
            self._confined(formula, None)
        self._wrong_defaults(formula)
        self._behaviour(formula, [s for s in self.specimens if s not in self.left])
        for option in formula.base.options:
            formula = self._confined_option(formula, option)
        self._circumstantial(formula)
        self._sparse_branch(formula)
        self._behaviour(formula, [])  # one that spares other tensors, such as those not added late
        self._misstored(formula, [s for s in doubtful if s.result.violation])
        self.formula = formula
        return self._with_the_unexplained(
            self._deviations(formula, [s for s in odd if s in self.left])
        )

    def _accounted(self, finding: Finding, specimens: list[Specimen]) -> None:
        self.left = [s for s in self.left if s not in specimens]
        if failed := results(specimens):
            self.found.append(wording.about(finding, failed))

    def _finding(self, id: str, message: str, fix: str) -> Finding:
        return Finding(id=id, message=message, fix=fix, algorithm=self.expected.algorithm)

    def _with_the_unexplained(self, deviations: list[Finding]) -> list[Finding]:
        found = [*deviations, *self.found]
        covered = {case for finding in found for case in finding.cases}
        rest = [
            s
            for s in self.specimens
            if s.result.violation and (s in self.left or s.result.case not in covered)
        ]
        if not rest:
            return found
        remark = ""
        if positions.inconsistent([s.outcome for s in rest if s in self.core]):
            remark = "the same inputs give different results in different positions or runs"
        return [
            *found,
            wording.unexplained(list({s.result.case: s.result for s in rest}.values()), remark),
        ]

    # ---- The formula

    def _plain_rule(self) -> Formula | None:
        failing = [s for s in self.core if s.result.violation]
        if not any(s.refutes(self.expected) for s in failing):
            return self.expected
        if not positions.inconsistent([s.outcome for s in self.core]):
            return self._search(self.expected, [s.seen for s in self.core], self.guesses)
        self.is_whole = False
        if positions.affected(self.core, self.expected):
            return self.expected
        return self._search(self.expected, [s.typical() for s in self.core], self.guesses)

    def _search(
        self, expected: Formula, observations: list[Observation], guesses: list[Formula]
    ) -> Formula | None:
        evidence = batches(observations)
        enough = len(set(sources(observations))) >= ENOUGH_CASES
        for start in dict.fromkeys((*(guess.under(()) for guess in guesses), expected.under(()))):
            most = MOST_CHANGES if enough else 1
            search = Search(expected.under(()), evidence, most, self.expansions, forgiving=enough)
            if formula := search.explanation(start):
                self.is_whole &= not search.odd
                return formula.changed(*(c for c in expected.changes if c.deviation.option))
        return None

    def _extensions(self, formula: Formula) -> Formula:
        """Family by family, so that one that nothing explains does not hide the others."""
        families: dict[str, list[Specimen]] = defaultdict(list)
        for specimen in self.specimens:
            if specimen.trial.section == "extension":
                families[specimen.result.family].append(specimen)
        if not any(s.result.violation for own in families.values() for s in own):
            return formula
        settled: list[Observation] = []
        defied: set[str] = set()  # options that are unexplained even alone
        for family in families.values():
            own = [s for s in family if not s.options & defied]
            seen = [*settled, *(s.typical() for s in own)]
            if own and (better := _of_options(formula, seen)):
                formula, settled = better, seen
            elif len(options := {option for s in own for option in s.options}) == 1:
                defied |= options
        return formula

    def _deviations(self, formula: Formula, odd: list[Specimen]) -> list[Finding]:
        found = []
        failing = [s for s in self.specimens if s.result.violation and s not in odd]
        for change, finding in wording.deviations(
            wording.nearest(self.conforming, formula), formula
        ):
            if own := results(s for s in failing if change.deviation.option in (None, *s.options)):
                found.append(wording.about(finding, own))
        return found

    # ---- Faults that are confined to some positions or sizes

    def _confined_option(self, formula: Formula, option: str) -> Formula:
        """The formula; without its faults in this option, if they prove to depend on the position."""
        if not any(option in s.options for s in self.left):
            return formula
        rest = formula.without(*(c for c in formula.changes if c.deviation.option == option))
        forms = ([c for c in f.changes if c.deviation.option == option] for f in self.conforming)
        for sound in dict.fromkeys((*(rest.changed(*form) for form in forms), formula)):
            if self._confined(sound, option, formula):
                return sound
        return formula

    def _confined(
        self, formula: Formula, option: str | None, so_far: Formula | None = None
    ) -> bool:
        """Whether the plain rule or an option goes wrong in just one region."""
        bearing = [s for s in self.specimens if option in (None, *s.options)]
        # Those that another cause has taken are no evidence.
        bearing = [s for s in bearing if s in self.left or not s.refutes(so_far or formula)]
        witnesses = bearing if option else self.core
        spoilt = [s for s in witnesses if s.is_flat and s.refutes(formula)]
        region = positions.affected(witnesses, formula)
        if region is None:
            return self._quantized(formula, spoilt)
        own = [
            s
            for s in bearing
            if s.refutes(formula)
            and (
                region.of(s.length).any()
                if not s.is_flat
                else (region.of(s.length) >= s.wrong_positions(formula)).all()
            )
        ]
        there = [s.where_wrong(formula) for s in spoilt if s.seen.case.dtype == s.result.dtype]
        observed = _of_options(formula, there) if option else self._search(formula, there, [])
        causes = list(wording.deviations(formula, observed or formula))
        narrow = any(change.deviation.narrows for change, _ in causes)
        if (narrow or not causes) and self._quantized(formula, spoilt):
            return True
        if not (narrow and region.whole):  # the format of the state is often chosen by size
            says = f"results depend on position, and are wrong in {region.words}"
            says = f"with {option}, {says}" if option else says
            self._accounted(
                self._finding("position-dependent", says, "make every code path agree"), own
            )
        for _, found in causes:
            self._accounted(replace(found, message=f"in {region.words}, {found.message}"), own)
        return True

    def _quantized(self, formula: Formula, spoilt: list[Specimen]) -> bool:
        plain = [s for s in spoilt if s in self.core]
        if not (plain and is_quantized(formula, [s.seen for s in plain])):
            return False
        own = [s for s in self.left if s.refutes(formula)]
        shortest = min(s.length for s in own if s in plain or not s.circumstances)
        own = [s for s in own if s.length >= shortest]
        says = "the state is rounded to about 8 bits, as 8-bit optimizers store it"
        right = [s for s in self.specimens if s.length < shortest and not s.refutes(formula)]
        if region := positions.from_length(own, right):
            says = f"in {region.words}, {says}"
        fix = "keep the state in the tensor's format, or accept these cases in a baseline"
        self._accounted(self._finding("quantized-state", says, fix), own)
        return True

    # ---- Faults of behaviour

    def _behaviour(self, formula: Formula, right: list[Specimen]) -> None:
        for fault, says, own in reread(formula, self.left, right):
            if fault.id == "state-shared":  # between unlike tensors too, in some way
                families = {s.result.family for s in own}
                own = [
                    s for s in self.left if s.result.family in families and len(s.trial.parts) > 1
                ]
            self._accounted(self._finding(fault.id, says, fault.fix), own)

    def _sparse_branch(self, formula: Formula) -> None:
        """One that has a fault of its own often lacks the options as well."""
        for options in sorted({s.options for s in self.left if s.part.sparse}, key=sorted):
            for ignored in (*([option] for option in sorted(options)), sorted(options)):
                lacking = formula
                for option in ignored:
                    lacking = lacking.having(f"{option.replace('_', '-')}-ignored")
                sparse = [s for s in self.left if s.part.sparse and s.options == options]
                for fault, says, own in reread(lacking, sparse, []):
                    self._accounted(self._finding(fault.id, says, fault.fix), own)
                    self._only_with(["sparse gradients"], formula, lacking, own)

    def _circumstantial(self, formula: Formula) -> None:
        """A deviation that shows only in one way of running, such as with sparse gradients."""
        left = [s for s in self.left if s.seen.case.dtype == s.result.dtype]
        counts = Counter(words for s in left for words in s.circumstances)
        common = [words for words, count in counts.items() if count == len(left)]
        if not common:
            return
        alike = [s for s in self.specimens if set(common) <= set(s.circumstances)]
        seen = [s.typical() for s in alike if s.seen.case.dtype == s.result.dtype]
        if observed := Search(formula, batches(seen), most=1, expansions=3).explanation(formula):
            own = [s for s in self.left if s in alike and not s.refutes(observed)]
            contrary = [s for s in self.specimens if s.circumstances and s.refutes(observed)]
            needless = {
                words for s in contrary if not s.refutes(formula) for words in s.circumstances
            }
            enough = [words for words in common if words not in needless]
            self._only_with(enough or common, formula, observed, own)

    def _only_with(
        self, circumstances: list[str], formula: Formula, observed: Formula, own: list[Specimen]
    ) -> None:
        for change, found in wording.deviations(formula, observed):
            found = replace(found, message=f"with {' and '.join(circumstances)}, {found.message}")
            self._accounted(
                found, [s for s in own if change.deviation.option in (None, *s.options)]
            )

    def _wrong_defaults(self, formula: Formula) -> None:
        fixed = [f"{name}-fixed" for name in formula.base.core]
        for specimen in [s for s in self.left if s.result.family == "defaults"]:
            observed = Search(formula, batches([specimen.seen]), among=fixed).explanation(formula)
            for change in differences(formula, observed or formula):
                name, value = change.name.removesuffix("-fixed"), change.value
                says, fix = f"the default of {name} is {value!r}", "use the dialect's default"
                found = replace(self._finding(f"default-{name}", says, fix), value=value)
                self._accounted(found, [specimen])

    def _misstored(self, formula: Formula, failing: list[Specimen]) -> None:
        if formula not in self.conforming:
            return
        wrong_steps = {s.result.case for s in failing if s.refutes(formula)}
        for specimen in (s for s in failing if s.result.case not in wrong_steps):
            assert specimen.result.violation
            slot = specimen.result.violation.quantity
            if slot in formula.base.state:
                says = f"the steps are right, but the {slot} that is stored is not"
                fix = f"store {formula.base.state[slot].symbol} itself, as the expected formula has it"
                self._accounted(self._finding(f"{slot}-misstored", says, fix), [specimen])


def _of_options(formula: Formula, observations: list[Observation]) -> Formula | None:
    among = [name for name, deviation in catalogue(formula.base).items() if deviation.option]
    return Search(formula, batches(observations), among=among).explanation(formula)
