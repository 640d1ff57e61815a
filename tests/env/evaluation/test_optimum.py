"""`optimum` against brute force, quadrature and reference values; its allow list and cost."""

import dataclasses
import itertools

import numpy as np
import pytest
from gymnasium.spaces import Box
from hypothesis import given, settings
from hypothesis import strategies as st

import gfnoma_env
from gfnoma_env import Config, InputError, NoOptimumError, Observer, Sampler
from gfnoma_env.batch.env import BatchEnv
from gfnoma_env.search import elimination, supported_settings

ACCESS = ("noma", "oma", "collision")


def compute_all_values(config, draw_count, field="rate_bps"):
    """Return the mean sum of an outcome field for every joint action, on common random numbers."""
    joint_actions = np.array(
        list(itertools.product(range(config.num_actions), repeat=config.num_devices))
    )
    cell_count = min(draw_count, 32)
    batch = gfnoma_env.batch_env(
        config,
        len(joint_actions) * cell_count,
        cell_ids=np.tile(np.arange(cell_count), len(joint_actions)),
        max_cycles=draw_count // cell_count,
        num_threads=1,
    )
    batch.reset(seed=123)
    actions = np.repeat(joint_actions, cell_count, axis=0)
    total = sum(
        batch.step(actions).field(field).sum(1, np.float64) for _ in range(draw_count // cell_count)
    )
    means = total.reshape(len(joint_actions), cell_count).sum(1) / draw_count
    return dict(zip(map(tuple, joint_actions.tolist()), means, strict=True))


@st.composite
def deterministic_configs(draw):
    """Generate small cells without randomness, so that the comparison is exact."""
    devices, subchannels = draw(st.integers(1, 4)), draw(st.integers(1, 3))
    distance = st.sampled_from([90.0, 240.0, 400.0, 610.0, 800.0, 990.0])
    power = st.sampled_from([0.05, 0.1, 0.3, 0.5, 0.9])
    noise = st.sampled_from([-100.0, -90.0, -84.0])
    return Config(
        num_devices=devices,
        num_subchannels=subchannels,
        distances_m=draw(st.lists(distance, min_size=devices, max_size=devices)),
        fading="none",
        power_levels_w=draw(st.lists(power, min_size=1, max_size=3, unique=True)),
        power_pool_w=draw(st.none() | st.lists(power, min_size=4, max_size=4)),
        max_subchannel_power_w=draw(st.sampled_from([None, 0.9, 1.0, 1.4])),
        noise_dbm=draw(noise | st.lists(noise, min_size=subchannels, max_size=subchannels)),
        min_rate_bps_hz=draw(st.sampled_from([0, 0.5, 2, 5])),
        sic_residual=draw(st.sampled_from([0, 0.05])),
        blocklength=draw(st.sampled_from([None, 100])),
        allow_idle=draw(st.booleans()),
    )


@pytest.mark.parametrize("access", ACCESS)
@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(config=deterministic_configs())
def test_equals_brute_force_without_fading(access, config):
    config = dataclasses.replace(config, access=access)
    values, best = compute_all_values(config, 1), gfnoma_env.optimum(config)
    assert best.throughput_bps == pytest.approx(max(values.values()), rel=1e-5)
    assert values[tuple(best.actions)] == pytest.approx(best.throughput_bps, rel=1e-5)
    assert best.standard_error_bps == 0
    packets = compute_all_values(config, 1, "decoded")
    best = gfnoma_env.optimum(config, objective="delivery")
    assert packets[tuple(best.actions)] == max(packets.values())
    assert best.delivery == max(packets.values()) / config.num_devices


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"min_rate_bps_hz": 0.3, "access": "oma"},
        {"min_rate_bps_hz": 5, "num_antennas": 2, "allow_idle": True},
        {"min_rate_bps_hz": 0.5, "rate_model": "fixed", "blocklength": 8},
    ],
)
def test_delivery_equals_brute_force_with_fading(changes):
    config = Config(
        num_devices=3, num_subchannels=2, num_layers=3, power_levels_w=(0.1, 0.8), noise_dbm=-84
    ).replace(**changes)
    packets = compute_all_values(config, 8192, "decoded")
    best = gfnoma_env.optimum(config, objective="delivery")
    assert packets[tuple(best.actions)] == pytest.approx(max(packets.values()), rel=0.012)
    assert 3 * best.delivery == pytest.approx(max(packets.values()), rel=0.02)


@pytest.mark.parametrize("objective", ["proportional_fair", "max_min", "energy_efficiency"])
def test_objective_that_is_not_a_sum_is_rejected(objective):
    with pytest.raises(NoOptimumError, match=f"'{objective}' is not a sum over devices"):
        gfnoma_env.optimum(objective=objective)


