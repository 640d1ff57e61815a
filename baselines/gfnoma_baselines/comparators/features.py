"""Named access to the built-in observations."""

import numpy as np

from gfnoma_baselines.open_loop.policy import read_layers
from gfnoma_env import Config, InputError, observation_layout


class Features:
    """The columns of observations `[cells, agents, features]`, by feature name."""

    def __init__(self, config: Config, observations: np.ndarray) -> None:
        self.config, self.shape = config, observations.shape[:2]
        self.observations, self._layout = observations, observation_layout(config)

    def __contains__(self, name: str) -> bool:
        return name in self._layout

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._layout:
            raise InputError(f"This rule needs the feature {name!r}, which this config lacks.")
        return self.observations[..., self._layout[name]]

    def read_scalar(self, name: str) -> np.ndarray:
        """Return the one-column feature `name`, with shape `[cells, agents]`."""
        return self[name][..., 0]

    def read_layers(self) -> np.ndarray | None:
        """Return each agent's layer index, or None if its observation does not determine it."""
        is_observed = "layer" in self or "distance" in self
        return read_layers(self.config, self.observations) if is_observed else None

    def estimate_distances_m(self) -> np.ndarray:
        """Return each agent's observed distance, or else the median of its layer or the cell."""
        config = self.config
        if "distance" in self:
            return self.read_scalar("distance").astype(np.float64) * config.cell_radius_m
        if (layers := self.read_layers()) is None:
            return np.full(self.shape, config.cell_radius_m / np.sqrt(2))
        squares = np.square(config.layer_bounds_m)
        return np.sqrt((squares[:-1] + squares[1:]) / 2)[layers]


def require_observation(algorithm: str, config: Config, *allowed: str) -> None:
    """Raise `InputError` unless `config.observation` is one of `allowed`."""
    if config.observation not in allowed:
        actual = repr(config.observation) if isinstance(config.observation, str) else "an Observer"
        expected = " or ".join(map(repr, allowed))
        raise InputError(f"{algorithm} requires observation={expected}, got {actual}.")
