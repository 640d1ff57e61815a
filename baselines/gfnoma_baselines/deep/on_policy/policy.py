"""The trained policy of a PPO learner."""

import numpy as np
import torch
from torch import Tensor

from gfnoma_baselines.deep.networks.action_head import ActionDistribution
from gfnoma_baselines.deep.networks.actor import Actor, ActorState
from gfnoma_baselines.deep.on_policy.settings import PPOSettings
from gfnoma_baselines.deep.torch_utils import load_state_arrays, use_torch_threads
from gfnoma_baselines.learner import Arrays
from gfnoma_env import Config, InputError


class ActorPolicy:
    """Maps observations `[cells, agents, features]` to the actions of a trained actor."""

    def __init__(self, config: Config, settings: PPOSettings, weights: Arrays, seed: int) -> None:
        self._settings, self._generator = settings, torch.Generator().manual_seed(seed)
        self._actor = Actor(config, settings, self._generator)
        self._state: ActorState | None = None
        load_state_arrays(self._actor, weights)

    def reset(self) -> None:
        """Clear the recurrent state. The next call may have any number of cells."""
        self._state = None

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        with use_torch_threads(self._settings.num_threads):
            distribution, state = self._compute_distribution(observations)
            actions = distribution.sample_actions(self._generator)
        self._state = state if self._settings.recurrent else None
        return actions.view(-1, len(observations)).numpy().T

    def compute_probabilities(self, observations: np.ndarray) -> np.ndarray:
        """Return the distribution `[cells, agents, actions]` of the next call, without a step."""
        with use_torch_threads(self._settings.num_threads):
            probabilities = self._compute_distribution(observations)[0].compute_probabilities()
        num_cells, num_agents, _ = observations.shape
        return probabilities.reshape(num_agents, num_cells, -1).transpose(0, 1).numpy()

    def _compute_distribution(
        self, observations: np.ndarray
    ) -> tuple[ActionDistribution, ActorState]:
        state = self._state or self._actor.make_initial_state(len(observations))
        if (num_cells := state.history.shape[-1]) != len(observations):
            raise InputError(
                f"observations have {len(observations)} cells, but the recurrent state has "
                f"{num_cells}. Call reset() before changing the number of cells."
            )
        agent_major = torch.from_numpy(observations).transpose(0, 1)
        (config, resources, levels), _, state = self._actor.step(agent_major, state)
        if self._settings.greedy:
            # A symmetric actor relies on randomisation to spread the agents: its mode is a tie.
            resources = resources if self._settings.symmetric else _keep_mode(resources)
            levels = _keep_mode(levels)
        return ActionDistribution(config, resources, levels), state


def _keep_mode(log_probs: Tensor) -> Tensor:
    """Return log-probabilities with all mass on the mode along axis 1."""
    modes = log_probs.max(1, keepdim=True).indices
    return torch.full_like(log_probs, -torch.inf).scatter_(1, modes, 0.0)
