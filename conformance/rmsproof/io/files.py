"""Reading what users save, and writing without ever leaving half a file."""

import json
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from ..errors import UsageError

T = TypeVar("T")

MAX_BYTES = 256 * 2**20
MAX_LINKS = 40  # in a row, as in Linux
SCHEMA_DRAFT = "https://json-schema.org/draft/2020-12/schema"
STANDARD_OUTPUT = Path("-")


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    too_large = UsageError(f"{path}: a file of this kind may have at most {limit >> 20} MiB")
    try:
        if path.stat().st_size > limit:
            raise too_large
        with path.open("rb") as file:
            data = file.read(limit + 1)  # a pipe does not tell its size
        if len(data) > limit:
            raise too_large
        return data.decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"{path}: this is not UTF-8 text; save it as UTF-8") from None


def read_json(path: Path, schema: type[T], limit: int = MAX_BYTES) -> T:
    """A file as a msgspec type; see `typed` for what is forgiven."""
    text = read_text(path, limit)
    with suppress(msgspec.DecodeError, RecursionError):
        value = msgspec.json.decode(text, type=schema)
        # What we wrote ourselves encodes back to the same text, so no key was lost or repeated.
        if msgspec.json.encode(value) == msgspec.json.format(text.encode(), indent=-1):
            return value
    from .typed import parse_json

    return _parsed(path, schema, lambda: parse_json(text))


def read_toml(path: Path, schema: type[T], tool: str = "") -> T:
    """A file, or its table `[tool.NAME]`, as a msgspec type. An absent table is an empty one."""
    from .typed import parse_toml, table_of

    text = read_text(path, 2**20)
    if not tool:
        return _parsed(path, schema, lambda: parse_toml(text))
    return _parsed(path, schema, lambda: table_of(tool, parse_toml(text), schema), f"tool.{tool}")


def _parsed(path: Path, schema: type[T], parse: Callable[[], object], root: str = "") -> T:
    from .typed import TOO_DEEP, typed

    try:
        return typed(parse(), schema, root)
    except (ValueError, msgspec.ValidationError) as error:
        raise UsageError(f"{path}: {error}") from None
    except RecursionError:
        raise UsageError(f"{path}: {TOO_DEEP}") from None


def descriptor_named(path: Path) -> int | None:
    """The open descriptor that a name such as /dev/stdout or /dev/fd/3 stands for."""
    for _ in range(MAX_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        try:
            path = path.parent / path.readlink()
        except OSError:  # it is no link
            break
    return None


def write_atomically(path: Path, content: bytes) -> None:
    """A file is replaced whole. What others write to as well is only added to."""
    try:
        if (descriptor := descriptor_named(path)) is not None:
            sys.stdout.flush()
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(content)
        elif path.exists() and (not path.is_file() or _is_job_summary(path)):
            with path.open("ab") as stream:
                stream.write(content)
        else:
            _replace(Path(os.path.realpath(path)), content)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def _is_job_summary(path: Path) -> bool:
    summary = Path(os.environ.get("GITHUB_STEP_SUMMARY", ""))
    return summary.exists() and path.samefile(summary)


def _replace(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".rmsproof-{os.urandom(8).hex()}.tmp")
    try:
        draft.write_bytes(content)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_output(path: Path, content: bytes) -> None:
    """To a file, or for `-` to standard output, where the caller must then print nothing else."""
    if path != STANDARD_OUTPUT:
        return write_atomically(path, content)
    sys.stdout.flush()
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()


def json_bytes(value: object) -> bytes:
    """Indented JSON that every parser accepts: NaN becomes null, and a lone surrogate "?"."""
    text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False).encode(errors="replace")
    tree = json.loads(text, parse_constant=lambda _: None)
    return msgspec.json.format(msgspec.json.encode(tree)) + b"\n"


def write_json(path: Path, value: object) -> None:
    """What `--json FILE` does with a struct, dict or list."""
    write_output(path, json_bytes(value))
