"""From a TARGET string to the object that it names."""

import ast
import pkgutil
import sys
from collections.abc import Iterable
from functools import reduce
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import Any

from rmsproof_spec.rules import RULES, Algorithm

from ..errors import UsageError
from ..model.foreign import Implementation
from . import libraries
from .aliases import plain
from .calls import describe

BUILT_IN = tuple(module.name for module in pkgutil.iter_modules(libraries.__path__))


def load(target: str) -> Implementation:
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


def implementations(
    module: ModuleType, name: str, also: Iterable[Algorithm] = ()
) -> dict[Algorithm, Any]:
    """For each rule, its function such as `rmsprop`, or failing that its class such as `RMSprop`."""
    found = {}
    for algorithm in (*RULES, *also):
        spellings = [
            algorithm,
            *(n for n in dir(module) if n[0] != "_" and plain(n) == plain(algorithm)),
        ]
        if matches := [f for n in spellings if callable(f := getattr(module, n, None))]:
            found[algorithm] = matches[0]
    if not found:
        raise UsageError(
            f"{name} has nothing named {' or '.join(also or RULES)}: name one, as {name}:NAME"
        )
    return found


def _import(name: str) -> Any:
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
    source = path.read_bytes()
    module = ModuleType(f"rmsproof_target_{path.stem}")
    module.__file__ = str(path)
    if any(isinstance(n, ast.ImportFrom) and n.level for n in ast.walk(ast.parse(source, path))):
        module.__package__ = _package_of(path)
    else:
        _search_first(path.parent)
    sys.modules[module.__name__] = module  # dataclasses and JIT compilers look for it there
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def _package_of(path: Path) -> str:
    """Its folder, and those above it that are packages, made importable for relative imports."""
    above = takewhile(lambda folder: (folder / "__init__.py").is_file(), path.parents[1:])
    top = [path.parent, *above][-1]
    _search_first(top.parent)
    return ".".join(path.parent.relative_to(top.parent).parts)


def _search_first(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
