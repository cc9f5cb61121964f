"""Settings that go in a dictionary, such as `config["learning_rate"]`. A trial shows its keys."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from inspect import Parameter
from itertools import product
from typing import Any

import numpy as np

from ..model.foreign import Native
from ..model.job import TargetFailure
from ..model.options import Options
from .arrays import Arrays, declared_arrays, possible_arrays
from .binding import Binding, Config, placed
from .calls import contained


class _Watched(Config):
    """Notes each key that is asked for with its default, and makes up what has none."""

    def __init__(self, made_up: Callable[[str], object]) -> None:
        vars(self).update(asked={}, made_up=made_up)

    def __missing__(self, key: str) -> Any:
        self.asked.setdefault(key, Parameter.empty)
        return self.made_up(key)

    def __contains__(self, key: object) -> bool:
        self.asked.setdefault(key, None)
        return super().__contains__(key)

    def __bool__(self) -> bool:
        return True

    def get(self, key: str, default: Any = None) -> Any:
        self.asked.setdefault(key, default)
        return super().get(key, default)

    def setdefault(self, key: str, default: Any = None) -> Any:
        self.asked.setdefault(key, default)
        return super().setdefault(key, default)


def with_config(bind: Callable[..., Binding], options: Options) -> Binding:
    """`bind(keys=…)`, with the keys that its dictionary of settings has, if it takes one."""
    binding = bind()
    if "config" not in binding.names:
        return binding
    asked: dict[str, Any] = {}
    for arrays, listed in product(
        possible_arrays(declared_arrays(options, binding)), (False, True)
    ):
        asked = _keys_asked_for(binding, arrays, listed) | asked
    named = [*options.arguments, *(placed(text)[0] for text in options.names.values())]
    asked = dict.fromkeys(named) | asked
    # What has a default and is no setting is state that the function starts by itself.
    settings = {
        name for role, name in bind(keys=asked).names.items() if role in binding.rule.settings
    }
    wanted = {*settings, *named, *(key for key, v in asked.items() if v is Parameter.empty)}
    return bind(keys={key: default for key, default in asked.items() if key in wanted})


def _keys_asked_for(binding: Binding, arrays: Arrays, listed: bool) -> dict[str, Any]:
    def vector() -> Native:
        values = arrays.copy(np.ones(8, np.float32))
        if arrays.kind == "torch":
            values.grad = values.clone()
        return [values] if listed else values

    def made_up(key: str) -> Any:
        if any(key in binding.aliases[role] for role in binding.slots()):
            return vector()
        return (0.5, 0.5) if key == "betas" else 0.5

    config = _Watched(made_up)
    given = {role: vector() for role in ("x", "g", *binding.slots())} | {"config": config}
    keywords = {name: given.get(role, 1) for role, name in binding.names.items()}
    returned: Any = None
    with suppress(TargetFailure), contained():
        returned = binding.call(keywords | binding.pinned)
    # It may have merged the dictionary into its defaults, which it then returns.
    merged = [v for v in returned if isinstance(v, Mapping)] if isinstance(returned, tuple) else []
    asked = {key: value for other in merged for key, value in other.items()} | config.asked
    return {key: v for key, v in asked.items() if isinstance(key, str) and key.isidentifier()}
