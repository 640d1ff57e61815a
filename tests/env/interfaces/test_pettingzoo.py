"""PettingZoo's kit, and the behaviour that libraries rely on, on every scenario."""

import copy
import functools
import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from pettingzoo import test as kit
from pettingzoo.utils import parallel_to_aec

import gfnoma_env

parametrize_scenarios = pytest.mark.parametrize("name", gfnoma_env.SCENARIOS)


def run_random_slots(env, slots, seed=0):
    rng = np.random.default_rng(seed)
    steps = []
    for _ in range(slots):
        draws = rng.integers(env.config.num_actions, size=env.max_num_agents)
        steps.append(env.step(dict(zip(env.agents, draws, strict=True))))
    return steps


def collect_sinrs(steps):
    return [[info["sinr"] for info in step[4].values()] for step in steps]


@parametrize_scenarios
def test_pettingzoo_kit(name):
    module = SimpleNamespace(
        env=functools.partial(gfnoma_env.env, name),
        parallel_env=functools.partial(gfnoma_env.parallel_env, name),
    )
    cycles = 2 if name == "massive" else 120
    kit.parallel_api_test(module.parallel_env(), num_cycles=cycles)
    kit.api_test(module.env(max_cycles=cycles), num_cycles=cycles)
    kit.parallel_seed_test(module.parallel_env, num_cycles=cycles)
    kit.seed_test(module.env, num_cycles=cycles)
    kit.max_cycles_test(module)
    kit.state_test(module.env(max_cycles=2), module.parallel_env(max_cycles=2), num_cycles=2)


@parametrize_scenarios
def test_parallel_and_aec_equal_cell_0_of_a_batch(name):
    batch = gfnoma_env.batch_env(name, 5, max_cycles=4)
    parallel = gfnoma_env.parallel_env(name, max_cycles=4)
    aec = gfnoma_env.env(name, max_cycles=4)
    rng = np.random.default_rng(1)
    for seed in (3, None):
        first = batch.reset(seed)[0]
        assert np.array_equal(list(parallel.reset(seed)[0].values()), first)
        aec.reset(seed)
        for _ in range(4):
            actions = rng.integers(batch.action_space.n, size=(5, len(batch.agents)))
            step = batch.step(actions)
            named = dict(zip(batch.agents, actions[0], strict=True))
            observations, rewards, _, truncations, infos = parallel.step(named)
            for action in actions[0]:
                aec.step(action)
            assert np.array_equal(list(observations.values()), step.observations[0])
            assert np.array_equal([aec.observe(a) for a in batch.agents], step.observations[0])
            assert list(rewards.values()) == step.rewards[0].tolist()
            assert aec.rewards == rewards
            assert set(truncations.values()) == {step.truncated}
            for field in ("rate_bps", "sinr", "decoded"):
                expected = getattr(step.outcome, field)[0].tolist()
                assert [info[field] for info in infos.values()] == expected
            assert np.array_equal(parallel.state(), batch.state()[0])


def test_infos_are_empty_at_reset_and_flag_the_last_step():
    env = gfnoma_env.parallel_env(max_cycles=2)
    assert env.reset(seed=0)[1] == {agent: {} for agent in env.possible_agents}
    first, last = run_random_slots(env, 2)
    assert set(first[4]["device_0"]) == {"rate_bps", "sinr", "decoded"}
    assert all(info["TimeLimit.truncated"] is True for info in last[4].values())
    assert len({id(info) for info in last[4].values()}) == 8
    assert not any(last[2].values())
    assert all(last[3].values())
    assert env.agents == []


def test_later_steps_do_not_overwrite_observations():
    env = gfnoma_env.parallel_env()
    env.reset(seed=0)
    observation = run_random_slots(env, 1)[0][0]["device_0"]
    before = observation.copy()
    run_random_slots(env, 3, seed=1)
    assert np.array_equal(observation, before)


def test_max_cycles_can_be_assigned():
    env = gfnoma_env.parallel_env()
    env.reset(seed=0)
    env.max_cycles = 3
    assert [step[3]["device_0"] for step in run_random_slots(env, 3)] == [False, False, True]


@parametrize_scenarios
def test_deepcopy_has_the_same_trajectory(name):
    env = gfnoma_env.parallel_env(name)
    env.reset(seed=5)
    run_random_slots(env, 3)
    clone = copy.deepcopy(env)
    assert collect_sinrs(run_random_slots(clone, 3)) == collect_sinrs(run_random_slots(env, 3))
    env.reset(), clone.reset()
    assert collect_sinrs(run_random_slots(clone, 3)) == collect_sinrs(run_random_slots(env, 3))


def test_pickled_copies_finish_the_episode_identically_and_then_differ():
    env = gfnoma_env.parallel_env()
    env.reset(seed=5)
    run_random_slots(env, 3)
    one, other = (pickle.loads(pickle.dumps(env)) for _ in range(2))
    assert collect_sinrs(run_random_slots(one, 3)) == collect_sinrs(run_random_slots(env, 3))
    one.reset(), other.reset()
    assert collect_sinrs(run_random_slots(one, 3)) != collect_sinrs(run_random_slots(other, 3))
    one.reset(seed=1), other.reset(seed=1)
    assert collect_sinrs(run_random_slots(one, 3)) == collect_sinrs(run_random_slots(other, 3))


def test_import_loads_neither_torch_nor_matplotlib():
    program = (
        "import sys, gfnoma_env; gfnoma_env.parallel_env().reset();"
        "print([name for name in ('torch', 'matplotlib') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


@pytest.mark.parametrize("settings", [{"num_devices": 1}, {"num_devices": 12, "num_primary": 1}])
def test_every_turn_equals_parallel_to_aec(settings):
    def record_turns(env):
        for seed in (0, None):
            env.reset(seed)
            for turn, agent in enumerate(env.agent_iter()):
                observed = env.last()
                env.step(None if observed[3] else turn % 32)
                left = env.agents, env.rewards, env.terminations, env.truncations, env.infos
                yield copy.deepcopy((agent, observed, left, env.agent_selection))

    actual = gfnoma_env.env(max_cycles=3, **settings)
    expected = parallel_to_aec(gfnoma_env.parallel_env(max_cycles=3, **settings))
    np.testing.assert_equal(list(record_turns(actual)), list(record_turns(expected)))
