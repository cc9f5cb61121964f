"""Plain functions: a whole run in one call, or one step of a kernel."""

from collections.abc import Iterator
from functools import partial
from inspect import Parameter
from itertools import islice
from typing import Any

from rmsproof_spec.rules import Algorithm

from ..model.job import Job, Offer, Trace
from ..model.options import Options
from .aliases import PLURALS
from .arrays import Arrays, declared_arrays, possible_arrays
from .binding import Binding
from .calls import is_intact, numbers
from .discovery import Discovery
from .driver import USUAL_FORMATS, Route, play
from .kernels import KERNEL_DATA, Kernel, kernel_features


def function_route(function: Any, algorithm: Algorithm, options: Options) -> Route:
    binding = Binding(function, algorithm, options, KERNEL_DATA, positional=("x", "g", "state"))
    if _is_kernel(binding):
        kind, features, run = "one step", kernel_features(binding), _steps
    else:
        binding = Binding(function, algorithm, options, ("x", "g"), positional=("x", "g"))
        kind, features, run = "whole run", binding.features(), _whole_run
    binding.complete("x", "g")
    arrays = declared_arrays(options, binding)
    offer = Offer(
        dtypes=USUAL_FORMATS,
        features=frozenset({"layout", "schedule", *features}),
        binding=f"{binding}, {kind}" + (f", {arrays}" if arrays else ""),
    )
    discovery = Discovery(lambda: possible_arrays(arrays), partial(run, binding))
    return Route(offer, discovery, (binding,), on_device=True)


def _is_kernel(binding: Binding) -> bool:
    """It takes a state, and that is not merely an option of a function that takes all gradients."""
    if "state" not in binding.names:
        return False
    state = binding.parameters.get(binding.names["state"])
    if state is None or state.default is Parameter.empty:
        return True
    return state.default is None and binding.names.get("g") not in PLURALS


def _steps(binding: Binding, arrays: Arrays, job: Job) -> list[Trace]:
    return play(job, partial(Kernel, arrays, binding))


def _whole_run(binding: Binding, arrays: Arrays, job: Job) -> list[Trace]:
    traces = []
    for tensor in job.tensors:
        rounds, shape = len(tensor.grads), tensor.x.shape
        x, grads, lr = arrays.copy(tensor.x), arrays.copy(tensor.grads), list(tensor.lr[:rounds])
        answer = binding.call(binding.keywords(job, tensor.settings, lr, x=x, g=grads))
        if isinstance(answer, Iterator):  # it may yield one array again and again, and never end
            answer = [numbers(row, shape, "an iterate") for row in islice(answer, rounds + 2)]
        rows = numbers(answer, (rounds + 1, *shape), "the result")
        traces.append(Trace(rows, overwritten=not is_intact(grads, tensor.grads)))
    return traces
