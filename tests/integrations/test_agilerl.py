"""AgileRL's vector wrapper around `agilerl_env`."""

import numpy as np
from agilerl.utils.utils import make_multi_agent_vect_envs

from gfnoma_env.adapters.agilerl import agilerl_env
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
def test_first_copy_equals_cell_0_of_the_batch_and_the_copies_differ(name):
    env = make_multi_agent_vect_envs(agilerl_env, 2, scenario=name, max_cycles=SLOT_COUNT)
    agents, episode, sinrs = env.possible_agents, record_episodes(name)[0], []
    try:
        observations, _ = env.reset(seed=SEED)
        assert are_equal(
            [observations[agent][0] for agent in agents], episode.initial_observations[0]
        )
        for actions, step in zip(episode.actions, episode.steps, strict=True):
            named = {
                agent: np.full(2, learner_actions)
                for agent, learner_actions in zip(agents, actions[0], strict=True)
            }
            _, rewards, _, truncated, infos = env.step(named)
            assert are_equal([rewards[agent][0] for agent in agents], step.rewards[0])
            assert are_equal(truncated[agents[0]], step.truncated)
            if not step.truncated:  # The wrapper gives the next reset's infos with the last step.
                sinrs += [infos[agent]["sinr"] for agent in agents]
    finally:
        env.close()
    assert are_all_different(np.transpose(sinrs))


def test_page_runs(tmp_path):
    run_page(tmp_path, ROOT / "docs/libraries/agilerl.md")


def test_example_learns(tmp_path):
    assert measure_percent_of_optimum(tmp_path, "agilerl_ippo") >= 70
