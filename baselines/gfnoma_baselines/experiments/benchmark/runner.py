"""Running a benchmark: plan the jobs, get their results, rank them and write the report."""

import contextlib
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike

from gfnoma_baselines.experiments.benchmark import (
    collection,
    planning,
    protocol,
    report,
    scoring,
    tables,
)
from gfnoma_baselines.experiments.benchmark.algorithms import Algorithm, load_algorithm
from gfnoma_baselines.experiments.benchmark.hyperparameters import make_search_space
from gfnoma_baselines.experiments.benchmark.job import BenchmarkJob
from gfnoma_baselines.experiments.benchmark.protocol import (
    ALOHA,
    OPTIMUM,
    PROTOCOL,
    SCHEDULER,
    Task,
)
from gfnoma_baselines.experiments.benchmark.results import (
    Result,
    merge_results,
    read_reference_results,
)
from gfnoma_baselines.experiments.job_cache import (
    JobCache,
    JobError,
    UnsupportedJobError,
    describe_reuse,
    get_source_digest,
)
from gfnoma_baselines.storage.output_directory import OutputDirectory
from gfnoma_baselines.training import Progress
from gfnoma_env import Config, validation

_MAX_SEEDS = 100


@dataclass
class Benchmark:
    """The outcome of a benchmark. `print` it for the tables.

    Attributes:
        results: The completed runs that this call requested.
        references: The results that define the requested scenarios' scales, packaged or computed.
        leaderboards: The ranking of each scenario in the output directory.
        reused_count: The number of jobs whose results came from the cache.
        failures: The cause of each failed job.
        skipped: The reason for each algorithm that does not support a scenario.
        omitted_counts: The number of stored jobs that the report omits, by cause.
    """

    results: list[Result] = field(default_factory=list)
    references: list[Result] = field(default_factory=list)
    leaderboards: list[scoring.Leaderboard] = field(default_factory=list)
    reused_count: int = 0
    failures: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    omitted_counts: dict[str, int] = field(default_factory=dict)

    def list_missing(self) -> list[str]:
        """Return a line for each skipped algorithm, failed job and kind of omitted job."""
        return [
            *(f"Skipped {name}: {cause}" for name, cause in self.skipped.items()),
            *(f"Failed {name}: {cause}" for name, cause in self.failures.items()),
            *(f"Omitted {n} stored jobs: {cause}." for cause, n in self.omitted_counts.items()),
        ]

    def __str__(self) -> str:
        lines = [
            f"{tables.format_text(table)}\n" for table in tables.make_tables(self.leaderboards)
        ]
        return "\n".join([*lines, *self.list_missing(), describe_reuse(self.reused_count)])


def run(
    algorithms: Algorithm | Sequence[Algorithm] = (),
    scenarios: str | Config | Sequence[str | Config] = (),
    *,
    out: str | PathLike[str] = "results/benchmark",
    seeds: int = protocol.NUM_SEEDS,
    first_seed: int = protocol.FIRST_SEED,
    budget: float = 1.0,
    settings: Mapping[str, object] | None = None,
    hyperparameters: Mapping[str, object] | None = None,
    grid: Mapping[str, Sequence[object]] | None = None,
    reference: bool = True,
    overwrite: bool = False,
    workers: int | None = 1,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Benchmark:
    """Train and score algorithms × scenarios × seeds, and write the report.

    Args:
        algorithms: Names of learners or variants, `module:function`, `file.py:function`, or
            functions; by default those of the leaderboard.
        scenarios: Names in `PROTOCOL`, or configs; by default all of `PROTOCOL`.
        out: The output directory. Its cached jobs are not run again, and the report covers all.
        seeds: The number of training seeds.
        first_seed: The first training seed.
        budget: A factor on the protocol's slots. Only 1 is comparable with the reference.
        settings: Fields of `Config` to override in every scenario.
        hyperparameters: JSON values by name, for each of `algorithms` that has that name: a
            setting of a built-in algorithm, or a keyword argument of a function.
        grid: A list of values by name. Every combination is trained, and the best on the
            validation split is reported.
        reference: Whether to use the packaged results. Otherwise the scales are computed.
        overwrite: Whether to recompute cached jobs.
        workers: The number of local processes, or None for one per core. With 1, jobs run in
            this process.
        scheduler: The address of a Dask scheduler that runs the jobs.
        progress: Called with the number of completed jobs and the number to run.

    Returns:
        The results and rankings. A job that fails is listed in `failures`, and does not raise.

    Raises:
        InputError: If an argument is invalid, or the report would replace a user's file.
    """
    first_seed = validation.IntRange(0, 1 << 62)("first_seed", first_seed)
    seed_range = range(first_seed, first_seed + validation.IntRange(1, _MAX_SEEDS)("seeds", seeds))
    validation.InstanceOf(Mapping | None, "a dict of Config fields")("settings", settings)
    tasks = protocol.make_tasks(_to_list(scenarios) or list(PROTOCOL), budget, settings or {})
    loaded = [load_algorithm(algorithm) for algorithm in _to_list(algorithms)]
    space = make_search_space(hyperparameters, grid)
    packaged = read_reference_results() if validation.validate_bool("reference", reference) else []
    jobs, skipped = planning.plan_jobs(tasks, loaded, space, seed_range)
    benchmark = Benchmark(skipped=skipped)

    directory = OutputDirectory(validation.validate_path("out", out), report.is_legacy_report_file)
    uploads = list(dict.fromkeys(filter(None, (job.algorithm.upload_path for job in jobs))))
    workers = None if scheduler is not None and workers == 1 else workers
    job_cache, reference_cache = (
        JobCache(directory.path.absolute() / name, workers, scheduler, uploads, overwrite)
        for name in ("jobs", "references")
    )
    with directory:
        directory.check_replaceable(report.FAILURES_FILE, *report.REPORT_FILES)
        directory.remove_generated(report.FAILURES_FILE)
        executor = _JobExecutor(directory, progress, benchmark)
        benchmark.results = executor.run_jobs(jobs, job_cache)
        unpackaged = [task for task in tasks if not _select_packaged(task, packaged)]
        computed = executor.run_references(unpackaged, reference_cache)
        benchmark.references = [r for t in tasks for r in _select_packaged(t, packaged)] + computed
        benchmark.reused_count = len(job_cache.reused_paths | reference_cache.reused_paths)
        _rank_directory(tasks, jobs, packaged, job_cache, reference_cache, benchmark)
        contents = report.render_report(benchmark.leaderboards, benchmark.list_missing())
        for name, content in contents.items():
            directory.write_bytes(name, content)
        directory.remove_generated(*(name for name in report.REPORT_FILES if name not in contents))
    return benchmark


def _to_list(items: object) -> list:
    """Wrap a single item in a list. A string is a single item."""
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]


