"""Each library's optimizers: what their arguments mean, and what can be added around them."""

from typing import Any

from msgspec import Struct

from rmsproof_spec.dialects import DIALECTS, Convention
from rmsproof_spec.rules import Algorithm

# A switch chooses a field of the convention: (the field, its value if false, its value if true).
Switch = tuple[str, str, str]


class Constructor(Struct, frozen=True):
    constructor: str
    convention: Convention
    names: dict[str, str]  # its argument for each setting
    switches: dict[str, Switch] = {}
    wrapped: frozenset[str] = frozenset()  # settings and conventions that `code` builds around it
    beyond: dict[str, Any] = {}  # arguments that leave the rules, with the values that do not
    inert: tuple[str, ...] = ()  # arguments that do not change the mathematics
    takes_zero_eps: bool = True

    def can(self, field: str, value: str) -> bool:
        """Whether it can be made to follow this convention."""
        switched = (v for name, *values in self.switches.values() if name == field for v in values)
        return value in (getattr(self.convention, field), *switched, *self.wrapped)


def _declared(dialect: str, algorithm: Algorithm) -> Convention:
    return DIALECTS[dialect].conventions[algorithm]


def _names(*same: str, **own: str) -> dict[str, str]:
    return {"lr": "learning_rate", **own, **{name: name for name in same}}


_TORCH_INERT = ("foreach", "capturable", "differentiable")
_KERAS_BEYOND = dict.fromkeys(
    ("clipnorm", "clipvalue", "global_clipnorm", "gradient_accumulation_steps", "loss_scale_factor")
) | {"use_ema": False}
_KERAS_INERT = ("name", "ema_momentum", "ema_overwrite_frequency")  # while `use_ema` is off
_OPTAX_WRAPPED = frozenset({"maximize", "lr_decay", "coupled", "decoupled", "lr-outside"})

LIBRARIES: dict[str, dict[Algorithm, Constructor]] = {
    "torch": {
        "rmsprop": Constructor(
            "torch.optim.RMSprop",
            _declared("torch", "rmsprop"),
            _names("lr", "eps", "weight_decay", "momentum", "centered", "maximize", rho="alpha"),
            wrapped=frozenset({"decoupled"}),
            inert=_TORCH_INERT,
        ),
        "adagrad": Constructor(
            "torch.optim.Adagrad",
            _declared("torch", "adagrad"),
            _names(
                "lr",
                "eps",
                "lr_decay",
                "weight_decay",
                "maximize",
                start="initial_accumulator_value",
            ),
            wrapped=frozenset({"decoupled"}),
            inert=(*_TORCH_INERT, "fused"),
        ),
    },
    "timm": {
        "rmsprop": Constructor(
            "timm.optim.RMSpropTF",
            _declared("timm", "rmsprop"),
            _names("lr", "eps", "weight_decay", "momentum", "centered", rho="alpha"),
            switches={
                "decoupled_decay": ("weight_decay", "coupled", "decoupled"),
                "lr_in_momentum": ("momentum", "lr-outside", "lr-inside"),
            },
            beyond={"caution": False, "corrected_weight_decay": False},
            inert=("foreach",),
        ),
    },
    "optax": {
        "rmsprop": Constructor(
            "optax.rmsprop",
            _declared("optax", "rmsprop"),
            _names("eps", "centered", "momentum", rho="decay", start="initial_scale"),
            switches={"eps_in_sqrt": ("epsilon", "outside", "inside")},
            wrapped=_OPTAX_WRAPPED,
            beyond={"nesterov": False, "bias_correction": False},
        ),
        "adagrad": Constructor(
            "optax.adagrad",
            _declared("optax", "adagrad"),
            _names("eps", start="initial_accumulator_value"),
            wrapped=_OPTAX_WRAPPED,
        ),
    },
    "keras": {
        "rmsprop": Constructor(
            "keras.optimizers.RMSprop",
            _declared("keras", "rmsprop"),
            _names("rho", "momentum", "centered", "weight_decay", eps="epsilon"),
            beyond=_KERAS_BEYOND,
            inert=_KERAS_INERT,
            takes_zero_eps=False,
        ),
        "adagrad": Constructor(
            "keras.optimizers.Adagrad",
            _declared("keras", "adagrad"),
            _names("weight_decay", start="initial_accumulator_value", eps="epsilon"),
            wrapped=frozenset({"lr_decay"}),
            beyond=_KERAS_BEYOND,
            inert=_KERAS_INERT,
        ),
    },
    "tf1": {
        "rmsprop": Constructor(
            "tf.compat.v1.train.RMSPropOptimizer",
            _declared("tf1", "rmsprop"),
            _names("momentum", "centered", rho="decay", eps="epsilon"),
            inert=("use_locking", "name"),
        ),
        "adagrad": Constructor(
            "tf.compat.v1.train.AdagradOptimizer",
            _declared("tf1", "adagrad"),
            _names(start="initial_accumulator_value"),
            inert=("use_locking", "name"),
        ),
    },
    "mlx": {
        "rmsprop": Constructor(
            "mlx.optimizers.RMSprop",
            _declared("mlx", "rmsprop"),
            _names("eps", rho="alpha"),
            takes_zero_eps=False,
        ),
        "adagrad": Constructor(
            "mlx.optimizers.Adagrad",
            _declared("mlx", "adagrad"),
            _names("eps"),
            takes_zero_eps=False,
            wrapped=frozenset({"lr_decay"}),
        ),
    },
    "paddle": {
        "rmsprop": Constructor(
            "paddle.optimizer.RMSProp",
            _declared("paddle", "rmsprop"),
            _names("rho", "momentum", "centered", "weight_decay", eps="epsilon"),
            beyond={"grad_clip": None},
            inert=("name",),
        ),
        "adagrad": Constructor(
            "paddle.optimizer.Adagrad",
            _declared("paddle", "adagrad"),
            _names("weight_decay", eps="epsilon", start="initial_accumulator_value"),
            beyond={"grad_clip": None},
            inert=("name",),
        ),
    },
    "onnx": {
        "adagrad": Constructor(
            "onnx.helper.make_node",
            _declared("onnx", "adagrad"),
            _names(lr="R", eps="epsilon", lr_decay="decay_factor", weight_decay="norm_coefficient"),
        ),
    },
}

# Libraries whose optimizers take the same tensors, so that one can stand in for the other.
SIBLINGS = {"torch": "timm", "timm": "torch"}
