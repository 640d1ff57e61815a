"""Single-agent DQN for one device, while the other seven take their optimal actions."""

import argparse

import gymnasium
import numpy as np
from stable_baselines3 import DQN

import gfnoma_env

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--quick", action="store_true", help="a few steps, to check that it runs")
args = parser.parse_args()

others = gfnoma_env.optimum("layered").actions  # Or any policy that `evaluate` takes.
env = gymnasium.make("gfnoma/layered-single-v0", others=others)
model = DQN(
    "MlpPolicy",
    env,
    gamma=0,  # In `layered` an action has no effect on later slots.
    learning_rate=1e-3,
    batch_size=256,
    train_freq=16,
    exploration_fraction=1.0,
    device="cpu",
    seed=args.seed,
)
model.learn(200 if args.quick else 30_000)


def policy(observations):
    actions = np.tile(others, (len(observations), 1))
    actions[:, 0], _ = model.predict(observations[:, 0], deterministic=True)
    return actions


print(gfnoma_env.evaluate(policy, "layered"))
