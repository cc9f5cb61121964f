"""`rmsproof port`: translate settings between two libraries."""

from typing import Annotated

import typer

from . import shared
from .outputs import deliver, guard

app = typer.Typer()


@app.command("port")
def port(
    source: Annotated[
        str,
        typer.Argument(metavar="FROM", help="torch, timm, optax, keras, tf1, mlx, paddle or onnx."),
    ],
    destination: Annotated[str, typer.Argument(metavar="TO", help="Another of those.")],
    algorithm: Annotated[str, typer.Option(metavar="NAME", help="rmsprop or adagrad.")] = "rmsprop",
    arguments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="An argument of FROM's; repeatable."),
    ] = None,
    json: shared.Json = None,
) -> None:
    """Print code that follows a recipe in another library, and say what cannot match."""
    from rmsproof_spec.domain import rule_named

    from ..io import files
    from ..model.options import assignments
    from ..port import port

    guard({"json": json})
    ported = port(source, destination, rule_named(algorithm).name, assignments(arguments))
    deliver(str(ported).removesuffix("\n"), {json: files.json_bytes(ported)} if json else {})
