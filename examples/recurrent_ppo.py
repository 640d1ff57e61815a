"""Recurrent PPO in one file, to copy and modify. It needs only torch and gfnoma_env.

All devices share one GRU actor, which reads only a device's own observations. The critic estimates
the value of the team reward, once per cell, and is used only in training.

    python examples/recurrent_ppo.py
    gfnoma benchmark --algorithm examples/recurrent_ppo.py:train --scenario freshness

Each keyword argument of `train` is a hyperparameter, as in --grid 'gamma=[0.9,0.95]'.
"""

import argparse

import torch
from torch import nn

import gfnoma_env


class Actor(nn.Module):
    def __init__(self, num_features, num_actions, hidden_size):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(num_features, hidden_size), nn.ReLU())
        self.gru = nn.GRU(hidden_size, hidden_size)
        self.head = nn.Linear(hidden_size, num_actions)

    def forward(self, observations, hidden):
        """Return log-probabilities `[steps, cells, agents, actions]` and the final hidden state.

        `observations` is `[steps, cells, agents, features]`, and `hidden` `[cells, agents, units]`.
        """
        inputs = self.encoder(4 * observations.flatten(1, 2) - 2)  # Features are in [0, 1].
        outputs, next_hidden = self.gru(inputs, hidden.flatten(0, 1)[None])
        log_probs = self.head(outputs).log_softmax(-1).unflatten(1, hidden.shape[:2])
        return log_probs, next_hidden.view_as(hidden)


class Policy:
    """Samples actions `[cells, agents]`, and holds the hidden state until `reset`."""

    def __init__(self, actor, seed):
        self.actor, self.generator, self.hidden = actor, torch.Generator().manual_seed(seed), None

    def reset(self):
        self.hidden = None

    @torch.no_grad()
    def __call__(self, observations):
        if self.hidden is None:
            self.hidden = torch.zeros(*observations.shape[:2], self.actor.gru.hidden_size)
        log_probs, self.hidden = self.actor(torch.as_tensor(observations)[None], self.hidden)
        self.log_probs = log_probs[0]
        uniforms = torch.rand(*observations.shape[:2], 1, generator=self.generator)
        return (uniforms > self.log_probs.exp().cumsum(-1)[..., :-1]).sum(-1).numpy()


def train(
    config,
    seed,
    total_slots,
    report=None,
    num_cells=64,
    rollout_steps=20,
    hidden_size=32,
    learning_rate=6e-3,
    gamma=0.9,
    gae_lambda=0.8,
    num_minibatches=4,
    update_epochs=1,
    clip_coef=0.2,
    entropy_coef=0.01,
    max_grad_norm=0.5,
):
    """Train for at most `total_slots` slots, summed over cells, and return a batched policy."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    env = gfnoma_env.batch_env(config, num_cells, num_threads=1)
    (num_features,) = env.observation_space.shape
    actor = Actor(num_features, int(env.action_space.n), hidden_size)
    # The critic reads the mean observation and the last reward of a cell.
    critic = nn.Sequential(nn.Linear(num_features + 1, 64), nn.ReLU(), nn.Linear(64, 1))
    optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], learning_rate)
    behavior_policy = Policy(actor, seed)

    step_index, total_steps = 0, total_slots // num_cells
    next_observations = env.reset(seed=seed)
    while step_index < total_steps:
        if report:  # The benchmark's learning curve.
            report(step_index * num_cells, Policy(actor, seed))
        remaining_fraction = 1 - step_index / total_steps
        optimizer.param_groups[0]["lr"] = learning_rate * remaining_fraction

        # Collect a rollout. All cells are truncated together, so it never spans two episodes.
        if not env.slots_left:
            next_observations = env.reset()
        if env.slots_left == env.config.max_cycles:
            behavior_policy.hidden = torch.zeros(*next_observations.shape[:2], hidden_size)
            last_rewards = torch.zeros(num_cells)
        initial_hidden = behavior_policy.hidden
        num_steps = min(rollout_steps, env.slots_left, total_steps - step_index)
        step_index += num_steps
        observations, rewards = [torch.as_tensor(next_observations)], [last_rewards]
        actions, old_log_probs = [], []
        for _ in range(num_steps):
            step_actions = behavior_policy(next_observations)
            step = env.step(step_actions)
            next_observations = step.observations
            last_rewards = torch.as_tensor(step.rewards).mean(1)
            observations.append(torch.as_tensor(next_observations))
            rewards.append(last_rewards)
            actions.append(torch.as_tensor(step_actions)[..., None])
            old_log_probs.append(behavior_policy.log_probs.gather(-1, actions[-1]))
        observations, rewards = torch.stack(observations), torch.stack(rewards)
        actions, old_log_probs = torch.stack(actions), torch.stack(old_log_probs)

        # Generalised advantage estimation. Episodes only truncate, so every step bootstraps.
        # The factor 1 − gamma gives the values the scale of one reward.
        critic_inputs = torch.cat([observations.mean(2), rewards[..., None]], -1)
        with torch.no_grad():
            values = critic(critic_inputs)[..., 0]
        advantages = (1 - gamma) * rewards[1:] + gamma * values[1:] - values[:-1]
        for index in reversed(range(num_steps - 1)):
            advantages[index] += gamma * gae_lambda * advantages[index + 1]
        returns = advantages + values[:-1]
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        # A minibatch holds whole sequences, which the GRU replays from their first hidden state.
        for _ in range(update_epochs):
            for cells in torch.randperm(num_cells).chunk(num_minibatches):
                log_probs, _ = actor(observations[:-1, cells], initial_hidden[cells])
                ratios = (log_probs.gather(-1, actions[:, cells]) - old_log_probs[:, cells]).exp()
                cell_advantages = advantages[:, cells, None, None]
                policy_loss = -torch.min(
                    ratios * cell_advantages,
                    ratios.clamp(1 - clip_coef, 1 + clip_coef) * cell_advantages,
                ).mean()
                entropy = -(log_probs.exp() * log_probs).sum(-1).mean()
                new_values = critic(critic_inputs[:-1, cells])[..., 0]
                value_loss = nn.functional.mse_loss(new_values, returns[:, cells])

                optimizer.zero_grad()
                (policy_loss - entropy_coef * remaining_fraction * entropy + value_loss).backward()
                for network in (actor, critic):
                    nn.utils.clip_grad_norm_(network.parameters(), max_grad_norm)
                optimizer.step()
    return Policy(actor, seed)


train.privileges = ("the mean observation",)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scenario", default="freshness")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="a few steps, to check that it runs")
    args = parser.parse_args()
    config = gfnoma_env.scenario(args.scenario)
    policy = train(config, args.seed, total_slots=2_000 if args.quick else 500_000)
    episodes = 4 if args.quick else 256
    print(gfnoma_env.evaluate(policy, config, episodes=episodes, decentralized=True))
