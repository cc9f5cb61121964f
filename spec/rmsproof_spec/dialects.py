"""Dialects: frozen declarations of how a library means its optimizers to behave."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import Literal

from msgspec import Struct

from .deviations import Formula
from .domain import DomainError
from .rules import Rule, SettingName

# The deviation that each convention stands for. The others are the reference's own.
DEVIATION_OF = {
    "inside": "eps-inside-root",
    "absent": "eps-absent",
    "lr-inside": "lr-inside-momentum",
    "decoupled": "decoupled-decay",
}
# The forms between which a dialect may leave the choice, the reference's first; and each in words.
FORMS = {
    "momentum": {
        "lr-outside": "momentum with η outside the buffer",
        "lr-inside": "momentum with η inside the buffer",
    },
    "weight_decay": {"coupled": "coupled weight decay", "decoupled": "decoupled weight decay"},
}


class Declared(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A deviation by its name, with its constant if it has one."""

    name: str
    value: float | None = None


class Convention(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One algorithm in one dialect. An extension that it leaves undefined is not checked."""

    epsilon: Literal["outside", "inside", "absent"] = "outside"
    start: float = 0.0
    momentum: Literal["lr-outside", "lr-inside", "either"] | None = None
    weight_decay: Literal["coupled", "decoupled", "either"] | None = None
    centered: bool = False  # whether centring is defined: the variance r − m² then stands for r
    defaults: dict[SettingName, float | None] | None = None  # what it uses when given no arguments
    deviations: tuple[Declared, ...] = ()
    schedule: bool = True  # whether η may change from round to round
    overwrites_gradients: bool = False  # on purpose, as scratch space or to clear them

    @property
    def limits(self) -> list[str]:
        """What it excuses, in words."""
        declared = {
            "that there is no schedule": not self.schedule,
            "that gradients are overwritten on purpose": self.overwrites_gradients,
        }
        return [words for words, holds in declared.items() if holds]

    def formulas(self, rule: Rule) -> list[Formula]:
        """The formulas that conform: one, unless a form is left to the implementation."""
        forms = (FORMS[o] if o in self.open else [getattr(self, o)] for o in FORMS)
        start = [Declared("initial-accumulator", self.start)] if self.start else []
        formulas = []
        for choice in product([self.epsilon], *forms):
            formula = Formula(rule)
            chosen = (Declared(DEVIATION_OF[way]) for way in choice if way in DEVIATION_OF)
            for declared in (*chosen, *start, *self.deviations):
                formula = formula.having(declared.name, declared.value)
            formulas.append(formula)
        return formulas

    @property
    def open(self) -> list[str]:
        """The extensions whose form is left to the implementation."""
        return [option for option in FORMS if getattr(self, option) == "either"]

    def chosen(self, formula: Formula, extensions: Iterable[str]) -> dict[str, str]:
        """The form that a formula takes, for each of these extensions whose form is open."""
        return {option: form_of(formula, option) for option in self.open if option in extensions}

    def undefined(self, settings: Mapping[str, object]) -> str:
        """What in these settings has no meaning here; empty if nothing."""
        if self.epsilon == "absent" and settings.get("start") == 0:
            return "start = 0, with no ε"  # nothing would keep the divisor from 0
        lacking = (o for o in (*FORMS, "centered") if o in settings and not getattr(self, o))
        return min(lacking, default="")


def form_of(formula: Formula, option: str) -> str:
    usual, other = FORMS[option]
    return other if any(c.name == DEVIATION_OF[other] for c in formula.changes) else usual


def best_fit(formulas: Sequence[Formula], failures: Callable[[Formula], int]) -> Formula:
    """One form must serve for everything: the first of those under which least fails."""
    counts = {}
    for formula in dict.fromkeys(formulas):
        counts[formula] = failures(formula)
        if not counts[formula]:
            break
    return min(counts, key=counts.__getitem__)


def choices_in_words(rule: Rule, chosen: Mapping[str, str]) -> list[str]:
    """A note on the forms that `Convention.chosen` found, if there are any."""
    words = [FORMS[option][form] for option, form in chosen.items()]
    return [f"{rule.name} uses {' and '.join(words)}"] if words else []


class Dialect(Struct, frozen=True):
    name: str
    conventions: Mapping[str, Convention]  # by the name of the rule

    def convention(self, rule: Rule) -> Convention:
        if rule.name not in self.conventions:
            raise DomainError(f"the dialect {self.name!r} has no {rule.name}")
        return self.conventions[rule.name]

    def including(self, rule: Rule) -> "Dialect":
        """With a user's own rule, as it is written."""
        as_written = Convention(momentum="lr-outside", weight_decay="coupled", centered=True)
        return Dialect(self.name, {rule.name: as_written, **self.conventions})

    def require_defined(self, rule: Rule, settings: Mapping[str, object]) -> None:
        if undefined := self.convention(rule).undefined(settings):
            raise DomainError(f"{undefined}: the dialect {self.name!r} does not define it")


def _dialect(
    name: str, rmsprop: Convention | None, adagrad: Convention | None, **others: Convention
) -> Dialect:
    conventions = {"rmsprop": rmsprop, "adagrad": adagrad, **others}
    return Dialect(name, {rule: way for rule, way in conventions.items() if way})


REFERENCE = _dialect(
    "reference",
    Convention(momentum="either", weight_decay="either", centered=True),
    Convention(momentum="either", weight_decay="either"),
    adam=Convention(weight_decay="either"),
    adamw=Convention(weight_decay="decoupled"),
    **{"rowwise-adagrad": Convention(weight_decay="either")},
)

_ADAM: dict[SettingName, float | None] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
_EPS_UNCORRECTED = (Declared("eps-before-correction"),)
_UNCORRECTED = (Declared("corrections-missing"),)

_LIBRARIES = (
    _dialect(
        "torch",
        Convention(
            momentum="lr-outside",
            weight_decay="coupled",
            centered=True,
            defaults={"lr": 0.01, "rho": 0.99, "eps": 1e-8},
        ),
        Convention(weight_decay="coupled", defaults={"lr": 0.01, "eps": 1e-10}),
        adam=Convention(weight_decay="coupled", defaults=_ADAM | {"lr": 0.001}),
        adamw=Convention(
            weight_decay="decoupled", defaults=_ADAM | {"lr": 0.001, "weight_decay": 0.01}
        ),
    ),
    _dialect(
        "optax",
        Convention(
            epsilon="inside",
            momentum="lr-inside",
            centered=True,
            defaults={"rho": 0.9, "eps": 1e-8},
        ),
        Convention(epsilon="inside", start=0.1, defaults={"eps": 1e-7}),
        adam=Convention(defaults=_ADAM, deviations=(Declared("maximum-of-corrected"),)),
        adamw=Convention(weight_decay="decoupled", defaults=_ADAM | {"weight_decay": 1e-4}),
    ),
    _dialect(
        "keras",
        Convention(
            epsilon="inside",
            momentum="lr-inside",
            weight_decay="decoupled",
            centered=True,
            defaults={"lr": 0.001, "rho": 0.9, "eps": 1e-7},
        ),
        Convention(
            epsilon="inside",
            start=0.1,
            weight_decay="decoupled",
            defaults={"lr": 0.001, "eps": 1e-7},
        ),
        adam=Convention(
            weight_decay="decoupled",
            defaults=_ADAM | {"lr": 0.001, "eps": 1e-7},
            deviations=_EPS_UNCORRECTED,
        ),
        adamw=Convention(
            weight_decay="decoupled",
            defaults=_ADAM | {"lr": 0.001, "eps": 1e-7, "weight_decay": 0.004},
            deviations=_EPS_UNCORRECTED,
        ),
    ),
    _dialect(
        "tf1",
        Convention(
            epsilon="inside",
            start=1.0,
            momentum="lr-inside",
            centered=True,
            defaults={"rho": 0.9, "eps": 1e-10},
        ),
        Convention(epsilon="absent", start=0.1, defaults={}),
        adam=Convention(defaults=_ADAM | {"lr": 0.001}, deviations=_EPS_UNCORRECTED),
    ),
    _dialect(
        "tensorflow",  # its raw ops, which have no defaults
        Convention(epsilon="inside", momentum="lr-inside", centered=True),
        Convention(),
        adam=Convention(deviations=_EPS_UNCORRECTED),
    ),
    _dialect(
        "tfjs",
        Convention(
            epsilon="inside",
            momentum="lr-inside",
            centered=True,
            defaults={"rho": 0.9, "eps": 1e-7},
        ),
        Convention(
            epsilon="inside",
            start=0.1,
            defaults={"eps": 1e-7},
            deviations=(Declared("eps-fixed", 1e-7),),
        ),
    ),
    _dialect(
        "mlx",
        Convention(defaults={"rho": 0.99, "eps": 1e-8}),
        Convention(defaults={"eps": 1e-8}),
        adam=Convention(defaults=_ADAM, deviations=_UNCORRECTED),
        adamw=Convention(
            weight_decay="decoupled",
            defaults=_ADAM | {"weight_decay": 0.01},
            deviations=_UNCORRECTED,
        ),
    ),
    _dialect(
        "paddle",
        Convention(
            epsilon="inside",
            momentum="lr-inside",
            weight_decay="coupled",
            centered=True,
            defaults={"rho": 0.95, "eps": 1e-6},
        ),
        Convention(weight_decay="coupled", defaults={"eps": 1e-6}),
    ),
    _dialect(
        "timm",
        Convention(
            epsilon="inside",
            start=1.0,
            momentum="lr-inside",
            weight_decay="coupled",
            centered=True,
            defaults={"lr": 0.01, "rho": 0.9, "eps": 1e-10},
        ),
        None,
    ),
    _dialect("onnx", None, Convention(weight_decay="coupled", defaults={"eps": 1e-6})),
    Dialect(
        "torchrec",
        {
            "rowwise-adagrad": Convention(
                weight_decay="coupled", defaults={"lr": 0.01, "eps": 1e-10}
            )
        },
    ),
    Dialect(
        "fbgemm",  # an argument chooses the form of its weight decay
        {"rowwise-adagrad": Convention(weight_decay="either", defaults={"lr": 0.01, "eps": 1e-8})},
    ),
)

DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (REFERENCE, *_LIBRARIES)}
