"""Invalid settings and actions raise an error that names them, and leave the state unchanged."""

import dataclasses

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gfnoma_env
from gfnoma_env import Config, EpisodeError, InputError


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_device": 4}, "'num_device'. Did you mean 'num_devices'"),
        ({"scenario": "poison"}, "Did you mean 'poisson'"),
        ({"access": "NOMA"}, "access 'NOMA'. Did you mean 'noma'"),
        ({"render_mode": "rgb"}, "Did you mean 'rgb_array'"),
        ({"num_devices": 0}, "num_devices is 0, but must be an integer from 1 to 100,000"),
        ({"num_devices": 2.5}, "num_devices is 2.5"),
        ({"num_devices": True}, "num_devices is True"),
        ({"num_devices": "8"}, "num_devices is '8'"),
        ({"noise_dbm": float("nan")}, "noise_dbm is nan"),
        ({"noise_dbm": 1e-12}, "looks like watts"),
        ({"noise_dbm": (-90, -80)}, "each of the 4 sub-channels"),
        ({"power_levels_w": (0.1, -10)}, r"power_levels_w\[1\] is -10.*not dBm"),
        ({"power_levels_w": (2, 3)}, "max_subchannel_power_w.*2 W.*not dBm"),
        ({"power_levels_w": ()}, "power_levels_w"),
        ({"power_pool_w": (0.9, 0.1)}, "each of the 4 layers"),
        ({"distances_m": (100, 200)}, "each of the 8 agents"),
        ({"distances_m": [2000] * 8}, "within cell_radius_m"),
        ({"min_distance_m": 300}, "inside the first layer"),
        ({"path_gain_1m_db": -200}, "path gain at 1000 m is -320 dB"),
        ({"traffic": "poisson"}, "arrival_rate is None"),
        ({"arrival_rate": 3}, "traffic is not 'poisson'"),
        ({"fading_correlation": 0.9}, "redraw_positions='episode'"),
        ({"harvest_w": 0.1}, "battery_j"),
        ({"battery_j": 1e-5}, "at least 0.001 J"),
        ({"num_primary": 5}, "at most num_subchannels"),
        ({"fading": np.exp}, "Sampler"),
        ({"observation": np.exp}, "Observer"),
        ({"allow_idle": "no"}, "True or False"),
        ({"num_devices": 100_000, "observation": "rates"}, "over the limit of 16 GiB"),
    ],
)
def test_invalid_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        gfnoma_env.parallel_env(**settings)


arbitrary_values = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-3, 40),
    st.integers(),
    st.floats(),
    st.text(max_size=3),
    st.lists(st.floats() | st.floats(0, 2), max_size=8),
    st.sampled_from(["uniform", "episode", "none", "oma", "burst", "fair", "rates", np.arange(3)]),
)
field_names = st.sampled_from([field.name for field in dataclasses.fields(Config)])


@pytest.mark.filterwarnings("ignore::gfnoma_env.errors.NoEffectWarning")
@given(
    st.sampled_from(["layered", "sensor", "semi"]),
    st.dictionaries(field_names, arbitrary_values, max_size=2),
)
def test_arbitrary_settings_are_rejected_by_name_or_give_finite_values(name, settings):
    try:
        env = gfnoma_env.batch_env(name, **settings)
    except InputError as error:
        message = str(error)
        assert any(field.name in message for field in dataclasses.fields(Config))
        return
    env.reset(seed=0)
    step = env.step(np.zeros((1, len(env.agents)), int))
    assert all(np.isfinite(values).all() for values in (step.rewards, *step.outcome))
    assert env.observation_space.contains(step.observations[0, 0])
    assert env.state_space.contains(env.state()[0])


def test_numpy_and_torch_values_equal_builtin_values():
    config = Config(
        num_devices=np.int32(8),
        max_cycles=1e2,
        cell_radius_m=np.array(1000),
        noise_dbm=torch.tensor(-90.0),
        power_levels_w=np.array(Config().power_levels_w),
        allow_idle=np.False_,
    )
    assert config == Config()
    assert hash(config) == hash(Config())


def test_inherited_settings_are_reset_when_invalidated():
    config = gfnoma_env.scenario("sensor", traffic="saturated", battery_j=None)
    assert (config.arrival_rate, config.harvest_w) == (None, 0)


