"""Online refinement of a pool by local search in a running cell (the paper's Remark 1).

The base station broadcasts a trial pool with each slot, and observes that slot's outcome. It tries
neighbours of its pool, eliminates the worse two thirds after each round, and moves to the best.
It uses no model of the cell and no common random numbers.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import gfnoma_env
from gfnoma_baselines.learner import derive_seed
from gfnoma_baselines.open_loop.objective import (
    get_objective,
    is_memoryless,
    make_scoring_config,
)
from gfnoma_baselines.open_loop.policy import read_layers, require_levels
from gfnoma_baselines.power_pool.assignment import Assignment, resolve_assignment
from gfnoma_baselines.power_pool.levels import (
    find_nearest_levels,
    get_powers_w,
    sample_neighbours,
)
from gfnoma_baselines.power_pool.pool import Pool, PoolLike, resolve_pool
from gfnoma_env import Config, validation
from gfnoma_env.search.supported_settings import make_search_config
from gfnoma_env.spaces.actions import join_actions

_MAX_POOL_NEIGHBOURS = 200
_MAX_ASSIGNMENT_NEIGHBOURS = 40
_ROUND_SLOTS = 4000
_MAX_STALLED_SEARCHES = 2


@dataclass(frozen=True)
class Refinement:
    """The result of `refine_pool`.

    Attributes:
        pool: The refined pool.
        slots: The number of slots that were simulated.
        history: Each slot count at which the current pool changed, with the new pool. The first
            entry is the initial pool, at 0.
    """

    pool: Pool
    slots: int
    history: tuple[tuple[int, Pool], ...]


def refine_pool(
    pool: PoolLike,
    scenario: str | Config | None = None,
    *,
    objective: str | None = None,
    subchannels: Assignment | None = None,
    seed: int = 0,
    total_slots: int = 250_000,
    **settings: Any,
) -> Refinement:
    """Improve a pool online, by trying its neighbours in a running cell.

    Args:
        pool: The initial pool. Each power is rounded to the nearest of `power_levels_w`.
        scenario: The running cell; by default the pool's.
        objective: The objective, as in `best_pool`; by default the pool's.
        subchannels: The sub-channel assignment, as in `evaluate_pool`. With "planned", the
            assignment is refined together with the pool.
        seed: The seed of the whole refinement.
        total_slots: The maximum number of slots. It stops earlier at a local optimum.
        **settings: Fields of `Config` to override: how the cell has changed.

    Raises:
        InputError: The pool's length is not `num_layers`, or `power_pool_w` is set.
    """
    pool, base = resolve_pool(pool, scenario)
    config = gfnoma_env.scenario(base, **settings)
    require_levels(config)
    if len(pool.power_w) != config.num_layers:
        expected = f"one power for each of the cell's {config.num_layers} layers (see num_layers)"
        raise validation.make_value_error("The pool", pool.power_w, expected)
    total_slots = validation.IntRange(1, 10**12)("total_slots", total_slots)
    objective = pool.objective if objective is None else objective
    runner = _TrialRunner(config, objective, validation.IntRange(0)("seed", seed))
    current = find_nearest_levels(config, np.array(pool.power_w))
    if resolve_assignment(config, subchannels, objective) == "planned":
        current = np.concatenate([current, _pair_near_with_far(make_search_config(config))])

    def make_pool(trial: np.ndarray) -> Pool:
        return Pool(get_powers_w(config, trial[: config.num_layers]), config, objective)

    history, stalled_searches = [(0, make_pool(current))], 0
    while stalled_searches < _MAX_STALLED_SEARCHES:
        best = _select_best_trial(runner, _sample_trials(current, config, runner.rng), total_slots)
        if best is None:
            break
        stalled_searches = stalled_searches + 1 if (best == current).all() else 0
        current = best
        if make_pool(current) != history[-1][1]:
            history.append((runner.slots, make_pool(current)))
    return Refinement(history[-1][1], runner.slots, tuple(history))


class _TrialRunner:
    """Runs trials. A trial is a level for each layer, then any planned sub-channels."""

    def __init__(self, config: Config, objective: str | None, seed: int) -> None:
        self.objective = get_objective(config, objective)
        self.config = make_scoring_config(config, max_cycles=100).replace(observation="local")
        self.rng = np.random.default_rng(derive_seed(seed, "trials"))
        self.slots, self._episode_count, self._seed = 0, 0, derive_seed(seed, "running cell")

    def count_round_episodes(self, trial_count: int) -> int:
        episodes = _ROUND_SLOTS / self.config.max_cycles
        if is_memoryless(self.config):
            return math.ceil(episodes)
        return trial_count * math.ceil(episodes / trial_count)

    def run_round(self, trials: np.ndarray) -> np.ndarray:
        """Return each trial's summed terms of the objective, `[trials, 2, ratios]`."""
        config, episodes = self.config, self.count_round_episodes(len(trials))
        shape = (config.max_cycles, episodes)
        # Queues and batteries carry a pool's effect into later slots: a trial lasts an episode.
        schedule = np.arange(math.prod(shape)).reshape(shape) % len(trials)
        if is_memoryless(config):
            schedule = self.rng.permuted(schedule)

        # The episodes are independent, and run in parallel only for speed.
        cell_ids = self._episode_count + np.arange(episodes)
        env = gfnoma_env.batch_env(config, episodes, num_threads=1, copy=False, cell_ids=cell_ids)
        observations, slot_terms = env.reset(self._seed), []
        for trial_index in schedule:
            layer = read_layers(config, observations)
            resource = trials[trial_index, config.num_layers :]
            if not resource.size:
                resource = self.rng.integers(config.num_resources, size=layer.shape)
            step = env.step(join_actions(config, resource, trials[trial_index[:, None], layer]))
            observations = step.observations
            slot_terms.append(self.objective.compute_terms(config, step))
        self._episode_count += episodes
        self.slots += schedule.size

        terms = np.array(slot_terms)
        if is_memoryless(config) and config.max_cycles > 1:
            # A control variate, which removes the variance due to each episode's positions.
            deviations = _compute_ratios(terms.sum(0)) - _compute_ratios(terms.sum((0, 1)))
            terms[..., 0, :] -= terms[..., 1, :] * deviations
        totals = np.zeros((len(trials), *terms.shape[2:]))
        np.add.at(totals, schedule, terms)
        return totals


