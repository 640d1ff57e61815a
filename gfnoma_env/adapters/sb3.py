"""Stable-Baselines3's `VecEnv` over a batch, for one policy that all learners share."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from gfnoma_env import validation
from gfnoma_env.adapters.view import Adapter, View
from gfnoma_env.base import METADATA, validate_reset_options
from gfnoma_env.config.schema import Config
from gfnoma_env.errors import InputError
from gfnoma_env.simulator.outcome import Outcome


class SB3VecEnv(Adapter, VecEnv):
    """Each learner of each cell is one of `num_envs` environments, ordered by cell.

    Args:
        scenario: A scenario's name, or a `Config`.
        num_cells: The number of cells that step together.
        info_keywords: Fields of `Outcome` to put in each step's infos, such as `"rate_bps"`.
            There are none by default, because filling them costs more than the slot does.
        **options: `learners`, `others`, `render_mode`, `num_threads` and fields of `Config`, as
            for `View`.
    """

    def __init__(
        self,
        scenario: str | Config = "layered",
        num_cells: int = 1,
        *,
        info_keywords: Sequence[str] = (),
        **options: Any,
    ) -> None:
        validate_keywords = validation.SequenceOf(
            validation.Choice(Outcome._fields), len(Outcome._fields), 0
        )
        if isinstance(info_keywords, str):
            info_keywords = (info_keywords,)
        self._info_keywords = validate_keywords("info_keywords", info_keywords)
        view = self.view = View(scenario, num_cells, **options)
        self._actions: np.ndarray | None = None
        cell_count, learner_count = view.shape
        super().__init__(
            cell_count * learner_count, view.batch.observation_space, view.batch.action_space
        )
        self.metadata |= {"render_fps": METADATA["render_fps"]}

    def reset(self) -> np.ndarray:
        """Start the next episode, or after `seed(s)` episode 0 of that seed."""
        env_options = self._options
        self._reset_options()
        for options in filter(None, env_options):
            validate_reset_options(options)
        observations = self.view.reset(self._seeds[0])
        self._reset_seeds()
        return observations.reshape(self.num_envs, -1)

    def step_async(self, actions: np.ndarray) -> None:
        """Store the actions, of shape `[num_envs]`, for `step_wait`."""
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        """Simulate one slot. After the last one, reset and store `terminal_observation`."""
        env_count = self.num_envs
        observations, rewards, truncated = self.view.step(self._actions, (env_count,))
        observations = observations.reshape(env_count, -1)
        # VecEnv requires a dict per environment, which is most of a step's time.
        infos: list[dict[str, Any]] = list(map(dict.copy, itertools.repeat({}, env_count)))
        for key, values in self.view.get_infos(self._info_keywords).items():
            for info, value in zip(infos, values.ravel().tolist(), strict=True):
                info[key] = value
        if truncated:
            for info, observation in zip(infos, observations, strict=True):
                info["TimeLimit.truncated"], info["terminal_observation"] = True, observation
            observations = self.view.reset().reshape(env_count, -1)
        return observations, rewards.ravel(), np.full(env_count, truncated), infos

    def get_images(self) -> list[Any]:
        """Return one frame for each cell."""
        return [self.view.render(cell) for cell in range(self.view.shape[0])]

    def render(self, mode: str | None = None) -> Any:
        """Return the cells' frames, tiled. `"ansi"` and `"human"` render cell 0 only."""
        if self.render_mode in ("ansi", "human") and mode in (None, self.render_mode):
            return self.view.render()
        return super().render(mode)

    def close(self) -> None:
        """Close the render window, if one is open."""
        self.view.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Return this object's attribute once for each index: there are no inner environments."""
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Raise `InputError`, since an assignment would not reach the simulator."""
        raise InputError(f"{attr_name} cannot be set: pass settings when building an SB3VecEnv.")

    def env_method(
        self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """Raise `InputError`, since there are no inner environments."""
        raise InputError(f"SB3VecEnv has no inner environments on which to call {method_name}.")

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """Return False for each index. Use vector wrappers such as `VecMonitor`."""
        return [False for _ in self._get_indices(indices)]
