"""`rmsproof audit`"""

from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from rmsproof_spec.rules import SETTINGS

from ..model.options import Asked
from . import shared
from .outputs import deliver, guard

app = typer.Typer()


def _number(name: str, meaning: str) -> Any:
    return Option(f"--{name}", metavar="NUMBER", help=meaning, show_default=False)


@app.command("audit")
@shared.taking("rule", "dialect", "strict")
def audit(
    request: Asked,
    trace: Annotated[
        Path,
        Argument(
            metavar="TRACE",
            help="An .npz or .safetensors file, or a folder of .npy files, with x and grads.",
        ),
    ],
    algorithm: Annotated[
        str | None,
        Option("--algorithm", metavar="NAME", help="The rule of the run, such as rmsprop."),
    ] = None,
    lr: Annotated[str | None, _number("lr", "The learning rate, unless the trace has it.")] = None,
    rho: Annotated[str | None, _number("rho", "RMSProp's decay.")] = None,
    eps: Annotated[str | None, _number("eps", "Epsilon.")] = None,
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="NAME=VALUE",
            help="Any setting, such as momentum=0.9 or centered=true; repeatable.",
        ),
    ] = None,
    dtype: Annotated[
        str | None,
        Option("--dtype", metavar="NAME", help="The run's format, if x is stored in a wider one."),
    ] = None,
    min_judged: Annotated[
        float,
        Option(metavar="SHARE", help="Exit 2 if less than this share was judged, such as 0.9."),
    ] = 0.0,
    json: shared.Json = None,
) -> None:
    """Judge every step of a recorded run, of any size."""
    from rich.console import Console
    from rich.progress import Progress

    from .. import auditing
    from ..errors import UsageError
    from ..io import files
    from ..model.options import assignments
    from ..model.own_rules import load_rule

    given = assignments(settings)
    own = load_rule(request["rule"]) if request.get("rule") else None
    known = own.settings if own else SETTINGS
    if unknown := [name for name in given if name not in known]:
        raise UsageError(f"--set {unknown[0]}: expected one of {', '.join(known)}")
    given |= {name: v for name, v in (("lr", lr), ("rho", rho), ("eps", eps)) if v is not None}
    members = (path for path in trace.rglob("*") if path.suffix.lower() == ".npy")
    inputs = (("the trace", path) for path in chain([trace], members))
    guard({"json": json}, request, inputs)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("auditing", total=None)
        report = auditing.audit(
            trace,
            algorithm=algorithm,
            dtype=dtype,
            min_judged=min_judged,
            progress=lambda done, total: bar.update(task, advance=done, total=total),
            **{**request, "rule": own},
            **given,
        )
    deliver(str(report), {json: files.json_bytes(report.as_json())} if json else {})
    raise typer.Exit(report.exit_status)
