"""The Gymnasium ids: conformance, equality with the batch, and the agents that do not learn."""

import copy
import pickle

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import vector as vector_wrappers

import gfnoma_env
from support.trajectories import (
    CELL_COUNT,
    SEED,
    SLOT_COUNT,
    are_all_different,
    are_equal,
    parametrize_scenarios,
    record_episodes,
)

parametrize_forms = pytest.mark.parametrize("form", ["", "-single"])


def get_learner_slice(name, form):
    devices = gfnoma_env.scenario(name).roles["device"]
    return slice(devices.start, devices.start + 1) if form else devices


def make_constant_actions(name):
    return [1] * gfnoma_env.scenario(name).num_agents


def collect_sinrs(env, slots=5):
    action = np.zeros(env.action_space.shape, int)
    return np.array([env.step(action)[4]["sinr"] for _ in range(slots)])


@parametrize_scenarios
@parametrize_forms
def test_gymnasium_env_checker_passes(name, form):
    env = gymnasium.make(f"gfnoma/{name}{form}-v0")
    check_env(env.unwrapped, skip_render_check=name != "jammer")


@parametrize_scenarios
@parametrize_forms
def test_env_equals_cell_0_of_the_batch(name, form):
    agent_slice = get_learner_slice(name, form)
    env = gymnasium.make(
        f"gfnoma/{name}{form}-v0", max_cycles=SLOT_COUNT, others=make_constant_actions(name)
    )
    for seed, episode in zip(
        (SEED, None), record_episodes(name, learners=agent_slice), strict=True
    ):
        observation, info = env.reset(seed=seed)
        assert (
            are_equal(observation, episode.initial_observations[0, agent_slice].ravel())
            and info == {}
        )
        for actions, step in zip(episode.actions, episode.steps, strict=True):
            action = actions[0, agent_slice].reshape(env.action_space.shape)
            observation, reward, terminated, truncated, info = env.step(action)
            assert are_equal(observation, step.observations[0, agent_slice].ravel())
            assert (reward, terminated) == (step.rewards[0, agent_slice.start], False)
            assert truncated is step.truncated
            assert are_equal(np.ravel(info["sinr"]), step.outcome.sinr[0, agent_slice])


@parametrize_scenarios
@parametrize_forms
def test_vector_env_equals_the_batch_and_resets_on_the_next_step(name, form):
    agent_slice = get_learner_slice(name, form)
    envs = gymnasium.make_vec(
        f"gfnoma/{name}{form}-v0",
        CELL_COUNT,
        max_cycles=SLOT_COUNT,
        others=make_constant_actions(name),
    )
    assert type(envs).__name__ == "GymVectorEnv"
    observations, _ = envs.reset(seed=SEED)
    for episode in record_episodes(name, learners=agent_slice):
        assert are_equal(
            observations, episode.initial_observations[:, agent_slice].reshape(CELL_COUNT, -1)
        )
        for actions, step in zip(episode.actions, episode.steps, strict=True):
            learner_actions = actions[:, agent_slice].reshape(envs.action_space.shape)
            observations, rewards, terminated, truncated, infos = envs.step(learner_actions)
            assert observations in envs.observation_space
            assert are_equal(
                observations, step.observations[:, agent_slice].reshape(CELL_COUNT, -1)
            )
            assert are_equal(rewards, step.rewards[:, agent_slice.start]) and rewards.shape == (
                CELL_COUNT,
            )
            assert are_equal(truncated, [step.truncated] * CELL_COUNT) and not terminated.any()
            assert are_equal(
                infos["sinr"].reshape(CELL_COUNT, -1), step.outcome.sinr[:, agent_slice]
            )
        observations, rewards, _, truncated, infos = envs.step(envs.action_space.sample())
        assert not rewards.any() and not truncated.any() and infos == {}


@parametrize_forms
def test_native_vector_env_matches_sync_vector_env(form):
    native, stock = (
        gymnasium.make_vec(f"gfnoma/layered{form}-v0", 2, mode, max_cycles=2)
        for mode in ("vector_entry_point", "sync")
    )
    assert native.metadata["autoreset_mode"] == stock.metadata["autoreset_mode"]
    assert native.observation_space == stock.observation_space
    assert native.action_space == stock.action_space
    native.reset(seed=4), stock.reset(seed=4)
    for _ in range(5):
        actions = native.action_space.sample()
        (*actual, actual_infos), (*expected, expected_infos) = (
            native.step(actions),
            stock.step(actions),
        )
        assert actual_infos.keys() == expected_infos.keys()
        for one, other in zip(actual, expected, strict=True):
            assert (one.dtype, one.shape) == (other.dtype, other.shape) and are_equal(
                one[0], other[0]
            )
        for key, values in actual_infos.items():
            assert values.dtype != object and are_equal(values[0], expected_infos[key][0])


def test_stock_vector_wrappers_count_episodes():
    envs = gymnasium.make_vec("gfnoma/layered-v0", 3, max_cycles=4)
    envs = vector_wrappers.RecordEpisodeStatistics(envs)
    envs = vector_wrappers.DictInfoToList(vector_wrappers.NormalizeObservation(envs))
    envs.reset(seed=0)
    for _ in range(2):
        steps = [envs.step(envs.action_space.sample()) for _ in range(5)]
        records = [info["episode"] for info in steps[3][4]]
        assert [record["l"] for record in records] == [4, 4, 4]
        assert [record["r"] for record in records] == pytest.approx(sum(s[1] for s in steps))
        assert are_all_different([record["r"] for record in records])


