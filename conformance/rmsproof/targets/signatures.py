"""The parameters that a callable really has, behind decorators and base classes."""

import inspect
from contextlib import suppress
from inspect import Parameter
from typing import Any

from ..model.foreign import Implementation

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def layers_of(function: object, skip: int) -> tuple[list[dict[str, Parameter]], bool]:
    """Its named parameters, then those that **kwargs passes to each base; and if any name goes."""
    if inspect.isclass(function) and undecorated(function.__init__) is not function.__init__:
        inner, skip = undecorated(function.__init__), 1
    else:
        inner = undecorated(function)
    try:
        current = _parameters(inner)
    except (TypeError, ValueError):  # compiled code
        return [{}], False
    if [p.kind for p in current] == [*_VARIADIC] and not inspect.isclass(function) and not skip:
        return [{n: Parameter(n, Parameter.POSITIONAL_ONLY) for n in ("x", "grads")}], True
    current = current[skip:]
    layers = [{p.name: p for p in current if p.kind not in _VARIADIC}]
    bases = [c for c in getattr(function, "__mro__", ())[:-1] if "__init__" in vars(c)][1:]
    for base in bases:
        kinds = {p.kind for p in current}
        if Parameter.VAR_KEYWORD not in kinds:
            break
        current = _parameters(base.__init__)[1:]
        # Without *args, the subclass itself supplies what its base requires.
        supplied = Parameter.VAR_POSITIONAL not in kinds
        layers.append(
            {
                p.name: p.replace(
                    kind=p.KEYWORD_ONLY,
                    default=None if supplied and p.default is p.empty else p.default,
                )
                for p in current
                if p.kind not in _VARIADIC and not any(p.name in layer for layer in layers)
            }
        )
    return layers, not bases and any(p.kind is Parameter.VAR_KEYWORD for p in current)


def undecorated(function: object) -> Implementation:
    """A decorator that forgoes `functools.wraps` still holds the function that it passes all to."""
    seen = [function]
    with suppress(TypeError, ValueError):  # compiled code, or a closure that is not yet complete
        while len(inner := [f for f in _held(seen[-1]) if f not in seen]) == 1:
            outer, theirs = _parameters(seen[-1]), _parameters(inner[0])
            named = [p.name for p in outer if p.kind not in _VARIADIC]
            if len(outer) - len(named) < 2 or named != [p.name for p in theirs[: len(named)]]:
                break
            seen.append(inner[0])
    return seen[-1]


def _held(function: Implementation) -> list[Any]:
    """The Python functions in its closure, or else in its attributes if it is a callable object."""
    if inspect.isfunction(function):
        held = inspect.getclosurevars(function).nonlocals
    elif not inspect.isclass(function) and inspect.isfunction(type(function).__call__):
        held = getattr(function, "__dict__", {})
    else:
        return []
    return [value for value in held.values() if inspect.isfunction(value)]


def _parameters(function: Implementation) -> list[Parameter]:
    return list(inspect.signature(function).parameters.values())
