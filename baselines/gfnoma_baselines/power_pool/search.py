"""The search for the best pool, which is a comparator: no learned pool depends on it."""

import functools
import itertools
import math
from typing import Any

import numpy as np

import gfnoma_env
from gfnoma_baselines.learner import derive_seed
from gfnoma_baselines.open_loop import selection
from gfnoma_baselines.open_loop.objective import make_scoring_config
from gfnoma_baselines.open_loop.policy import OpenLoopRule, require_levels
from gfnoma_baselines.power_pool.assignment import (
    Assignment,
    get_planning_objective,
    resolve_assignment,
)
from gfnoma_baselines.power_pool.levels import get_powers_w, sample_neighbours
from gfnoma_baselines.power_pool.pool import Pool, disable_idling
from gfnoma_env import Config, Sampler, validation
from gfnoma_env.config.constants import TOLERANCE
from gfnoma_env.search.monte_carlo import MonteCarloEvaluator
from gfnoma_env.search.partitions import ABSENT, Subsets
from gfnoma_env.search.supported_settings import make_search_config

_MAX_POOLS = 1 << 15
_MIN_SLOTS_PER_POOL = 32
_MAX_PLANNED_SAMPLES = 1 << 14
_MAX_NEIGHBOURS = 1024
_MAX_LOCAL_SEARCH_STEPS = 12
_MAX_SPLITS = 1 << 28
_MAX_CHUNK_SPLITS = 1 << 21


def best_pool(
    scenario: str | Config = "layered",
    *,
    objective: str | None = None,
    subchannels: Assignment | None = None,
    seed: int = 0,
    num_threads: int | None = None,
    **settings: Any,
) -> Pool:
    """Return the best pool as deployed, by exhaustive search or, if too large, local search.

    Args:
        scenario: A scenario's name, or a `Config`.
        objective: "throughput", "delivery", "proportional_fair", "max_min" or "energy_efficiency".
            None is the cell's team reward.
        subchannels: The sub-channel assignment, as in `evaluate_pool`.
        seed: The seed of the search.
        num_threads: The maximum number of simulator threads.
        **settings: Fields of `Config` to override.
    """
    config = gfnoma_env.scenario(scenario, **settings)
    search = PoolSearch(disable_idling(config, settings), subchannels, seed, num_threads, objective)
    return Pool(get_powers_w(config, search.find_best_pool()), config, objective)


def best_fixed_power(
    scenario: str | Config = "layered",
    *,
    objective: str | None = None,
    subchannels: Assignment | None = None,
    seed: int = 0,
    num_threads: int | None = None,
    **settings: Any,
) -> Pool:
    """Return the best pool that has one power in all layers. The arguments are `best_pool`'s."""
    config = gfnoma_env.scenario(scenario, **settings)
    search = PoolSearch(disable_idling(config, settings), subchannels, seed, num_threads, objective)
    return Pool(get_powers_w(config, search.best_uniform_pool), config, objective)


