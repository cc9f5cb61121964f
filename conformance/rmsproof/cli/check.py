"""`rmsproof check`: run an implementation against the vectors."""

from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace
from typer import Option

from ..conform.opening import opened, requested
from ..conform.request import Request, project_request
from ..errors import UsageError
from ..io import terminal
from . import shared
from .outputs import deliver, guard

app = typer.Typer()

RENDERERS = {"json": "document", "junit": "junit", "markdown": "markdown", "html": "html"}


@app.command("check")
def check(
    target: shared.Target = None,
    command: shared.Exec = None,
    results: Annotated[
        str | None, Option(metavar="FILE", help="Answers computed elsewhere.")
    ] = None,
    algorithm: shared.Algorithms = None,
    dtype: shared.Dtypes = None,
    dialect: shared.DialectName = None,
    arguments: shared.Arguments = None,
    names: shared.Names = None,
    strict: shared.Strict = None,
    cases: Annotated[
        list[str] | None,
        Option("--case", metavar="ID", help="Only this case, family or pattern; repeatable."),
    ] = None,
    vectors: Annotated[
        str | None, Option(metavar="FOLDER", help="Your own set of vectors.")
    ] = None,
    replay: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Run saved cases, and no others.")
    ] = None,
    arrays: shared.Arrays = None,
    device: shared.Device = None,
    timeout: shared.Timeout = None,
    json: shared.Json = None,
    junit: Annotated[str | None, Option(metavar="FILE", help="Write JUnit XML there.")] = None,
    markdown: Annotated[str | None, Option(metavar="FILE", help="Write Markdown there.")] = None,
    html: Annotated[str | None, Option(metavar="FILE", help="Write one HTML page there.")] = None,
    baseline: Annotated[
        str | None, Option(metavar="FILE", help="Accept its known failures, and no change.")
    ] = None,
    update: Annotated[
        bool, Option("--update-baseline", help="Make the baseline match this run.")
    ] = False,
    no_project: Annotated[
        bool, Option("--no-project", help="Ignore [tool.rmsproof] in pyproject.toml.")
    ] = False,
) -> None:
    """Run an implementation against the vectors, and say what differs."""
    project = Request() if no_project else project_request()
    inputs = [("--replay", path) for path in replay or ()]
    if project.baseline and not update:
        inputs.append(("baseline", Path(project.baseline)))
    if cases or replay:  # the project's baseline is of the whole suite
        project = replace(project, baseline=None)
    request = requested(
        algorithm,
        dtype,
        arguments,
        names,
        target=target,
        exec=command,
        results=results,
        dialect=dialect,
        strict=strict,
        vectors=vectors,
        arrays=arrays,
        device=device,
        timeout=timeout,
        baseline=baseline,
        json=str(json) if json else None,
        junit=junit,
        markdown=markdown,
        html=html,
    ).over(project)
    if update and not request.baseline:
        raise UsageError("--update-baseline needs --baseline FILE, or baseline in [tool.rmsproof]")
    options = request.options(cases=tuple(cases or ()), replay=tuple(replay or ()))
    outputs, answers = request.outputs(), Path(request.results) if request.results else None
    path = Path(request.baseline or "")
    if update:
        guard({"baseline": path, **outputs}, replace(request, baseline=None), inputs)
    else:
        guard(outputs, request, inputs)
    subject, words = opened(request.target, request.exec, answers, options)
    with subject:  # its process starts while the suite is imported
        from ..conform.baseline import compared, read_baseline, update_baseline
        from ..conform.checking import check_target
        from ..render.text import verdict

        known = read_baseline(path) if request.baseline and (path.exists() or not update) else None
        report = check_target(subject, options)

    if update:
        known = update_baseline(path, report, known)
        report = replace(report, notes=(*report.notes, f"wrote the baseline {path}"))
    if project.said():
        report = replace(report, notes=(*report.notes, "[tool.rmsproof] supplied settings"))
    report = replace(report, **request.commands(words, options, no_project or bool(project.said())))
    report = compared(report, known) if known else report
    files = {
        file: import_module(f"rmsproof.render.{RENDERERS[kind]}").render(report)
        for kind, file in outputs.items()
    }
    deliver(verdict(report, terminal.columns(), terminal.coloured()), files)
    raise typer.Exit(report.exit_status)
