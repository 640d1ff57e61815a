"""The training jobs behind the panels. Panels that need the same job share its cached result."""

import contextlib
import dataclasses
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import gfnoma_env
from gfnoma_baselines import power_pool
from gfnoma_baselines.experiments.job_cache import Job, JobCache
from gfnoma_baselines.experiments.jobs import Key
from gfnoma_baselines.learner import resolve_settings
from gfnoma_baselines.registry import get_learner_class
from gfnoma_baselines.storage import config_json, files, runs
from gfnoma_baselines.training import Progress, train
from gfnoma_env import Config

Record = dict[str, Any]
"""One job's measurements, as JSON values."""

_MAX_CURVE_POINTS = 50


@dataclass(frozen=True)
class Experiment:
    """A training setup that is repeated for each seed.

    Attributes:
        algorithm: A name in `LEARNERS`.
        config: The environment's settings.
        preset: The learner's preset.
        settings: Hyperparameters that override the preset.
        budget: A factor on `total_slots`.
        extracts_pool: Whether to extract a power pool from the trained policy.
        pools_w: The power pool to deploy for each seed, or None.
    """

    algorithm: str
    config: Config
    preset: str = "tuned"
    settings: Mapping[str, object] = dataclasses.field(default_factory=dict)
    budget: float = 1.0
    extracts_pool: bool = False
    pools_w: Sequence[Sequence[float]] | None = None


@dataclass(frozen=True)
class SeedResults:
    """One experiment's records. Indexing by a record key gives an array `[seeds, ...]`."""

    records: Sequence[Record]

    def __getitem__(self, name: str) -> np.ndarray:
        return np.array([record[name] for record in self.records], float)


@dataclass(frozen=True)
class TrainingJob(Job[Record]):
    """Trains one seed, evaluates the policy and optionally extracts its power pool."""

    algorithm: str
    config: Config
    preset: str
    settings: Mapping[str, object]
    seed: int
    extracts_pool: bool

    def get_name_parts(self) -> tuple[str, ...]:
        return (self.algorithm,)

    def describe_inputs(self) -> Record:
        return {
            "algorithm": self.algorithm,
            "seed": self.seed,
            "extracts": self.extracts_pool,
            "config": config_json.serialize_config(self.config),
            "settings": self.settings,
        }

    def run(self) -> Record:
        start_s, config, seed = time.process_time(), self.config, self.seed
        run = train(self.algorithm, config, seed=seed, preset=self.preset, settings=self.settings)
        report = gfnoma_env.evaluate(run.policy(seed), config, with_optimum=False, num_threads=1)
        rows = [row for row in run.metrics if "loss" in row]  # A comparator has no curve.
        bins = np.array_split(np.array(rows), min(_MAX_CURVE_POINTS, len(rows))) if rows else []

        def average_bins(name: str) -> list[float]:
            return [float(np.mean([row[name] for row in bin_rows])) for bin_rows in bins]

        record = {
            "run": self.describe_inputs(),
            "slots": [bin_rows[-1]["slots"] for bin_rows in bins],
            "curve_kbps": [value / 1e3 for value in average_bins("throughput_bps")],
            "loss": average_bins("loss"),
            "kbps": report.throughput_bps.mean / 1e3,
            "served": report.packets_per_slot.mean,
        }
        if self.extracts_pool:
            pool = power_pool.extract_pool(run.policy(seed), config, seed=seed, num_threads=1)
            deployed = power_pool.evaluate_pool(pool, num_threads=1)
            record |= {"pool_w": pool.power_w, "pool_kbps": deployed.throughput_bps.mean / 1e3}
        return record | {"cpu_s": time.process_time() - start_s}

    def encode_result(self, result: Record) -> bytes:
        return files.encode_json(result)

    def read_result(self, path: Path) -> Record:
        record = files.read_json(path)
        pool_keys = ("pool_w", "pool_kbps") if self.extracts_pool else ()
        with runs.report_corrupt_file(path):
            for name in ("slots", "curve_kbps", "loss", "kbps", "served", *pool_keys):
                np.array(record[name], float)
        return record


@dataclass(frozen=True)
class ExperimentRunner:
    """Runs experiments through a job cache.

    Attributes:
        cache: Runs the jobs and stores their records.
        seed_count: The number of seeds, starting from 0.
        budget: A factor on every experiment's budget.
        progress: Called with the number of completed jobs and the number to run.
    """

    cache: JobCache
    seed_count: int = 5
    budget: float = 1.0
    progress: Progress | None = None

    def run(self, experiments: Mapping[Key, Experiment]) -> dict[Key, SeedResults]:
        """Return each experiment's results."""
        seeds = range(self.seed_count)
        return self.run_jobs(
            {
                key: [self._make_job(experiment, seed) for seed in seeds]
                for key, experiment in experiments.items()
            }
        )

    def run_jobs(self, groups: Mapping[Key, Sequence[Job[Record]]]) -> dict[Key, SeedResults]:
        """Return each group's records. A job's error is raised after the others complete."""
        jobs = {(key, i): job for key, group in groups.items() for i, job in enumerate(group)}
        records, errors = {}, []
        with contextlib.closing(self.cache.run(jobs, self.progress)) as outcomes:
            for job_key, record, error in outcomes:
                records[job_key] = record or {}
                errors += [error] if error else []
        if errors:
            raise errors[0]
        return {
            key: SeedResults([records[key, i] for i in range(len(group))])
            for key, group in groups.items()
        }

    def run_experiment(self, experiment: Experiment) -> SeedResults:
        """Return a single experiment's results."""
        return self.run({0: experiment})[0]

    def _make_job(self, experiment: Experiment, seed: int) -> TrainingJob:
        algorithm, config, preset = experiment.algorithm, experiment.config, experiment.preset
        if experiment.pools_w is not None:
            config = config.replace(power_pool_w=experiment.pools_w[seed])
        settings = dataclasses.asdict(
            resolve_settings(get_learner_class(algorithm), config, preset, experiment.settings)
        )
        if "total_slots" in settings:
            total_slots = round(settings["total_slots"] * experiment.budget * self.budget)
            settings["total_slots"] = max(total_slots, 2 * settings["num_cells"])
        return TrainingJob(algorithm, config, preset, settings, seed, experiment.extracts_pool)
