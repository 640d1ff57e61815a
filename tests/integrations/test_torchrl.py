"""The batched `EnvBase`, and TorchRL's PettingZoo wrapper."""

import copy

import numpy as np
import pytest
import torch
from torchrl.envs import (
    PettingZooWrapper,
    RewardSum,
    StepCounter,
    TransformedEnv,
    check_env_specs,
)

import gfnoma_env
from gfnoma_env.adapters.torchrl import GROUPS, TorchRLEnv
from support.manual import ROOT, measure_percent_of_optimum, run_page
from support.trajectories import (
    CELL_COUNT,
    SEED,
    SLOT_COUNT,
    are_all_different,
    are_equal,
    parametrize_scenarios,
    record_episodes,
)

# The stock wrapper warns for every PettingZoo version except one old release.
pytestmark = pytest.mark.filterwarnings("ignore:PettingZoo in TorchRL is tested using version")


def make_stock_env(name, **settings):
    cell = gfnoma_env.parallel_env(name, **settings)
    groups = {
        GROUPS[role]: cell.possible_agents[agent_slice]
        for role, agent_slice in cell.config.roles.items()
    }
    return PettingZooWrapper(cell, group_map=groups)


@parametrize_scenarios
@pytest.mark.parametrize("return_state", [False, True])
def test_env_specs_check_passes(name, return_state):
    check_env_specs(TorchRLEnv(name, 2, return_state=return_state))


@parametrize_scenarios
def test_env_specs_check_passes_on_the_stock_wrapper(name):
    check_env_specs(make_stock_env(name))


@parametrize_scenarios
@pytest.mark.parametrize("native", [True, False])
def test_equals_the_batch(name, native):
    env = (
        TorchRLEnv(name, CELL_COUNT, max_cycles=SLOT_COUNT)
        if native
        else make_stock_env(name, max_cycles=SLOT_COUNT)
    )
    cells = slice(None) if native else 0
    agent_slices = {
        GROUPS[role]: agent_slice for role, agent_slice in gfnoma_env.scenario(name).roles.items()
    }
    if native:
        env.set_seed(SEED)
    data = env.reset() if native else env.reset(seed=SEED)
    for episode in record_episodes(name):
        for group, agent_slice in agent_slices.items():
            assert are_equal(
                data[group, "observation"], episode.initial_observations[cells, agent_slice]
            )
        for actions, step in zip(episode.actions, episode.steps, strict=True):
            for group, agent_slice in agent_slices.items():
                data[group, "action"] = torch.from_numpy(actions[cells, agent_slice])
            results, data = env.step_and_maybe_reset(data)
            after = results["next"]
            assert are_equal(after["done"], step.truncated) and are_equal(
                after["truncated"], step.truncated
            )
            assert not after["terminated"].any()
            for group, agent_slice in agent_slices.items():
                assert are_equal(after[group, "observation"], step.observations[cells, agent_slice])
                assert are_equal(after[group, "reward"][..., 0], step.rewards[cells, agent_slice])
                if native:
                    assert are_equal(
                        after[group, "info", "sinr"][..., 0], step.outcome.sinr[:, agent_slice]
                    )


def test_state_equals_the_batch_state():
    env, batch = (
        TorchRLEnv("sensor", 2, seed=1, return_state=True),
        gfnoma_env.batch_env("sensor", 2),
    )
    batch.reset(1)
    data = env.rand_step(env.reset())
    assert are_equal(data["state"], batch.state())
    batch.step(data["devices", "action"].numpy())
    assert are_equal(data["next", "state"], batch.state())


def test_transforms_sum_whole_episodes_and_cells_differ():
    env = TransformedEnv(TorchRLEnv(num_cells=4, seed=0, max_cycles=5), RewardSum())
    after = env.rollout(10, break_when_any_done=False)["next", "devices"]
    returns = after["episode_reward"][:, 4::5, 0, 0]
    assert np.allclose(returns, after["reward"][..., 0, 0].reshape(4, 2, 5).sum(-1))
    assert are_all_different(returns.flatten())


def test_step_counter_can_end_episodes_early():
    env = TransformedEnv(TorchRLEnv(num_cells=2), StepCounter(3))
    done = env.rollout(6, break_when_any_done=False)["next", "done"]
    assert done[0, :, 0].tolist() == [False, False, True] * 2


def test_one_role_can_learn_against_fixed_others():
    env = TorchRLEnv("jammer", 2, learners="jammer", others=[1, 3, 0])
    check_env_specs(env)
    assert env.group_map == {"jammers": ["jammer_0"]}
    assert env.rollout(20)["next", "jammers", "reward"].mean() < 0


def test_partial_reset_raises():
    env = TorchRLEnv(num_cells=2)
    data = env.reset().set("_reset", torch.tensor([[True], [False]]))
    with pytest.raises(gfnoma_env.InputError, match="reset together"):
        env.reset(data)


def test_reset_seed_and_np_random_seed_the_simulator():
    def get_state(reset_seed=None, generator_seed=None):
        env = TorchRLEnv(num_cells=2, return_state=True)
        env.np_random = np.random.default_rng(generator_seed)
        return TransformedEnv(env, RewardSum()).reset(seed=reset_seed)["state"]

    batch = gfnoma_env.batch_env(num_cells=2)
    batch.reset(0)
    assert are_equal(get_state(reset_seed=0), batch.state())
    assert are_equal(get_state(generator_seed=1), get_state(generator_seed=1))


def test_changing_settings_raises():
    env = TorchRLEnv()
    with pytest.raises(gfnoma_env.InputError, match="config is read-only"):
        env.config = env.config.replace(noise_dbm=-60)
    for arguments in ({"noise_dbm": -60}, {"options": {"noise_dbm": -60}}):
        with pytest.raises(gfnoma_env.InputError, match="cannot change noise_dbm"):
            env.reset(**arguments)


def test_deepcopy_keeps_private_attributes_and_the_seed():
    env = TorchRLEnv(seed=0, return_state=True)
    env._bonus = 3
    clone = copy.deepcopy(env)
    assert clone._bonus == 3 and are_equal(clone.reset()["state"], env.reset()["state"])


def test_page_runs(tmp_path):
    run_page(tmp_path, ROOT / "docs/libraries/torchrl.md")


def test_example_learns(tmp_path):
    assert measure_percent_of_optimum(tmp_path, "torchrl_ippo") >= 70
