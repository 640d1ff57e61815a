"""The distributed protocols and the central scheduler, against theory and reference values."""

import copy
import functools
import math
import pickle

import numpy as np
import pytest

import gfnoma_baselines
import gfnoma_env
from gfnoma_baselines import train
from gfnoma_baselines.comparators import base, tuning
from gfnoma_baselines.comparators.scheduler import group_table
from gfnoma_baselines.registry import get_learner_class
from gfnoma_env import Config, InputError

DISTRIBUTED = ["aloha", "backoff", "pseudo_bayesian", "threshold_aloha", "reservation"]
COLLISION_CHANNEL = Config(
    num_subchannels=1,
    placement="uniform",
    access="collision",
    fading="none",
    min_rate_bps_hz=0,
    power_levels_w=(0.1,),
    allow_idle=True,
    observation="feedback",
    reward="packets",
)


@pytest.fixture
def short_search(monkeypatch):
    """Reduce the effort of tuning, for tests that do not depend on its result."""
    tune_parameters = tuning.tune_parameters

    def tune_briefly(config, make_policy, space, budget, seed):
        return tune_parameters(config, make_policy, space, tuning.SearchBudget(1, 8, 1), seed)

    monkeypatch.setattr(tuning, "tune_parameters", tune_briefly)
    monkeypatch.setattr(base, "_METRICS_AGENT_SLOTS", 1)
    monkeypatch.setattr(group_table, "_MAX_ROWS", 2000)
    monkeypatch.setattr(group_table, "_MAX_SAMPLES", 64)


def evaluate_run(run, episodes, **settings):
    return gfnoma_env.evaluate(
        run.policy(), run.config, episodes=episodes, with_optimum=False, num_threads=1, **settings
    )


def record_episode(policy, config, cell_count=4):
    env = gfnoma_env.batch_env(config, cell_count)
    observations, actions = [env.reset(0)], []
    for _ in range(config.max_cycles):
        actions.append(policy(observations[-1]))
        observations.append(env.step(actions[-1]).observations)
    return np.array(observations[:-1]), np.array(actions)


def test_pseudo_bayesian_saturates_at_one_over_e(short_search):
    constants = {
        "target_load": 1,
        "arrival_estimate": 1 / math.e,
        "failure_increment": 1 / (math.e - 2),
    }
    run = train("pseudo_bayesian", COLLISION_CHANNEL, num_devices=100, settings=constants)
    report = evaluate_run(run, 8, max_cycles=6000)
    assert report.packets_per_slot.mean == pytest.approx(1 / math.e, rel=0.02)


def test_threshold_aloha_has_the_published_age(short_search):
    settings = {"threshold_slots": 2.17 * 200, "probability": 4.43 / 200}
    run = train("threshold_aloha", COLLISION_CHANNEL, num_devices=200, settings=settings)
    report = evaluate_run(run, 2, max_cycles=15_000)
    assert report.age_of_information_slots.mean == pytest.approx(1.44 * 200, rel=0.02)


def test_backoff_window_doubles_up_to_max_stage(short_search):
    """A device in permanent outage waits ⌈U·W⌉ slots, with W = 2·2³: 8.5 on average."""
    config = COLLISION_CHANNEL.replace(min_rate_bps_hz=60, max_cycles=1000)
    run = train("backoff", config, settings={"min_window_slots": 2, "max_stage": 3})
    transmits = record_episode(run.policy(), config)[1] == 0
    assert transmits[:2].any(0).all()
    assert transmits[50:].mean() == pytest.approx(1 / 8.5, rel=0.03)


def test_tdma_is_collision_free_with_a_full_frame(short_search):
    config = COLLISION_CHANNEL.replace(observation="local", num_devices=12, num_subchannels=3)
    report = evaluate_run(train("tdma", config, settings={"frame_slots": 4}), 2)
    assert (report.packets_per_slot.mean, report.failure_rate.mean) == (3, 0)


@functools.cache
def measure_reward(name, scenario, episodes):
    return evaluate_run(train(name, scenario), episodes).reward_per_slot.mean


def test_reservation_closes_half_of_the_gap_to_the_scheduler_on_anonymous():
    aloha, reservation, scheduler = (
        measure_reward(name, "anonymous", 512)
        for name in ("aloha", "reservation", "central_scheduler")
    )
    assert aloha == pytest.approx(1.04, rel=0.03)
    assert reservation > 0.98 * 1.45 and scheduler > 0.98 * 1.71
    assert (reservation - aloha) / (scheduler - aloha) > 0.5


def test_tdma_on_massive():
    assert measure_reward("tdma", "massive", 8) >= 0.99


@pytest.mark.parametrize(
    ("scenario", "episodes", "field", "low", "high"),
    [
        ("freshness", 32, "age_of_information_slots", 1, 5.1),
        ("factory", 32, "delivery", 0.999, 1),
        ("massive", 2, "reward_per_slot", 1.2, 64 / 48 * 1.03),
    ],
)
def test_scheduler_reference_values(scenario, episodes, field, low, high, short_search):
    report = evaluate_run(train("central_scheduler", scenario), episodes)
    assert low <= getattr(report, field).mean <= high


