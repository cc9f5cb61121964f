"""What kind of thing a user's implementation is, and so which route it takes."""

import inspect
import sys
import warnings
from importlib import import_module
from types import ModuleType
from typing import Any

from rmsproof_spec.rules import Algorithm

from ..errors import UsageError
from ..model.job import TargetFailure
from ..model.options import Options
from . import libraries
from .arrays import Arrays
from .binding import Binding
from .calls import contained
from .classes import METHODS, class_route
from .discovery import easy_job
from .driver import Route
from .functions import function_route

_DISTRIBUTIONS = {
    "mlx": '"mlx[cpu]"',
    "paddle": "paddlepaddle",
    "keras": "keras jax",
    "timm": "timm torch",
}
_BASE_CLASSES = ("torch", "keras", "mlx", "paddle", "tensorflow")  # each has one named Optimizer


def adapter(library: str) -> ModuleType:
    try:
        with warnings.catch_warnings(action="ignore"):
            return import_module(f"{libraries.__name__}.{library}")
    except Exception as error:
        install = f"pip install {_DISTRIBUTIONS.get(library, library)}"
        raise UsageError(f"cannot import {library} ({error}); try: {install}") from None


def route_of(implementation: Any, algorithm: Algorithm, options: Options) -> Route:
    cls = getattr(implementation, "func", implementation)  # through a partial
    if not inspect.isclass(cls):
        binding = Binding(implementation, algorithm, options, ("x", "g"), ("x", "g"))
        if "g" in binding.names:
            return function_route(implementation, algorithm, options)
        cls = _product(binding)
    route: Route
    if library := _library(cls):
        route = adapter(library).adopt(implementation, algorithm, options)
    else:
        route = class_route(implementation, cls, algorithm, options)
    return route


def _library(cls: type) -> str | None:
    for base in cls.__mro__:
        library = base.__module__.partition(".")[0]
        if base.__name__ == "Optimizer" and library in _BASE_CLASSES:
            return library
    if issubclass(cls, tuple):
        return "optax"
    update = getattr(cls, "update", None)
    if hasattr(cls, "init") and inspect.isfunction(update):
        # Optax's update(self, updates, state, params), as opposed to update(self, x, g, state)
        third = list(inspect.signature(update).parameters)[2:3]
        return "optax" if third in (["state"], ["opt_state"]) else None
    return None


def _product(factory: Binding) -> type:
    """A function that takes no gradient must be a factory: see what it makes."""
    job = easy_job(factory.complete().algorithm, "float32", 8)
    (tensor,) = job.tensors
    x = Arrays("torch" if "torch" in sys.modules else "numpy").copy(tensor.x)
    try:
        with contained():
            made = factory.call(factory.keywords(job, tensor.settings, tensor.lr[0], x=[x]))
    except TargetFailure as failure:
        raise factory.refusal(
            f"nothing takes g, and as a factory it raises {failure.message}"
        ) from None
    if isinstance(made, tuple) and len(made) == 2 and all(map(callable, made)):
        return tuple
    if "init" in getattr(made, "__dict__", ()):
        return tuple  # a namespace or a record of the same two functions
    if isinstance(made, tuple) or not any(hasattr(made, method) for method in METHODS):
        raise factory.refusal(f"nothing takes g, and it makes no optimizer but {made!r:.60}")
    return type(made)
