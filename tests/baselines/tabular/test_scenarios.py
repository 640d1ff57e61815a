"""The frameworks on the scenarios, through `tabular.train` and `gfnoma_baselines.train`."""

import copy
import json
import pickle

import numpy as np
import pytest

import gfnoma_baselines
import gfnoma_env
from gfnoma_baselines import tabular
from gfnoma_baselines.registry import get_learner_class
from gfnoma_baselines.tabular.discretiser import Discretiser
from gfnoma_env.errors import InputError, NoEffectWarning
from support.games import solve_matrix_games
from support.one_shot import measure_joint_strategy, measure_payoffs

SMALL_SENSOR = {"num_devices": 2, "arrival_rate": 1, "fading_correlation": 0, "max_cycles": 7}
SMALL_MASSIVE = {"num_devices": 128, "num_subchannels": 6, "arrival_rate": 8}
SUPPORTED_CASES = [
    ("independent_q", "sensor", {"max_cycles": 7}),
    ("joint_action_q", "sensor", SMALL_SENSOR),
    ("minimax_q", "jammer", {}),
    ("friend_or_foe_q", "sensor", SMALL_SENSOR),
    ("nash_q", "semi", {}),
    ("stackelberg_q", "semi", {}),
    ("mean_field_q", "sensor", {"max_cycles": 7}),
    ("mean_field_q", "massive", SMALL_MASSIVE | {"max_cycles": 7}),
]


@pytest.fixture(scope="module")
def jammer():
    """Return the devices' payoffs [joint action, jammer's action], and the game's value."""
    matrix = measure_payoffs("jammer", 30_000)[0].reshape(36, 6)
    value = solve_matrix_games(matrix[None])[0][0]
    assert value == pytest.approx(0.0998, rel=0.01)
    return matrix, value


@pytest.mark.parametrize("framework", ["minimax_q", "friend_or_foe_q", "nash_q"])
def test_devices_attain_the_value_of_the_jammer_game(framework, jammer):
    matrix, value = jammer
    policy = gfnoma_baselines.train(framework, "jammer", seed=3).policy()
    assert (measure_joint_strategy(policy).sum(axis=2).ravel() @ matrix).min() > 0.98 * value


def test_roles_define_the_teams_of_a_pettingzoo_environment(jammer):
    matrix, value = jammer
    env = gfnoma_env.parallel_env("jammer")
    result = tabular.train("minimax_q", env, steps=20_000, gamma=0.9)
    observation = env.reset(seed=0)[0]["device_1"]
    assert result.team("device_1") == ["device_0", "device_1"]
    assert (result.team_strategy("device_1", observation).ravel() @ matrix).min() > 0.98 * value
    assert result.value("device_1", observation) == pytest.approx(value / (1 - 0.9), rel=0.02)


@pytest.mark.parametrize(
    ("framework", "settings", "max_power_fraction", "rewards"),
    [
        ("nash_q", {}, 0, (0.04506, 0.11326)),
        ("stackelberg_q", {}, 1, (0.05428, 0.10765)),
        (
            "stackelberg_q",
            {"commitment": "mixed", "total_slots": 256_000},
            0.178,
            (0.05927, 0.1076),
        ),
    ],
)
def test_each_framework_converges_to_its_solution_concept_on_semi(
    framework, settings, max_power_fraction, rewards
):
    policy = gfnoma_baselines.train(framework, "semi", settings=settings).policy()
    by_power = measure_joint_strategy(policy).sum(axis=(1, 2))[:6].reshape(2, 3).sum(axis=0)
    assert by_power == pytest.approx([0, 1 - max_power_fraction, max_power_fraction], abs=0.04)
    returns = gfnoma_env.evaluate(policy, "semi", num_threads=1).returns
    per_slot = [returns[role].mean / 100 for role in ("primary", "device")]
    assert per_slot == pytest.approx(rewards, rel=0.015)


def test_deep_mean_field_q_outperforms_random_access_under_bursty_traffic():
    config = gfnoma_env.scenario("massive", **SMALL_MASSIVE)
    rng = np.random.default_rng(0)
    settings = {"total_slots": 600 * 16, "num_cells": 16, "batch_size": 1024}
    policies = (
        gfnoma_baselines.train("mean_field_q", config, settings=settings).policy(),
        lambda observation: rng.integers(config.num_actions, size=observation.shape[:2]),
        lambda observation: gfnoma_env.encode_actions(
            config, rng.integers(6, size=observation.shape[:2]), 3
        ),
    )
    learned, random, always_transmit = (
        gfnoma_env.evaluate(policy, config, episodes=64, num_threads=1).reward_per_slot.mean
        for policy in policies
    )
    assert learned > 1.4 * max(random, always_transmit)


def test_independent_q_outperforms_constant_actions_on_sensor():
    """The best constant action has a reward of 0.657."""
    run = gfnoma_baselines.train("independent_q", "sensor", settings={"total_slots": 2_000_000})
    report = gfnoma_env.evaluate(run.policy(), "sensor", episodes=256, num_threads=1)
    assert report.reward_per_slot.low > 0.68


