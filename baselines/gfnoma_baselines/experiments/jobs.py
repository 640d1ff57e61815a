"""Execution of independent jobs in this process, in spawned processes or on a Dask cluster."""

import collections
import contextlib
import importlib.util
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import cloudpickle

from gfnoma_env import InputError, validation

Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result")

_MAX_ATTEMPTS = 2


class JobOutcome(NamedTuple, Generic[Key, Result]):
    """A job's key, with its result or the exception that it raised."""

    key: Key
    result: Result | None
    error: BaseException | None


class WorkerDiedError(RuntimeError):
    """The worker process terminated during every attempt at a job."""


def validate_workers(workers: int | None, scheduler: str | None) -> int | None:
    """Return `workers`, or raise `InputError` if it is out of range or given with `scheduler`."""
    workers = validation.Nullable(validation.IntRange(1, 1024))("workers", workers)
    if workers and scheduler is not None:
        raise InputError(f"workers={workers} counts local processes and excludes scheduler.")
    return workers


def run_jobs(
    jobs: Mapping[Key, Callable[[], Result]],
    workers: int | None = None,
    scheduler: str | None = None,
    uploads: Sequence[Path] = (),
) -> Generator[JobOutcome[Key, Result], None, None]:
    """Run jobs concurrently. A job that fails does not stop the others.

    Results are returned to the caller, so workers need no shared file system. A job whose worker
    is killed is retried. Local workers exit with the caller, even if it is killed.

    Args:
        jobs: Callables without arguments that cloudpickle can serialize.
        workers: The number of processes; by default one per core. With 1, jobs run in this one.
        scheduler: The address of a Dask scheduler whose workers run the jobs.
        uploads: Python files that the jobs import, to upload to the cluster.

    Yields:
        Each job's outcome, in order of completion.

    Raises:
        InputError: If `workers` is invalid or the scheduler is unreachable.
    """
    workers = min(validate_workers(workers, scheduler) or _count_available_cores(), len(jobs))
    if jobs and scheduler is not None:
        yield from _run_on_cluster(jobs, scheduler, uploads)
    elif workers > 1:
        yield from _run_in_processes(jobs, workers)
    else:
        yield from (_capture_outcome(key, job) for key, job in jobs.items())


def _count_available_cores() -> int:
    """Count the cores in this process's affinity mask, which Slurm restricts."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _capture_outcome(key: Key, get_result: Callable[[], Result]) -> JobOutcome[Key, Result]:
    try:
        return JobOutcome(key, get_result(), None)
    except Exception as error:
        return JobOutcome(key, None, error)


class _CloudpickledJob(Generic[Result]):
    """Serializes a job with cloudpickle, so that it may contain lambdas and closures."""

    def __init__(self, job: Callable[[], Result]) -> None:
        self._job = job

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(self._job)

    def __setstate__(self, state: bytes) -> None:
        self._job = lambda: cloudpickle.loads(state)()  # An import error fails only this job.

    def __call__(self) -> Result:
        return self._job()


def _run_in_processes(
    jobs: Mapping[Key, Callable[[], Result]], workers: int
) -> Iterator[JobOutcome[Key, Result]]:
    """Use one executor per worker, because a dead worker fails every future of its executor."""
    context = multiprocessing.get_context("spawn")
    worker_end, parent_end = context.Pipe(duplex=False)
    pending, crash_counts = collections.deque(jobs), collections.Counter[Key]()
    running: dict[Future[Result], tuple[Key, ProcessPoolExecutor]] = {}
    idle: list[ProcessPoolExecutor] = []
    with worker_end, contextlib.ExitStack() as executors, parent_end:
        while pending or running:
            while pending and len(running) < workers:
                if not idle:
                    executor = ProcessPoolExecutor(1, context, _initialize_worker, (worker_end,))
                    idle.append(executors.enter_context(executor))
                executor, key = idle.pop(), pending[0]
                with contextlib.suppress(BrokenProcessPool):  # The worker was killed while idle.
                    running[executor.submit(_CloudpickledJob(jobs[key]))] = key, executor
                    pending.popleft()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                key, executor = running.pop(future)
                error = future.exception()
                if not isinstance(error, BrokenProcessPool):
                    idle.append(executor)
                    yield JobOutcome(key, None if error else future.result(), error)
                    continue
                crash_counts[key] += 1
                if crash_counts[key] < _MAX_ATTEMPTS:
                    pending.append(key)
                else:
                    cause = "was killed, crashed or ran out of memory"
                    error = WorkerDiedError(f"The worker {cause} in {_MAX_ATTEMPTS} attempts.")
                    yield JobOutcome(key, None, error)


def _initialize_worker(parent_pipe: Connection) -> None:
    """Ignore SIGINT, and exit when the parent closes `parent_pipe` or terminates."""

    def exit_with_parent() -> None:
        parent_pipe.poll(None)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # Other workers occupy the other cores.
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _run_on_cluster(
    jobs: Mapping[Key, Callable[[], Result]], scheduler: str, uploads: Sequence[Path]
) -> Iterator[JobOutcome[Key, Result]]:
    if not importlib.util.find_spec("distributed"):
        raise InputError('scheduler requires Dask: pip install "gfnoma-env[dask]".')
    import distributed

    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler!r}: {error}") from None
    with contextlib.closing(client):  # Closing cancels the jobs that have not started.
        for path in uploads:
            client.upload_file(str(path))
        keys = {client.submit(job, pure=False): key for key, job in jobs.items()}
        for future in distributed.as_completed(keys, loop=client.loop):
            outcome = _capture_outcome(keys.pop(future), future.result)
            future.release()  # Otherwise Dask recomputes the result if its worker dies.
            yield outcome
