"""User-defined rewards, observations and channels."""

import numpy as np
import pytest
from gymnasium.spaces import Box

import gfnoma_env
from gfnoma_env import InputError, Observer, Sampler


def step_twice(name="layered", **settings):
    env = gfnoma_env.batch_env(name, 6, **settings)
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(env.action_space.n, size=(6, len(env.agents)))
    env.step(actions)
    return env.step(actions)


@pytest.mark.parametrize("sharing", ["shared", "individual"])
@pytest.mark.parametrize("name", ["layered", "jammer"])
def test_custom_terms_are_shared_and_priced_like_the_built_in_ones(name, sharing):
    settings = {"reward_sharing": sharing, "energy_price": 0.01}
    custom = step_twice(name, reward=lambda outcome: outcome.rate_bps / 1e6, **settings)
    np.testing.assert_allclose(custom.rewards, step_twice(name, **settings).rewards, atol=1e-7)


def test_a_team_value_goes_to_the_devices_only():
    custom = step_twice("semi", reward=lambda outcome: np.arange(6), energy_price=0)
    assert np.array_equal(custom.rewards[:, 1:], np.arange(6)[:, None].repeat(2, axis=1))
    assert np.array_equal(custom.rewards[:, 0], step_twice("semi", energy_price=0).rewards[:, 0])


def test_samplers_can_rebuild_the_built_in_channel():
    rayleigh = Sampler(lambda u: -np.log(u[..., 0]))
    by_area = Sampler(lambda u: np.sqrt(100 + u[..., 0] * (1e6 - 100)))
    custom = step_twice(fading=rayleigh, placement=by_area).outcome
    built_in = step_twice(placement="uniform").outcome
    for actual, expected in zip(custom, built_in, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-3)


def test_measured_gains_from_a_table():
    table = np.array([1e-9, 1e-10, 1e-11])
    placement = Sampler(lambda u: (1000 * u[..., 0], table[(u[..., 1] * 3).astype(int)]), draws=2)
    outcome = step_twice(placement=placement, fading="none").outcome
    assert set(np.round(np.log10(outcome.received_power_w / outcome.power_w), 4).ravel()) == {
        -9,
        -10,
        -11,
    }
    assert np.array_equal(outcome.layer, np.ceil(outcome.distance_m / 250) - 1)


def test_an_observer_sees_the_local_view_the_last_slot_and_the_next_one():
    def observe(local, outcome, situation):
        slot = np.full(situation.layer.shape, situation.slot)
        return np.stack([local[..., 1], outcome.subchannel, slot], axis=-1)

    observer = Observer(observe, Box(-1, 100, (3,), np.float32))
    env = gfnoma_env.parallel_env(observation=observer)
    assert env.reset(seed=0)[0]["device_7"].tolist() == [1, -1, 0]
    observation = env.step(dict.fromkeys(env.agents, 17))[0]["device_2"]
    assert observation.tolist() == [0.5, 2, 1]
    assert env.observation_space("device_2").contains(observation)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reward": lambda outcome: outcome.sinr[0]}, r"reward function.*shape \(8,\).*\(6,\)"),
        ({"reward": lambda outcome: outcome.sinr * np.nan}, "reward function returned nan"),
        ({"reward": lambda outcome: None}, "reward function returned object"),
        (
            {"reward": lambda outcome: outcome.sinr[:, 0], "reward_sharing": "individual"},
            "one term per agent",
        ),
        ({"fading": Sampler(lambda u: u)}, r"fading function.*\(6, 8, 4\)"),
        ({"fading": Sampler(lambda u: -u[..., 0])}, "fading function returned -0"),
        ({"fading": Sampler(lambda u: 1j * u[..., 0])}, "complex"),
        ({"placement": Sampler(lambda u: 2000 * u[..., 0])}, "distances.*to 1000"),
        ({"observation": Observer(lambda local, *_: local + 1, Box(0, 1, (13,)))}, "from 0 to 1"),
    ],
)
def test_invalid_results_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        step_twice(**settings)


def test_a_failing_reward_rolls_back_the_step():
    failures = [True]

    def compute_reward(outcome):
        return outcome.decoded * (np.nan if failures and failures.pop() else 1)

    env, control = (gfnoma_env.batch_env("sensor", 4, reward=compute_reward) for _ in range(2))
    actions = np.zeros((4, 12), int)
    env.reset(seed=0), control.reset(seed=0)
    with pytest.raises(InputError):
        env.step(actions)
    assert np.array_equal(env.step(actions).observations, control.step(actions).observations)


@pytest.mark.parametrize("interface", ["batch", "batch without copies", "parallel"])
def test_a_reward_function_can_keep_the_previous_outcome(interface):
    history = []

    def count_changes(outcome):
        history.append(outcome.subchannel)
        return (history[-2:][0] != outcome.subchannel).sum(1)

    actions = gfnoma_env.encode_actions("layered", [[0] * 8, [1] * 7 + [0], [1] * 8])
    if interface == "parallel":
        env = gfnoma_env.parallel_env(reward=count_changes)
        env.reset(seed=0)
        rewards = [env.step(dict(zip(env.agents, row, strict=True)))[1] for row in actions]
        assert [reward["device_0"] for reward in rewards] == [0, 7, 1]
    else:
        env = gfnoma_env.batch_env(reward=count_changes, copy=interface == "batch")
        env.reset(seed=0)
        assert [env.step([row]).rewards[0, 0] for row in actions] == [0, 7, 1]


def test_an_observer_can_keep_the_local_observations():
    history = []

    def observe(local, *_):
        history.append((local, local.copy()))
        return local

    step_twice(observation=Observer(observe, Box(0, 1, (13,))), copy=False)
    assert all(np.array_equal(kept, expected) for kept, expected in history)
