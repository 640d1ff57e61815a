"""Alternative settings, unit errors, and overrides that have no effect."""

import dataclasses
import json
import pickle

import numpy as np
import pytest

import gfnoma_env
from gfnoma_baselines.storage.config_json import deserialize_config, serialize_config
from gfnoma_env import Config, InputError, Sampler, scenario
from gfnoma_env.config.schema import SETTINGS
from gfnoma_env.errors import NoEffectWarning


def compute_loss_db(config, distance_m):
    return -10 * np.log10(config.path_gain(distance_m))


def test_powers_in_dbm_are_converted_to_watts():
    config = scenario("poisson", power_levels_dbm=[-10, 23, 46])
    assert config.power_levels_w == pytest.approx((1e-4, 0.199526, 39.8107), rel=1e-5)
    assert scenario(power_pool_dbm=[30, 20, 10, 0]).powers_w == pytest.approx((1, 0.1, 0.01, 1e-3))
    env = gfnoma_env.batch_env(config, num_devices=1, traffic="saturated")
    env.reset(seed=0)
    outcome = env.step(gfnoma_env.encode_actions(env.config, [[0]], 2)).outcome
    assert outcome.power_w[0, 0] == pytest.approx(39.8107, rel=1e-5)


@pytest.mark.parametrize("name", ["layered", "poisson"])
@pytest.mark.parametrize("powers", [[3, 13, 23], [10, 20, 40], [0.1, 10.5], [-7, 3], [0, 5]])
def test_dbm_values_in_watts_setting_name_the_dbm_setting(name, powers):
    with pytest.raises(InputError, match="power_levels_dbm"):
        gfnoma_env.parallel_env(name, power_levels_w=powers)
    with pytest.raises(InputError, match="power_pool_dbm"):
        scenario(name, num_layers=len(powers), power_pool_w=powers)


def test_high_powers_are_accepted_where_the_unit_is_unambiguous():
    assert scenario("poisson", power_levels_w=[5, 10]).powers_w == (5, 10)
    config = scenario("poisson").replace(power_levels_w=(10, 20))
    assert deserialize_config(serialize_config(config)) == config
    assert scenario(config, power_pool_w=(20, 20, 10, 10)).powers_w[0] == 20


def test_loss_at_1km_is_held_when_the_exponent_changes():
    config = scenario("massive", path_loss_1km_db=128.1)
    assert compute_loss_db(config, np.array([1000, 100])) == pytest.approx([128.1, 90.5])
    config = config.replace(path_loss_exponent=3)
    assert compute_loss_db(config, np.array([1000, 100])) == pytest.approx([128.1, 98.1])


@pytest.mark.parametrize(
    ("name", "value", "target", "target_value"),
    [
        ("power_levels_dbm", (3, 13), "power_levels_w", (0.1, 0.5)),
        ("power_pool_dbm", (3, 13, 20, 20), "power_pool_w", (0.1, 0.2, 0.3, 0.4)),
        ("path_loss_1km_db", 128.1, "path_gain_1m_db", -10),
    ],
)
def test_alternative_settings_replace_each_other(name, value, target, target_value):
    config, direct = Config(**{name: value}), Config(**{target: target_value})
    assert direct.replace(**{name: value}) == config
    assert config.replace(**{target: target_value}) == direct
    assert config.replace(**{name: None}) == Config()
    assert config.replace(max_cycles=5).replace(max_cycles=100) == config
    assert dataclasses.replace(config) == config
    assert deserialize_config(json.loads(json.dumps(serialize_config(config)))) == config
    assert pickle.loads(pickle.dumps(config)).replace(**{target: target_value}) == direct
    for build in (Config, config.replace, scenario):
        with pytest.raises(InputError, match=f"{name} and {target} .* only one"):
            build(**{name: value, target: target_value})


