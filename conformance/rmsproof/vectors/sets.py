"""Whole sets of vectors: building one, and verifying one against a fresh computation."""

import os
import signal
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from multiprocessing import get_context
from pathlib import Path

from msgspec import Struct, json
from msgspec.structs import replace

from rmsproof_spec.dialects import DIALECTS, REFERENCE, Dialect
from rmsproof_spec.formats import FORMATS, FormatName
from rmsproof_spec.rules import ALGORITHMS, Algorithm

from ..cases.design import designed, is_required
from ..errors import UsageError
from ..io.files import write_atomically
from ..model.stored import Inputs, Vector, VectorFile, encode, schema
from . import store
from .build import vector_file

GOLDEN_SEED = 0
Progress = Callable[[Iterable[VectorFile], int], Iterable[VectorFile]]
EVERY_FILE = tuple(product(ALGORITHMS, (fmt.name for fmt in FORMATS.values())))


class Recipe(Struct, frozen=True):
    """How one file is made: from the designed families at a seed, or from given cases."""

    algorithm: Algorithm
    dtype: FormatName
    seed: int | None
    cases: list[Inputs] = []
    dialect: Dialect = REFERENCE


def recipes_for(cases: list[Inputs]) -> list[Recipe]:
    """For a user's own cases. Each gets the tier that the model gives it, unless it is a hazard."""
    tiered = [c if is_required(c.case()) else replace(c, tier="hazard") for c in cases]
    recipes = [
        Recipe(
            algorithm, dtype, None, [c for c in tiered if c.id.startswith(f"{algorithm}/{dtype}/")]
        )
        for algorithm, dtype in EVERY_FILE
    ]
    return [recipe for recipe in recipes if recipe.cases]


def _make(recipe: Recipe) -> VectorFile:
    algorithm, dtype, seed = recipe.algorithm, recipe.dtype, recipe.seed
    cases = recipe.cases if seed is None else designed(algorithm, FORMATS[dtype], seed)
    return vector_file(algorithm, dtype, cases, seed, recipe.dialect)


def compute(recipes: list[Recipe], progress: Progress) -> list[VectorFile]:
    # Ctrl-C is for this process alone, which then ends its workers on leaving the block.
    workers, deaf = min(len(recipes), os.cpu_count() or 1), (signal.SIGINT, signal.SIG_IGN)
    with get_context("spawn").Pool(workers, signal.signal, deaf) as pool:
        return list(progress(pool.imap(_make, recipes), len(recipes)))


def build(folder: Path, recipes: list[Recipe], progress: Progress) -> list[VectorFile]:
    """Nothing is written until everything is computed."""
    files = compute(recipes, progress)
    for file in files:
        write_atomically(store.path_of(folder, file.algorithm, file.dtype), encode(file))
    write_atomically(folder / "schema.json", schema())
    return files


def stored(folder: Path | None) -> list[VectorFile]:
    files = [file for pair in EVERY_FILE if (file := store.load(*pair, folder))]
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
        recipes.append(Recipe(file.algorithm, file.dtype, seed, list(file.vectors), dialect))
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
