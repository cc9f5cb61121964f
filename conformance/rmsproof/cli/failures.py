"""How a command ends when it cannot do its work: a short message, and never exit status 1."""

import io
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from ..errors import UsageError
from ..io.terminal import printable


def fail(error: BaseException) -> NoReturn:
    lines = "".join(f"{printable(line)}\n" for line in _message(error).split("\n"))
    for stream, text in ((sys.stdout, ""), (sys.stderr, lines)):
        try:
            print(text, end="", file=stream, flush=True)
        except (OSError, ValueError):  # closed, it is not tried again as Python exits
            with suppress(OSError):
                stream.close()
    sys.exit(2)


def _message(error: BaseException) -> str:
    if show := getattr(error, "show", None):  # the parser's own complaint, with the usage
        show(usage := io.StringIO())
        return usage.getvalue().rstrip()
    # Further lines hang from the first, so that a file's name cannot pass for a verdict.
    return f"error: {_cause(error)}".replace("\n", "\n  ")


def _cause(error: BaseException) -> str:
    if isinstance(error, ImportError):
        return f"rmsproof's installation is broken, so install it again: {error!s:.200}"
    from rmsproof_spec import DomainError  # not before: it needs NumPy

    if isinstance(error, UsageError | DomainError):
        return str(error)
    if isinstance(error, BrokenPipeError):
        return "the pipe was closed before all the output was written"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    if sys.flags.dev_mode:
        return "".join(traceback.format_exception(error)).rstrip()
    place = traceback.extract_tb(error.__traceback__)[-1]
    return (
        "a fault in rmsproof itself, which says nothing about your implementation:\n"
        f"{type(error).__name__}: {error!s:.200} ({Path(place.filename).name}:{place.lineno})\n"
        "Set PYTHONDEVMODE=1 for more."
    )
