"""The PettingZoo AEC interface. A slot is simulated when the last agent has acted."""

import itertools
from typing import Any

import numpy as np
from pettingzoo.utils.conversions import parallel_to_aec_wrapper

from gfnoma_env import validation
from gfnoma_env.base import forward_attribute
from gfnoma_env.config.schema import Config
from gfnoma_env.parallel import GrantFreeEnv, parallel_env
from gfnoma_env.spaces.actions import parse_action

_INTEGER_TYPES = (int, np.integer)


class GrantFreeAECEnv(parallel_to_aec_wrapper):
    """One cell as a PettingZoo `AECEnv`. Build one with `env`.

    It is equivalent to PettingZoo's `parallel_to_aec`, but rejects an invalid action in that
    agent's turn, and is faster because all agents enter and leave the episode together.
    """

    env: GrantFreeEnv
    config: Config = forward_attribute("env", "config")
    max_cycles: int = forward_attribute("env", "max_cycles")
    np_random: np.random.Generator = forward_attribute("env", "np_random")
    render_mode: str | None = forward_attribute("env", "render_mode")

    def __init__(self, parallel: GrantFreeEnv) -> None:
        super().__init__(parallel)
        self.agents: list[str] = []
        self.agent_selection: str = parallel.possible_agents[0]
        self._observations: dict[str, np.ndarray] = {}
        self._num_actions = parallel.config.num_actions
        self._successors = dict(itertools.pairwise(parallel.possible_agents))

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Start an episode. The arguments are those of `GrantFreeEnv.reset`."""
        try:
            super().reset(seed, options)
        except KeyboardInterrupt:
            self._abort_episode()
            raise

    def observe(self, agent: str) -> np.ndarray:
        """Return the agent's observation for the next slot."""
        if not (isinstance(agent, str) and agent in self._observations):
            self.observation_space(agent)  # Raises for an unknown agent.
            self.env.batch.require_episode()
        return self._observations[agent]

    def step(self, action: Any) -> None:
        """Apply the selected agent's action, which must be None once that agent is truncated."""
        if not self.agents:
            self.env.batch.require_episode()
        agent = self.agent_selection
        try:
            if self.truncations[agent]:
                self._remove_agent(agent, action)
                return
            if not (isinstance(action, _INTEGER_TYPES) and 0 <= action < self._num_actions):
                action = parse_action(agent, action, self.config)
            self._actions[agent] = action
            if agent == self.agents[-1]:
                self._simulate_slot()
                return
            if agent == self.agents[0]:
                self._clear_rewards()
            self.agent_selection = self._successors[agent]
        except KeyboardInterrupt:
            self._abort_episode()
            raise

    def _abort_episode(self) -> None:
        """End the episode, since after an interrupt the turn may lag behind the simulator."""
        self.env._abort_episode()
        self.agents, self._observations = [], {}

    def _simulate_slot(self) -> None:
        results = self.env.step(self._actions)
        self._observations, self.rewards, self.terminations, self.truncations, self.infos = results
        self._cumulative_rewards = self.rewards.copy()
        if not self.env.agents:
            self.agents = sorted(self.agents)  # The removal order of `parallel_to_aec`.
        self.agent_selection = self.agents[0]

    def _remove_agent(self, agent: str, action: Any) -> None:
        """Replace PettingZoo's `_was_dead_step`, which scans all agents for each removal."""
        if action is not None:
            raise validation.make_value_error(
                f"The action of {agent}", action, "None after truncation"
            )
        if len(self.agents) == len(self._successors) + 1:
            self._clear_rewards()
        del self.terminations[agent], self.truncations[agent], self.infos[agent]
        del self.rewards[agent], self._cumulative_rewards[agent], self.agents[0]
        self.agent_selection = self.agents[0] if self.agents else self.possible_agents[-1]


def env(
    scenario: str | Config = "layered", *, render_mode: str | None = None, **settings: Any
) -> GrantFreeAECEnv:
    """Build a PettingZoo `AECEnv` of one cell. The arguments are those of `parallel_env`."""
    return GrantFreeAECEnv(parallel_env(scenario, render_mode=render_mode, **settings))
