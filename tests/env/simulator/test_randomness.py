"""Draws are a function of (seed, cell, episode, slot, agent, purpose, sub-channel) alone."""

import hashlib

import numpy as np
import pytest
from scipy import stats

import gfnoma_env
from gfnoma_env import SCENARIOS, Sampler

CUSTOM_CHANNEL = {
    "fading": Sampler(lambda u: -np.log(u).mean(-1), draws=2),
    "placement": Sampler(lambda u: (1000 * u[..., 0], 1e-10 * u[..., 1]), draws=2),
}
RELEASED_FIELD_COUNT = 14
EXTENDED = {
    "num_antennas": 3,
    "num_pilots": 4,
    "rate_model": "fixed",
    "blocklength": 50,
    "observation": "feedback",
}
CASES = [*((name, {}) for name in SCENARIOS), ("layered", CUSTOM_CHANNEL), ("layered", EXTENDED)]
parametrize_cases = pytest.mark.parametrize(("name", "settings"), CASES)


def hash_trajectory(env, seed, slots=4, cells=slice(None)):
    """Hash all outputs, under actions that depend only on the cell, agent and slot."""
    parts = [env.reset(seed)[cells].copy()]
    cell, agent = np.indices((env.num_cells, len(env.agents)))
    for slot in range(slots):
        step = env.step((7 * cell + 11 * agent + 5 * slot) % env.action_space.n)
        parts += [
            part[cells].copy()
            for part in (step.observations, step.rewards, *step.outcome[:RELEASED_FIELD_COUNT])
        ]
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()[:16]


def sample_channels(env, seed, action=0):
    """Return distances and |h|² in two slots, [2, slots, cells, agents]."""
    env.reset(seed)
    actions = np.full((env.num_cells, len(env.agents)), action)
    outcomes = [env.step(actions).outcome for _ in range(2)]
    distance_m = np.array([outcome.distance_m for outcome in outcomes], float)
    received = np.array([outcome.received_power_w / outcome.power_w for outcome in outcomes])
    return np.array([distance_m, received / env.config.path_gain(distance_m)])


@parametrize_cases
def test_batch_size_threads_and_buffers_change_nothing(name, settings):
    config = gfnoma_env.scenario(name, **settings)
    cells = 40_000 // config.num_agents
    expected = hash_trajectory(gfnoma_env.batch_env(config, cells, num_threads=1), 3)
    assert hash_trajectory(gfnoma_env.batch_env(config, cells, num_threads=3), 3) == expected
    assert hash_trajectory(gfnoma_env.batch_env(config, cells, copy=False), 3) == expected
    for num_cells in (1, 19):
        part = hash_trajectory(gfnoma_env.batch_env(config, cells), 3, cells=slice(num_cells))
        assert hash_trajectory(gfnoma_env.batch_env(config, num_cells), 3) == part


@pytest.mark.parametrize("settings", [{}, CUSTOM_CHANNEL, {"fading_correlation": 0.9}])
def test_draws_do_not_depend_on_actions(settings):
    env = gfnoma_env.batch_env("poisson", 8, **settings)
    last = []
    for earlier in (0, 13, 32):
        env.reset(seed=1)
        for _ in range(3):
            env.step(np.full((8, 64), earlier))
        last.append(env.step(np.full((8, 64), 9)).outcome)
    for outcome in last[1:]:
        assert all(map(np.array_equal, outcome, last[0]))


def test_fading_follows_the_subchannel_and_not_the_power():
    env = gfnoma_env.batch_env(num_cells=2000)
    low_power, high_power, other_subchannel = (
        sample_channels(env, 0, action)[1].ravel() for action in (0, 7, 8)
    )
    np.testing.assert_allclose(low_power, high_power, rtol=1e-5)
    assert abs(np.corrcoef(low_power, other_subchannel)[0, 1]) < 0.02


def test_draws_are_independent_along_every_key():
    env = gfnoma_env.batch_env(num_cells=20_000, placement="uniform")
    # [seed or episode, purpose, slot, cell, agent], as uniform numbers
    raw = np.array([sample_channels(env, 0), sample_channels(env, None), sample_channels(env, 1)])
    u = np.stack([(raw[:, 0] ** 2 - 100) / (1e6 - 100), np.exp(-raw[:, 1])], axis=1)
    assert stats.kstest(u.ravel()[::7], "uniform").pvalue > 1e-3
    for axis in range(u.ndim):
        moved = np.moveaxis(u, axis, 0)
        pairs = np.histogram2d(moved[:-1].ravel(), moved[1:].ravel(), 16)[0]
        assert stats.chisquare(pairs.ravel()).pvalue > 1e-3


def test_seeds_and_episodes_share_no_cell():
    env = gfnoma_env.batch_env(num_cells=500)
    cells = np.concatenate(
        [sample_channels(env, seed)[0, 0] for seed in (0, None, 1, None, 2, 2**64)]
    )
    assert len(np.unique(cells, axis=0)) == len(cells)


def test_a_seed_restarts_and_no_seed_continues():
    env = gfnoma_env.batch_env()
    first, second = hash_trajectory(env, 4), hash_trajectory(env, None)
    assert first != second
    assert (hash_trajectory(env, 4, slots=4), hash_trajectory(env, None)) == (first, second)
    assert hash_trajectory(gfnoma_env.batch_env(), None) != hash_trajectory(
        gfnoma_env.batch_env(), None
    )


def test_cells_with_one_id_share_their_draws():
    plain = sample_channels(gfnoma_env.batch_env(num_cells=3), 0)
    shared = sample_channels(gfnoma_env.batch_env(num_cells=3, cell_ids=[2, 0, 2]), 0)
    assert np.array_equal(shared, plain[:, :, [2, 0, 2]])


def hash_scenarios():
    return {name: hash_trajectory(gfnoma_env.batch_env(name, 3), 0, slots=40) for name in SCENARIOS}


def test_trajectories_are_those_of_the_scenarios_versions():
    """Any machine gives these bits. A scenario whose dynamics change needs a new version."""
    assert hash_scenarios() == {
        "layered": "7261697bcb2fba10",
        "paper": "c79b56220a8e5c50",
        "poisson": "8c87a937282010a8",
        "sensor": "9987493d62914788",
        "massive": "cf3213d5a3a1dc59",
        "semi": "cae81a492adba391",
        "jammer": "4562ae1012c5e9b7",
        "anonymous": "5b78a93b05276822",
        "freshness": "f1c8ee6109fad0b6",
        "factory": "10e73f0242257cc6",
    }
