"""The options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Target = Annotated[
    str | None,
    Argument(
        metavar="TARGET",
        help="A built-in adapter, file.py, package.module, or either with :NAME.",
        show_default=False,
    ),
]
Exec = Annotated[
    str | None, Option("--exec", metavar="COMMAND", help="A process that speaks JSON lines.")
]
Algorithms = Annotated[
    list[str] | None, Option("--algorithm", metavar="NAME", help="rmsprop or adagrad; repeatable.")
]
Dtypes = Annotated[
    list[str] | None,
    Option("--dtype", metavar="NAME", help="float64, float32, float16 or bfloat16; repeatable."),
]
DialectName = Annotated[
    str | None,
    Option(
        "--dialect", metavar="NAME|FILE", help="The convention to hold to; reference if omitted."
    ),
]
Arguments = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Passed to the target; repeatable."),
]
Names = Annotated[
    list[str] | None,
    Option("--map", metavar="SETTING=NAME", help="The target's name for a setting; repeatable."),
]
Arrays = Annotated[
    str | None, Option("--arrays", metavar="KIND", help="Give a kernel numpy, torch or jax arrays.")
]
Device = Annotated[str | None, Option("--device", metavar="NAME", help="Such as cuda or cuda:1.")]
Timeout = Annotated[
    float | None, Option("--timeout", metavar="SECONDS", help="For one case; 30 if omitted.")
]
Strict = Annotated[bool | None, Option("--strict/--no-strict", help="Let hazards fail the run.")]
Json = Annotated[
    Path | None, Option("--json", metavar="FILE", help="Write JSON there; - is standard output.")
]
