"""`rmsproof fuzz`: search beyond the vectors, and save a shrunk failing case."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from ..conform.opening import opened, requested
from ..io import terminal
from ..io.files import json_bytes
from ..model.options import target_flags
from ..model.report import Report
from . import shared
from .outputs import deliver, guard

app = typer.Typer()


@app.command("fuzz")
def fuzz(
    target: shared.Target = None,
    command: shared.Exec = None,
    algorithm: shared.Algorithms = None,
    dtype: shared.Dtypes = None,
    dialect: shared.DialectName = None,
    arguments: shared.Arguments = None,
    names: shared.Names = None,
    seed: Annotated[int, Option(help="The same seed tries the same examples.")] = 0,
    examples: Annotated[int, Option(min=1, help="Stop after this many.")] = 2000,
    seconds: Annotated[float, Option(min=0, help="Stop after this long.")] = 30,
    save: Annotated[
        Path | None,
        Option(metavar="FILE", help="Where a failing case goes; fuzz-ID.json if omitted."),
    ] = None,
    strict: shared.Strict = None,
    arrays: shared.Arrays = None,
    device: shared.Device = None,
    timeout: shared.Timeout = None,
    json: shared.Json = None,
) -> None:
    """Search beyond the vectors with Hypothesis, and shrink what fails."""
    running = {"arrays": arrays, "device": device, "timeout": timeout, "strict": strict}
    request = requested(
        algorithm, dtype, arguments, names, target=target, exec=command, dialect=dialect, **running
    )
    options = request.options()
    guard({"save": save, "json": json}, request)
    subject, words = opened(target, command, None, options)
    with subject, tempfile.TemporaryDirectory() as scratch:
        from hypothesis.configuration import set_hypothesis_home_dir

        set_hypothesis_home_dir(scratch)  # so that its caches stay out of the user's project
        from ..conform import fuzzing
        from ..model.stored import CaseFile
        from ..render import summary, text

        campaign = fuzzing.fuzz(subject, options, seed, examples, seconds)

    word = summary.WORDS[campaign.exit_status]
    lines = [
        f"{word}  {campaign.examples:,} examples and {campaign.judged:,} steps judged, seed {seed}"
    ]
    omitted = (*campaign.unchecked, *campaign.skipped)
    lines += (terminal.wrapped(why, terminal.columns(), "not checked: ") for why in omitted)
    files = {}
    if failure := campaign.failure:
        save = save or Path(f"fuzz-{failure.inputs.id.rpartition('/')[2]}.json")
        files[save] = json_bytes(CaseFile(1, [failure.inputs]))
        flags = target_flags(options, dialect or "reference")
        rerun = ("rmsproof", "check", *words, *flags, "--replay", str(save))
        report = Report(target="", dialect="", strict=False, results=(), command=rerun)
        lines += ("", *text.failure(report, failure.result, terminal.columns()))
    if json:
        passed = campaign.exit_status == 0
        files[json] = json_bytes(
            {"version": 1, "passed": passed, "saved": failure and str(save), "campaign": campaign}
        )
    deliver("\n".join(lines), files)
    raise typer.Exit(campaign.exit_status)
