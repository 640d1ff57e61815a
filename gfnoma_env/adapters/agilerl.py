"""`parallel_env` with agents named `device0`, so that AgileRL gives each its own network.

AgileRL groups agents by the name before the underscore. A group called `device` collides with an
attribute of its networks, and its IPPO (2.58) pairs a group's observations with the wrong rewards.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pettingzoo.utils.wrappers import BaseParallelWrapper

from gfnoma_env import validation
from gfnoma_env.base import forward_attribute
from gfnoma_env.config.schema import Config
from gfnoma_env.parallel import GrantFreeEnv, parallel_env


class RenameAgentsWrapper(BaseParallelWrapper):
    """Remove the underscore from the agents' names. Build one with `agilerl_env`."""

    config: Config = forward_attribute("env", "config")
    max_cycles: int = forward_attribute("env", "max_cycles")
    np_random: np.random.Generator = forward_attribute("env", "np_random")

    def __init__(self, env: GrantFreeEnv) -> None:
        super().__init__(env)
        self.possible_agents = [agent.replace("_", "") for agent in env.possible_agents]
        self._inner_names = dict(zip(self.possible_agents, env.possible_agents, strict=True))
        self.observation_spaces = self._rename_keys(env.observation_spaces)
        self.action_spaces = self._rename_keys(env.action_spaces)
        self.metadata = env.metadata

    @property
    def agents(self) -> list[str]:
        """All agents, until the episode is truncated."""
        return list(self.possible_agents) if self.env.agents else []

    def observation_space(self, agent: str) -> Any:
        return self.env.observation_space(self._get_inner_name(agent))

    def action_space(self, agent: str) -> Any:
        return self.env.action_space(self._get_inner_name(agent))

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return tuple(map(self._rename_keys, self.env.reset(seed, options)))

    def step(self, actions: dict[str, Any]) -> Any:
        validation.InstanceOf(Mapping, "a dict from each agent's name to its action")(
            "actions", actions
        )
        inner_actions = {self._get_inner_name(agent): action for agent, action in actions.items()}
        return tuple(map(self._rename_keys, self.env.step(inner_actions)))

    def _rename_keys(self, values: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(self._inner_names, values.values()))  # noqa: B905  (`strict` is slow)

    def _get_inner_name(self, agent: str) -> str:
        if agent not in self._inner_names:
            raise validation.make_unknown_name_error("agent", agent, self._inner_names)
        return self._inner_names[agent]


def agilerl_env(scenario: str | Config = "layered", **options: Any) -> RenameAgentsWrapper:
    """Build `parallel_env` with the agents named `device0`, `primary0`, `jammer0` and so on.

    Args:
        scenario: A scenario's name, or a `Config`.
        **options: The keyword arguments of `parallel_env`.
    """
    return RenameAgentsWrapper(parallel_env(scenario, **options))
