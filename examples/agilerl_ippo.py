"""IPPO in AgileRL, with AgileRL's vector wrapper."""

import argparse

import numpy as np
import torch
from agilerl.algorithms import IPPO
from agilerl.training.train_multi_agent_on_policy import train_multi_agent_on_policy
from agilerl.utils.utils import make_multi_agent_vect_envs

import gfnoma_env
from gfnoma_env.adapters.agilerl import agilerl_env


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="a few steps, to check that it runs")
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    np.random.seed(args.seed)  # noqa: NPY002  (AgileRL shuffles with the global generator.)

    env = make_multi_agent_vect_envs(agilerl_env, num_envs=16, scenario="layered")
    env.reset(seed=args.seed)
    names = env.possible_agents
    learner = IPPO(
        [env.single_observation_space(name) for name in names],
        [env.single_action_space(name) for name in names],
        agent_ids=names,
        gamma=0.0,  # In `layered` an action has no effect on later slots.
        lr=5e-3,
        learn_step=800,
        batch_size=800,
    )
    steps = 800 if args.quick else 80_000
    (learner,), _ = train_multi_agent_on_policy(
        env, "layered", "IPPO", [learner], sum_scores=False, max_steps=steps, evo_steps=steps
    )
    env.close()

    def policy(observations):
        actions, *_ = learner.get_action(dict(zip(names, observations.swapaxes(0, 1), strict=True)))
        return np.column_stack([actions[name] for name in names])

    print(gfnoma_env.evaluate(policy, "layered"))


if __name__ == "__main__":  # The wrapper starts a process for each copy.
    main()
