"""Finding and reading a set of vectors, and the band that one stores."""

import hashlib
from functools import lru_cache
from pathlib import Path

import numpy as np
from msgspec import json
from msgspec.structs import asdict, replace

from rmsproof_spec import DomainError
from rmsproof_spec.band.bounds import Band, Run
from rmsproof_spec.formats import FORMATS, Array, FormatName
from rmsproof_spec.rules import CORE_RULES, RULES, Algorithm, Rule
from rmsproof_spec.tracing.scan import band

from ..errors import UsageError
from ..io.files import read_json
from ..model.case import Case
from ..model.stored import CaseFile, Inputs, Vector, VectorFile, version_for

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries the vectors inside the package; a checkout has them at its root.
GOLDEN = _PACKAGE / "golden" if (_PACKAGE / "golden").is_dir() else _PACKAGE.parents[1] / "vectors"


def path_of(folder: Path, algorithm: Algorithm, dtype: FormatName) -> Path:
    return folder / f"{algorithm}-{dtype}.json"


def load(algorithm: Algorithm, dtype: FormatName, folder: Path | None = None) -> VectorFile | None:
    """One file of a set. Only a user's own set may lack one."""
    if folder and not folder.is_dir():
        raise UsageError(f"{folder}: there is no such folder of vectors")
    if folder is None and algorithm not in RULES:
        return _unfilled(RULES[algorithm], dtype)
    path = path_of(folder or GOLDEN, algorithm, dtype)
    if folder and not path.exists():
        return None
    file = read_json(path, VectorFile)
    for vector in file.vectors:
        if not vector.id.startswith(f"{algorithm}/{dtype}/"):
            raise UsageError(f"{path}: case {vector.id!r} belongs in another file")
    if (actual := edition(file.vectors)) != file.edition:
        return replace(file, edition=f"{actual}, edited")
    return file


@lru_cache(8)
def _unfilled(rule: Rule, dtype: FormatName) -> VectorFile:
    """The designed cases of a user's own rule. In no dialect, their bands are computed when needed."""
    from ..cases.design import designed

    cases = designed(rule, FORMATS[dtype], 0)
    vectors = [Vector(**asdict(inputs), kills=[], expected=[]) for inputs in cases]
    return file_of(rule.name, dtype, vectors, 0, dialect="")


def file_of(
    algorithm: Algorithm, dtype: FormatName, vectors: list[Vector], seed: int | None, dialect: str
) -> VectorFile:
    return VectorFile(
        version=version_for([algorithm]),
        edition=edition(vectors),
        dialect=dialect,
        algorithm=algorithm,
        dtype=dtype,
        precision=FORMATS[dtype].precision,
        tiny=FORMATS[dtype].tiny,
        seed=seed,
        vectors=vectors,
    )


def edition(vectors: list[Vector]) -> str:
    return hashlib.sha256(json.encode(vectors)).hexdigest()[:12]


def load_cases(path: Path) -> list[Inputs]:
    cases = read_json(path, CaseFile).cases
    try:
        for inputs in cases:
            inputs.case()
    except DomainError as error:
        raise UsageError(f"{path}: {error}") from None
    if len({inputs.id for inputs in cases}) < len(cases):
        raise UsageError(f"{path}: two cases have the same id")
    return cases


def stored_band(vector: Vector, case: Case) -> Band:
    """The reference rule's band on every round of `case`, which is the vector's own."""
    listed = np.array([row.round - 1 for row in vector.expected], int)
    slots, has_gaps = list(case.rule.slots(case.settings)), len(set(listed)) < len(case.grads)
    if has_gaps and case.rule not in CORE_RULES:  # only theirs goes on from the accumulator alone
        return band(case.rule, case.model, case.run(np.broadcast_to(case.x, case.grads.shape)))
    values = np.empty((3 + 2 * len(slots), *case.grads.shape))
    unbounded = np.array([np.inf, *[-np.inf, np.inf] * (1 + len(slots))])[:, None]
    try:
        for t, row in zip(listed, vector.expected, strict=True):
            state = row.slots()
            ends = (end for name in slots for end in (state[name].lo, state[name].hi))
            stored = np.array([row.step, row.step_lo, row.step_hi, *ends], float)
            values[:, t] = np.where(np.isnan(stored), unbounded, stored).reshape(-1, len(case.x))
        if has_gaps:
            exact = np.array([row.accumulator for row in vector.expected], float)
            _fill_gaps(values, listed, exact, case)
    except (ValueError, LookupError):
        raise UsageError(f"vector {vector.id!r}: its expected rows do not fit its inputs") from None
    pairs = zip(values[3::2], values[4::2], strict=True)
    return Band(values[0], values[1], values[2], dict(zip(slots, pairs, strict=True)))


def _fill_gaps(values: Array, listed: Array, accumulators: Array, case: Case) -> None:
    """Carry the band on from each listed round to the next. All the gaps advance side by side."""
    if listed[0] != 0 or listed[-1] != len(case.grads) - 1 or (np.diff(listed) < 1).any():
        raise ValueError
    gaps = np.diff(listed) - 1
    offsets = np.arange(gaps.max())[:, None]
    rounds = np.minimum(listed[:-1] + 1 + offsets, listed[-1])  # (longest gap, gaps)
    # The band is monotonic in the accumulator, so its two ends speak for all between them.
    starts = np.stack([accumulators[:-1], values[3, listed[:-1]], values[4, listed[:-1]]])
    grads = np.broadcast_to(case.grads[rounds][:, None], (len(offsets), *starts.shape))
    run = Run(
        case.settings, case.lr[rounds][:, None, :, None], 0 * grads, grads, {"accumulator": starts}
    )
    b = band(case.rule, case.model, run)
    lo, hi = b.state["accumulator"]
    hull = (
        b.step[:, 0],
        b.step_lo.min(axis=1),
        b.step_hi.max(axis=1),
        lo.min(axis=1),
        hi.max(axis=1),
    )
    within = offsets < gaps
    values[:, rounds[within]] = np.stack(hull)[:, within]
