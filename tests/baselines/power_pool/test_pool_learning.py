"""`dqn` and `ddqn` with `learn_pool`."""

import copy
import itertools
import pickle

import numpy as np
import pytest
import torch

import gfnoma_baselines
import gfnoma_env
from gfnoma_baselines import train
from gfnoma_baselines.learner import resolve_settings
from gfnoma_baselines.power_pool import design_settings, evaluate_pool, extract_pool
from gfnoma_baselines.registry import get_learner_class
from gfnoma_env import InputError


def make_settings(scenario, num_steps, **changes):
    settings = design_settings(scenario) | changes
    return settings | {"total_slots": num_steps * settings["num_cells"]}


def test_ddqn_learns_the_pool_and_assignment_of_layered():
    run = train("ddqn", "layered", settings=design_settings("layered"))
    pool = extract_pool(run.policy(), episodes=4)
    assert pool.usage.max(1).tolist() == [1] * 4
    optimum_bps, fixed_power_fraction = 382.8e3, 0.947
    assert evaluate_pool(pool).throughput_bps.mean > 0.975 * optimum_bps
    report = gfnoma_env.evaluate(run.policy(), with_optimum=False)
    assert report.throughput_bps.low > fixed_power_fraction * optimum_bps


def test_learned_pool_matches_brute_force_with_a_custom_reward_and_unsorted_levels():
    config = gfnoma_env.scenario(
        num_devices=3,
        num_subchannels=1,
        num_layers=3,
        distances_m=(100, 400, 700),
        fading="none",
        power_levels_w=(0.6, 0.1, 0.3),
        min_rate_bps_hz=0,
        reward=lambda outcome: np.log1p(outcome.rate_bps / 1e4) * [1, 1, 3],
        max_cycles=2,
    )
    rewards = {
        pool_w: evaluate_pool(pool_w, config, episodes=2).reward_per_slot.mean
        for pool_w in itertools.product(config.power_levels_w, repeat=3)
    }
    run = train("ddqn", config, settings=make_settings(config, 400, num_cells=32))
    assert extract_pool(run.policy(), config, episodes=1).power_w == max(rewards, key=rewards.get)


@pytest.mark.parametrize(("algorithm", "next_value"), [("dqn", 9), ("ddqn", 2)])
def test_td_targets_bootstrap_from_the_next_layer(algorithm, next_value):
    config = gfnoma_env.scenario(num_layers=2, power_levels_w=(0.1, 0.2, 0.3))
    learner_class = get_learner_class(algorithm)
    changes = make_settings(config, 1, hidden_sizes=(), dueling=False, gamma=0.5)
    settings = resolve_settings(learner_class, config, "tuned", changes)
    trainer = learner_class(config, settings, 0).pool_trainer
    with torch.no_grad():
        trainer.networks.level_networks.bias_0.copy_(torch.tensor([1, 5, 3]))
        trainer.target_networks.level_networks.bias_0.copy_(torch.tensor([7, 2, 9]))
    td_errors = trainer.compute_td_errors(torch.tensor([[0, 2]]), torch.tensor([10.0]))
    assert td_errors.tolist() == [[0.5 * next_value - 1], [10 - 3]]


@pytest.mark.parametrize(
    "scenario", ["layered", "paper", "poisson", "sensor", "massive", "semi", "jammer"]
)
def test_stored_and_copied_policies_give_each_layer_one_level(scenario, tmp_path):
    config = gfnoma_env.scenario(scenario, max_cycles=2)
    run = train("ddqn", config, settings=make_settings(config, 3), out=tmp_path)
    assert run.metrics[-1]["slots"] == run.settings.total_slots
    policy = gfnoma_baselines.load(tmp_path)
    assert set(extract_pool(policy, config, episodes=4).usage.ravel()) == {0, 1}
    observations = gfnoma_env.batch_env(config, 2).reset(seed=0)
    policies = copy.deepcopy(run.policy()), pickle.loads(pickle.dumps(run.policy()))
    expected = gfnoma_baselines.load(tmp_path)(observations)
    assert all(np.array_equal(policy(observations), expected) for policy in policies)


@pytest.mark.parametrize("scenario", ["layered", "sensor"])
def test_resumed_run_equals_an_uninterrupted_one(scenario, tmp_path):
    config = gfnoma_env.scenario(scenario, max_cycles=3)
    options = {"settings": make_settings(config, 15), "checkpoint_s": 0}

    def interrupt(completed, total, metrics):
        if completed == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("ddqn", config, out=tmp_path, progress=interrupt, **options)
    resumed = train("ddqn", config, out=tmp_path, resume=True, **options)
    expected = train("ddqn", config, **options)
    assert resumed.metrics == expected.metrics
    np.testing.assert_equal(resumed.weights, expected.weights)


@pytest.mark.parametrize(
    ("algorithm", "scenario", "changes", "env", "message"),
    [
        ("vdn", "layered", {}, {}, "except in dqn and ddqn"),
        ("ddqn", "layered", {"num_cells": 100}, {}, "multiple of 32"),
        ("ddqn", "layered", {"gamma": 0.1}, {}, "design_settings"),
        ("ddqn", "layered", {}, {"power_pool_w": [0.1] * 4}, "no power to choose"),
        ("ddqn", "poisson", {}, {"observation": "rates"}, "know their layer"),
        ("ddqn", "jammer", {"learn_subchannels": True}, {}, "jammers"),
    ],
)
def test_unsupported_settings_raise(algorithm, scenario, changes, env, message):
    with pytest.raises(InputError, match=message):
        train(algorithm, scenario, settings=make_settings(scenario, 1, **changes), **env)


def test_design_settings_are_empty_if_agents_cannot_know_their_layer():
    assert design_settings(gfnoma_env.scenario("poisson", observation="rates")) == {}
