"""The command line. Each command has a module with its own `app`, loaded only when it is named."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from ..errors import UsageError
from ..io import terminal
from .failures import fail

COMMANDS = ("check", "identify", "fuzz", "audit", "port", "run", "prove", "vectors")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"rmsproof {version('rmsproof')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Having a callback keeps the command's name on the line when only one is loaded."""


def application(names: tuple[str, ...] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        help="Hold any RMSProp or AdaGrad to a verified specification.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in names:
        app.add_typer(import_module(f"{__name__}.{name}").app)
    return app


def main() -> None:
    terminal.spell_missing_characters()
    named = tuple(name for name in sys.argv[1:2] if name in COMMANDS)
    try:
        if sys.stdout is None:
            raise UsageError("standard output is closed")
        status = application(named or COMMANDS)(prog_name="rmsproof", standalone_mode=False)
        sys.stdout.flush()
    except SystemExit as stop:  # Typer and Rich answer a closed pipe with status 1
        fail(stop.__context__ or stop)
    except typer.Abort as stop:  # and Typer so renames an EOFError
        fail(stop.__cause__ or stop)
    except Exception as error:
        fail(error)
    sys.exit(status or 0)
