"""Extraction of a power pool from a policy: each layer's modal level."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

import gfnoma_env
from gfnoma_baselines.learner import derive_seed
from gfnoma_baselines.open_loop.policy import require_levels
from gfnoma_baselines.power_pool.levels import get_powers_w
from gfnoma_baselines.power_pool.pool import Pool
from gfnoma_env import Config, validation
from gfnoma_env.evaluation.rollout import Policy, get_default_episode_count, run_episodes


@dataclass(frozen=True)
class ExtractedPool(Pool):
    """A pool with the level frequencies of the policy that it was extracted from.

    Attributes:
        usage: `[layers, levels]`, each level's fraction of a layer's transmissions. The row of a
            layer that never transmitted is zero.
    """

    usage: np.ndarray = field(kw_only=True, repr=False, compare=False)

    @property
    def most_used_w(self) -> tuple[float, ...]:
        """Each layer's modal power, which is `power_w`."""
        return self.power_w


def extract_pool(
    policy: Policy,
    scenario: str | Config = "layered",
    *,
    seed: int = 0,
    episodes: int | None = None,
    batched: bool = True,
    num_threads: int | None = None,
    **settings: Any,
) -> ExtractedPool:
    """Return the pool of each layer's modal level: the one that its devices transmit at most often.

    No pool is scored, so the result depends on the policy alone. A tie goes to the lower power,
    and a layer that never transmits gets the lowest.

    Args:
        policy: Any policy that `gfnoma_env.evaluate` accepts.
        scenario: A scenario's name, or a `Config`.
        seed: The seed of the episodes in which the levels are counted.
        episodes: The number of episodes; by default that of `evaluate`.
        batched: False for a policy written against PettingZoo dicts.
        num_threads: The maximum number of simulator threads.
        **settings: Fields of `Config` to override.

    Raises:
        InputError: `power_pool_w` is set, so the policy chooses no level.
    """
    config = gfnoma_env.scenario(scenario, **settings)
    require_levels(config)
    episodes = validation.Nullable(validation.IntRange(1, 1 << 24))("episodes", episodes)
    steps = run_episodes(
        policy,
        config,
        episodes or get_default_episode_count(config),
        derive_seed(validation.IntRange(0)("seed", seed), "extraction"),
        batched=validation.validate_bool("batched", batched),
        num_threads=num_threads,
    )
    level_by_rank, devices = np.argsort(config.power_levels_w), config.roles["device"]
    sorted_levels_w = np.sort(config.power_levels_w).astype(np.float32)
    counts = np.zeros((config.num_layers, config.num_levels))
    for _, step in steps:
        outcome = step.outcome
        transmitted = outcome.transmitted[:, devices]
        rank = np.searchsorted(sorted_levels_w, outcome.power_w[:, devices][transmitted])
        np.add.at(counts, (outcome.layer[:, devices][transmitted], level_by_rank[rank]), 1.0)
    modal_levels = level_by_rank[counts[:, level_by_rank].argmax(1)]
    usage = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    return ExtractedPool(get_powers_w(config, modal_levels), config, usage=usage)
