"""Whatever a file holds, a reader gives a value or a `UsageError`: never another exception."""

import copy
import json
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from rmsproof.conform.baseline import baseline_of, compared, read_baseline
from rmsproof.conform.selection import trials_for
from rmsproof.errors import UsageError
from rmsproof.model.dialect_files import dialect_bytes, read_dialect
from rmsproof.model.job import TargetFailure
from rmsproof.model.options import Options
from rmsproof.model.trial import Part, Trial
from rmsproof.run.problem import read_problem, solve
from rmsproof.targets.results import Results
from rmsproof.vectors import store
from rmsproof.vectors.export import digest, requests
from rmsproof_spec import DomainError
from rmsproof_spec.dialects import DIALECTS, REFERENCE
from rmsproof_spec.rules import RMSPROP
from sample_reports import FAILING

FUZZ = settings(max_examples=100, derandomize=True, database=None, deadline=None)

PROBLEM = {"algorithm": "rmsprop", "x": [0, 1], "grads": [[2, 0], [1, -3]], "lr": [0.1, 0.2]}
PROBLEM |= {"rho": 0.9, "eps": 1e-8, "momentum": 0.5, "centered": True, "accumulator": [0, 1]}
DIALECT = json.loads(dialect_bytes(Path("d.json"), DIALECTS["keras"]))
DIALECT["rmsprop"]["deviations"] = [{"name": "eps-fixed", "value": 1e-7}]

GOLDEN = store.load("rmsprop", "float32")
WORKED = next(vector for vector in GOLDEN.vectors if "/worked-example/" in vector.id)
VECTORS = json.loads(msgspec.json.encode(replace(GOLDEN, vectors=[WORKED])))
CASE = {k: v for k, v in VECTORS["vectors"][0].items() if k not in ("kills", "expected")}
ROWS = [[float(x) for x in row.x] for row in WORKED.expected]
RESULTS = {
    "version": 1,
    "inputs": {"rmsprop/float32": digest(requests(replace(GOLDEN, vectors=[WORKED])))},
    "answers": [{"id": WORKED.id, "tensors": [{"x": [WORKED.x, *ROWS]}]}],
}


def use_vectors(path):
    path.replace(store.path_of(path.parent, "rmsprop", "float32"))
    return trials_for(RMSPROP, "float32", frozenset(), Options(vectors=path.parent))


def use_results(path):
    store.path_of(path.parent, "rmsprop", "float32").write_text(json.dumps(VECTORS))
    with suppress(TargetFailure):
        return Results(path, Options(vectors=path.parent)).run(Trial((Part(WORKED.case()),)).job())


# Each sample, and a use of what is read: what a reader lets through must not break later.
READERS = {
    "vectors": (VECTORS, use_vectors),
    "cases": ({"version": 1, "cases": [CASE]}, store.load_cases),
    "results": (RESULTS, use_results),
    "problem": (PROBLEM, lambda path: solve(read_problem(path), REFERENCE, 5, False)),
    "dialect": (DIALECT, lambda path: dialect_bytes(path, read_dialect(path))),
    "baseline": (
        json.loads(msgspec.json.encode(baseline_of(FAILING))),
        lambda path: str(compared(FAILING, read_baseline(path))),
    ),
}

NEAR_MISSES = ["", " ", "1/0", "0x", "1e999999999", "-0", "nan", "١", "\ud800", "TRUE", "1_0"]
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.sampled_from(NEAR_MISSES),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def places(tree):
    keys = tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ()
    for key in keys:
        yield tree, key
        yield from places(tree[key])


def spliced(data, content):
    start = data.draw(st.integers(0, len(content)))
    return (
        content[:start]
        + data.draw(st.binary(max_size=4))
        + content[start + data.draw(st.integers(0, 8)) :]
    )


@pytest.mark.parametrize("kind", READERS)
def test_the_samples_are_sound(folder, kind):
    sample, use = READERS[kind]
    (folder / "f.json").write_text(json.dumps(sample))
    use(folder / "f.json")


@pytest.mark.parametrize("kind", READERS)
@FUZZ
@given(data=st.data())
def test_any_value_in_any_place(folder, kind, data):
    sample, use = copy.deepcopy(READERS[kind])
    options = list(places(sample))
    parent, key = options[data.draw(st.integers(0, len(options) - 1))]
    parent[key] = data.draw(VALUES)
    (folder / "f.json").write_text(json.dumps(sample))
    with suppress(UsageError, DomainError):
        use(folder / "f.json")


@pytest.mark.parametrize("kind", READERS)
@FUZZ
@given(data=st.data())
def test_any_damage_to_the_bytes(folder, kind, data):
    sample, use = READERS[kind]
    (folder / "f.json").write_bytes(spliced(data, json.dumps(sample).encode()))
    with suppress(UsageError, DomainError):
        use(folder / "f.json")


@FUZZ
@given(data=st.data())
def test_any_damage_to_toml(folder, data):
    path = folder / "f.toml"
    path.write_bytes(dialect_bytes(path, DIALECTS["keras"]))
    path.write_bytes(spliced(data, path.read_bytes()))
    with suppress(UsageError):
        read_dialect(path)
