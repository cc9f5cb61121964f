"""Reading what users save, and writing without ever leaving half a file."""

import os
from pathlib import Path
from typing import TypeVar

import msgspec

from .errors import UsageError

T = TypeVar("T")


def read_json(path: Path, schema: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=schema, strict=False)
    except (OSError, UnicodeError, msgspec.DecodeError) as error:
        raise UsageError(f"{path}: {error}") from None


def write_atomically(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(path)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if draft.exists():
            draft.unlink()
