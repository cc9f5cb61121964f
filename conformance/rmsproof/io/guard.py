"""The one rule for what a command may write: not its inputs, not code, not pyproject.toml."""

# To os.path, unlike pathlib, a name that cannot be looked up is just no file.
# ruff: noqa: PTH110, PTH112, PTH113, PTH116

import os
from collections.abc import Hashable, Iterable
from pathlib import Path

from ..errors import UsageError
from .files import STANDARD_OUTPUT, descriptor_named

# What a target imports, compiles or loads is known only once it has run, so all code is spared.
CODE = (
    *(".py", ".pyc", ".pyi", ".pyx", ".pyd", ".so", ".dylib", ".ipynb", ".sh"),
    *(".c", ".h", ".cc", ".cpp", ".hpp", ".cu", ".cuh", ".f90", ".rs", ".go", ".swift"),
    *(".js", ".mjs", ".cjs", ".ts", ".java", ".jl"),
)

Roles = Iterable[tuple[str, Path]]  # files, each with what a message calls it


def refuse_losses(outputs: Roles, inputs: Roles) -> None:
    """Raise `UsageError` unless every output has a file to itself, and may replace it."""
    taken = {_identity(path): role for role, path in inputs if not _is_stream(path)}
    for role, path in outputs:
        if (other := taken.setdefault(_identity(path), role)) != role:
            raise UsageError(f"{role} and {other} both name {path}; nothing was written")
        if os.path.isdir(path) and path != STANDARD_OUTPUT:
            raise UsageError(f"{role} needs the name of a file, and {path} is a folder")
        for name in (path.name.lower(), Path(os.path.realpath(path)).name.lower()):
            if name == "pyproject.toml":
                raise UsageError(f"{role} {path} would replace a project's pyproject.toml")
            if name.endswith(CODE) and os.path.isfile(path):
                raise UsageError(f"{role} {path} would replace code; nothing was written")


def _is_stream(path: Path) -> bool:
    """A terminal may be read and then written."""
    return path == STANDARD_OUTPUT or (os.path.exists(path) and not os.path.isfile(path))


def _identity(path: Path) -> Hashable:
    """The same for every spelling of a file, and for every link to it."""
    if path == STANDARD_OUTPUT or descriptor_named(path) == 1:
        return STANDARD_OUTPUT
    real = os.path.realpath(path)
    try:
        found = os.stat(real)
    except OSError:
        return real
    return found.st_dev, found.st_ino
