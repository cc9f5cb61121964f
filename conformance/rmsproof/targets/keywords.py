"""Whether `**kwargs` really takes the settings that it is given."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from rmsproof_spec.formats import Array

from ..model.job import TargetFailure, Unsupported
from .binding import Binding
from .calls import contained
from .discovery import easy_job
from .driver import Route


def without_idle_keywords(route: Route) -> Route:
    """Unbind each setting that is refused, or that does no more than a made-up keyword does."""
    described = route.offer.binding
    for binding in route.bindings:
        before = str(binding)
        for role in list(_idle(route, binding)):
            binding.assumed.remove(role)
            del binding.names[role]
            if role != "eps":
                raise binding.refusal(f"nothing takes {role}: **kwargs refuses it or ignores it")
        described = described.replace(before, str(binding))
    return replace(route, offer=replace(route.offer, binding=described))


def _idle(route: Route, binding: Binding) -> Iterator[str]:
    if not binding.assumed:
        return
    usual = _outcome(route, binding)
    if isinstance(usual, str):
        yield from (role for role in binding.assumed if f"keyword argument '{role}'" in usual)
        return
    binding.preset["no_such_setting"] = 0.5
    swallows = not isinstance(_outcome(route, binding), str)
    del binding.preset["no_such_setting"]
    if swallows and (usual[-1] != usual[0]).any():
        varied = ((role, _outcome(route, binding, role)) for role in binding.assumed)
        yield from (role for role, x in varied if np.array_equal(x, usual))


def _outcome(route: Route, binding: Binding, halved: str = "") -> Array | str:
    """The iterates of an easy run, with one setting halved; or else what went wrong."""
    job = easy_job(binding.algorithm, "float32", 8, lr=0.5)
    (tensor,) = job.tensors
    tensor = replace(tensor, grads=tensor.grads * np.array([[1], [3]], np.float32))
    if halved == "lr":
        tensor = replace(tensor, lr=(0.25, 0.25))
    elif halved:
        tensor = replace(tensor, settings=tensor.settings | {halved: tensor.settings[halved] / 2})
    try:
        with contained():
            return route.run(replace(job, tensors=(tensor,), path=route.offer.paths[0]))[0].x
    except (TargetFailure, Unsupported) as error:
        return str(error)
