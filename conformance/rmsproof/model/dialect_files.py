"""A user's own dialect, as a JSON or TOML file."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from rmsproof_spec.deviations import Deviation, catalogue
from rmsproof_spec.dialects import Convention, Declared, Dialect
from rmsproof_spec.domain import within
from rmsproof_spec.formats import FORMAT_WITH_BITS
from rmsproof_spec.rules import RULES, Domain, Rule

from ..errors import UsageError
from ..io.files import json_bytes, read_json, read_toml
from ..io.typed import named


def _field(name: str) -> str:
    return name.replace("-", "_")


DialectFile: Any = msgspec.defstruct(
    "DialectFile",
    [
        ("version", Literal[1]),
        ("name", str),
        *((_field(name), Convention | None, None) for name in RULES),
    ],
    rename={_field(name): name for name in RULES},
    forbid_unknown_fields=True,
    omit_defaults=True,
)


def read_dialect(path: Path) -> Dialect:
    file = read_toml(path, DialectFile) if _is_toml(path) else read_json(path, DialectFile, 2**20)
    conventions = {}
    for name, rule in RULES.items():
        if convention := getattr(file, _field(name)):
            try:
                conventions[name] = _checked(convention, rule)
            except ValueError as error:
                raise UsageError(f"{path}: {name}: {error}") from None
    if not conventions:
        raise UsageError(f"{path}: declares none of {', '.join(RULES)}")
    return Dialect(file.name, conventions)


def _checked(convention: Convention, rule: Rule) -> Convention:
    within(Domain.NONNEGATIVE, convention.start, "start")
    defaults = {name: v for name, v in (convention.defaults or {}).items() if v is not None}
    in_force = [name for name, s in rule.settings.items() if s.on_by_default or not s.optional]
    for name, value in defaults.items():
        if name not in in_force:
            raise ValueError(f"defaults.{name}: expected one of {', '.join(in_force)}")
        within(rule.settings[name].domain, value, f"defaults.{name}")
    if convention.centered and "centered" not in rule.options:
        raise ValueError("has no centring")
    by_part: dict[str, Declared] = {}
    for given in convention.deviations:
        deviation = _deviation(given, rule)
        declared = Declared(deviation.name, given.value)
        if (other := by_part.setdefault(deviation.part, declared)) is not declared:
            raise ValueError(f"the deviations {other.name} and {declared.name} exclude each other")
    if convention.defaults is not None:
        convention = replace(convention, defaults=defaults)
    return replace(convention, deviations=tuple(by_part.values()))


def _deviation(declared: Declared, rule: Rule) -> Deviation:
    name = named(declared.name, {n: n for r in RULES.values() for n in catalogue(r)}, "deviation")
    if name not in catalogue(rule):
        others = ", ".join(other.name for other in RULES.values() if name in catalogue(other))
        raise ValueError(f"the deviation {name} is only for {others}")
    constant, value = catalogue(rule)[name].constant, declared.value
    if constant is None:
        if value is not None:
            raise ValueError(f"the deviation {name} takes no value")
    elif value is None:
        raise ValueError(f"the deviation {name} needs a value, such as {constant.example}")
    elif constant.kind != "bits":
        within(Domain.FRACTION if constant.kind == "fraction" else Domain.NONNEGATIVE, value, name)
    elif value not in FORMAT_WITH_BITS:
        bits = ", ".join(f"{n} ({dtype})" for n, dtype in FORMAT_WITH_BITS.items())
        raise ValueError(f"{name}: expected one of {bits}, got {value}")
    return catalogue(rule)[name]


def dialect_bytes(path: Path, dialect: Dialect) -> bytes:
    """As TOML if the name ends in .toml, and otherwise as JSON."""
    file = msgspec.to_builtins(
        DialectFile(1, dialect.name, **{_field(name): v for name, v in dialect.conventions.items()})
    )
    if _is_toml(path):
        return "".join(_toml(file)).encode(errors="replace")
    return json_bytes(file)


def _is_toml(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def _toml(file: dict[str, object]) -> Iterator[str]:
    for key, value in file.items():
        if isinstance(value, dict):
            yield f"\n[{key}]\n"
            yield from (f"{k} = {_inline(v)}\n" for k, v in value.items() if v is not None)
        elif value is not None:
            yield f"{key} = {_inline(value)}\n"


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{k} = {_inline(v)}' for k, v in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_inline, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
