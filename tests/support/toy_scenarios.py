"""Scenarios with a known optimal policy."""

import numpy as np
from gymnasium.spaces import Box

from gfnoma_env import Config, Observer

# Decoding both packets requires different sub-channels and 0.9 W: 2 of the 16 joint actions.
AVOID_COLLISIONS = Config(
    num_devices=2,
    num_subchannels=2,
    distances_m=(800, 800),
    power_levels_w=(0.01, 0.9),
    fading="none",
    access="collision",
    reward="packets",
)
# Harvesting allows 0.45 W in every slot (reward 0.1), or 0.9 W in every second slot (reward 0.3).
DELAYED_REWARD = Config(
    num_devices=1,
    num_subchannels=1,
    distances_m=(100,),
    power_levels_w=(0.45, 0.9),
    fading="none",
    battery_j=0.009,
    harvest_w=0.45,
    allow_idle=True,
    reward=lambda out: (out.power_w[:, 0] > 0.4) * 0.1 + (out.power_w[:, 0] > 0.8) * 0.2,
    max_cycles=20,
)

_CUE_DISTANCE_M = 707  # The median distance in a disc of 1,000 m.


def _observe_cue(local, outcome, situation):
    is_far = situation.distance_m > _CUE_DISTANCE_M
    return np.stack([is_far, ~is_far], -1) * ~outcome.transmitted[..., None]


# Only an episode's first observation shows whether the device is far. The reward is 1 for 0.9 W if
# it is, and for 0.1 W if it is not. The optimum is 1 with memory, and (1 + 3/2) / 4 without.
REMEMBER_CUE = Config(
    num_devices=1,
    num_subchannels=1,
    placement="uniform",
    redraw_positions="episode",
    power_levels_w=(0.1, 0.9),
    observation=Observer(_observe_cue, Box(0, 1, (2,))),
    reward=lambda out: (out.distance_m > _CUE_DISTANCE_M) == (out.power_w > 0.5),
    max_cycles=4,
)
