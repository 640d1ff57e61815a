"""RLlib's PettingZoo wrapper, with a fixed agent order and distinct seeds for all runners."""

from collections.abc import Mapping
from typing import Any

from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

from gfnoma_env.base import validate_seed
from gfnoma_env.parallel import parallel_env


class RLlibEnv(ParallelPettingZooEnv):
    """One cell, for `config.environment(RLlibEnv, env_config={"scenario": "layered"})`.

    Args:
        env_config: The arguments of `parallel_env`.
    """

    def __init__(self, env_config: Mapping[str, Any] | None = None) -> None:
        cell = parallel_env(**(env_config or {}))
        super().__init__(cell)
        # The wrapper takes its order from a set, which differs between processes.
        self.agents, self.possible_agents = list(cell.possible_agents), list(cell.possible_agents)
        self.observation_spaces, self.action_spaces = cell.observation_spaces, cell.action_spaces
        self.render_mode, self.metadata = cell.render_mode, cell.metadata
        self._runner_index = getattr(env_config, "worker_index", 0)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """Start an episode. The runner index r is mixed in, as RLlib's seeds s + r + i collide."""
        seed = validate_seed("seed", seed)
        runner_seed = None if seed is None else self._runner_index << 64 | seed
        return super().reset(seed=runner_seed, options=options)
