"""The tuple-of-agents Gymnasium interface that EPyMARL's `gymma` wrapper expects."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, Tuple

from gfnoma_env.adapters.gymnasium_base import SingleCellEnv
from gfnoma_env.config.schema import Config

Observations = tuple[np.ndarray, ...]


class GymmaEnv(SingleCellEnv):
    """One cell with `Tuple` spaces and a list of rewards: `gfnoma/layered-gymma-v0`.

    Args:
        scenario: A scenario's name, or a `Config`.
        learners: The agents in the tuples. The default is the devices, as `gymma` merges rewards.
        **options: `others`, `render_mode` and fields of `Config`, as for `View`.
    """

    def __init__(
        self, scenario: str | Config = "layered", *, learners: str = "device", **options: Any
    ) -> None:
        super().__init__(scenario, 1, learners=learners, **options)
        # No `state_size`: gymma would use it as the length of the concatenated observations.
        self.n_agents = len(self.view.agents)
        self.observation_space = Tuple([self.view.batch.observation_space] * self.n_agents)
        self.action_space = Tuple([Discrete(self.config.num_actions) for _ in self.view.agents])
        self._rate_sum_bps, self._decoded_count, self._slot_count = 0.0, 0, 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        """Start episode 0 of `seed`, or the next episode if `seed` is None."""
        observations = self._reset_cell(seed, options)
        self._rate_sum_bps, self._decoded_count, self._slot_count = 0.0, 0, 0
        return tuple(observations), {}

    def step(self, action: Any) -> tuple[Observations, Any, bool, bool, dict[str, Any]]:
        """Simulate one slot.

        The info has the learners' total `rate_bps` and `decoded`. EPyMARL logs only the last
        info, which therefore adds `episode_rate_bps` (mean) and `episode_decoded` (sum).
        """
        observations, rewards, truncated = self.view.step(action, (self.n_agents,))
        fields = self.view.get_infos(("rate_bps", "decoded"))
        info = {key: values.sum().item() for key, values in fields.items()}
        self._rate_sum_bps += info["rate_bps"]
        self._decoded_count += info["decoded"]
        self._slot_count += 1
        info["episode_limit"] = truncated  # Without it, EPyMARL stores the last step as terminal.
        if truncated:
            info["episode_rate_bps"] = self._rate_sum_bps / self._slot_count
            info["episode_decoded"] = self._decoded_count
        return tuple(observations[0]), rewards[0].tolist(), False, truncated, info
