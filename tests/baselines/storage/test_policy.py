"""Action probabilities, and policies at another number of devices."""

import copy
import json

import numpy as np
import pytest
import torch

import gfnoma_env
from gfnoma_baselines import LEARNERS, load, train
from gfnoma_baselines.cli import main
from gfnoma_baselines.comparators import base, tuning
from gfnoma_env import InputError

TINY = {"num_cells": 4, "total_slots": 32}
FEEDBACK = {"num_devices": 4, "num_subchannels": 2, "max_cycles": 8}
GAME = {"power_levels_w": (0.1, 0.9), "max_cycles": 8}
DEEP = [name for name in LEARNERS if LEARNERS[name].location.startswith("deep")]


@pytest.fixture(autouse=True)
def short_searches(monkeypatch):
    def tune_parameters(config, make_policy, space, *_):
        fractions = np.linspace(0.3, 0.7, len(space))[:, None]
        return {name: space[name].interpolate(x) for name, x in zip(space, fractions, strict=True)}

    monkeypatch.setattr(tuning, "tune_parameters", tune_parameters)
    monkeypatch.setattr(base, "_METRICS_AGENT_SLOTS", 1)


@pytest.mark.parametrize(
    ("algorithm", "scenario", "options"),
    [
        *((name, "anonymous", FEEDBACK | {"settings": TINY}) for name in ("ippo", "ddqn")),
        *((name, "layered", {"num_devices": 4, "settings": TINY}) for name in ("ippo", "dqn")),
        *(
            (name, "anonymous", FEEDBACK | {"settings": TINY | {"recurrent": True} | more})
            for name, more in (("ippo", {"rollout_steps": 2}), ("ddqn", {"replay_size": 256}))
        ),
        ("deep_mean_field_q", "poisson", {"num_devices": 4, "settings": TINY}),
        *((name, "anonymous", FEEDBACK) for name in ("random", "backoff", "pseudo_bayesian")),
        ("threshold_aloha", "freshness", {"num_devices": 4}),
        ("aloha", "semi", {"allow_idle": True}),
        ("tdma", "poisson", {"num_devices": 8}),
        *(("rule", name, {"num_devices": 4}) for name in ("layered", "massive", "sensor")),
        ("rule", "jammer", {}),
        ("fixed_power", "poisson", {"num_devices": 4, "settings": {"power_w": 0.5}}),
        *((name, "jammer", GAME | {"settings": TINY}) for name in ("independent_q", "minimax_q")),
    ],
)
def test_probabilities_equal_the_frequencies_of_the_next_actions(algorithm, scenario, options):
    run = train(algorithm, scenario, **options)
    env = gfnoma_env.batch_env(run.config, 2000, num_threads=1)
    policy, undisturbed = run.policy(), run.policy()
    observations = env.reset(seed=0)
    for _ in range(3):
        probabilities = policy.compute_probabilities(observations)
        actions = policy(observations)
        np.testing.assert_array_equal(actions, undisturbed(observations))
        assert probabilities.shape == (*actions.shape, run.config.num_actions)
        assert np.take_along_axis(probabilities, actions[..., None], -1).min() > 0
        # Each count is a sum of independent Bernoulli variables.
        errors = ((actions[..., None] == np.arange(run.config.num_actions)) - probabilities).sum(0)
        deviations = np.sqrt((probabilities * (1 - probabilities)).sum(0))
        assert (abs(errors) <= 5 * deviations + 2).all()
        observations = env.step(actions).observations


def test_probabilities_have_the_container_type_of_the_observations():
    policy = train("random", num_subchannels=2, power_levels_w=(0.1, 0.9)).policy()
    observations, _ = gfnoma_env.parallel_env(policy.config).reset(seed=0)
    by_agent = policy.compute_probabilities(observations)
    assert {agent: row.tolist() for agent, row in by_agent.items()} == dict.fromkeys(
        observations, [0.25] * 4
    )
    tensor = torch.tensor(np.array(list(observations.values())))
    assert policy.compute_probabilities(tensor).equal(torch.full((8, 4), 0.25).double())


def test_policy_without_probabilities_raises():
    policy = train("reservation", "anonymous", **FEEDBACK).policy()
    with pytest.raises(InputError, match=r"ReservationPolicy.*does not implement"):
        policy.compute_probabilities(gfnoma_env.batch_env(policy.config).reset(seed=0))


@pytest.mark.parametrize("algorithm", ["ippo", "ddqn", "qmix", "backoff"])
def test_shared_policy_treats_a_device_alike_in_cells_of_any_size(algorithm):
    settings = TINY if algorithm in DEEP else {}
    policy = train(algorithm, "anonymous", settings=settings, **FEEDBACK).policy()
    env = gfnoma_env.batch_env(policy.config.replace(num_devices=12))
    observations = env.step(copy.deepcopy(policy)(env.reset(seed=0))).observations
    expected = policy.compute_probabilities(observations.reshape(3, 4, -1)).reshape(1, 12, -1)
    np.testing.assert_allclose(policy.compute_probabilities(observations), expected, atol=1e-6)
    observations, _ = gfnoma_env.parallel_env(policy.config, num_devices=3).reset(seed=0)
    assert policy(observations).keys() == observations.keys()


@pytest.mark.parametrize(
    ("algorithm", "scenario", "settings"),
    [
        ("ippo", "anonymous", {}),
        ("ippo", "sensor", {"symmetric": True, "share_parameters": True}),
        ("ddqn", "massive", {"head": "equivariant", "share_parameters": True}),
        ("deep_mean_field_q", "poisson", {}),
    ],
)
def test_commands_run_a_shared_policy_with_other_devices(
    algorithm, scenario, settings, tmp_path, capsys
):
    train(algorithm, scenario, settings=TINY | settings, out=tmp_path, **FEEDBACK)
    main(["evaluate", str(tmp_path), "--json", "--episodes", "4", "--set", "num_devices=20"])
    policy = load(tmp_path)
    expected = gfnoma_env.evaluate(policy, policy.config, episodes=4, num_devices=20)
    assert json.loads(capsys.readouterr().out) == json.loads(json.dumps(expected.to_dict()))
    main(["watch", str(tmp_path), "--text", "--slots", "1", "--set", "num_devices=2"])
    assert capsys.readouterr().out


@pytest.mark.parametrize(
    ("scenario", "settings"), [("anonymous", {"share_parameters": False}), ("layered", {})]
)
def test_policy_with_an_identity_rejects_other_devices(scenario, settings):
    policy = train("ddqn", scenario, settings=TINY | settings, **FEEDBACK).policy()
    with pytest.raises(InputError, match="num_devices=4, so it cannot use 3"):
        gfnoma_env.evaluate(policy, policy.config, num_devices=3)
