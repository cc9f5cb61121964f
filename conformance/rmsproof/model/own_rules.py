"""Declaring a rule of the user's own, trying it against itself, and loading it from a file."""

import os
import re
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from rmsproof_spec.arithmetic import Floating
from rmsproof_spec.band.bounds import Run, band, judge, rounds
from rmsproof_spec.band.intervals import ArrayEnds
from rmsproof_spec.band.rounding import Model, Rounding
from rmsproof_spec.formats import FLOAT64, FORMATS, Format
from rmsproof_spec.rules import RULES, SETTINGS, SLOTS, Domain, Rule, Setting, Slot
from rmsproof_spec.rules.own import OwnStep, StepFunction

from ..errors import UsageError

_ROUNDS, _COORDINATES = 6, 64  # of the trial


def _setting(domain: Domain, values: tuple[float, float]) -> Callable[..., Setting]:
    def declared(typical: float, names: str = "") -> Setting:
        """A setting with this typical value. `names` are those that implementations may give it."""
        if not domain.holds(typical):
            raise UsageError(f"a setting's typical value {domain.value}, got {typical}")
        return Setting("", domain, names, values, typical)

    return declared


positive = _setting(Domain.POSITIVE, (0.3, 0.05))
nonnegative = _setting(Domain.NONNEGATIVE, (0.3, 0.05))
fraction = _setting(Domain.FRACTION, (0.75, 0.5))


def declare(
    *, state: Mapping[str, float] = {}, **settings: Setting
) -> Callable[[StepFunction], Rule]:
    """Make a rule of `function(s, state, g, x, t)`, which updates `state` and returns x − x′.

    `state` gives each part's first value. Every rule has the setting `lr`.
    """

    def rule_of(function: StepFunction) -> Rule:
        name = function.__name__.lower().replace("_", "-")
        if name in RULES or not re.fullmatch(r"[a-z][a-z0-9-]*", name):
            raise UsageError(f"a rule of your own needs a plain name of its own, and not {name!r}")
        declared = {"lr": SETTINGS["lr"]}
        for key, setting in settings.items():
            if not isinstance(setting, Setting):
                raise UsageError(f"{key}: expected positive(…), nonnegative(…) or fraction(…)")
            declared[key] = _named(key, setting, declared)
        slots = {
            key: Slot(key, f"{key} {SLOTS[key].names if key in SLOTS else ''}", first=float(first))
            for key, first in state.items()
        }
        return _tried(Rule(name, name, declared, slots, OwnStep(function, tuple(slots))))

    return rule_of


def _named(key: str, setting: Setting, earlier: Mapping[str, Setting]) -> Setting:
    """With the usual names of a known setting, and other values than the last one of its domain."""
    known = SETTINGS.get(key)
    names = f"{key} {setting.names} {known.names if known else ''}"
    alike = sum(other.domain is setting.domain for name, other in earlier.items() if name != "lr")
    values = tuple(value * 0.875**alike for value in setting.values)
    return replace(setting, symbol=known.symbol if known else key, names=names, values=values)


def _tried(rule: Rule) -> Rule:
    """The rule, once its band is seen to hold its own evaluation in each format."""
    try:
        rule = _with_signs(rule)
        judged = {fmt: _judged(rule, fmt) for fmt in FORMATS.values()}
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"the rule {rule.name} raises {type(error).__name__}: {error}") from None
    if not judged[FLOAT64]:
        raise UsageError(
            f"the rule {rule.name} has no band to judge by: a divisor may not be positive, "
            "or what is under a root may be negative"
        )
    return rule


def _trial_run(rule: Rule, fmt: Format) -> Run:
    rng = np.random.default_rng(0)
    settings = {name: rule.settings[name].values[0] for name in rule.core}
    grads = fmt.nearest(rng.standard_normal((_ROUNDS, _COORDINATES)))
    x = np.tile(fmt.nearest(rng.standard_normal(_COORDINATES) / 8), (_ROUNDS + 1, 1))
    return Run(settings, np.full(_ROUNDS, settings.pop("lr")), x, grads)


def _with_signs(rule: Rule) -> Rule:
    """A slot is declared not to be negative if the band shows that of it, whatever the gradients."""
    a, slots = Rounding(Model.native(FLOAT64), ArrayEnds()), dict(rule.state)
    with np.errstate(all="ignore"):
        states = [state for _, state in rounds(rule, a, _trial_run(rule, FLOAT64))]
    for name, slot in slots.items():
        slots[name] = replace(slot, nonnegative=all(state[name].nonnegative for state in states))
    return replace(rule, state=slots)


def _judged(rule: Rule, fmt: Format) -> bool:
    run = _trial_run(rule, fmt)
    with np.errstate(all="ignore"):
        for t, (step, _) in enumerate(rounds(rule, Floating(fmt.dtype), run)):  # it reads x[t] now
            run.x[t + 1] = (run.x[t] - step.astype(float)).astype(fmt.dtype)
    verdict = judge(band(rule, Model.native(fmt), run), run.x, fmt)
    if verdict.wrong.any():
        raise UsageError(f"the rule {rule.name}, computed in {fmt.name}, leaves its own band")
    return bool(verdict.judged.any())


def load_rule(source: object) -> Rule:
    """A rule itself, FILE.py or FILE.py:NAME. From here on, this process knows it by its name."""
    if not isinstance(source, Rule):
        source = _from_file(os.fspath(source) if isinstance(source, os.PathLike) else str(source))
    return RULES.declare(source)


def _from_file(source: str) -> Rule:
    file, _, name = (source, "", "") if source.endswith(".py") else source.rpartition(":")
    if not file.endswith(".py") or not Path(file).is_file():
        raise UsageError(f"--rule {source}: expected a Python file that declares a rule")
    try:
        names = runpy.run_path(file)
    except UsageError as error:
        raise UsageError(f"{file}: {error}") from None
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot load {file}: {type(error).__name__}: {error}") from None
    rules = {key: v for key, v in names.items() if isinstance(v, Rule) and name in ("", key)}
    if len(rules) != 1:
        which = f"name one, as {file}:{min(rules)}" if rules else "see rmsproof.rules.declare"
        raise UsageError(f"{source} declares {len(rules)} rules; {which}")
    return rules.popitem()[1]
