"""`rmsproof identify`: say which formula an implementation computes."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rmsproof_spec.dialects import Dialect

from ..conform.opening import opened
from ..errors import UsageError
from ..io import terminal
from ..io.files import json_bytes
from ..model.options import Asked, Options, Trait
from . import shared
from .outputs import deliver, guard

if TYPE_CHECKING:
    from ..conform.identifying import Identity

app = typer.Typer()


@app.command("identify")
@shared.taking(*shared.lacking(Trait.SUITE))
def identify(
    request: Asked,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write it as a dialect, in JSON or TOML.")
    ] = None,
    json: shared.Json = None,
) -> None:
    """Say which formula an implementation computes, conforming or not."""
    options = Options.of(request)
    if save and options.rule:
        raise UsageError("--save writes a dialect, which cannot hold a rule of your own")
    guard({"save": save, "json": json}, request)
    subject = opened(options)
    with subject:
        from ..conform import identifying
        from ..model.dialect_files import dialect_bytes

        identities = identifying.identify(subject, options)

    known = all(identity.convention for identity in identities)
    files = {}
    if json:
        findings = [finding for identity in identities for finding in identity.findings]
        files[json] = json_bytes(
            {"version": 1, "identified": known, "algorithms": identities, "findings": findings}
        )
    if save and known:
        conventions = {i.algorithm: i.convention for i in identities if i.convention}
        files[save] = dialect_bytes(save, Dialect(save.stem, conventions))
    deliver("\n\n".join("\n".join(_text(identity)) for identity in identities), files)
    if save and not known:
        reason = f"{save} is not written: no known formula accounts for all of this"
        typer.echo(terminal.printable(reason), err=True)
    raise typer.Exit(0 if known else 1)


def _text(identity: "Identity") -> Iterator[str]:
    from ..render.text import diagnosis

    yield identity.algorithm
    for label, lines in (
        ("computes", identity.formula or ("no known formula",)),
        ("with options", identity.extended),
        ("by default", identity.at_defaults),
        ("dialect", (", ".join(identity.dialects),) if identity.dialects else ()),
    ):
        for i, line in enumerate(lines):
            yield f"  {'' if i else label:<13} {line}"
    yield from diagnosis(identity.findings, terminal.columns())
    for why in identity.skipped:
        yield terminal.wrapped(why, terminal.columns(), "  not checked: ")
