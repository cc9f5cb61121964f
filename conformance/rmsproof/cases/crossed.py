"""Trials in which things meet that the other families try alone.

A crossing is a set of things, such as {weight_decay, 4096, late}. Its id lists them, and nothing else
decides its inputs, so an id means the same trial for every target.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import combinations, product
from typing import TypeAlias

import numpy as np
from msgspec.structs import replace

from rmsproof_spec.formats import FORMATS, Array, Format
from rmsproof_spec.rules import Rule, Settings

from ..model.case import Case
from ..model.job import Sparse
from ..model.report import Section
from ..model.trial import Part, Trial, pattern
from .covering import Goal, covering
from .drafting import CaseBuilder

Crossing: TypeAlias = frozenset[str]

FAMILY = "crossed"
HUNTS = "Things that are right alone, and wrong where they meet."

SMALL = (5, 7)  # a vector body of up to 32, and a tail
# Kernels turn to threads or chunks somewhere from 2¹² to 2¹⁶ elements. These are at the first of
# those thresholds, between them, and past the last. They are few, as each may cost a compilation.
SIZES = {str(math.prod(shape)): shape for shape in ((64, 64), (127, 131), (257, 257))}
LARGEST = max(SIZES, key=int)
# Whether x, and whether its gradient, is stored by columns.
STRIDES = {"transposed": (True, True), "x-transposed": (True, False), "g-transposed": (False, True)}
BESIDE = {
    "float64": ("float32",),
    "float32": ("float64", "bfloat16"),
    "float16": ("float32",),
    "bfloat16": ("float32",),
}

# η changes only in rounds that every tensor takes part in, so that they can be one group.
SCHEDULE = np.array([1, 1, 1, 0.5, 0.5, 1.25])
JOINS, MISSED = 2, frozenset({0, 4})
RESUMES = {"resume-first": 0, "resume": 4}
# The kinds of row that a sparse gradient has in each round. One that is listed twice is duplicated.
HITS = ([0, 2], [1, 3, 1], [3, 0], [2, 1, 2], [0, 3], [1, 2, 0, 3])

USUAL_TRIPLES = (  # each with any option; a leading - is a factor at its ordinary level
    ("groups", "late", LARGEST),
    ("groups", "-late", LARGEST),
    ("groups", "-late", "-size"),
    ("late", "groups"),
    ("late", "-groups"),
    ("late", "resume"),
    ("absent", "resume"),
    ("schedule", "resume"),
    ("schedule", "tensor-lr"),
    ("tensors", LARGEST),
)


def factors(rule: Rule, fmt: Format, offered: frozenset[str]) -> dict[str, tuple[str, ...]]:
    """The things that a target offers. Those of one factor exclude each other."""
    every = {
        "size": tuple(SIZES),
        "gradient": (*STRIDES, "sparse"),
        "saving": tuple(RESUMES),
        "formats": tuple(f"beside-{name}" for name in BESIDE[fmt.name]),
        **{name: (name,) for name in rule.options},
        **{n: (n,) for n in ("tensors", "groups", "late", "absent", "schedule", "tensor-lr")},
    }
    usable = {f: tuple(t for t in things if _needs(t) <= offered) for f, things in every.items()}
    return {factor: things for factor, things in usable.items() if things}


def _needs(thing: str) -> set[str]:
    if thing in SIZES:
        return {"layout"}
    if thing in STRIDES:
        return {"shapes"} if thing == "transposed" else {"shapes", "strides"}
    if thing in RESUMES:
        return {"resume"}
    return {"formats"} if thing.startswith("beside-") else {thing}


@cache
def design(rule: Rule, fmt: Format, offered: frozenset[str]) -> list[Crossing]:
    """Crossings in which every pair of the offered things occurs, and the usual triples."""
    choices = factors(rule, fmt, offered)
    levels: dict[str, Goal] = {t: {f: t} for f, things in choices.items() for t in things}
    levels |= {f"-{factor}": {factor: None} for factor in choices}
    options = [name for name in rule.options if name in choices]

    def goal(*things: str) -> Iterator[Goal]:
        if all(thing in levels for thing in things):
            yield {factor: level for t in things for factor, level in levels[t].items()}

    def goals() -> Iterator[Goal]:
        for option in options:  # anything else might send it down a slower path
            yield from (dict.fromkeys(choices) | dict(alone) for alone in goal(option, LARGEST))
        for first, second in combinations(choices.values(), 2):
            for pair in product(first, second):
                yield from goal(*pair)
        for pair in combinations(options, 2):
            yield from goal(*pair, LARGEST)
        for option, others in product(options, USUAL_TRIPLES):
            yield from goal(option, *others)
        yield from goal("late", "groups", "resume")

    return covering(goals())


def spelt(rule: Rule, fmt: Format, offered: frozenset[str], name: str) -> Crossing | None:
    """The crossing that has this name, if the target offers it."""
    things = frozenset(name.split("+"))
    shares = [len(things.intersection(own)) for own in factors(rule, fmt, offered).values()]
    return things if sum(shares) == len(things) and max(shares) == 1 else None


def crossed_id(rule: Rule, fmt: Format, things: Crossing) -> str:
    return f"{rule.name}/{fmt.name}/{FAMILY}/{'+'.join(sorted(things))}"


def crossed_trial(rule: Rule, fmt: Format, things: Crossing) -> Trial:
    """One tensor, the subject, bears these things. A small companion is there if they need one."""
    case_id = crossed_id(rule, fmt, things)
    b = CaseBuilder(rule, fmt, case_id)
    features = frozenset().union(*map(_needs, things))
    late, options = "late" in things, [name for name in rule.options if name in things]
    beside = next((FORMATS[name] for name in FORMATS if f"beside-{name}" in things), fmt)

    def part(own: Format, which: int, names: list[str], absent: frozenset[int]) -> Part:
        values = {name: rule.settings[name].values[which] for name in rule.core}
        values |= {name: rule.settings[name].values[0] for name in names}
        rates = values.pop("lr") * (SCHEDULE if "schedule" in things else np.ones(len(SCHEDULE)))
        rates = np.delete(rates, sorted(absent))
        x, grads = _numbers(b, len(rates))
        case = Case(
            id=case_id,
            hunts=HUNTS,
            rule=rule,
            dtype=own.name,
            settings=Settings(**values),
            lr=rates,
            x=own.nearest(x),
            grads=own.nearest(grads),
        )
        return Part(case, absent=absent)

    # A sparse gradient cannot be missing as well, and no round may lack every gradient.
    missed = frozenset(t for t in MISSED if "absent" in things and (t >= JOINS or not late))
    by_subject = frozenset() if "sparse" in things else missed
    before = frozenset(range(JOINS if late else 0))
    subject = part(beside if late else fmt, 0, options, by_subject | before)
    parts = [_laid_out(b, replace(subject, joins=len(before)), things)]
    if features & {"tensors", "groups", "late", "absent", "formats"}:
        which = 0
        if "groups" in things:  # a start value belongs to the optimizer, and not to a group
            starts = [slot.start for slot in rule.state.values()]
            which, options = -1, [name for name in options if name in starts]
        companion = part(fmt if late else beside, which, options, missed - by_subject)
        parts.insert(0 if late else 1, companion)

    section: Section = "behaviour"
    if features <= {"layout", "schedule", *rule.options}:
        section = "extension" if options else "core"
    resume_before = next((t for thing, t in RESUMES.items() if thing in things), None)
    return Trial(tuple(parts), section, features, resume_before)


def _numbers(b: CaseBuilder, rounds: int) -> tuple[Array, Array]:
    """x, from small to large enough for its decay to show; and gradients, with a few pauses."""
    d = math.prod(SMALL)
    grads = np.reshape(b.varied(rounds * d), (rounds, d))
    grads[1::2, 3::8] = 0
    return np.array([b.value((-3, -1, 0)[i % 3]) for i in range(d)]), grads


def _laid_out(b: CaseBuilder, part: Part, things: Crossing) -> Part:
    shape = next((SIZES[thing] for thing in things if thing in SIZES), SMALL)
    if "sparse" in things:
        return _sparse(b, part, shape)
    for thing in things.intersection(STRIDES):
        x, g = STRIDES[thing]
        return replace(part, shape=shape, transposed=x, crosswise=x != g)
    return replace(part, shape=(math.prod(shape),))


def _sparse(b: CaseBuilder, part: Part, shape: tuple[int, int]) -> Part:
    """Each row of the tensor repeats one of four kinds, and is hit whenever its kind is."""
    height, width = shape
    kinds, fmt = pattern(4, height), part.case.format
    dense, given = np.zeros((len(HITS), 4, width)), []
    for t, hits in enumerate(HITS):
        # In quarters and of one sign in each column, so that duplicates add up exactly, and not to 0.
        values = np.round(4 * np.abs(b.values(3 * len(hits), 1))).reshape(-1, 3) / [4, -4, 4]
        values = values[:, pattern(3, width)]
        np.add.at(dense[t], hits, values)
        which, rows = np.nonzero(np.equal.outer(hits, kinds))
        given.append(Sparse(rows.astype(np.int64), values[which].astype(fmt.dtype)))
    x = part.case.x[pattern(len(part.case.x), 4 * width)]
    case = replace(part.case, x=x, grads=dense.reshape(len(HITS), -1)[part.present])
    return replace(part, case=case, shape=shape, sparse=tuple(given))
