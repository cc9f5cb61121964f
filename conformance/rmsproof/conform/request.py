"""A request completed by `[tool.rmsproof]`, and spelt out again as a command."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from rmsproof_spec.dialects import DIALECTS, REFERENCE

from ..io.files import read_toml
from ..model.options import OPTIONS, Asked, Options, Trait, given, having

_FIELDS: list[Any] = [
    (option.key, option.kind | None, None)  # type: ignore[operator]
    for option in OPTIONS.values()
    if not option.traits & Trait.SELECTS
]
_Project = msgspec.defstruct("Project", [(k.replace("-", "_"), *rest) for k, *rest in _FIELDS])


def project_file() -> Path | None:
    """The nearest pyproject.toml."""
    files = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    return next(filter(Path.is_file, files), None)


def project_request() -> Asked:
    """Its `[tool.rmsproof]`, with the paths as seen from here."""
    if (file := project_file()) is None:
        return {}
    table = msgspec.structs.asdict(read_toml(file, _Project, "rmsproof"))
    request = given({name.replace("_", "-"): value for name, value in table.items()})
    folder, paths = Path(os.path.relpath(file.parent)), set(having(Trait.PATH))
    if request.get("target", "").partition(":")[0].endswith(".py"):
        paths.add("target")
    if request.get("dialect", "").lower() not in DIALECTS:
        paths.add("dialect")
    for key in paths & request.keys():
        if request[key] != "-":
            request[key] = str(folder / request[key])
    if "exec" in request and folder != Path():
        request["exec"] = f"cd {shlex.quote(str(folder))} && {request['exec']}"
    return request


def completed(request: Asked, project: Asked) -> Asked:
    """The project fills in what the request leaves out, less what it says of another target."""
    ours, theirs = (
        {key: os.path.normpath(said[key]) for key in having(Trait.SUBJECT) if key in said}
        for said in (request, project)
    )
    if ours and theirs and ours != theirs:
        project = {key: v for key, v in project.items() if key not in having(Trait.OF_TARGET)}
    tables = (key for key, v in project.items() if isinstance(v, dict))
    return project | request | {key: project[key] | dict(request.get(key, {})) for key in tables}


def rerun_command(request: Asked, options: Options) -> tuple[str, ...]:
    """What runs and judges the target again, in any format and on any case."""
    left_out = {"dtype", "case", "baseline", *having(Trait.REPORT)}
    if len(options.algorithms) > 1:
        left_out.add("algorithm")
    return ("rmsproof", "check", *_words(request, options, left_out))


def commands(request: Asked, options: Options, has_project: bool) -> dict[str, tuple[str, ...]]:
    """A report's `command` and `update`, spelt out in full."""
    alone = ("--no-project",) if has_project else ()
    whole = ("rmsproof", "check", *_words(request, options, set(having(Trait.REPORT))), *alone)
    return {
        "command": (*rerun_command(request, options), *alone),
        "update": (*whole, "--update-baseline") if options.baseline else (),
    }


def _words(request: Asked, options: Options, left_out: set[str]) -> Iterator[str]:
    for field, option in OPTIONS.items():
        value, flag = getattr(options, field), f"--{option.key}"
        if option.key in left_out or option.key not in request or value is False:
            continue
        if option.key == "dialect" and str(request["dialect"]).lower() == REFERENCE.name:
            continue
        if option.key == "target":
            yield value
        elif value is True:
            yield flag
        elif isinstance(value, dict):
            for name, v in value.items():
                yield from (flag, f"{name}={v if option.key == 'map' else repr(v)}")
        else:
            for item in value if isinstance(value, tuple) else [request[option.key]]:
                yield from (flag, str(item))
