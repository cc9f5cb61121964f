from decimal import Decimal
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
import sympy

from rmsproof_spec import DomainError, iterates
from rmsproof_spec.domain import rational

GOOD = {"algorithm": "rmsprop", "x": [1, 2], "grads": [[1, 2], [3, 4]], "lr": 1, "rho": 0, "eps": 1}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"algorithm": "sgd"}, "algorithm: expected "),
        ({"rho": 1}, "rho: must be at least 0 and less than 1, got 1"),
        ({"rho": "-0.1"}, "rho: must be at least 0"),
        ({"rho": None}, "rho: rmsprop needs it"),
        ({"algorithm": "adagrad"}, "rho: adagrad has no such setting"),
        ({"eps": 0}, "eps: must be positive; 0 is allowed only for analysis"),
        ({"eps": -1, "analytic": True}, "eps: must be positive"),
        ({"eps": float("inf")}, "eps: expected a finite number"),
        ({"lr": 0}, "lr: must be positive"),
        ({"lr": True}, "lr: expected a finite number"),
        ({"lr": [1, -1]}, "lr, round 2: must be positive"),
        ({"lr": [1]}, "lr: has 1 values for 2 rounds"),
        ({"lr": [1, 1, 1]}, "lr: has 3 values for 2 rounds"),
        ({"lr": range(1, 4), "grads": "stream"}, "lr: has 3 values for 2 rounds"),
        ({"lr": [1], "grads": "stream"}, "lr: the schedule ends before round 2"),
        ({"x": []}, "x: needs at least one coordinate"),
        ({"x": 3}, "x: expected a list"),
        ({"x": {1, 2}}, "x: expected a list"),
        ({"x": [1, float("nan")]}, "x, coordinate 2: expected a finite number"),
        ({"x": [1, 2j]}, "x, coordinate 2: expected a finite number"),
        ({"grads": 5}, "grads: expected a list of rows"),
        ({"grads": [1.0, 2.0]}, "grads, round 1: expected a list"),
        ({"grads": [[1.0, 2.0], [3.0]]}, "grads, round 2: has 1 coordinates, but x has 2"),
        ({"grads": [[1.0, 2.0], [3.0, np.nan]]}, "grads, round 2, coordinate 2: expected a finite"),
        ({"grads": np.array([[np.inf, 2.0]])}, "grads, round 1, coordinate 1: expected a finite"),
        ({"grads": np.ones((1, 2, 1))}, "grads, round 1, coordinate 1: expected a finite"),
        ({"grads": np.ones((1, 2), bool)}, "grads, round 1, coordinate 1: expected a finite"),
        ({"grads": [[1, "1/0"]]}, "grads, round 1, coordinate 2: expected a finite"),
        ({"grads": [[1, "1e99999"]]}, "grads, round 1, coordinate 2: an exponent may be at most"),
        ({"grads": [[1, "1" * 5000]]}, "grads, round 1, coordinate 2: a number may have at most"),
        (
            {"grads": [[1, Decimal("1e999999999")]]},
            "round 1, coordinate 2: an exponent may be at most",
        ),
        ({"accumulator": [1, -1]}, "accumulator, coordinate 2: must not be negative"),
        ({"accumulator": [1]}, "accumulator: has 1 coordinates"),
        ({"momentum": 1}, "momentum: must be at least 0 and less than 1"),
        ({"centered": "yes"}, "centered: expected true or false"),
        ({"beta": 1}, "beta: rmsprop has no such setting"),
        ({"digits": 0}, "digits: must be a whole number"),
        ({"digits": 2.5}, "digits: must be a whole number"),
        ({"dialect": "nope"}, "dialect: expected one of"),
        ({"dialect": "onnx"}, "the dialect 'onnx' has no rmsprop"),
    ],
)
@pytest.mark.parametrize("digits", [None, 5])
def test_an_error_names_the_field_and_the_position(change, message, digits):
    arguments = GOOD | {"digits": digits} | change
    if isinstance(arguments["grads"], str):
        arguments["grads"] = iter(GOOD["grads"])
    with pytest.raises(DomainError) as error:
        list(iterates(**arguments))
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("value", "exact"),
    [
        ("0.1", Fraction(1, 10)),
        (" −1E-2 ", Fraction(-1, 100)),
        ("1/3", Fraction(1, 3)),
        ("0x1.8p-3", Fraction(3, 16)),
        ("-0X.8", Fraction(-1, 2)),
        (0.1, Fraction(3602879701896397, 2**55)),
        (Decimal("0.1"), Fraction(1, 10)),
        (np.float32(0.1), Fraction(13421773, 2**27)),
        (ml_dtypes.bfloat16(0.1), Fraction(205, 2**11)),
        (np.int64(3), 3),
        (np.array(0.5), Fraction(1, 2)),
        (sympy.Rational(2, 7), Fraction(2, 7)),
    ],
)
def test_numbers_are_the_rationals_that_they_spell(value, exact):
    assert rational(value, "v") == exact
