"""PPO in RLlib, with one network that all devices share."""

import argparse

import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.columns import Columns

import gfnoma_env
from gfnoma_env.adapters.rllib import RLlibEnv

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--quick", action="store_true", help="a few steps, to check that it runs")
args = parser.parse_args()

config = (
    PPOConfig()
    .environment(RLlibEnv, env_config={"scenario": "layered"})
    .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
    .env_runners(num_env_runners=0, num_envs_per_env_runner=8)
    .rl_module(model_config={"fcnet_hiddens": [64, 64]})
    .training(
        gamma=0.0,  # In `layered` an action has no effect on later slots.
        lr=3e-3,
        use_kl_loss=False,
        clip_param=0.2,
        train_batch_size_per_learner=800,
        minibatch_size=800,
        num_epochs=6,
    )
    .debugging(seed=args.seed)
)
algorithm = config.build_algo()
for _ in range(1 if args.quick else 80):
    algorithm.train()
module = algorithm.get_module("shared")


def policy(observations):
    outputs = module.forward_inference({Columns.OBS: torch.from_numpy(observations).flatten(0, 1)})
    return outputs[Columns.ACTION_DIST_INPUTS].argmax(-1).reshape(observations.shape[:2])


print(gfnoma_env.evaluate(policy, "layered"))
algorithm.stop()
