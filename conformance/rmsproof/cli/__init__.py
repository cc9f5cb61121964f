"""The command line. Each command has a module, which imports what is heavy only when it runs."""

import sys

import typer

from rmsproof_spec import DomainError

from ..errors import UsageError

app = typer.Typer(
    help="Hold any RMSProp or AdaGrad to a verified specification.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _group() -> None:
    pass


def main() -> None:
    try:
        app()
    except (UsageError, DomainError) as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2)
