"""What the user asked for: the same for every command and for the Python interface."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from rmsproof_spec.dialects import DIALECTS, REFERENCE, Dialect
from rmsproof_spec.formats import FormatName
from rmsproof_spec.rules import Algorithm

from .errors import UsageError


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
    isolate: bool = False  # run Python targets in such a process too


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
