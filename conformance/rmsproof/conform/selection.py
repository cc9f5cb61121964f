"""All the trials for one algorithm in one format."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from msgspec.structs import replace

from rmsproof_spec import DomainError
from rmsproof_spec.dialects import REFERENCE
from rmsproof_spec.formats import FORMATS, FormatName
from rmsproof_spec.rules import Rule

from ..cases.behaviours import behaviour_trials
from ..cases.extensions import extension_trials
from ..errors import UsageError
from ..model.options import Options
from ..model.stored import VectorFile
from ..model.trial import Part, Trial
from ..vectors import store

# 64 + 32 + … + 1: a full vector body, and the longest possible tail, at every SIMD width.
USUAL_LENGTH = 127
LONGEST_LAID_OUT = 64  # rounds; longer runs keep their own few coordinates
# Around 3·2¹⁰, a last block is full, one short, and one long, at every likely block size.
LENGTHS = (1, 2, 3, 8, 17, 64, 1001, 3071, 3072, 3073, 2**16, 2**17 + 29)


def trials_for(
    rule: Rule, dtype: FormatName, offered: frozenset[str], options: Options
) -> tuple[list[Trial], str]:
    """The trials that `options` select, but for the crossed ones; and the edition of their vectors."""
    convention = options.dialect.convention(rule)
    trials, edition = [], ""
    if options.replay:
        cases = (inputs.case() for path in options.replay for inputs in store.load_cases(path))
        trials = [
            Trial((Part(case),), "extension" if case.extensions else "core")
            for case in cases
            if (case.algorithm, case.dtype) == (rule.name, dtype)
        ]
    elif file := store.load(rule.name, dtype, options.vectors):
        trials, edition = list(_stored(file, "layout" in offered, options)), file.edition
        if options.vectors is None:
            for trial in extension_trials(rule, FORMATS[dtype], offered):
                (part,) = trial.parts
                trials.append(replace(trial, parts=(_widened(part, "layout" in offered),)))
            trials += behaviour_trials(rule, FORMATS[dtype], offered, convention)
    chosen = [
        trial
        for trial in trials
        if selects(options.cases, trial.case.id)
        and not any(convention.undefined(part.case.settings) for part in trial.parts)
    ]
    return chosen, edition


def selects(patterns: tuple[str, ...], case_id: str) -> bool:
    """A pattern is any run of whole parts of an id, such as `epsilon`, and may have wildcards."""
    return not patterns or any(fnmatchcase(f"/{case_id}/", f"*/{p.strip('/')}/*") for p in patterns)


def _widened(part: Part, lay_out: bool) -> Part:
    if lay_out and len(part.case.grads) <= LONGEST_LAID_OUT:
        return replace(part, shape=(max(USUAL_LENGTH, len(part.case.x)),))
    return part


def _stored(file: VectorFile, lay_out: bool, options: Options) -> Iterator[Trial]:
    parts = []
    for vector in file.vectors:
        try:
            case = vector.case()
        except DomainError as error:
            raise UsageError(f"{options.vectors or 'the golden vectors'}: {error}") from None
        band = store.stored_band(vector, case) if file.dialect == REFERENCE.name else None
        parts.append(Part(case, band))
    short = [part for part in parts if len(part.case.grads) <= LONGEST_LAID_OUT]
    yield from (Trial((_widened(part, lay_out),)) for part in parts)
    required = [part for part in short if part.case.tier == "required" and len(part.case.grads)]
    if lay_out and required:
        source = min(required, key=lambda part: part.case.family != "mixed")
        for length in LENGTHS:
            case = replace(source.case, id=f"{file.algorithm}/{file.dtype}/lengths/{length}")
            yield Trial((Part(replace(case, width=0), source.band, (length,)),))  # rows as long
