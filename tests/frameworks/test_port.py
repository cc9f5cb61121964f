"""The code that `port` prints, run on each real library beside the real source."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from rmsproof.port import port
from rmsproof.port.libraries import LIBRARIES

CONSTANT, SCHEDULE = (0.01,) * 6, (0.01, 0.01, 0.05, 0.05, 0.002, 0.002)

# How each source is built from the user's own arguments, with no help from `port`.
CALLS = {
    "torch": "import torch\nmake_optimizer = lambda p, lr: torch.optim.{torch}(p, lr, **{own})",
    "timm": "import timm\nmake_optimizer = lambda p, lr: timm.optim.RMSpropTF(p, lr, **{own})",
    "optax": "import optax\nmake_optimizer = lambda lr: optax.{optax}(lr, **{own})",
    "keras": "import keras\nmake_optimizer = lambda lr: keras.optimizers.{torch}(lr, **{own})",
    "tf1": "import tensorflow as tf\n"
    "make_optimizer = lambda lr: tf.compat.v1.train.{tf}Optimizer(lr, **{own})",
    "mlx": "import mlx.optimizers as o\nmake_optimizer = lambda lr: o.{torch}(lr, **{own})",
    "paddle": "import paddle\n"
    "make_optimizer = lambda p, lr: paddle.optimizer.{tf}(lr, parameters=p, **{own})",
    "onnx": "import onnx\nmake_optimizer = lambda lr: (onnx.helper.make_node('Adagrad', 'RTXGH', 'YK',"
    " domain='ai.onnx.preview.training', **{own}), lr, 0)",
}
CLASSES = {
    "rmsprop": {"torch": "RMSprop", "optax": "rmsprop", "tf": "RMSProp"},
    "adagrad": {"torch": "Adagrad", "optax": "adagrad", "tf": "Adagrad"},
}
RECIPES = [
    *((library, algorithm, {}) for library in LIBRARIES for algorithm in LIBRARIES[library]),
    ("tf1", "rmsprop", {"decay": 0.9, "epsilon": 1e-3}),
    ("tf1", "rmsprop", {"decay": 0.8, "epsilon": 1e-3, "momentum": 0.9, "centered": True}),
    ("tf1", "adagrad", {"initial_accumulator_value": 1e-4}),
    ("torch", "rmsprop", {"alpha": 0.5, "eps": 1e-3, "centered": True, "maximize": True}),
    ("torch", "rmsprop", {"eps": 1e-3, "momentum": 0.9}),
    ("torch", "rmsprop", {"eps": 1e-3, "weight_decay": 0.5, "maximize": True, "momentum": 0.5}),
    ("torch", "adagrad", {"eps": 0.1, "initial_accumulator_value": 0.25, "lr_decay": 0.5}),
    ("torch", "adagrad", {"eps": 1e-3, "weight_decay": 0.5}),
    ("timm", "rmsprop", {"eps": 1e-3, "momentum": 0.9, "lr_in_momentum": False}),
    ("timm", "rmsprop", {"momentum": 0.9, "weight_decay": 0.5, "decoupled_decay": True}),
    ("timm", "rmsprop", {"alpha": 0.5, "weight_decay": 0.5}),
    (
        "optax",
        "rmsprop",
        {"eps": 1e-3, "eps_in_sqrt": False, "initial_scale": 0.5, "momentum": 0.9},
    ),
    ("optax", "rmsprop", {"decay": 0.5, "initial_scale": 1e-3, "centered": True}),
    ("optax", "adagrad", {"eps": 1e-3, "initial_accumulator_value": 0.0}),
    ("keras", "rmsprop", {"rho": 0.5, "epsilon": 1e-3, "momentum": 0.5}),
    ("keras", "rmsprop", {"weight_decay": 0.5, "centered": True}),
    ("keras", "adagrad", {"weight_decay": 0.5, "epsilon": 0.1, "initial_accumulator_value": 1.0}),
    ("tf1", "rmsprop", {"epsilon": 0.0}),
    ("mlx", "rmsprop", {"alpha": 0.5, "eps": 1e-3}),
    ("paddle", "rmsprop", {"rho": 0.5, "momentum": 0.5, "centered": True, "weight_decay": 0.5}),
    (
        "paddle",
        "adagrad",
        {"epsilon": 1e-3, "weight_decay": 0.5, "initial_accumulator_value": 1e-8},
    ),
    ("onnx", "adagrad", {"epsilon": 1e-3, "decay_factor": 0.5, "norm_coefficient": 0.5}),
]
PORTS = [
    pytest.param(source, destination, algorithm, own, id=f"{source}-{destination}-{algorithm}-{n}")
    for n, (source, algorithm, own) in enumerate(RECIPES)
    for destination in LIBRARIES
    if algorithm in LIBRARIES[destination]
]


def codes(source, destination, algorithm, own):
    original = CALLS[source].format(own=own, **CLASSES[algorithm])
    return (source, original), (destination, str(port(source, destination, algorithm, own)))


def schedules(own):
    return (CONSTANT, SCHEDULE) if "momentum" in own and "weight_decay" not in own else (CONSTANT,)


@pytest.fixture(scope="module")
def iterates():
    wanted, found = defaultdict(dict), {}
    for case in PORTS:
        for library, code in codes(*case.values):
            wanted[library] |= dict.fromkeys((code, r) for r in schedules(case.values[3]))
    for library, runs in wanted.items():
        command = [sys.executable, Path(__file__).with_name("train.py"), library]
        done = subprocess.run(command, input=json.dumps(list(runs)), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        for (code, rates), x in zip(runs, json.loads(done.stdout.splitlines()[-1]), strict=True):
            found[library, code, rates] = np.array(x)
    return found


@pytest.mark.parametrize(("source", "destination", "algorithm", "own"), PORTS)
def test_the_printed_code_matches_as_it_says(iterates, source, destination, algorithm, own):
    remarks = port(source, destination, algorithm, own).remarks
    for rates in schedules(own):
        theirs, ours = (
            iterates[*code, rates] for code in codes(source, destination, algorithm, own)
        )
        wanted, steps = np.diff(theirs, axis=0), np.diff(ours, axis=0)
        # float32: the rounding of x, and of a step in which centring or momentum may cancel.
        noise = 1e-6 * abs(theirs).max(axis=0) + 1e-4 * abs(wanted)
        lost = [r for r in remarks if r.matches != "exactly"]
        lost = [r for r in lost if r.id != "schedule" or rates == SCHEDULE]
        if not lost:
            assert (abs(steps - wanted) <= noise).all()
        elif all(remark.ratio for remark in lost):
            ((low, high),) = (remark.ratio for remark in lost)
            # Weight decay makes later gradients depend on x, which is no longer the same.
            rounds = slice(1 if {"weight_decay", "norm_coefficient"} & own.keys() else None)
            size, moved = abs(wanted), steps * np.sign(wanted)
            assert ((low * size - noise <= moved) & (moved <= high * size + noise))[rounds].all()
        elif any(remark.id != "epsilon" for remark in lost):
            assert (abs(steps - wanted) > noise).any()


@pytest.mark.parametrize(
    "case",
    [
        ("keras", "torch", "rmsprop", {}),
        ("mlx", "keras", "rmsprop", {"alpha": 0.5, "eps": 1e-3}),
        (
            "torch",
            "optax",
            "adagrad",
            {"eps": 0.1, "initial_accumulator_value": 0.25, "lr_decay": 0.5},
        ),
    ],
)
def test_the_worst_ratio_is_nearly_reached(iterates, case):
    wanted, steps = (np.diff(iterates[*code, CONSTANT], axis=0) for code in codes(*case))
    clear = abs(wanted) > 1e-5
    ratios = steps[clear] / wanted[clear]
    (bounds,) = (remark.ratio for remark in port(*case).remarks if remark.ratio)
    assert (ratios.min(), ratios.max()) == pytest.approx(bounds, rel=0.01)
