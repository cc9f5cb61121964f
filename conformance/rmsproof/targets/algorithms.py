"""Which rule a lone function or class is meant to be."""

import inspect
import re
from collections.abc import Sequence

from rmsproof_spec.rules import RULES, Algorithm

from ..errors import UsageError
from ..model.options import Options
from .aliases import OTHER_ALGORITHMS, plain
from .binding import Binding
from .calls import name_of
from .signatures import undecorated

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_METHODS = ("build", "step", "update")


def algorithm_of(implementation: object, options: Options) -> tuple[Algorithm, bool]:
    """As asked, as it is named, or as its settings show; and whether it took that last guess."""
    choices = options.algorithms or tuple(RULES)
    if len(choices) == 1:
        return choices[0], False
    thing = undecorated(getattr(implementation, "func", implementation))
    unknown = UsageError(
        f"cannot tell which algorithm {name_of(thing)} is: "
        f"choose with --algorithm, from {', '.join(choices)}"
    )
    for named in getattr(thing, "__mro__", (thing,)):
        meant = _named_in(name_of(named))
        if len(meant) == 1 and meant[0] in choices:
            return meant[0], False
        if len(meant) == 1:
            raise unknown
    fitting = _with_most_settings(implementation, choices, options)
    if inspect.isclass(thing):  # η and ε alone, or two βs, are the settings of many an optimizer
        fitting = [a for a in fitting if set(RULES[a].core) - {"lr", "eps"} and len(fitting) == 1]
    if not fitting:
        raise unknown
    return fitting[0], True


def _named_in(name: str) -> list[str]:
    """The algorithms in a name, as whole words if any is. AdamW is not also Adam."""
    words = [word.lower() for word in _WORD.findall(name)]
    phrases = {"".join(words[i:j]) for j in range(len(words) + 1) for i in range(j)}
    ours = [a for a in RULES if plain(a) in phrases] or [
        a for a in RULES if plain(a) in plain(name)
    ]
    others = [a for a in OTHER_ALGORITHMS & phrases if not ours or any(o in a for o in ours)]
    found = list(dict.fromkeys(ours + others))
    return [a for a in found if not any(a != b and plain(a) in plain(b) for b in found)]


def _with_most_settings(thing: object, choices: Sequence[Algorithm], options: Options) -> list[str]:
    """Of the rules for which it has an argument for every setting, those with the most."""
    methods = [getattr(thing, name) for name in _METHODS if hasattr(thing, name)]
    sizes = {}
    for algorithm in (a for a in choices if not RULES[a].by_rows):  # no signature shows that
        bindings = [Binding(method, algorithm, options) for method in methods]
        taken = [role for binding in bindings for role in binding.names]
        bindings.append(Binding(thing, algorithm, options, elsewhere=taken))
        roles = {role for binding in bindings for role in binding.names}
        if any(len(binding.places) == 1 for binding in bindings):
            continue  # it would take just one of the βs
        if roles.issuperset(bindings[-1].core):
            sizes[algorithm] = len(RULES[algorithm].core)
    return [algorithm for algorithm, size in sizes.items() if size == max(sizes.values())]
