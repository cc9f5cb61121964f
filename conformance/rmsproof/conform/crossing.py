"""Putting the covering design to a target, which may refuse some of what it seemed to offer."""

from collections.abc import Iterator
from functools import cache

from rmsproof_spec.formats import FORMATS, FormatName
from rmsproof_spec.rules import Rule

from ..cases.crossed import FAMILY, Crossing, crossed_id, crossed_trial, design, spelt
from ..model.options import Options
from ..model.outcome import Outcome
from .running import Runner
from .selection import selects, trials_for


def crossings_for(
    rule: Rule, dtype: FormatName, offered: frozenset[str], options: Options
) -> list[Crossing]:
    """Those that `options` select. Any crossing can be asked for by its id."""
    if options.replay or options.vectors:
        return []
    convention, fmt = options.dialect.convention(rule), FORMATS[dtype]
    offered -= {name for name in rule.options if convention.undefined({name: 1})}
    names = (p.strip("/").partition(f"{FAMILY}/")[2] for p in options.cases)
    asked = filter(None, (spelt(rule, fmt, offered, name) for name in names))
    return [
        things
        for things in dict.fromkeys([*design(rule, fmt, offered), *asked])
        if selects(options.cases, crossed_id(rule, fmt, things))
    ]


def families_for(
    rule: Rule, dtype: FormatName, offered: frozenset[str], options: Options
) -> Iterator[str]:
    yield from (trial.case.family for trial in trials_for(rule, dtype, offered, options)[0])
    if crossings_for(rule, dtype, offered, options):
        yield FAMILY


def cross(runner: Runner, options: Options) -> Iterator[Outcome]:
    """A refusal must not take the other pairs of its row with it.

    So the things that are refused together are found, and the row is run without each in turn.
    """
    rule, fmt = runner.rule, FORMATS[runner.dtype]

    @cache
    def attempt(things: Crossing) -> Outcome:
        return runner.attempt(crossed_trial(rule, fmt, things))

    def least_refused(things: Crossing) -> Crossing:
        for thing in sorted(things):
            if len(things) > 1 and attempt(things - {thing}).unsupported:
                things -= {thing}
        return things

    rows = crossings_for(rule, runner.dtype, runner.offer.features, options)
    refused: list[Crossing] = []
    for row in rows:  # which grows
        core = next((things for things in refused if things <= row), None)
        if core is None:
            if not attempt(row).unsupported:
                yield attempt(row)
                continue
            if runner.refusal():  # of the whole format
                yield attempt(row)
                return
            core = least_refused(row)
            refused.append(core)
            chosen = selects(options.cases, crossed_id(rule, fmt, core))
            yield attempt(core if chosen else row)
        for rest in (row - {thing} for thing in sorted(core)):
            wanted = len(rest) > 1 and selects(options.cases, crossed_id(rule, fmt, rest))
            if wanted and rest not in rows:
                rows.append(rest)
