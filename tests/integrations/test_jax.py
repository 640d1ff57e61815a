"""The functional environment under `jit`, `scan` and `vmap`."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box

import gfnoma_env
from gfnoma_env.adapters.jax import JaxEnv
from gfnoma_env.batch.metering import SlotMeter
from support.manual import ROOT, measure_percent_of_optimum, run_page
from support.trajectories import CELL_COUNT, SEED, SLOT_COUNT, are_equal, record_episodes


def observe_queue_lengths(local, outcome, situation):
    return np.stack([local[..., 0], outcome.decoded, situation.queue_length > 0], -1)


CASES = {name: (name, {}) for name in gfnoma_env.SCENARIOS} | {
    "every buffer": (
        "sensor",
        {"fading_correlation": 0.9, "num_antennas": 2, "battery_j": 0.01, "deadline_slots": 3},
    ),
    "paper reward": ("layered", {"reward": "paper"}),
    "fixed positions": ("layered", {"distances_m": [100, 200, 300, 400, 600, 700, 800, 900]}),
    "user functions": (
        "layered",
        {
            "fading": gfnoma_env.Sampler(lambda u: 2 * u[..., 0]),
            "traffic": gfnoma_env.Sampler(lambda u, slot, distance_m: u[..., 0] < 0.7),
            "reward": lambda outcome: outcome.decoded * 1.0,
            "observation": gfnoma_env.Observer(observe_queue_lengths, Box(0, 1, (3,), np.float32)),
        },
    ),
}
parametrize_cases = pytest.mark.parametrize(("name", "settings"), CASES.values(), ids=CASES)


def scan_slots(env, seed, actions):
    def run_slot(state, slot_actions):
        observations, state, *results = env.step(state, slot_actions)
        return state, (observations, *results, env.get_global_state(state))

    observations, state = env.reset(seed)
    return observations, jax.lax.scan(run_slot, state, actions)[1]


def assert_trees_equal(actual, expected):
    jax.tree.map(np.testing.assert_array_equal, actual, expected)


@parametrize_cases
def test_scan_equals_the_batch(name, settings):
    first, second = record_episodes(name, **settings)
    env = JaxEnv(name, CELL_COUNT, max_cycles=SLOT_COUNT, **settings)
    actions = np.concatenate([first.actions, second.actions])
    initial, (observations, rewards, truncated, info, global_states) = jax.jit(
        lambda key: scan_slots(env, key, actions)
    )(jax.random.key(SEED))
    assert are_equal(initial, first.initial_observations)
    for index, step in enumerate(first.steps + second.steps):
        assert are_equal(info["final_observations"][index], step.observations)
        assert are_equal(rewards[index], step.rewards) and truncated[index] == step.truncated
        assert_trees_equal(jax.tree.map(lambda x, i=index: x[i], info["outcome"]), step.outcome)
        assert step.truncated or are_equal(observations[index], step.observations)
    assert are_equal(observations[SLOT_COUNT - 1], second.initial_observations)
    batch = gfnoma_env.batch_env(name, CELL_COUNT, max_cycles=SLOT_COUNT, **settings)
    batch.reset(SEED)
    batch.step(actions[0])
    assert are_equal(global_states[0], batch.state())


@parametrize_cases
def test_nested_vmap_equals_separate_runs(name, settings):
    env = JaxEnv(name, CELL_COUNT, max_cycles=SLOT_COUNT, **settings)
    shape = (3, SLOT_COUNT + 2, CELL_COUNT, len(env.agents))
    actions = np.random.default_rng(0).integers(env.action_space.n, size=shape)
    run = jax.jit(lambda seed, actions: scan_slots(env, seed, actions))
    results = jax.vmap(jax.vmap(run, (None, 0)), (0, None))(jnp.arange(2), actions)
    for seed, index in np.ndindex(2, 3):
        selected = jax.tree.map(lambda x, i=(seed, index): x[i], results)
        assert_trees_equal(selected, run(seed, actions[index]))


def test_vmap_over_states_in_different_slots():
    env, actions = JaxEnv("sensor", 2, max_cycles=2), np.ones((2, 12), int)
    first = env.reset(0)[1]
    states = [first, env.step(first, actions)[1]]
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *states)
    results = jax.vmap(lambda state: env.step(state, actions))(stacked)
    assert results[3].tolist() == [False, True]
    for index, state in enumerate(states):
        selected = jax.tree.map(lambda x, i=index: x[i], results)
        assert_trees_equal(selected, env.step(state, actions))


def test_step_is_pure_on_several_threads():
    env, actions = JaxEnv("layered", 4096, num_threads=2), np.ones((4096, 8), int)
    state = env.reset(5)[1]
    saved = jax.tree.map(np.array, state)
    expected = env.step(state, actions)
    env.step(env.reset(6)[1], actions)
    assert_trees_equal(state, saved)
    assert_trees_equal(pickle.loads(pickle.dumps(env)).step(state, actions), expected)
    batch = gfnoma_env.batch_env("layered", 4096)
    batch.reset(5)
    assert are_equal(expected[0], batch.step(actions).observations)


@pytest.mark.parametrize(
    ("seed", "value"), [(2**70 + 3,) * 2, (np.int64(7), 7), (jax.random.PRNGKey(7), 7), (0, 0)]
)
def test_seed_forms(seed, value):
    env, batch = JaxEnv(), gfnoma_env.batch_env()
    batch.reset(value)
    assert are_equal(env.get_global_state(env.reset(seed)[1]), batch.state())


def test_slots_are_metered():
    env = JaxEnv(num_cells=5)
    with SlotMeter() as meter:
        jax.block_until_ready(scan_slots(env, 0, np.zeros((7, 5, 8), int)))
    assert meter.slot_count == 35


def test_invalid_input_is_named():
    env = JaxEnv()
    state, actions = env.reset(0)[1], jnp.zeros((1, 8), int)
    calls = {
        "seed": lambda: env.reset(-1),
        "one PRNG key": lambda: env.reset(jax.random.split(jax.random.key(0))),
        r"shape \(1, 8\), not int32 of shape \(8,\)": lambda: env.step(state, actions[0]),
        "not float32": lambda: env.step(state, actions + 0.5),
        "device_0 in cell 0": lambda: env.step(state, np.full((1, 8), 2**32)),
        "EnvState": lambda: env.step(jax.random.key(0), actions),
        "state has buffers": lambda: env.step(JaxEnv(num_cells=2).reset(0)[1], actions),
    }
    for message, call in calls.items():
        with pytest.raises(gfnoma_env.InputError, match=message):
            call()
    with pytest.raises(jax.errors.JaxRuntimeError, match="The action of device_3 in cell 0"):
        jax.block_until_ready(env.step(state, actions.at[0, 3].set(-1)))
    assert env.step(state, actions)[1].clock.tolist() == [0, 1]


def test_page_runs(tmp_path):
    run_page(tmp_path, ROOT / "docs/libraries/jax.md")


def test_example_learns(tmp_path):
    assert measure_percent_of_optimum(tmp_path, "jax_ippo") >= 70
