"""The trained policies of the deep learners."""

import copy
import pickle

import numpy as np
import pytest

import gfnoma_env
from gfnoma_baselines import train
from gfnoma_baselines.registry import get_learner_class

TINY = {"num_cells": 2, "total_slots": 4}


@pytest.mark.parametrize("name", ["ippo", "mappo"])
@pytest.mark.parametrize(
    "overrides", [{}, {"fading_correlation": 0.9, "redraw_positions": "episode"}]
)
def test_greedy_symmetric_policy_samples_subchannels(name, overrides):
    """No gain has been observed in the first slot, so all sub-channels are equally probable."""
    run = train(name, "layered", settings=TINY | {"symmetric": True}, **overrides)
    policy = run.policy()
    actions = policy(gfnoma_env.batch_env(run.config, 500).reset(seed=0))
    subchannels, _ = gfnoma_env.decode_actions(run.config, actions)
    assert run.settings.greedy
    assert policy.samples
    frequencies = np.bincount(subchannels.ravel()) / subchannels.size
    assert frequencies == pytest.approx([1 / 4] * 4, abs=0.03)


@pytest.mark.parametrize("name", ["ddqn", "ippo", "deep_mean_field_q"])
@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda policy: pickle.loads(pickle.dumps(policy))]
)
def test_copy_made_mid_episode_continues_independently(name, clone):
    run = train(name, "sensor", settings=TINY)
    policy = get_learner_class(name).build_policy(run.config, run.settings, run.weights, seed=3)
    env = gfnoma_env.batch_env(run.config, 16)
    observations = env.step(policy(env.reset(seed=0))).observations
    policy_copy = clone(policy)
    expected = [policy(observations) for _ in range(3)]
    np.testing.assert_array_equal([policy_copy(observations) for _ in range(3)], expected)


@pytest.mark.parametrize("name", ["ippo", "deep_mean_field_q"])
def test_sampling_policy_is_determined_by_its_seed(name):
    run = train(name, "poisson", settings=TINY)
    observations = gfnoma_env.batch_env(run.config, 16).reset(seed=0)
    policy = run.policy(1)
    first_actions = policy(observations)
    policy.seed(2**70)
    assert not np.array_equal(policy(observations), first_actions)
    policy.seed(1)
    np.testing.assert_array_equal(policy(observations), first_actions)
