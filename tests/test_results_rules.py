"""The rules beyond the core go through `vectors export` and `check --results` too."""

import json

import msgspec
import numpy as np
import pytest

from command_line import rmsproof
from processes import verdict


def adam(x, grads, lr, beta1, beta2, eps):
    m = v = 0
    for t, (g, rate) in enumerate(zip(grads, lr, strict=False), 1):
        m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * (g * g)
        x = x - rate * (m / (1 - beta1**t) / (np.sqrt(v / (1 - beta2**t)) + eps))
        yield x


def rowwise(x, grads, lr, eps, shape, accumulator=0, average=np.mean):
    total = np.broadcast_to(accumulator, x.shape).reshape(shape)
    for g, rate in zip(grads, lr, strict=False):
        total = total + average(np.reshape(g * g, shape), axis=1, keepdims=True)
        x = x - rate * (g / (np.sqrt(total.ravel()) + eps))
        yield x


def checked(folder, algorithm, iterates):
    words = ("--inputs-only", "--algorithm", algorithm, "--dtype", "float64")
    exported, answers = json.loads(rmsproof("vectors", "export", *words).out), []
    for request in exported["requests"]:
        (tensor,) = request["tensors"]
        arrays = {name: np.array(tensor[name], float) for name in ("x", "grads")}
        with np.errstate(all="ignore"):
            rows = np.array([arrays["x"], *iterates(**tensor | arrays)]).astype(str)
        answers.append({"id": request["id"], "tensors": [{"x": rows.tolist()}]})
    results = {"version": 1, "inputs": exported["inputs"], "answers": answers}
    (folder / "results.json").write_bytes(msgspec.json.encode(results))
    return verdict("--results", folder / "results.json")


@pytest.mark.parametrize(("algorithm", "iterates"), [("adam", adam), ("rowwise-adagrad", rowwise)])
def test_right_answers_pass(tmp_path, algorithm, iterates):
    status, report = checked(tmp_path, algorithm, iterates)
    assert status == 0
    assert {r["algorithm"] for r in report["results"] if r["status"] == "pass"} == {algorithm}


def test_a_sum_for_the_mean_is_named(tmp_path):
    status, report = checked(tmp_path, "rowwise-adagrad", lambda **k: rowwise(**k, average=np.sum))
    assert (status, [finding["id"] for finding in report["findings"]]) == (1, ["sum-for-mean"])


@pytest.mark.parametrize(
    ("named", "version", "algorithms"),
    [
        ((), 1, {"rmsprop", "adagrad"}),
        (("--algorithm", "adam"), 2, {"adam"}),
        (("--algorithm", "rowwise-adagrad"), 2, {"rowwise-adagrad"}),
    ],
)
def test_an_export_goes_beyond_the_core_only_if_asked(named, version, algorithms):
    document = json.loads(rmsproof("vectors", "export", "--dtype", "float16", *named).out)
    assert document["version"] == version
    assert {file["algorithm"] for file in document["sets"]} == algorithms


def test_port_says_what_it_covers():
    status, _, error = rmsproof("port", "torch", "keras", "--algorithm", "adam")
    assert status == 2
    assert "port covers only RMSProp and AdaGrad, not Adam" in error