@pytest.mark.parametrize("access", ACCESS)
@pytest.mark.parametrize("seed", range(2))
def test_equals_brute_force_with_fading(access, seed):
    rng = np.random.default_rng(seed)
    config = gfnoma_env.scenario(
        num_devices=3,
        num_subchannels=2,
        num_layers=2 + seed,
        power_levels_w=rng.choice([0.1, 0.2, 0.4, 0.6, 0.9], 3, replace=False),
        min_rate_bps_hz=rng.uniform(0.5, 3),
        noise_dbm=rng.uniform(-98, -86, 2),
        shadowing_db=4 * seed,
        access=access,
    )
    values, best = compute_all_values(config, 8192), gfnoma_env.optimum(config)
    assert values[tuple(best.actions)] == pytest.approx(max(values.values()), rel=0.004)
    assert best.throughput_bps == pytest.approx(values[tuple(best.actions)], rel=0.025)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    config=deterministic_configs(),
    depth=st.sampled_from([None, 1, 2]),
    rate_model=st.sampled_from(["adaptive", "fixed"]),
)
def test_equals_brute_force_with_sic_depth_fixed_rate_and_layer_edges(config, depth, rate_model):
    config = dataclasses.replace(
        config,
        max_sic_depth=depth,
        rate_model=rate_model,
        min_rate_bps_hz=config.min_rate_bps_hz or 1,
        blocklength=None,
        layer_edges_m=(100, 700, 900),
    )
    values, best = compute_all_values(config, 1), gfnoma_env.optimum(config)
    assert values[tuple(best.actions)] == pytest.approx(max(values.values()), rel=1e-5)


@pytest.mark.parametrize(
    "overrides",
    [
        {"num_antennas": 4},
        {"num_antennas": 2, "combiner": "mrc", "layer_edges_m": [100]},
        {"num_antennas": 2, "pilot_length": 1, "noise_dbm": [-90, -75]},
        {"rate_model": "fixed", "min_rate_bps_hz": 4, "noise_figure_db": 45},
        # Every SNR is below the threshold, so packets are decoded only above the capacity.
        {"rate_model": "fixed", "min_rate_bps_hz": 2.7, "blocklength": 4, "fading": "none"}
        | {"distances_m": [1000, 1000, 990]},
    ],
)
def test_equals_brute_force_with_receiver_settings(overrides):
    common = {"num_devices": 3, "num_subchannels": 2, "num_layers": 2, "allow_idle": True}
    config = Config(**common, power_levels_w=[0.2, 0.9], max_subchannel_power_w=None, **overrides)
    values, best = compute_all_values(config, 4096), gfnoma_env.optimum(config)
    assert values[tuple(best.actions)] == pytest.approx(max(values.values()), rel=0.01)
    assert best.throughput_bps == pytest.approx(values[tuple(best.actions)], rel=0.05)
    assert best.standard_error_bps > 0


def test_sampler_distinguishes_devices_and_subchannels():
    gains = np.ones((2, 2))
    gains[1, 0] = 50
    fading = Sampler(lambda u: gains * np.ones(u.shape[:3]))
    best = gfnoma_env.optimum(num_devices=2, num_subchannels=2, num_layers=1, fading=fading)
    assert best.subchannels == (1, 0)


def test_oma_equals_quadrature():
    """Under OMA a device's mean rate depends only on its layer, power and group's size."""
    config, best = gfnoma_env.scenario(access="oma"), gfnoma_env.optimum(access="oma")
    u, total = (np.arange(1000) + 0.5) / 1000, 0
    for device, layer in enumerate(config.home_layers):
        inner_m, outer_m = max(250 * layer, 10), 250 * (layer + 1)
        gain = config.path_gain(np.sqrt(inner_m**2 + u * (outer_m**2 - inner_m**2)))
        snr = best.power_w[device] * np.outer(gain, -np.log(u)) / 1e-12
        user_count = best.subchannels.count(best.subchannels[device])
        rate = np.log2(1 + user_count * snr) / user_count
        total += (rate * (rate >= 1)).mean()
    assert best.spectral_efficiency_bps_hz == pytest.approx(total, abs=0.025)


def test_layered_pairs_inner_with_outer():
    best = gfnoma_env.optimum("layered")
    assert best.spectral_efficiency_bps_hz == pytest.approx(38.28, rel=0.002)
    assert best.throughput_bps == pytest.approx(382_800, abs=4 * best.standard_error_bps + 100)
    assert 10 < best.standard_error_bps < 100
    assert best.power_w == (0.9,) * 4 + (0.1,) * 4
    subchannel_layers = [[i // 2 for i in range(8) if best.subchannels[i] == m] for m in range(4)]
    assert sorted(subchannel_layers) == [[0, 3], [0, 3], [1, 2], [1, 2]]
    assert not best.actions.flags.writeable


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"power_levels_w": [0.5]}, 36.23),
        ({"power_levels_w": [0.9]}, 31.9),
        ({"power_levels_w": [0.9], "max_subchannel_power_w": None}, 39.8),
        ({"power_pool_w": (0.9, 0.9, 0.1, 0.1)}, 38.28),
        ({"access": "oma"}, 34.7),
        ({"allow_idle": True}, 38.99),
        ({"allow_idle": True, "access": "collision"}, 38.99),
    ],
)
def test_reference_values(overrides, expected):
    assert gfnoma_env.optimum(**overrides).spectral_efficiency_bps_hz == pytest.approx(
        expected, abs=0.08
    )


