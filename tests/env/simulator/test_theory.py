"""Closed forms, and values from separate Monte Carlo code."""

import itertools
import math

import numpy as np
import pytest
from scipy import special, stats

import gfnoma_env
from gfnoma_env import Config
from support.theory import UNIT, assert_mean, run_episode


@pytest.mark.parametrize(("snr", "rounded"), [(1, 0.8603), (10, 2.9065), (100, 5.8840)])
def test_ergodic_rate_of_one_device(snr, rounded):
    exact = math.exp(1 / snr) * special.exp1(1 / snr) / math.log(2)
    assert exact == pytest.approx(rounded, abs=1e-4)
    link = UNIT.replace(num_devices=1, power_levels_w=[snr], min_rate_bps_hz=0)
    assert_mean(run_episode(link, 0, field="rate_bps")[..., 0], exact)


@pytest.mark.parametrize(("a", "b", "threshold"), [(20, 5, 2), (3, 8, 1)])
def test_decoding_probabilities_of_two_devices(a, b, threshold):
    def compute_first_probability(a, b):
        return math.exp(-threshold / a) / (1 + threshold * b / a)

    def compute_both_probability(a, b):
        return compute_first_probability(a, b) * math.exp(-threshold / b - threshold**2 / a)

    pair = UNIT.replace(
        num_devices=2, power_levels_w=(a, b), min_rate_bps_hz=math.log2(1 + threshold)
    )
    decoded = run_episode(pair, [0, 1], field="decoded")
    assert_mean(decoded.prod(-1), compute_both_probability(a, b) + compute_both_probability(b, a))
    assert_mean(decoded[..., 0], compute_first_probability(a, b) + compute_both_probability(b, a))


@pytest.mark.parametrize("load", [0.5, 1, 2])
def test_slotted_aloha(load):
    aloha = Config(num_devices=60, access="collision", fading="none", min_rate_bps_hz=0)
    rewards = run_episode(
        aloha, cells=500, traffic="poisson", arrival_rate=4 * load, reward="packets"
    )
    assert_mean(rewards[..., 0], load * math.exp(-load))


def encode_joint_action(subchannels, powers_w):
    config = Config(allow_idle=True)
    return gfnoma_env.encode_actions(
        config, subchannels, np.searchsorted(config.powers_w, powers_w)
    )


HIGH_POWER_INSIDE, NESTED = [0.9] * 4 + [0.1] * 4, [0, 1, 2, 3, 2, 3, 0, 1]
INNER_ONLY = encode_joint_action([0, 1, 2, 3, -1, -1, -1, -1], [0.9] * 8)


@pytest.mark.parametrize(
    ("actions", "settings", "bps_hz", "error"),
    [
        (encode_joint_action(NESTED, HIGH_POWER_INSIDE), {}, 38.28, 0.015),
        (encode_joint_action([0, 1, 2, 3] * 2, HIGH_POWER_INSIDE), {}, 38.18, 0.015),
        (encode_joint_action(NESTED, [0.5] * 8), {}, 36.23, 0.015),
        (encode_joint_action([0, 1, 2, 3, 3, 3, 3, 3], [0.9] * 8), {}, 31.9, 0.05),
        (encode_joint_action(NESTED, [0.9] * 8), {"max_subchannel_power_w": None}, 39.8, 0.05),
        *[
            (INNER_ONLY, {"allow_idle": True, "access": access}, 38.99, 0.015)
            for access in ("noma", "oma", "collision")
        ],
        (None, {}, 13.4, 0.05),
    ],
)
def test_fixed_actions_on_layered(actions, settings, bps_hz, error):
    assert_mean(100 * run_episode("layered", actions, **settings)[..., 0], bps_hz, error)


def test_the_papers_reward_under_random_and_optimal_policies():
    assert_mean(
        run_episode("paper", encode_joint_action(NESTED, HIGH_POWER_INSIDE))[..., 0], 0.016, 0.001
    )
    # With one slot an episode the threshold is 0, so only the constraints count.
    assert_mean(run_episode("paper", cells=100_000, max_cycles=1)[..., 0] > 0, 0.0014, 0.0001)


@pytest.mark.parametrize(
    ("name", "cells", "rewards", "error"),
    [
        ("poisson", 500, {0: 0.116}, 0.0024),
        ("sensor", 2000, {0: 0.441}, 0.001),
        ("massive", 24, {0: 0.493}, 0.002),
        ("semi", 4000, {0: 0.0273, 1: 0.0270}, 0.0001),
    ],
)
def test_random_policy(name, cells, rewards, error):
    actual = run_episode(name, cells=cells)
    for agent, expected in rewards.items():
        assert_mean(actual[..., agent], expected, error)


def estimate_payoffs(name, draws=40_000):
    """Mean rewards × 100 of every joint action of three agents, on the same draws."""
    count = gfnoma_env.scenario(name).num_actions
    actions = np.array(list(itertools.product(range(count), repeat=3)))
    env = gfnoma_env.batch_env(name, len(actions), cell_ids=[0] * len(actions), max_cycles=draws)
    env.reset(seed=0)
    total = np.zeros(actions.shape)
    while env.slots_left:
        total += env.step(actions).rewards
    return 100 * total.reshape(count, count, count, 3) / draws


