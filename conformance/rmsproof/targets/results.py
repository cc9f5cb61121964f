"""A target that has already run: a file of answers to `vectors export --inputs-only`."""

from collections import Counter
from difflib import get_close_matches
from pathlib import Path

from rmsproof_spec.formats import FORMATS, FormatName
from rmsproof_spec.rules import RULES, Algorithm

from ..errors import UsageError
from ..io.files import read_json
from ..io.typed import named
from ..model import protocol
from ..model.job import Description, Job, Offer, Target, TargetFailure, Trace
from ..model.options import Options
from ..vectors import store
from ..vectors.export import ResultsFile, digest, requests

SETS = {f"{a}/{fmt.name}": (a, fmt.name) for a in RULES for fmt in FORMATS.values()}


class Results(Target):
    """What was exported decides what is checked, so leaving answers out never narrows a check."""

    def __init__(self, path: Path, options: Options) -> None:
        unusable = (
            options.arguments,
            options.names,
            options.arrays,
            options.device,
            options.replay,
        )
        if any(unusable):
            raise UsageError("--results cannot take --set, --map, --arrays, --device or --replay")
        file = read_json(path, ResultsFile)
        try:
            dtypes, ids, newer = _exported(file, options.vectors)
            self._answers = _by_id(file.answers, ids)
        except ValueError as error:
            raise UsageError(f"{path}: {error}") from None
        offers = {
            algorithm: Offer(
                dtypes=tuple(own),
                declined=tuple(fmt.name for fmt in FORMATS.values() if fmt.name not in own),
                features=frozenset({"schedule", "accumulator"}),
                declared=True,
                unasked=frozenset(newer),
            )
            for algorithm, own in dtypes.items()
        }
        self.description = Description(file.name or str(path), offers)

    def run(self, job: Job) -> list[Trace]:
        if job.id not in self._answers:
            raise TargetFailure("missing-answer", "the results have no answer with this id")
        return protocol.traces(job, self._answers[job.id])


def _exported(
    results: ResultsFile, folder: Path | None
) -> tuple[dict[Algorithm, list[FormatName]], set[str], set[str]]:
    """The formats and the ids that were asked, and the ids that their sets have gained since."""
    digests, answered = results.inputs, {answer.id.strip().lower() for answer in results.answers}
    if not digests:
        raise ValueError("inputs: is empty; copy it from the export")
    dtypes: dict[Algorithm, list[FormatName]] = {}
    ids: set[str] = set()
    newer: set[str] = set()
    for name, theirs in {named(k, SETS, "set of inputs"): v for k, v in digests.items()}.items():
        algorithm, dtype = SETS[name]
        file = store.load(algorithm, dtype, folder)
        current = requests(file) if file else []
        # If the set has grown, the digest shows that the answers cover all that it had then.
        earlier = [request for request in current if request.id.lower() in answered]
        asked = next((r for r in (current, earlier) if digest(r) == theirs.strip().lower()), None)
        if not asked:
            raise ValueError(
                f"these answer other inputs for {name} ({theirs!r:.40}, not {digest(current)!r}):"
                " export them again, or name the set that they came from with --vectors"
            )
        dtypes.setdefault(algorithm, []).append(dtype)
        ids |= {request.id for request in asked}
        newer |= {request.id for request in current} - ids
    return dtypes, ids, newer


def _by_id(answers: list[protocol.Answer], ids: set[str]) -> dict[str, protocol.Answer]:
    spellings = {name.lower(): name for name in ids}
    meant = [a.id if a.id in ids else spellings.get(a.id.strip().lower(), a.id) for a in answers]
    for name, count in Counter(meant).items():
        if name not in ids:
            hint = "".join(f"; did you mean {c!r}?" for c in get_close_matches(name[:200], ids, 1))
            raise ValueError(f"no exported request has the id {name!r:.200}{hint}")
        if count > 1:
            raise ValueError(f"{name} is answered {count} times")
    return dict(zip(meant, answers, strict=True))