def test_idle_devices_have_no_subchannel_or_power():
    best = gfnoma_env.optimum(allow_idle=True)
    assert best.subchannels[4:] == (-1,) * 4
    assert best.power_w[4:] == (0,) * 4


def test_optimum_is_independent_of_reward():
    assert gfnoma_env.optimum("paper", energy_price=1) is gfnoma_env.optimum("layered")


@pytest.mark.parametrize(
    ("scenario", "overrides", "reason"),
    [
        ("poisson", {}, "traffic"),
        ("semi", {}, "game"),
        ("layered", {"num_pilots": 2}, "num_pilots"),
        ("layered", {"receiver": print}, "receiver"),
        ("layered", {"distances_m": [100] * 8, "speed_m_s": 3}, "speed_m_s"),
        ("layered", {"traffic": "periodic", "period_slots": 4}, "traffic"),
        ("jammer", {}, "game"),
        ("layered", {"placement": "uniform"}, "placement"),
        ("layered", {"redraw_positions": "episode"}, "redraw_positions"),
        ("layered", {"battery_j": 1}, "batteries"),
        ("layered", {"distances_m": [100] * 8, "fading_correlation": 0.5}, "fading_correlation"),
        ("layered", {"distances_m": [100] * 8, "shadowing_db": 3}, "shadowing_db"),
        ("layered", {"observation": Observer(print, Box(0, 1, (1,)))}, "Observer"),
        ("layered", {"num_devices": 100_000}, "too large"),
        ("layered", {"num_devices": 20, "distances_m": range(100, 120)}, "too large"),
        ("layered", {"num_devices": 16, "max_subchannel_power_w": None}, "too large"),
    ],
)
def test_unsupported_config_error_names_the_cause(scenario, overrides, reason):
    with pytest.raises(NoOptimumError, match=reason):
        gfnoma_env.optimum(scenario, **overrides)


def test_invalid_argument_error_names_the_argument():
    with pytest.raises(InputError, match="seed is -1"):
        gfnoma_env.optimum(seed=-1)
    with pytest.raises(InputError, match="num_devices"):
        gfnoma_env.optimum(num_device=4)


def test_every_config_field_is_classified_once():
    classified = [
        *supported_settings.SUPPORTED_SETTINGS,
        *supported_settings.IRRELEVANT_SETTINGS,
        *supported_settings.RESTRICTED_SETTINGS,
    ]
    assert sorted(classified) == sorted(field.name for field in dataclasses.fields(Config))


def test_unclassified_field_is_accepted_only_at_its_default(monkeypatch):
    remaining = supported_settings.SUPPORTED_SETTINGS - {"sic_residual"}
    monkeypatch.setattr(supported_settings, "SUPPORTED_SETTINGS", remaining)
    assert gfnoma_env.optimum().power_w == (0.9,) * 4 + (0.1,) * 4
    with pytest.raises(NoOptimumError, match="sic_residual only at its default"):
        gfnoma_env.optimum(sic_residual=0.1)


@pytest.fixture
def simulated_link_counts(monkeypatch):
    """Record cells × agents × sub-channels for each `BatchEnv.step`."""
    counts, original_step = [], BatchEnv.step

    def record_step(env, actions):
        counts.append(np.size(actions) * env.config.num_subchannels)
        return original_step(env, actions)

    monkeypatch.setattr(BatchEnv, "step", record_step)
    return counts


def select_first_action(observations):
    return np.zeros(observations.shape[:2], int)


def test_default_search_cost_is_independent_of_unused_subchannels(simulated_link_counts):
    report = gfnoma_env.evaluate(select_first_action, num_subchannels=2000, episodes=4)
    assert 0 < report.share_of_optimum.mean < 1
    assert sum(simulated_link_counts) < 2e8
    assert max(simulated_link_counts) < 1e6


def test_default_search_stops_at_the_cost_limit(simulated_link_counts, monkeypatch):
    monkeypatch.setattr(elimination, "_LIMITED_COST", 1 << 20)
    fading = Sampler(lambda u: -np.log(u[..., 0]))
    report = gfnoma_env.evaluate(
        select_first_action, num_devices=2, num_subchannels=8, fading=fading, episodes=2
    )
    assert "with_optimum=True" in report.no_optimum_because
    assert sum(simulated_link_counts) < 1 << 20
