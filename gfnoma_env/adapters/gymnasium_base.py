"""Base classes of the Gymnasium environments: the episode length, `spec` and `np_random`."""

import copy
import inspect
import warnings
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import TimeLimit

from gfnoma_env.adapters.view import Adapter, View
from gfnoma_env.base import METADATA, forward_attribute
from gfnoma_env.config.schema import Config
from gfnoma_env.errors import NoEffectWarning


class GymnasiumAdapter(Adapter):
    """Mixin that keeps `max_cycles` and Gymnasium's `max_episode_steps` equal."""

    np_random_seed: int = forward_attribute("view", "np_random_seed")
    # Gymnasium's environment checker reads the private names.
    _np_random: Any = forward_attribute("view", "np_random")
    _np_random_seed: Any = forward_attribute("view", "np_random_seed")
    _spec: EnvSpec | None = None

    def __init__(self, scenario: str | Config, num_cells: int, **options: Any) -> None:
        self.view = View(scenario, num_cells, **options)
        self._explicit_max_cycles = self.max_cycles if "max_cycles" in options else None

    @property
    def max_cycles(self) -> int:
        """The episode length in slots. An assignment also applies to the current episode."""
        return self.view.max_cycles

    @max_cycles.setter
    def max_cycles(self, slot_count: int) -> None:
        self.view.max_cycles = slot_count
        self._explicit_max_cycles = self.view.max_cycles

    @property
    def spec(self) -> EnvSpec | None:
        """The spec that `gymnasium.make` assigned, with the current episode length."""
        if self._spec is not None:
            self._spec.max_episode_steps = self.max_cycles
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = copy.copy(spec)

    def _apply_time_limit(self, max_episode_steps: int) -> None:
        """Set the episode length, unless the user has set a smaller `max_cycles`."""
        slot_count = min(max_episode_steps, self._explicit_max_cycles or max_episode_steps)
        if slot_count < max_episode_steps:
            cause = f"max_cycles={slot_count} ends the episode earlier"
            message = f"max_episode_steps={max_episode_steps} has no effect: {cause}."
            warnings.warn(message, NoEffectWarning, stacklevel=2)
        if slot_count != self.max_cycles:
            self.view.max_cycles = slot_count


class SingleCellEnv(GymnasiumAdapter, gymnasium.Env[Any, Any]):
    """Base class of the Gymnasium environments of one cell."""

    metadata = METADATA

    def render(self) -> Any:
        """Render the last slot in `render_mode`."""
        return self.view.render()

    def close(self) -> None:
        """Close the render window, if one is open."""
        self.view.close()

    def _reset_cell(self, seed: int | None, options: dict[str, Any] | None) -> np.ndarray:
        """Start an episode, and return observations `[learners, features]`."""
        if time_limits := _find_time_limits(self):
            self._apply_time_limit(min(time_limits))
        return self.view.reset(seed, options)[0]


def _find_time_limits(env: SingleCellEnv) -> list[int]:
    """Return the limits of the `TimeLimit` wrappers through which `env.reset` is being called.

    `gymnasium.make` and EPyMARL give their limit only to that wrapper, and an environment has no
    reference to its wrappers, so they are found on the call stack.
    """
    time_limits, frame, reset_code = [], inspect.currentframe(), TimeLimit.reset.__code__
    while frame is not None:
        if frame.f_code is reset_code and (wrapper := frame.f_locals["self"]).unwrapped is env:
            time_limits.append(wrapper._max_episode_steps)
        frame = frame.f_back
    return time_limits
