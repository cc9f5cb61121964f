"""`rmsproof check`: run an implementation against the vectors."""

from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from ..options import (
    Options,
    algorithms_named,
    assignments,
    dtypes_named,
    load_dialect,
    target_flags,
)
from . import shared
from .opening import opened

app = typer.Typer()


@app.command("check")
def check(
    target: shared.Target = None,
    command: shared.Exec = None,
    results: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Answers computed elsewhere.")
    ] = None,
    algorithm: shared.Algorithms = None,
    dtype: shared.Dtypes = None,
    dialect: shared.DialectName = None,
    arguments: shared.Arguments = None,
    names: shared.Names = None,
    strict: shared.Strict = None,
    cases: Annotated[
        list[str] | None,
        typer.Option("--case", metavar="ID", help="Only this case, family or pattern; repeatable."),
    ] = None,
    vectors: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Your own set of vectors.")
    ] = None,
    replay: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Run saved cases, and no others.")
    ] = None,
    arrays: shared.Arrays = None,
    device: shared.Device = None,
    timeout: shared.Timeout = None,
) -> None:
    """Run an implementation against the vectors, and say what differs."""
    options = Options(
        algorithms=algorithms_named(algorithm),
        dtypes=dtypes_named(dtype),
        dialect=load_dialect(dialect or "reference"),
        strict=bool(strict),
        cases=tuple(cases or ()),
        vectors=vectors,
        replay=tuple(replay or ()),
        arguments=assignments(arguments),
        names=assignments(names),
        arrays=arrays,
        device=device,
        timeout=30.0 if timeout is None else timeout,
    )
    subject, words = opened(target, command, results, options)
    with subject:
        from ..checking import check_target

        report = check_target(subject, options)
    flags = target_flags(options, dialect or "reference")
    report = replace(report, command=("rmsproof", "check", *words, *flags))
    typer.echo(str(report))
    raise typer.Exit(report.exit_status)
