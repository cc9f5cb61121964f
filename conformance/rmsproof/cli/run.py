"""`rmsproof run`: the reference trajectory of one problem."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from ..model.options import Asked, Options
from . import shared
from .outputs import deliver, guard

app = typer.Typer()


@app.command("run")
@shared.taking("dialect")
def run(
    request: Asked,
    file: Annotated[Path, typer.Argument(metavar="PROBLEM.json", show_default=False)],
    digits: Annotated[
        int | None,
        typer.Option(metavar="N", help="Correctly rounded significant digits; exact if omitted."),
    ] = None,
    analytic: Annotated[bool, typer.Option("--analytic", help="Allow eps = 0.")] = False,
    json: shared.Json = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw both rules' steps over t, as .svg, .png or .pdf."),
    ] = None,
) -> None:
    """Compute the reference trajectory of a problem."""
    from ..io.files import json_bytes
    from ..run.plot import figure, steps
    from ..run.problem import QUANTITIES, read_problem, solve

    guard({"plot": plot, "json": json}, request, [("the problem", file)])
    problem, convention = read_problem(file), Options.of(request).dialect
    sys.set_int_max_str_digits(0)  # the input's numbers are bounded, but an exact result's are not
    rows = solve(problem, convention, digits, analytic)
    texts = {str(name): [list(map(str, row[name])) for row in rows] for name in QUANTITIES}
    files = {}
    if plot:
        files[plot] = figure(plot, steps(problem, convention, analytic))
    if json:
        about = {"algorithm": problem["algorithm"], "dialect": convention.name, "digits": digits}
        files[json] = json_bytes({"version": 1, **about, **texts, "step": texts["step"][1:]})
    deliver("\n".join(_table(texts)), files)


def _table(texts: dict[str, list[list[str]]]) -> Iterator[str]:
    """A line for each round and coordinate. Round 0 is the start."""
    lines = [("round", "coordinate", *texts)]
    for t, rows in enumerate(zip(*texts.values(), strict=True)):
        for i, (accumulator, step, x) in enumerate(zip(*rows, strict=True), 1):
            lines.append((str(t), str(i), accumulator, step if t else "-", x))
    widths = [min(max(map(len, column)), 40) for column in zip(*lines, strict=True)]
    return ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
