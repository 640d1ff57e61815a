"""`max_episode_steps`, `TimeLimit` and `max_cycles` all set the episode length."""

import itertools

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TimeAwareObservation, TimeLimit

from gfnoma_env.errors import NoEffectWarning
from support.trajectories import PAIRED_ACTIONS

parametrize_lengths = pytest.mark.parametrize(
    ("options", "expected_length"),
    [
        ({}, 100),
        ({"max_episode_steps": 500}, 500),
        ({"max_episode_steps": 7}, 7),
        ({"max_cycles": 500}, 500),
        ({"max_cycles": 7}, 7),
        ({"max_cycles": 500, "max_episode_steps": 7}, 7),
    ],
)


def measure_episode_length(env):
    env.reset(seed=0)
    action = env.action_space.sample()
    return next(length for length in itertools.count(1) if np.all(env.step(action)[3]))


@parametrize_lengths
@pytest.mark.parametrize("form", ["", "-single", "-gymma"])
def test_make_sets_length_and_spec(form, options, expected_length):
    env = gymnasium.make(f"gfnoma/layered{form}-v0", **options)
    assert env.spec.max_episode_steps == expected_length
    assert [measure_episode_length(env) for _ in range(2)] == [expected_length] * 2
    assert env.unwrapped.config.max_cycles == expected_length
    assert measure_episode_length(gymnasium.make(env.spec)) == expected_length


@parametrize_lengths
@pytest.mark.parametrize("mode", ["vector_entry_point", "sync"])
def test_make_vec_sets_length(mode, options, expected_length):
    envs = gymnasium.make_vec("gfnoma/layered-v0", 2, mode, **options)
    assert measure_episode_length(envs) == expected_length


@parametrize_lengths
def test_time_aware_observation_reaches_one_at_truncation(options, expected_length):
    env = TimeAwareObservation(gymnasium.make("gfnoma/layered-v0", **options), normalize_time=True)
    env.reset(seed=0)
    steps = [env.step(env.action_space.sample()) for _ in range(expected_length)]
    assert steps[-1][3] and steps[-1][0][-1] == 1


def test_limit_above_explicit_max_cycles_warns():
    env = gymnasium.make("gfnoma/layered-v0", max_cycles=5, max_episode_steps=9)
    with pytest.warns(NoEffectWarning, match="max_episode_steps=9.*max_cycles=5"):
        assert measure_episode_length(env) == 5


def test_time_limit_of_another_environment_is_ignored():
    class OuterEnv(gymnasium.Env):
        def reset(self, *, seed=None, options=None):
            return measure_episode_length(gymnasium.make("gfnoma/layered-v0")), {}

    assert TimeLimit(OuterEnv(), 3).reset()[0] == 100


@pytest.mark.parametrize("time_limit", [25, 130])
def test_epymarl_time_limit_is_not_terminal_and_last_info_covers_the_episode(time_limit):
    env = TimeLimit(gymnasium.make("gfnoma/layered-gymma-v0"), time_limit)
    for seed in (0, None):
        env.reset(seed=seed)
        steps = [env.step(PAIRED_ACTIONS) for _ in range(time_limit)]
        infos = [step[4] for step in steps]
        expected_flags = [False] * (time_limit - 1) + [True]
        assert [step[3] for step in steps] == expected_flags
        assert [info["episode_limit"] for info in infos] == expected_flags
        assert infos[-1]["episode_decoded"] == sum(info["decoded"] for info in infos) > 0
        mean_rate_bps = np.mean([info["rate_bps"] for info in infos])
        assert infos[-1]["episode_rate_bps"] == pytest.approx(mean_rate_bps)
