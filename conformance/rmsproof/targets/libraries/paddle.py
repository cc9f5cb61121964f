"""paddle.optimizer.RMSProp and Adagrad, and any subclass of paddle.optimizer.Optimizer."""

from typing import Any

import numpy as np
import paddle

from rmsproof_spec.rules import Algorithm

from ...model.foreign import Native
from ...model.options import Options
from ..binding import Binding
from ..calls import require_intact
from ..driver import Gradients, Optimizer, Route, stateful

OPTIMIZERS = {"rmsprop": paddle.optimizer.RMSProp, "adagrad": paddle.optimizer.Adagrad}

BEHAVIOURS = ("schedule", "shapes", "tensors", "absent", "resume")


def _tensor(values: object, dtype: str) -> Native:
    return paddle.to_tensor(np.array(values, np.float64, order="C")).astype(dtype)


def _numpy(tensor: Native) -> Any:
    return tensor.detach().astype("float64").numpy()


class Paddle(Optimizer):
    def build(self) -> None:
        for i, tensor in self.tensors.items():
            zeros = paddle.nn.initializer.Constant()
            self.x[i] = paddle.create_parameter(
                tensor.x.shape, self.job.dtype, default_initializer=zeros
            )
            self.x[i].set_value(_tensor(tensor.x, self.job.dtype))
        self.optimizer = self.binding.call(self.keywords(x=list(self.x.values())))

    def step(self, t: int, grads: Gradients) -> None:
        if (lr := self.new_rate(t)) is not None:
            self.optimizer.set_lr(lr)
        for i, p in self.x.items():
            p.clear_gradient(False)
            if i in grads:
                p.grad = _tensor(grads[i], self.job.dtype)
        # Saved state goes by generated names, which must come out as they would in a new process.
        with paddle.utils.unique_name.guard():
            self.optimizer.step()
        for i, g in grads.items():
            require_intact(_numpy(self.x[i].grad), g)

    def read(self, i: int) -> Native:
        return _numpy(self.x[i])

    def resume(self) -> None:
        saved = {name: value.clone() for name, value in self.optimizer.state_dict().items()}
        lr = self.optimizer.get_lr()  # a plain number is not part of the state
        self.optimizer = self.binding.call(self.keywords(x=list(self.x.values())))
        self.optimizer.set_lr(lr)
        self.optimizer.set_state_dict(saved)


def _route(binding: Binding) -> Route:
    return stateful(Paddle, binding, BEHAVIOURS, versions={"paddle": paddle.__version__})


def adopt(optimizer: object, algorithm: Algorithm, options: Options) -> Route:
    return _route(Binding(optimizer, algorithm, options, ["x"]).complete("x"))


def built_in(algorithm: Algorithm, options: Options) -> Route:
    return _route(Binding(OPTIMIZERS[algorithm], algorithm, options, ["x"]).nearest())
