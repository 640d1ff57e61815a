"""The interface that EPyMARL's `gymma` wrapper and its runners read. EPyMARL itself is not run."""

import gymnasium
import pytest
from gymnasium.wrappers import TimeLimit

import gfnoma_env
from support.trajectories import SEED, SLOT_COUNT, are_equal, parametrize_scenarios, record_episodes


@parametrize_scenarios
@pytest.mark.parametrize("learners", ["device", "all"])
def test_gymma_form_equals_cell_0_of_the_batch(name, learners):
    config = gfnoma_env.scenario(name)
    agent_slice = config.roles.get(learners, slice(0, config.num_agents))
    options = {"max_cycles": SLOT_COUNT, "others": [1] * config.num_agents, "learners": learners}
    env = TimeLimit(gymnasium.make(f"gfnoma_env:gfnoma/{name}-gymma-v0", **options), SLOT_COUNT)
    count = env.unwrapped.n_agents
    assert (
        count
        == len(env.action_space)
        == len(env.observation_space)
        == agent_slice.stop - agent_slice.start
    )
    assert not hasattr(env.unwrapped, "state_size")
    for seed, episode in zip(
        (SEED, None), record_episodes(name, learners=agent_slice), strict=True
    ):
        assert are_equal(env.reset(seed=seed)[0], episode.initial_observations[0, agent_slice])
        for actions, step in zip(episode.actions, episode.steps, strict=True):
            observations, rewards, done, truncated, info = env.step(
                actions[0, agent_slice].tolist()
            )
            assert observations in env.observation_space and done is False
            assert are_equal(observations, step.observations[0, agent_slice])
            assert rewards == step.rewards[0, agent_slice].tolist()
            assert info["episode_limit"] is truncated is step.truncated
            assert info["decoded"] == step.outcome.decoded[0, agent_slice].sum()
            assert all(isinstance(value, int | float) for value in info.values())


def test_mean_of_shared_and_sum_of_individual_rewards_equal_the_team_reward():
    for sharing, scale in (("shared", 8), ("individual", 1)):
        env = gymnasium.make("gfnoma/layered-gymma-v0", reward_sharing=sharing)
        env.reset(seed=0)
        actions = gfnoma_env.encode_actions("layered", [0, 1, 2, 3, 3, 2, 1, 0], [7] * 4 + [0] * 4)
        _, rewards, _, _, info = env.step(actions)
        assert sum(rewards) / scale == pytest.approx(info["rate_bps"] / 1e6) != 0
