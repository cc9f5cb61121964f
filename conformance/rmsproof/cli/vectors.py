"""`rmsproof vectors`: regenerate, verify, browse and export the golden vectors."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from ..errors import UsageError
from ..io.files import STANDARD_OUTPUT, write_json
from ..io.terminal import printable
from ..model.options import algorithms_named, dtypes_named
from . import shared
from .export import export

T = TypeVar("T")

app = typer.Typer()
group = typer.Typer(help="Regenerate, verify, browse and export the vectors.", no_args_is_help=True)
app.add_typer(group, name="vectors")

Folder = Annotated[
    Path | None, typer.Argument(help="A set of your own; the golden vectors if omitted.")
]


def _progress(files: Iterable[T], total: int) -> Iterable[T]:
    from rich.console import Console
    from rich.progress import track

    return track(files, "Computing", total, console=Console(stderr=True))


def _wanted(
    algorithm: str, dtype: str, algorithms: list[str] | None, dtypes: list[str] | None
) -> bool:
    return algorithm in (algorithms_named(algorithms) or [algorithm]) and dtype in (
        dtypes_named(dtypes) or [dtype]
    )


def _show(lines: Iterable[str], json: Path | None, document: dict[str, object]) -> None:
    if json != STANDARD_OUTPUT:
        typer.echo("\n".join(map(printable, lines)))
    if json:
        write_json(json, {"version": 1, **document})


@group.command()
def build(
    out: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write there, not over the golden vectors."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Draw the families' numbers afresh.")] = 0,
    cases: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own cases, in place of the families.")
    ] = None,
    algorithm: shared.Algorithms = None,
    dtype: shared.Dtypes = None,
) -> None:
    """Compute vectors with the exact reference. The same call gives the same bytes."""
    from ..vectors import sets, store

    if out is None and (cases or seed != sets.GOLDEN_SEED):
        raise UsageError("a set of your own needs a folder of its own: add --out FOLDER")
    if cases:
        recipes = sets.recipes_for(store.load_cases(cases))
    else:
        recipes = [sets.Recipe(*pair, seed) for pair in sets.EVERY_FILE]
    recipes = [r for r in recipes if _wanted(r.algorithm, r.dtype, algorithm, dtype)]
    if not recipes:
        raise UsageError("there is no case to build")
    files = sets.build(out or store.GOLDEN, recipes, _progress)
    typer.echo(f"Wrote {sum(len(f.vectors) for f in files)} vectors to {out or store.GOLDEN}")


@group.command()
def verify(
    folder: Folder = None,
    algorithm: shared.Algorithms = None,
    dtype: shared.Dtypes = None,
    json: shared.Json = None,
) -> None:
    """Recompute every vector, and name any that differs."""
    from ..vectors import sets

    files = [f for f in sets.stored(folder) if _wanted(f.algorithm, f.dtype, algorithm, dtype)]
    if not files:
        raise UsageError("there is no vector to verify")
    differences = list(sets.differences(files, folder is None, _progress))
    count = sum(len(file.vectors) for file in files)
    lines = differences or [f"All {count} vectors match a fresh computation."]
    _show(lines, json, {"passed": not differences, "vectors": count, "differences": differences})
    raise typer.Exit(1 if differences else 0)


@group.command("list")
def list_(
    folder: Folder = None,
    algorithm: shared.Algorithms = None,
    dtype: shared.Dtypes = None,
    kills: Annotated[
        str | None, typer.Option(metavar="FAULT", help="Only those that this fault fails.")
    ] = None,
    json: shared.Json = None,
) -> None:
    """Show each vector's id, tier, size and purpose."""
    from rmsproof_spec.deviations import CATALOGUE

    from ..vectors import sets

    if kills and kills not in CATALOGUE:
        raise UsageError(f"--kills: expected one of {', '.join(CATALOGUE)}, got {kills!r}")
    files = (f for f in sets.stored(folder) if _wanted(f.algorithm, f.dtype, algorithm, dtype))
    vectors = [v for file in files for v in file.vectors if kills is None or kills in v.kills]
    lines = (f"{v.id:<52} {v.tier:<8} T={v.rounds:<5} d={len(v.x):<3} {v.hunts}" for v in vectors)
    fields = ("id", "tier", "rounds", "hunts", "kills")
    _show(lines, json, {"vectors": [{name: getattr(v, name) for name in fields} for v in vectors]})


group.command()(export)
