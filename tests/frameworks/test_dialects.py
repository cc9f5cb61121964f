"""A dialect fits its library exactly: change any one convention, and the library fails."""

import pytest
from msgspec.structs import asdict, replace

from rmsproof.conform.checking import examine
from rmsproof.model.options import Options
from rmsproof.targets import open_target
from rmsproof_spec.dialects import DIALECTS
from rmsproof_spec.rules import RULES

OTHER = {
    "epsilon": {"inside": "outside", "outside": "inside", "absent": "outside"},
    "momentum": {"lr-inside": "lr-outside", "lr-outside": "lr-inside"},
    "weight_decay": {"coupled": "decoupled", "decoupled": "coupled"},
}
SHOWN_BY = {"momentum": "momentum", "weight_decay": "weight-decay", "defaults": "defaults"}


def changes(convention):
    for field, other in OTHER.items():
        if value := getattr(convention, field):
            yield field, other[value]
    yield "start", convention.start + 0.01
    for name, value in asdict(convention.defaults).items() if convention.defaults else ():
        if value is not None:
            yield (
                "defaults",
                replace(convention.defaults, **{name: value * (0.99 if name == "rho" else 2)}),
            )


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
        changed = replace(dialect, **{algorithm: convention})
        choice = replace(options, dialect=changed, dtypes=(dtype,), cases=families)
        return any(
            result.status == "fail" for result in examine(target, RULES[algorithm], choice).results
        )

    # Beside AdaGrad's start value of 0.1, only float64 shows the default ε.
    dtype = "float64" if algorithm == "adagrad" and name in ("optax", "keras") else "float32"
    assert not failing(convention, dtype, "mixed", *SHOWN_BY.values())
    for field, value in changes(convention):
        changed = replace(convention, **{field: value})
        assert failing(changed, dtype, SHOWN_BY.get(field, "mixed")), (field, value)
