"""`rmsproof vectors export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..model.options import Asked, Options
from . import shared
from .outputs import guard


@shared.taking("algorithm", "rule", "dtype", "dialect", "vectors")
def export(
    request: Asked,
    inputs_only: Annotated[
        bool, Option("--inputs-only", help="No answers: requests for check --results.")
    ] = False,
    out: Annotated[
        Path, Option("--out", "--json", metavar="FILE", help="Write there; - is standard output.")
    ] = Path("-"),
) -> None:
    """Write one JSON file that holds its own version, schema and licence."""
    from ..io.files import write_output
    from ..vectors.export import export

    guard({"out": out}, request)
    write_output(out, export(Options.of(request), inputs_only))
