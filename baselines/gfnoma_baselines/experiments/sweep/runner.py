"""`run`: the validation, execution and output of a sweep."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from gfnoma_baselines.experiments.job_cache import JobCache, JobError, UnsupportedJobError
from gfnoma_baselines.experiments.sweep import notes, output
from gfnoma_baselines.experiments.sweep.job import EvaluationJob
from gfnoma_baselines.experiments.sweep.loading import PolicyLike, attach_network, load_policies
from gfnoma_baselines.experiments.sweep.points import Point, make_points, select_base_config
from gfnoma_baselines.experiments.sweep.policies import ComparatorPolicy, SweepPolicy
from gfnoma_baselines.experiments.sweep.results import METRIC_FIELDS, PointResult, Sweep
from gfnoma_baselines.power_pool.assignment import get_default_assignment
from gfnoma_baselines.storage.output_directory import OutputDirectory
from gfnoma_baselines.training import Progress
from gfnoma_env import Config, InputError, validation
from gfnoma_env.config.schema import SETTINGS
from gfnoma_env.evaluation.evaluator import EVALUATION_SEED

STANDARD_METRICS = ("goodput_bps", "packet_loss_rate", "failure_rate_per_layer", "energy_per_bit_j")
_MAX_EPISODES = 1 << 27


class SweepError(RuntimeError):
    """A job of a sweep failed. The other results were written.

    Attributes:
        sweep: The results, in which the failed points have no metrics.
    """

    def __init__(self, message: str, sweep: Sweep) -> None:
        super().__init__(message)
        self.sweep = sweep


def run(
    setting: str,
    values: Sequence[Any],
    policies: Sequence[PolicyLike] | Mapping[str, PolicyLike],
    scenario: str | Config | None = None,
    *,
    out: str | PathLike[str] | None = None,
    metrics: Sequence[str] = (),
    seed: int = EVALUATION_SEED,
    episodes: int | None = None,
    objective: str | None = None,
    full_tuning: bool = False,
    network: Callable[..., object] | None = None,
    overwrite: bool = False,
    workers: int | None = 1,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Sweep:
    """Evaluate policies at each value of one setting, on common random numbers.

    Comparators are tuned at each point. Runs, pools and callables are held fixed. A point at which
    a policy cannot act is skipped, with its reason.

    Args:
        setting: A field of `Config`, or a hyperparameter of a comparator in `policies`.
        values: Its values. Repeated ones count once, and numbers are sorted.
        policies: A list, or a dict by label. Each is a comparator's name, a `Run`, a `Pool`, the
            path of a run or a pool, or a batched policy as in `evaluate`. A pair such as
            `("aloha", {"probability": 1})` fixes hyperparameters, or a pool's `subchannels`.
        scenario: A scenario's name or a `Config`; by default the cell of the runs and pools, or
            else `layered`.
        out: The output directory for the CSV files, the plots and the job cache. With None,
            nothing is stored.
        metrics: Metrics to print and plot besides the standard ones, such as "jain_index". All are
            recorded anyway, except "share_of_optimum".
        seed: The seed of the evaluated episodes.
        episodes: The number of episodes per point; by default that of `evaluate` in its cell.
        objective: What the power control comparators are tuned for, as in `power_pool.best_pool`.
        full_tuning: Tune each comparator with the budget of `train`, not with its quick search.
        network: The hyperparameter `network` of the stored runs that were trained with one.
        overwrite: Recompute cached jobs.
        workers: The number of local processes, or None for one per core. With 1, jobs run in this
            process. Otherwise a script must guard its call with `if __name__ == "__main__"`.
        scheduler: The address of a Dask scheduler that runs the jobs.
        progress: Called with the number of completed jobs, the number to run, and an empty dict.
        **settings: Fields of `Config` to override at every point.

    Returns:
        Every metric of every policy at every value, with 95% confidence intervals.

    Raises:
        InputError: Before any job runs, if an argument is invalid, `setting` has no effect, a
            policy can act at no point, or a user's file in `out` would be replaced.
        SweepError: If a job fails, after the others have completed.
    """
    validation.InstanceOf(str, "the name of a setting")("setting", setting)
    seed = validation.IntRange(0)("seed", seed)
    episodes = validation.Nullable(validation.IntRange(1, _MAX_EPISODES))("episodes", episodes)
    validation.Nullable(validation.InstanceOf(Callable, "a function"))("progress", progress)
    output_path = validation.Nullable(validation.validate_path)("out", out)
    loaded = load_policies(policies, validation.validate_bool("full_tuning", full_tuning))
    if network is not None:
        loaded = attach_network(loaded, network)
    stored = {label: c for label, policy in loaded.items() if (c := policy.get_stored_config())}
    points = make_points(select_base_config(scenario, stored), settings, setting, values)
    metrics = _validate_metrics(metrics, points)
    if objective is not None:
        loaded = _set_objective(loaded, objective, points[0].config)
    _validate_names(setting, loaded, points[0].config)
    jobs = {
        (label, index): EvaluationJob(policy, config, seed, episodes, "share_of_optimum" in metrics)
        for label in loaded
        for index, (policy, config) in enumerate(_plan_curve(label, loaded[label], setting, points))
    }
    workers = None if scheduler is not None and workers == 1 else workers

    with contextlib.ExitStack() as stack:
        root = output_path or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cache = JobCache(root / "jobs", workers, scheduler, overwrite=overwrite)
        directory = stack.enter_context(OutputDirectory(root))
        directory.check_replaceable(*output.list_files([*metrics, notes.POWER_CONSTRAINT_METRIC]))
        results, errors = _run_jobs(cache, jobs, progress)
        curves = {label: tuple(results[label, i] for i in range(len(points))) for label in loaded}
        swept_values, configs = zip(*points, strict=True)
        sweep = Sweep(setting, swept_values, configs, curves, metrics, seed)
        if notes.find_max_erased_fractions(sweep):
            metrics = tuple(dict.fromkeys([*metrics, notes.POWER_CONSTRAINT_METRIC]))
        sweep = dataclasses.replace(
            sweep,
            metrics=metrics,
            notes=tuple(notes.list_notes(sweep, loaded)),
            reused_job_count=len(cache.reused_paths),
        )
        if output_path:
            output.write_files(directory, sweep)
    if errors:
        error = SweepError(
            f"{len(errors)} of {len(jobs)} jobs failed. The first: {errors[0]}", sweep
        )
        if isinstance(errors[0], JobError):
            error.add_note(errors[0].traceback_text)
        raise error
    return sweep


def _validate_metrics(metrics: Sequence[str], points: Sequence[Point]) -> tuple[str, ...]:
    """Return the standard metrics, followed by the requested ones."""
    validation.InstanceOf(list | tuple, "a list of names")("metrics", metrics)
    names = [*METRIC_FIELDS, output.LATENCY_PLOT]
    if any("." in str(metric) for metric in metrics):  # The entries depend on the cell.
        config = max((p.config for p in points), key=lambda c: (c.num_layers, len(c.roles)))
        job = EvaluationJob(ComparatorPolicy("random"), config.replace(max_cycles=1), 0, 1)
        names += [name for name in job.run().metrics if name not in names]
    requested = [validation.Choice(names)("metric", metric) for metric in metrics]
    plotted = dict.fromkeys([*STANDARD_METRICS, *requested])
    return tuple(name for name in plotted if name != output.LATENCY_PLOT)


def _set_objective(
    policies: Mapping[str, SweepPolicy], objective: str, config: Config
) -> dict[str, SweepPolicy]:
    if not any("objective" in policy.list_option_names(config) for policy in policies.values()):
        raise InputError("objective has no effect: no policy is a power control comparator.")
    return {
        label: policy.set_default_option(config, "objective", objective)
        for label, policy in policies.items()
    }


def _validate_names(setting: str, policies: Mapping[str, SweepPolicy], config: Config) -> None:
    """Check each policy's options, and that `setting` is a field or an option that is not set."""
    sweepable = list(SETTINGS)
    for label, policy in policies.items():
        names = policy.list_option_names(config)
        for name in policy.options:
            if not names:
                raise InputError(f"{label} takes no options, but was given {name}.")
            validation.Choice(names)(f"option of {label}:", name)
        sweepable += [name for name in names if name not in (*policy.options, *sweepable)]
    validation.Choice(sweepable)("setting", setting)


