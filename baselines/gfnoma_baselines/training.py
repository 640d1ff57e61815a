"""The training loop of all learners."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, NamedTuple, overload

import gfnoma_env
from gfnoma_baselines.learner import Learner, SeedGroup, resolve_settings
from gfnoma_baselines.registry import get_learner_class, resolve_algorithm
from gfnoma_baselines.storage import event_files, runs
from gfnoma_baselines.storage.run_directory import (
    RunDirectory,
    open_run_directories,
    read_preset_values,
)
from gfnoma_baselines.storage.runs import Run
from gfnoma_env import Config, InputError, validation

MAX_SEEDS = 256
_REQUIRED_METRICS = ("slots", "reward", "throughput_bps")
Progress = Callable[[int, int, dict[str, float]], None]
"""Receives the number of completed iterations, their total, and the latest metrics."""


@dataclasses.dataclass(frozen=True)
class TrainingState:
    """One seed's state, as the `callback` of `train` receives it. It is valid during that call.

    Attributes:
        seed: The run's seed.
        iteration: The number of completed iterations; 0 before training.
        num_iterations: The number of iterations in the run.
        slots: The environment slots simulated so far, summed over cells.
        metrics: This iteration's row of `Run.metrics`. Numbers that the callback adds are stored
            with the run and its checkpoints. Iteration 0 has no row: its dict is discarded.
        get_run: Returns a `Run` with a copy of the current weights. `get_run().policy()` is the
            current policy; using it does not affect training.
    """

    seed: int
    iteration: int
    num_iterations: int
    slots: int
    metrics: dict[str, float]
    get_run: Callable[[], Run]


Callback = Callable[[TrainingState], object]


@overload
def train(algorithm: str, scenario: str | Config = ..., *, seed: int = ..., **more: Any) -> Run: ...
@overload
def train(
    algorithm: str, scenario: str | Config = ..., *, seed: Sequence[int], **more: Any
) -> list[Run]: ...
def train(
    algorithm: str,
    scenario: str | Config = "layered",
    *,
    seed: int | Sequence[int] = 0,
    device: Any = None,
    preset: str = "tuned",
    settings: Mapping[str, Any] | None = None,
    out: str | PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    start_from: Run | None = None,
    progress: Progress | None = None,
    callback: Callback | None = None,
    checkpoint_s: float = 5.0,
    tensorboard: bool = False,
    **env_settings: Any,
) -> Run | list[Run]:
    """Train a learner.

    Args:
        algorithm: A name in `LEARNERS`, or one that an installed package registers.
        scenario: A scenario's name, or a `Config`.
        seed: The seed of the run, or a sequence of seeds, whose runs are stored in `out/seed-N`.
            On a GPU the deep Q-learners train all seeds as one batch.
        device: "cuda" or "cuda:N" trains a deep learner on that GPU.
        preset: "tuned", or for `dqn` and `ddqn` also "paper".
        settings: Hyperparameters that override the preset.
        out: The output directory. If it contains a run, `resume` or `overwrite` is required.
        resume: Continue the run in `out`, with the result of an uninterrupted run. A finished run
            is returned as stored, and an empty directory starts a new run.
        overwrite: Replace the runs in `out` and `out/seed-N`, once training has finished.
        start_from: A run with the same observation features and actions, whose weights are the
            initial weights. The hyperparameters that define the network default to that run's.
        progress: Called after each iteration with the number of completed iterations of all seeds,
            their total, and the latest metrics.
        callback: Called with a `TrainingState` for each seed, before the first iteration and after
            each iteration.
        checkpoint_s: The interval between checkpoints, in seconds.
        tensorboard: Also write the metrics as TensorBoard events, to each run's `tensorboard/`.
        **env_settings: Fields of `Config` to override.

    Returns:
        The run, or a list of runs if `seed` is a sequence.

    Raises:
        InputError: If an argument is invalid, the algorithm does not support the scenario, the
            stored run has other settings, or a user's file in `out` would be replaced.
    """
    resume = validation.validate_bool("resume", resume)
    overwrite = validation.validate_bool("overwrite", overwrite)
    validation.InstanceOf(Mapping | None, "a dict of hyperparameters")("settings", settings)
    validation.InstanceOf(Run | None, "a Run from train or load_run")("start_from", start_from)
    validate_function = validation.Nullable(validation.InstanceOf(Callable, "a function"))
    validate_function("progress", progress)
    validate_function("callback", callback)
    checkpoint_s = validation.FloatRange(0, 1e9, "seconds")("checkpoint_s", checkpoint_s)
    root = validation.Nullable(validation.validate_path)("out", out)
    if resume and overwrite:
        raise InputError("resume and overwrite are mutually exclusive.")
    if resume and root is None:
        raise InputError("resume needs out, the run directory.")
    if validation.validate_bool("tensorboard", tensorboard):
        if root is None:
            raise InputError("tensorboard needs out, the run directory.")
        event_files.require_tensorboard()
    is_sequence = isinstance(seed, list | tuple | range) or getattr(seed, "ndim", 0) > 0
    seeds = _validate_seeds(seed) if is_sequence else (validation.IntRange(0)("seed", seed),)
    config = gfnoma_env.scenario(scenario, **env_settings)
    algorithm = resolve_algorithm(algorithm, config)

    template = Run(
        algorithm=algorithm,
        scenario=scenario if isinstance(scenario, str) else "custom",
        preset=preset,
        seed=seeds[0],
        config=config,
        settings=None,
        started_from=runs.compute_digest(start_from.weights) if start_from else None,
    )
    overrides, inherited = dict(settings or {}), {}
    if resume and root:
        inherited = read_preset_values(root, template, seeds if is_sequence else None)
    hyperparameters = _resolve_hyperparameters(template, start_from, inherited, overrides, device)
    template = dataclasses.replace(template, settings=hyperparameters)
    results = [dataclasses.replace(template, seed=each, metrics=[], weights={}) for each in seeds]
    # Computed before the learner is built, which can change a stateful callback's digest.
    description = runs.describe_run(template) | {"overrides": sorted(overrides)} if root else {}
    trainer = _Trainer(template, start_from, progress, callback, checkpoint_s, tensorboard)
    if root is None:
        trainer.run_jobs([_Job(run, None) for run in results])
    else:
        by_name = {f"seed-{run.seed}" if is_sequence else ".": run for run in results}
        with open_run_directories(root, by_name, description, resume, overwrite) as directories:
            trainer.run_jobs(list(map(_Job, results, directories)))
    return results if is_sequence else results[0]


def _validate_seeds(seed: object) -> tuple[int, ...]:
    seeds = validation.SequenceOf(validation.IntRange(0), MAX_SEEDS)("seed", seed)
    if len(set(seeds)) < len(seeds):
        raise validation.make_value_error("seed", seed, "free of duplicates")
    return seeds


def _resolve_hyperparameters(
    run: Run,
    start_from: Run | None,
    inherited: dict[str, Any],
    overrides: dict[str, Any],
    device: object,
) -> Any:
    """Return the preset of `run`, overridden by each later argument in turn."""
    learner_class, overrides = get_learner_class(run.algorithm), dict(overrides)
    resolve = functools.partial(resolve_settings, learner_class, run.config, run.preset)
    defaults = resolve({})
    if start_from:
        source = start_from.settings
        inherited = learner_class.get_warm_start_settings(defaults, source, overrides) | inherited
    if device is not None:
        overrides["device"] = validation.validate_device_name("device", device)
        if not learner_class.supports_device(defaults) and overrides.pop("device") != "cpu":
            raise InputError(f"{run.algorithm} runs only on the CPU, but device is {device!r}.")
    settings = resolve(inherited | overrides)
    with contextlib.suppress(InputError):  # `inherited` may be valid only with `overrides`.
        base = learner_class.select_base_settings(run.config, run.preset, overrides)
        learner_class.warn_ignored_settings(resolve(inherited) if inherited else base, settings)
    return settings


class _Job(NamedTuple):
    """A run whose metrics and weights training fills in, and its directory."""

    run: Run
    directory: RunDirectory | None


class _Trainer:
    """Trains runs that differ from `template` only in their seed."""

    def __init__(
        self,
        template: Run,
        start_from: Run | None,
        progress: Progress | None,
        callback: Callback | None,
        checkpoint_s: float,
        tensorboard: bool,
    ) -> None:
        self._template, self._start_from = template, start_from
        self._progress, self._callback, self._checkpoint_s = progress, callback, checkpoint_s
        self._learner_class, self._tensorboard = get_learner_class(template.algorithm), tensorboard
        # Built here, so that an unsupported config raises before any directory is created.
        self._prebuilt = {template.seed: self._build_learner(template.seed)}
        self._num_iterations = validation.IntRange(1)(
            f"{self._learner_class.__name__}.num_iterations",
            getattr(self._prebuilt[template.seed], "num_iterations", None),
        )

    def run_jobs(self, jobs: list[_Job]) -> None:
        """Train the unfinished jobs, batching seeds where the learner supports it."""
        can_stack = self._learner_class.can_stack_seeds(self._template.settings)
        groups: dict[int, list[_Job]] = {}
        for job in jobs:
            if not (job.directory and job.directory.is_finished):
                key = len(job.run.metrics) if can_stack else job.run.seed
                groups.setdefault(key, []).append(job)
            else:
                with self._open_event_files([job]):
                    pass  # Opening writes the stored metrics.
        total = self._num_iterations * len(jobs)
        completed = total - sum(
            self._num_iterations - len(job.run.metrics) for each in groups.values() for job in each
        )
        for group in groups.values():
            with self._open_event_files(group) as writers:
                for metrics in self._train_group(group):
                    for job, write_row in zip(group, writers, strict=False):
                        write_row(job.run.metrics[-1])
                    completed += len(group)
                    if self._progress:
                        self._progress(completed, total, metrics)

    @contextlib.contextmanager
    def _open_event_files(self, jobs: list[_Job]) -> Iterator[list[event_files.RowWriter]]:
        """Yield each job's TensorBoard writer, or none without `tensorboard`."""
        with contextlib.ExitStack() as stack:
            yield [
                stack.enter_context(event_files.open_event_file(out.event_directory, run.metrics))
                for run, out in jobs
                if out and self._tensorboard
            ]

    def _build_learner(self, seed: int) -> Learner[Any]:
        learner = self._learner_class(self._template.config, self._template.settings, seed)
        if self._start_from:
            learner.validate_warm_start(self._start_from.config, self._start_from.settings)
            learner.load_weights(self._start_from.weights)
        return learner

    def _restore_learner(self, job: _Job) -> Learner[Any]:
        learner = self._prebuilt.pop(job.run.seed, None) or self._build_learner(job.run.seed)
        if job.directory and job.run.metrics:
            job.directory.load_checkpoint(learner)
        return learner

    def _train_group(self, jobs: list[_Job]) -> Iterator[dict[str, float]]:
        """Train jobs that are at the same iteration in lockstep, yielding the first's metrics."""
        first_run, learners = jobs[0].run, map(self._restore_learner, jobs)
        group = (
            self._learner_class.stack_seeds(
                first_run.config, first_run.settings, len(jobs), learners
            )
            if len(jobs) > 1
            else SeedGroup(next(learners))
        )
        if not first_run.metrics:
            self._call_callback(jobs, group)
        last_checkpoint_s = time.monotonic()
        while len(first_run.metrics) < self._num_iterations:
            for job, row in zip(jobs, group.run_iteration(), strict=True):
                if missing := [name for name in _REQUIRED_METRICS if name not in row]:
                    raise InputError(
                        f"{self._learner_class.__name__}.run_iteration must return the metrics "
                        f"{', '.join(_REQUIRED_METRICS)}, but lacks {missing[0]}."
                    )
                job.run.metrics.append({name: float(value) for name, value in row.items()})
            self._call_callback(jobs, group)
            if jobs[0].directory and time.monotonic() - last_checkpoint_s >= self._checkpoint_s:
                for (run, directory), state in zip(jobs, group.get_states(), strict=True):
                    assert directory
                    directory.save_checkpoint(state, run.metrics)
                last_checkpoint_s = time.monotonic()
            yield dict(first_run.metrics[-1])
        for (run, directory), weights in zip(jobs, group.get_weights(), strict=True):
            run.weights.update(weights)
            if directory:
                directory.save_result(run)

    def _call_callback(self, jobs: list[_Job], group: SeedGroup) -> None:
        if not self._callback:
            return

        def copy_run(index: int) -> Run:
            weights = {name: array.copy() for name, array in group.get_weights()[index].items()}
            run = jobs[index].run
            return dataclasses.replace(run, metrics=list(run.metrics), weights=weights)

        for index, (run, _) in enumerate(jobs):
            row = run.metrics[-1] if run.metrics else {}
            slots, get_run = int(row.get("slots", 0)), functools.partial(copy_run, index)
            self._callback(
                TrainingState(run.seed, len(run.metrics), self._num_iterations, slots, row, get_run)
            )
            row.update({name: float(value) for name, value in row.items()})
