"""SuperSuit's wrappers around `parallel_env`."""

import runpy

import numpy as np
import pytest
import supersuit

import gfnoma_env
from support.manual import ROOT
from support.trajectories import PAIRED_ACTIONS, are_all_different, are_equal

ACTIONS = {f"device_{index}": action for index, action in enumerate(PAIRED_ACTIONS)}


def test_frame_skip_sums_the_rewards_of_two_slots():
    env, reference = (
        supersuit.frame_skip_v0(gfnoma_env.parallel_env(), 2),
        gfnoma_env.parallel_env(),
    )
    env.reset(seed=0), reference.reset(seed=0)
    expected = sum(reference.step(ACTIONS)[1]["device_0"] for _ in range(2))
    assert env.step(ACTIONS)[1]["device_0"] == expected > 0


def test_random_frame_skip_follows_the_seed():
    def record_slots(seed):
        env.reset(seed=seed)
        return [env.step(ACTIONS) and env.unwrapped.batch.slot for _ in range(15)]

    env = supersuit.frame_skip_v0(gfnoma_env.parallel_env(), (1, 4))
    assert record_slots(0) == record_slots(0) != record_slots(1)


def test_black_death_runs_several_episodes():
    env = supersuit.black_death_v3(gfnoma_env.parallel_env(max_cycles=2))
    env = supersuit.pettingzoo_env_to_vec_env_v1(env)
    env.reset(seed=0)
    truncations = [env.step(np.zeros(8, int))[3].all() for _ in range(6)]
    assert truncations == [False, False, True] * 2


@pytest.mark.filterwarnings("ignore:This process.*fork:DeprecationWarning")
def test_example_seeds_every_cell_differently_with_any_process_count():
    def record_sinrs(num_cpus):
        env = example["make_vec_env"](4, num_cpus, seed=0)
        try:
            env.reset()
            return np.reshape([info["sinr"] for info in env.step(actions)[3]], (4, 8))
        finally:
            env.close()

    actions = np.tile(PAIRED_ACTIONS, 4)
    example = runpy.run_path(str(ROOT / "examples/sb3_supersuit.py"))
    sinrs = record_sinrs(2)
    assert are_all_different(sinrs) and are_equal(sinrs, record_sinrs(1))


def test_empty_step_is_legal_only_after_the_last_slot():
    env = gfnoma_env.parallel_env(max_cycles=1)
    with pytest.raises(gfnoma_env.EpisodeError):
        env.step({})
    env.reset(seed=0)
    with pytest.raises(gfnoma_env.InputError, match="device_0"):
        env.step({})
    env.step(ACTIONS)
    assert env.step({}) == ({}, {}, {}, {}, {})
