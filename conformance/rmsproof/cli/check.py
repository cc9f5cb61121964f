"""`rmsproof check`: run an implementation against the vectors."""

from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace
from typer import Option

from ..conform.opening import opened
from ..conform.request import commands, completed, project_request
from ..errors import UsageError
from ..io import terminal
from ..model.options import Asked, Options, Trait, having
from . import shared
from .outputs import deliver, guard

app = typer.Typer()

RENDERERS = {"json": "document", "junit": "junit", "markdown": "markdown", "html": "html"}


@app.command("check")
@shared.taking(*shared.lacking(Trait.NONE))
def check(
    request: Asked,
    update: Annotated[
        bool, Option("--update-baseline", help="Make the baseline match this run.")
    ] = False,
    no_project: Annotated[
        bool, Option("--no-project", help="Ignore [tool.rmsproof] in pyproject.toml.")
    ] = False,
) -> None:
    """Run an implementation against the vectors, and say what differs."""
    project = {} if no_project else project_request()
    spared = (
        [("baseline", Path(project["baseline"]))] if "baseline" in project and not update else []
    )
    if request.keys() & having(Trait.SELECTS):  # the project's baseline is of the whole suite
        project.pop("baseline", None)
    request = completed(request, project)
    options = Options.of(request)
    path = options.baseline
    if update and not path:
        raise UsageError("--update-baseline needs --baseline FILE, or baseline in [tool.rmsproof]")
    outputs = {key: Path(request[key]) for key in RENDERERS if key in request}
    if update:
        guard({"baseline": path, **outputs}, request | {"baseline": None}, spared)
    else:
        guard(outputs, request, spared)
    with opened(options) as subject:  # its process starts while the suite is imported
        from ..conform.baseline import compared, read_baseline, update_baseline
        from ..conform.checking import check_target
        from ..render.text import verdict

        known = read_baseline(path) if path and (path.exists() or not update) else None
        report = check_target(subject, options)

    if update and path:
        known = update_baseline(path, report, known)
        report = replace(report, notes=(*report.notes, f"wrote the baseline {path}"))
    if project:
        report = replace(report, notes=(*report.notes, "[tool.rmsproof] supplied settings"))
    report = replace(report, **commands(request, options, no_project or bool(project)))
    report = compared(report, known) if known else report
    files = {
        file: import_module(f"rmsproof.render.{RENDERERS[kind]}").render(report)
        for kind, file in outputs.items()
    }
    deliver(verdict(report, terminal.columns(), terminal.coloured()), files)
    raise typer.Exit(report.exit_status)
