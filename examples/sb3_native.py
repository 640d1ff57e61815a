"""Stable-Baselines3's PPO on the native VecEnv, with one network that all devices share."""

import argparse

import numpy as np
from stable_baselines3 import PPO

import gfnoma_env
from gfnoma_env.adapters.sb3 import SB3VecEnv

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--quick", action="store_true", help="a few steps, to check that it runs")
args = parser.parse_args()

model = PPO(
    "MlpPolicy",
    SB3VecEnv("layered", num_cells=256),
    gamma=0,  # In `layered` an action has no effect on later slots.
    n_steps=2,
    batch_size=4096,
    n_epochs=1,
    learning_rate=1e-2,
    policy_kwargs={"net_arch": {"pi": [64], "vf": []}},
    device="cpu",
    seed=args.seed,
)
# The devices first form sub-channel pairs at low powers. A temporary increase of the entropy
# bonus then explores higher powers without breaking the pairs.
for entropy_bonus in [0.02] * 3 + list(np.linspace(0.16, 0, 17)):
    model.ent_coef = entropy_bonus
    model.learn(1 if args.quick else 500_000, reset_num_timesteps=False)


def policy(observations):
    actions, _ = model.predict(np.concatenate(observations), deterministic=True)
    return actions.reshape(observations.shape[:2])


print(gfnoma_env.evaluate(policy, "layered"))
