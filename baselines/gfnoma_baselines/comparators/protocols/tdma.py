"""A fixed frame, in which a device's index sets its phase, resource and power."""

import math
from dataclasses import dataclass

import numpy as np

from gfnoma_baselines.comparators.features import Features
from gfnoma_baselines.comparators.protocols.base import Protocol
from gfnoma_baselines.comparators.tuning import (
    Interval,
    ParametricPolicy,
    SearchSpace,
    TunedSettings,
    declare_parameter,
)
from gfnoma_env import Config, validation


@dataclass(frozen=True)
class TdmaSettings(TunedSettings):
    """Hyperparameters of `tdma`.

    Attributes:
        frame_slots: The frame length, or None to tune it.
    """

    frame_slots: int | None = declare_parameter(validation.IntRange(1, 10**9))


class TdmaPolicy(ParametricPolicy):
    """Devices fill the resources of each slot of the frame in turn, and then wrap around.

    Successive devices on one resource and phase alternate between two power levels. With
    `rotates`, each frame swaps the two levels and regroups the devices of a phase.
    """

    def initialize_state(self, features: Features) -> None:
        index = np.zeros(self.shape, np.int64)
        if "index" in features:  # It has no columns in a cell of one device.
            bits = features["index"].astype(np.int64)
            index = bits @ (1 << np.arange(bits.shape[-1]))
        self._frame_slots = self.get_parameter("frame_slots").astype(np.int64)
        block, self._resource = np.divmod(index, self.config.num_resources)
        self._rank, self._phase = np.divmod(block, self._frame_slots)

    def compute_actions(self, features: Features) -> np.ndarray:
        transmits = self._phase == self.slot % self._frame_slots
        frame = self.slot // self._frame_slots * self.get_parameter("rotates").astype(np.int64)
        levels = map(self.get_parameter, ("second_level", "level"))
        level = np.where((self._rank + frame) & 1, *levels)
        resource = (self._resource + self._rank * frame) % self.config.num_resources
        return self.encode_actions(transmits, resource, level)


class Tdma(Protocol):
    """Time-division multiple access with alternating powers, for devices that have an index."""

    name, observations, requires_idle = "tdma", ("local",), False
    settings_class, policy_class = TdmaSettings, TdmaPolicy

    def __init__(self, config: Config, settings: TdmaSettings, seed: int) -> None:
        super().__init__(config, settings, seed)
        if settings.frame_slots not in (None, 1) and not config.allow_idle:
            allowed = "1 unless allow_idle=True"
            raise validation.make_value_error("frame_slots", settings.frame_slots, allowed)

    @classmethod
    def is_stochastic(cls, settings: TdmaSettings) -> bool:
        return False

    def get_search_space(self) -> SearchSpace:
        config = self.config
        max_slots = math.ceil(config.num_devices / config.num_resources) if config.allow_idle else 1
        levels = Interval(0, config.num_levels - 1, is_integer=True)
        return {
            "frame_slots": Interval(1, max_slots, is_logarithmic=True, is_integer=True),
            "level": levels,
            "second_level": levels,
            "rotates": Interval(0, 1, is_integer=True),
        }
