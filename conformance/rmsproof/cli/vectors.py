"""`rmsproof vectors`: regenerate, verify, browse and export the golden vectors."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from ..errors import UsageError
from ..io.files import json_bytes
from ..io.guard import refuse_losses
from ..io.terminal import printable
from ..model.options import Asked, Options
from . import shared
from .export import export
from .outputs import deliver, guard

if TYPE_CHECKING:
    from ..model.stored import VectorFile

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


def _stored(folder: Path | None, request: Asked, json: Path | None) -> list["VectorFile"]:
    from ..vectors import sets

    guard({"json": json}, {"vectors": folder} if folder else {})
    options = Options.of(request)
    return sets.chosen(sets.stored(folder, options.algorithms), options.algorithms, options.dtypes)


def _show(lines: Iterable[str], json: Path | None = None, **document: object) -> None:
    files = {json: json_bytes({"version": 1, **document})} if json else {}
    deliver("\n".join(map(printable, lines)), files)


@group.command()
@shared.taking("algorithm", "rule", "dtype")
def build(
    request: Asked,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write there, not over the golden vectors."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Draw the families' numbers afresh.")] = 0,
    cases: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own cases, in place of the families.")
    ] = None,
) -> None:
    """Compute vectors with the exact reference. The same call gives the same bytes."""
    from ..vectors import sets, store

    options = Options.of(request)
    folder, own = out or store.GOLDEN, cases or options.rule or seed != sets.GOLDEN_SEED
    if cases and seed != sets.GOLDEN_SEED:
        raise UsageError("--seed is for the families, and would change nothing in --cases")
    if own and sets.is_golden(folder):
        raise UsageError("a set of your own needs a folder of its own: add --out FOLDER")
    given = store.load_cases(cases) if cases else []
    every = (
        sets.recipes_for(given)
        if cases
        else [sets.FilePlan(*p, seed) for p in sets.every_file(options.algorithms)]
    )
    recipes = sets.chosen(every, options.algorithms, options.dtypes)
    paths = sets.destinations(folder, recipes)
    inputs = [("--cases", cases)] if cases else []
    if own:
        inputs += (("the golden vectors", path) for path in sets.members(store.GOLDEN))
    refuse_losses([(f"--out ({path.name})", path) for path in paths], inputs)

    files = sets.build(folder, recipes, _progress)
    tiers = {vector.id: vector.tier for file in files for vector in file.vectors}
    lines = [f"Wrote {len(tiers)} vectors to {folder}"]
    if folder / sets.SCHEMA not in paths:
        lines.append(f"{folder / sets.SCHEMA} is not the schema of vectors, and is left alone.")
    if left_out := sum(case.id not in tiers for case in given):
        lines.append(f"--algorithm and --dtype left out {left_out} of the {len(given)} cases.")
    lines += (
        f"{case.id}: written as a hazard, not as required, since the rounding model does not"
        " require it in this format. Only check --strict fails on it."
        for case in given
        if tiers.get(case.id, case.tier) != case.tier
    )
    _show(lines)


@group.command()
@shared.taking("algorithm", "rule", "dtype")
def verify(
    request: Asked,
    folder: Folder = None,
    json: shared.Json = None,
) -> None:
    """Recompute every vector, and name any that differs."""
    from ..vectors import sets

    files = _stored(folder, request, json)
    differences = list(sets.differences(files, folder is None, _progress))
    count = sum(len(file.vectors) for file in files)
    lines = differences or [f"All {count} vectors match a fresh computation."]
    _show(lines, json, passed=not differences, vectors=count, differences=differences)
    raise typer.Exit(1 if differences else 0)


@group.command("list")
@shared.taking("algorithm", "rule", "dtype")
def list_(
    request: Asked,
    folder: Folder = None,
    kills: Annotated[
        str | None, typer.Option(metavar="FAULT", help="Only those that this fault fails.")
    ] = None,
    json: shared.Json = None,
) -> None:
    """Show each vector's id, tier, size and purpose."""
    from rmsproof_spec.deviations import catalogue
    from rmsproof_spec.rules import RULES

    faults = {name: name for rule in RULES.values() for name in catalogue(rule)}
    if kills and kills not in faults:
        raise UsageError(f"--kills: expected one of {', '.join(faults)}, got {kills!r}")
    files = _stored(folder, request, json)
    vectors = [v for file in files for v in file.vectors if kills is None or kills in v.kills]
    lines = (f"{v.id:<52} {v.tier:<8} T={v.rounds:<5} d={len(v.x):<3} {v.hunts}" for v in vectors)
    fields = ("id", "tier", "rounds", "hunts", "kills")
    _show(lines, json, vectors=[{name: getattr(v, name) for name in fields} for v in vectors])
    if kills and not vectors:
        typer.echo(f"{kills} fails none of these vectors.", err=True)


group.command()(export)