class PoolSearch:
    """Compares pools, as arrays of level indices, by their score as deployed in one cell.

    Attributes:
        is_exhaustive: Whether `find_best_pool` scores every pool.
    """

    def __init__(
        self,
        config: Config,
        subchannels: Assignment | None = None,
        seed: int = 0,
        num_threads: int | None = None,
        objective: str | None = None,
        sample_divisor: int = 1,
    ) -> None:
        require_levels(config)
        self._config, self._num_threads, self._objective = config, num_threads, objective
        self._seed = validation.IntRange(0)("seed", seed)
        self._sample_divisor = sample_divisor
        self._subsets: Subsets | None = None
        max_pools = selection.ROUND_AGENT_SLOTS // config.num_agents // _MIN_SLOTS_PER_POOL
        if resolve_assignment(config, subchannels, objective) == "planned":
            self._subsets = Subsets(make_search_config(config))
            split_count = self._subsets.num_splits * len(self._subsets.distinct_subchannels)
            relative_cost = 8 if isinstance(config.fading, Sampler) else 1
            max_pools = _MAX_SPLITS // split_count // relative_cost
        self._max_pools = max(min(max_pools, _MAX_POOLS), 16)
        self.is_exhaustive = config.num_levels**config.num_layers <= self._max_pools

    def select_best_index(self, pools: np.ndarray) -> int:
        """Return the index of the best of `pools[candidates, layers]`."""
        if (subsets := self._subsets) is None:
            rules = OpenLoopRule.from_levels(pools)
            return selection.select_best_rule_index(
                self._config,
                rules,
                self._objective,
                self._seed,
                self._num_threads,
                self._sample_divisor,
            )
        return selection.select_best_index(
            len(pools),
            lambda indices, seed: self._score_planned_pools(subsets, pools[indices], seed),
            self._seed,
        )

    def select_best_pool(self, pools: np.ndarray) -> np.ndarray:
        """Return the best of `pools[candidates, layers]`."""
        return pools[self.select_best_index(pools)]

    @functools.cached_property
    def best_uniform_pool(self) -> np.ndarray:
        """The best pool with one level in all layers."""
        levels = np.argsort(self._config.power_levels_w)
        return self.select_best_pool(np.repeat(levels[:, None], self._config.num_layers, axis=1))

    def find_best_pool(self) -> np.ndarray:
        """Return the best of all pools, or a local optimum from the best uniform pool."""
        config = self._config
        if self.is_exhaustive:
            pools = itertools.product(np.argsort(config.power_levels_w), repeat=config.num_layers)
            return self.select_best_pool(np.array(list(pools)))
        rng = np.random.default_rng(derive_seed(self._seed, "neighbours"))
        current, max_count = self.best_uniform_pool, min(_MAX_NEIGHBOURS, self._max_pools)
        for _ in range(_MAX_LOCAL_SEARCH_STEPS):
            neighbours = sample_neighbours(current, config.num_levels, max_count, rng)
            best = self.select_best_pool(np.stack([current, self.select_best_pool(neighbours)]))
            if (best == current).all():
                break
            current = best
        return current

    def _score_planned_pools(self, subsets: Subsets, pools: np.ndarray, seed: int) -> np.ndarray:
        """Return a multiple of each pool's score under its best partition."""
        config, device_level = subsets.config, pools[:, subsets.layer].astype(np.int16)
        device_power_w = np.take(config.power_levels_w, device_level)
        limit_w = (config.max_subchannel_power_w or math.inf) * (1 + TOLERANCE)
        subset, pool = np.nonzero(subsets.members @ device_power_w.T <= limit_w)

        # Many pools give a subset the same levels, so each distinct group is simulated once.
        levels = np.where(subsets.members[subset], device_level[pool], np.int16(ABSENT))
        keys = np.ascontiguousarray(levels).view(f"V{levels[0].nbytes}").ravel()
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        agents_per_sample = len(first) * config.num_devices * len(subsets.distinct_subchannels)
        max_samples = min(selection.ROUND_AGENT_SLOTS // agents_per_sample, _MAX_PLANNED_SAMPLES)
        sample_count = 1 << max((max_samples // self._sample_divisor).bit_length() - 1, 6)
        evaluator = MonteCarloEvaluator(config, sample_count, (seed,), self._num_threads)
        values = np.zeros(
            (len(subsets.distinct_subchannels), subsets.num_subsets, len(pools)), np.float32
        )
        for subchannel_type, subchannel in enumerate(subsets.distinct_subchannels):
            actions = evaluator.make_group_actions(levels[first], np.full(len(first), subchannel))
            batches = evaluator.iterate_values(actions, [get_planning_objective(self._objective)])
            means = np.concatenate([samples.mean(1) for _, (samples,) in batches])
            values[subchannel_type, subset, pool] = means[group]

        chunk_count = math.ceil(len(pools) * subsets.num_splits / _MAX_CHUNK_SPLITS)
        chunks = np.array_split(values, min(chunk_count, len(pools)), axis=2)
        subchannel_types = list(subsets.subchannel_types.values())
        totals = np.concatenate(
            [subsets.compute_best_totals(chunk, subchannel_types)[-1][-1] for chunk in chunks]
        )
        if self._objective == "energy_efficiency":
            return totals / (device_power_w + self._config.circuit_power_w).sum(1)
        if self._objective:
            return totals
        energy_cost = make_scoring_config(self._config).energy_price * device_power_w.sum(1)
        return totals * config.subchannel_bandwidth_hz / 1e6 - energy_cost
