"""CPU time to 90% of the optimum on `layered`: `ippo` and SB3's PPO through SuperSuit.

    python benchmarks/ppo_against_sb3.py
    python benchmarks/ppo_against_sb3.py --tune 14 --limit-s 6   # the search for SB3's settings

Both run on one thread, interleaved, and the median over seeds is reported. The time includes
constructing the environments and networks, and training. It excludes imports, compilation and the
evaluations of the greedy policy, which run whenever the training time has grown by 5%.
"""

import math
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import supersuit
import torch
import tyro
from stable_baselines3 import PPO
from stable_baselines3.common.utils import set_random_seed

import gfnoma_env
from gfnoma_baselines.deep.algorithms.ippo import IPPO
from gfnoma_baselines.learner import resolve_settings

TARGET = 0.9
CONFIG = gfnoma_env.scenario("layered")
Policy = Callable[[np.ndarray], np.ndarray]
Training = Iterator[Callable[[], Policy]]
"""Trains for one iteration per item, and yields a factory of the greedy policy."""

SB3_CHOICES: dict[str, list[Any]] = {
    "num_cells": [16, 32, 64],
    "n_steps": [4, 8],
    "n_epochs": [2, 4],
    "learning_rate": [0.01, 0.02, 0.03],
    "warmup_steps": [60_000, 90_000, 120_000],
    "entropy": [0.09, 0.11, 0.13],
}
_BATCHES = {"num_cells": 32, "n_steps": 8, "n_epochs": 4}
SB3_TUNED = {
    "SB3 PPO, a": _BATCHES | {"learning_rate": 0.02, "warmup_steps": 90_000, "entropy": 0.09},
    "SB3 PPO, b": _BATCHES | {"learning_rate": 0.02, "warmup_steps": 90_000, "entropy": 0.11},
    "SB3 PPO, c": _BATCHES | {"learning_rate": 0.01, "warmup_steps": 120_000, "entropy": 0.11},
}
"""The best three settings of a random search and local refinement. The fastest is the reference."""


def train_sb3(
    seed: int, num_cells: int, warmup_steps: int, entropy: float, **settings: Any
) -> Training:
    """Train SB3's PPO. Raising the entropy bonus after warm-up escapes a local optimum at 85%."""
    env = supersuit.pettingzoo_env_to_vec_env_v1(gfnoma_env.parallel_env(CONFIG))
    env = supersuit.concat_vec_envs_v1(env, num_cells, num_cpus=1, base_class="stable_baselines3")
    set_random_seed(seed)  # PPO(seed=...) fails on SuperSuit's wrapper.
    env.venv.reset(seed=seed * num_cells)
    model = PPO(
        "MlpPolicy",
        env,
        gamma=0,  # In `layered` an action has no effect on later slots.
        batch_size=env.num_envs * settings["n_steps"],
        policy_kwargs={"net_arch": {"pi": [64], "vf": []}},
        device="cpu",
        **settings,
    )

    def policy(observations: np.ndarray) -> np.ndarray:
        actions, _ = model.predict(np.concatenate(observations), deterministic=True)
        return actions.reshape(observations.shape[:2])

    while True:
        model.ent_coef = 0.01 if model.num_timesteps < warmup_steps else entropy
        model.learn(8192, reset_num_timesteps=False)
        yield lambda: policy


def train_ippo(seed: int) -> Training:
    settings = resolve_settings(IPPO, CONFIG, "tuned", {"greedy": True})
    learner = IPPO(CONFIG, settings, seed)
    for _ in range(learner.num_iterations):
        learner.run_iteration()
        yield lambda: IPPO.build_policy(CONFIG, settings, learner.get_weights(), seed)


def reaches_target(policy: Policy) -> bool:
    """Return True if `policy` passes a short screening evaluation and then the full one."""

    def evaluate_fraction(**size: Any) -> float:
        report = gfnoma_env.evaluate(policy, CONFIG, with_optimum=True, num_threads=1, **size)
        return report.share_of_optimum.mean

    return (
        evaluate_fraction(episodes=128, max_cycles=10) >= TARGET - 0.02
        and evaluate_fraction(episodes=256) >= TARGET
    )


def measure_time_to_target(training: Training, limit_s: float) -> float:
    """Return the CPU seconds to reach the target, or infinity if `training` ends or times out."""
    elapsed_s, last_evaluation_s, start_s = 0.0, 0.0, time.process_time()
    for make_policy in training:
        elapsed_s += time.process_time() - start_s
        if elapsed_s > limit_s:
            break
        if elapsed_s >= 1.05 * last_evaluation_s:
            last_evaluation_s = elapsed_s
            if reaches_target(make_policy()):
                return elapsed_s
        start_s = time.process_time()
    return math.inf


def tune_sb3(trials: int, limit_s: float) -> None:
    """Run a random search over SB3_CHOICES, on seeds that the comparison does not use."""
    rng = np.random.default_rng(0)
    for trial in range(trials):
        settings = {name: values[rng.integers(len(values))] for name, values in SB3_CHOICES.items()}
        seconds = measure_time_to_target(train_sb3(trial, **settings), limit_s)
        limit_s = min(limit_s, 1.5 * seconds)
        print(f"{seconds:6.2f} s  {settings}", flush=True)


def main(seeds: int = 5, first_seed: int = 100, limit_s: float = 20.0, tune: int = 0) -> None:
    """Run the comparison, or --tune trials of SB3 settings. A run times out at --limit-s."""
    torch.set_num_threads(1)
    trainers = {name: partial(train_sb3, **settings) for name, settings in SB3_TUNED.items()}
    trainers["ippo, defaults"] = partial(train_ippo)
    for start_training in trainers.values():
        reaches_target(next(start_training(0))())
    if tune:
        tune_sb3(tune, limit_s)
        return
    times_s: dict[str, list[float]] = {name: [] for name in trainers}
    for seed in range(first_seed, first_seed + seeds):
        for name, start_training in trainers.items():
            times_s[name].append(measure_time_to_target(start_training(seed), limit_s))
    reference_s = min(statistics.median(times_s[name]) for name in SB3_TUNED)
    for name, seed_times_s in times_s.items():
        median_s, formatted = (
            statistics.median(seed_times_s),
            " ".join(f"{s:.2f}" for s in seed_times_s),
        )
        print(f"{name:<22} {median_s:6.2f} s  {reference_s / median_s:5.1f}x  (seeds: {formatted})")


if __name__ == "__main__":
    tyro.cli(main)
