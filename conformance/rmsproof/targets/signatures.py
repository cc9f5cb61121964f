"""The parameters that a callable really has, behind decorators and base classes."""

import inspect
from inspect import Parameter
from typing import Any

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def layers_of(function: Any, skip: int) -> tuple[list[dict[str, Parameter]], bool]:
    """Its named parameters, then those that **kwargs passes to each base; and if any name goes."""
    try:
        current = list(inspect.signature(undecorated(function)).parameters.values())
    except (TypeError, ValueError):  # compiled code
        return [{}], False
    if _is_opaque(current) and not inspect.isclass(function) and not skip:
        return [{n: Parameter(n, Parameter.POSITIONAL_ONLY) for n in ("x", "grads")}], True
    current = current[skip:]
    layers = [{p.name: p for p in current if p.kind not in _VARIADIC}]
    bases = [c for c in getattr(function, "__mro__", ())[:-1] if "__init__" in vars(c)][1:]
    for base in bases:
        kinds = {p.kind for p in current}
        if Parameter.VAR_KEYWORD not in kinds:
            break
        current = list(inspect.signature(base.__init__).parameters.values())[1:]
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


def undecorated(function: Any) -> Any:
    """A decorator that forgoes `functools.wraps` still has the function in its closure."""
    seen = [function]
    while inspect.isfunction(function):
        if not _is_opaque(list(inspect.signature(function).parameters.values())):
            break
        held = inspect.getclosurevars(inspect.unwrap(function)).nonlocals.values()
        inner = [value for value in held if callable(value) and value not in seen]
        if len(inner) != 1:
            break
        function = inner[0]
        seen.append(function)
    return function


def _is_opaque(parameters: list[Parameter]) -> bool:
    return [p.kind for p in parameters] == [*_VARIADIC]
