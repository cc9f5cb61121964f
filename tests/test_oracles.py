"""A sample of the oracles that `make verify` runs in full, and that they can fail."""

import importlib
from pathlib import Path

import numpy as np
import pytest
from gmpy2 import mpq

from rmsproof_spec.band import rounding

SAMPLE = 251


@pytest.fixture
def oracle(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "spec/oracles")
    with np.errstate(all="ignore"):
        yield importlib.import_module


@pytest.mark.parametrize(
    "name", ["spacing", "ends", "operations", "verdicts", "declarations", "every_input"]
)
def test_the_specification_agrees_with_each_oracle(oracle, name):
    assert sum(check() for _, check in oracle(name).checks(SAMPLE)) > 0


@pytest.mark.parametrize(("constant", "less"), [("SUM_FLUSHES", 0), ("APPROXIMATE_ROUNDINGS", 3)])
def test_some_input_leaves_a_narrower_band(oracle, monkeypatch, constant, less):
    monkeypatch.setattr(rounding, constant, less)
    with pytest.raises(AssertionError, match="leaves its band"):
        for _, check in oracle("every_input").checks(SAMPLE):
            check()


def test_a_fused_sum_is_rounded_once(oracle):
    f = oracle("machine").Machine("bfloat16")
    p, q = 1 + 2.0**-4, 1 + 2.0**-4
    assert mpq(p) * mpq(q) == 1 + mpq(1, 8) + mpq(1, 256)  # halfway between two numbers
    assert [f.fused(p, q, c) for c in (-(2.0**-100), 0.0, 2.0**-100)] == [1.125, 1.125, 1.1328125]


def test_a_rough_result_is_two_numbers_off_across_a_binade(oracle):
    less, more = oracle("machine").Machine("float16").roughly(np.array([1.0, -1 + 2.0**-11]))
    assert less.tolist() == [1 - 2.0**-10, -1 + 3 * 2.0**-11]
    assert more.tolist() == [1 + 2.0**-9, -1 - 2.0**-10]
