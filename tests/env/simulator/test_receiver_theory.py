"""Closed forms for antennas, pilots, block errors, periodic traffic and the link budget."""

import math

import numpy as np
import pytest
from scipy import special, stats

import gfnoma_env
from gfnoma_env import FAILURE_CAUSES, Config, InputError, NoEffectWarning, Sampler
from support.theory import UNIT, assert_mean, run_episode


@pytest.mark.parametrize(("antennas", "rate"), [(1, 2.9065), (2, 4.0586), (4, 5.1811), (8, 6.2503)])
@pytest.mark.parametrize("combiner", ["mmse", "mrc"])
def test_ergodic_rate_of_one_device(antennas, rate, combiner):
    link = Config(**vars(UNIT) | {"num_antennas": antennas, "combiner": combiner})
    link = link.replace(num_devices=1, power_levels_w=[10], min_rate_bps_hz=0, max_cycles=30)
    assert_mean(run_episode(link, 0, field="rate_bps")[..., 0], rate, 1e-4)


@pytest.mark.parametrize(("size", "capacity"), [(2, 5.549), (4, 10.941)])
def test_mmse_sic_reaches_telatars_capacity(size, capacity):
    cell = UNIT.replace(
        num_devices=size, num_antennas=size, power_levels_w=[10 / size], min_rate_bps_hz=0
    )
    assert_mean(run_episode(cell, 0, 1000, "rate_bps").sum(-1), capacity, 1e-3)


@pytest.mark.parametrize(("antennas", "devices"), [(3, 5), (64, 40)])
def test_mmse_sic_rates_sum_to_the_log_determinant_over_ten_orders_of_gain(antennas, devices):
    channels = []

    def record_channels(signals):
        channels.append(signals.channel)
        return signals.decodable, signals.received_power_w

    cell = UNIT.replace(
        num_devices=devices,
        num_antennas=antennas,
        power_levels_w=np.logspace(-4, 6, 11),
        min_rate_bps_hz=0,
        max_cycles=1,
    )
    rates = run_episode(cell, None, 50, "rate_bps")[0].sum(-1)
    run_episode(cell, None, 50, receiver=record_channels)
    expected = np.log2(1 + np.linalg.svd(channels[0], compute_uv=False) ** 2).sum(-1)
    np.testing.assert_allclose(rates, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("antennas", "jammers", "probability"), [(2, 1, 0.7964), (2, 3, 0.1192), (4, 3, 0.8746)]
)
def test_mmse_outage_among_jammers_follows_gao_smith_and_clark(antennas, jammers, probability):
    cell = UNIT.replace(
        num_devices=1,
        num_jammers=jammers,
        num_antennas=antennas,
        power_levels_w=[10],
        min_rate_bps_hz=2,
    )
    assert_mean(run_episode(cell, 0, 2000, "decoded")[..., 0], probability, 1e-4)


@pytest.mark.parametrize(("senders", "pilots"), [(5, 4), (40, 64)])
def test_pilot_collisions_of_random_pilots(senders, pilots):
    cell = UNIT.replace(num_devices=senders, num_pilots=pilots, min_rate_bps_hz=0, max_cycles=20)
    failure = run_episode(cell, None, 1000, "failure")
    alone = (1 - 1 / pilots) ** (senders - 1)
    assert_mean((failure == 0).mean(-1), alone)
    assert_mean((failure == FAILURE_CAUSES.index("pilot_collision")).mean(-1), 1 - alone)


def test_the_estimation_error_adds_to_the_noise():
    snr, symbols = 2, 3
    link = UNIT.replace(num_devices=1, power_levels_w=[snr], num_antennas=4, pilot_length=symbols)
    estimate, error = symbols * snr**2 / (1 + symbols * snr), snr / (1 + symbols * snr)
    assert_mean(run_episode(link, 0, 1000, "sinr")[..., 0], 4 * estimate / (1 + error))


@pytest.mark.parametrize(("snr", "rate", "probability"), [(1, 0.8, 0.05472), (3, 1.6, 0.002095)])
def test_block_error_probability(snr, rate, probability):
    link = UNIT.replace(
        num_devices=1,
        fading="none",
        power_levels_w=[snr],
        rate_model="fixed",
        min_rate_bps_hz=rate,
        blocklength=100,
    )
    failure = run_episode(link, 0, 20_000, "failure")[..., 0]
    assert_mean(failure == FAILURE_CAUSES.index("block_error"), probability, 1e-5)
    assert set(np.unique(run_episode(link, 0, 50, "rate_bps"))) == {0, np.float32(rate)}


def test_mean_age_of_slotted_aloha():
    cell = Config(
        num_devices=100,
        num_subchannels=1,
        power_levels_w=[0.1],
        access="collision",
        min_rate_bps_hz=0,
        allow_idle=True,
        reward="age",
        max_cycles=5000,
    )
    env, rng = gfnoma_env.batch_env(cell, 32), np.random.default_rng(0)
    env.reset(seed=0)
    steps = (env.step((rng.random((32, 100)) >= 0.01).astype(int)) for _ in range(5000))
    assert_mean(np.array([-100 * step.rewards[:, 0] for step in steps])[2000:], 270.47)