def test_semi_has_the_known_nash_and_commitment_values():
    table = estimate_payoffs("semi").reshape(7, 49, 3)
    best_responses = table[np.arange(7), table[..., 1].argmax(1), :2]
    assert best_responses[1] == pytest.approx([4.506, 11.326], abs=0.06)
    assert best_responses[2] == pytest.approx([5.428, 10.765], abs=0.06)


def test_jammer_is_zero_sum_with_the_known_maximin():
    table = estimate_payoffs("jammer").reshape(36, 6, 3)
    assert np.array_equal(table[..., 2], -table[..., 0])
    assert table[..., 0].min(1).max() == pytest.approx(8.062, abs=0.06)
    assert table[..., 0].mean(0).min() == pytest.approx(5.731, abs=0.06)


def test_short_packet_rate():
    link = UNIT.replace(num_devices=1, power_levels_w=[10], fading="none", blocklength=200)
    assert run_episode(link, 0, 1, "rate_bps")[0, 0, 0] == pytest.approx(3.1455, abs=1e-4)


def test_each_oma_sender_has_its_fraction_of_the_blocklength():
    settings = {"access": "oma", "blocklength": 100, "block_error_rate": 1e-5, "min_rate_bps_hz": 0}
    cell = UNIT.replace(num_devices=4, power_levels_w=[2], fading="none", **settings)
    assert run_episode(cell, 0, 1, "rate_bps")[0].sum() == pytest.approx(1.947, abs=1e-3)


@pytest.mark.parametrize("rho", [0.5, 0.9])
def test_correlated_fading_is_exponential_with_autocorrelation_rho_squared(rho):
    link = UNIT.replace(num_devices=1, power_levels_w=[1], redraw_positions="episode")
    gains = run_episode(link, 0, 20_000, "received_power_w", fading_correlation=rho, max_cycles=30)[
        ..., 0
    ]
    for slot in (0, 29):
        assert stats.kstest(gains[slot], "expon").pvalue > 1e-3
    for lag in (1, 2, 5):
        assert_mean((gains[lag:] - 1) * (gains[:-lag] - 1), rho ** (2 * lag))


def test_shadowing_is_log_normal():
    env = gfnoma_env.batch_env(UNIT, 5000, shadowing_db=8)
    env.reset(seed=0)
    gains_db = 10 * np.log10(env.situation().path_gain.ravel())
    assert stats.kstest(gains_db, stats.norm(0, 8).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("placement", "device", "inner_m", "outer_m"),
    [("layered", 0, 200, 250), ("layered", 5, 500, 750), ("uniform", 0, 200, 1000)],
)
def test_placement_is_uniform_by_area(placement, device, inner_m, outer_m):
    config = Config(placement=placement, min_distance_m=200, max_cycles=5)
    squares = run_episode(config, field="distance_m")[..., device].ravel() ** 2
    assert (
        stats.kstest(squares, stats.uniform(inner_m**2, outer_m**2 - inner_m**2).cdf).pvalue > 1e-3
    )


@pytest.mark.parametrize(("devices", "rate"), [(10, 8), (2000, 900)])
def test_arrivals_are_poisson_capped_and_uniform_over_devices(devices, rate):
    config = Config(num_devices=devices, traffic="poisson", arrival_rate=rate, max_cycles=10)
    arrived = run_episode(config, 0, 400, "has_packet")
    distribution = stats.poisson(rate)
    mean = distribution.sf(np.arange(devices)).sum()
    assert_mean(arrived.sum(-1), mean)
    assert_mean(arrived.sum(-1) <= rate - 2, distribution.cdf(rate - 2))
    for device in (0, devices // 2, devices - 1):
        assert_mean(arrived[..., device], mean / devices)


def test_a_burst_follows_the_beta_distribution():
    config = Config(num_devices=100, traffic="burst", arrival_rate=10, max_cycles=10)
    counts = run_episode(config, 0, 2000, "has_packet").sum(-1)
    means = 100 * np.diff(stats.beta(3, 4).cdf(np.linspace(0, 1, 11)))
    for slot in range(10):
        assert_mean(counts[slot : slot + 1], means[slot])


def test_queue_loss_equals_its_markov_chain():
    size, arrival, success = 3, 1 - math.exp(-0.7), math.exp(-1 / 1.5)
    # The state is the queue's length at the end of a slot.
    transitions = np.zeros((size + 1, size + 1))
    for queued, arrived, departed in itertools.product(range(size + 1), (0, 1), (0, 1)):
        probability = (arrival if arrived else 1 - arrival) * (success if departed else 1 - success)
        transitions[queued, max(min(queued + arrived, size) - departed, 0)] += probability
    full = np.linalg.matrix_power(transitions, 1000)[0, size]
    queue = UNIT.replace(
        num_devices=1,
        power_levels_w=[1.5],
        traffic="poisson",
        arrival_rate=0.7,
        queue_size=size,
        deadline_slots=10**6,
        max_cycles=400,
    )
    assert_mean(run_episode(queue, 0, 2000, "overflowed")[100:, :, 0], arrival * full)
