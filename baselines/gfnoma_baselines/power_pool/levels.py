"""Pools as arrays of indices into `power_levels_w`, one for each layer."""

from collections.abc import Sequence

import numpy as np

from gfnoma_env import Config


def get_powers_w(config: Config, levels: np.ndarray) -> tuple[float, ...]:
    """Return the power of each level index."""
    return tuple(config.power_levels_w[level] for level in levels)


def convert_to_dbm(power_w: Sequence[float]) -> np.ndarray:
    """Return powers in dBm."""
    return 10 * np.log10(power_w) + 30


def find_nearest_levels(config: Config, power_w: np.ndarray) -> np.ndarray:
    """Return the index of the level that is nearest to each power, in decibels."""
    return np.abs(np.log(np.divide.outer(power_w, config.power_levels_w))).argmin(-1)


def sample_neighbours(
    pool: np.ndarray, num_levels: int, max_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return up to `max_count` pools `[count, layers]` that differ in one or two layers.

    Two layers are needed because the sum-power constraint couples the levels on a sub-channel.
    """
    changes = np.argwhere(np.arange(num_levels) != pool[:, None])
    changes = changes[rng.permutation(len(changes))[:max_count]]
    first, second = np.nonzero(np.less.outer(changes[:, 0], changes[:, 0]))
    pairs = rng.permutation(len(first))[: max_count - len(changes)]
    singles = np.arange(len(changes))
    pools = np.tile(pool, (len(changes) + len(pairs), 1))
    for paired_changes in (first[pairs], second[pairs]):
        layer, level = changes[np.concatenate([singles, paired_changes])].T
        pools[np.arange(len(pools)), layer] = level
    return pools
