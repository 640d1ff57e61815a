"""Benchmark a custom algorithm beside the reference results: here, a gradient bandit per device.

The same from a shell:

    gfnoma benchmark --algorithm examples/benchmark_your_algorithm.py:train --scenario layered

Add --grid 'step_size=[1000,4000,16000]' to select the step size on the validation split.
"""

import argparse

import numpy as np

import gfnoma_env
from gfnoma_baselines.experiments import benchmark


def train(config, seed, total_slots, report, output_directory, step_size=4000):
    """Simulate at most `total_slots` slots, summed over cells, and return a batched policy."""
    cell_count, agents = 256, np.arange(config.num_agents)
    env = gfnoma_env.batch_env(config, cell_count, num_threads=1)
    env.reset(seed=seed)
    rng = np.random.default_rng(seed)
    preferences = np.zeros((config.num_agents, config.num_actions))

    def select_actions(observations):
        return np.tile(preferences.argmax(1), (len(observations), 1))

    step_count = total_slots // cell_count
    for step_index in range(step_count):
        report(step_index * cell_count, select_actions)  # Optional: records the learning curve.
        probabilities = np.exp(preferences - preferences.max(1, keepdims=True))
        probabilities /= probabilities.sum(1, keepdims=True)
        uniform_samples = rng.random((cell_count, config.num_agents, 1))
        actions = (uniform_samples > probabilities.cumsum(1)[:, :-1]).sum(2)
        step = env.step(actions)
        advantages = (step.rewards - step.rewards.mean(0)) / (step.rewards.std(0) + 1e-9)
        np.add.at(preferences, (agents, actions), advantages * step_size / total_slots)
        if step.truncated:
            env.reset()
    np.save(output_directory / "preferences.npy", preferences)
    return select_actions


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="two seeds on 2%% of the budget")
    parser.add_argument("--out", default="results/bandit")
    arguments = parser.parse_args()
    options = {"seeds": 2, "budget": 0.02} if arguments.quick else {}
    print(benchmark.run(train, "layered", out=arguments.out, **options))
    print(f"The report is {arguments.out}/report.md")
