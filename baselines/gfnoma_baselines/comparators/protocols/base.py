"""What the distributed protocols share: their requirements and open-loop power control."""

from typing import ClassVar

import numpy as np

from gfnoma_baselines.comparators.features import Features, require_observation
from gfnoma_baselines.comparators.tuning import (
    Interval,
    ParametricPolicy,
    SearchSpace,
    TunedComparator,
    TunedSettings,
)
from gfnoma_env import Config, InputError


class Protocol(TunedComparator):
    """A distributed protocol for a cell without primary users or jammers.

    Attributes:
        name: The name in the registry.
        observations: The supported values of `config.observation`.
        requires_idle: Whether the protocol requires `allow_idle=True`.
    """

    name: ClassVar[str]
    observations: ClassVar[tuple[str, ...]] = ("local", "feedback")
    requires_idle: ClassVar[bool] = True

    def __init__(self, config: Config, settings: TunedSettings, seed: int) -> None:
        for setting in ("num_primary", "num_jammers"):
            if count := getattr(config, setting):
                raise InputError(f"{self.name} requires {setting}=0, got {count}.")
        require_observation(self.name, config, *self.observations)
        if self.requires_idle and not config.allow_idle:
            raise InputError(f"{self.name} defers transmissions, so it requires allow_idle=True.")
        super().__init__(config, settings, seed)


def get_power_space(config: Config) -> SearchSpace:
    """Return the intervals of the parameters of `PowerControlledPolicy`."""
    span_db = 10 * np.log10(max(config.power_levels_w) / min(config.power_levels_w))
    has_choice = config.num_levels > 1
    return {
        "power_offset_db": Interval(-span_db * has_choice, span_db * has_choice),
        "path_loss_compensation": Interval(-2 * has_choice, 2 * has_choice),
        "power_spread_db": Interval(0, 3 * span_db * has_choice),
    }


class PowerControlledPolicy(ParametricPolicy):
    """A policy with randomised fractional power control.

    Relative to the highest level, the target power in dB is `power_offset_db`, plus
    `path_loss_compensation` times the path loss relative to the median distance, plus a uniform
    term of width `power_spread_db`. A device uses the nearest level.
    """

    def initialize_state(self, features: Features) -> None:
        levels_w = np.array(self.config.power_levels_w[: self.config.num_levels])
        self._level_by_rank = levels_w.argsort()
        levels_db = 10 * np.log10(levels_w[self._level_by_rank] / levels_w.max())
        self._boundaries_db = (levels_db[1:] + levels_db[:-1]) / 2
        self._target_db = self._compute_target_db(features)

    def _compute_target_db(self, features: Features) -> np.ndarray:
        config = self.config
        distance_ratio = features.estimate_distances_m() * np.sqrt(2) / config.cell_radius_m
        path_loss_db = 10 * config.path_loss_exponent * np.log10(distance_ratio.clip(1e-9))
        compensation_db = self.get_parameter("path_loss_compensation") * path_loss_db
        return self.get_parameter("power_offset_db") + compensation_db

    def select_levels(self, features: Features, uniforms: np.ndarray) -> np.ndarray:
        """Return each device's level index for this slot, from one uniform number per device."""
        if not self.config.positions_last:
            self._target_db = self._compute_target_db(features)
        target_db = self._target_db + self.get_parameter("power_spread_db") * (uniforms - 0.5)
        rank = np.zeros(self.shape, np.uint8)
        for boundary_db in self._boundaries_db:
            rank += target_db > boundary_db
        return self._level_by_rank.take(rank)

    def compute_level_probabilities(self, features: Features) -> np.ndarray:
        """Return the distribution `[cells, agents, levels]` of `select_levels`."""
        target_db = self._target_db
        if not self.config.positions_last:
            target_db = self._compute_target_db(features)
        spread_db = self.get_parameter("power_spread_db").clip(1e-12)[..., None]
        cdf = (0.5 + (self._boundaries_db - target_db[..., None]) / spread_db).clip(0, 1)
        return np.diff(cdf, prepend=0, append=1)[..., self._level_by_rank.argsort()]
