"""Opening the target that a command line names, always in a process of its own."""

import sys

from ..errors import UsageError
from ..model.job import Target
from ..model.options import Options


def opened(options: Options) -> Target:
    target, command, results = options.target, options.command, options.results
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

        return Executable(command, options)
    if results is not None:
        from ..targets.results import Results

        return Results(results, options)
    from ..targets.isolated import Isolated

    return Isolated(str(target), options)
