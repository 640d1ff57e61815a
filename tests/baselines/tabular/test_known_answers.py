import numpy as np
import pytest

from gfnoma_baselines.tabular import train
from support import games

ZERO_SUM = {"minimax_q": {}, "friend_or_foe_q": {"foes": ["player_1"]}, "nash_q": {}}


def get_greedy_actions(result, env):
    return tuple(result.strategy(agent, 0).argmax() for agent in env.possible_agents)


def test_friend_q_solves_the_climbing_game_and_independent_q_does_not():
    env = games.OneShot([games.CLIMBING] * 2)
    friends = train("friend_or_foe_q", env, steps=1_000)
    assert friends.value("player_1", 0) == pytest.approx(11)
    assert get_greedy_actions(friends, env) == (0, 0)
    independent_actions = [
        get_greedy_actions(train("independent_q", env, steps=3_000, seed=s), env) for s in range(10)
    ]
    assert np.median([games.CLIMBING[actions] for actions in independent_actions]) <= 7


@pytest.mark.parametrize("gamma", [0.5, 0.9])
@pytest.mark.parametrize("framework", [*ZERO_SUM])
def test_repeat_or_stop_matches_the_closed_form(framework, gamma):
    result = train(framework, games.RepeatOrStop(), steps=3_000, gamma=gamma, **ZERO_SUM[framework])
    value = (1 - np.sqrt(1 - gamma)) / gamma
    assert result.value("player_0", 0) == pytest.approx(value, abs=1e-4)
    assert result.value("player_1", 0) == pytest.approx(-value, abs=1e-4)
    assert result.strategy("player_0", 0) == pytest.approx([value, 1 - value], abs=1e-4)


@pytest.mark.slow
def test_minimax_q_matches_shapley_iteration_on_soccer():
    env = games.Soccer()
    expected, start = (
        games.compute_shapley_values(env, 0.9, 1e-6),
        env.state_indices[env.INITIAL_POSITIONS, 0],
    )
    assert expected[start] == pytest.approx(0.218484, abs=2e-6)
    result = train("minimax_q", env, steps=700_000, gamma=0.9)
    errors = np.abs([result.value("player_0", state) for state in range(len(expected))] - expected)
    assert errors[start] < 0.03
    assert errors.mean() < 0.03


@pytest.mark.parametrize(("seed", "max_cycles"), [(0, None), (1, 2)])
@pytest.mark.parametrize("framework", [*ZERO_SUM])
def test_random_zero_sum_games_match_shapley_iteration(framework, seed, max_cycles):
    env = games.RandomZeroSum(seed, max_cycles)
    result = train(framework, env, steps=60_000, gamma=0.9, seed=seed, **ZERO_SUM[framework])
    expected = games.compute_shapley_values(env, 0.9, 1e-3)
    for agent, sign in (("player_0", 1), ("player_1", -1)):
        assert [result.value(agent, s) for s in env.states] == pytest.approx(
            sign * expected, abs=0.02
        )


@pytest.mark.parametrize("seed", range(3))
def test_nash_q_finds_an_equilibrium_of_the_grid_game(seed):
    env = games.GridGame()
    result = train("nash_q", env, steps=40_000, gamma=0.99, seed=seed)
    observations, _ = env.reset(seed=0)
    for agent, start in observations.items():
        assert result.value(agent, start) == pytest.approx(100 * 0.99**3, abs=0.01)
    for _ in range(4):
        observations, rewards, *_ = env.step(result.act(observations, np.random.default_rng(0)))
    assert list(rewards.values()) == [100, 100]


@pytest.mark.parametrize(
    ("framework", "settings", "value", "strategy"),
    [
        ("nash_q", {}, 2, [1, 0]),
        ("stackelberg_q", {}, 3, [0, 1]),
        ("stackelberg_q", {"commitment": "mixed"}, 3.5, [0.5, 0.5]),
    ],
)
def test_commitment_game_value_and_strategy(framework, settings, value, strategy):
    result = train(framework, games.OneShot(games.COMMITMENT), steps=300, **settings)
    assert result.value("player_0", 0) == pytest.approx(value)
    assert result.strategy("player_0", 0) == pytest.approx(strategy)


def test_leader_selects_the_committing_agent():
    env = games.OneShot(games.COMMITMENT[::-1].transpose(0, 2, 1))
    assert train("stackelberg_q", env, steps=300).value("player_1", 0) == pytest.approx(2)
    result = train("stackelberg_q", env, steps=300, leader="player_1")
    assert result.value("player_1", 0) == pytest.approx(3)
    assert get_greedy_actions(result, env) == (1, 1)


