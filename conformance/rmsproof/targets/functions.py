"""Plain functions: a whole run in one call, or one step of a kernel."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from rmsproof_spec.rules import RULES, Algorithm

from ..model.job import Job, Offer, Trace
from ..model.options import Options
from .aliases import PLURALS, role_of
from .arrays import Arrays, declared_arrays, possible_arrays
from .binding import Binding
from .calls import is_intact, numbers
from .configs import with_config
from .discovery import Discovery
from .driver import USUAL_FORMATS, Route, play
from .kernels import Kernel, Manner, code_paths, kernel_features, manners


def function_binding(function: object, algorithm: Algorithm, options: Options) -> Binding:
    """With every role that a kernel may have. Without gradients or state, it must be a factory."""
    rule = RULES[algorithm]
    data = ("x", "g", *map(role_of, rule.state), "state", "t", "size", "indices", "config")
    by_order = ("x", "g", *map(role_of, rule.slots(())))
    return with_config(partial(Binding, function, algorithm, options, data, by_order), options)


def function_route(binding: Binding, options: Options) -> Route:
    arrays = declared_arrays(options, binding)
    discovery: Discovery[Any]
    if _is_kernel(binding):
        binding.complete("x")
        kind, features, paths = "one step", kernel_features(binding), code_paths(binding)
        discovery = Discovery(partial(manners, binding, arrays), partial(_steps, binding))
    else:
        whole = (binding.function, binding.algorithm, options, ("x", "g", "config"), ("x", "g"))
        binding = with_config(partial(Binding, *whole), options).complete("x", "g")
        kind, features, paths = "whole run", binding.features(), ("",)
        discovery = Discovery(partial(possible_arrays, arrays), partial(_whole_run, binding))
    offer = Offer(
        dtypes=USUAL_FORMATS,
        features=frozenset({"layout", "schedule", *features}),
        paths=paths,
        binding=f"{binding}, {kind}" + (f", {arrays}" if arrays else ""),
    )
    return Route(offer, discovery, (binding,), on_device=True)


def _is_kernel(binding: Binding) -> bool:
    """It takes a state, and that is not merely an option of a function that takes all gradients."""
    states = [name for role, name in binding.names.items() if role in (*binding.slots(), "state")]
    if any(name not in binding.parameters or binding.required(name) for name in states):
        return True
    unset = any(binding.parameters[name].default is None for name in states)
    return (unset or "config" in binding.names) and binding.names.get("g") not in PLURALS


def _steps(binding: Binding, manner: Manner, job: Job) -> list[Trace]:
    return play(job, partial(Kernel, manner, binding))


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
