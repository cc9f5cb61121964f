"""What a check is asked to do: by the caller first, and then by `[tool.rmsproof]`."""

import os
import shlex
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from rmsproof_spec.dialects import DIALECTS

from ..io.files import read_toml
from ..model.options import Options, algorithms_named, dtypes_named, load_dialect, target_flags

REPORTS = ("json", "junit", "markdown", "html")
_SUBJECTS = ("target", "exec", "results")
_OF_ONE_TARGET = (*_SUBJECTS, "set", "map", "arrays", "baseline")


class Request(Struct, frozen=True, kw_only=True):
    """Each field has the name of its command-line option. None: not said."""

    target: str | None = None
    exec: str | None = None
    results: str | None = None
    algorithm: tuple[str, ...] | None = None
    dtype: tuple[str, ...] | None = None
    dialect: str | None = None
    strict: bool | None = None
    set: dict[str, Any] | None = None
    map: dict[str, str] | None = None
    vectors: str | None = None
    arrays: str | None = None
    device: str | None = None
    timeout: float | None = None
    baseline: str | None = None
    json: str | None = None
    junit: str | None = None
    markdown: str | None = None
    html: str | None = None

    def said(self) -> dict[str, Any]:
        return {k: v for k, v in asdict(self).items() if v is not None and v not in ((), {})}

    def subject(self) -> dict[str, str]:
        said = self.said()
        return {name: os.path.normpath(said[name]) for name in _SUBJECTS if name in said}

    def over(self, project: "Request") -> "Request":
        """This request, completed by the project's, less what that says of another target."""
        if self.subject() and project.subject() and self.subject() != project.subject():
            project = replace(project, **dict.fromkeys(_OF_ONE_TARGET))
        tables: dict[str, Any] = {
            name: (getattr(project, name) or {}) | (getattr(self, name) or {})
            for name in ("set", "map")
        }
        return replace(project, **self.said() | tables)

    def options(self, **more: Any) -> Options:
        if self.timeout is not None:
            more["timeout"] = self.timeout
        return Options(
            algorithms=algorithms_named(self.algorithm),
            dtypes=dtypes_named(self.dtype),
            dialect=load_dialect(self.dialect or "reference"),
            strict=bool(self.strict),
            vectors=Path(self.vectors) if self.vectors else None,
            arguments=self.set or {},
            names=self.map or {},
            arrays=self.arrays,
            device=self.device,
            **more,
        )

    def outputs(self) -> dict[str, Path]:
        """Where each report goes."""
        return {name: Path(path) for name, path in self.said().items() if name in REPORTS}

    def commands(
        self, words: tuple[str, ...], options: Options, has_project: bool
    ) -> dict[str, Any]:
        """A report's `command` and `update`, spelt out in full, for the target that `words` name."""
        command = ["rmsproof", "check", *words, *target_flags(options, self.dialect or "reference")]
        command += ["--timeout", str(self.timeout)] if self.timeout else []
        command += ["--no-project"] if has_project else []
        update = list(command)
        for flag, values in (("--dtype", options.dtypes), ("--case", options.cases)):
            update += (word for value in values for word in (flag, value))
        update += ["--baseline", str(self.baseline), "--update-baseline"]
        return {"command": tuple(command), "update": tuple(update) if self.baseline else ()}


def project_file() -> Path | None:
    """The nearest pyproject.toml."""
    files = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    return next(filter(Path.is_file, files), None)


def project_request() -> Request:
    """Its `[tool.rmsproof]`, with the paths as seen from here."""
    if file := project_file():
        return _rebased(read_toml(file, Request, "rmsproof"), Path(os.path.relpath(file.parent)))
    return Request()


def _rebased(request: Request, folder: Path) -> Request:
    said, paths = request.said(), {"results", "vectors", "baseline", *REPORTS}
    if (request.target or "").partition(":")[0].endswith(".py"):
        paths.add("target")
    if (request.dialect or "").lower() not in DIALECTS:
        paths.add("dialect")
    said |= {name: str(folder / said[name]) for name in paths & said.keys() if said[name] != "-"}
    if request.exec and folder != Path():
        said["exec"] = f"cd {shlex.quote(str(folder))} && {request.exec}"
    return Request(**said)
