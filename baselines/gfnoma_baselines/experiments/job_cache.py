"""A disk cache of job results, keyed by each job's inputs and by the packages' source code."""

import contextlib
import functools
import hashlib
import json
import re
import traceback
from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic

import gfnoma_baselines
import gfnoma_env
from gfnoma_baselines.experiments.jobs import JobOutcome, Key, Result, run_jobs, validate_workers
from gfnoma_baselines.storage import files
from gfnoma_baselines.storage.runs import get_package_versions
from gfnoma_baselines.training import Progress
from gfnoma_env import InputError, validation

_PACKAGE_DIRECTORIES = tuple(
    Path(package.__path__[0]) for package in (gfnoma_env, gfnoma_baselines)
)


def compute_source_digest() -> str:
    """Return the SHA-256 digest of both packages' modules on disk, whatever their line endings."""
    hasher = hashlib.sha256()
    for directory in _PACKAGE_DIRECTORIES:
        modules = (path for path in directory.rglob("*.py") if path.stem.isidentifier())
        for name in sorted(path.relative_to(directory).as_posix() for path in modules):
            source = (directory / name).read_bytes().replace(b"\r\n", b"\n")
            hasher.update(name.encode() + b"\0" + source + b"\0")
    return hasher.hexdigest()


_IMPORTED_SOURCE_DIGEST = compute_source_digest()


def get_source_digest() -> str:
    """Return the digest of both packages' source at the time of import."""
    return _IMPORTED_SOURCE_DIGEST


class UnsupportedJobError(InputError):
    """A job does not apply to its inputs. It is skipped, and does not count as a failure."""


class JobError(RuntimeError):
    """A job's exception as two strings, since a user-defined exception may not be picklable."""

    def __init__(self, summary: str, traceback_text: str) -> None:
        super().__init__(summary, traceback_text)
        self.summary, self.traceback_text = summary, traceback_text

    def __str__(self) -> str:
        return self.summary


class Job(ABC, Generic[Result]):
    """A deterministic, picklable computation whose result is stored in one JSON file."""

    @abstractmethod
    def get_name_parts(self) -> tuple[str, ...]:
        """Return the result's subdirectories, followed by the prefix of its file name."""

    @abstractmethod
    def describe_inputs(self) -> object:
        """Return everything but the packages' source that determines the result, as JSON values."""

    @abstractmethod
    def run(self) -> Result:
        """Compute the result."""

    @abstractmethod
    def encode_result(self, result: Result) -> bytes:
        """Return the content of the result's file."""

    @abstractmethod
    def read_result(self, path: Path) -> Result:
        """Read a result, or raise `ValueError` if `path` is missing or corrupt."""

    def write_result(self, result: Result, path: Path) -> None:
        """Store a result. This runs in the submitting process."""
        files.write_bytes(path, self.encode_result(result))


@dataclass
class JobCache:
    """Runs the jobs whose results are not in `directory`, and stores each as it completes.

    Attributes:
        directory: Where results are stored. A result with another key is never deleted.
        workers: The number of local processes, or None for one per core.
        scheduler: The address of a Dask scheduler.
        uploads: Python files to upload to the cluster.
        overwrite: Whether to recompute the results that an earlier `JobCache` stored.
        reused_paths: The results read so far that an earlier `JobCache` stored.
        computed_paths: The results computed so far.
    """

    directory: Path
    workers: int | None = None
    scheduler: str | None = None
    uploads: Sequence[Path] = ()
    overwrite: bool = False
    reused_paths: set[Path] = field(default_factory=set, init=False)
    computed_paths: set[Path] = field(default_factory=set, init=False)

    def __post_init__(self) -> None:
        self.workers = validate_workers(self.workers, self.scheduler)
        self.overwrite = validation.validate_bool("overwrite", self.overwrite)
        _verify_source(_IMPORTED_SOURCE_DIGEST)

    def get_path(self, job: Job[Result]) -> Path:
        """Return the path of `job`'s result, which ends with a digest of the cache key."""
        key = [_IMPORTED_SOURCE_DIGEST, get_package_versions(), job.describe_inputs()]
        digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:16]
        parts = (re.sub(r"[^A-Za-z0-9-]", "_", part)[-100:] for part in job.get_name_parts())
        return self.directory / f"{Path(*parts)}-{digest}.json"

    def run(
        self, jobs: Mapping[Key, Job[Result]], progress: Progress | None = None
    ) -> Generator[JobOutcome[Key, Result], None, None]:
        """Get each job's result from the cache or by running the job.

        Args:
            jobs: The jobs by key. Jobs with equal inputs run once.
            progress: Called with the number of completed jobs and the number to run.

        Yields:
            The cached outcomes, then the others in order of completion. An exception of a job
            becomes a `JobError`, unless it is an `UnsupportedJobError`.
        """
        keys_by_path: dict[Path, list[Key]] = {}
        for key, job in jobs.items():
            keys_by_path.setdefault(self.get_path(job), []).append(key)
        pending = {}
        for path, keys in keys_by_path.items():
            job = jobs[keys[0]]
            if (cached := self._read_cached(job, path)) is None:
                pending[path] = functools.partial(_run_verified, job, _IMPORTED_SOURCE_DIGEST)
            else:
                yield from (JobOutcome(key, cached, None) for key in keys)
        if progress and pending:
            progress(0, len(pending), {})
        outcomes = run_jobs(pending, self.workers, self.scheduler, self.uploads)
        with contextlib.closing(outcomes):
            for count, (path, result, error) in enumerate(outcomes, start=1):
                if result is not None:
                    jobs[keys_by_path[path][0]].write_result(result, path)
                    self.computed_paths.add(path)
                yield from (JobOutcome(key, result, error) for key in keys_by_path[path])
                if progress:
                    progress(count, len(pending), {})

    def _read_cached(self, job: Job[Result], path: Path) -> Result | None:
        if self.overwrite and path not in self.computed_paths:
            return None
        try:
            result = job.read_result(path)
        except ValueError:
            return None
        if path not in self.computed_paths:
            self.reused_paths.add(path)
        return result


def describe_reuse(reused_count: int) -> str:
    """Return the sentence with which a command reports its cache hits."""
    advice = " Pass --overwrite to recompute them." if reused_count else ""
    return f"{reused_count} cached jobs were reused.{advice}"


def _verify_source(expected_digest: str) -> None:
    """Check the disk too, because learners are imported on first use."""
    if expected_digest != _IMPORTED_SOURCE_DIGEST:
        raise InputError(
            f"The worker's gfnoma-env has the source digest {_IMPORTED_SOURCE_DIGEST[:12]}, "
            f"expected {expected_digest[:12]}. Install the same code on every machine."
        )
    if compute_source_digest() != expected_digest:
        raise InputError("gfnoma-env's source changed after it was imported. Restart the process.")


def _run_verified(job: Job[Result], source_digest: str) -> Result:
    try:
        _verify_source(source_digest)
        return job.run()
    except UnsupportedJobError:
        raise
    except (Exception, SystemExit) as error:
        summary = " ".join(f"{type(error).__name__}: {error}".split())
        raise JobError(summary, traceback.format_exc()) from None
