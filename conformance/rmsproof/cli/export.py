"""`rmsproof vectors export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..conform.request import Request
from ..model.options import Options, algorithms_named, dtypes_named, load_dialect
from . import shared
from .outputs import guard


def export(
    algorithm: shared.Algorithms = None,
    dtype: shared.Dtypes = None,
    dialect: shared.DialectName = None,
    inputs_only: Annotated[
        bool, Option("--inputs-only", help="No answers: requests for check --results.")
    ] = False,
    vectors: Annotated[
        Path | None, Option(metavar="FOLDER", help="Your own set, in place of the golden vectors.")
    ] = None,
    out: Annotated[
        Path, Option("--out", "--json", metavar="FILE", help="Write there; - is standard output.")
    ] = Path("-"),
) -> None:
    """Write one JSON file that holds its own version, schema and licence."""
    from ..io.files import write_output
    from ..vectors.export import export

    guard({"out": out}, Request(dialect=dialect, vectors=str(vectors) if vectors else None))
    options = Options(
        algorithms=algorithms_named(algorithm),
        dtypes=dtypes_named(dtype),
        dialect=load_dialect(dialect or "reference"),
        vectors=vectors,
    )
    write_output(out, export(options, inputs_only))
