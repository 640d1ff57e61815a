"""Stable-Baselines3: its checker, the native `VecEnv`, and the stock SuperSuit recipe."""

import gymnasium
import numpy as np
import pytest
import supersuit
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecCheckNan, VecMonitor, VecNormalize

import gfnoma_env
from gfnoma_env.adapters.sb3 import SB3VecEnv
from support.trajectories import (
    CELL_COUNT,
    PAIRED_ACTIONS,
    SEED,
    SLOT_COUNT,
    are_all_different,
    are_equal,
    parametrize_scenarios,
    record_episodes,
)

torch.set_num_threads(1)
FIELDS = ("rate_bps", "sinr", "decoded")


def make_stock_env(cell, copies):
    vector = supersuit.pettingzoo_env_to_vec_env_v1(cell)
    return supersuit.concat_vec_envs_v1(vector, copies, base_class="stable_baselines3")


def make_native_env(cell, copies):
    return SB3VecEnv(cell.config, copies, info_keywords=FIELDS)


parametrize_factories = pytest.mark.parametrize("make_vec_env", [make_stock_env, make_native_env])


@parametrize_scenarios
@pytest.mark.parametrize("form", ["", "-single"])
def test_sb3_env_checker_passes(name, form):
    check_env(gymnasium.make(f"gfnoma/{name}{form}-v0"))


def assert_matches_episodes(env, observations, results, cells):
    def flatten_cells(array):
        return array[:cells].reshape(env.num_envs, *array.shape[2:])

    for episode in results:
        assert are_equal(observations, flatten_cells(episode.initial_observations))
        for actions, step in zip(episode.actions, episode.steps, strict=True):
            observations, rewards, dones, infos = env.step(flatten_cells(actions))
            assert are_equal(rewards, flatten_cells(step.rewards)) and are_equal(
                dones, step.truncated
            )
            assert len({id(info) for info in infos}) == env.num_envs
            for field in FIELDS:
                assert are_equal(
                    [info[field] for info in infos], flatten_cells(getattr(step.outcome, field))
                )
            assert {info.get("TimeLimit.truncated", False) for info in infos} == {step.truncated}
            last = [info["terminal_observation"] for info in infos] if dones[0] else observations
            assert are_equal(last, flatten_cells(step.observations))


@parametrize_scenarios
def test_native_equals_the_batch(name):
    env = SB3VecEnv(name, CELL_COUNT, info_keywords=FIELDS, max_cycles=SLOT_COUNT)
    env.seed(SEED)
    assert_matches_episodes(env, env.reset(), record_episodes(name), CELL_COUNT)


@parametrize_scenarios
def test_supersuit_equals_cell_0_of_the_batch(name):
    env = make_stock_env(gfnoma_env.parallel_env(name, max_cycles=SLOT_COUNT), 1)
    assert_matches_episodes(env, env.venv.reset(seed=SEED)[0], record_episodes(name), 1)


@parametrize_factories
def test_copies_differ_even_after_an_earlier_reset(make_vec_env):
    cell = gfnoma_env.parallel_env()
    cell.reset(seed=0)
    env = make_vec_env(cell, 4)
    env.reset()
    infos = env.step(np.tile(PAIRED_ACTIONS, 4))[3]
    assert are_all_different(np.reshape([info["sinr"] for info in infos], (4, 8)))


@parametrize_factories
def test_ppo_bootstraps_at_the_end_of_an_episode(make_vec_env):
    class RewardRecorder(BaseCallback):
        def _on_step(self):
            env_rewards.append(self.locals["rewards"].copy())
            return True

        def _on_rollout_end(self):
            buffer_rewards.extend(self.model.rollout_buffer.rewards.copy())

    env_rewards, buffer_rewards = [], []
    env = make_vec_env(gfnoma_env.parallel_env(max_cycles=2), 2)
    PPO("MlpPolicy", env, n_steps=4, batch_size=64, n_epochs=1).learn(64, RewardRecorder())
    assert (np.array(env_rewards) != buffer_rewards).all(1).tolist() == [False, True, False, True]


def test_seeded_ppo_is_reproducible():
    def train_weights(seed):
        model = PPO("MlpPolicy", SB3VecEnv(num_cells=2), n_steps=4, n_epochs=1, seed=seed)
        return model.learn(64).policy.parameters_to_vector()

    assert are_equal(train_weights(0), train_weights(0)) and are_all_different(
        [train_weights(0), train_weights(1)]
    )


def test_vector_wrappers_end_every_episode():
    env = VecNormalize(VecMonitor(VecCheckNan(SB3VecEnv(num_cells=2, max_cycles=3))))
    env.reset()
    steps = [env.step(np.tile(PAIRED_ACTIONS, 2)) for _ in range(3)]
    assert steps[2][2].dtype == bool and not env.returns.any()
    assert {info["episode"]["l"] for info in steps[2][3]} == {3}
    model = PPO("MlpPolicy", env, n_steps=4)
    assert evaluate_policy(model, env, 16, return_episode_rewards=True)[1] == [3] * 16


def test_one_role_can_learn_against_a_fixed_other():
    devices, [episode, _] = slice(0, 2), record_episodes("jammer", learners=slice(0, 2))
    env = SB3VecEnv("jammer", CELL_COUNT, learners="device", others=[0, 0, 1])
    env.seed(SEED)
    assert are_equal(
        env.reset(), episode.initial_observations[:, devices].reshape(2 * CELL_COUNT, -1)
    )
    rewards = env.step(episode.actions[0][:, devices].ravel())[1]
    assert are_equal(rewards, episode.steps[0].rewards[:, devices].ravel())


def test_dqn_finds_the_free_subchannel():
    other_actions = gfnoma_env.encode_actions("layered", [0, 0, 0, 1, 1, 3, 3, 3], 3)
    options = {"learners": "device_0", "others": other_actions, "reward_sharing": "individual"}
    env = SB3VecEnv(num_cells=32, **options)
    settings = {"learning_rate": 3e-3, "batch_size": 128, "exploration_fraction": 1.0}
    model = DQN("MlpPolicy", env, gamma=0, train_freq=1, seed=0, **settings).learn(10_000)
    actions, _ = model.predict(env.reset(), deterministic=True)
    assert set(gfnoma_env.decode_actions(env.config, actions).subchannel) == {2}


@pytest.mark.parametrize(("algorithm", "form"), [(PPO, ""), (DQN, "-single")])
def test_algorithms_take_the_gymnasium_ids(algorithm, form):
    env = gymnasium.make(f"gfnoma/semi{form}-v0")
    action, _ = algorithm("MlpPolicy", env, seed=0).predict(env.reset(seed=0)[0])
    assert env.step(action)[0] in env.observation_space


def test_rendering_tiles_the_cells():
    env = SB3VecEnv(num_cells=2, render_mode="rgb_array")
    env.reset()
    assert env.render().shape == (960, 960, 3)
    env = SB3VecEnv(num_cells=2, render_mode="ansi")
    env.reset()
    assert "sub-channel 3" in env.render()


def test_invalid_use_raises():
    env = SB3VecEnv(num_cells=2)
    env.reset()
    with pytest.raises(gfnoma_env.InputError, match=r"shape \(16,\)"):
        env.step(np.zeros(8, int))
    with pytest.raises(gfnoma_env.InputError, match="max_cycles cannot be set"):
        env.set_attr("max_cycles", 3)
    with pytest.raises(gfnoma_env.InputError, match="Did you mean 'rate_bps'"):
        SB3VecEnv(info_keywords=["rate"])
