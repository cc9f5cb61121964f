"""Targets that run in this process: built-in adapters, and users' functions and classes."""

import pkgutil
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

from rmsproof_spec.rules import ALGORITHMS, Algorithm

from ..errors import UsageError
from ..job import Target
from ..options import Options
from . import libraries
from .binding import algorithm_of, require_known_names
from .calls import name_of
from .driver import InProcess, Route
from .functions import function_route
from .loading import implementations, load

BUILT_IN = tuple(module.name for module in pkgutil.iter_modules(libraries.__path__))

_DISTRIBUTIONS = {"mlx": '"mlx[cpu]"', "paddle": "paddlepaddle", "keras": "keras jax"}


def open_target(target: str | Callable[..., Any] | type | ModuleType, options: Options) -> Target:
    """Bind a TARGET string, a module, a class or a function. Nothing of it is called yet."""
    name = target if isinstance(target, str) else name_of(target)
    wanted = options.algorithms or ALGORITHMS
    if isinstance(target, str) and target in BUILT_IN:
        adapter = _adapter(target)
        routes = {a: adapter.built_in(a, options) for a in wanted if a in adapter.OPTIMIZERS}
    else:
        found = load(target) if isinstance(target, str) else target
        if isinstance(found, ModuleType):
            chosen = {a: f for a, f in implementations(found, name).items() if a in wanted}
        elif callable(found):
            chosen = {algorithm_of(found, options): found}
        else:
            raise UsageError(f"{name} is not a function, a class or a module")
        routes = {a: _route(f, a, options) for a, f in chosen.items()}
    if not routes:
        raise UsageError(f"{name} has no {' or '.join(wanted)}")
    require_known_names(name, [b for route in routes.values() for b in route.bindings], options)
    return InProcess(name, routes)


def _route(implementation: Any, algorithm: Algorithm, options: Options) -> Route:
    return function_route(implementation, algorithm, options)


def _adapter(library: str) -> ModuleType:
    try:
        return import_module(f"{libraries.__name__}.{library}")
    except Exception as error:
        install = f"pip install {_DISTRIBUTIONS.get(library, library)}"
        raise UsageError(f"cannot import {library} ({error}); try: {install}") from None
