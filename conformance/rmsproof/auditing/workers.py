"""Sharing work among the cores. Kernels release the interpreter's lock, so threads are enough."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

WORTH_A_THREAD = 1 << 15  # updates


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_pool = ThreadPoolExecutor(cores(), "rmsproof")  # its threads start when first needed


def share_out(
    tasks: Iterator[Iterator[int]], updates: int, done: Callable[[int], None] = lambda count: None
) -> None:
    """Exhaust each task, and tell `done` what it yields. An error or Ctrl-C stops all at a yield."""
    lock, stopped = threading.Lock(), threading.Event()

    def next_task() -> Iterator[int] | None:
        with lock:
            return next(tasks, None)

    def work() -> None:
        try:
            for task in iter(next_task, None):
                for count in task:
                    if stopped.is_set():
                        return
                    done(count)
        except BaseException:
            stopped.set()
            raise

    helpers = min(cores(), updates // WORTH_A_THREAD) - 1
    futures: list[Future[None]] = []
    try:
        futures += (_pool.submit(work) for _ in range(helpers))
        work()
        for future in futures:
            if not future.cancel():  # one that has not begun has nothing left to do
                future.result()
    finally:
        stopped.set()