@pytest.mark.parametrize("sharing", ["shared", "individual"])
def test_controller_reward_equals_the_team_reward(sharing):
    env = gymnasium.make("gfnoma/layered-v0", reward_sharing=sharing)
    env.reset(seed=0)
    actions = gfnoma_env.encode_actions("layered", [0, 1, 2, 3, 3, 2, 1, 0], [7] * 4 + [0] * 4)
    _, reward, _, _, info = env.step(actions)
    assert reward == pytest.approx(info["rate_bps"].sum() / 1e6) and reward > 0


def test_jammers_and_primaries_can_be_the_learners():
    settings = {"num_jammers": 2, "num_primary": 2, "min_rate_bps_hz": 0}
    settings["max_subchannel_power_w"] = None
    actions = np.arange(12)
    batch = gfnoma_env.batch_env(**settings)
    batch.reset(2)
    rewards = batch.step(actions[None]).rewards[0]
    for role, learner_actions, expected in (
        ("primary", actions[:2], rewards[:2].sum()),
        ("jammer", actions[10:], -rewards[2]),
        ("primary_1", actions[1], rewards[1]),
    ):
        env = gymnasium.make("gfnoma/layered-v0", learners=role, others=actions, **settings)
        env.reset(seed=2)
        assert env.step(learner_actions)[1] == pytest.approx(expected) != 0


def test_others_policy_sees_every_agent_and_is_reset_each_episode():
    class Recorder:
        def reset(self):
            calls.append("reset")

        def __call__(self, observations):
            calls.append(observations)
            return np.ones(observations.shape[:2], int)

    calls = []
    policy, [episode, _] = Recorder(), record_episodes("layered", learners=slice(3, 4))
    envs = gymnasium.make_vec("gfnoma/layered-v0", CELL_COUNT, learners="device_3", others=policy)
    envs.reset(seed=SEED)
    for actions, step in zip(episode.actions[:2], episode.steps, strict=False):
        assert are_equal(envs.step(actions[:, 3])[1], step.rewards[:, 3])
    assert calls[0] == "reset" and are_equal(calls[1], episode.initial_observations)
    assert are_equal(calls[2], episode.steps[0].observations)


def test_random_others_are_uniform_and_follow_the_seed_not_the_batch_size():
    def collect_rewards(cells, seed):
        envs = gymnasium.make_vec("gfnoma/layered-single-v0", cells)
        envs.reset(seed=seed)
        actions = np.arange(50 * cells).reshape(cells, 50).T % 32
        return np.array([envs.step(row)[1] for row in actions])

    many = collect_rewards(512, 1)
    assert are_equal(collect_rewards(2, 1), many[:, :2]) and are_all_different(
        [many[:, :2], collect_rewards(2, 2)]
    )
    assert many.mean() == pytest.approx(0.134, abs=0.004)  # Uniformly random actions.


def test_deep_copies_are_identical_and_pickled_copies_differ():
    env = gymnasium.make("gfnoma/layered-single-v0", render_mode="rgb_array")
    env.reset(seed=0)
    env.render()
    envs = [copy.deepcopy(env), env, *(pickle.loads(pickle.dumps(env)) for _ in range(2))]
    for env in envs:
        env.reset()
    clone, *rest = (collect_sinrs(env, 30) for env in envs)
    assert are_equal(clone, rest[0]) and are_all_different(rest)


@pytest.mark.parametrize("action", [32, -1, 0.5, [0, 1], "0", None, np.nan])
def test_invalid_action_leaves_state_unchanged(action):
    env, clone = (gymnasium.make("gfnoma/layered-single-v0").unwrapped for _ in range(2))
    env.reset(seed=0), clone.reset(seed=0)
    with pytest.raises(gfnoma_env.InputError, match="action"):
        env.step(action)
    assert are_equal(collect_sinrs(env, 30), collect_sinrs(clone, 30))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learners": "devices"}, "Did you mean 'device'"),
        ({"learners": "device_2"}, "Unknown learners"),
        ({"learners": 0}, "a role or one agent's name"),
        ({"learners": "all"}, "rewards differ"),
        ({"others": [0, 1]}, "each of the 3 agents"),
        ({"others": [0, 1, 6]}, r"others\[2\] is 6"),
        ({"num_device": 3}, "Did you mean 'num_devices'"),
    ],
)
def test_invalid_options_raise(options, message):
    with pytest.raises(gfnoma_env.InputError, match=message):
        gymnasium.make("gfnoma/jammer-v0", **options)


def test_invalid_calls_raise():
    envs = gymnasium.make_vec("gfnoma/layered-single-v0", 2, others=lambda observations: [0] * 8)
    with pytest.raises(gfnoma_env.EpisodeError):
        envs.step([0, 0])
    with pytest.raises(gfnoma_env.InputError, match="reset together"):
        envs.reset(options={"reset_mask": np.array([True, False])})
    envs.reset(seed=np.int64(3))
    with pytest.raises(gfnoma_env.InputError, match=r"`others` policy.*\(2, 8\)"):
        envs.step([0, 0])


@parametrize_scenarios
@pytest.mark.skipif(not hasattr(pettingzoo, "make"), reason="PettingZoo before 1.27")
def test_pettingzoo_registry_has_every_scenario(name):
    for kind in ("parallel", "aec"):
        env = pettingzoo.make(kind, f"gfnoma/{name}-v0")
        assert env.unwrapped.config == gfnoma_env.scenario(name)
