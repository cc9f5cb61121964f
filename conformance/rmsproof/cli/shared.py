"""The options that several commands take, as Typer wants them."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer

from ..model.options import OPTIONS, Option, Trait, assignments, given

_BY_KEY = {option.key: option for option in OPTIONS.values()}

Json = Annotated[Path | None, typer.Option("--json", metavar="FILE", help=_BY_KEY["json"].help)]


def lacking(traits: Trait) -> list[str]:
    return [key for key, option in _BY_KEY.items() if not option.traits & traits]


def taking(*keys: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these options of a check. It gets those that were used as its `request`."""
    names = {key.replace("-", "_") + "_": key for key in keys}

    def decorated(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def with_request(**values: object) -> None:
            request = given({key: values.pop(name) for name, key in names.items()})
            tables = (key for key in request if get_origin(_BY_KEY[key].kind) is dict)
            command(request=request | {key: assignments(request[key]) for key in tables}, **values)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "request"]
        shared = [_parameter(name, _BY_KEY[key]) for name, key in names.items()]
        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*shared, *own)]
        with_request.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_request.__annotations__ = {p.name: p.annotation for p in parameters}
        return with_request

    return decorated


def _parameter(name: str, option: Option) -> inspect.Parameter:
    kind: Any = list[str] if get_origin(option.kind) else option.kind
    says = f"{option.help.removesuffix('.')}; repeatable." if kind == list[str] else option.help
    flag = f"--{option.key}/--no-{option.key}" if kind is bool else f"--{option.key}"
    if option.key == "target":
        info = typer.Argument(metavar=option.metavar, help=says, show_default=False)
    else:
        info = typer.Option(flag, metavar=option.metavar or None, help=says)
    annotation = Annotated[kind | None, info]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
