"""From a TARGET string to the object that it names."""

import pkgutil
import sys
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from rmsproof_spec.rules import RULES, Algorithm

from ..errors import UsageError
from .calls import describe


def load(target: str) -> Any:
    """file.py or package.module, either with :NAME."""
    place, colon, name = target.rpartition(":")
    if not colon or target.endswith(".py"):
        place, name = target, ""
    if place.endswith(".py") and not Path(place).is_file():
        raise UsageError(f"{place}: no such file")
    try:
        found = _run_file(Path(place).resolve()) if place.endswith(".py") else _import(place)
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot load {place}: {describe(error)}") from None
    try:
        return reduce(getattr, name.split("."), found) if name else found
    except AttributeError:
        raise UsageError(f"{place} has no {name!r}") from None


def implementations(module: ModuleType, name: str) -> dict[Algorithm, Any]:
    """Its functions `rmsprop` and `adagrad`, or failing that its classes such as `RMSprop`."""
    found = {}
    for algorithm in RULES:
        spellings = [algorithm, *(n for n in dir(module) if n.lower() == algorithm)]
        if matches := [f for n in spellings if callable(f := getattr(module, n, None))]:
            found[algorithm] = matches[0]
    if not found:
        raise UsageError(f"{name} has nothing named {' or '.join(RULES)}: name one, as {name}:NAME")
    return found


def _import(name: str) -> Any:
    from . import BUILT_IN

    unknown = f"expected file.py, package.module or one of {', '.join(BUILT_IN)}"
    if not all(part.isidentifier() for part in name.split(".")):
        raise ImportError(unknown)
    _search_first(Path.cwd())
    try:
        return pkgutil.resolve_name(f"{name}:")
    except ModuleNotFoundError as error:
        if error.name == name and "." in name:  # package.module.Name, or a misspelt module
            return pkgutil.resolve_name(name)
        raise ImportError(f"no such module; {unknown}") if error.name == name else error from None


def _run_file(path: Path) -> ModuleType:
    """Afresh and from its source, since cached bytecode can miss an edit made within a second."""
    _search_first(path.parent)
    module = ModuleType(f"rmsproof_target_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses and JIT compilers look for it there
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _search_first(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
