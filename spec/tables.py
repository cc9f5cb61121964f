"""Write SPEC.md's generated tables: `python spec/tables.py`."""

import re
from fnmatch import filter as matching
from pathlib import Path

from rmsproof.cases.behaviours import BEHAVIOURS
from rmsproof.cases.extensions import EXTENSIONS
from rmsproof.cases.families import FAMILIES
from rmsproof.io.files import write_atomically
from rmsproof_spec import trajectory
from rmsproof_spec.proofs import theorems

SPEC = Path(__file__).with_name("SPEC.md")
ALL_FAMILIES = {*FAMILIES, *EXTENSIONS, *BEHAVIOURS, "lengths", "defaults", "crossed"}

# Each requirement's theorems, and its families of cases.
EVIDENCE = {
    "R1": (
        "rmsprop-nonnegative adagrad-nonnegative *-defined *-positive",
        "gradient-range parameter-range rho epsilon",
    ),
    "R2": (
        "rmsprop-rule rmsprop-weights rmsprop-total-weight rmsprop-ceiling rmsprop-no-memory "
        "rmsprop-multiplier-rises",
        "rho spike long",
    ),
    "R3": ("adagrad-rule adagrad-sum adagrad-never-forgets adagrad-multiplier-*", "spike long"),
    "R4": (
        "*-rule *-descends *-step-bound *-step-bound-attained *-odd *-scale-free",
        "signs learning-rate everyday",
    ),
    "R5": ("eps-* *-not-eps-inside adagrad-eps-as-start", "epsilon"),
    "R6": ("*-zero-gradient", "zeros"),
    "R7": (
        "rmsprop-not-bias-corrected rmsprop-not-centred *-not-momentum *-not-nonzero-start",
        "signs zeros constant gradient-range",
    ),
    "R8": ("*-rule *-causal *-prefix *-no-further", "empty schedule"),
    "R9": ("*-coordinates *-quieter-coordinate", "mixed lengths"),
    "R10": ("*-constant *-constant-* worked-*", "constant worked-example"),
    "R11": ("*-band-round interval-complement-*", "rho learning-rate"),
    "R12": ("band-sum-* lerp-admitted *-band-width *-band-share", "spike long given-accumulator"),
    "R13": ("band-root-* band-addition-* band-quotient-* band-rounded-*", "exact-arithmetic"),
    "R14": ("*-band *-band-exact *-width band-flags-* band-void-* interval-* gamma-*", "long"),
    "R15": ("judge-* *-verdict *-passing-is-close witness-*", "parameter-range given-accumulator"),
    "R16": ("band-flags-*", "gradient-range parameter-range"),
    "R17": ("*-band", "hazard"),
    "R18": ("", "mixed lengths"),
    "R19": ("", "shapes strides tensor-lr"),
    "R20": ("", "tensors formats groups instances"),
    "R21": ("", "absent late"),
    "R22": ("", "resume given-accumulator"),
    "R23": ("*-zero-gradient", "sparse"),
    "R24": ("", "*"),
    "R25": ("", "crossed combined"),
    "R26": ("", "*"),
    "E1": ("", "maximize combined"),
    "E2": ("", "lr-decay combined"),
    "E3": ("", "weight-decay combined"),
    "E4": ("*-not-nonzero-start", "start combined"),
    "E5": ("centred-variance-nonnegative", "centered combined hazard"),
    "E6": ("momentum-constant-rate", "momentum combined"),
    "A1": ("adam-*", "settings zeros constant long"),
    "A2": ("", "settings exact-arithmetic"),
    "A3": ("", "amsgrad combined"),
    "A4": ("", "weight-decay combined"),
    "A5": ("", "mixed lengths sparse weight-decay"),
    "E7": ("eps-no-translation", "defaults"),
}


def _table(*rows: tuple[str, ...]) -> str:
    head, *body = ("| " + " | ".join(row) + " |\n" for row in rows)
    return head + "|" + " --- |" * len(rows[0]) + "\n" + "".join(body)


def _cited(patterns: str, known: set[str], requirement: str) -> str:
    for pattern in patterns.split():
        if not matching(known, pattern):
            raise ValueError(f"{requirement} cites {pattern}, which does not exist")
    return ", ".join(f"`{pattern}`" for pattern in patterns.split())


def evidence(text: str) -> str:
    requirements = re.findall(r"^\*\*([REA]\d+)\.", text, re.MULTILINE)
    if surplus := EVIDENCE.keys() - requirements:
        raise ValueError(f"there is evidence for {min(surplus)}, but no such requirement")
    ids, rows = set(theorems()), []
    for name in requirements:
        proved, tested = EVIDENCE.get(name, ("", ""))
        if not proved and not tested:
            raise ValueError(f"{name} has no evidence")
        rows.append((name, _cited(proved, ids, name), _cited(tested, ALL_FAMILIES, name)))
    return _table(("requirement", "theorems", "families of cases"), *rows)


def worked_example() -> str:
    def column(algorithm: str, **settings: str) -> list[tuple[str, str]]:
        quantities, grads = ("accumulator", "step"), [[2]] * 2
        settings |= {"lr": "0.1", "eps": "0"}
        _, *rows = trajectory(
            algorithm, [0], grads, quantities, digits=20, analytic=True, **settings
        )
        return [
            (f"{row['accumulator'][0].normalize():f}", f"{row['step'][0]:.10f}") for row in rows
        ]

    rounds = enumerate(zip(column("adagrad"), column("rmsprop", rho="0.9"), strict=True), 1)
    rows = [(str(t), *adagrad, *rmsprop) for t, (adagrad, rmsprop) in rounds]
    return _table(("t", "G_t", "AdaGrad's step", "r_t", "RMSProp's step"), *rows)


def regenerated(text: str) -> str:
    for name, table in (("example", worked_example()), ("evidence", evidence(text))):
        opening = f"<!-- generated: {name} -->\n"
        before, rest = text.split(opening)
        text = before + opening + table + rest[rest.index("<!-- end -->") :]
    return text


if __name__ == "__main__":
    write_atomically(SPEC, regenerated(SPEC.read_text("utf-8")).encode())
