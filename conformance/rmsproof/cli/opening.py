"""Opening the target that a command line names, always in a process of its own."""

from pathlib import Path

from ..errors import UsageError
from ..job import Target
from ..options import Options


def opened(
    target: str | None, command: str | None, results: Path | None, options: Options
) -> tuple[Target, tuple[str, ...]]:
    """The target, and the words that name it on a command line."""
    if [target, command, results].count(None) != 2:
        raise UsageError("name one target: TARGET, --exec COMMAND or, for check, --results FILE")
    if not options.timeout > 0:
        raise UsageError(f"--timeout: must be positive, got {options.timeout}")
    if command is not None:
        from ..targets.process import Executable

        return Executable(command, options), ("--exec", command)
    if results is not None:
        from ..targets.results import Results

        return Results(results, options), ("--results", str(results))
    from ..targets.isolated import Isolated

    return Isolated(str(target), options), (str(target),)
