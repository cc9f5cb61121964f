"""What the user asked for: the same for every command and for the Python interface."""

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from rmsproof_spec.dialects import DIALECTS, REFERENCE, Dialect
from rmsproof_spec.domain import rule_named
from rmsproof_spec.formats import FORMATS, FormatName
from rmsproof_spec.rules import Algorithm

from ..errors import UsageError


class Options(Struct, frozen=True, kw_only=True):
    algorithms: tuple[Algorithm, ...] = ()  # empty: all that the target has
    dtypes: tuple[FormatName, ...] = ()  # empty: the target's usual ones
    dialect: Dialect = REFERENCE
    strict: bool = False
    cases: tuple[str, ...] = ()  # ids, their prefixes, or shell patterns; empty: all
    vectors: Path | None = None  # a folder of the user's own, in place of the golden vectors
    replay: tuple[Path, ...] = ()  # files of saved cases, in place of the whole suite
    arguments: dict[str, Any] = {}  # --set: passed to the target
    names: dict[str, str] = {}  # --map: the target's name for a setting
    arrays: str | None = None  # what a kernel is given: numpy, torch or jax; None: find out
    device: str | None = None
    timeout: float = 30.0  # seconds for one case, where the target runs in a process of its own


def load_dialect(dialect: str | Path | Dialect) -> Dialect:
    """A built-in dialect by name, or a user's own from its file."""
    if isinstance(dialect, Dialect):
        return dialect
    if str(dialect).lower() in DIALECTS:
        return DIALECTS[str(dialect).lower()]
    if not Path(dialect).is_file():
        raise UsageError(
            f"dialect {str(dialect)!r} is neither a file nor one of {', '.join(DIALECTS)}"
        )
    from .dialect_files import read_dialect

    return read_dialect(Path(dialect))


def algorithms_named(names: str | Iterable[str] | None) -> tuple[Algorithm, ...]:
    return tuple(dict.fromkeys(rule_named(name).name for name in listed(names)))


def dtypes_named(names: Any) -> tuple[FormatName, ...]:
    """Formats by name, or as the dtype objects of NumPy or a framework."""
    spelt = [str(getattr(n, "__name__", n)).lower().rpartition(".")[2] for n in listed(names)]
    for name in spelt:
        if name not in FORMATS:
            raise UsageError(f"dtype: expected one of {', '.join(FORMATS)}, got {name!r}")
    return tuple(FORMATS[name].name for name in dict.fromkeys(spelt))


def listed(values: Any) -> tuple[Any, ...]:
    """None, one value or several, as a tuple."""
    if isinstance(values, list | tuple | set | frozenset):
        return tuple(values)
    return () if values is None else (values,)


def assignments(texts: Iterable[str] | None) -> dict[str, Any]:
    """NAME=VALUE pairs. A value is a literal such as 1e-3 or False if it spells one, or else text."""
    pairs = {}
    for text in texts or ():
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals):
            raise UsageError(f"expected NAME=VALUE, got {text!r}")
        words = {"true": True, "false": False, "none": None, "null": None}
        try:
            pairs[name] = (
                words[value.lower()] if value.lower() in words else ast.literal_eval(value)
            )
        except (ValueError, SyntaxError, MemoryError, RecursionError):
            pairs[name] = value
    return pairs


def target_flags(options: Options, dialect: str) -> Iterator[str]:
    """The flags that say how to run and judge a target again; `dialect` is as it was named."""
    if len(options.algorithms) == 1:
        yield from ("--algorithm", options.algorithms[0])
    if options.dialect != REFERENCE:
        yield from ("--dialect", dialect)
    for name, value in options.arguments.items():
        yield from ("--set", f"{name}={value!r}")
    for setting, name in options.names.items():
        yield from ("--map", f"{setting}={name}")
    for path in options.replay:
        yield from ("--replay", str(path))
    for flag in ("vectors", "arrays", "device"):
        if getattr(options, flag):
            yield from (f"--{flag}", str(getattr(options, flag)))
    if options.strict:
        yield "--strict"