def make_actions(**overrides):
    return {f"device_{i}": 0 for i in range(8)} | overrides


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        (make_actions(device_3=32), "device_3.* is 32, but must be an integer from 0 to 31"),
        (make_actions(device_3=-1), "device_3.* is -1"),
        (make_actions(device_3=2**70), "device_3"),
        (make_actions(device_3=1.5), "device_3 is 1.5"),
        (make_actions(device_3=float("nan")), "device_3 is nan"),
        (make_actions(device_3=None), "device_3 is None"),
        (make_actions(device_3=np.array([1, 2])), "device_3"),
        (make_actions(devise_3=1), "'devise_3'. Did you mean 'device_3'"),
        ({"device_0": 0}, "no entry for device_1"),
        ([0] * 8, "a dict"),
        (np.zeros(8, int), "a dict"),
    ],
)
def test_rejected_action_dict_leaves_state_unchanged(actions, message):
    env, reference_env = gfnoma_env.parallel_env(), gfnoma_env.parallel_env()
    env.reset(seed=0), reference_env.reset(seed=0)
    with pytest.raises(InputError, match=message):
        env.step(actions)
    assert (
        env.step(make_actions(device_0=9))[1:] == reference_env.step(make_actions(device_0=9))[1:]
    )


@pytest.mark.parametrize(
    "action", [np.int32(9), np.array(9), np.array([9]), 9.0, torch.tensor(9), torch.tensor([9.0])]
)
def test_integer_valued_scalars_are_valid_actions(action):
    env = gfnoma_env.parallel_env()
    env.reset(seed=0)
    env.step(make_actions(device_0=action))
    assert env.outcome.subchannel[0, 0] == 1
    assert env.outcome.power_w[0, 0] == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        (np.zeros(12, int), r"shape \(12,\).*\(2, 12\)"),
        (np.zeros((12, 2), int), r"shape \(12, 2\)"),
        ([[0] * 12, [0] * 11 + [25]], "device_11 in cell 1 is 25.*0 to 24"),
        ([[0] * 12, [0] * 11], "actions cannot be read as a rectangular array"),
        (np.full((2, 12), 2**32), "is 4294967296"),
        (np.full((2, 12), 0.5), "is 0.5"),
        (np.full((2, 12), np.nan), "is nan"),
        (np.full((2, 12), "1"), "dtype"),
    ],
)
def test_rejected_action_array_leaves_state_unchanged(actions, message):
    env, reference_env = (gfnoma_env.batch_env("sensor", 2) for _ in range(2))
    env.reset(seed=0), reference_env.reset(seed=0)
    with pytest.raises(InputError, match=message):
        env.step(actions)
    valid_actions = np.arange(24).reshape(12, 2).T
    assert np.array_equal(
        env.step(torch.tensor(valid_actions)).observations,
        reference_env.step(valid_actions).observations,
    )


def test_aec_rejects_invalid_action_without_advancing():
    env = gfnoma_env.env()
    env.reset(seed=0)
    env.step(0)
    with pytest.raises(InputError, match="device_1 is 99"):
        env.step(99)
    assert env.agent_selection == "device_1"


def test_aec_names_a_missing_reset_and_an_unknown_agent():
    env = gfnoma_env.env()
    with pytest.raises(EpisodeError, match="reset"):
        env.last()
    env.reset(seed=0)
    with pytest.raises(InputError, match="Did you mean 'device_1'"):
        env.observe("device1")


def test_step_fields_equal_outcome_fields():
    env = gfnoma_env.batch_env("sensor", 3)
    env.reset(seed=0)
    step = env.step(np.arange(36).reshape(3, 12) % 25)
    np.testing.assert_equal([*map(step.field, step.outcome._fields)], [*step.outcome])
    with pytest.raises(InputError, match="Did you mean 'rate_bps'"):
        step.field("rate")


@pytest.mark.parametrize(
    ("build", "actions"),
    [(gfnoma_env.batch_env, [[0]]), (gfnoma_env.parallel_env, {"device_0": 0})],
)
def test_step_outside_episode_raises(build, actions):
    env = build(num_devices=1, max_cycles=1)
    for call in (lambda: env.step(actions), env.state):
        with pytest.raises(EpisodeError, match="reset"):
            call()
    env.reset()
    env.step(actions)
    with pytest.raises(EpisodeError, match="episode is over"):
        env.step(actions)


@pytest.mark.parametrize(
    "arguments", [{"num_cells": 0}, {"num_cells": 2**24}, {"num_threads": 0}, {"cell_ids": [1, 2]}]
)
def test_invalid_batch_argument_is_named(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        gfnoma_env.batch_env(**arguments)


def test_invalid_seed_leaves_episode_running():
    env = gfnoma_env.batch_env()
    env.reset(seed=0)
    with pytest.raises(InputError, match="seed is -1"):
        env.reset(seed=-1)
    assert env.slots_left == 100
