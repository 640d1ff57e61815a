"""Seeding, copying, assignment and interruption behave the same way in every interface."""

import copy
import itertools
import pickle
import sys
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import gfnoma_env
from gfnoma_env import EpisodeError, InputError
from gfnoma_env.adapters.epymarl import GymmaEnv
from gfnoma_env.adapters.sb3 import SB3VecEnv
from gfnoma_env.aec import GrantFreeAECEnv
from gfnoma_env.gym import GymEnv, GymVectorEnv
from gfnoma_env.parallel import GrantFreeEnv
from support.trajectories import PAIRED_ACTIONS, are_all_different, are_equal

ENV_CLASSES = [GrantFreeEnv, GrantFreeAECEnv, GymEnv, GymVectorEnv, GymmaEnv, SB3VecEnv]
parametrize_classes = pytest.mark.parametrize("env_class", ENV_CLASSES)


def make_env(env_class):
    if issubclass(env_class, GrantFreeAECEnv):
        return env_class(gfnoma_env.parallel_env())
    return env_class(gfnoma_env.scenario()) if issubclass(env_class, GrantFreeEnv) else env_class()


def run_slot(env):
    """Return the reward of one slot."""
    if isinstance(env, GrantFreeEnv):
        return env.step(dict(zip(env.possible_agents, PAIRED_ACTIONS, strict=True)))[1]["device_0"]
    if isinstance(env, GrantFreeAECEnv):
        for action in PAIRED_ACTIONS:
            env.step(action)
        return env.rewards["device_0"]
    return np.ravel(
        env.step(PAIRED_ACTIONS[None] if isinstance(env, GymVectorEnv) else PAIRED_ACTIONS)[1]
    )[0]


def run_slots(env):
    return [run_slot(env) for _ in range(20)]


@parametrize_classes
def test_assigning_config_raises(env_class):
    env = make_env(env_class)
    with pytest.raises(InputError, match="config is read-only"):
        env.config = env.config.replace(noise_dbm=-60)


@parametrize_classes
def test_assigning_max_cycles_and_render_mode_takes_effect(env_class):
    env = make_env(env_class)
    env.max_cycles, env.render_mode = 7, "ansi"
    env.reset()
    run_slot(env)
    assert "Slot 1 of 7" in str(env.render())


@parametrize_classes
def test_reset_rejects_a_setting_and_accepts_an_unknown_option(env_class):
    def reset_with(options):
        if env_class is SB3VecEnv:
            env.set_options(options)
            return env.reset()
        return env.reset(options=options)

    env = make_env(env_class)
    with pytest.raises(InputError, match="cannot change noise_dbm"):
        reset_with({"noise_dbm": -60})
    reset_with({"options": 1})
    assert any(run_slots(env))


@parametrize_classes
def test_assigned_np_random_seeds_the_simulator(env_class):
    def run_episode(seed):
        env = make_env(env_class)
        env.np_random = np.random.default_rng(seed)
        env.reset()
        return run_slots(env)

    assert run_episode(0) == run_episode(0) != run_episode(1)


class ParallelSubclass(GrantFreeEnv):
    pass


class GymSubclass(GymEnv):
    pass


def copy_by_pickle(env):
    return pickle.loads(pickle.dumps(env))


@pytest.mark.parametrize("env_class", [*ENV_CLASSES, ParallelSubclass, GymSubclass])
@pytest.mark.parametrize("copy_env", [copy.deepcopy, copy_by_pickle])
def test_copy_keeps_private_attributes_and_the_episode(env_class, copy_env):
    env = make_env(env_class)
    env._bonus = [3]
    env.reset()
    run_slot(env)
    clone = copy_env(env)
    assert type(clone) is env_class and clone._bonus == [3] and clone._bonus is not env._bonus
    assert run_slots(clone) == run_slots(env)


class GeneratorPolicy:
    """A sampling policy with no `seed` method."""

    def __init__(self):
        self.rng = np.random.default_rng()

    def __call__(self, observations):
        return self.rng.integers(32, size=observations.shape[:2])


class SeedablePolicy(GeneratorPolicy):
    def seed(self, seed):
        self.rng = np.random.default_rng(seed)


class CountingPolicy:
    def reset(self):
        self.call_count = 0

    def __call__(self, observations):
        self.call_count += 1
        return np.tile((PAIRED_ACTIONS + self.call_count) % 32, (len(observations), 1))


def observe_subchannels(local_observations, outcome, situation):
    return outcome.subchannel[..., None].repeat(8, -1).transpose(0, 2, 1)


