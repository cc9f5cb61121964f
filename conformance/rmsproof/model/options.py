"""The options of a check, declared once for the command line, pyproject.toml, Python and pytest."""

import ast
from collections.abc import Callable, Iterable, Mapping
from enum import Flag, auto
from pathlib import Path
from typing import Annotated, Any, TypeAlias, get_type_hints

from msgspec import Struct

from rmsproof_spec.dialects import DIALECTS, REFERENCE, Dialect
from rmsproof_spec.domain import rule_named
from rmsproof_spec.formats import FORMATS, FormatName
from rmsproof_spec.rules import RULES, Algorithm, Rule

from ..errors import UsageError

Asked: TypeAlias = dict[str, Any]  # the options that a user gave, by key, as they were given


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


def dtypes_named(names: object) -> tuple[FormatName, ...]:
    """Formats by name, or as the dtype objects of NumPy or a framework."""
    spelt = [str(getattr(n, "__name__", n)).lower().rpartition(".")[2] for n in listed(names)]
    for name in spelt:
        if name not in FORMATS:
            raise UsageError(f"dtype: expected one of {', '.join(FORMATS)}, got {name!r}")
    return tuple(FORMATS[name].name for name in dict.fromkeys(spelt))


def _dtype_named(name: object) -> FormatName:
    if len(names := dtypes_named(name)) != 1:
        raise UsageError(f"state-dtype: expected one format, got {name!r}")
    return names[0]


def listed(values: object) -> tuple[Any, ...]:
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


def _rule(source: object) -> Rule:
    from .own_rules import load_rule

    return load_rule(source)


def _paths(names: object) -> tuple[Path, ...]:
    return tuple(map(Path, listed(names)))


class Trait(Flag):
    NONE = 0
    SUBJECT = auto()  # one of the ways to name the target
    OF_TARGET = auto()  # it means nothing for another target
    PATH = auto()  # in pyproject.toml, it is relative to that file
    SUITE = auto()  # `identify` and `fuzz` do not take it
    SELECTS = auto()  # it picks from the suite, so it is no setting of a project
    GATE = auto()  # for the command line and pytest, and not for `rmsproof.check`
    REPORT = auto()  # a file that only the command line writes


class Option(Struct, frozen=True):
    key: str  # its flag, and its key in pyproject.toml
    kind: object  # its type in pyproject.toml
    metavar: str
    help: str
    traits: Trait = Trait.NONE
    read: Callable[[Any], object] = lambda value: value
    keyword: str = ""  # in Python, if that is not its key


_SUBJECT = Trait.SUBJECT | Trait.OF_TARGET | Trait.GATE
_FILE = Trait.SUITE | Trait.PATH
_SEVERAL = tuple[str, ...]


def _report(key: str, what: str) -> Option:
    traits = _FILE | Trait.GATE | Trait.REPORT
    return Option(key, str, "FILE", f"Write {what} there; - is standard output.", traits, Path)


