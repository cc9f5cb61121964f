"""TorchRec's RowWiseAdagrad, a torch optimizer."""

import logging
import runpy
from importlib.metadata import distribution

from rmsproof_spec.rules import Algorithm

from ...model.options import Options
from ..binding import Binding
from ..driver import Route
from .torch import route

_TORCHREC = distribution("torchrec")
# From its own file, since `import torchrec` needs all that distributed training does.
_NAMES = runpy.run_path(
    str(_TORCHREC.locate_file("torchrec/optim/rowwise_adagrad.py")), run_name=__name__
)
_NAMES["logger"].setLevel(logging.ERROR)  # it warns each time that it meets weight decay

OPTIMIZERS = {"rowwise-adagrad": _NAMES["RowWiseAdagrad"]}


def built_in(algorithm: Algorithm, options: Options) -> Route:
    binding = Binding(OPTIMIZERS[algorithm], algorithm, options, ["x"]).nearest()
    return route(binding, options, {"accumulator": "sum"}, torchrec=_TORCHREC.version)
