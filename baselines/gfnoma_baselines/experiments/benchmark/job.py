"""One benchmark job: train an algorithm on a task from one seed, and evaluate its policy."""

import bisect
import dataclasses
import json
import math
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import gfnoma_env
from gfnoma_baselines.experiments.benchmark import protocol, user_modules
from gfnoma_baselines.experiments.benchmark.algorithms import AlgorithmSpec
from gfnoma_baselines.experiments.benchmark.isolation import isolate
from gfnoma_baselines.experiments.benchmark.protocol import Task
from gfnoma_baselines.experiments.benchmark.results import (
    Result,
    RunMetrics,
    encode_results,
    read_results,
)
from gfnoma_baselines.experiments.benchmark.transfer import TransferredPolicy
from gfnoma_baselines.experiments.job_cache import Job, get_source_digest
from gfnoma_baselines.registry import LEARNERS, get_learner_class
from gfnoma_baselines.storage import files
from gfnoma_baselines.storage.config_json import serialize_config
from gfnoma_baselines.storage.runs import get_package_versions
from gfnoma_env import Config, Estimate, InputError, validation
from gfnoma_env.batch.metering import SlotMeter, pause_metering
from gfnoma_env.evaluation.rollout import Policy
from gfnoma_env.search.optimum import clear_optimum_cache

# The meter, the CPU clock and the global random generators belong to the whole process.
_JOB_LOCK = threading.RLock()


@dataclass(frozen=True)
class BenchmarkJob(Job[Result]):
    """Everything that determines one run.

    Attributes:
        task: The scenario, budget and objective.
        algorithm: The algorithm and its settings.
        seed: The training seed.
        callback_digests: The digests of the modules that define the config's callbacks.
        is_reference: Whether the job only defines a scale, and so needs no held-out variants.
        output_directory: The directory for the weights. With None, as on a remote worker, the job
            uses a temporary one and returns its files.
    """

    task: Task
    algorithm: AlgorithmSpec
    seed: int
    callback_digests: dict[str, str] = dataclasses.field(default_factory=dict)
    is_reference: bool = False
    output_directory: Path | None = None

    def __str__(self) -> str:
        given = "".join(f", {key}={value}" for key, value in self.algorithm.hyperparameters.items())
        return f"{self.algorithm.name} on {self.task.scenario}, seed {self.seed}{given}"

    @property
    def module_digests(self) -> dict[str, str]:
        """The digests of all user modules that the job executes."""
        return self.callback_digests | self.algorithm.module_digests

    @property
    def _budget(self) -> float:
        return self.task.budget if self.algorithm.total_slots else 1.0

    def get_name_parts(self) -> tuple[str, ...]:
        return self.task.scenario, f"{self.algorithm.name}-{self.seed}"

    def describe_inputs(self) -> object:
        return {
            "protocol": protocol.VERSION,
            "config": serialize_config(self.task.config),
            "episodes": self.task.episodes,
            "algorithm": dataclasses.asdict(self.algorithm),
            "seed": self.seed,
            "budget": self._budget,
        }

    def encode_result(self, result: Result) -> bytes:
        return encode_results([result])

    def read_result(self, path: Path) -> Result:
        (result,) = read_results(path)
        return result

    def write_result(self, result: Result, path: Path) -> None:
        for name, content in result.files.items():
            files.write_bytes(path.with_suffix("") / name, content)
        super().write_result(result, path)

    def run(self) -> Result:
        user_modules.verify_module_digests(self.module_digests)
        with _JOB_LOCK, tempfile.TemporaryDirectory() as temporary_name:
            temporary = Path(temporary_name)
            metrics = self._train_and_evaluate(self.output_directory or temporary)
            paths = filter(Path.is_file, temporary.rglob("*"))
            contents = {p.relative_to(temporary).as_posix(): p.read_bytes() for p in paths}
        algorithm = self.algorithm
        # The round trip makes the values equal to those of a cached result.
        settings, hyperparameters, config = json.loads(
            json.dumps(
                [algorithm.settings, algorithm.hyperparameters, serialize_config(self.task.config)]
            )
        )
        return Result(
            scenario=self.task.scenario,
            algorithm=algorithm.name,
            total_slots=algorithm.total_slots,
            privileges=algorithm.privileges,
            settings=settings,
            versions=get_package_versions(),
            runs=(metrics,),
            hyperparameters=hyperparameters,
            tuned=algorithm.tuned,
            budget=self._budget,
            config=config,
            source_digest=get_source_digest(),
            module_digests=algorithm.module_digests,
            files=contents,
        )

    def _train_and_evaluate(self, output_directory: Path) -> RunMetrics:
        task, recorder = self.task, CurveRecorder(self)
        self._warm_up()
        if self.algorithm.name not in (*LEARNERS, protocol.OPTIMUM):
            clear_optimum_cache()  # The slot count must not depend on earlier jobs.
        # Stateful callbacks start from their submitted state in every job.
        with isolate(task, self.callback_digests) as task_copy, SlotMeter() as meter:
            start_s = time.process_time()
            policy = self.algorithm.train_policy(task_copy, self.seed, recorder, output_directory)
            cpu_s = time.process_time() - start_s - recorder.cpu_s
        value, report = self.evaluate_policy(policy, "scoring")
        curve_value, _ = self.evaluate_policy(policy, "curve")
        # Comparators tune themselves; they need the validation split only in a user's grid.
        is_tunable = self.algorithm.total_slots or self.algorithm.hyperparameters
        validation_value = self.evaluate_policy(policy, "validation")[0] if is_tunable else None
        if not math.isfinite(total := value + curve_value + (validation_value or 0)):
            raise InputError(f"The policy's {task.objective.unit} is {total}, but must be finite.")
        is_centralized, held_out = protocol.is_centralized(policy), {}
        for name, variant in ({} if is_centralized or self.is_reference else task.variants).items():
            transferred = TransferredPolicy(policy, task.config, variant.config)
            held_out[name] = _round_value(variant.evaluate_policy(transferred)[0])
        return RunMetrics(
            seed=self.seed,
            value=value,
            curve_value=curve_value,
            curve=(*recorder.points, (task.total_slots, curve_value)) if recorder.points else (),
            delivery=_round_ratio(report.delivery),
            delivery_per_layer=tuple(map(_round_ratio, report.delivery_per_layer)),
            jain_index=_round_ratio(report.jain_index),
            cpu_s=round(cpu_s, 2),
            validation_value=validation_value,
            used_slots=max(meter.slot_count, recorder.reported_slots),
            held_out=held_out,
            is_centralized=is_centralized,
        )

    def evaluate_policy(self, policy: Policy, split: str) -> tuple[float, gfnoma_env.Report]:
        """Evaluate with a copy of the task's callbacks, and round the value to six digits."""
        with isolate(self.task, self.callback_digests) as task, pause_metering():
            value, report = task.evaluate_policy(policy, split)
        return _round_value(value), report

    def _warm_up(self) -> None:
        """Keep imports and compilation out of the training time of a process's first job."""
        if not (self.algorithm.is_function or self.algorithm.name == protocol.OPTIMUM):
            get_learner_class(self.algorithm.name)
        with isolate(self.task.config, self.callback_digests) as config:
            env = gfnoma_env.batch_env(config)
            env.reset(seed=0)
            env.step(np.zeros((1, config.num_agents), np.int64))


