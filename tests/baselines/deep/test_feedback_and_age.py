"""The learners under pilots, feedback, the age reward and hooks."""

import numpy as np
import pytest
import torch

import gfnoma_baselines
import gfnoma_env
from gfnoma_baselines.deep.collector import Collector
from gfnoma_baselines.deep.on_policy.credit import compute_subchannel_credit
from gfnoma_baselines.open_loop.policy import read_layers
from gfnoma_env import InputError
from support.receiver_settings import OVERRIDES

SHORT = {"total_slots": 320, "num_cells": 8}


@pytest.mark.parametrize("setting", OVERRIDES)
@pytest.mark.parametrize("algorithm", ["ippo", "ddqn"])
def test_stored_run_acts_like_the_trained_one(algorithm, setting, tmp_path):
    config = gfnoma_env.scenario(max_cycles=10, **OVERRIDES[setting])
    run = gfnoma_baselines.train(algorithm, config, settings=SHORT, out=tmp_path / "run")
    observations = gfnoma_env.batch_env(config, 16).reset(seed=0)
    actions = gfnoma_baselines.load_run(tmp_path / "run").policy()(observations)
    np.testing.assert_array_equal(actions, run.policy()(observations))


@pytest.mark.parametrize("algorithm", ["ippo", "ddqn"])
def test_anonymous_devices_share_a_sampling_policy(algorithm):
    run = gfnoma_baselines.train(algorithm, "anonymous", settings=SHORT)
    policy, observations = run.policy(), gfnoma_env.batch_env("anonymous", 64).reset(seed=0)
    assert run.settings.share_parameters
    assert policy.samples
    assert (policy(observations) != policy(observations)).any()


def test_shaped_age_rewards_sum_to_the_reward_across_a_checkpoint_and_a_reset():
    config = gfnoma_env.scenario("freshness", max_cycles=4)
    collector, total = Collector(config, 3, 0, False), 0
    idle = torch.full((16, 3), config.num_actions - 1)
    for slot in range(8):
        state, collector = collector.get_state(), Collector(config, 3, 0, False)
        collector.load_state(state)
        total = (total if slot % 4 else 0) + collector.step(idle).rewards
        assert total.numpy() == pytest.approx(-(slot % 4 + 2) / 16)


def test_credit_ignores_the_terms_of_idle_devices():
    terms, subchannels = torch.tensor([[[2.0], [-5.0]]]), torch.tensor([[[0], [-1]]])
    assert compute_subchannel_credit(terms, subchannels, 2).flatten().tolist() == [2, 0]


@pytest.mark.parametrize(
    ("algorithm", "settings", "overrides", "name"),
    [
        ("ippo", {"credit": "subchannel"}, {"reward": "age"}, "reward='age'"),
        ("deep_mean_field_q", {}, {"reward": "age"}, "reward='age'"),
        ("deep_mean_field_q", {}, {"observation": "feedback"}, "observation="),
        ("independent_q", {}, {"observation": "feedback"}, "observation='feedback'"),
    ],
)
def test_unsupported_setting_is_named(algorithm, settings, overrides, name):
    with pytest.raises(InputError, match=name):
        gfnoma_baselines.train(algorithm, settings=settings, **overrides)


def test_policy_rejects_other_features_of_equal_width():
    policy = gfnoma_baselines.train("ippo", settings=SHORT, battery_j=1).policy()
    with pytest.raises(InputError, match="battery"):
        policy.validate_config(gfnoma_env.scenario(redraw_positions="episode"))


def test_layer_is_read_from_the_feedback_distance():
    config = gfnoma_env.scenario(
        observation="feedback",
        layer_edges_m=(100, 333, 700),
        distances_m=(50, 100, 101, 333, 334, 700, 701, 1000),
    )
    observations = gfnoma_env.batch_env(config).reset(seed=0)
    assert read_layers(config, observations).tolist() == [[0, 0, 1, 1, 2, 2, 3, 3]]
