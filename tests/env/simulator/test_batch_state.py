"""Snapshots, interrupts, and the memory limit."""

import tracemalloc

import numpy as np
import pytest

import gfnoma_env
from gfnoma_env import EpisodeError, InputError
from gfnoma_env.batch.env import estimate_memory_bytes


def build_running_env(**settings):
    env = gfnoma_env.batch_env("sensor", 3, **settings)
    env.reset(seed=0)
    return env, np.ones((3, 12), int)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("clock", None),
        ("clock", np.zeros(3, np.int64)),
        ("clock", np.array([1, 0, -5, 10])),
        ("links", None),
        ("battery_j", np.array(["x"] * 36)),
        ("ints", np.zeros((5, 36), np.int32)),
        ("last_sum_mbps", [[0.0], [0.0, 1.0]]),
    ],
)
def test_an_invalid_snapshot_is_rejected_before_any_change(name, value):
    env, actions = build_running_env()
    snapshot = env.snapshot() | {name: value}
    env.step(actions)
    expected = env.snapshot()
    with pytest.raises(InputError, match=name):
        env.restore({key: array for key, array in snapshot.items() if array is not None})
    np.testing.assert_equal(env.snapshot(), expected)


def test_a_slot_is_not_repeated_after_an_interrupt(monkeypatch):
    env, actions = build_running_env()
    step_engine = env._engine.step

    def step_and_interrupt(*arguments):
        step_engine(*arguments)
        raise KeyboardInterrupt  # Python delivers a signal once the compiled kernel has returned.

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(env._engine, "step", step_and_interrupt)
        env.step(actions)
    with pytest.raises(EpisodeError, match="interrupted"):
        env.step(actions)
    env.reset(seed=0)
    assert np.array_equal(env.step(actions).rewards, build_running_env()[0].step(actions).rewards)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("massive", {}),
        ("sensor", {}),
        ("layered", {"reward": lambda outcome: outcome.decoded}),
        ("layered", {"fading": gfnoma_env.Sampler(lambda u: u[..., 0], draws=3)}),
    ],
)
def test_the_memory_estimate_bounds_a_training_loops_peak(name, settings):
    config = gfnoma_env.scenario(name, **settings)
    num_cells = 200_000 // config.num_agents
    gfnoma_env.batch_env(config).reset()  # Loading the kernels is not the batch's memory.
    tracemalloc.start()
    env = gfnoma_env.batch_env(config, num_cells)
    results = [env.reset(seed=0)]
    for _ in range(4):
        results = [results[-1], env.step(np.zeros((num_cells, config.num_agents), int))]
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.6 < peak_bytes / estimate_memory_bytes(config, num_cells) <= 1
