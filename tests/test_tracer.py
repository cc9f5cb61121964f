import numpy as np
import pytest

from rmsproof_spec.formats import FLOAT16
from rmsproof_spec.rules import RULES, Round, Settings, State, advance
from rmsproof_spec.tracing.tracer import (
    OPERATIONS,
    Graph,
    TracedFloating,
    Undecided,
    Varies,
    needed,
)


def evaluate(term, inputs):
    values = {v.index: value for v, value in inputs}
    for v in needed([term]):
        if v.op != "input":
            args = (values[arg.index] for arg in v.args)
            values[v.index] = v.low if v.op == "constant" else OPERATIONS[v.op](*args)
    return values[term.index]


def operations(term, varies):
    return sorted(v.op for v in needed([term]) if v.args and v.varies == varies)


def test_the_rule_leaves_its_formula_with_the_settings_terms_apart():
    graph = Graph()
    rho, eps, lr = (graph.input(Varies.BY_RUN, 0) for _ in range(3))
    r, g = (graph.input(Varies.BY_COORDINATE) for _ in range(2))
    at = Round(Settings(eps=eps, rho=rho), State(0, r, 0, 0, 0), lr, None, g)
    step, _ = advance(RULES["rmsprop"], TracedFloating(graph), at)
    inputs = zip((rho, eps, lr, r, g), (0.9, 0, 0.1, 0.4, 2.0), strict=True)
    assert evaluate(step, inputs) == pytest.approx(0.2294157339)
    assert operations(step, Varies.BY_RUN) == ["subtract"]
    assert operations(step, Varies.BY_COORDINATE) == ["add"] * 2 + [
        "divide",
        *["multiply"] * 4,
        "sqrt",
    ]


def test_equal_terms_are_shared_and_known_ones_folded():
    graph = Graph()
    p, q = graph.input(Varies.BY_COORDINATE), graph.input(Varies.BY_COORDINATE, 0)
    assert p * q is q * p and p - q is not q - p
    assert np.maximum(q, 0) is q and np.maximum(p, 0) is not p and np.maximum(p, -p) is abs(p)
    assert np.where(q < 0, p, q) is q and (graph.term(2) * 3).is_constant(6)


def test_a_test_for_nan_is_never_folded():
    q = Graph().input(Varies.BY_COORDINATE, 0)
    for flag in (q == q, q > -1, q <= np.inf):
        assert not evaluate(flag, [(q, np.nan)]) and evaluate(flag, [(q, 1.0)])


def test_regrouping_hoists_the_factors():
    graph = Graph(regroup=True)
    v, k = graph.input(Varies.BY_COORDINATE), graph.input(Varies.BY_ROUND)
    chain = (v * k - v * k * 0.25) * 2
    assert operations(chain, Varies.BY_COORDINATE) == ["multiply"]
    assert evaluate(chain, [(v, 3.0), (k, 5.0)]) == 22.5


def test_a_branch_is_taken_only_where_the_range_decides_it():
    t = Graph().input(Varies.BY_ROUND, 0)
    assert np.maximum(t, 1) + 1 > 1
    with pytest.raises(Undecided):
        bool(t + 1 > 1)


def test_a_traced_ulp_is_the_formats_own():
    v, values = (
        Graph().input(Varies.BY_COORDINATE),
        np.array([0, 1e-6, -1, 1.99, 2, np.inf, np.nan]),
    )
    assert evaluate(FLOAT16.ulp(v), [(v, values)]).tolist() == FLOAT16.ulp(values).tolist()
    assert FLOAT16.ulp(values)[:5].tolist() == [2**-14, 2**-14, 2**-10, 2**-10, 2**-9]
