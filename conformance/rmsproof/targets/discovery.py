"""Finding out how a target wants to be called, where its signature does not say."""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

import numpy as np

from rmsproof_spec.formats import FORMATS, FormatName
from rmsproof_spec.rules import Algorithm, Settings

from ..model.job import Job, TargetFailure, Tensor, Trace, Unsupported
from .calls import contained

Way = TypeVar("Way")


def easy_job(algorithm: Algorithm, dtype: FormatName, *lengths: int, lr: float = 0.5) -> Job:
    """Two rounds that move every coordinate. The second has the learning rate `lr`."""
    settings = Settings(eps=0.125, rho=0.75 if algorithm == "rmsprop" else None)
    ones = (np.ones((3, d), FORMATS[dtype].dtype) for d in lengths)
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

    def __call__(self, job: Job) -> list[Trace]:
        return self.run(self.way(job), job)

    def way(self, job: Job) -> Way:
        if self.found is not None:
            return self.found
        answering: list[Way] = []
        raising: list[Way] = []
        for way in self.ways():
            outcome = self._outcome(way, job)
            # Damage to a buffer settles it too: another kind of array might only hide the damage.
            if outcome in ("moved", "gradient-overwritten", "buffer-overrun"):
                self.found = way
                return way
            (raising if outcome == "exception" else answering).append(way)
        return (answering or raising)[0]  # not kept: another format may fare better

    def _outcome(self, way: Way, job: Job) -> str:
        try:
            with contained():
                traces = self.run(way, easy_job(job.algorithm, job.dtype, *self.lengths(way)))
        except Unsupported:
            return "exception"
        except TargetFailure as failure:
            return failure.cause
        return "moved" if all((trace.x[-1] != trace.x[0]).any() for trace in traces) else "still"
