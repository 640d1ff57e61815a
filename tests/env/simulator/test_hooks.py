"""User-defined receivers and traffic."""

import copy
import runpy
from pathlib import Path

import numpy as np
import pytest

import gfnoma_env
from gfnoma_env import FAILURE_CAUSES, InputError, Sampler

EXAMPLE = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "own_receiver.py"))


def run_slots(config, num_cells=40, slot_count=20):
    env, rng = gfnoma_env.batch_env(config, num_cells), np.random.default_rng(0)
    env.reset(seed=0)
    for _ in range(slot_count):
        situation = env.situation()
        yield situation, env.step(rng.integers(config.num_actions, size=situation.layer.shape))


@pytest.mark.parametrize("observation", ["local", "feedback"])
def test_the_example_receiver_reproduces_a_sic_depth_of_two(observation):
    cell = gfnoma_env.scenario(
        "sensor", arrival_rate=9, noise_dbm=-110, harvest_w=0.5, observation=observation
    ).replace(max_subchannel_power_w=2)
    custom = cell.replace(receiver=EXAMPLE["decode_two_packets"])
    built_in, causes = cell.replace(max_sic_depth=2), set()
    for (before, step), expected in zip(run_slots(custom), run_slots(built_in), strict=True):
        actual = [*before, step.observations, step.rewards, *step.outcome]
        situation, step = expected
        expected = [*situation, step.observations, step.rewards, *step.outcome]
        for actual_values, expected_values in zip(actual, expected, strict=True):
            np.testing.assert_allclose(actual_values, expected_values, rtol=1e-5)
        causes.update(FAILURE_CAUSES[index] for index in step.outcome.failure.flat)
    assert causes == {"none", "power_constraint", "sic_depth", "outage"}


def test_a_receiver_decides_in_any_order_from_the_channels_and_its_uniforms():
    calls = []

    def decode_at_random(signals):
        calls.append(signals)
        return signals.decodable & (signals.uniforms < 0.5), np.full(signals.pilot.shape, 3.0)

    config = gfnoma_env.scenario(
        "poisson", receiver=decode_at_random, num_antennas=3, num_pilots=2, num_jammers=1
    )
    for _, step in run_slots(config, slot_count=3):
        signals, outcome = calls.pop(), step.outcome
        assert np.array_equal(outcome.decoded, signals.decodable & (signals.uniforms < 0.5))
        assert np.array_equal(outcome.pilot, signals.pilot)
        np.testing.assert_allclose(outcome.rate_bps, 20e3 * outcome.decoded, rtol=1e-6)
        power_w = (np.abs(signals.channel) ** 2).sum(-1)
        np.testing.assert_allclose(power_w, outcome.received_power_w, rtol=1e-5)
        counts = (outcome.decoded[..., None] & (outcome.subchannel[..., None] == range(4))).sum(1)
        observed = step.observations[:, 0, gfnoma_env.observation_layout(config)["decoded_counts"]]
        np.testing.assert_allclose(observed, counts / (counts + 1), rtol=1e-6)
    assert not calls


@pytest.mark.parametrize("redraw_positions", ["slot", "episode"])
def test_traffic_follows_the_slot_and_the_positions_of_that_slot(redraw_positions):
    traffic = Sampler(lambda u, slot, distance_m: (distance_m > 500) ^ bool(slot % 2))
    config = gfnoma_env.scenario(
        placement="uniform", traffic=traffic, redraw_positions=redraw_positions, num_primary=1
    )
    for situation, step in run_slots(config, slot_count=4):
        expected = (situation.distance_m > 500) ^ bool(situation.slot % 2)
        expected[:, 0] = True
        assert np.array_equal(step.outcome.arrived, expected)


def test_traffic_draws_are_keyed_by_cell_and_give_each_device_its_rate():
    rates = np.linspace(0.1, 0.8, 8)
    config = gfnoma_env.scenario(traffic=Sampler(lambda u, *_: u[..., 0] < rates))
    large, small = (
        np.array([step.outcome.arrived for _, step in run_slots(config, cells)])
        for cells in (500, 2)
    )
    np.testing.assert_allclose(large.mean((0, 1)), rates, atol=0.02)
    assert np.array_equal(large[:, :2], small)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"receiver": lambda s: s.decodable}, r"receiver function.*\(decoded, sinr\)"),
        ({"receiver": lambda s: (~s.decodable, s.power_w)}, "decoded device_.* did not transmit"),
        ({"receiver": lambda s: (s.decodable, s.power_w * np.nan)}, r"receiver \(sinr\).*nan"),
        ({"receiver": lambda s: (s.decodable / 2, s.power_w)}, "booleans"),
        ({"receiver": lambda s: (s.decodable, s.power_w, s.pilot + 7)}, r"receiver \(failure\)"),
        ({"traffic": Sampler(lambda u, slot, _: u[..., 0] * bool(slot))}, "traffic.*booleans"),
        ({"traffic": Sampler(lambda u, slot, _: 0 * (u if slot else u[..., 0]))}, "traffic.*shape"),
    ],
)
def test_an_invalid_result_is_named_and_changes_nothing(settings, message):
    env = gfnoma_env.batch_env("sensor", 4, **settings)
    env.reset(seed=0)
    control = copy.deepcopy(env)
    with pytest.raises(InputError, match=message):
        env.step(np.zeros((4, 12), int))
    assert env.slots_left == control.slots_left
    assert np.array_equal(env.state(), control.state())
