"""The command line, run in the test's own process."""

import contextlib
import io
from typing import NamedTuple
from unittest.mock import patch

from rmsproof.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def rmsproof(*words):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    argv = patch("sys.argv", ["rmsproof", *map(str, words)])
    status = 0
    with argv, contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            status = stop.code or 0
    return Outcome(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