class Options(Struct, frozen=True, kw_only=True):
    """A request, read and checked. No algorithms, formats or cases mean all that the target has."""

    target: Annotated[
        str | None,
        Option(
            "target",
            str,
            "TARGET",
            "A built-in adapter, file.py, package.module, or either with :NAME.",
            _SUBJECT,
        ),
    ] = None
    command: Annotated[
        str | None,
        Option(
            "exec", str, "COMMAND", "A process that speaks JSON lines.", _SUBJECT, keyword="command"
        ),
    ] = None
    results: Annotated[
        Path | None,
        Option("results", str, "FILE", "Answers computed elsewhere.", _SUBJECT | _FILE, Path),
    ] = None
    algorithms: Annotated[
        tuple[Algorithm, ...],
        Option("algorithm", _SEVERAL, "NAME", f"One of {', '.join(RULES)}.", read=algorithms_named),
    ] = ()
    rule: Annotated[
        Rule | None,
        Option(
            "rule",
            str,
            "FILE.py",
            "Hold it to a rule of your own, declared there.",
            Trait.PATH,
            _rule,
        ),
    ] = None
    dtypes: Annotated[
        tuple[FormatName, ...],
        Option("dtype", _SEVERAL, "NAME", f"One of {', '.join(FORMATS)}.", read=dtypes_named),
    ] = ()
    state_dtype: Annotated[
        FormatName | None,
        Option(
            "state-dtype",
            str,
            "NAME",
            "Hold state and arithmetic to this wider format.",
            Trait.SUITE | Trait.OF_TARGET,
            _dtype_named,
        ),
    ] = None
    dialect: Annotated[
        Dialect,
        Option(
            "dialect",
            str,
            "NAME|FILE",
            "The convention to hold to; reference if omitted.",
            read=load_dialect,
        ),
    ] = REFERENCE
    arguments: Annotated[
        dict[str, object],
        Option(
            "set",
            dict[str, Any],
            "NAME=VALUE",
            "Passed to the target.",
            Trait.OF_TARGET,
            dict,
            "arguments",
        ),
    ] = {}
    names: Annotated[
        dict[str, str],
        Option(
            "map",
            dict[str, str],
            "SETTING=NAME",
            "The target's name for a setting.",
            Trait.OF_TARGET,
            dict,
            "names",
        ),
    ] = {}
    cases: Annotated[
        tuple[str, ...],
        Option(
            "case",
            _SEVERAL,
            "ID",
            "Only this case, family or pattern.",
            Trait.SUITE | Trait.SELECTS,
            listed,
            "cases",
        ),
    ] = ()
    replay: Annotated[
        tuple[Path, ...],
        Option(
            "replay",
            _SEVERAL,
            "FILE",
            "Run saved cases, and no others.",
            _FILE | Trait.SELECTS,
            _paths,
        ),
    ] = ()
    vectors: Annotated[
        Path | None, Option("vectors", str, "FOLDER", "Your own set of vectors.", _FILE, Path)
    ] = None
    arrays: Annotated[
        str | None,
        Option("arrays", str, "KIND", "Give a kernel numpy, torch or jax arrays.", Trait.OF_TARGET),
    ] = None
    device: Annotated[str | None, Option("device", str, "NAME", "Such as cuda or cuda:1.")] = None
    strict: Annotated[bool, Option("strict", bool, "", "Let hazards fail the run.", read=bool)] = (
        False
    )
    timeout: Annotated[
        float, Option("timeout", float, "SECONDS", "For one case; 30 if omitted.", Trait.GATE)
    ] = 30.0
    baseline: Annotated[
        Path | None,
        Option(
            "baseline",
            str,
            "FILE",
            "Accept its known failures, and no change.",
            _FILE | Trait.OF_TARGET | Trait.GATE,
            Path,
        ),
    ] = None
    json: Annotated[Path | None, _report("json", "JSON")] = None
    junit: Annotated[Path | None, _report("junit", "JUnit XML")] = None
    markdown: Annotated[Path | None, _report("markdown", "Markdown")] = None
    html: Annotated[Path | None, _report("html", "one HTML page")] = None

    @classmethod
    def of(cls, request: Asked) -> "Options":
        if "rule" in request:
            rule = _rule(request["rule"])
            if set(algorithms_named(request.get("algorithm"))) - {rule.name}:
                raise UsageError("--rule is the algorithm to check, so leave out --algorithm")
            dialect = load_dialect(request.get("dialect", REFERENCE))
            if dialect != REFERENCE:
                raise UsageError("--rule is checked as it is written, so leave out --dialect")
            request = request | {
                "rule": rule,
                "algorithm": rule.name,
                "dialect": dialect.including(rule),
            }
        values: Asked = {
            field: option.read(request[option.key])
            for field, option in OPTIONS.items()
            if option.key in request
        }
        return cls(**values)


OPTIONS: dict[str, Option] = {
    field: hint.__metadata__[0]
    for field, hint in get_type_hints(Options, include_extras=True).items()
}


def having(traits: Trait) -> list[str]:
    """The keys of the options with any of these traits."""
    return [option.key for option in OPTIONS.values() if option.traits & traits]


def given(values: Mapping[str, object]) -> Asked:
    """Without the options that are left unsaid."""
    return {
        key: value
        for key, value in values.items()
        if value is not None and not (isinstance(value, list | tuple | dict) and not value)
    }


def from_keywords(keywords: Mapping[str, object], lacking: Trait) -> Asked:
    """From the keywords of a function that takes each option but those with these traits."""
    keys = {
        option.keyword or option.key.replace("-", "_"): option.key
        for option in OPTIONS.values()
        if not option.traits & lacking
    }
    if unknown := keywords.keys() - keys.keys():
        raise TypeError(f"unexpected keyword {min(unknown)!r}; expected one of {', '.join(keys)}")
    return given({keys[name]: value for name, value in keywords.items()})
