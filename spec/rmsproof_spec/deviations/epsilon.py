"""Deviations in the denominator: where ε goes, and what it is."""

from ..rules.adaptive import EPS
from .deviation import (
    Constant,
    Deviation,
    Edit,
    around,
    replacing,
)
from .generated import fixed, misread, scaled


def _placed(name: str, says: str, edits: tuple[Edit, ...]) -> Deviation:
    return Deviation(name, "denominator", says, "build the denominator as expected", edits)


_bare_root = replacing("denominator", lambda a, at, r: a.sqrt(r))

DEVIATIONS = (
    Deviation(
        "eps-outside-root",
        "denominator",
        "ε is outside the root",
        "place ε as in the expected formula",
        (),
        needs=("denominator",),
    ),
    Deviation(
        "eps-inside-root",
        "denominator",
        "ε is inside the root",
        "write sqrt(r) + eps, not sqrt(r + eps)",
        replacing("denominator", lambda a, at, r: a.sqrt(a.add(r, at.s["eps"]))),
    ),
    _placed(
        "eps-squared-inside-root",
        "ε² is added inside the root",
        replacing("denominator", lambda a, at, r: a.sqrt(a.sum(r, a.square(at.s["eps"])))),
    ),
    _placed(
        "eps-twice",
        "ε is added both inside and outside the root",
        replacing(
            "denominator", lambda a, at, r: a.add(a.sqrt(a.add(r, at.s["eps"])), at.s["eps"])
        ),
    ),
    _placed(
        "eps-floor",
        "ε is a floor under the root's value, and is not added",
        replacing("denominator", lambda a, at, r: a.maximum(a.sqrt(r), at.s["eps"])),
    ),
    _placed(
        "eps-floor-inside-root",
        "ε is a floor under the accumulator, and is not added",
        replacing("denominator", lambda a, at, r: a.sqrt(a.maximum(r, at.s["eps"]))),
    ),
    _placed("eps-absent", "ε is not used", _bare_root),
    _placed(
        "eps-subtracted",
        "ε is subtracted from the root",
        replacing("denominator", lambda a, at, r: a.add(a.sqrt(r), -at.s["eps"])),
    ),
    _placed(
        "eps-accumulated",
        "ε is added to the stored accumulator in every round",
        _bare_root
        + around("accumulate", lambda k, old, a, at, g: a.add(old(a, at, g), at.s["eps"])),
    ),
    _placed(
        "eps-after-division",
        "ε is added to the step, after the division",
        _bare_root + around("step", lambda k, old, a, at, v: a.add(old(a, at, v), at.s["eps"])),
    ),
    _placed(
        "root-missing",
        "the accumulator is used without taking its root",
        replacing("denominator", lambda a, at, r: a.add(r, at.s["eps"])),
    ),
    _placed(
        "denominator-missing",
        "the gradient is not divided by anything: this is SGD",
        replacing("denominator", lambda a, at, r: a.number(1)),
    ),
    Deviation(
        "eps-subtracted-when-centered",
        "centred denominator",
        "when centred, ε is subtracted under the root",
        "add ε to r − m², not to m²",
        around(
            "denominator",
            lambda k, old, a, at, r: (
                a.sqrt(a.add(r, -at.s["eps"])) if "centered" in at.s else old(a, at, r)
            ),
        ),
        option="centered",
    ),
    fixed("eps", EPS, low=1e-40),
    scaled("eps", EPS, 10, "ε is multiplied by {k}, or the gradient is divided to the same effect"),
    misread(
        "eps",
        EPS,
        "clamped",
        "an ε below {k} is raised to that",
        lambda a, eps, k: a.maximum(eps, a.setting(k)),
        Constant("positive", 1e-7, low=1e-40, high=1),
    ),
    misread(
        "eps", EPS, "squared", "ε² is used in place of ε", lambda a, eps, k: a.sum(a.square(eps))
    ),
    misread("eps", EPS, "rooted", "√ε is used in place of ε", lambda a, eps, k: a.sqrt(eps)),
)
