"""`fuzz`: a seeded search past the stored vectors, bounded in time, that shrinks what it finds."""

import hashlib
import time
from contextlib import suppress

import hypothesis
from hypothesis.errors import HypothesisException
from msgspec import Struct, json
from msgspec.structs import replace

from rmsproof_spec.deviations import Formula
from rmsproof_spec.rules import Rule

from .. import strategies
from ..model.job import Target
from ..model.options import Options
from ..model.report import Result
from ..model.stored import Inputs
from ..model.trial import Part, Trial
from ..vectors import store
from .checking import examine, rules_to_check
from .limits import within_limits
from .omissions import outside_the_dialect
from .running import Runner


class Counterexample(Struct, frozen=True):
    inputs: Inputs
    result: Result


class Campaign(Struct):
    """What a search did."""

    seed: int
    examples: int = 0  # that were judged
    judged: int = 0  # steps
    failure: Counterexample | None = None
    unchecked: list[str] = []
    skipped: list[str] = []  # what the target refused or the dialect lacks

    @property
    def exit_status(self) -> int:
        return 1 if self.failure else 2 if self.unchecked or not self.judged else 0


class _Failed(Exception):
    pass


class _OutOfTime(BaseException):
    """Not an Exception, so that Hypothesis lets it through."""


def fuzz(target: Target, options: Options, seed: int, examples: int, seconds: float) -> Campaign:
    """Share the examples and the time among algorithms, formats and paths; stop at a failure."""
    rules, unchecked = rules_to_check(target, options)
    campaign, deadline = Campaign(seed, unchecked=unchecked), time.monotonic() + seconds
    formulas = {rule: _formula(target, rule, options) for rule in rules}
    runners = [
        Runner(within_limits(target, rule, options.dialect.convention(rule)), rule, dtype, path)
        for rule in rules
        for dtype in options.dtypes or target.description.offers[rule.name].dtypes
        for path in target.description.offers[rule.name].paths
    ]
    able = [runner for runner in runners if not runner.refusal()]
    campaign.skipped += outside_the_dialect(target.description, options).values()
    for runner in (runner for runner in runners if runner not in able):
        formats = {other.dtype for other in able if other.rule is runner.rule}
        needed = not formats or (options.dtypes and runner.dtype not in formats)
        said = campaign.unchecked if needed else campaign.skipped
        said.append(f"{runner}: {runner.refusal()}")
    for done, runner in enumerate(able):
        share = (deadline - time.monotonic()) / (len(able) - done)
        count = -(-examples // len(able))
        if options.strict:
            campaign.failure = _failing_hazard(runner, formulas[runner.rule])
        if not campaign.failure:
            _search(runner, formulas[runner.rule], options, campaign, count, share, deadline)
        if campaign.failure:
            break
    return campaign


def _formula(target: Target, rule: Rule, options: Options) -> Formula:
    """The dialect's; where that leaves a choice, the one that the target makes."""
    return examine(target, rule, replace(options, cases=("momentum", "weight-decay"))).formula


def _failing_hazard(runner: Runner, formula: Formula) -> Counterexample | None:
    """The search draws only required cases, so strictness adds the stored hazards."""
    file = store.load(runner.rule.name, runner.dtype)
    for vector in file.vectors if file else ():
        if vector.tier == "hazard":
            result = runner.attempt(Trial((Part(vector.case()),))).result(formula)
            if result.status == "fail":
                return Counterexample(vector.inputs(), result)
    return None


def _search(
    runner: Runner,
    formula: Formula,
    options: Options,
    campaign: Campaign,
    examples: int,
    seconds: float,
    deadline: float,
) -> None:
    convention = options.dialect.convention(runner.rule)
    undefined = {name for name in runner.rule.options if convention.undefined({name: 1})}
    stop = time.monotonic() + seconds

    @hypothesis.seed(campaign.seed)
    @hypothesis.settings(
        max_examples=examples,
        deadline=None,
        database=None,
        phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
        suppress_health_check=list(hypothesis.HealthCheck),
        report_multiple_bugs=False,
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(
        strategies.inputs(runner.rule.name, runner.dtype, runner.offer.features - undefined)
    )
    def conforms(inputs: Inputs) -> None:
        if time.monotonic() > (
            deadline if campaign.failure else stop
        ):  # shrinking gets all the rest
            raise _OutOfTime
        result = runner.attempt(Trial((Part(inputs.case()),))).result(formula)
        if result.status == "unsupported":
            if (refusal := f"{runner.rule.name}: {result.message}") not in campaign.skipped:
                campaign.skipped.append(refusal)
        elif not campaign.failure:
            campaign.examples += 1
            campaign.judged += result.judged
        if result.status == "fail":  # each failure that shrinking accepts is simpler than the last
            if not campaign.failure or _size(inputs) <= _size(campaign.failure.inputs):
                campaign.failure = _named(inputs, result)
            raise _Failed

    # A target that fails only now and then upsets Hypothesis, but what was seen has still been seen.
    with suppress(_Failed, _OutOfTime, HypothesisException):
        conforms()


def _size(inputs: Inputs) -> int:
    return inputs.rounds * len(inputs.x)


def _named(inputs: Inputs, result: Result) -> Counterexample:
    name = f"{inputs.id.rpartition('/')[0]}/{hashlib.sha256(json.encode(inputs)).hexdigest()[:8]}"
    return Counterexample(replace(inputs, id=name), replace(result, case=name))
