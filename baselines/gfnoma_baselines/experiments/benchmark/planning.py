"""The jobs of a benchmark: those that the user requested, and those that define the scales."""

from collections.abc import Sequence

from gfnoma_baselines.experiments.benchmark import protocol
from gfnoma_baselines.experiments.benchmark.algorithms import (
    AlgorithmSpec,
    list_hyperparameter_names,
    make_spec,
)
from gfnoma_baselines.experiments.benchmark.hyperparameters import SearchSpace
from gfnoma_baselines.experiments.benchmark.job import BenchmarkJob, compute_callback_digests
from gfnoma_baselines.experiments.benchmark.protocol import Task
from gfnoma_baselines.experiments.job_cache import UnsupportedJobError
from gfnoma_env import InputError, validation


def plan_jobs(
    tasks: Sequence[Task],
    algorithms: Sequence[str | AlgorithmSpec],
    space: SearchSpace,
    seeds: range,
) -> tuple[list[BenchmarkJob], dict[str, str]]:
    """Return a job per task, algorithm, grid point and seed, and the unsupported pairs' reasons.

    Raises:
        InputError: If no algorithm has one of the hyperparameters, or a value is invalid.
    """
    if space.values and not algorithms:
        raise InputError("hyperparameters and grid require an algorithm.")
    jobs, skipped, known_names = [], {}, set()
    for task in tasks:
        digests = compute_callback_digests(task.config)
        for algorithm in algorithms or task.algorithms:
            try:
                names = list_hyperparameter_names(algorithm, task, list(space.values))
                known_names.update(names)
                for point in space.list_points(names):
                    spec = make_spec(algorithm, task, point, space.tuned)
                    jobs += [BenchmarkJob(task, spec, seed, digests) for seed in seeds]
            except UnsupportedJobError as error:
                skipped[f"{algorithm} on {task.scenario}"] = str(error)
    for name in space.values:
        if name not in known_names:
            raise validation.make_unknown_name_error("hyperparameter", name, sorted(known_names))
    return jobs, skipped


def make_reference_job(task: Task, algorithm: str) -> BenchmarkJob:
    """Return the job that defines one end of a task's scale, whatever the seeds and the budget."""
    task = task.reference_task
    spec, digests = make_spec(algorithm, task), compute_callback_digests(task.config)
    return BenchmarkJob(task, spec, protocol.REFERENCE_SEED, digests, is_reference=True)