@pytest.mark.parametrize(
    "settings",
    [
        {"path_gain_1m_db": 128.1},
        {"path_gain_1m_db": 160},
        {"path_gain_1m_db": 40.1},
        {"path_gain_1m_db": 5, "num_devices": 1, "distances_m": [1]},
        {"path_loss_1km_db": -128.1},
        {"path_loss_1km_db": 40},
        {"carrier_hz": 2400},
    ],
)
def test_amplifying_intercept_names_the_loss_setting(settings):
    for build in (Config, Config().replace, scenario):
        with pytest.raises(InputError, match="path_loss_1km_db"):
            build(**settings)


def test_unit_gain_and_default_intercept_are_accepted():
    assert Config(path_gain_1m_db=0, path_loss_exponent=0).path_gain(10) == 1
    assert compute_loss_db(scenario(min_distance_m=1), 1) == pytest.approx(-7.55, abs=0.01)


def test_stored_config_with_amplifying_intercept_remains_usable():
    config = Config.from_dict({"path_gain_1m_db": 128.1})
    assert scenario(config, max_cycles=5).path_gain_1m_db == 128.1
    with pytest.raises(InputError, match="cannot amplify"):
        config.replace(path_gain_1m_db=130)


def sample_distances(u):
    return 100 + 800 * u[..., 0]


def decode_all(signals):
    return signals.decodable, signals.power_w


POOLED = Config(power_pool_w=(0.1, 0.2, 0.3, 0.4))
IGNORED_OVERRIDES = [
    ("massive", "carrier_hz", 2e9, "path_gain_1m_db"),
    (Config(path_loss_1km_db=120), "carrier_hz", 2e9, "path_loss_1km_db"),
    ("poisson", "queue_size", 5, "deadline_slots"),
    ("layered", "block_error_rate", 1e-5, "blocklength"),
    ("layered", "combiner", "mrc", "num_antennas"),
    (Config(receiver=decode_all, rate_model="fixed"), "blocklength", 10, "receiver"),
    ("layered", "slot_s", 1.0, "battery_j"),
    (Config(access="oma"), "sic_residual", 0.5, "access"),
    (Config(access="collision"), "sic_residual", 0.5, "access"),
    ("semi", "placement", "uniform", "distances_m"),
    ("semi", "redraw_positions", "episode", "distances_m"),
    ("jammer", "min_distance_m", 240, "distances_m"),
    (Config(placement=Sampler(sample_distances)), "min_distance_m", 240, "Sampler"),
    (POOLED, "power_levels_w", [0.3], "power_pool_w"),
    (POOLED, "power_levels_dbm", [3], "power_pool_w"),
]


def collect_trajectory(config):
    env = gfnoma_env.batch_env(config, 2)
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(config.num_actions, size=(3, 2, config.num_agents))
    return [(step.observations, step.rewards, *step.outcome) for step in map(env.step, actions)]


@pytest.mark.parametrize(("base", "name", "value", "cause"), IGNORED_OVERRIDES)
def test_ignored_override_warns_and_leaves_trajectory_unchanged(base, name, value, cause):
    with pytest.warns(NoEffectWarning, match=f"{name} has no effect when .*{cause}"):
        config = scenario(base, **{name: value})
    np.testing.assert_equal(collect_trajectory(config), collect_trajectory(scenario(base)))


def test_every_declared_condition_is_tested():
    declared = {name for name, setting in SETTINGS.items() if setting.ignored_if}
    assert declared == {name for _, name, _, _ in IGNORED_OVERRIDES}


@pytest.mark.parametrize(
    "build", [Config().replace, scenario, gfnoma_env.parallel_env, gfnoma_env.batch_env]
)
def test_warning_is_issued_once_at_the_calling_line(build):
    with pytest.warns(NoEffectWarning) as records:
        build(queue_size=5)
    assert [record.filename for record in records] == [__file__]


@pytest.mark.filterwarnings("error")
def test_effective_unchanged_and_stored_settings_do_not_warn():
    assert scenario("poisson", queue_size=5, deadline_slots=3).queue_size == 5
    assert scenario("massive", carrier_hz=2e9, path_gain_1m_db=None).carrier_hz == 2e9
    assert scenario("poisson", queue_size=1) == scenario("poisson")
    assert deserialize_config(serialize_config(Config(queue_size=5))).queue_size == 5
