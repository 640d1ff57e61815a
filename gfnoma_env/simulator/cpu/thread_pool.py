"""The worker threads that step large batches.

With a `ThreadPoolExecutor` and no polling, a step of 2,048 or 4,096 cells of `layered` takes 17%
or 11% longer.

Numba's `prange` is not used: with torch loaded its OpenMP layer terminates forked children, and its
workqueue layer aborts when two Python threads enter it.
"""

import functools
import itertools
import os
import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np

from gfnoma_env.simulator.cpu.kernel import COUNTER_STRIDE


def count_usable_threads(num_threads: int | None) -> int:
    """Return `num_threads`, or by default the environment's limit, capped by the CPU affinity."""
    limit = num_threads or numba.config.NUMBA_NUM_THREADS
    openmp_limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if not num_threads and openmp_limit.isdecimal() and int(openmp_limit):
        limit = min(limit, int(openmp_limit))
    if hasattr(os, "sched_getaffinity"):  # Linux
        limit = min(limit, len(os.sched_getaffinity(0)))
    return limit


class _WorkerPool:
    """Threads that start on demand and serve every batch of the process."""

    def __init__(self) -> None:
        self.tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.latest_step = np.zeros(COUNTER_STRIDE, np.int64)
        self.step_numbers = itertools.count(1)
        self._worker_count = 0

    def start_workers(self, count: int) -> None:
        while self._worker_count < count:
            self._worker_count += 1
            threading.Thread(target=self._run_worker, name="gfnoma", daemon=True).start()

    def _run_worker(self) -> None:
        while True:
            self._run_task(*self.tasks.get())

    @staticmethod
    def _run_task(kernel: Callable[..., bool], arguments: Any, errors: list[Exception]) -> None:
        try:
            kernel(*arguments)
        except Exception as error:  # Only with Numba's bounds checks on.
            errors.append(error)


_get_worker_pool = functools.cache(_WorkerPool)
if hasattr(os, "register_at_fork"):  # A forked child inherits the queue but not its threads.
    os.register_at_fork(after_in_child=_get_worker_pool.cache_clear)


def run_on_threads(
    kernel: Callable[..., bool], thread_arguments: Sequence[tuple[Any, ...]], *common: Any
) -> None:
    """Call `kernel(*arguments, schedule, *common)` concurrently, the first on this thread."""
    pool = _get_worker_pool()
    pool.start_workers(len(thread_arguments) - 1)
    counters = np.zeros((len(thread_arguments) + 1) * COUNTER_STRIDE, np.int64)
    schedule = counters, pool.latest_step, next(pool.step_numbers)
    errors: list[Exception] = []
    try:
        for thread in range(1, len(thread_arguments)):
            arguments = *thread_arguments[thread], (*schedule, thread), *common
            pool.tasks.put((kernel, arguments, errors))
    finally:  # Also after an interrupt, since a queued task must not run into a later reset.
        while not kernel(*thread_arguments[0], (*schedule, 0), *common):
            if errors:
                raise errors[0]
            time.sleep(0)  # A worker was preempted in the middle of a tile.
