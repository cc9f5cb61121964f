"""Carrying a recipe from one library to another."""

import textwrap
from typing import Any, Literal

from msgspec import Struct

from rmsproof_spec.rules import RULES, Algorithm

from ..errors import UsageError
from ..io.typed import named
from .code import WRITERS, Writing
from .libraries import LIBRARIES, SIBLINGS
from .matching import Remark, nearest, span
from .recipe import Recipe, read


class Port(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    source: str
    destination: str
    algorithm: Algorithm
    exact: bool
    remarks: list[Remark]
    alternatives: list[str]  # other libraries in which nothing is lost, where this one is not exact
    code: str

    def __str__(self) -> str:
        """A Python module: the code, under comments that say how well it matches."""
        verdict = "exact, up to rounding" if self.exact else "not exact"
        paragraphs = [f"{self.algorithm} from {self.source} to {self.destination}: {verdict}."]
        paragraphs += map(_paragraph, self.remarks)
        if (sibling := SIBLINGS.get(self.destination)) in self.alternatives:
            constructor = LIBRARIES[sibling][self.algorithm].constructor
            paragraphs.append(f"Exact on the same tensors: {constructor}. Port to {sibling}.")
        if others := [name for name in self.alternatives if name != sibling]:
            paragraphs.append(f"Exact in other frameworks: {', '.join(others)}.")
        comment: dict[str, Any] = dict.fromkeys(("initial_indent", "subsequent_indent"), "# ")
        comments = (textwrap.fill(p, 88, break_on_hyphens=False, **comment) for p in paragraphs)
        return "\n#\n".join(comments) + f"\n\n{self.code}"


def _paragraph(remark: Remark) -> str:
    words = [remark.message]
    if remark.matches != "exactly":
        ratio = span(remark.ratio) if remark.ratio else "no bound"
        words = ["Mismatch.", *words, f"Ratio of this step to the source's: {ratio}."]
    return " ".join(words + [f"[{', '.join(remark.theorems)}]"] * bool(remark.theorems))


def port(source: str, destination: str, algorithm: Algorithm, arguments: dict[str, object]) -> Port:
    """`arguments` are the source's, by its own names; it has its defaults for the rest."""
    if not any(algorithm in optimizers for optimizers in LIBRARIES.values()):
        raise UsageError(
            f"port covers only RMSProp and AdaGrad, not {RULES[algorithm].title}. To see how two"
            f" libraries differ in it: rmsproof check LIBRARY --dialect OTHER --algorithm {algorithm}"
        )
    source, destination = _library(source, algorithm), _library(destination, algorithm)
    recipe = read(LIBRARIES[source][algorithm], algorithm, arguments)
    optimizer = LIBRARIES[destination][algorithm]
    fitted, remarks = nearest(recipe, optimizer)
    writing = Writing(fitted, optimizer)
    if writing.seed is not None:
        message = (
            f"The accumulator must start at {writing.seed:g}, not {optimizer.convention.start:g}."
            " There is no argument for that, so the code seeds the state."
        )
        remarks.insert(0, Remark("start", "exactly", message))
    exact = _is_exact(remarks)
    return Port(
        source=source,
        destination=destination,
        algorithm=algorithm,
        exact=exact,
        remarks=remarks,
        alternatives=[] if exact else [n for n in LIBRARIES if n != source and _suits(n, recipe)],
        code=WRITERS[destination](writing),
    )


def _library(spelt: str, algorithm: Algorithm) -> str:
    if spelt.lower() in ("tensorflow", "tf"):
        raise UsageError(
            f"{spelt}: say keras for tf.keras.optimizers, or tf1 for tf.compat.v1.train"
        )
    try:
        name = str(named(spelt, LIBRARIES, "library"))
    except ValueError as error:
        raise UsageError(str(error)) from None
    if algorithm not in LIBRARIES[name]:
        raise UsageError(f"{name} has no {algorithm}")
    return name


def _is_exact(remarks: list[Remark]) -> bool:
    return all(remark.matches == "exactly" for remark in remarks)


def _suits(library: str, recipe: Recipe) -> bool:
    optimizer = LIBRARIES[library].get(recipe.algorithm)
    return optimizer is not None and _is_exact(nearest(recipe, optimizer)[1])
