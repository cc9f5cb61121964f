"""What a command writes: guarded before its work starts, and delivered when that is done."""

# To os.path, unlike pathlib, a name that cannot be looked up is just no file.
# ruff: noqa: PTH111, PTH113, PTH118

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from ..conform.request import project_file
from ..io.files import STANDARD_OUTPUT, write_output
from ..io.guard import Roles, refuse_losses
from ..model.options import Asked


def guard(
    outputs: Mapping[str, Path | None], request: Asked | None = None, inputs: Roles = ()
) -> None:
    """Outputs are named by their options. They must spare `inputs`, and all that `request` names."""
    if given := [(f"--{option}", path) for option, path in outputs.items() if path]:
        from ..vectors.store import GOLDEN

        spared = [*inputs, *_named_by(request or {})]
        spared += (("the golden vectors", path) for path in GOLDEN.glob("*"))
        if project := project_file():
            spared.append(("pyproject.toml", project))
        refuse_losses(given, spared)


def deliver(text: str, files: Mapping[Path, bytes]) -> None:
    """Print the text, unless `-` takes its place, and write the files. One failure stops no other."""
    with ExitStack() as pending:
        for path, content in reversed(list(files.items())):
            pending.callback(write_output, path, content)
        if STANDARD_OUTPUT not in files:
            print(text, flush=True)


def _named_by(request: Asked) -> Iterator[tuple[str, Path]]:
    for role in ("results", "dialect", "baseline"):
        if name := request.get(role):
            yield role, Path(name)
    yield from (("--replay", Path(name)) for name in request.get("replay", ()))
    if "vectors" in request:
        from ..vectors.sets import members

        yield from (("the vectors", path) for path in members(Path(request["vectors"])))
    for role, names in (
        ("target", _sources(request.get("target", ""))),
        ("--rule", _sources(request.get("rule", ""))),
        ("--exec", _words(request.get("exec", ""))),
        ("--set", [value for value in request.get("set", {}).values() if isinstance(value, str)]),
    ):
        yield from ((role, Path(name)) for name in names if os.path.isfile(name))


def _sources(target: str) -> list[str]:
    """Where file.py or package.module may be, either with :NAME."""
    place = target.rpartition(":")[0] or target
    module = place.replace(".", "/")
    return [name for name in (target, place) if name.endswith(".py")] + [
        f"{module}.py",
        f"{module}/__init__.py",
    ]


def _words(command: str) -> list[str]:
    """All that may name a file in a shell command: here, after a `cd`, or on the PATH."""
    words = re.split(r"""[\s=;&|<>()'"]+""", command)
    quoted = shlex.shlex(command, posix=True, punctuation_chars=True)
    quoted.whitespace_split = True
    with suppress(ValueError):  # the shell will complain of the open quote
        words += quoted
    words = [os.path.expanduser(os.path.expandvars(word)) for word in words]
    folders = ["", *filter(os.path.isdir, words)]
    programs = filter(None, map(shutil.which, words))
    return [*programs, *(os.path.join(folder, word) for folder in folders for word in words)]
