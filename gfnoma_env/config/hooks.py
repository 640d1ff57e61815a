"""Wrappers of user-defined channel and observation functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from gfnoma_env import validation


@dataclass(frozen=True)
class Sampler:
    """User-defined fading, placement or traffic, as a pure NumPy function of uniform numbers.

    The numbers `u` are float64 and lie strictly between 0 and 1. Derive all randomness from
    them, so that seeding, batching and common random numbers work as for the built-in models.

    Attributes:
        function: As `fading`, maps `u[cells, agents, subchannels, draws]` to |h|² of shape
            `[cells, agents, subchannels]`. As `placement`, maps `u[cells, agents, draws]` to
            distances in metres of shape `[cells, agents]`, or to a pair (distances, linear path
            gains). As `traffic`, maps `(u[cells, devices, draws], slot, distance_m[cells,
            devices])` to booleans `[cells, devices]`: whether a packet arrives for that slot.
        draws: The number of independent uniform numbers per sampled value.
    """

    function: Callable[..., Any]
    draws: int = 1

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise validation.make_value_error("Sampler's function", self.function, "callable")
        validation.validate_fields(self, {"draws": validation.IntRange(1, 1024)})


@dataclass(frozen=True)
class Observer:
    """A user-defined observation.

    Attributes:
        function: Maps `(local, outcome, situation)` to an array `[cells, agents, features]`.
            `local` is the built-in local observation, `outcome` the last slot's `Outcome` (with
            no transmissions after a reset) and `situation` the next slot's `Situation`.
        space: One agent's space: a flat float32 `Box` with finite bounds. A value outside it is
            an error.
    """

    function: Callable[..., Any]
    space: Box

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise validation.make_value_error("Observer's function", self.function, "callable")
        space = self.space
        if not (
            isinstance(space, Box)
            and len(space.shape) == 1
            and space.dtype == np.float32
            and space.is_bounded()
        ):
            raise validation.make_value_error(
                "Observer's space", space, "a flat float32 Box with finite bounds"
            )

    def __hash__(self) -> int:
        return hash((self.function, self.space.shape))
