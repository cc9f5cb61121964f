"""`rmsproof prove`: check the theorems, or print the proof of one."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import UsageError
from . import shared

if TYPE_CHECKING:
    from rmsproof_spec.proofs.checking import Verdict

app = typer.Typer()

INSTALL_Z3 = 'pip install ".[z3]"'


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
    from rmsproof_spec.proofs import theorems
    from rmsproof_spec.proofs.checking import check

    from ..io.files import STANDARD_OUTPUT, write_json
    from ..io.typed import named

    second = None
    if z3 is not False and find_spec("z3"):
        from rmsproof_spec.proofs.smt import decide

        second = decide
    elif z3:
        raise UsageError(f"--z3 needs z3: {INSTALL_Z3}")
    book = theorems()
    try:
        chosen = list(book) if name is None else [named(name, list(book), "theorem")]
    except ValueError as error:
        raise UsageError(f"{error!s:.200}; `rmsproof prove` lists them all") from None

    def show(lines: Iterator[str]) -> None:
        if json != STANDARD_OUTPUT:
            typer.echo("\n".join(lines))

    verdicts = []
    for key in chosen:
        verdicts.append(verdict := check(book[key], second))
        show(_listed(verdict, max(map(len, book))) if name is None else _in_full(verdict))
    if name is None:
        show(_summary(verdicts, advise=z3 is None and second is None))
    passed = not any(verdict.failure for verdict in verdicts)
    if json:
        records = [_record(verdict) for verdict in verdicts]
        write_json(json, {"version": 1, "passed": passed, "theorems": records})
    raise typer.Exit(0 if passed else 1)


def _status(verdict: "Verdict") -> str:
    return "FAILED" if verdict.failure else " + ".join(verdict.checkers)


def _listed(verdict: "Verdict", width: int) -> Iterator[str]:
    yield f"{_status(verdict):12} {verdict.theorem.id:{width}}  {verdict.theorem.says}"
    if verdict.failure:
        yield f"{'':12} {verdict.failure}"


def _summary(verdicts: list["Verdict"], advise: bool) -> Iterator[str]:
    proved = [verdict for verdict in verdicts if not verdict.failure]
    twice = sum("z3" in verdict.checkers for verdict in proved)
    obligations = sum(len(verdict.obligations) for verdict in proved)
    yield (
        f"\n{len(proved)} of {len(verdicts)} theorems proved, from {obligations} obligations: "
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
    yield f"\nObligations: {len(verdict.obligations)}, checked by {_status(verdict)}."
    yield f"False twin, rejected: {text(theorem.twin, names)}"
    if example := _example(verdict):
        yield "Example: " + ", ".join(f"{name} = {value}" for name, value in example.items())


def _example(verdict: "Verdict") -> dict[str, str]:
    from rmsproof_spec.proofs.printing import text

    return {str(name): text(value) for name, value in verdict.example.items()}


def _record(verdict: "Verdict") -> dict[str, Any]:
    from rmsproof_spec.proofs.printing import text

    theorem = verdict.theorem
    return {
        "id": theorem.id,
        "says": theorem.says,
        "hypotheses": [text(claim) for claim in theorem.hypotheses],
        "statement": [text(claim) for claim in theorem.statement],
        "proved": verdict.failure is None,
        "failure": verdict.failure,
        "checkers": verdict.checkers,
        "obligations": len(verdict.obligations),
        "uses": [used.id for used in verdict.uses],
        "twin": text(theorem.twin),
        "example": _example(verdict),
    }
