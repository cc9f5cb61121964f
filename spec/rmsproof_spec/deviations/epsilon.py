"""Deviations in the denominator: where ε goes, and what it is."""

from .deviation import RMSPROP, Constant, Deviation, Edit, around, both, reads, stages


def _placed(name: str, says: str, apply: Edit) -> Deviation:
    return Deviation(name, "denominator", says, "build the denominator as expected", apply)


_bare_root = stages(denominator=lambda a, at, r: a.sqrt(r))

DEVIATIONS = (
    Deviation(
        "eps-outside-root",
        "denominator",
        "ε is outside the root",
        "place ε as in the expected formula",
        stages(),
    ),
    Deviation(
        "eps-inside-root",
        "denominator",
        "ε is inside the root",
        "write sqrt(r) + eps, not sqrt(r + eps)",
        stages(denominator=lambda a, at, r: a.sqrt(a.add(r, at.s.eps))),
    ),
    _placed(
        "eps-squared-inside-root",
        "ε² is added inside the root",
        stages(denominator=lambda a, at, r: a.sqrt(a.sum(r, a.square(at.s.eps)))),
    ),
    _placed(
        "eps-twice",
        "ε is added both inside and outside the root",
        stages(denominator=lambda a, at, r: a.add(a.sqrt(a.add(r, at.s.eps)), at.s.eps)),
    ),
    _placed(
        "eps-floor",
        "ε is a floor under the root's value, and is not added",
        stages(denominator=lambda a, at, r: a.maximum(a.sqrt(r), at.s.eps)),
    ),
    _placed(
        "eps-floor-inside-root",
        "ε is a floor under the accumulator, and is not added",
        stages(denominator=lambda a, at, r: a.sqrt(a.maximum(r, at.s.eps))),
    ),
    _placed("eps-absent", "ε is not used", _bare_root),
    _placed(
        "eps-subtracted",
        "ε is subtracted from the root",
        stages(denominator=lambda a, at, r: a.add(a.sqrt(r), -at.s.eps)),
    ),
    _placed(
        "eps-accumulated",
        "ε is added to the stored accumulator in every round",
        both(
            _bare_root,
            around("accumulate", lambda old, k, a, at, g: a.add(old(a, at, g), at.s.eps)),
        ),
    ),
    _placed(
        "eps-after-division",
        "ε is added to the step, after the division",
        both(_bare_root, around("finish", lambda old, k, a, at, v: a.add(old(a, at, v), at.s.eps))),
    ),
    _placed(
        "root-missing",
        "the accumulator is used without taking its root",
        stages(denominator=lambda a, at, r: a.add(r, at.s.eps)),
    ),
    _placed(
        "denominator-missing",
        "the gradient is not divided by anything: this is SGD",
        stages(denominator=lambda a, at, r: a.number(1)),
    ),
    Deviation(
        "eps-subtracted-when-centered",
        "centred denominator",
        "when centred, ε is subtracted under the root",
        "add ε to r − m², not to m²",
        around(
            "denominator",
            lambda old, k, a, at, r: (
                a.sqrt(a.add(r, -at.s.eps)) if at.s.centered else old(a, at, r)
            ),
        ),
        algorithms=RMSPROP,
        option="centered",
    ),
    Deviation(
        "eps-fixed",
        "eps",
        "ε is {k}, not what is passed",
        "use the ε that is passed",
        reads("eps", lambda a, s, k: a.setting(k)),
        Constant("positive", 1e-7, low=1e-40),
    ),
    Deviation(
        "eps-scaled",
        "eps",
        "ε is multiplied by {k}, or the gradient is divided to the same effect",
        "use ε and the gradient as they are passed",
        reads("eps", lambda a, s, k: a.rounded(s.eps * a.setting(k))),
        Constant("positive", 10, low=1e-6),
    ),
    Deviation(
        "eps-clamped",
        "eps",
        "an ε below {k} is raised to that",
        "use the ε that is passed",
        reads("eps", lambda a, s, k: a.maximum(s.eps, a.setting(k))),
        Constant("positive", 1e-7, low=1e-40, high=1),
    ),
    Deviation(
        "eps-squared",
        "eps",
        "ε² is used in place of ε",
        "use the ε that is passed",
        reads("eps", lambda a, s, k: a.sum(a.square(s.eps))),
    ),
    Deviation(
        "eps-rooted",
        "eps",
        "√ε is used in place of ε",
        "use the ε that is passed",
        reads("eps", lambda a, s, k: a.sqrt(s.eps)),
    ),
)
