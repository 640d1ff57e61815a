"""Independent PPO in TorchRL, on the batched environment."""

import argparse

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.envs import ExplorationType, set_exploration_type
from torchrl.modules import MultiAgentMLP, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss

import gfnoma_env
from gfnoma_env.adapters.torchrl import TorchRLEnv

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--quick", action="store_true", help="a few steps, to check that it runs")
args = parser.parse_args()
torch.manual_seed(args.seed)

env = TorchRLEnv("layered", num_cells=256, seed=args.seed)
OBSERVATION, ACTION, LOGITS = (("devices", key) for key in ("observation", "action", "logits"))
network = MultiAgentMLP(
    n_agent_inputs=env.observation_spec[OBSERVATION].shape[-1],
    n_agent_outputs=env.config.num_actions,
    n_agents=env.config.num_devices,
    centralized=False,
    share_params=False,
    depth=1,
    num_cells=32,
)
actor = ProbabilisticActor(
    TensorDictModule(network, in_keys=[OBSERVATION], out_keys=[LOGITS]),
    in_keys={"logits": LOGITS},
    out_keys=[ACTION],
    distribution_class=torch.distributions.Categorical,
    return_log_prob=True,
)
loss = ClipPPOLoss(actor, None, critic_coeff=None, entropy_coeff=0.02)
loss.set_keys(action=ACTION, sample_log_prob=actor.log_prob_key)
optimizer = torch.optim.Adam(loss.parameters(), lr=5e-3)

total_frames = 1024 * (2 if args.quick else 300)
collector = Collector(
    env,
    actor,
    frames_per_batch=1024,
    total_frames=total_frames,
    auto_register_policy_transforms=False,
)
for frames in collector:
    # In `layered` an action has no effect on later slots, so the advantage needs no critic.
    rewards = frames["next", "devices", "reward"]
    frames["advantage"] = (rewards - rewards.mean()) / rewards.std()
    for _ in range(2):
        losses = loss(frames)
        optimizer.zero_grad()
        (losses["loss_objective"] + losses["loss_entropy"]).backward()
        optimizer.step()
collector.shutdown()


@torch.no_grad()
def policy(observations):
    inputs = TensorDict({OBSERVATION: torch.from_numpy(observations)}, len(observations))
    with set_exploration_type(ExplorationType.MODE):
        return actor(inputs)[ACTION]


print(gfnoma_env.evaluate(policy, "layered"))
