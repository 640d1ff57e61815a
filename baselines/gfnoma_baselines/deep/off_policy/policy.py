"""The trained policy of a deep Q-learner."""

import numpy as np
import torch

from gfnoma_baselines.deep.networks.pool_networks import PoolNetworks
from gfnoma_baselines.deep.networks.q_networks import QValues
from gfnoma_baselines.deep.networks.soft_q_networks import build_q_networks
from gfnoma_baselines.deep.off_policy.exploration import apply_epsilon_greedy, sample_gumbel_noise
from gfnoma_baselines.deep.off_policy.settings import ValueSettings
from gfnoma_baselines.deep.torch_utils import load_state_arrays, use_torch_threads
from gfnoma_baselines.learner import ActionFunction, Arrays
from gfnoma_baselines.open_loop.policy import OpenLoopPolicy, OpenLoopRule, read_layers
from gfnoma_env import Config, InputError
from gfnoma_env.spaces.actions import join_actions


class QPolicy:
    """Maps observations `[cells, agents, features]` to greedy or to sampled actions.

    A sampling policy is the behaviour policy of the end of training.
    """

    def __init__(self, config: Config, settings: ValueSettings, weights: Arrays, seed: int) -> None:
        self._networks = build_q_networks(config, settings, torch.Generator()).requires_grad_(False)
        self._settings, self._generator = settings, torch.Generator().manual_seed(seed)
        self._epsilon = 0.0 if settings.is_greedy else settings.final_epsilon
        load_state_arrays(self._networks, weights)
        self.reset()

    def reset(self) -> None:
        """Clear the hidden state, at the start of an episode."""
        self._states = torch.zeros(0)

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        networks, shape = self._networks, observations.shape[1::-1]
        with use_torch_threads(self._settings.num_threads):
            q_values, self._states = self._compute_q_values(observations)
            if self._settings.is_greedy:
                return q_values.select_greedy_actions().numpy().T
            noise = sample_gumbel_noise((*shape, networks.noise_width), self._generator)
            uniforms = torch.rand(shape, generator=self._generator)
            actions = q_values.sample_actions(noise)
            actions = apply_epsilon_greedy(actions, networks.num_actions, self._epsilon, uniforms)
        return actions.numpy().T

    def compute_probabilities(self, observations: np.ndarray) -> np.ndarray:
        """Return the distribution `[cells, agents, actions]` of the next call's actions."""
        with use_torch_threads(self._settings.num_threads):
            q_values, _ = self._compute_q_values(observations)
            probabilities = q_values.compute_probabilities(self._settings.is_greedy)
        uniform = self._epsilon / self._networks.num_actions
        return probabilities.transpose(0, 1).numpy() * (1 - self._epsilon) + uniform

    def _compute_q_values(self, observations: np.ndarray) -> tuple[QValues, torch.Tensor]:
        agent_major, states = torch.from_numpy(observations).transpose(0, 1), self._states
        shape = (*agent_major.shape[:2], self._networks.state_size)
        if not states.numel():
            states = torch.zeros(shape)
        elif states.shape != shape:
            raise InputError(
                f"observations have {shape[1]} cells, but the hidden state has {states.shape[1]}. "
                "Call reset() before a new batch."
            )
        temperature = self._settings.temperature * self._settings.final_temperature_share
        return self._networks.compute_q_values(agent_major, states, temperature)


class AssignedPoolPolicy:
    """A batched policy with a fixed level per layer and a fixed resource per device."""

    def __init__(self, config: Config, levels: np.ndarray, resources: np.ndarray) -> None:
        self._config, self._levels, self._resources = config, levels, resources

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        levels = self._levels[read_layers(self._config, observations)]
        return join_actions(self._config, self._resources, levels)


def build_pool_policy(
    config: Config, settings: ValueSettings, weights: Arrays, seed: int
) -> ActionFunction:
    """Return the greedy policy of `PoolNetworks`. It is constant, so they are evaluated once."""
    networks = PoolNetworks(config, settings, torch.Generator()).requires_grad_(False)
    load_state_arrays(networks, weights)
    with use_torch_threads(settings.num_threads):
        ranks = networks.select_ranks(torch.zeros(config.num_layers, 1, config.num_levels))
        levels = np.argsort(config.power_levels_w)[ranks[0].numpy()]
        if not settings.learn_subchannels:
            return OpenLoopPolicy(config, OpenLoopRule.from_levels(levels), seed)
        resources = networks.compute_resource_q_values(ranks)[:, 0].argmax(-1)
    return AssignedPoolPolicy(config, levels, resources.numpy())