def _plan_curve(
    label: str, policy: SweepPolicy, setting: str, points: Sequence[Point]
) -> list[tuple[SweepPolicy, Config]]:
    """Return the policy and the cell at each point. Raise `InputError` if none is supported."""
    first_config, objective = points[0].config, policy.options.get("objective")
    if (
        setting != "subchannels"
        and "subchannels" in policy.list_option_names(first_config)
        and any(get_default_assignment(config, objective) == "random" for _, config in points)
    ):  # Otherwise one curve could mix planned and random sub-channels.
        policy = policy.set_default_option(first_config, "subchannels", "random")
    curve = [(policy.set_default_option(c, setting, value), c) for value, c in points]
    errors = []
    for point_policy, config in curve:
        try:
            point_policy.validate_config(config)
        except InputError as error:
            errors.append(error)
        else:
            return curve
    raise InputError(f"{label} cannot be evaluated at any value of {setting}. {errors[0]}")


def _run_jobs(
    cache: JobCache, jobs: Mapping[tuple[str, int], EvaluationJob], progress: Progress | None
) -> tuple[dict[tuple[str, int], PointResult], list[BaseException]]:
    results, errors = {}, []
    with contextlib.closing(cache.run(jobs, progress)) as outcomes:
        for key, result, error in outcomes:
            is_skipped = isinstance(error, UnsupportedJobError)
            results[key] = result or PointResult(
                f"{'skipped' if is_skipped else 'failed'}: {error}"
            )
            errors += [error] if error and not is_skipped else []
    return results, errors
