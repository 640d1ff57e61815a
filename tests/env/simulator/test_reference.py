"""The simulator against the plain float64 model, and what it conserves, on random settings."""

import contextlib

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import gfnoma_env
from gfnoma_env import SCENARIOS, Config, Outcome
from support import reference
from support.strategies import configs, extended_configs

seeds = st.integers(0, 2**70)


def count_matching_slots(config, seed, cell=2):
    """Assert equality with the reference up to an ambiguous slot, and return the slots compared."""
    env = gfnoma_env.batch_env(config, cell + 2)
    rng = np.random.default_rng(seed)
    env.reset(seed)
    env.step(np.zeros((env.num_cells, config.num_agents), int))  # Reset must clear all of this.
    assert all(map(env.observation_space.contains, env.reset()[cell]))
    with contextlib.suppress(reference.RoundingAmbiguityError):
        expected_cell = reference.Cell(config, seed, cell, episode=1)
        while env.slots_left:
            actions = rng.integers(config.num_actions, size=(env.num_cells, config.num_agents))
            rewards, outcome = expected_cell.step(actions[cell], Outcome._fields)
            step = env.step(actions)
            for name, values in outcome.items():
                actual = getattr(step.outcome, name)[cell]
                np.testing.assert_allclose(actual, values, rtol=2e-4, atol=0, err_msg=name)
            scale = np.abs(rewards).max() + config.energy_price * sum(outcome["power_w"])
            np.testing.assert_allclose(step.rewards[cell], rewards, rtol=2e-4, atol=1e-5 * scale)
            assert all(map(env.observation_space.contains, step.observations[cell]))
            assert all(map(env.state_space.contains, env.state()))
    return env.slot


@pytest.mark.parametrize("strategy", [configs, extended_configs])
def test_equals_the_reference(strategy):
    counts = []

    @given(strategy(), seeds)
    @example(Config(num_devices=1, num_subchannels=1, max_cycles=5), 0)
    @example(
        Config(num_devices=200, max_subchannel_power_w=None, min_rate_bps_hz=0, max_cycles=5), 0
    )
    def compare_episode(config, seed):
        counts.append((count_matching_slots(config, seed), config.max_cycles))

    compare_episode()
    compared, total = np.array(counts).T
    assert compared.sum() >= 0.75 * total.sum()
    assert np.mean(compared > 0) >= 0.85


@pytest.mark.parametrize("name", SCENARIOS)
def test_each_scenario_equals_the_reference(name):
    config = gfnoma_env.scenario(name, max_cycles=3 if name == "massive" else 25)
    assert sum(count_matching_slots(config, seed) for seed in range(3)) >= config.max_cycles


@pytest.mark.parametrize("devices", [4, 30])
def test_the_papers_gate_equals_the_reference_where_it_often_opens(devices):
    config = gfnoma_env.scenario(
        "paper",
        num_devices=devices,
        num_subchannels=2 if devices == 4 else 7,
        max_subchannel_power_w=None,
        min_rate_bps_hz=0,
        allow_idle=True,
    )
    assert sum(count_matching_slots(config, seed) for seed in range(3)) > 50


@given(configs(max_devices=40), seeds)
def test_packets_and_energy_are_conserved(config, seed):
    env = gfnoma_env.batch_env(config, 3, max_cycles=40)
    rng = np.random.default_rng(seed)
    devices = np.s_[:, config.roles["device"]]
    env.reset(seed)
    queued = 0
    while env.slots_left:
        before = env.situation()
        outcome = env.step(rng.integers(config.num_actions, size=(3, config.num_agents))).outcome
        queued = queued + outcome.arrived.astype(int) - outcome.overflowed
        assert np.array_equal(queued[devices], before.queue_length[devices])
        assert queued[devices].max() <= config.queue_size
        assert outcome.age_slots.max() < config.deadline_slots
        queued = queued - outcome.decoded - outcome.expired
        if config.battery_j:
            left_j = before.battery_j[devices] - outcome.power_w[devices] * config.slot_s
            assert left_j.min() > -1e-8
            charged_j = np.minimum(left_j + config.harvest_w * config.slot_s, config.battery_j)
            np.testing.assert_allclose(env.situation().battery_j[devices], charged_j, atol=1e-8)
