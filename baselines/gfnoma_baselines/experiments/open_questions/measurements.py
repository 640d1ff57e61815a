"""The cached measurements behind the open questions."""

import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import gfnoma_env
from gfnoma_baselines import power_pool
from gfnoma_baselines.comparators.random_access import RandomPolicy
from gfnoma_baselines.experiments.job_cache import Job
from gfnoma_baselines.experiments.paper.runner import Record
from gfnoma_baselines.learner import resolve_settings
from gfnoma_baselines.power_pool import Pool
from gfnoma_baselines.registry import get_learner_class
from gfnoma_baselines.storage import config_json, files
from gfnoma_baselines.training import train
from gfnoma_env import Config
from gfnoma_env.search.optimum import clear_optimum_cache, find_optimal_actions

_EXTRACTION_EPISODES = 16
_EVALUATION_EPISODES = 512
_REFINEMENT_SLOTS = 250_000
_TIMED_STEPS = 60


@dataclass(frozen=True)
class Measurement(Job[Record]):
    """The call `function(config, **arguments)`, for a function of this module."""

    function: Callable[..., Record]
    config: Config
    arguments: Mapping[str, object] = dataclasses.field(default_factory=dict)

    def get_name_parts(self) -> tuple[str, ...]:
        return (self.function.__name__,)

    def describe_inputs(self) -> Record:
        return {"config": config_json.serialize_config(self.config), **self.arguments}

    def run(self) -> Record:
        return self.function(self.config, **self.arguments) | {"inputs": self.describe_inputs()}

    def encode_result(self, result: Record) -> bytes:
        return files.encode_json(result)

    def read_result(self, path: Path) -> Record:
        record = files.read_json(path)
        if "inputs" not in record:
            raise ValueError(f"{path} is not a measurement.")
        return record


def measure_pool(config: Config, power_w: Sequence[float]) -> Record:
    """Evaluate a pool on random sub-channels."""
    pool = Pool(tuple(power_w), config)
    report = power_pool.evaluate_pool(pool, subchannels="random", episodes=_EVALUATION_EPISODES)
    return {
        "power_w": pool.power_w,
        "kbps": report.throughput_bps.mean / 1e3,
        "delivery": report.delivery.mean,
        "layer_delivery": [delivery.mean for delivery in report.delivery_per_layer],
        "energy_per_bit_j": report.energy_per_bit_j.mean,
    }


def learn_pool(config: Config, objective: str, seed: int, budget: float) -> Record:
    """Design a pool as `gfnoma pool` does, with `budget` times its slots."""
    settings = power_pool.design_settings(config, objective)
    settings["total_slots"] = max(round(settings["total_slots"] * budget), settings["num_cells"])
    policy = train("ddqn", config, seed=seed, settings=settings).policy()
    pool = power_pool.extract_pool(policy, config, episodes=_EXTRACTION_EPISODES)
    return measure_pool(config, pool.power_w)


def extract_random_pool(config: Config, seed: int) -> Record:
    """Measure the control: the pool of a uniformly random policy."""
    policy = RandomPolicy(config, seed)
    pool = power_pool.extract_pool(policy, config, seed=seed, episodes=_EXTRACTION_EPISODES)
    return measure_pool(config, pool.power_w)


def search_pool(config: Config, is_uniform: bool) -> Record:
    """Measure the pool, or the fixed power, with the highest throughput."""
    search = power_pool.best_fixed_power if is_uniform else power_pool.best_pool
    return measure_pool(config, search(config, objective="throughput").power_w)


def refine_pool(config: Config, power_w: Sequence[float], seed: int, budget: float) -> Record:
    """Refine a pool online, in at most `budget` times the default slots."""
    total_slots = max(round(_REFINEMENT_SLOTS * budget), 1)
    refined = power_pool.refine_pool(power_w, config, seed=seed, total_slots=total_slots)
    return measure_pool(config, refined.pool.power_w) | {"slots": refined.slots}


def time_training(config: Config, preset: str, learn_pool: bool, seed: int) -> Record:
    """Measure DDQN's CPU time per training slot, without its setup."""
    # Those of `layered`, so that the batch and the networks are equal at every device count.
    settings = power_pool.design_settings("layered") if learn_pool else {}
    cell_count = resolve_settings(get_learner_class("ddqn"), config, preset, settings).num_cells
    samples: list[tuple[float, int]] = []
    train(
        "ddqn",
        config,
        seed=seed,
        preset=preset,
        settings=settings | {"total_slots": _TIMED_STEPS * cell_count},
        callback=lambda state: samples.append((time.process_time(), state.slots)),
    )
    (start_s, start_slots), (end_s, end_slots) = samples[len(samples) // 4], samples[-1]
    return {"cpu_s": (end_s - start_s) / (end_slots - start_slots)}


def time_optimum(config: Config, seed: int) -> Record:
    """Measure the CPU time of the exact search, without loading the simulator."""
    gfnoma_env.batch_env(config, allow_idle=True).reset(0)
    clear_optimum_cache()
    start_s = time.process_time()
    find_optimal_actions(config, "throughput", seed, 1)
    return {"cpu_s": time.process_time() - start_s}
