"""`rmsproof fuzz`: search beyond the vectors, and save a shrunk failing case."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from ..conform.opening import opened
from ..conform.request import rerun_command
from ..io import terminal
from ..io.files import json_bytes
from ..model.options import Asked, Options, Trait
from ..model.report import Report
from . import shared
from .outputs import deliver, guard

app = typer.Typer()


@app.command("fuzz")
@shared.taking(*shared.lacking(Trait.SUITE))
def fuzz(
    request: Asked,
    seed: Annotated[int, Option(help="The same seed tries the same examples.")] = 0,
    examples: Annotated[int, Option(min=1, help="Stop after this many.")] = 2000,
    seconds: Annotated[float, Option(min=0, help="Stop after this long.")] = 30,
    save: Annotated[
        Path | None,
        Option(metavar="FILE", help="Where a failing case goes; fuzz-ID.json if omitted."),
    ] = None,
    json: shared.Json = None,
) -> None:
    """Search beyond the vectors with Hypothesis, and shrink what fails."""
    options = Options.of(request)
    guard({"save": save, "json": json}, request)
    subject = opened(options)
    with subject, tempfile.TemporaryDirectory() as scratch:
        from hypothesis.configuration import set_hypothesis_home_dir

        set_hypothesis_home_dir(scratch)  # so that its caches stay out of the user's project
        from ..conform import fuzzing
        from ..model.stored import CaseFile, version_for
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
        files[save] = json_bytes(
            CaseFile(version_for([failure.result.algorithm]), [failure.inputs])
        )
        rerun = (*rerun_command(request, options), "--replay", str(save))
        report = Report(target="", dialect="", strict=False, results=(), command=rerun)
        lines += ("", *text.failure(report, failure.result, terminal.columns()))
    if json:
        passed = campaign.exit_status == 0
        files[json] = json_bytes(
            {"version": 1, "passed": passed, "saved": failure and str(save), "campaign": campaign}
        )
    deliver("\n".join(lines), files)
    raise typer.Exit(campaign.exit_status)
