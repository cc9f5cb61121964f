"""Finding out how a target wants to be called, where its signature does not say."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

import numpy as np
from msgspec.structs import replace

from rmsproof_spec.formats import FORMATS, FormatName
from rmsproof_spec.rules import RULES, Algorithm, Settings

from ..model.job import Job, TargetFailure, Tensor, Trace, Unsupported
from .calls import contained

Way = TypeVar("Way")


def easy_job(algorithm: Algorithm, dtype: FormatName, *lengths: int, lr: float = 0.5) -> Job:
    """Two rounds that move every coordinate. The second has the learning rate `lr`."""
    rule = RULES[algorithm]
    settings = Settings(
        **{name: rule.settings[name].values[0] for name in rule.core if name != "lr"}
    )
    ones = (np.ones((3, d, 2) if rule.by_rows else (3, d), FORMATS[dtype].dtype) for d in lengths)
    tensors = (Tensor(x=v[0], grads=v[1:], lr=(0.5, lr), settings=settings) for v in ones)
    return Job(id="trial", algorithm=algorithm, dtype=dtype, tensors=tuple(tensors))


class Discovery(Generic[Way]):
    """Runs jobs in the first way in which the target moves x at all, rightly or wrongly.

    The trial waits for the first job, so that a crash or a hang belongs to a case.
    """

    def __init__(
        self,
        ways: Callable[[], Iterable[Way]],
        run: Callable[[Way, Job], list[Trace]],
        lengths: Callable[[Way], tuple[int, ...]] = lambda way: (8,),
    ) -> None:
        self.ways, self.run, self.lengths = ways, run, lengths
        self.found: Way | None = None
        self._least_bad: dict[
            FormatName | None, Way
        ] = {}  # where none works, by the state's format

    def __call__(self, job: Job) -> list[Trace]:
        return self.run(self.way(job), job)

    def way(self, job: Job) -> Way:
        if self.found is not None:
            return self.found
        if (state := job.tensors[0].state_dtype) in self._least_bad:
            return self._least_bad[state]
        errors: dict[FormatName, list[tuple[Way, TargetFailure]]] = defaultdict(list)
        # A target that turns this format down may still show in another how it is to be called.
        for dtype in dict.fromkeys((job.dtype, *(fmt.name for fmt in FORMATS.values()))):
            answering: list[Way] = []
            for way in self.ways():
                try:
                    if self._moves(way, job.algorithm, dtype, state):
                        self.found = way
                        return way
                    answering.append(way)
                except Unsupported as reason:
                    errors[dtype].append((way, TargetFailure("exception", str(reason))))
                except TargetFailure as failure:
                    # Damage settles it too: another kind of array might only hide the damage.
                    if failure.cause == "buffer-overrun":
                        self.found = way
                        return way
                    if failure.cause == "exception":
                        errors[dtype].append((way, failure))
                    else:
                        answering.append(way)
            if answering:
                return answering[0]  # not kept: another format may fare better
        # It raises whatever is tried. Every kind of array has float32, so those errors say the most.
        self._least_bad[state] = max(errors["float32"], key=lambda pair: _telling(pair[1]))[0]
        return self._least_bad[state]

    def _moves(
        self, way: Way, algorithm: Algorithm, dtype: FormatName, state: FormatName | None
    ) -> bool:
        job = easy_job(algorithm, dtype, *self.lengths(way))
        tensors = tuple(replace(tensor, state_dtype=state) for tensor in job.tensors)
        with contained():
            traces = self.run(way, replace(job, tensors=tensors))
        ends = ((trace.overwritten, trace.x[0], trace.x[-1]) for trace in traces)
        return all(damaged or (np.isfinite(x) & (x != x0)).any() for damaged, x0, x in ends)


def _telling(failure: TargetFailure) -> bool:
    """Any other error may come from a wrong guess at the way."""
    return failure.message.startswith(("NameError", "UnboundLocalError", "NotImplementedError"))
