"""One self-contained JSON file of vectors, or of their inputs alone, for use without Python."""

import hashlib
from typing import Any, Literal

import msgspec
from msgspec import Struct

from rmsproof_spec.dialects import DIALECTS, Dialect
from rmsproof_spec.rules import CORE_RULES, RULES

from ..errors import UsageError
from ..io.files import SCHEMA_DRAFT
from ..model import protocol
from ..model.options import Options
from ..model.stored import VectorFile, version_for
from ..model.trial import Part, Trial
from . import store

Digests = dict[str, str]  # of the inputs, by "algorithm/format"


class Export(Struct, kw_only=True, forbid_unknown_fields=True):
    """Vectors with their exact values and bands: one set for each algorithm and format."""

    version: Literal[1, 2]
    license: str
    schema: dict[str, Any]
    sets: list[VectorFile]


class InputsExport(Struct, kw_only=True, forbid_unknown_fields=True):
    """Inputs alone. `schema` describes this file, and `results_schema` the file that answers it."""

    version: Literal[1]
    license: str
    inputs: Digests
    schema: dict[str, Any]
    results_schema: dict[str, Any]
    requests: list[protocol.Request]


class ResultsFile(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """An answer to every exported request, in any order. `inputs` is copied from the export."""

    version: Literal[1]
    inputs: Digests
    name: str = ""
    answers: list[protocol.Answer]


def requests(file: VectorFile) -> list[protocol.Request]:
    return [protocol.request(Trial((Part(vector.case()),)).job()) for vector in file.vectors]


def digest(asked: list[protocol.Request]) -> str:
    """It ignores the bands, so that answers stay valid for as long as the inputs do."""
    return hashlib.sha256(msgspec.json.encode(asked)).hexdigest()[:12]


def export(options: Options, inputs_only: bool) -> bytes:
    files, notice = _selected(options), (store.GOLDEN / "LICENSE").read_text("utf-8")
    document: Export | InputsExport
    if inputs_only:
        asked = {f"{file.algorithm}/{file.dtype}": requests(file) for file in files}
        document = InputsExport(
            version=1,
            license=notice,
            inputs={name: digest(some) for name, some in asked.items()},
            schema=protocol.schema(InputsExport),
            results_schema=protocol.schema(ResultsFile),
            requests=[request for some in asked.values() for request in some],
        )
    else:
        sets = _in_dialect(files, options.dialect)
        schema = {"$schema": SCHEMA_DRAFT} | msgspec.json.schema(Export)
        document = Export(
            version=version_for(file.algorithm for file in sets),
            license=notice,
            schema=schema,
            sets=sets,
        )
    return msgspec.json.encode(document).replace(b'{"id":"', b'\n{"id":"') + b"\n"


def _selected(options: Options) -> list[VectorFile]:
    from .sets import chosen, stored

    files = [
        file
        for file in stored(options.vectors, options.algorithms)
        if file.algorithm in options.dialect.conventions
    ]
    if not (options.algorithms or options.vectors):  # a reader of version 1 knows no others
        files = [file for file in files if RULES[file.algorithm] in CORE_RULES]
    try:
        return chosen(files, options.algorithms, options.dtypes)
    except UsageError as error:
        raise UsageError(f"{error} for the dialect {options.dialect.name!r}") from None


def _in_dialect(files: list[VectorFile], dialect: Dialect) -> list[VectorFile]:
    """The same cases, with the values and bands of this dialect's rule."""
    from .build import reads_x
    from .sets import FilePlan, compute

    if all(dialect == DIALECTS.get(file.dialect) for file in files):
        return files
    for algorithm in {file.algorithm for file in files}:
        if reads_x(dialect.convention(RULES[algorithm]).formulas(RULES[algorithm])[0].rule):
            raise UsageError(
                f"the dialect {dialect.name!r} has a step that depends on x, so its bands cannot"
                " be computed in advance: export with --inputs-only, and use check --results"
            )
    recipes = [FilePlan(f.algorithm, f.dtype, None, list(f.vectors), dialect) for f in files]
    return compute(recipes, lambda computed, total: computed)
