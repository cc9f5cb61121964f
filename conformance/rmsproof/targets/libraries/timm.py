"""timm's RMSpropTF, a torch optimizer that follows TensorFlow 1."""

import sys
from importlib import import_module
from importlib.metadata import distribution
from types import ModuleType

from rmsproof_spec.rules import Algorithm

from ...model.foreign import Implementation
from ...model.options import Options
from ..binding import Binding
from ..driver import Route
from .torch import SLOTS, route

_TIMM = distribution("timm")


def _optimizer() -> Implementation:
    """From timm's own files, but without `import timm`, which needs torchvision and every model."""
    package = sys.modules["rmsproof_timm_optim"] = ModuleType("rmsproof_timm_optim")
    package.__path__ = [str(_TIMM.locate_file("timm/optim"))]
    return import_module(f"{package.__name__}.rmsprop_tf").RMSpropTF


OPTIMIZERS = {"rmsprop": _optimizer()}


def built_in(algorithm: Algorithm, options: Options) -> Route:
    binding = Binding(OPTIMIZERS[algorithm], algorithm, options, ["x"])
    binding.nearest(
        lr_in_momentum=binding.convention.momentum != "lr-outside",
        decoupled_decay=binding.convention.weight_decay == "decoupled",
    )
    return route(binding, options, SLOTS[algorithm], timm=_TIMM.version)
