"""The rest of PettingZoo's kit, and what other libraries assume of `parallel_env`."""

import functools
import importlib
import itertools
import math
from types import SimpleNamespace

import numpy as np
import pettingzoo
import pytest
from pettingzoo import test as kit

import gfnoma_env
from gfnoma_env.adapters.agilerl import agilerl_env
from support.trajectories import parametrize_scenarios


@parametrize_scenarios
def test_render_kit(name):
    kit.render_test(functools.partial(gfnoma_env.env, name))


@parametrize_scenarios
@pytest.mark.skipif(
    pettingzoo.__version__.startswith("1.26."), reason="it takes step's None for an observation"
)
def test_bombardment_kit(name):
    kit.bombardment_test(gfnoma_env.env(name), cycles=2 if name == "massive" else 20)


@parametrize_scenarios
def test_performance_kit(name, monkeypatch, capsys):
    clock = SimpleNamespace(time=functools.partial(next, itertools.count(step=0.5)))
    module = importlib.import_module("pettingzoo.test.performance_benchmark")
    monkeypatch.setattr(module, "time", clock)  # It would run for five seconds.
    kit.performance_benchmark(gfnoma_env.env(name, max_cycles=4))
    assert "Finished performance benchmark" in capsys.readouterr().out


@parametrize_scenarios
def test_spaces_and_infos_are_what_wrappers_assume(name):
    env = gfnoma_env.parallel_env(name, max_cycles=1)
    assert env.render_mode is None and env.state_space.is_bounded()
    env.reset(seed=0, options={"options": 1})
    infos = env.step(dict.fromkeys(env.agents, 0))[4]
    assert list(infos) == env.possible_agents
    for agent, info in infos.items():
        assert all(math.isfinite(value) for value in info.values())
        assert env.action_space(agent) is env.action_space(agent)
        assert env.observation_space(agent) is env.observation_space(agent)


@parametrize_scenarios
def test_agilerl_env_changes_only_agent_names(name):
    kit.parallel_api_test(agilerl_env(name, max_cycles=2), num_cycles=3)
    renamed, plain = agilerl_env(name), gfnoma_env.parallel_env(name)
    results = []
    for env in (renamed, plain):
        env.reset(seed=0)
        step = env.step({agent: index % 4 for index, agent in enumerate(env.agents)})
        assert all(list(part) == env.possible_agents for part in step)
        results.append([list(part.values()) for part in step])
    np.testing.assert_equal(*results)
    assert "device1" in renamed.agents and "device_1" not in renamed.agents


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_actions_are_looked_up_by_name(dtype):
    env, clone = gfnoma_env.parallel_env(), gfnoma_env.parallel_env()
    env.reset(seed=0), clone.reset(seed=0)
    actions = {agent: 4 * index for index, agent in enumerate(env.agents)}
    backwards = {agent: dtype(actions[agent]) for agent in reversed(actions)}
    assert env.step(backwards)[4] == clone.step(actions)[4]
