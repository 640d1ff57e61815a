"""RLlib. Ray probes the network at startup, so these tests require a loopback-only namespace."""

import socket

import numpy as np
import pytest

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    pytest.fail("Run `make test-rllib`, which gives Ray only loopback.", pytrace=False)

from ray.rllib.env.env_context import EnvContext
from ray.rllib.utils.pre_checks.env import check_multiagent_environments

from gfnoma_env.adapters.rllib import RLlibEnv
from support.manual import ROOT, measure_percent_of_optimum, run_page
from support.trajectories import (
    SEED,
    SLOT_COUNT,
    are_all_different,
    are_equal,
    parametrize_scenarios,
    record_episodes,
)


@parametrize_scenarios
def test_env_passes_the_checker_and_equals_the_batch(name):
    env = RLlibEnv({"scenario": name, "max_cycles": SLOT_COUNT})
    check_multiagent_environments(env)
    for seed, episode in zip((SEED, None), record_episodes(name), strict=True):
        observations, _ = env.reset(seed=seed)
        assert are_equal(
            [observations[agent] for agent in env.possible_agents], episode.initial_observations[0]
        )
        for actions, step in zip(episode.actions, episode.steps, strict=True):
            named = dict(zip(env.possible_agents, actions[0].astype(np.int32), strict=True))
            observations, rewards, terminated, truncated, _ = env.step(named)
            assert are_equal(list(observations.values()), step.observations[0])
            assert are_equal(list(rewards.values()), step.rewards[0])
            assert (terminated["__all__"], truncated["__all__"]) == (False, step.truncated)


def test_copies_on_different_runners_differ():
    def get_first_observation(runner, copy):
        env = RLlibEnv(EnvContext({"scenario": "poisson"}, worker_index=runner))
        return list(env.reset(seed=SEED + runner + copy)[0].values())  # As RLlib seeds them.

    assert are_all_different(
        [get_first_observation(runner, copy) for runner in (1, 2) for copy in (0, 1)]
    )


def test_render_takes_the_wrappers_argument():
    env = RLlibEnv({"render_mode": "ansi"})
    assert "sub-channel 3" in env.render()


def test_page_runs(tmp_path):
    run_page(tmp_path, ROOT / "docs/libraries/rllib.md")


def test_example_learns(tmp_path):
    assert measure_percent_of_optimum(tmp_path, "rllib_ppo") >= 70
