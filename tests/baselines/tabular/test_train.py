"""`tabular.train`: supported spaces, input validation, seeding, copying and compilation."""

import copy
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec

import gfnoma_env
from gfnoma_baselines import tabular
from gfnoma_baselines.tabular import FRAMEWORKS, Settings, train
from gfnoma_env import InputError
from support import games

GENERAL_SUM = [name for name in FRAMEWORKS if name != "minimax_q"]


class StaggeredTermination(ParallelEnv):
    """Action 6 has reward 1. `early` terminates after one step and `late` after three."""

    possible_agents: ClassVar = ["early", "late"]

    def __init__(self, space=None, observe=int):
        self.space, self.observe = spaces.Discrete(4) if space is None else space, observe

    def observation_space(self, agent):
        return self.space

    def action_space(self, agent):
        return spaces.Discrete(2, start=5)

    def reset(self, seed=None, options=None):
        self.agents, self.time = self.possible_agents[:], 0
        return dict.fromkeys(self.agents, self.observe(0)), {}

    def step(self, actions):
        assert list(actions) == self.agents
        self.time += 1
        terminated = {agent: agent == "early" or self.time == 3 for agent in actions}
        self.agents = [agent for agent in actions if not terminated[agent]]
        rewards = {agent: {5: 0, 6: 1}[action] for agent, action in actions.items()}
        observations = dict.fromkeys(actions, self.observe(self.time))
        return observations, rewards, terminated, dict.fromkeys(actions, False), {}


@pytest.mark.parametrize("framework", [name for name in GENERAL_SUM if name != "friend_or_foe_q"])
def test_agents_can_terminate_at_different_steps(framework):
    result = train(framework, StaggeredTermination(), steps=3_000, gamma=0.5)
    assert result.value("early", 0) == pytest.approx(1, abs=0.01)
    assert result.value("late", 0) == pytest.approx(1.75, abs=0.01)
    assert result.act({"late": 1}, np.random.default_rng(0)) == {"late": 6}


@pytest.mark.parametrize(
    ("space", "observe"),
    [
        (spaces.MultiDiscrete([2, 2]), lambda t: np.array(divmod(t, 2))),
        (spaces.MultiBinary(4), lambda t: np.eye(4, dtype=np.int8)[t]),
        (spaces.Box(0, 255, (3, 3), np.uint8), lambda t: np.full((3, 3), t, np.uint8)),
        (spaces.Tuple([spaces.Discrete(2)] * 2), lambda t: divmod(t, 2)),
        (spaces.Dict(time=spaces.Discrete(4, start=-3)), lambda t: {"time": np.array(-t)}),
    ],
)
def test_discrete_observation_spaces(space, observe):
    result = train("independent_q", StaggeredTermination(space, observe), steps=1_000, gamma=0.5)
    values = [result.value("late", observe(time)) for time in range(4)]
    assert values == pytest.approx([1.75, 1.5, 1, 0], abs=1e-3)
    assert result.strategy("late", observe(3)).tolist() == [0.5, 0.5]


def test_continuous_observations_require_discretise():
    env = StaggeredTermination(spaces.Box(0, 1), lambda t: np.float32([t / 4]))
    with pytest.raises(InputError, match="discretise="):
        train("independent_q", env)
    result = train(
        "nash_q",
        env,
        steps=1_000,
        gamma=0.5,
        discretise=lambda observation: int(observation[0] * 4),
    )
    assert result.value("late", [0.3]) == pytest.approx(1.5, abs=1e-3)


def test_multi_discrete_actions():
    class MultiDiscreteGame(games.OneShot):
        def action_space(self, agent):
            return spaces.MultiDiscrete([2, 3], start=[1, 0])

        def get_transitions(self, state, actions):
            return [(1.0, None, [float(actions[0].tolist() == [2, 1])])]

    result = train("independent_q", MultiDiscreteGame([[0]]), steps=200)
    assert result.act({"player_0": 0}, np.random.default_rng(0))["player_0"].tolist() == [2, 1]


def test_constant_learning_rate_matches_the_q_learning_update():
    class SelfLoop(games.OneShot):
        def get_transitions(self, state, actions):
            return [(1.0, 0, [2.0])]

    expected = 0.0
    for _ in range(20):
        expected += 0.1 * (2.0 + 0.9 * expected - expected)
    result = train("independent_q", SelfLoop([[0]]), steps=20, gamma=0.9, learning_rate=0.1)
    assert result.value("player_0", 0) == pytest.approx(expected)


def test_the_seed_determines_the_result():
    runs = [train("nash_q", games.RandomZeroSum(0, 5), steps=300, seed=s) for s in (1, 1, 2)]
    assert np.array_equal(runs[0].tables.q, runs[1].tables.q)
    assert not np.array_equal(runs[0].tables.q, runs[2].tables.q)


ONE_SHOT = games.OneShot(games.COMMITMENT)
THREE_PLAYERS = games.OneShot(np.zeros((3, 2, 2, 2)))


