"""Opening the target that a command line names, always in a process of its own."""

import sys
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..model.job import Target
from ..model.options import Options, assignments
from .request import Request


def requested(
    algorithm: list[str] | None,
    dtype: list[str] | None,
    arguments: list[str] | None,
    names: list[str] | None,
    **single: Any,
) -> Request:
    """From the repeatable options, and the others by name."""
    return Request(
        algorithm=tuple(algorithm or ()),
        dtype=tuple(dtype or ()),
        set=assignments(arguments),
        map=assignments(names),
        **single,
    )


def opened(
    target: str | None, command: str | None, results: Path | None, options: Options
) -> tuple[Target, tuple[str, ...]]:
    """The target, and the words that name it on a command line."""
    if [target, command, results].count(None) != 2:
        raise UsageError("name one target: TARGET, --exec COMMAND or, for check, --results FILE")
    if not options.timeout > 0:
        raise UsageError(f"--timeout: must be positive, got {options.timeout}")
    if sys.platform == "win32" and results is None:
        raise UsageError(
            "a target's process needs Linux, macOS or WSL. On Windows, call rmsproof.check from"
            " Python, or use check --results"
        )
    if command is not None:
        from ..targets.process import Executable

        return Executable(command, options), ("--exec", command)
    if results is not None:
        from ..targets.results import Results

        return Results(results, options), ("--results", str(results))
    from ..targets.isolated import Isolated

    return Isolated(str(target), options), (str(target),)
