"""Ties, thresholds and extremes, with exact answers."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gfnoma_env
from gfnoma_env import Config
from gfnoma_env.simulator.jit import float_math

NO_FADING = Config(num_subchannels=1, fading="none")
CORRELATED = {"fading_correlation": 0.9, "redraw_positions": "episode"}


def step_once(actions, **settings):
    env = gfnoma_env.batch_env(NO_FADING, num_devices=len(actions), **settings)
    env.reset(seed=0)
    return env.step([actions]).outcome


@pytest.mark.parametrize(
    ("levels_w", "actions"), [((0.1, 0.2, 0.3, 0.4), range(4)), ((0.001,), [0] * 1000)]
)
def test_powers_that_sum_to_the_power_limit_are_within_it(levels_w, actions):
    settings = {"power_levels_w": levels_w, "min_rate_bps_hz": 0}
    assert step_once(actions, **settings).decoded.all()
    over = step_once(actions, max_subchannel_power_w=0.99999, **settings)
    assert not over.decoded.any()
    assert not over.sinr.any()


@given(st.floats(10, 1000), st.floats(2, 4.5), st.floats(-120, -70))
def test_an_sinr_on_the_threshold_is_decoded(distance_m, exponent, noise_dbm):
    gain = (299_792_458 / (4e7 * math.pi)) ** 2 * distance_m**-exponent
    rate = math.log1p(0.1 * gain / 10 ** (noise_dbm / 10 - 3)) / math.log(2)
    link = {"distances_m": [distance_m], "path_loss_exponent": exponent, "noise_dbm": noise_dbm}
    assert step_once([0], min_rate_bps_hz=rate, **link).decoded.all()
    assert not step_once([0], min_rate_bps_hz=rate * (1 + 3e-6), **link).decoded.any()


@pytest.mark.parametrize("devices", [3, 40])
def test_ties_go_to_the_lower_index(devices):
    same = {"distances_m": [100] * devices, "max_subchannel_power_w": None}
    assert np.all(np.diff(step_once([0] * devices, min_rate_bps_hz=0, **same).sinr) > 0)
    assert np.flatnonzero(step_once([0] * devices, **same).sinr).tolist() == [0]


@pytest.mark.parametrize("idle_count", [0, 40])
def test_a_weak_signal_survives_beside_one_ten_orders_stronger(idle_count):
    distances_m = [1, 500, 1000] + [1000] * idle_count
    outcome = step_once(
        [0, 0, 0] + [8] * idle_count, distances_m=distances_m, allow_idle=True, noise_dbm=-150
    )
    assert outcome.sinr[0, 1] == pytest.approx(16, rel=1e-5)


def test_a_distance_on_a_rings_edge_is_in_the_inner_ring():
    layers = step_once([0] * 4, distances_m=[250, 250.001, 750, 1000]).layer
    assert layers.tolist() == [[0, 1, 2, 3]]


def test_a_battery_supplies_exactly_its_capacity():
    env = gfnoma_env.batch_env(NO_FADING, num_devices=1, battery_j=1.0, max_cycles=1100)
    env.reset(seed=0)
    assert sum(env.step([[0]]).outcome.transmitted.item() for _ in range(1100)) == 1000


def test_the_largest_action_space_is_split_exactly():
    levels_w = np.linspace(0.01, 0.9, 255)
    env = gfnoma_env.batch_env(num_devices=8192, num_subchannels=4096, power_levels_w=levels_w)
    env.reset(seed=0)
    subchannels, levels = np.repeat(np.arange(4096), 2), np.tile([0, 254], 4096)
    outcome = env.step([gfnoma_env.encode_actions(env.config, subchannels, levels)]).outcome
    assert np.array_equal(outcome.subchannel[0], subchannels)
    assert np.array_equal(outcome.power_w[0], levels_w[levels].astype(np.float32))


@given(st.floats(2.0**-100, 2.0**100, width=32))
def test_logarithms(x):
    assert float_math.log2(np.float32(x)) == pytest.approx(math.log2(x), rel=3e-7)
    exact = math.log1p(x) / math.log(2)
    assert float_math.log2_1p(np.float32(x)) == pytest.approx(exact, rel=4e-7, abs=0)


@given(st.floats(-120, 120, width=32), st.floats(0, 1, width=32))
def test_exponential_and_circle(x, u):
    assert float_math.exp2(np.float32(x)) == pytest.approx(2.0**x, rel=3e-7, abs=0)
    angle = 2 * math.pi * (u - 0.5)
    exact = (math.cos(angle), math.sin(angle))
    assert float_math.compute_unit_circle_point(np.float32(u)) == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize("spread_m", [0.01, 1, 30, 400])
def test_sorting_orders_nearly_equal_powers(spread_m):
    """A small spread exceeds the insertion sort's limit, so that all radix passes run."""
    distances_m = 500 + spread_m * np.random.default_rng(0).random(300)
    settings = {"fading": "none", "max_subchannel_power_w": None, "min_rate_bps_hz": 0}
    env = gfnoma_env.batch_env(num_devices=300, distances_m=distances_m.tolist(), **settings)
    env.reset(0)
    outcome = env.step(np.zeros((1, 300), int)).outcome
    order = np.argsort(-outcome.received_power_w[0], kind="stable")
    sorted_w = outcome.received_power_w[0, order].astype(float)
    interference_w = np.cumsum(sorted_w[::-1])[::-1] - sorted_w
    expected = sorted_w / (interference_w + env.config.noise_w[0])
    np.testing.assert_allclose(outcome.sinr[0, order], expected, rtol=1e-5)


@pytest.mark.parametrize("settings", [{}, {"num_devices": 1}, CORRELATED])
def test_a_large_batch_has_the_global_state_of_a_small_one(settings):
    small, large = (gfnoma_env.batch_env("layered", count, **settings) for count in (3, 600))
    for env in (small, large):
        env.reset(0)
        env.step(np.ones((env.num_cells, len(env.agents)), int))
    np.testing.assert_array_equal(large.state()[:3], small.state())
