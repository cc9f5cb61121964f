"""Faults of real libraries: each is reproduced, and each is found by the general checks."""

import numpy as np
import pytest
import torch

import rmsproof
from rmsproof.model.job import Job, Tensor
from rmsproof.model.options import Options, load_dialect
from rmsproof.targets import open_target
from rmsproof.targets.objects import adapter
from rmsproof_spec.formats import FORMATS
from rmsproof_spec.rules import Settings


def trace(library, algorithm, dtype, grads, path="", lr=0.01, **settings):
    grads = np.array(grads, FORMATS[dtype].dtype)
    x, rates = np.zeros_like(grads[0]), (lr,) * len(grads)
    tensor = Tensor(x=x, grads=grads, lr=rates, settings=Settings(**settings))
    job = Job(id="", algorithm=algorithm, dtype=dtype, tensors=(tensor,), path=path)
    return open_target(library, Options(dialect=load_dialect(library))).run(job)[0]


def hazards(library, algorithm, dtype):
    report = rmsproof.check(library, algorithm, dtype, library, cases="hazard", strict=True)
    return {(r.case.split("/")[-1], r.path): r for r in report.hazards}


@pytest.mark.parametrize(
    ("library", "dtype", "path", "g", "eps", "length", "hazard"),
    [
        ("torch", "float16", "fused", 0, 1e-10, 17, "eps-underflows"),
        ("paddle", "float32", "", 2e19, 1e-6, 9, "square-overflows"),
    ],
)
def test_a_result_that_depends_on_position(library, dtype, path, g, eps, length, hazard):
    x = trace(library, "adagrad", dtype, [[g] * length], path, eps=eps).x[1]
    assert np.isnan(x[0]) and x[-1] == 0  # the vector body, and the tail
    found = hazards(library, "adagrad", dtype)
    assert found[hazard, path].cause == "not-finite"
    report = rmsproof.check(library, "adagrad", dtype, library, cases=hazard, strict=True)
    assert "depends on the position" in report.findings[0].message


@pytest.mark.parametrize(
    ("library", "path"),
    [("torch", "for-loop"), ("keras", "eager"), ("mlx", "eager"), ("tensorflow", "dense")],
)
def test_eps_underflows_in_float16(library, path):
    assert np.isnan(trace(library, "rmsprop", "float16", [[0]], path, rho=0.9, eps=1e-8).x[1, 0])
    assert hazards(library, "rmsprop", "float16")["eps-underflows", path].cause == "not-finite"


def test_fused_adagrad_ignores_a_gradients_strides():
    def stepped(**path):
        p = torch.zeros(4, 5).t().requires_grad_()
        p.grad = torch.arange(20.0).reshape(5, 4) - 10
        torch.optim.Adagrad([p], lr=0.1, eps=1, **path).step()
        return p.detach()

    assert (stepped(fused=True) - stepped(foreach=False)).abs().max() > 0.1
    report = rmsproof.check("torch", "adagrad", "float32", cases=("strides", "shapes"))
    assert {(r.family, r.path) for r in report.failures} == {("strides", "fused")}


def test_a_centred_variance_rounds_below_zero():
    grads = [np.linspace(1, 2, 64)] * 200
    x = trace("torch", "rmsprop", "float32", grads, "for-loop", rho=0.9, eps=1e-8, centered=True).x
    assert np.isnan(x[-1]).any()
    found = hazards("torch", "rmsprop", "float32")
    assert found["centred-variance-negative", "for-loop"].cause == "not-finite"


def test_the_accumulator_stalls_in_bfloat16():
    assert (
        trace("torch", "adagrad", "bfloat16", [[1]] * 300, eps=1e-10).state["accumulator"][-1, 0]
        == 256
    )
    assert ("accumulator-stalls", "for-loop") in hazards("torch", "adagrad", "bfloat16")


@pytest.mark.parametrize(
    ("library", "paths"), [("tensorflow", ("dense",)), ("timm", ("for-loop", "foreach"))]
)
def test_the_accumulator_cancels(library, paths):
    x = trace(library, "rmsprop", "float32", [[100], [0.01]], paths[0], lr=1.0, rho=0.0, eps=1e-8).x
    assert x[1, 0] - x[2, 0] == pytest.approx(100)
    report = rmsproof.check(library, "rmsprop", "float32", library, cases=("spike", "mixed", "rho"))
    assert [(f.id, set(f.paths)) for f in report.findings] == [("accumulator-cancels", set(paths))]


@pytest.mark.parametrize("mode", ["L2", "DECOUPLE"])
def test_fbgemm_ignores_the_decay_of_float32_weights(mode):
    from fbgemm_gpu import split_table_batched_embeddings_ops_training as tables

    def after_a_zero_gradient(precision):
        table = tables.SplitTableBatchedEmbeddingBagsCodegen(
            [(1, 4, tables.EmbeddingLocation.HOST, tables.ComputeDevice.CPU)],
            optimizer=tables.OptimType.EXACT_ROWWISE_ADAGRAD,
            weights_precision=precision,
            learning_rate=0.5,
            weight_decay=0.5,
            weight_decay_mode=tables.WeightDecayMode[mode],
        )
        weights = table.split_embedding_weights()[0].fill_(1)
        table(torch.tensor([0]), torch.tensor([0, 1])).backward(torch.zeros(1, 4))
        return weights[0, 0]

    assert after_a_zero_gradient(tables.SparseType.FP32) == 1
    assert after_a_zero_gradient(tables.SparseType.FP16) < 0.8
    arguments = {"weight_decay_mode": int(tables.WeightDecayMode[mode])}
    report = rmsproof.check("fbgemm", cases=("mixed", "weight-decay"), arguments=arguments)
    assert [(f.id, f.dtypes) for f in report.findings] == [("weight-decay-ignored", ("float32",))]


def test_torchrec_has_no_state_for_a_group_added_late():
    first, late = (torch.zeros(2, 2, requires_grad=True) for _ in range(2))
    optimizer = adapter("torchrec").OPTIMIZERS["rowwise-adagrad"]([first])
    optimizer.add_param_group({"params": [late]})
    late.grad = torch.ones(2, 2)
    with pytest.raises(KeyError, match="sum"):
        optimizer.step()
    report = rmsproof.check("torchrec", dtype="float32", cases=("late", "tensors"))
    assert {result.family for result in report.failures} == {"late"}