def test_scheduler_is_no_worse_than_sorting_by_distance_on_poisson():
    config = gfnoma_env.scenario("poisson", max_cycles=20)
    layout = gfnoma_env.observation_layout(config)

    def schedule_nearest(observations):
        distance, has_packet = (
            observations[..., layout[k].start] for k in ("distance", "has_packet")
        )
        rank = (distance - has_packet).argsort().argsort()
        return gfnoma_env.encode_actions(config, np.where(rank < 4, rank, -1), 7)

    sort = gfnoma_env.evaluate(schedule_nearest, config, episodes=64, with_optimum=False)
    scheduler = evaluate_run(train("central_scheduler", config), 64)
    assert scheduler.throughput_bps.mean >= sort.throughput_bps.mean


def test_scheduler_finds_the_only_decodable_pair(short_search):
    """At equal distances, SIC needs SNRs of 30 and 10 dB: the highest and the lowest level."""
    config = Config(
        num_devices=2,
        num_subchannels=1,
        distances_m=(100, 100),
        path_gain_1m_db=0,
        fading="none",
        power_levels_w=(0.001, 0.03, 0.1),
        min_rate_bps_hz=2.5,
        reward="packets",
        allow_idle=True,
    )
    assert evaluate_run(train("central_scheduler", config), 1).packets_per_slot.mean == 2


@pytest.mark.parametrize(
    ("scenario", "settings"),
    [
        *((name, {}) for name in ("paper", "sensor", "semi", "jammer")),
        ("layered", {"reward": "fair", "num_devices": 7}),
        ("poisson", {"access": "oma", "reward": "energy_efficiency"}),
        ("poisson", {"power_pool_w": (0.9, 0.9, 0.1, 0.1), "redraw_positions": "slot"}),
        ("anonymous", {"reward": lambda outcome: outcome.decoded * 1.0, "max_sic_depth": 1}),
        ("factory", {"fading_correlation": 0.9, "pilot_length": 4, "num_devices": 30}),
    ],
)
def test_scheduler_beats_random_actions(scenario, settings, short_search):
    config = gfnoma_env.scenario(scenario, max_cycles=20, **settings)
    scheduler, random = (evaluate_run(train(n, config), 8) for n in ("central_scheduler", "random"))
    assert scheduler.reward_per_slot.mean > 1.2 * random.reward_per_slot.mean


@pytest.mark.parametrize("name", [*DISTRIBUTED, "tdma"])
def test_actions_depend_only_on_the_same_row(name, short_search):
    observation = "local" if name == "tdma" else "feedback"
    run = train(name, "anonymous", max_cycles=30, observation=observation)
    observations, actions = record_episode(run.policy(), run.config)
    is_retained = np.random.default_rng(0).random(actions.shape[1:]) < 0.5
    mixed = np.where(is_retained[..., None], observations, observations[::-1, ::-1, ::-1])
    policy = run.policy()
    replayed = np.array([policy(slot_observations) for slot_observations in mixed])
    assert np.array_equal(replayed[:, is_retained], actions[:, is_retained])
    assert not policy.is_centralized


@pytest.mark.parametrize("name", [*DISTRIBUTED, "central_scheduler"])
def test_policy_is_stored_copied_and_seeded(name, short_search, tmp_path):
    run = train(name, "factory", max_cycles=12, out=tmp_path)
    policy = gfnoma_baselines.load(tmp_path)
    observations, actions = record_episode(policy, run.config)
    policy.seed(0)
    assert np.array_equal([policy(slot) for slot in observations[:6]], actions[:6])
    for duplicate in (copy.deepcopy(policy), pickle.loads(pickle.dumps(policy))):
        assert np.array_equal([duplicate(slot) for slot in observations[6:]], actions[6:])
    has_privileges = bool(get_learner_class(name).get_privileges(run.settings))
    assert policy.is_centralized == has_privileges == (name == "central_scheduler")


@pytest.mark.parametrize(
    ("name", "scenario", "settings", "message"),
    [
        ("tdma", "anonymous", {}, "tdma requires observation='local'"),
        ("tdma", "layered", {"frame_slots": 2}, "allow_idle"),
        ("reservation", "layered", {"frame_slots": 2}, "allow_idle"),
        ("reservation", "semi", {}, "num_primary=0"),
        ("pseudo_bayesian", "poisson", {}, "observation='feedback'"),
        ("backoff", "layered", {}, "allow_idle=True"),
        ("threshold_aloha", "freshness", {"probability": 2}, "probability"),
        ("rule", "anonymous", {}, "agent index"),
    ],
)
def test_unsupported_cell_is_rejected(name, scenario, settings, message):
    with pytest.raises(InputError, match=message):
        train(name, scenario, settings=settings)
