"""The Adagrad operator of ONNX, as its reference evaluator computes it."""

from typing import Any

import numpy as np
import onnx
from msgspec.structs import replace
from onnx.reference import ReferenceEvaluator

from rmsproof_spec.rules import Algorithm

from ...model.foreign import Native
from ...model.options import Options
from ..binding import Binding
from ..calls import require_intact
from ..driver import USUAL_FORMATS, Gradients, Optimizer, Route, stateful

_DOMAIN = "ai.onnx.preview.training"


def Adagrad(
    lr: float,
    size: int,
    epsilon: float | None = None,
    decay_factor: float | None = None,
    norm_coefficient: float | None = None,
) -> Any:
    """An evaluator for `size` tensors. `make_node` omits an attribute that is None."""
    inputs = ["R", "T", *(f"{kind}{i}" for kind in "XGH" for i in range(size))]
    outputs = [f"new {kind}{i}" for kind in "XH" for i in range(size)]
    attributes = {
        "epsilon": epsilon,
        "decay_factor": decay_factor,
        "norm_coefficient": norm_coefficient,
    }
    node = onnx.helper.make_node("Adagrad", inputs, outputs, domain=_DOMAIN, **attributes)
    return ReferenceEvaluator(node, opsets={_DOMAIN: 1})


OPTIMIZERS = {"adagrad": Adagrad}


class Onnx(Optimizer):
    def build(self) -> None:
        self.x = {i: tensor.x.copy() for i, tensor in self.tensors.items()}
        self.sums = {i: self.binding.first_state(v) for i, v in self.tensors.items()}
        self.evaluator = self.binding.call(self.keywords(size=len(self.x)))

    def step(self, t: int, grads: Gradients) -> None:
        feeds = {"R": np.asarray(self.groups[0].lr[t], self.job.dtype), "T": np.asarray(t)}
        for k, i in enumerate(self.x):
            feeds |= {f"X{k}": self.x[i], f"G{k}": np.array(grads[i]), f"H{k}": self.sums[i]}
        outputs = self.evaluator.run(None, feeds)
        for k, i in enumerate(self.x):
            self.x[i], self.sums[i] = outputs[k], outputs[len(self.x) + k]
        for k, i in enumerate(self.x):
            require_intact(feeds[f"G{k}"], grads[i])

    def exposed(self, i: int) -> dict[str, Native]:
        return {"accumulator": self.sums[i]}


def built_in(algorithm: Algorithm, options: Options) -> Route:
    route = stateful(
        Onnx,
        Binding(Adagrad, algorithm, options, ["size"]).nearest(),
        ["schedule", "accumulator", "shapes", "tensors"],
        dtypes=USUAL_FORMATS,
        versions={"onnx": onnx.__version__},
    )
    return replace(route, offer=replace(route.offer, declined=("float16", "bfloat16")))
