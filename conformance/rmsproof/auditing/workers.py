"""Sharing work among the cores. Kernels release the interpreter's lock, so threads are enough."""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

WORTH_A_THREAD = 1 << 15  # updates
LINE = 64  # bytes, of the cache

# It does its work as it is exhausted, and yields how many updates it has dealt with.
Task = Iterator[int]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_pool = ThreadPoolExecutor(cores(), "rmsproof")  # its threads start when first needed
_Work = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_thread = threading.local()


class Team(NamedTuple):
    """So many threads. Those of an OpenMP `library` spin between its calls, and would keep ours from
    the cores: so they are given the work."""

    size: int
    library: str | None = None

    def run(self, work: Callable[[int], None], threads: int) -> None:
        """Call `work` with the number of each thread."""
        # OpenMP would end the threads that a smaller team leaves out.
        if threads == self.size > 1 and self.library and (openmp := _openmp(self.library)):
            host = threading.get_ident()

            def visit(_: object) -> None:
                if threading.get_ident() != host and not hasattr(_thread, "kept"):
                    # For good, or Python would make and destroy the thread's state at each call.
                    _thread.kept = ctypes.pythonapi.PyGILState_Ensure()
                    _thread.number = openmp.omp_get_thread_num()
                work(getattr(_thread, "number", 0))

            openmp.GOMP_parallel(_Work(visit), None, threads, 0)
            return
        futures = [_pool.submit(work, number) for number in range(1, threads)]
        work(0)
        for future in futures:
            if not future.cancel():  # one that has not begun has nothing left to do
                future.result()


@cache
def _openmp(library: str) -> ctypes.CDLL | None:
    loaded = ctypes.CDLL(library)
    return loaded if hasattr(loaded, "GOMP_parallel") else None


def share_out(
    queues: Sequence[Iterator[Task]],
    updates: int,
    done: Callable[[int], None] = lambda count: None,
    team: Team | None = None,
) -> None:
    """Exhaust each task, and tell `done` what it yields. An error or Ctrl-C stops all at a yield.

    Thread k begins with queue k, whose data may be in its cache, and then helps with the others.
    """
    lock, errors = threading.Lock(), list[BaseException]()

    def next_task(queue: Iterator[Task]) -> Task | None:
        with lock:
            return next(queue, None)

    def work(number: int) -> None:
        in_turn = (*queues[number:], *queues[:number])
        try:
            for task in chain(*(iter(partial(next_task, queue), None) for queue in in_turn)):
                for count in task:
                    if errors:
                        return
                    done(count)
        except BaseException as error:  # it could not travel through OpenMP
            errors.append(error)

    team = team or Team(cores())
    try:
        team.run(work, min(team.size, updates // WORTH_A_THREAD))
    except BaseException as error:
        errors.append(error)
    if errors:
        raise errors[0]
