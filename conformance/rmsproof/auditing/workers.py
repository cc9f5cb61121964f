"""Sharing work among the cores. Kernels release the interpreter's lock, so threads are enough."""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

WORTH_A_THREAD = 1 << 15  # updates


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

    def run(self, work: Callable[[], None], threads: int) -> None:
        # OpenMP ends the threads that a smaller team leaves out.
        if threads == self.size and self.library and (parallel := _parallel(self.library)):
            parallel(_Work(partial(_as_guest, work, threading.get_ident())), None, threads, 0)
            return
        futures = [_pool.submit(work) for _ in range(threads - 1)]
        work()
        for future in futures:
            if not future.cancel():  # one that has not begun has nothing left to do
                future.result()


@cache
def _parallel(library: str) -> Any:
    return getattr(ctypes.CDLL(library), "GOMP_parallel", None)


def _as_guest(work: Callable[[], None], host: int, _: object) -> None:
    if threading.get_ident() != host and not hasattr(_thread, "kept"):
        # Never released, or Python would make and destroy the thread's state at every call.
        _thread.kept = ctypes.pythonapi.PyGILState_Ensure()
    work()


def share_out(
    tasks: Iterator[Iterator[int]],
    updates: int,
    done: Callable[[int], None] = lambda count: None,
    team: Team | None = None,
) -> None:
    """Exhaust each task, and tell `done` what it yields. An error or Ctrl-C stops all at a yield."""
    lock, errors = threading.Lock(), list[BaseException]()

    def next_task() -> Iterator[int] | None:
        with lock:
            return next(tasks, None)

    def work() -> None:
        try:
            for task in iter(next_task, None):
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
