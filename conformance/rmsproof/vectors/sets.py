"""Whole sets of vectors: building one, and verifying one against a fresh computation."""

import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, json
from msgspec.structs import replace

from rmsproof_spec.dialects import DIALECTS, REFERENCE, Dialect
from rmsproof_spec.formats import FORMATS, FormatName
from rmsproof_spec.rules import RULES, Algorithm

from ..cases.design import designed, is_required
from ..errors import UsageError
from ..io.files import read_json, write_atomically
from ..model.stored import Inputs, Vector, VectorFile, encode, schema
from . import store
from .build import reads_x, vector_file

GOLDEN_SEED = 0
SCHEMA = "schema.json"
Progress = Callable[[Iterable[VectorFile], int], Iterable[VectorFile]]


def every_file(algorithms: tuple[Algorithm, ...] = ()) -> list[tuple[Algorithm, FormatName]]:
    """Of the built-in rules, and of any other among these."""
    names = dict.fromkeys((*RULES, *algorithms))
    return list(product(names, (fmt.name for fmt in FORMATS.values())))


class FilePlan(Struct, frozen=True):
    """How one file is made: from the designed families at a seed, or from given cases."""

    algorithm: Algorithm
    dtype: FormatName
    seed: int | None
    cases: list[Inputs] = []
    dialect: Dialect = REFERENCE


File = TypeVar("File", FilePlan, VectorFile)


def chosen(
    files: list[File], algorithms: tuple[Algorithm, ...], dtypes: tuple[FormatName, ...]
) -> list[File]:
    """Those of these algorithms and formats, each of which must choose something. Empty: any."""
    kept = [
        file
        for file in files
        if file.algorithm in (algorithms or RULES) and file.dtype in (dtypes or FORMATS)
    ]
    found = {name for file in kept for name in (file.algorithm, file.dtype)}
    missing: list[str] = [name for name in (*algorithms, *dtypes) if name not in found]
    if missing or not kept:
        raise UsageError(" ".join(["there are no", *missing, "vectors"]))
    return kept


def recipes_for(cases: list[Inputs]) -> list[FilePlan]:
    """For a user's own cases. One that the model does not require becomes a hazard."""
    groups: dict[tuple[Algorithm, FormatName], list[Inputs]] = {pair: [] for pair in every_file()}
    for inputs in cases:
        case = inputs.case()
        if not case.id.startswith(prefix := f"{case.algorithm}/{case.dtype}/"):
            raise UsageError(f"case {case.id!r}: the id of a vector must begin with {prefix}")
        tiered = inputs if is_required(case) else replace(inputs, tier="hazard")
        groups.setdefault((case.algorithm, case.dtype), []).append(tiered)
    return [FilePlan(*pair, None, group) for pair, group in groups.items() if group]


def _make(recipe: FilePlan) -> VectorFile:
    algorithm, dtype, seed = recipe.algorithm, recipe.dtype, recipe.seed
    cases = recipe.cases if seed is None else designed(RULES[algorithm], FORMATS[dtype], seed)
    dialect = recipe.dialect if algorithm in RULES else recipe.dialect.including(RULES[algorithm])
    return vector_file(algorithm, dtype, cases, seed, dialect)


def _start_worker(lifeline: Connection) -> None:
    """It leaves Ctrl-C to its parent, and ends as soon as that lets go of the lifeline, or dies."""

    def end_with_parent() -> None:
        try:
            lifeline.poll(None)
        finally:
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()