def make_single_env(others, **settings):
    """Build an environment whose observation is every agent's last sub-channel."""
    observer = gfnoma_env.Observer(observe_subchannels, gymnasium.spaces.Box(-1, 3, (8,)))
    return GymEnv(learners="device_0", others=others, observation=observer, **settings)


def record_subchannels(env):
    return np.array([env.step(0)[0] for _ in range(5)])


parametrize_samplers = pytest.mark.parametrize(
    "others", [None, GeneratorPolicy(), SeedablePolicy()], ids=["default", "generator", "seedable"]
)


@parametrize_samplers
def test_sampling_others_follow_the_reset_seed(others):
    env, records = make_single_env(others), []
    for seed in (0, None, 1, 0, None):
        env.reset(seed=seed)
        records.append(record_subchannels(env))
    assert are_equal(records[:2], records[3:]) and are_all_different(records[:3])


@parametrize_samplers
def test_pickled_others_finish_the_episode_and_then_differ(others):
    env = make_single_env(others)
    env.reset(seed=0)
    env.step(0)
    envs = [env, copy_by_pickle(env), copy_by_pickle(env)]
    records = [record_subchannels(env) for env in envs]
    assert are_equal(records[0], records[1])
    for env in envs:
        env.reset()
    assert are_all_different([record_subchannels(env) for env in envs])


def test_default_others_are_independent_of_default_rng():
    env, match_count = make_single_env(None), 0
    for seed in range(50):
        env.reset(seed=seed)
        user_draws = (np.random.default_rng(seed).random(8) * 4).astype(int)
        match_count += (env.step(0)[0] == user_draws)[1:].sum()
    assert match_count / 350 == pytest.approx(0.25, abs=0.08)


def test_vector_copies_do_not_share_a_stateful_policy():
    policy = CountingPolicy()
    envs = gymnasium.make_vec("gfnoma/layered-single-v0", 3, "sync", others=policy)
    env = gymnasium.make("gfnoma/layered-single-v0", others=CountingPolicy())
    envs.reset(seed=0), env.reset(seed=0)
    assert [envs.step([3] * 3)[1][0] for _ in range(20)] == [env.step(3)[1] for _ in range(20)]
    assert vars(policy) == {}


def test_stateless_policy_is_not_copied():
    class ConstantPolicy:
        def __call__(self, observations):
            return np.full(observations.shape[:2], self.action)

    policy = ConstantPolicy()
    env = make_single_env(policy)
    env.reset(seed=0)
    policy.action = gfnoma_env.encode_actions("layered", 2)
    assert are_equal(env.step(0)[0][1:], 2)


def test_stateful_policy_that_cannot_be_copied_raises():
    policy = CountingPolicy()
    policy.lock = threading.Lock()
    with pytest.raises(InputError, match=r"others.*deepcopy"):
        make_single_env(policy)


def interrupt_at_line(line_index, function):
    """Raise KeyboardInterrupt at the n-th line that runs in the interfaces. Return if it did."""
    package, counter = Path(gfnoma_env.__file__).parent, itertools.count()

    def trace(frame, event, _):
        if Path(frame.f_code.co_filename).parent not in (package, package / "adapters"):
            return None
        if event == "line" and next(counter) == line_index:
            raise KeyboardInterrupt
        return trace

    previous_trace = sys.gettrace()
    sys.settrace(trace)
    try:
        function()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous_trace)
    return False


def test_interrupt_keeps_others_in_step_with_the_simulator():
    env = GymEnv(learners="device_0", others=CountingPolicy())
    env.reset(seed=0)
    expected_sinrs = [env.step(3)[4]["sinr"] for _ in range(3)]
    for line_index in itertools.count():
        env.reset(seed=0)
        if not interrupt_at_line(line_index, lambda: env.step(3)):
            break
        try:
            sinrs = [env.step(3)[4]["sinr"] for _ in range(2)]
        except EpisodeError:
            continue
        assert sinrs in (expected_sinrs[:2], expected_sinrs[1:])
    assert line_index > 10


def test_interrupt_does_not_repeat_an_aec_slot():
    env = gfnoma_env.env(num_devices=2)
    for line_index in itertools.count():
        env.reset(seed=0)
        env.step(0)
        if not interrupt_at_line(line_index, lambda: env.step(0)):
            break
        try:
            env.step(0)
        except EpisodeError:
            continue
        assert env.unwrapped.batch.slot == 1
    assert line_index > 10