@pytest.mark.parametrize("agents", [60, 150])
def test_mean_field_q_approaches_the_gaussian_squeeze_optimum(agents):
    """Uniform actions sum to 270 or 675, for a reward of about 180 or 110."""
    env = games.GaussianSqueeze(agents)
    rewards = env.compute_reward(np.arange(1000))
    assert (rewards.argmax(), rewards.max()) == (445, pytest.approx(423.03, abs=0.01))
    result = train("mean_field_q", env, steps=5_000, gamma=0.0)
    rng, (observations, _) = np.random.default_rng(0), env.reset()
    sampled_rewards = [
        env.compute_reward(sum(result.act(observations, rng).values())) for _ in range(50)
    ]
    assert np.mean(sampled_rewards) > 0.97 * 423.03


def test_joint_action_q_best_responds_to_empirical_frequencies():
    """Action 0 of player_1 is dominant, so only exploration selects action 1 (20%)."""
    env = games.OneShot([[[4, 0], [3, 13], [0, 0]], [[1, 0], [1, 0], [1, 0]]])
    exploration = {"initial_exploration": 0.4, "final_exploration": 0.4}
    result = train("joint_action_q", env, steps=20_000, **exploration)
    assert result.strategy("player_0", 0).tolist() == [0, 1, 0]
    assert result.value("player_0", 0) == pytest.approx(0.8 * 3 + 0.2 * 13, abs=0.1)


def test_mean_field_q_returns_the_boltzmann_policy_and_its_value():
    env = games.OneShot([[[1, 1], [0, 0]], [[0, 2], [0, 2]]])
    result = train("mean_field_q", env, steps=500, temperature=0.5)
    probability = 1 / (1 + np.exp(-1 / 0.5))
    assert result.strategy("player_0", 0) == pytest.approx([probability, 1 - probability])
    assert result.value("player_0", 0) == pytest.approx(probability)


@pytest.mark.parametrize("neighbours", [None, [[1, 2], [2, 3], [3, 0], [0, 1]]])
def test_mean_field_q_distinguishes_all_mean_actions_of_few_neighbours(neighbours):
    """The reward encodes the agent's action and the neighbours' counts; Q must equal it."""
    neighbour_indices = neighbours or [[j for j in range(4) if j != i] for i in range(4)]
    actions = np.indices((3, 3, 3, 3))
    payoffs = np.array(
        [100 * actions[i] + (4 ** actions[neighbour_indices[i]]).sum(0) for i in range(4)]
    )
    env = games.OneShot(payoffs)
    names = env.possible_agents
    neighbour_names = neighbours and {
        names[i]: [names[j] for j in neighbour_indices[i]] for i in range(4)
    }
    result = train(
        "mean_field_q", env, steps=2_000, final_exploration=1.0, neighbours=neighbour_names
    )
    for row in range(4):
        assert np.sort(result.tables.q[row, 0]) == pytest.approx(np.unique(payoffs[row]))


def test_friends_sample_correlated_actions_against_a_foe():
    """Two friends win if they match and the foe differs: 1/2 if correlated, 1/4 if not."""
    first, second, foe = np.indices((2, 2, 2))
    friends_win = (first == second) & (first != foe)
    env = games.OneShot([friends_win, friends_win, -1.0 * friends_win])
    for framework in ZERO_SUM:
        result = train(framework, env, steps=500, foes=["player_2"])
        assert result.value("player_1", 0) == pytest.approx(0.5)
        assert result.team("player_1") == ["player_0", "player_1"]
        assert result.team_strategy("player_1", 0) == pytest.approx(np.eye(2) / 2)
        rng = np.random.default_rng(0)
        samples = [result.act(env.reset()[0], rng) for _ in range(40)]
        assert {(sample["player_0"], sample["player_1"]) for sample in samples} == {(0, 0), (1, 1)}


def test_foe_q_values_are_security_levels_in_a_general_sum_game():
    result = train("friend_or_foe_q", games.OneShot(games.COMMITMENT), steps=300, foes=["player_0"])
    assert [result.value(f"player_{i}", 0) for i in (0, 1)] == pytest.approx([2, 0.5])


def test_nash_q_with_three_players():
    """Jordan's matching pennies, with unequal payoffs: a matches b, b matches c, c mismatches a."""
    a, b, c = np.indices((2, 2, 2))
    env = games.OneShot([(a == b) * (1 + a), (b == c) * (1 + 2 * b), (c != a) * 1])
    result = train("nash_q", env, steps=300)
    first_action_probabilities = [result.strategy(agent, 0)[0] for agent in env.possible_agents]
    assert first_action_probabilities == pytest.approx([1 / 2, 2 / 3, 3 / 4], abs=1e-5)
