"""What kind of thing a user's implementation is, and so which route it takes."""

import inspect
import sys
import warnings
from importlib import import_module
from types import ModuleType

import numpy as np

from rmsproof_spec.rules import Algorithm

from ..errors import UsageError
from ..model.foreign import Implementation
from ..model.job import TargetFailure
from ..model.options import Options
from . import libraries
from .arrays import Arrays
from .binding import Binding
from .calls import contained
from .classes import METHODS, class_route
from .discovery import easy_job
from .driver import Route
from .functions import function_binding, function_route
from .transformations import functions_of, is_transformation, transformation_route
from .wrappers import Wrapper, wrapper_route

_DISTRIBUTIONS = {
    "mlx": '"mlx[cpu]"',
    "paddle": "paddlepaddle",
    "keras": "keras jax",
    "timm": "timm torch",
    "fbgemm": "fbgemm-gpu-cpu torch",
}
_BASE_CLASSES = ("torch", "keras", "mlx", "paddle", "tensorflow")  # each has one named Optimizer


def adapter(library: str) -> ModuleType:
    try:
        with warnings.catch_warnings(action="ignore"):
            return import_module(f"{libraries.__name__}.{library}")
    except Exception as error:
        install = f"pip install {_DISTRIBUTIONS.get(library, library)}"
        raise UsageError(f"cannot import {library} ({error}); try: {install}") from None


def route_of(implementation: object, algorithm: Algorithm, options: Options) -> Route:
    cls = getattr(implementation, "func", implementation)  # through a partial
    if not inspect.isclass(cls):
        binding = function_binding(implementation, algorithm, options)
        if "g" in binding.names or binding.names.keys() >= {"x", "state"}:
            return function_route(binding, options)
        cls = _product(Binding(implementation, algorithm, options, ["x"], ["x"]))
    route: Route
    if issubclass(cls, Wrapper):
        route = wrapper_route(cls, algorithm, options)
    elif library := _library(cls):
        route = adapter(library).adopt(implementation, algorithm, options)
    elif not is_transformation(cls):
        route = class_route(implementation, cls, algorithm, options)
    elif _is_optax(factory := Binding(implementation, algorithm, options).complete(), options):
        route = adapter("optax").adopt(implementation, algorithm, options)
    else:
        route = transformation_route(factory, options)
    return route


def _library(cls: type) -> str | None:
    for base in cls.__mro__:
        library = base.__module__.partition(".")[0]
        if base.__name__ == "Optimizer" and library in _BASE_CLASSES:
            return library
    return None


def _is_optax(factory: Binding, options: Options) -> bool:
    """Whether Optax is in use, and this makes an (init, update) pair that takes JAX's arrays."""
    if "optax" not in sys.modules or options.arrays not in (None, "jax"):
        return False
    try:
        with contained():
            init, update = functions_of(_made(factory))
            x = Arrays("jax").copy(np.ones(8, np.float32))
            update(x, init(x), x)
    except TargetFailure:
        return False
    return True


def _made(factory: Binding) -> Implementation:
    job = easy_job(factory.algorithm, "float32", 8)
    (tensor,) = job.tensors
    x = Arrays("torch" if "torch" in sys.modules else "numpy").copy(tensor.x)
    return factory.call(factory.keywords(job, tensor.settings, tensor.lr[0], x=[x]))


def _product(factory: Binding) -> type:
    """A function that takes no gradient must be a factory: see what it makes."""
    factory.complete()
    try:
        with contained():
            made = _made(factory)
    except TargetFailure as failure:
        raise factory.refusal(
            f"nothing takes g, and as a factory it raises {failure.message}"
        ) from None
    if functions_of(made):
        return tuple
    if isinstance(made, tuple) or not any(hasattr(made, method) for method in METHODS):
        raise factory.refusal(f"nothing takes g, and it makes no optimizer but {made!r:.60}")
    return type(made)
