"""The documented layouts, and what observations must not reveal."""

import numpy as np
import pytest

import gfnoma_env
from gfnoma_env import Sampler


def split_features(env, observations):
    layout = gfnoma_env.observation_layout(env.config)
    return {name: observations[..., columns].squeeze() for name, columns in layout.items()}


def run_random_policy(env, slots=12):
    env.reset(seed=2)
    rng = np.random.default_rng(0)
    shape = (env.num_cells, len(env.agents))
    return [env.step(rng.integers(env.action_space.n, size=shape)) for _ in range(slots)][-1]


def test_every_local_feature():
    env = gfnoma_env.batch_env("sensor", 50, num_primary=1, num_jammers=2)
    step = run_random_policy(env)
    observed, outcome, situation = (
        split_features(env, step.observations),
        step.outcome,
        env.situation(),
    )
    counts = np.stack(
        [(outcome.decoded & (outcome.subchannel == m)).sum(1) for m in range(3)], axis=-1
    )
    index = np.arange(15)
    expected = {
        "has_packet": situation.has_packet,
        "layer": (situation.layer + 1) / 4,
        "last_subchannel": (outcome.subchannel + 1) / 3,
        "last_power": outcome.power_w / 0.9,
        "last_decoded": outcome.decoded,
        "last_rate": np.minimum(outcome.rate_bps / 10e3 / 20, 1),
        "distance": situation.distance_m / 1000,
        "queue_length": situation.queue_length / 4,
        "oldest_age": situation.oldest_age_slots / 7,
        "battery": situation.battery_j / 0.018,
        "decoded_counts": (counts / (counts + 1))[:, None],
        "role": np.stack([index < 1, index >= 13], axis=-1),
        "index": index[:, None] >> np.arange(4) & 1,
    }
    assert set(observed) == {*expected, "last_gains"}
    for name, values in expected.items():
        np.testing.assert_allclose(
            observed[name], np.broadcast_to(values, observed[name].shape), 1e-6
        )
    sent = outcome.transmitted
    gain = np.take_along_axis(observed["last_gains"], outcome.subchannel[..., None], -1)[sent, 0]
    max_snr = outcome.received_power_w[sent] / outcome.power_w[sent] * 0.9 / 10**-11.5
    np.testing.assert_allclose(gain, np.minimum(np.log2(1.0 + max_snr) / 20, 1), 1e-4, 1e-8)

    state, layout = env.state(), gfnoma_env.state_layout(env.config)
    for name in set(layout) & set(observed):
        np.testing.assert_allclose(state[:, layout[name]], observed[name].reshape(50, -1), 1e-6)
    assert state[:, layout["progress"]] == pytest.approx(0.12)


def test_rates_are_the_same_for_every_agent():
    env = gfnoma_env.batch_env("paper", 20, num_jammers=1)
    step = run_random_policy(env)
    scaled = 2 * np.minimum(step.outcome.rate_bps[:, None, :8] / 10e3 / 20, 1) - 1
    np.testing.assert_allclose(step.observations, np.repeat(scaled, 9, axis=1), atol=1e-6)


def test_length_grows_with_log_n_and_distance_shows_only_where_it_is_constant():
    lengths = [gfnoma_env.batch_env(num_devices=n).observation_space.shape[0] for n in (8, 8192)]
    assert lengths == [13, 23]
    assert "distance" not in gfnoma_env.observation_layout(gfnoma_env.scenario("layered"))
    assert "distance" in gfnoma_env.observation_layout("poisson")


def test_nothing_reveals_the_next_fading():
    views = []
    for fading in ("rayleigh", "none", Sampler(lambda u: u[..., 0])):
        env = gfnoma_env.batch_env("poisson", 4, fading=fading)
        env.reset(seed=0)
        views.append((env.step(np.full((4, 64), 32)).observations, env.state()))
    for observations, state in views[1:]:
        assert np.array_equal(observations, views[0][0])
        assert np.array_equal(state, views[0][1])


def test_extreme_fading_stays_inside_the_space():
    fading = Sampler(lambda u: np.where(u[..., 0] < 0.5, 0, 1e9))
    settings = {"fading": fading, "noise_dbm": -250, "path_gain_1m_db": 140}
    env = gfnoma_env.batch_env(gfnoma_env.Config.from_dict(settings), 50)
    step = run_random_policy(env)
    assert step.observations.min() >= 0
    assert step.observations.max() <= 1
    assert np.isfinite([step.rewards, step.outcome.sinr]).all()


@pytest.mark.parametrize("pilots", [None, 7])
def test_every_feedback_feature(pilots):
    config = gfnoma_env.scenario("sensor", reward="age", num_pilots=pilots, num_antennas=2)
    env = gfnoma_env.batch_env(config, 50, observation="feedback")
    local_env = gfnoma_env.batch_env(config, 50)
    step = run_random_policy(env)
    observed, outcome = split_features(env, step.observations), step.outcome
    local = split_features(local_env, run_random_policy(local_env).observations)
    resource = outcome.subchannel * (pilots or 1) + outcome.pilot
    one_hot = resource[..., None] == np.arange(config.num_resources)
    counts = (one_hot & outcome.decoded[..., None]).sum(1, keepdims=True)
    names = "has_packet distance last_power last_decoded queue_length oldest_age battery last_gains"
    expected = {name: local[name] for name in [*names.split(), "information_age"]} | {
        "last_resource": one_hot,
        "decoded_counts": counts / (counts + 1),
        "failures": (one_hot & ~outcome.decoded[..., None]).any(1, keepdims=True),
    }
    assert set(observed) == set(expected)
    for name, values in observed.items():
        np.testing.assert_allclose(values, np.broadcast_to(expected[name], values.shape), 1e-6)
    ages = 16 * observed["information_age"] / (1 - observed["information_age"])
    np.testing.assert_allclose(step.rewards[:, 0], -ages.mean(1) / 12, rtol=1e-5)
    after_reset = split_features(env, env.reset())
    assert not any(after_reset[name].any() for name in ("last_resource", "failures", "last_power"))
    assert after_reset["information_age"] == pytest.approx(1 / 17)