def _select_packaged(task: Task, packaged: Sequence[Result]) -> list[Result]:
    """Return the packaged results of a standard scenario and of its variants."""
    return [
        r for r in packaged if r.scenario.partition("/")[0] == task.scenario and task.is_standard
    ]


class _JobExecutor:
    """Runs jobs, records their errors in a `Benchmark`, and logs each failure as it occurs."""

    def __init__(
        self, directory: OutputDirectory, progress: Progress | None, benchmark: Benchmark
    ) -> None:
        self._directory, self._progress, self._benchmark = directory, progress, benchmark
        self._tracebacks: list[str] = []

    def run_jobs(self, jobs: Sequence[BenchmarkJob], cache: JobCache) -> list[Result]:
        """Return the merged results of the jobs that complete."""
        if cache.scheduler is None:
            jobs = [
                dataclasses.replace(job, output_directory=cache.get_path(job).with_suffix(""))
                for job in jobs
            ]
        results = {}
        with contextlib.closing(cache.run(dict(enumerate(jobs)), self._progress)) as outcomes:
            for index, result, error in outcomes:
                if result:
                    results[index] = dataclasses.replace(result, files={})
                else:
                    self._record_error(jobs[index], error)
        return merge_results([results[index] for index in sorted(results)])

    def run_references(self, tasks: Sequence[Task], cache: JobCache) -> list[Result]:
        """Return the results that define the scales of `tasks` and of their variants."""
        tasks = [each for task in tasks for each in (task, *task.variants.values())]
        jobs = [planning.make_reference_job(task, OPTIMUM) for task in tasks if task.has_optimum]
        optima = self.run_jobs(jobs, cache)
        solved = {result.scenario for result in optima}
        jobs = [planning.make_reference_job(task, ALOHA) for task in tasks]
        jobs += [
            planning.make_reference_job(t, SCHEDULER) for t in tasks if t.scenario not in solved
        ]
        return optima + self.run_jobs(jobs, cache)

    def _record_error(self, job: BenchmarkJob, error: BaseException | None) -> None:
        if isinstance(error, UnsupportedJobError):
            self._benchmark.skipped[f"{job.algorithm.name} on {job.task.scenario}"] = str(error)
            return
        self._benchmark.failures[str(job)] = str(error)
        details = error.traceback_text if isinstance(error, JobError) else f"{error!r}\n"
        self._tracebacks.append(f"{job}\n{details}")
        log = "\n".join(self._tracebacks).encode(errors="backslashreplace")
        self._directory.write_bytes(report.FAILURES_FILE, log)


def _rank_directory(
    tasks: Sequence[Task],
    jobs: Sequence[BenchmarkJob],
    packaged: Sequence[Result],
    job_cache: JobCache,
    reference_cache: JobCache,
    benchmark: Benchmark,
) -> None:
    """Rank every stored job: the requested scenarios first, then the directory's others."""
    stored, stored_references = (
        collection.read_directory(cache.directory, cache.reused_paths | cache.computed_paths)
        for cache in (job_cache, reference_cache)
    )
    benchmark.omitted_counts = dict(stored.omitted_counts)
    tasks = [*tasks, *stored.list_other_tasks(tasks)]
    budgets = {r.budget for results in stored.by_task.values() for r in results if r.total_slots}
    labelled_budgets = budgets - {1} if len(budgets) > 1 else {x for x in budgets if x > 1}
    digests = {
        (
            job.algorithm.name,
            repr(job.algorithm.settings.get("network")),
        ): job.algorithm.module_digests
        for job in jobs
    }

    def is_outdated(result: Result) -> bool:
        key = result.algorithm, repr(result.settings.get("network"))
        expected = get_source_digest(), digests.get(key, result.module_digests)
        return (result.source_digest, result.module_digests) != expected

    for task, name in zip(tasks, collection.make_unique_names(tasks), strict=True):
        reference = _select_packaged(task, packaged) or [
            dataclasses.replace(result, scenario=each.scenario)
            for each in (task, *task.variants.values())
            for result in stored_references.get_results(each.reference_task)
        ]
        results = stored.get_results(task)
        board = scoring.rank_results(task, results, reference, name, labelled_budgets, is_outdated)
        if board.entries:
            benchmark.leaderboards.append(board)
