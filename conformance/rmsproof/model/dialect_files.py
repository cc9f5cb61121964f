"""A user's own dialect, as a JSON or TOML file."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from rmsproof_spec.deviations import CATALOGUE, Change
from rmsproof_spec.dialects import Convention, Dialect
from rmsproof_spec.domain import setting
from rmsproof_spec.formats import FORMAT_WITH_BITS
from rmsproof_spec.rules import ALGORITHMS, Algorithm

from ..errors import UsageError
from ..io.files import json_bytes, read_json, read_toml
from ..io.typed import named


def read_dialect(path: Path) -> Dialect:
    dialect = read_toml(path, Dialect) if _is_toml(path) else read_json(path, Dialect, 2**20)
    conventions = {}
    for algorithm in ALGORITHMS:
        if convention := dialect.convention(algorithm):
            try:
                conventions[algorithm] = _checked(convention, algorithm)
            except ValueError as error:
                raise UsageError(f"{path}: {algorithm}: {error}") from None
    if not conventions:
        raise UsageError(f"{path}: declares neither rmsprop nor adagrad")
    return replace(dialect, **conventions)


def _checked(convention: Convention, algorithm: Algorithm) -> Convention:
    setting("start", convention.start)
    defaults = asdict(convention.defaults) if convention.defaults else {}
    for name, value in defaults.items():
        if value is not None:
            setting(name, value, f"defaults.{name}")
    if algorithm == "adagrad" and (convention.centered or defaults.get("rho") is not None):
        raise ValueError("has neither rho nor centring")
    changes: dict[str, Change] = {}
    for given in convention.deviations:
        change = _checked_change(given, algorithm)
        if (other := changes.setdefault(change.deviation.part, change)) is not change:
            raise ValueError(f"the deviations {other.name} and {change.name} exclude each other")
    return replace(convention, deviations=tuple(changes.values()))


def _checked_change(change: Change, algorithm: Algorithm) -> Change:
    deviation = CATALOGUE[named(change.name, CATALOGUE, "deviation")]
    name, constant = deviation.name, deviation.constant
    if algorithm not in deviation.algorithms:
        raise ValueError(f"the deviation {name} is only for {', '.join(deviation.algorithms)}")
    if constant is None:
        if change.value is not None:
            raise ValueError(f"the deviation {name} takes no value")
    elif change.value is None:
        raise ValueError(f"the deviation {name} needs a value, such as {constant.example}")
    elif constant.kind != "bits":
        setting("rho" if constant.kind == "fraction" else "start", change.value, name)
    elif change.value not in FORMAT_WITH_BITS:
        bits = ", ".join(f"{n} ({dtype})" for n, dtype in FORMAT_WITH_BITS.items())
        raise ValueError(f"{name}: expected one of {bits}, got {change.value}")
    return Change(name, change.value)


def dialect_bytes(path: Path, dialect: Dialect) -> bytes:
    """As TOML if the name ends in .toml, and otherwise as JSON."""
    if _is_toml(path):
        return "".join(_toml(dialect)).encode(errors="replace")
    return json_bytes(dialect)


def _is_toml(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def _toml(dialect: Dialect) -> Iterator[str]:
    for key, value in msgspec.to_builtins(dialect).items():
        if isinstance(value, dict):
            yield f"\n[{key}]\n"
            yield from (f"{k} = {_inline(v)}\n" for k, v in value.items() if v is not None)
        elif value is not None:
            yield f"{key} = {_inline(value)}\n"


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{k} = {_inline(v)}' for k, v in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_inline, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
