"""The hyperparameters with which `dqn` and `ddqn` learn a pool."""

from typing import Any

import gfnoma_env
from gfnoma_baselines.open_loop.objective import count_trial_slots, get_objective
from gfnoma_baselines.open_loop.policy import is_layer_known, require_known_layer
from gfnoma_baselines.power_pool.assignment import get_default_assignment
from gfnoma_env import Config

_NUM_POOLS = 32
_MAX_DRAWS = 32
# A fairness objective of a small sample is biased low, most of all where layers are equally served.
_MAX_FAIRNESS_DRAWS = 256
_AGENT_SLOTS_PER_TRIAL = 1 << 16
_MAX_AGENT_SLOTS = 1 << 27
_MIN_TRIALS = 40


def design_settings(scenario: str | Config, objective: str | None = None) -> dict[str, Any]:
    """Return the `settings` with which `gfnoma pool` trains `dqn` and `ddqn`.

    They set `learn_pool`, so that all devices of a layer use one level. Sub-channels are learned
    where a pool is deployed on planned ones, and are otherwise random, as in deployment.

    Args:
        scenario: A scenario's name, or a `Config`.
        objective: The objective to learn for, as in `best_pool`.

    Returns:
        Overrides of the tuned preset. They are empty if agents cannot know their layer.

    Raises:
        InputError: `objective` is set, and agents cannot know their layer.
    """
    config = gfnoma_env.scenario(scenario)
    max_draws = (
        _MAX_FAIRNESS_DRAWS if get_objective(config, objective).combine_layers else _MAX_DRAWS
    )
    if objective:
        require_known_layer(config)
    if not is_layer_known(config):
        return {}
    learn_subchannels = get_default_assignment(config, objective) == "planned"
    trial_slots = count_trial_slots(config)
    agent_slots_per_draw = _NUM_POOLS * config.num_agents * trial_slots
    num_draws = min(max(_AGENT_SLOTS_PER_TRIAL // agent_slots_per_draw, 1), max_draws)
    num_trials = (200 if learn_subchannels else 100) * max(config.num_layers, 4)
    max_trials = _MAX_AGENT_SLOTS // (num_draws * agent_slots_per_draw)
    num_trials = max(min(num_trials, max_trials), _MIN_TRIALS)
    return {
        "learn_pool": True,
        "objective": objective,
        "learn_subchannels": learn_subchannels,
        "total_slots": num_trials * trial_slots * num_draws * _NUM_POOLS,
        "num_cells": num_draws * _NUM_POOLS,
        "num_pools": _NUM_POOLS,
        # With the few distinct inputs of an inner layer, all ReLUs of a narrow network can die.
        "hidden_sizes": (64, 64) if learn_subchannels else (96,),
        "share_parameters": False,
        "head": "linear",
        "dueling": True,
        "recurrent": False,
        "count_baseline": False,
        "learning_rate": 5e-3,
        "final_learning_rate_share": 0.02,
        "gamma": 0.9999,
        "batch_size": 128 if learn_subchannels else 256,
        # A pool's reward changes while devices learn sub-channels, so old trials become stale.
        "replay_size": _NUM_POOLS * (16 if learn_subchannels else 128),
        "target_period": 2,
        "initial_epsilon": 0.5,
        "final_epsilon": 0.1 if learn_subchannels else 0.2,
        "temperature": 0.3,
        "final_temperature_share": 0.1,
        "reward_deviation": 1.0,
        "hysteresis": 1.0,
    }
