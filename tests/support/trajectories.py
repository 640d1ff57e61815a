"""Reference trajectories of the batch, for comparison with every interface."""

from typing import NamedTuple

import numpy as np
import pytest

import gfnoma_env

parametrize_scenarios = pytest.mark.parametrize("name", gfnoma_env.SCENARIOS)
SEED, CELL_COUNT, SLOT_COUNT = 11, 3, 6
PAIRED_ACTIONS = gfnoma_env.encode_actions("layered", subchannel=[0, 1, 2, 3] * 2, level=3)


class Episode(NamedTuple):
    initial_observations: np.ndarray  # [cells, agents, features]
    actions: np.ndarray  # [slots, cells, agents]
    steps: list


def record_episodes(name, seed=SEED, learners=None, **settings):
    """Return two episodes of random actions. Agents outside the slice `learners` take action 1."""
    batch = gfnoma_env.batch_env(name, CELL_COUNT, max_cycles=SLOT_COUNT, **settings)
    rng, episodes = np.random.default_rng(0), []
    for episode_seed in (seed, None):
        initial_observations = batch.reset(episode_seed)
        actions = rng.integers(
            batch.action_space.n, size=(SLOT_COUNT, *initial_observations.shape[:2])
        )
        if learners is not None:
            learner_actions = actions[:, :, learners].copy()
            actions[:] = 1
            actions[:, :, learners] = learner_actions
        episodes.append(
            Episode(initial_observations, actions, [batch.step(row) for row in actions])
        )
    return episodes


def are_equal(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual), expected)
    return True


def are_all_different(rows):
    return len({np.asarray(row).tobytes() for row in rows}) == len(rows)
