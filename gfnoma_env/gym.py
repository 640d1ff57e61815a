"""The Gymnasium interfaces: a central controller of one role, or a single learning agent."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from gfnoma_env import validation
from gfnoma_env.adapters.gymnasium_base import GymnasiumAdapter, SingleCellEnv
from gfnoma_env.adapters.view import View
from gfnoma_env.base import METADATA
from gfnoma_env.config.schema import Config


class _Controller:
    """The learners of each cell as one agent, with a flat observation and one reward."""

    def __init__(self, view: View, learners: str) -> None:
        self.view, config, learner_count = view, view.config, len(view.agents)
        if learners == "all" and len(config.roles) > 1:
            roles = ", ".join(map(repr, config.roles))
            allowed = f"one role ({roles}) or one agent, because the roles' rewards differ"
            raise validation.make_value_error("learners", learners, allowed)
        space = view.batch.observation_space
        low, high = np.tile(space.low, learner_count), np.tile(space.high, learner_count)
        self.observation_space = Box(low, high)
        joint_space = MultiDiscrete([config.num_actions] * learner_count)
        self.action_space = Discrete(config.num_actions) if learners in view.agents else joint_space
        are_devices = view.agents[0].startswith("device")
        is_individual = are_devices and config.reward_sharing == "individual"
        self._sums_rewards = is_individual or learners == "primary"

    def step(
        self, actions: Any, batch_shape: tuple[int, ...]
    ) -> tuple[np.ndarray, np.ndarray, bool, dict[str, np.ndarray]]:
        action_shape, cells = self.action_space.shape or (), self.view.batch.num_cells
        observations, rewards, truncated = self.view.step(actions, (*batch_shape, *action_shape))
        # A shared reward is already the team reward: a sum would count it once per agent.
        team_rewards = (
            rewards.sum(1, np.float64) if self._sums_rewards else rewards[:, 0].astype(float)
        )
        infos = self.view.get_infos()
        if not action_shape:
            infos = {key: row[:, 0] for key, row in infos.items()}
        return observations.reshape(cells, -1), team_rewards, truncated, infos


class GymEnv(SingleCellEnv):
    """One cell as a Gymnasium `Env`. Build one with `gymnasium.make("gfnoma/layered-v0")`.

    For a role, the action is `MultiDiscrete`, the observation concatenates its agents'
    observations, and the reward is the team reward. For one agent, the action is `Discrete`.
    A `TimeLimit` wrapper, as `max_episode_steps` adds, sets `max_cycles` at `reset`.

    Args:
        scenario: A scenario's name, or a `Config`.
        learners: A role (`"device"`, `"primary"`, `"jammer"`) or one agent's name.
        **options: `others`, `render_mode` and fields of `Config`, as for `View`.
    """

    def __init__(
        self, scenario: str | Config = "layered", *, learners: str = "device", **options: Any
    ) -> None:
        super().__init__(scenario, 1, learners=learners, **options)
        self._controller = _Controller(self.view, learners)
        self.observation_space = self._controller.observation_space
        self.action_space = self._controller.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start an episode.

        Args:
            seed: Restarts from episode 0 of this seed. None starts the next episode.
            options: Ignored, except that the name of a setting raises `InputError`.

        Returns:
            The flat float32 observation, and an empty info.
        """
        return self._reset_cell(seed, options).ravel(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Simulate one slot. The info has the learners' `rate_bps`, `sinr` and `decoded`."""
        observations, rewards, truncated, infos = self._controller.step(action, ())
        info = {key: row[0] if row.ndim > 1 else row.item() for key, row in infos.items()}
        return observations[0], rewards.item(), False, truncated, info


class GymVectorEnv(GymnasiumAdapter, VectorEnv):
    """`GymEnv` over a batch. Build one with `gymnasium.make_vec("gfnoma/layered-v0", 256)`.

    All cells end together, and the step after that resets them (`NEXT_STEP` autoreset).

    Args:
        num_envs: The number of cells that step together.
        scenario: A scenario's name, or a `Config`.
        learners: A role or one agent's name.
        max_episode_steps: The episode length in slots, by default the scenario's `max_cycles`.
        **options: `others`, `render_mode`, `num_threads` and fields of `Config`, as for `View`.
    """

    metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        scenario: str | Config = "layered",
        *,
        learners: str = "device",
        max_episode_steps: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(scenario, num_envs, learners=learners, **options)
        if max_episode_steps is not None:
            self._apply_time_limit(validation.IntRange(1)("max_episode_steps", max_episode_steps))
        self._controller = _Controller(self.view, learners)
        self.num_envs = self.view.batch.num_cells
        self.single_observation_space = self._controller.observation_space
        self.single_action_space = self._controller.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._needs_reset = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start an episode in every cell. One `seed` gives each cell an independent stream."""
        mask = options.get("reset_mask", True) if isinstance(options, Mapping) else True
        if not np.all(mask):
            raise validation.make_value_error(
                "reset_mask", mask, "all True, because the cells reset together"
            )
        observations = self.view.reset(seed, options).reshape(self.num_envs, -1)
        self._needs_reset = False
        return observations, {}

    def step(
        self, actions: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Simulate one slot in every cell. After the last one, ignore the actions and reset."""
        cells = self.num_envs
        if self._needs_reset:
            self._needs_reset = False  # An interrupted reset must not be repeated.
            (observations, infos), rewards = self.reset(), np.zeros(cells)
        else:
            observations, rewards, self._needs_reset, infos = self._controller.step(
                actions, (cells,)
            )
            infos |= {f"_{key}": np.ones(cells, bool) for key in infos}
        return (
            observations,
            rewards,
            np.zeros(cells, bool),
            np.full(cells, self._needs_reset),
            infos,
        )

    def render(self) -> tuple[Any, ...] | None:
        """Return one frame or string for each cell. A window shows cell 0 only."""
        if self.render_mode in (None, "human"):
            self.view.render()
            return None
        return tuple(map(self.view.render, range(self.num_envs)))

    def close_extras(self, **_: Any) -> None:
        """Close the render window, if one is open."""
        self.view.close()