@pytest.mark.parametrize(("framework", "scenario", "overrides"), SUPPORTED_CASES)
def test_a_resumed_run_equals_an_uninterrupted_run(framework, scenario, overrides, tmp_path):
    def train(**kwargs):
        settings = {"total_slots": 4 * 80, "num_cells": 4}
        if scenario == "massive":
            settings |= {"replay_size": 2048, "gamma": 0.5, "target_period": 7}
        return gfnoma_baselines.train(framework, scenario, settings=settings, **overrides, **kwargs)

    def interrupt(done, total, metrics):
        if done == 5:
            raise KeyboardInterrupt

    uninterrupted = train()
    with pytest.raises(KeyboardInterrupt):
        train(out=tmp_path, checkpoint_s=0, progress=interrupt)
    resumed = train(out=tmp_path, resume=True)
    assert resumed.metrics == uninterrupted.metrics
    np.testing.assert_equal(resumed.weights, uninterrupted.weights)
    observations = gfnoma_env.batch_env(uninterrupted.config, 32).reset(seed=0)
    loaded = gfnoma_baselines.load(tmp_path)
    np.testing.assert_equal(loaded(observations), uninterrupted.policy()(observations))


@pytest.mark.parametrize(
    ("num_devices", "expected"),
    [(63, "mean_field_q"), (64, "deep_mean_field_q")],
)
def test_mean_field_q_records_the_algorithm_that_ran(num_devices, expected, tmp_path):
    overrides = SMALL_MASSIVE | {"num_devices": num_devices}
    settings = {"total_slots": 8, "num_cells": 2}
    run = gfnoma_baselines.train(
        "mean_field_q", "massive", settings=settings, out=tmp_path, **overrides
    )
    assert run.algorithm == expected
    assert ("strategies" in run.weights) == (expected == "mean_field_q")
    # Earlier releases stored the requested name for both algorithms.
    path = tmp_path / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"algorithm": "mean_field_q"}))
    assert gfnoma_baselines.load_run(tmp_path).algorithm == expected


def test_a_sampling_policy_copies_with_an_independent_generator():
    learner_class, config = get_learner_class("minimax_q"), gfnoma_env.scenario("jammer")
    settings = learner_class.get_default_settings(config, "tuned")
    policy = learner_class.build_policy(config, settings, {"strategies": np.zeros((1, 2, 36))}, 0)
    observations = gfnoma_env.batch_env(config, 32).reset(seed=0)
    first = policy(observations)
    copies = [copy.deepcopy(policy), pickle.loads(pickle.dumps(policy))]
    expected = policy(observations)
    assert not np.array_equal(first, expected)
    for copied in copies:
        np.testing.assert_equal(copied(observations), expected)


def test_empty_foes_warns_if_the_roles_define_the_teams():
    with pytest.warns(NoEffectWarning, match="foes"):
        tabular.train("friend_or_foe_q", gfnoma_env.parallel_env("jammer"), steps=1, foes=[])


def test_a_checkpoint_with_out_of_range_rows_is_rejected():
    learner_class, config = get_learner_class("independent_q"), gfnoma_env.scenario("semi")
    learner = learner_class(config, learner_class.get_default_settings(config, "tuned"), 0)
    state = learner.get_state()
    state["rows"][0, 0] = 3
    with pytest.raises(ValueError, match="rows"):
        learner.load_state(state)


@pytest.mark.parametrize(
    ("framework", "scenario", "message"),
    [
        ("minimax_q", "semi", "zero-sum.*nash_q"),
        ("minimax_q", "layered", "two players.*independent_q"),
        ("nash_q", "layered", "1,099,511,627,776 entries.*independent_q"),
        ("friend_or_foe_q", "sensor", "too large.*independent_q"),
        ("joint_action_q", "massive", "too large.*mean_field_q"),
        ("stackelberg_q", "massive", "too large.*mean_field_q"),
        ("deep_mean_field_q", "jammer", "ippo"),
    ],
)
def test_an_unsupported_scenario_creates_no_run_directory(framework, scenario, message, tmp_path):
    with pytest.raises(InputError, match=message):
        gfnoma_baselines.train(framework, scenario, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("scenario", "num_states"),
    [("layered", 1), ("paper", 1), ("jammer", 1), ("poisson", 5), ("massive", 9), ("sensor", 91)],
)
def test_discretised_states_are_in_range_and_mostly_reachable(scenario, num_states):
    batch, rng = gfnoma_env.batch_env(scenario, 8), np.random.default_rng(0)
    discretise, observations = Discretiser(batch.config), batch.reset(seed=0)
    assert discretise.num_states == num_states
    visited = set()
    for _ in range(100):
        states = discretise(observations)
        if num_states > 1:
            np.testing.assert_equal(states > 0, batch.situation().has_packet)
        visited.update(states.ravel().tolist())
        actions = rng.integers(batch.config.num_actions, size=states.shape)
        observations = batch.step(actions).observations
    assert visited <= set(range(num_states))
    assert len(visited) > num_states / 2


def test_sensor_states_correspond_one_to_one_to_the_features():
    batch, rng = gfnoma_env.batch_env("sensor", 512), np.random.default_rng(0)
    config = batch.config
    batch.reset(seed=0)
    for _ in range(30):
        observations = batch.step(rng.integers(25, size=(512, 12))).observations
    situation = batch.situation()
    gains = observations[..., gfnoma_env.observation_layout(config)["last_gains"]]
    thirds = 3 * situation.battery_j / config.battery_j
    is_unambiguous = situation.has_packet & (np.abs(thirds - np.round(thirds)) > 1e-4)
    features = np.stack(
        [
            np.floor(thirds),
            situation.oldest_age_slots >= 6,
            gains.argmax(-1),
            np.digitize(2 ** (20.0 * gains.max(-1)) - 1, [2, 4, 8, 16]),
        ],
        axis=-1,
    )[is_unambiguous]
    states = Discretiser(config)(observations)[is_unambiguous]
    pairs = np.unique(np.column_stack([features, states]), axis=0)
    assert len(pairs) == len(np.unique(features, axis=0)) == len(np.unique(states))
