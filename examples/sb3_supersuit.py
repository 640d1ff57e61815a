"""Stable-Baselines3's PPO through SuperSuit's vector environment."""

import argparse
from functools import partial

import numpy as np
import supersuit
from stable_baselines3 import PPO
from stable_baselines3.common.utils import set_random_seed
from supersuit.vector import MakeCPUAsyncConstructor
from supersuit.vector.sb3_vector_wrapper import SB3VecEnvWrapper

import gfnoma_env


def make_cell(seed):
    env = gfnoma_env.parallel_env("layered")
    env.reset(seed=seed)  # Later resets continue with this seed's next episodes.
    return supersuit.pettingzoo_env_to_vec_env_v1(env)


def make_vec_env(num_cells, num_cpus, seed):
    """Seed each cell as it is built: SuperSuit's reset(seed) repeats seeds across processes."""
    factories = [partial(make_cell, seed * num_cells + index) for index in range(num_cells)]
    cell = make_cell(seed)
    concatenate = MakeCPUAsyncConstructor(num_cpus)
    return SB3VecEnvWrapper(concatenate(factories, cell.observation_space, cell.action_space))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--num-cpus", type=int, default=1)
    parser.add_argument("--quick", action="store_true", help="a few steps, to check that it runs")
    args = parser.parse_args()

    env = make_vec_env(64, args.num_cpus, args.seed)
    set_random_seed(args.seed)  # PPO(seed=...) fails, because SuperSuit has no seed method.
    model = PPO(
        "MlpPolicy",
        env,
        gamma=0,  # In `layered` an action has no effect on later slots.
        n_steps=16,
        batch_size=2048,
        n_epochs=4,
        learning_rate=3e-3,
        ent_coef=0.01,
        device="cpu",
    )
    model.learn(1 if args.quick else 1_200_000)
    env.close()

    def policy(observations):
        actions, _ = model.predict(np.concatenate(observations), deterministic=True)
        return actions.reshape(observations.shape[:2])

    print(gfnoma_env.evaluate(policy, "layered"))


if __name__ == "__main__":
    main()