@pytest.mark.parametrize(
    ("framework", "env", "settings", "message"),
    [
        ("minimax_q", ONE_SHOT, {}, "zero-sum.*nash_q"),
        ("minimax_q", games.GridGame(), {}, "zero-sum.*nash_q"),
        ("minimax_q", THREE_PLAYERS, {}, "two players.*foes="),
        ("friend_or_foe_q", games.RepeatOrStop(), {}, "zero-sum.*foes="),
        ("friend_or_foe_q", ONE_SHOT, {"foes": ["player_7"]}, "player_7.*player_0"),
        ("friend_or_foe_q", ONE_SHOT, {"foes": ["player_0", "player_1"]}, "only one of"),
        ("friend_or_foe_q", ONE_SHOT, {"foes": "player_0"}, "a list"),
        ("stackelberg_q", THREE_PLAYERS, {"commitment": "mixed"}, "one follower"),
        ("stackelberg_q", ONE_SHOT, {"leader": "player_9"}, "player_9"),
        ("nash_q", ONE_SHOT, {"leader": "player_1"}, "stackelberg_q"),
        ("mean_field_q", games.OneShot(np.zeros((2, 2, 3))), {}, "same number.*independent_q"),
        ("mean_field_q", ONE_SHOT, {"neighbours": {"player_0": ["player_1"]}}, "every agent"),
        ("nash_q", games.Soccer(), {"max_table_bytes": 10**5}, "760 × 25 entries.*independent_q"),
        ("mean_field_q", ONE_SHOT, {"neighbours": ["player_1"]}, "neighbours is .* a dict"),
        ("mean_field_q", ONE_SHOT, {"neighbours": {"player_0": 1}}, "a list of agents"),
        ("nash_q", ONE_SHOT, {"discretise": 0}, "discretise is 0"),
        ("nash_q", ONE_SHOT, {"discretise": np.atleast_1d}, "discretise is .* hashable"),
        ("nash", ONE_SHOT, {}, "nash_q"),
        ("nash_q", ONE_SHOT, {"gamma": 1.5}, "gamma is 1.5"),
        ("nash_q", ONE_SHOT, {"steps": 0}, "steps is 0"),
        ("nash_q", ONE_SHOT, {"gama": 0.5}, "gamma"),
        (
            "independent_q",
            StaggeredTermination(spaces.Dict(action_mask=spaces.MultiBinary(2))),
            {},
            "mask",
        ),
    ],
)
def test_invalid_input_is_rejected_before_training(framework, env, settings, message, monkeypatch):
    monkeypatch.setattr("gfnoma_baselines.tabular.training.TrainingLoop", None)
    with pytest.raises(InputError, match=message):
        train(framework, env, **settings)


@pytest.mark.parametrize("agents", [10, 1000])
@pytest.mark.parametrize("name", ["joint_action_q", "friend_or_foe_q", "nash_q", "stackelberg_q"])
def test_an_oversized_joint_table_is_rejected_with_its_size(name, agents):
    entries = "10,000,000,000" if agents == 10 else r"1.00e\+1000"
    with pytest.raises(InputError, match=f"{entries} entries.*bytes.*mean_field_q"):
        train(name, games.GaussianSqueeze(agents))


def test_minimax_q_rejects_a_general_sum_reward_during_training():
    class LateGeneralSum(games.RepeatOrStop):
        def get_transitions(self, state, actions):
            return [(1.0, 0, (1.0, 1.0) if self.step_count == 1_500 else (0.0, 0.0))]

    with pytest.raises(InputError, match="zero-sum"):
        train("minimax_q", LateGeneralSum(), steps=2_000)


def test_a_nan_reward_is_rejected():
    with pytest.raises(InputError, match="finite"):
        train("independent_q", games.OneShot([[np.nan]]), steps=10)


def test_an_aec_environment_is_rejected():
    with pytest.raises(InputError, match="aec_to_parallel"):
        train("independent_q", parallel_to_aec(gfnoma_env.parallel_env("jammer")))


def test_an_action_mask_in_infos_is_rejected():
    class Masked(games.RepeatOrStop):
        def step(self, actions):
            return *super().step(actions)[:4], {"player_1": {"action_mask": np.array([1, 0])}}

    with pytest.raises(InputError, match=r"player_1.*action_mask"):
        train("independent_q", Masked(), steps=100)


def test_a_set_of_foes_has_a_deterministic_order():
    assert Settings(foes=set("hgfedcba")).foes == tuple("abcdefgh")


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_result_keeps_the_states_after_an_agent_has_left(clone):
    env = StaggeredTermination(spaces.Tuple([spaces.Discrete(2)] * 2), lambda t: divmod(t, 2))
    result, rng = clone(train("nash_q", env, steps=300)), np.random.default_rng(0)
    assert [result.act({"late": (1, 0)}, rng)["late"] for _ in range(30)] == [6] * 30


def test_act_rejects_an_unknown_agent():
    result = train("independent_q", ONE_SHOT, steps=1)
    with pytest.raises(InputError, match="player_7"):
        result.act({"player_7": 0}, np.random.default_rng(0))


def test_editing_another_file_invalidates_a_cached_kernel(tmp_path):
    shutil.copy(Path(tabular.__file__).with_name("kernels.py"), tmp_path)
    (tmp_path / "main.py").write_text(
        "from kernels import jit\nfrom constants import VALUE\nprint(jit(lambda: VALUE)())"
    )
    for value in ("1", "22"):
        (tmp_path / "constants.py").write_text(f"VALUE = {value}")
        output = subprocess.check_output([sys.executable, tmp_path / "main.py"], text=True)
        assert output.strip() == value


def test_all_frameworks_train_without_jit_and_without_torch():
    code = """
import sys, gfnoma_env
from gfnoma_baselines import tabular
for name in tabular.FRAMEWORKS:
    assert tabular.train(name, gfnoma_env.parallel_env("jammer"), steps=10).tables.q.any()
assert "torch" not in sys.modules
"""
    subprocess.run(
        [sys.executable, "-c", code], check=True, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}
    )
