"""FBGEMM's embedding tables on the CPU, whose backward pass takes the row-wise AdaGrad step."""

import fbgemm_gpu
import numpy as np
import torch
from fbgemm_gpu import split_table_batched_embeddings_ops_training as tables
from msgspec.structs import replace

from rmsproof_spec.rules import Algorithm

from ...model.foreign import Native
from ...model.job import Sparse
from ...model.options import Options
from ..binding import Binding
from ..driver import Gradients, Optimizer, Route, stateful

OPTIMIZERS = {"rowwise-adagrad": tables.SplitTableBatchedEmbeddingBagsCodegen}

PRECISIONS = {"float32": tables.SparseType.FP32, "float16": tables.SparseType.FP16}
BEHAVIOURS = ("schedule", "accumulator", "shapes", "tensors", "absent", "sparse")


class Tables(Optimizer):
    """A table for each tensor. A gradient's rows are those of bags that look up one row each."""

    def build(self) -> None:
        weights = [torch.tensor(tensor.x) for tensor in self.tensors.values()]
        place = (tables.EmbeddingLocation.HOST, tables.ComputeDevice.CPU)
        keywords = self.keywords(x=[(*w.shape, *place) for w in weights])
        keywords["weight_decay_mode"] = tables.WeightDecayMode(keywords.get("weight_decay_mode", 0))
        fixed = {
            "optimizer": tables.OptimType.EXACT_ROWWISE_ADAGRAD,
            "weights_precision": PRECISIONS[self.job.dtype],
            "stochastic_rounding": False,
        }
        self.optimizer = self.binding.call(fixed | keywords)
        self.x = dict(zip(self.tensors, self.optimizer.split_embedding_weights(), strict=True))
        states = zip(self.tensors, self.optimizer.split_optimizer_states(), strict=True)
        self.sums = {i: state[0] for i, state in states}
        for (i, tensor), given in zip(self.tensors.items(), weights, strict=True):
            self.x[i].copy_(given)
            if "accumulator" in tensor.state:
                self.sums[i].copy_(torch.tensor(tensor.state["accumulator"][:, 0]))

    def step(self, t: int, grads: Gradients) -> None:
        if (lr := self.new_rate(t)) is not None:
            self.optimizer.set_learning_rate(lr)
        if not grads:
            return
        hits = [_as_rows(grads.get(i, tensor.x[:0])) for i, tensor in self.tensors.items()]
        batch = max(len(hit.rows) for hit in hits)  # the other tables get empty bags
        sizes = np.concatenate([[0], *(np.arange(batch) < len(hit.rows) for hit in hits)])
        indices = np.concatenate([hit.rows for hit in hits])
        padded = [np.pad(hit.values, ((0, batch - len(hit.rows)), (0, 0))) for hit in hits]
        pooled = self.optimizer(torch.tensor(indices), torch.tensor(np.cumsum(sizes)))
        pooled.backward(torch.tensor(np.hstack(padded, dtype=np.float32)))

    def exposed(self, i: int) -> dict[str, Native]:
        return {"accumulator": self.sums[i]}


def _as_rows(g: Native) -> Sparse:
    return g if isinstance(g, Sparse) else Sparse(np.arange(len(g)), g)


def built_in(algorithm: Algorithm, options: Options) -> Route:
    binding = Binding(OPTIMIZERS[algorithm], algorithm, options, ["x"], ["x"])
    modes = tables.WeightDecayMode
    decoupled = binding.convention.weight_decay == "decoupled"
    route = stateful(
        Tables,
        binding.nearest(weight_decay_mode=int(modes.DECOUPLE if decoupled else modes.L2)),
        BEHAVIOURS,
        dtypes=("float32", "float16"),
        versions={"fbgemm-gpu": fbgemm_gpu.__version__, "torch": torch.__version__},
    )
    offer = replace(route.offer, declined=("float64", "bfloat16"), row_unit=4)
    return replace(route, offer=offer)
