"""A scenario whose slots are independent, as a normal-form game measured by enumeration."""

import itertools

import numpy as np

import gfnoma_env


def measure_payoffs(scenario, slots):
    """Return mean rewards [agents, action of agent 0, ...], with common random numbers."""
    batch = gfnoma_env.batch_env(scenario, slots // 10, num_threads=1, copy=False)
    shape = (batch.config.num_actions,) * batch.config.num_agents
    payoffs = np.zeros((len(shape), *shape))
    for joint in itertools.product(*map(range, shape)):
        batch.reset(seed=2718)
        actions = np.tile(joint, (batch.num_cells, 1))
        for _ in range(10):
            payoffs[:, *joint] += batch.step(actions).rewards.mean(axis=0, dtype=float) / 10
    return payoffs


def measure_joint_strategy(policy, num_samples=100_000):
    """Return the frequency of each joint action under `policy`, with one axis per agent."""
    config = policy.config
    observations = gfnoma_env.batch_env(config, num_samples, num_threads=1).reset(seed=0)
    frequencies = np.zeros((config.num_actions,) * config.num_agents)
    np.add.at(frequencies, tuple(policy(observations).T), 1 / num_samples)
    return frequencies