def _compute_ratios(totals: np.ndarray) -> np.ndarray:
    return totals[..., 0, :] / np.where(totals[..., 1, :], totals[..., 1, :], 1)


def _select_best_trial(
    runner: _TrialRunner, trials: np.ndarray, total_slots: int
) -> np.ndarray | None:
    """Return the best trial, or None at `total_slots`. Trial 0 stays until the last round."""
    totals = np.zeros(())
    while len(trials) > 1:
        round_slots = runner.count_round_episodes(len(trials)) * runner.config.max_cycles
        if runner.slots + round_slots > total_slots:
            return None
        totals = totals + runner.run_round(trials)
        scores = runner.objective.compute_score(totals)
        if len(trials) == 2:
            return trials[scores.argmax()]
        remaining = np.append(0, 1 + np.argsort(-scores[1:])[: math.ceil((len(trials) - 1) / 3)])
        trials, totals = trials[remaining], totals[remaining]
    return trials[0]


def _sample_trials(current: np.ndarray, config: Config, rng: np.random.Generator) -> np.ndarray:
    """Return `current`, neighbouring pools, and assignments that move one device or swap two."""
    layers = config.num_layers
    pools = sample_neighbours(current[:layers], config.num_levels, _MAX_POOL_NEIGHBOURS, rng)
    trials = [current, *(np.concatenate([pool, current[layers:]]) for pool in pools)]
    devices, resources = range(layers, len(current)), range(config.num_resources)
    changes = [{i: m} for i in devices for m in resources if m != current[i]] + [
        {i: current[j], j: current[i]}
        for i, j in itertools.combinations(devices, 2)
        if current[i] != current[j]
    ]
    for index in rng.permutation(len(changes))[:_MAX_ASSIGNMENT_NEIGHBOURS]:
        trials.append(current.copy())
        trials[-1][list(changes[index])] = list(changes[index].values())
    return np.array(trials)


def _pair_near_with_far(config: Config) -> np.ndarray:
    """Assign resources in alternating ascending and descending order of device distance."""
    rank = np.argsort(np.argsort(config.distances_m or range(config.num_devices)))
    cycle, resource = np.divmod(rank, config.num_resources)
    return np.where(cycle % 2, config.num_resources - 1 - resource, resource)
