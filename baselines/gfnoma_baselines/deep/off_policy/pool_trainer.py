"""Q-learning of a power pool, as a sequence of one decision per layer."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from gfnoma_baselines.deep.adam import Adam
from gfnoma_baselines.deep.collector import Collector
from gfnoma_baselines.deep.losses import compute_hysteretic_loss, select_action_values
from gfnoma_baselines.deep.networks.pool_networks import PoolNetworks
from gfnoma_baselines.deep.off_policy.replay_buffer import ReplayBuffer
from gfnoma_baselines.deep.off_policy.settings import ValueSettings
from gfnoma_baselines.deep.torch_utils import argmax
from gfnoma_baselines.open_loop.objective import compute_team_reward, get_objective
from gfnoma_baselines.open_loop.policy import read_layers
from gfnoma_env import validation
from gfnoma_env.spaces.actions import join_actions

_BASELINE_QUANTILE = 0.8
_RAMP_FRACTION = 0.25
_MAX_UPDATES_PER_TRIAL = 4
_MIN_SCORE_FRACTION = 0.01

BootstrapRule = Callable[[Tensor, Tensor], Tensor]
"""Maps the online and the target Q-values of a state to its value."""


def _convert_to_numpy(values: Tensor | np.ndarray) -> np.ndarray:
    return values.numpy(force=True) if isinstance(values, Tensor) else values


class PoolTrainer(nn.Module):
    """Trains `PoolNetworks` from the team reward, or the objective, of the pools that they select.

    Selecting a pool is an episode of `num_layers` decisions. The state is the levels of the layers
    before, the action is the level of all devices in this layer, and only the last decision has a
    reward. Bootstrapping lets a layer raise its power in anticipation that later layers will lower
    theirs, which independent learners cannot do under a sum-power constraint.

    A trial runs `num_pools` exploring pools on common random numbers, in a grid of cells
    `[draws, pools]`. If sub-channels are learned, each device samples one from its Q-values for
    the cell's pool, and learns from the cell's reward relative to that pool's mean.
    Otherwise an objective is computed from each pool's totals over all draws.

    Args:
        collector: The cells, in groups of `num_pools` with common random numbers.
        settings: The hyperparameters.
        networks: The online networks, on the collector's device.
        generator: Samples exploration noise and replay indices.
        compute_bootstrap_values: The rule of DQN or of double DQN.
    """

    reward_scale: Tensor
    update_count: Tensor

    def __init__(
        self,
        collector: Collector,
        settings: ValueSettings,
        networks: PoolNetworks,
        generator: torch.Generator,
        compute_bootstrap_values: BootstrapRule,
    ) -> None:
        super().__init__()
        self._collector, self._config, self._settings = collector, collector.env.config, settings
        self._objective = settings.objective and get_objective(self._config, settings.objective)
        if self._objective and self._objective.combine_layers and settings.learn_subchannels:
            expected = f"False with objective={settings.objective!r}"
            raise validation.make_value_error("learn_subchannels", True, expected)
        self._generator, self._device = generator, collector.observations.device
        self._compute_bootstrap_values = compute_bootstrap_values
        self._num_draws = settings.num_cells // settings.num_pools
        level_by_rank = np.argsort(self._config.power_levels_w)
        self._level_by_rank = torch.as_tensor(level_by_rank, device=self._device)
        self.networks = networks
        self.target_networks = copy.deepcopy(networks).requires_grad_(False)
        self.level_optimiser = Adam(list(networks.level_networks.parameters()))
        if networks.resource_networks:
            self.resource_optimiser = Adam(list(networks.resource_networks.parameters()))
        widths = (self._config.num_layers, 1)
        self.replay_buffer = ReplayBuffer(1, settings.replay_size, widths, self._device)
        self.register_buffer("reward_scale", torch.zeros((), device=self._device))
        self.register_buffer("update_count", torch.tensor(0))

    def run_trial(
        self,
        num_steps: int,
        progress: float,
        epsilon: float,
        temperature: float,
        learning_rate: float,
    ) -> float:
        """Select pools, hold them for `num_steps` slots, and update. Return the TD loss."""
        config, settings = self._config, self._settings
        shape = (config.num_layers, settings.num_pools)
        gumbel_noise = self._sample_gumbel_noise(*shape, config.num_levels)
        # Noise that dominates the Q-values selects a uniformly random level.
        is_random = self._sample_uniforms(*shape, 1) < epsilon
        noise = gumbel_noise * torch.where(is_random, 1e9, temperature)
        if settings.learn_subchannels:
            # Power ramping. If early pools exceed the sum-power limit, weak devices learn to
            # gather on one failed sub-channel, which is a poor local optimum.
            noise[..., 1 + int(config.num_levels * progress / _RAMP_FRACTION) :] = -torch.inf
        ranks = self.networks.select_ranks(noise)

        resources = None
        if settings.learn_subchannels:
            resource_q_values = self.networks.compute_resource_q_values(ranks)
            resources = self._explore_resources(resource_q_values.detach(), temperature)
        rewards = self._collect_rewards(self._level_by_rank[ranks], resources, num_steps)
        # The baseline cancels the draws' effect, and most exactly for the best pools.
        advantages = rewards - rewards.quantile(_BASELINE_QUANTILE, 1, keepdim=True)
        advantages *= self._get_reward_scale(advantages)
        pool_advantages = advantages.mean(0)

        if resources is not None:
            targets = (advantages - pool_advantages).T
            errors = targets - resource_q_values.gather(-1, resources.transpose(1, 2))
            losses = compute_hysteretic_loss(errors, settings.hysteresis)
            self.resource_optimiser.step(losses.mean((1, 2)).sum(), learning_rate)
        self.replay_buffer.add(ranks.float()[None], pool_advantages[None, :, None])
        num_updates = min(num_steps, _MAX_UPDATES_PER_TRIAL)
        return sum(self._update_levels(learning_rate) for _ in range(num_updates)) / num_updates

    def update_target_networks(self) -> None:
        """Copy the online weights of the layers' networks to the target networks."""
        weights = self.networks.level_networks.state_dict()
        self.target_networks.level_networks.load_state_dict(weights)

    def compute_td_errors(self, ranks: Tensor, rewards: Tensor) -> Tensor:
        """Return the TD errors `[layers, batch]` of `ranks[batch, layers]` and `rewards[batch]`."""
        q_values = self.networks.compute_level_q_values(ranks)
        with torch.no_grad():
            target_q_values = self.target_networks.compute_level_q_values(ranks)
            next_values = self._compute_bootstrap_values(q_values[1:], target_q_values[1:])
        td_targets = torch.cat([self._settings.gamma * next_values, rewards[None]])
        return td_targets - select_action_values(q_values, ranks.T)

    def _update_levels(self, learning_rate: float) -> float:
        settings = self._settings
        indices = torch.randint(
            len(self.replay_buffer),
            (1, settings.batch_size),
            generator=self._generator,
            device=self._device,
        )
        ranks, rewards = self.replay_buffer.get_batch(indices)
        td_errors = self.compute_td_errors(ranks[0].long(), rewards[0, :, 0])
        loss = compute_hysteretic_loss(td_errors, settings.hysteresis).mean()
        self.level_optimiser.step(loss, learning_rate)
        if self.update_count.add_(1) % settings.target_period == 0:
            self.update_target_networks()
        return loss.item()

    def _explore_resources(self, q_values: Tensor, temperature: float) -> Tensor:
        """Sample resources `[devices, draws, pools]` from the Boltzmann distribution."""
        noise = self._sample_gumbel_noise(len(q_values), self._num_draws, *q_values.shape[1:])
        # Devices cool twice as fast as layers: while they explore, a pool at the sum-power limit
        # scores less than one with a margin.
        temperature *= 0.5 * temperature / (self._settings.temperature or 1)
        return argmax(q_values[:, None].add(noise, alpha=temperature))

    def _collect_rewards(self, levels: Tensor, resources: Tensor | None, num_steps: int) -> Tensor:
        """Run the pools `levels[pools, layers]`; return their rewards `[draws or 1, pools]`."""
        config, collector, settings = self._config, self._collector, self._settings
        objective, terms = self._objective, np.zeros(())
        total = torch.zeros(settings.num_cells, device=self._device)
        for _ in range(num_steps):
            observations = collector.observations[:, :: settings.num_pools].transpose(0, 1)
            layers = read_layers(config, observations.numpy(force=True)).T
            agent_levels = levels.T[torch.as_tensor(layers, device=self._device)]
            agent_resources = resources
            if agent_resources is None:
                uniforms = self._sample_uniforms(*layers.shape, 1)
                agent_resources = (uniforms * config.num_resources).long()
            actions = join_actions(config, agent_resources, agent_levels).flatten(1)
            step = collector.step(actions).step  # Its rewards have no shaping.
            if objective:
                terms = terms + objective.compute_terms(config, step, _convert_to_numpy)
            else:
                total += compute_team_reward(config, torch.as_tensor(step.rewards))
        if not objective:
            return total.view(self._num_draws, settings.num_pools) / num_steps
        grid = terms.reshape(self._num_draws, settings.num_pools, 2, -1)
        scores = objective.compute_score(grid.sum(0)[None] if resources is None else grid)
        if objective.is_reciprocal and scores.any():
            # Bit/J spans orders of magnitude, so the networks fit its logarithm more accurately.
            scores = np.log(np.maximum(scores, _MIN_SCORE_FRACTION * scores.max()))
        return torch.as_tensor(scores, dtype=torch.float32, device=self._device)

    def _get_reward_scale(self, advantages: Tensor) -> Tensor | float:
        """Return the scale that the first trial with unequal rewards determined."""
        if self._settings.reward_deviation is None:
            return 1.0
        if not self.reward_scale and (deviation := advantages.std()) > 1e-12:
            self.reward_scale.copy_(self._settings.reward_deviation / deviation)
        return self.reward_scale

    def _sample_gumbel_noise(self, *shape: int) -> Tensor:
        return self._sample_uniforms(*shape).log_().neg_().log_().neg_()

    def _sample_uniforms(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self._generator, device=self._device).clamp_(min=1e-12)