def test_two_power_levels_under_poisson_load():
    load, gamma = math.sqrt(2), 3
    cell = UNIT.replace(
        num_devices=30,
        fading="none",
        power_levels_w=[gamma, gamma * (gamma + 1)],
        min_rate_bps_hz=2,
        traffic="poisson",
        arrival_rate=load,
    )
    assert_mean(run_episode(cell, None, 2000, "decoded").sum(-1), 0.5869, 1e-4)


def test_periodic_traffic_has_a_uniform_phase_per_device_and_episode():
    env = gfnoma_env.batch_env(num_cells=2000, traffic="periodic", period_slots=5)
    phases = []
    for seed in (0, None):
        env.reset(seed)
        arrived = np.array([env.step(np.zeros((2000, 8), int)).outcome.arrived for _ in range(15)])
        assert np.array_equal(arrived[:10], arrived[5:])
        assert (arrived[:5].sum(0) == 1).all()
        phases.append(arrived.argmax(0))
    joint = 25 * phases[0][:, :-1] + 5 * phases[0][:, 1:] + phases[1][:, 1:]
    assert stats.chisquare(np.bincount(joint.ravel())).pvalue > 1e-3


@pytest.mark.parametrize(("km_h", "correlation"), [(3, 0.9997), (30, 0.9697), (120, 0.5684)])
def test_speed_sets_the_fading_correlation(km_h, correlation):
    config = gfnoma_env.scenario("poisson", speed_m_s=km_h / 3.6, carrier_hz=2e9, slot_s=1e-3)
    assert config.fading_correlation == pytest.approx(correlation, abs=1e-4)


@pytest.mark.parametrize("x", [0, 2.4, 30, 499, 501, 1e5])
def test_the_bessel_function_equals_scipys(x):
    config = gfnoma_env.scenario(
        "poisson", speed_m_s=x / (2 * math.pi), carrier_hz=299_792_458, slot_s=1
    )
    assert config.fading_correlation == pytest.approx(abs(special.j0(x)), abs=1e-7)


def test_the_noise_figure_follows_the_bandwidth():
    config = gfnoma_env.scenario(noise_figure_db=5, subchannel_bandwidth_hz=15e3)
    assert config.noise_dbm == pytest.approx(-127.24, abs=0.01)
    assert config.replace(subchannel_bandwidth_hz=150e3).noise_dbm == pytest.approx(
        -117.24, abs=0.01
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_antennas": 65}, "num_antennas"),
        ({"num_antennas": 2, "fading": "none"}, "num_antennas.*fading"),
        ({"num_antennas": 2, "fading": Sampler(np.squeeze)}, "num_antennas.*fading"),
        ({"num_pilots": 2, "access": "oma"}, "num_pilots.*access"),
        ({"num_pilots": 1024, "num_subchannels": 4096}, "num_pilots"),
        ({"num_pilots": 4, "pilot_length": 3}, "pilot_length.*num_pilots"),
        ({"pilot_length": 3, "fading": "none"}, "pilot_length.*fading"),
        ({"max_sic_depth": 1, "access": "collision"}, "max_sic_depth.*access"),
        ({"max_sic_depth": 1, "receiver": print}, "max_sic_depth.*receiver"),
        ({"receiver": "mmse"}, "receiver"),
        ({"receiver": print, "access": "oma"}, "receiver.*access"),
        ({"rate_model": "fixed", "min_rate_bps_hz": 0}, "min_rate_bps_hz.*rate_model"),
        ({"traffic": "periodic"}, "period_slots"),
        ({"period_slots": 4}, "period_slots.*traffic"),
        ({"traffic": "periodic", "period_slots": 4, "arrival_rate": 1}, "arrival_rate"),
        ({"reward": "age", "num_primary": 1}, "num_primary.*age"),
        ({"speed_m_s": 3}, "speed_m_s.*redraw_positions"),
        ({"speed_m_s": 3, "fading_correlation": 0.5}, "speed_m_s and fading_correlation"),
        ({"noise_figure_db": 5, "noise_dbm": -100}, "noise_figure_db and noise_dbm"),
        ({"layer_edges_m": [100, 200]}, "layer_edges_m"),
        ({"layer_edges_m": [300, 200, 400]}, "layer_edges_m"),
        ({"layer_edges_m": [100, 200, 1000]}, "layer_edges_m"),
        ({"layer_edges_m": [5, 200, 300]}, "min_distance_m"),
        ({"circuit_power_w": 1, "battery_j": 0.005}, "battery_j.*circuit_power_w"),
    ],
)
def test_invalid_values_and_combinations_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        gfnoma_env.scenario(**settings)


def test_a_combiner_without_antennas_warns():
    with pytest.warns(NoEffectWarning, match="combiner"):
        gfnoma_env.scenario(combiner="mrc")
