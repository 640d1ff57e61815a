"""Whole training runs on `layered`, beside the same learners written as jitted JAX scans."""

import time

import numpy as np
from timing import print_table

from gfnoma_baselines.learner import resolve_settings
from gfnoma_baselines.registry import get_learner_class
from gfnoma_env import Config

CONFIG = Config()
PPO_OVERRIDES = {
    "total_slots": 256 * 1000,
    "num_cells": 256,
    "hidden_sizes": (32,),
    "learning_rate": 5e-3,
    "final_learning_rate_share": 1.0,
    "recurrent": True,
    "rollout_steps": 10,
    "sequence_steps": 10,
    "minibatches": 4,
    "gamma": 0.5,
}


def benchmark_training():
    import reference_ddqn
    import reference_ppo

    _compare_training("`ddqn`", "ddqn", {}, reference_ddqn.make_trainer)
    _compare_training("Recurrent `ippo`", "ippo", PPO_OVERRIDES, reference_ppo.make_trainer)


def _make_trainer(learner):
    def train_episode():
        rewards = [learner.run_iteration()["reward"]]
        while learner.collector.env.slot:
            rewards.append(learner.run_iteration()["reward"])
        return np.mean(rewards)

    return train_episode


def _compare_training(title, name, overrides, make_peer):
    """Train the contenders in turn, an episode at a time. The first, which compiles, is untimed."""
    learner_class = get_learner_class(name)
    learner = learner_class(CONFIG, resolve_settings(learner_class, CONFIG, "tuned", overrides), 0)
    trainers = {f"`{name}`": _make_trainer(learner), "JAX": make_peer(learner)}
    samples = np.array(
        [
            [_measure_episode(trainer) for trainer in trainers.values()]
            for _ in range(learner.total_steps // CONFIG.max_cycles)
        ]
    )
    first_rewards, last_rewards = samples[[0, -1], :, 2]
    np.testing.assert_allclose(last_rewards, last_rewards[0], rtol=0.1)
    step_ms = np.median(samples[1:, :, :2], 0) * 1e3 / CONFIG.max_cycles
    speeds = np.median(samples[1:, -1:, 0] / samples[1:, :, 0], 0)
    print_table(
        f"{title} on `layered`, {learner.settings.num_cells} cells",
        ["", "ms per step", "CPU ms", "speed relative to JAX", "first reward", "last reward"],
        zip(trainers, *step_ms.T, speeds, first_rewards, last_rewards, strict=True),
    )


def _measure_episode(train_episode):
    """Return the wall and CPU seconds of an episode, and its mean reward."""
    time.sleep(0.02)  # Let the previous contender's idle threads stop spinning.
    start_s, start_cpu_s = time.perf_counter(), time.process_time()
    reward = train_episode()
    return time.perf_counter() - start_s, time.process_time() - start_cpu_s, reward
