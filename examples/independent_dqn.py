"""Independent DQN in plain PyTorch: each device trains a separate Q-network."""

import argparse
import collections

import torch

import gfnoma_env

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--quick", action="store_true", help="a few steps, to check that it runs")
args = parser.parse_args()
torch.manual_seed(args.seed)

NUM_CELLS, HIDDEN_SIZE, GAMMA, TARGET_PERIOD = 256, 32, 0.5, 50
NUM_STEPS = 20 if args.quick else 6000
batch = gfnoma_env.batch_env("layered", num_cells=NUM_CELLS)
num_agents, num_actions = len(batch.agents), int(batch.action_space.n)
(num_features,) = batch.observation_space.shape

# The first axis of every weight is the agent, so one batched product evaluates all the networks.
shapes = [
    (num_features, HIDDEN_SIZE),
    (1, HIDDEN_SIZE),
    (HIDDEN_SIZE, num_actions),
    (1, num_actions),
]
online_weights = [(0.1 * torch.randn(num_agents, *shape)).requires_grad_() for shape in shapes]
optimiser = torch.optim.Adam(online_weights, lr=3e-3)
# A short buffer, because the other agents' policies are non-stationary.
replay_buffer = collections.deque(maxlen=8)


def compute_q_values(weights, observations):
    """Map observations [cells, agents, features] to Q-values [cells, agents, actions]."""
    hidden = torch.relu(observations.transpose(0, 1) @ weights[0] + weights[1])
    return (hidden @ weights[2] + weights[3]).transpose(0, 1)


@torch.no_grad()
def select_greedy_actions(observations):
    return compute_q_values(online_weights, torch.as_tensor(observations)).argmax(-1)


observations = torch.from_numpy(batch.reset(seed=args.seed))
for step_index in range(NUM_STEPS):
    if step_index % TARGET_PERIOD == 0:
        target_weights = [weight.detach().clone() for weight in online_weights]
    epsilon = max(1 - step_index / (0.8 * NUM_STEPS), 0.02)
    explore = torch.rand(NUM_CELLS, num_agents) < epsilon
    random_actions = torch.randint(num_actions, explore.shape)
    actions = torch.where(explore, random_actions, select_greedy_actions(observations))
    step = batch.step(actions)
    next_observations = torch.from_numpy(step.observations)
    replay_buffer.append((observations, actions, torch.from_numpy(step.rewards), next_observations))
    observations = torch.from_numpy(batch.reset()) if step.truncated else next_observations

    sample = replay_buffer[torch.randint(len(replay_buffer), ())]
    old_observations, old_actions, rewards, next_observations = sample
    # Episodes end by truncation alone, so every transition bootstraps.
    td_targets = rewards + GAMMA * compute_q_values(target_weights, next_observations).amax(-1)
    q_values = compute_q_values(online_weights, old_observations)
    action_values = q_values.gather(-1, old_actions[..., None])[..., 0]
    optimiser.zero_grad()
    torch.nn.functional.mse_loss(action_values, td_targets).backward()
    optimiser.step()

print(gfnoma_env.evaluate(select_greedy_actions, "layered"))