class CurveRecorder:
    """The `report` callback. It returns None, so training cannot select a policy by its score."""

    def __init__(self, job: BenchmarkJob) -> None:
        self.points: list[tuple[int, float]] = []
        self.cpu_s, self.reported_slots = 0.0, 0
        self._job, self._checkpoint_count = job, 0

    def __call__(self, slots: int, policy: Policy) -> None:
        total_slots, start_s = self._job.task.total_slots, time.process_time()
        slots = validation.IntRange(0, total_slots)("The slots argument of report", slots)
        self.reported_slots = max(self.reported_slots, slots)
        checkpoint_count = bisect.bisect(protocol.CURVE_FRACTIONS, slots / total_slots)
        if checkpoint_count > self._checkpoint_count and slots < total_slots:
            self._checkpoint_count = checkpoint_count
            with isolate(policy, self._job.module_digests) as policy_copy:
                value, _ = self._job.evaluate_policy(policy_copy, "curve")
            self.points.append((slots, value))
        self.cpu_s += time.process_time() - start_s


def compute_callback_digests(config: Config) -> dict[str, str]:
    """Return the digests of the modules that define `config`'s callbacks, except `__main__`."""
    callbacks = (value for value in serialize_config(config).values() if isinstance(value, dict))
    names = {callback["function"].partition(":")[0] for callback in callbacks} - {"__main__", ""}
    return dict(
        item for name in names for item in user_modules.compute_module_digests(name).items()
    )


def _round_value(value: float) -> float:
    return float(f"{value:.6g}")


def _round_ratio(estimate: Estimate) -> float | None:
    return None if math.isnan(estimate.mean) else round(estimate.mean, 4)
