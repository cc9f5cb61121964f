import numpy as np
import pytest

from rmsproof_spec.formats import FLOAT16
from rmsproof_spec.rules import RMSPROP
from rmsproof_spec.tracing.loop import Loop, Program
from rmsproof_spec.tracing.recurrence import Recurrence, TracedFloating
from rmsproof_spec.tracing.tracer import Graph, Undecided, Varies


def evaluate(term, known, value):
    return Program([term], [known])(np.asarray(value))[0]


def test_the_rule_leaves_its_formula_with_the_settings_terms_apart():
    graph = Graph()
    rho, eps, _, _ = (graph.input(name, Varies.BY_ROUND, 0) for name in ("rho", "eps", "lr", "t"))
    for name in ("x", "g"):
        graph.input(name, Varies.BY_COORDINATE)
    recurrence = Recurrence(RMSPROP, graph, {"rho": rho, "eps": eps}, {})
    first = recurrence.round(TracedFloating(graph))
    loop, inputs = Loop(graph, [first.step]), {"rho": 0.9, "eps": 0, "lr": 0.1}
    steps = loop.run(loop.table(inputs, 2), {"g": np.full((2, 1), 2)}, loop.start(inputs, 1))
    assert steps.ravel() == pytest.approx([0.3162277660, 0.2294157339])
    assert sorted(v.op for v in loop.shared) == ["input"] * 3 + ["subtract"]
    operations = sorted(v.op for v in loop.round.terms)
    assert operations == ["add", "add", "divide", *["multiply"] * 4, "sqrt"]
    assert recurrence.round(TracedFloating(graph), first).step is first.step


def test_equal_terms_are_shared_and_known_ones_folded():
    graph = Graph()
    p, q = graph.input("p", Varies.BY_COORDINATE), graph.input("q", Varies.BY_COORDINATE, 0)
    assert p * q is q * p and p - q is not q - p
    assert np.maximum(q, 0) is q and np.maximum(p, 0) is not p and np.maximum(p, -p) is abs(p)
    assert np.where(q < 0, p, q) is q and (graph.term(2) * 3).is_constant(6)


def test_a_test_for_nan_is_never_folded():
    q = Graph().input("q", Varies.BY_COORDINATE, 0)
    for flag in (q == q, q > -1, q <= np.inf):
        assert not evaluate(flag, q, np.nan) and evaluate(flag, q, 1.0)


def test_a_branch_is_taken_only_where_the_range_decides_it():
    t = Graph().input("t", Varies.BY_ROUND, 0)
    assert np.maximum(t, 1) + 1 > 1
    with pytest.raises(Undecided):
        bool(t + 1 > 1)


def test_a_traced_ulp_is_the_formats_own():
    v = Graph().input("v", Varies.BY_COORDINATE)
    values = np.array([0, 1e-6, -1, 1.99, 2, np.inf, np.nan])
    assert evaluate(FLOAT16.ulp(v), v, values).tolist() == FLOAT16.ulp(values).tolist()
    assert FLOAT16.ulp(values)[:5].tolist() == [2**-14, 2**-14, 2**-10, 2**-10, 2**-9]
