"""From a document as a person typed it to the msgspec type that it is meant to be.

Letter case and `-` for `_` are forgiven in keys and names, as are numbers in quotes and one item in
place of a tuple of names. A number where the type wants text keeps its spelling, and so stays exact.
Unknown and repeated keys are errors. Every error is a `ValueError` that says where.
"""

import json
import math
import re
import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, TypeVar

import msgspec
from msgspec import inspect as kinds

from rmsproof_spec.domain import MAX_LENGTH, rational

T = TypeVar("T")

MAX_DEPTH = 32
TOO_DEEP = f"lists and objects may be nested at most {MAX_DEPTH} deep"

_ANY = kinds.AnyType()
_NOT_FINITE = re.compile(r"\s*[+-]?(nan|inf|infinity)\s*", re.I | re.A)


class Numeral(str):
    """A number as the document spells it."""


def parse_json(text: str) -> Any:
    numerals: dict[str, Any] = dict.fromkeys(
        ("parse_int", "parse_float", "parse_constant"), Numeral
    )
    try:
        return json.loads(text, object_pairs_hook=_once_each, **numerals)
    except json.JSONDecodeError as error:
        near = text[error.pos :][:20]
        where = f"line {error.lineno}, column {error.colno}"
        found = repr(near) if near else "the end of the file"
        raise ValueError(f"not valid JSON at {where}: {error.msg} (found {found})") from None


def parse_toml(text: str) -> Any:
    try:
        return tomllib.loads(text, parse_float=lambda number: Numeral(number.replace("_", "")))
    except ValueError as error:
        raise ValueError(f"not valid TOML: {error}") from None


def table_of(tool: str, project: dict[str, Any], schema: Any) -> Any:
    """A project's `[tool.NAME]`. A table with nearly that name and one of its keys is an error."""
    tables = list(project.items())
    for outer, table in project.items():
        if isinstance(table, dict):
            tables += ((f"{outer}.{inner}", value) for inner, value in table.items())
    found = {}
    for name, table in tables:
        spelling = _folded(name).replace("_", "")
        keys = map(_folded, table) if isinstance(table, dict) else ()
        similar = get_close_matches(spelling.rpartition(".")[2], [tool], cutoff=0.75)
        if spelling == f"tool.{tool}":
            found[name] = table
        elif similar and set(keys) & set(schema.__struct_fields__):
            raise ValueError(f"unknown table [{name:.60}]; did you mean [tool.{tool}]?")
    if len(found) > 1:
        raise ValueError(f"[tool.{tool}] is given twice, as {' and '.join(found)}")
    return next(iter(found.values()), {})


def _once_each(pairs: Iterable[tuple[str, object]]) -> dict[str, Any]:
    entries = {}
    for key, value in pairs:
        if key in entries:
            raise ValueError(f"the key {key!r:.60} is given twice")
        entries[key] = value
    return entries


def named(word: Any, names: Iterable[Any], what: str) -> Any:
    """The one of `names` that `word` is meant to be."""
    by_spelling = {_folded(name): name for name in names}
    if (spelling := _folded(word)) in by_spelling:
        return by_spelling[spelling]
    close = get_close_matches(spelling[:100], by_spelling, n=1)
    known = ", ".join(map(str, by_spelling.values()))
    hint = f"did you mean {by_spelling[close[0]]!r}?" if close else f"expected one of {known}"
    raise ValueError(f"unknown {what} {word!r:.60}; {hint}")


def _folded(name: object) -> str:
    return str(name).strip().lower().replace("-", "_").replace(" ", "_")


def typed(tree: object, schema: type[T], root: str = "") -> T:
    try:
        shaped = _shaped(tree, kinds.type_info(schema), 0)
        return msgspec.convert(shaped, schema, strict=False)
    except _Misfit as misfit:
        where = (root + misfit.where).lstrip(".")
        raise ValueError(f"{where}: {misfit}" if where else str(misfit)) from None


class _Misfit(ValueError):
    where = ""