def compute(recipes: list[FilePlan], progress: Progress) -> list[VectorFile]:
    if own := [RULES[recipe.algorithm] for recipe in recipes if recipe.algorithm not in RULES]:
        if reads_x(own[0]):
            raise UsageError(
                f"the step of {own[0].name} depends on x, so its bands cannot be computed in advance;"
                " check --rule needs no stored vectors"
            )
        return list(progress(map(_make, recipes), len(recipes)))  # a worker would not know the rule
    context, workers = get_context("spawn"), min(len(recipes), os.cpu_count() or 1)
    lifeline, held = context.Pipe(duplex=False)
    try:
        with (
            lifeline,
            ProcessPoolExecutor(workers, context, _start_worker, (lifeline,)) as pool,
            held,
        ):
            futures = [pool.submit(_make, recipe) for recipe in recipes]
            return list(progress((future.result() for future in futures), len(recipes)))
    except BrokenProcessPool:
        raise UsageError(
            "a worker process was killed, perhaps for lack of memory; nothing was written"
        ) from None


def members(folder: Path) -> list[Path]:
    """Every file that a set in this folder may have."""
    return [*(store.path_of(folder, *pair) for pair in every_file()), folder / SCHEMA]


def is_golden(folder: Path) -> bool:
    real = Path(os.path.realpath(folder))
    return real.exists() and real.samefile(store.GOLDEN)


def destinations(folder: Path, recipes: list[FilePlan]) -> list[Path]:
    """What `build` writes. Another's schema is passed over, but a set cannot do without a file."""
    paths = [store.path_of(folder, recipe.algorithm, recipe.dtype) for recipe in recipes]
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"--out needs a folder, and {folder} is a file")
    for path in paths:
        if _is_foreign(path, "edition", "dialect", "vectors"):
            raise UsageError(f"{path} is not a file of vectors, and would be lost; move it first")
    if not _is_foreign(folder / SCHEMA, "#/$defs/VectorFile"):
        paths.append(folder / SCHEMA)
    return paths


def _is_foreign(path: Path, *marks: str) -> bool:
    """Whether a file is there that lacks these marks of ours, as its keys or as its `$ref`."""
    if is_golden(path.parent) or not path.exists():
        return False
    try:
        document = read_json(path, dict[str, Any])
    except UsageError:
        return True
    return not all(mark in document or mark == document.get("$ref") for mark in marks)


def build(folder: Path, recipes: list[FilePlan], progress: Progress) -> list[VectorFile]:
    """Nothing is written until everything is computed."""
    paths, files = destinations(folder, recipes), compute(recipes, progress)
    for path, content in zip(paths, [*map(encode, files), schema()], strict=False):
        write_atomically(path, content)
    return files


def stored(folder: Path | None, algorithms: tuple[Algorithm, ...] = ()) -> list[VectorFile]:
    files = [
        file
        for pair in every_file(algorithms if folder else ())
        if (file := store.load(*pair, folder))
    ]
    if not files:
        raise UsageError(f"{folder}: holds no vectors")
    return files


def differences(files: list[VectorFile], golden: bool, progress: Progress) -> Iterator[str]:
    """Recompute everything, and name all that differs from what is stored."""
    recipes = []
    for file in files:
        if file.dialect not in DIALECTS:
            raise UsageError(f"cannot recompute vectors of the dialect {file.dialect!r}")
        seed, dialect = GOLDEN_SEED if golden else file.seed, DIALECTS[file.dialect]
        recipes.append(FilePlan(file.algorithm, file.dtype, seed, list(file.vectors), dialect))
    for old, new in zip(files, compute(recipes, progress), strict=True):
        changed = list(_changed(old.vectors, new.vectors))
        yield from changed
        if not changed and old != new:
            yield f"{old.algorithm}/{old.dtype}: the header, or the order of the cases, differs"


def _changed(old: list[Vector], new: list[Vector]) -> Iterator[str]:
    before, after = ({vector.id: vector for vector in vectors} for vectors in (old, new))
    for name in before | after:
        if name not in before or name not in after:
            yield f"{name}: {'is missing' if name in after else 'is not a designed case'}"
        elif fields := [
            field
            for field in Vector.__struct_fields__
            if json.encode(getattr(before[name], field)) != json.encode(getattr(after[name], field))
        ]:
            yield f"{name}: differs in {', '.join(fields)}"
