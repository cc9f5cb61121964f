"""A dialect fits its library exactly: change any one convention, and the library fails."""

import pytest
from msgspec.structs import replace

from rmsproof.conform.checking import examine
from rmsproof.model.options import Options
from rmsproof.targets import open_target
from rmsproof_spec.dialects import DIALECTS, Declared
from rmsproof_spec.rules import RULES, Domain

OTHER = {
    "epsilon": {"inside": "outside", "outside": "inside", "absent": "outside"},
    "momentum": {"lr-inside": "lr-outside", "lr-outside": "lr-inside"},
    "weight_decay": {"coupled": "decoupled", "decoupled": "coupled"},
}
SHOWN_BY = {
    "momentum": ("momentum",),
    "weight_decay": ("weight-decay",),
    "defaults": ("defaults",),
    "deviations": ("mixed", "amsgrad"),
}


def changes(convention, rule):
    placed = Declared("eps-before-correction") in convention.deviations  # it overrides `epsilon`
    for field, other in OTHER.items():
        if (value := getattr(convention, field)) in other and not (placed and field == "epsilon"):
            yield field, other[value]
    if "start" in rule.options:
        yield "start", convention.start + 0.01
    if convention.deviations:
        yield "deviations", ()
    for name, value in (convention.defaults or {}).items():
        factor = 0.99 if rule.settings[name].domain is Domain.FRACTION else 2
        yield "defaults", convention.defaults | {name: value * factor}


@pytest.mark.parametrize(
    ("name", "algorithm"),
    [
        (name, algorithm)
        for name, dialect in DIALECTS.items()
        for algorithm in dialect.conventions
        if name not in ("reference", "tfjs")
    ],
)
def test_every_convention_matters(name, algorithm):
    dialect = DIALECTS[name]
    convention = dialect.conventions[algorithm]
    # Opened once, under its own dialect, so that the adapter cannot follow the change.
    options = Options(algorithms=(algorithm,), dialect=dialect)
    target = open_target("tensorflow" if name == "tf1" else name, options)

    def failing(convention, dtype, *families):
        changed = replace(dialect, conventions={algorithm: convention})
        choice = replace(options, dialect=changed, dtypes=(dtype,), cases=families)
        return any(
            result.status == "fail" for result in examine(target, RULES[algorithm], choice).results
        )

    # Beside AdaGrad's start value of 0.1, only float64 shows the default ε.
    dtype = "float64" if algorithm == "adagrad" and name in ("optax", "keras") else "float32"
    if name == "fbgemm":  # which ignores weight decay in float32
        assert not failing(convention, "float16", "weight-decay")
    else:
        assert not failing(convention, dtype, "amsgrad", "momentum", "weight-decay")
    assert not failing(convention, dtype, "mixed", "defaults")
    for field, value in changes(convention, RULES[algorithm]):
        changed = replace(convention, **{field: value})
        assert failing(changed, dtype, *SHOWN_BY.get(field, ["mixed"])), (field, value)
