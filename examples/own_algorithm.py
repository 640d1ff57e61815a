"""Train and evaluate a custom algorithm: each device is an ε-greedy bandit."""

import argparse

import numpy as np

import gfnoma_env

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--quick", action="store_true", help="run 20 steps, as a smoke test")
args = parser.parse_args()

NUM_CELLS, NUM_STEPS = 256, 20 if args.quick else 5000
env = gfnoma_env.batch_env("layered", num_cells=NUM_CELLS, max_cycles=NUM_STEPS)
env.reset(seed=args.seed)
rng = np.random.default_rng(args.seed)
agents, num_actions = np.arange(len(env.agents)), env.action_space.n
q_values = np.zeros((len(agents), num_actions))

for step_index in range(NUM_STEPS):
    is_exploring = rng.random((NUM_CELLS, len(agents))) > step_index / NUM_STEPS
    actions = np.where(
        is_exploring, rng.integers(num_actions, size=is_exploring.shape), q_values.argmax(-1)
    )
    rewards = env.step(actions).rewards  # [cells, agents]
    np.add.at(q_values, (agents, actions), (rewards - q_values[agents, actions]) / NUM_CELLS)


def select_actions(observations):
    """Map observations [cells, agents, features] to greedy actions [cells, agents]."""
    return np.broadcast_to(q_values.argmax(-1), observations.shape[:2])


print(gfnoma_env.evaluate(select_actions, "layered", decentralized=True))