def _at(step: str | int, value: object, kind: object, depth: int) -> Any:
    """Shape one item. Its place is put together only on the way out of an error."""
    try:
        return _shaped(value, kind, depth + 1)
    except _Misfit as misfit:
        misfit.where = (f"[{step}]" if isinstance(step, int) else f".{step:.60}") + misfit.where
        raise


def _shaped(value: object, kind: object, depth: int) -> Any:
    kind = _chosen(value, kind)
    try:
        if not isinstance(value, dict | list):
            return _scalar(value, kind)
        if depth >= MAX_DEPTH:
            raise RecursionError
        if isinstance(value, list):
            item = getattr(kind, "item_type", _ANY)
            return [_at(i, v, item, depth) for i, v in enumerate(value)]
        return _object(value, kind, depth)
    except _Misfit:
        raise
    except ValueError as error:
        raise _Misfit(error) from None


def _chosen(value: object, kind: object) -> Any:
    """The member of a union that a value is meant for."""
    if isinstance(kind, kinds.Metadata):
        return _chosen(value, kind.type)
    if not isinstance(kind, kinds.UnionType):
        return kind
    numbers, words = (kinds.FloatType, kinds.IntType), (kinds.StrType, kinds.LiteralType)
    order: tuple[type, ...]
    if isinstance(value, dict):
        order = (kinds.StructType, kinds.DictType)
    elif isinstance(value, list):
        order = (kinds.CollectionType,)
    else:
        order = (*numbers, *words) if isinstance(value, Numeral) else (*words, *numbers)
        order += (kinds.CollectionType,)
        order = (kinds.BoolType, *order) if _folded(value) in ("true", "false") else order
    members = [_chosen(value, member) for member in kind.types]
    return next((m for wanted in order for m in members if isinstance(m, wanted)), _ANY)


def _object(entries: dict[str, object], kind: object, depth: int) -> dict[str, Any]:
    if not isinstance(kind, kinds.StructType):
        keys, values = getattr(kind, "key_type", _ANY), getattr(kind, "value_type", _ANY)
        return _once_each((_scalar(k, keys), _at(k, v, values, depth)) for k, v in entries.items())
    fields = {field.encode_name: field.type for field in kind.fields}
    shaped = []
    # A later version is the true cause of any key that is unknown, so it is looked at first.
    for spelt in sorted(entries.keys() - {"$schema"}, key=lambda k: (_folded(k) != "version", k)):
        key = spelt if spelt in fields else named(spelt, fields, "key")
        shaped.append((key, _at(key, entries[spelt], fields[key], depth)))
    return _once_each(shaped)


def _scalar(value: object, kind: object) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(kind, kinds.LiteralType):
        whole = value.removesuffix(".0") if isinstance(value, Numeral) else value
        return named(whole, kind.values, "value")
    if not isinstance(value, str):
        return value
    if isinstance(kind, kinds.StrType):
        return str(value).encode().decode()  # refuses a lone surrogate
    if isinstance(kind, kinds.FloatType):
        return _float(value)
    if isinstance(kind, kinds.BoolType):
        return named(value, (True, False), "value")
    if isinstance(value, Numeral):
        return int(value) if re.fullmatch(r"-?\d{1,19}", value) else _float(value)
    names = (kinds.StrType, kinds.LiteralType)
    if isinstance(kind, kinds.VarTupleType) and isinstance(kind.item_type, names):
        return [_scalar(value, kind.item_type)]
    return value


def _float(text: str) -> float:
    """The nearest float64 to a decimal, a fraction or a hexadecimal number."""
    if isinstance(text, Numeral) and len(text) <= MAX_LENGTH and 0 < abs(float(text)) < math.inf:
        return float(text)
    if _NOT_FINITE.fullmatch(text):
        return float(text)
    try:
        return math.copysign(rational(text, "number"), -1 if text.strip()[0] in "-−" else 1)
    except OverflowError:
        raise ValueError(f"{text!r:.60} is too large for a float64") from None
