"""Sharing work among the cores. Kernels release the interpreter's lock, so threads are enough."""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

WORTH_A_THREAD = 1 << 15  # updates

Team = Callable[[Callable[[], None], int], None]  # runs a function on up to so many threads at once


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_pool = ThreadPoolExecutor(cores(), "rmsproof")  # its threads start when first needed
_Work = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def own_team(work: Callable[[], None], threads: int) -> None:
    futures: list[Future[None]] = [_pool.submit(work) for _ in range(threads - 1)]
    work()
    for future in futures:
        if not future.cancel():  # one that has not begun has nothing left to do
            future.result()


@cache
def team_of(library: str) -> Team:
    """The OpenMP threads that this library uses, if any. Between its calls they spin, holding the
    cores, so that threads of our own would have to wait."""
    parallel: Any = getattr(ctypes.CDLL(library), "GOMP_parallel", None)
    if parallel is None:
        return own_team
    return lambda work, threads: parallel(_Work(lambda _: work()), None, threads, 0)


def share_out(
    tasks: Iterator[Iterator[int]],
    updates: int,
    done: Callable[[int], None] = lambda count: None,
    team: Team = own_team,
    most: int | None = None,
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
        except BaseException as error:  # it cannot travel through a foreign team
            errors.append(error)

    threads = min(most or cores(), updates // WORTH_A_THREAD)
    try:
        team(work, threads) if threads > 1 else work()
    except BaseException as error:
        errors.append(error)
    if errors:
        raise errors[0]
