"""Sharing work among the cores. Kernels release the interpreter's lock, so threads are enough."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

WORTH_A_THREAD = 1 << 18  # updates


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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

    if updates < 2 * WORTH_A_THREAD or cores() == 1:
        return work()
    helpers = min(cores(), updates // WORTH_A_THREAD) - 1
    with ThreadPoolExecutor(helpers) as pool:
        try:
            futures = [pool.submit(work) for _ in range(helpers)]
            work()
            for future in futures:
                future.result()
        finally:
            stopped.set()
