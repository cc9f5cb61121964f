"""`rmsproof prove`: check the theorems, or print the proof of one."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from functools import cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

from ..errors import UsageError
from . import shared
from .outputs import guard

if TYPE_CHECKING:
    from rmsproof_spec.proofs.book import Book
    from rmsproof_spec.proofs.checking import Verdict
    from rmsproof_spec.proofs.kernel import Theorem

app = typer.Typer()

INSTALL_Z3 = 'pip install ".[z3]"'
MAX_WORKERS = 4  # each checks again the lemmas that it needs, so more gain little
NEIGHBOURS = 3  # theorems that go to a worker together, as they share much of their algebra

Record: TypeAlias = dict[str, Any]  # one theorem in the JSON


@app.command("prove")
def prove(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[ID]", help="Check this theorem, and print its proof."),
    ] = None,
    z3: Annotated[
        bool | None,
        typer.Option("--z3/--no-z3", help="Prove each obligation again with z3; if installed."),
    ] = None,
    json: shared.Json = None,
) -> None:
    """Check every theorem of the specification."""
    from ..io.files import STANDARD_OUTPUT, write_json
    from ..io.typed import named

    def show(lines: Iterator[str]) -> None:
        if json != STANDARD_OUTPUT:
            typer.echo("\n".join(lines))

    guard({"json": json})
    twice = z3 is not False and find_spec("z3") is not None
    if z3 and not twice:
        raise UsageError(f"--z3 needs z3: {INSTALL_Z3}")
    _book.cache_clear()
    book = _book()
    if name is None:
        records = []
        for record in _in_parallel(partial(_work, twice=twice, in_full=bool(json)), list(book)):
            records.append(record)
            show(_listed(record, max(map(len, book))))
        show(_summary(records, advise=z3 is None and not twice))
    else:
        try:
            theorem = book[named(name, list(book), "theorem")]
        except ValueError as error:
            raise UsageError(f"{error!s:.200}; `rmsproof prove` lists them all") from None
        verdict = _check(theorem, twice)
        show(_in_full(verdict))
        records = [_record(verdict)]
    passed = all(record["proved"] for record in records)
    if json:
        write_json(json, {"version": 1, "passed": passed, "theorems": records})
    raise typer.Exit(0 if passed else 1)


def _check(theorem: "Theorem", twice: bool) -> "Verdict":
    from rmsproof_spec.proofs.checking import check

    if not twice:
        return check(theorem)
    from rmsproof_spec.proofs.smt import decide

    return check(theorem, decide)


def _in_parallel(work: Callable[[str], Record], names: list[str]) -> Iterator[Record]:
    pool = ProcessPoolExecutor(min(MAX_WORKERS, os.cpu_count() or 1), initializer=_start_worker)
    try:
        yield from pool.map(work, names, chunksize=NEIGHBOURS)
    except BrokenProcessPool:
        raise UsageError(
            "a process that was checking theorems died, so not all were checked"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    """A worker ends in silence on Ctrl-C, and does not outlive the command."""

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=end_with_parent, daemon=True).start()


@cache
def _book() -> "Book":
    """Theorems cannot be sent between processes, so a worker inherits them or states them again."""
    from rmsproof_spec.proofs import theorems

    return theorems()


def _work(name: str, twice: bool, in_full: bool) -> Record:
    verdict = _check(_book()[name], twice)
    return _record(verdict) if in_full else _outcome(verdict)


def _listed(record: Record, width: int) -> Iterator[str]:
    status = " + ".join(record["checkers"]) if record["proved"] else "FAILED"
    yield f"{status:12} {record['id']:{width}}  {record['says']}"
    if not record["proved"]:
        yield f"{'':12} {record['failure']}"


def _summary(records: list[Record], advise: bool) -> Iterator[str]:
    proved = [record for record in records if record["proved"]]
    twice = sum("z3" in record["checkers"] for record in proved)
    obligations = sum(record["obligations"] for record in proved)
    yield (
        f"\n{len(proved)} of {len(records)} theorems proved, from {obligations} obligations: "
        f"{twice} with two checkers, {len(proved) - twice} with one."
    )
    yield "Each proved theorem has an example of its hypotheses, and a false twin that was rejected."
    if advise:
        yield f"For a second checker: {INSTALL_Z3}"


def _in_full(verdict: "Verdict") -> Iterator[str]:
    from rmsproof_spec.proofs.printing import abbreviations, sentence, text

    theorem = verdict.theorem
    yield f"{theorem.id}: {theorem.says}"
    terms = (term for line in verdict.lines for term in line.terms)
    short = list(abbreviations(*theorem.hypotheses, *theorem.statement, *terms))
    names = {term: name for term, name, _ in short}
    if short:
        yield "\nWrite"
        yield from (f"  {name} for {definition}" for _, name, definition in short)
    for heading, claims in (("Given", theorem.hypotheses), ("Then", theorem.statement)):
        if claims:
            yield f"\n{heading}"
            yield from (f"  {text(claim, names)}" for claim in claims)
    yield "\nProof"
    yield from ("  " * (line.depth + 1) + sentence(line, names) for line in verdict.lines)
    if verdict.failure:
        yield f"\nFAILED: {verdict.failure}"
        return
    yield f"\nObligations: {len(verdict.obligations)}, checked by {' + '.join(verdict.checkers)}."
    yield f"False twin, rejected: {text(theorem.twin, names)}"
    if example := _example(verdict):
        yield "Example: " + ", ".join(f"{name} = {value}" for name, value in example.items())


def _example(verdict: "Verdict") -> dict[str, str]:
    from rmsproof_spec.proofs.printing import text

    return {str(name): text(value) for name, value in verdict.example.items()}


def _outcome(verdict: "Verdict") -> Record:
    return {
        "id": verdict.theorem.id,
        "says": verdict.theorem.says,
        "proved": verdict.failure is None,
        "failure": verdict.failure,
        "checkers": verdict.checkers,
        "obligations": len(verdict.obligations),
        "uses": [used.id for used in verdict.uses],
    }


def _record(verdict: "Verdict") -> Record:
    """The outcome, with the formulas, which are slow to print."""
    from rmsproof_spec.proofs.printing import text

    theorem = verdict.theorem
    return _outcome(verdict) | {
        "hypotheses": [text(claim) for claim in theorem.hypotheses],
        "statement": [text(claim) for claim in theorem.statement],
        "twin": text(theorem.twin),
        "example": _example(verdict),
    }
