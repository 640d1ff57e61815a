"""The job of a sweep: one policy at one point."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

import cloudpickle

import gfnoma_env
from gfnoma_baselines.experiments.job_cache import Job, UnsupportedJobError
from gfnoma_baselines.experiments.sweep.policies import SweepPolicy
from gfnoma_baselines.experiments.sweep.results import PointResult, flatten_metrics
from gfnoma_baselines.storage import config_json, files, runs
from gfnoma_env import Config, InputError, NoOptimumError, Report
from gfnoma_env.evaluation.statistics import Estimate


@dataclass(frozen=True)
class EvaluationJob(Job[PointResult]):
    """Evaluates `policy` in the cell `config`, with the arguments of `gfnoma_env.evaluate`."""

    policy: SweepPolicy
    config: Config
    seed: int
    episodes: int | None
    with_optimum: bool = False

    def get_name_parts(self) -> tuple[str, ...]:
        return "sweep", "point"

    def describe_inputs(self) -> object:
        return {
            "policy": self.policy.describe_inputs(),
            "options": {name: repr(value) for name, value in self.policy.options.items()},
            "config": config_json.serialize_config(self.config),
            "evaluation": [self.seed, self.episodes, self.with_optimum],
        }

    def run(self) -> PointResult:
        # A copy, so that a stateful callback carries nothing from one job to the next.
        config = cloudpickle.loads(cloudpickle.dumps(self.config))
        try:
            self.policy.validate_config(config)
        except InputError as error:
            raise UnsupportedJobError(str(error)) from None
        report, parameters = self.policy.evaluate(config, self.seed, self.episodes)
        metrics, no_optimum_because = flatten_metrics(report), None
        if self.with_optimum:
            try:
                metrics["share_of_optimum"] = _estimate_share_of_optimum(report, config)
            except NoOptimumError as error:
                no_optimum_because = str(error)
        return PointResult(
            "ok",
            metrics,
            report.latency_distribution,
            parameters,
            report.episodes,
            no_optimum_because,
        )

    def encode_result(self, result: PointResult) -> bytes:
        return files.encode_json(vars(result))

    def read_result(self, path: Path) -> PointResult:
        stored = files.read_json(path)
        with runs.report_corrupt_file(path):
            result = PointResult(
                **{entry.name: stored[entry.name] for entry in dataclasses.fields(PointResult)}
            )
            metrics = {name: Estimate(*map(float, v)) for name, v in result.metrics.items()}
            latencies = {int(slots): float(v) for slots, v in result.latency_distribution.items()}
        return dataclasses.replace(result, metrics=metrics, latency_distribution=latencies)


def _estimate_share_of_optimum(report: Report, config: Config) -> Estimate:
    """Compare with the optimum over all power levels, also if the report is that of a pool."""
    optimal_report = gfnoma_env.evaluate(
        gfnoma_env.optimum(config, num_threads=1),
        config,
        seed=report.seed,
        episodes=report.episodes,
        with_optimum=False,
        num_threads=1,
    )
    return Estimate(*(1 + gain for gain in report.gain_over(optimal_report)))
