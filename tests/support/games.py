"""Small games with known solutions as PettingZoo environments, and Shapley iteration."""

import functools
import itertools
import random

import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv
from scipy.optimize import linprog
from scipy.sparse import block_diag

CLIMBING = np.array([[11, -30, 0], [-30, 7, 6], [0, 0, 5]])
COMMITMENT = np.array([[[2, 4], [1, 3]], [[1, 0], [0, 1]]])


class MarkovGame(ParallelEnv):
    """All agents observe the state index.

    Subclasses define `get_transitions`: a list of (probability, next state or None, rewards).
    """

    max_cycles = None

    def __init__(self, states, sizes):
        self.states, self.sizes = list(states), tuple(sizes)
        self.state_indices = {state: index for index, state in enumerate(self.states)}
        self.possible_agents = [f"player_{i}" for i in range(len(sizes))]

    def observation_space(self, agent):
        return Discrete(len(self.states))

    def action_space(self, agent):
        return Discrete(self.sizes[self.possible_agents.index(agent)])

    def sample_initial_state(self):
        return self.states[0]

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.random = random.Random(seed)
        self.agents, self.current_state, self.step_count = (
            self.possible_agents[:],
            self.sample_initial_state(),
            0,
        )
        return dict.fromkeys(self.agents, self.state_indices[self.current_state]), {}

    def step(self, actions):
        agents = self.agents
        transitions = self.get_transitions(
            self.current_state, tuple(actions[agent] for agent in agents)
        )
        _, next_state, rewards = self.random.choices(transitions, [t[0] for t in transitions])[0]
        self.step_count += 1
        terminated, truncated = next_state is None, self.step_count == self.max_cycles
        if not terminated:
            self.current_state = next_state
        if terminated or truncated:
            self.agents = []
        return (
            dict.fromkeys(agents, self.state_indices[self.current_state]),
            dict(zip(agents, rewards, strict=True)),
            dict.fromkeys(agents, terminated),
            dict.fromkeys(agents, truncated),
            {},
        )


class OneShot(MarkovGame):
    def __init__(self, payoffs):
        self.payoffs = np.asarray(payoffs, float)
        super().__init__([0], self.payoffs.shape[1:])

    def get_transitions(self, state, actions):
        return [(1.0, None, self.payoffs[:, *actions].tolist())]


class RepeatOrStop(MarkovGame):
    """The stage matrix is [[γv, 1], [1, 0]]."""

    def __init__(self):
        super().__init__([0], (2, 2))

    def get_transitions(self, state, actions):
        reward = float(actions[0] != actions[1])
        return [(1.0, 0 if actions == (0, 0) else None, (reward, -reward))]


class RandomZeroSum(MarkovGame):
    """Never terminates, so treating truncation as termination gives incorrect values."""

    def __init__(self, seed, max_cycles, states=4, sizes=(3, 3)):
        super().__init__(range(states), sizes)
        rng = np.random.default_rng(seed)
        self.max_cycles = max_cycles
        self.rewards = rng.random((states, *sizes))
        self.probabilities = rng.dirichlet(np.ones(states), (states, *sizes))
        self.get_transitions = functools.cache(self.get_transitions)

    def sample_initial_state(self):
        return self.random.choice(self.states)

    def get_transitions(self, state, actions):
        reward, probabilities = (
            self.rewards.item(state, *actions),
            self.probabilities[state, *actions].tolist(),
        )
        return [
            (probability, index, (reward, -reward))
            for index, probability in enumerate(probabilities)
        ]


class Soccer(MarkovGame):
    """Littman's soccer. A state is both (row, column) positions and the ball holder."""

    MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1), (0, 0))
    INITIAL_POSITIONS = ((1, 3), (2, 1))
    GOAL_COLUMNS = (-1, 5)
    max_cycles = 100

    def __init__(self):
        field = itertools.product(range(4), range(5))
        super().__init__(itertools.product(itertools.permutations(field, 2), (0, 1)), (5, 5))
        self.get_transitions = functools.cache(self.get_transitions)

    def sample_initial_state(self):
        return self.INITIAL_POSITIONS, self.random.randrange(2)

    def get_transitions(self, state, actions):
        return [(0.5, *self._apply_moves(state, actions, order)) for order in ((0, 1), (1, 0))]

    def _apply_moves(self, state, actions, order):
        positions, holder = list(state[0]), state[1]
        for player in order:
            row_step, column_step = self.MOVES[actions[player]]
            row, column = positions[player][0] + row_step, positions[player][1] + column_step
            if player == holder and row in (1, 2) and column in self.GOAL_COLUMNS:
                return None, (1.0, -1.0) if column == self.GOAL_COLUMNS[0] else (-1.0, 1.0)
            if (row, column) == positions[1 - player]:
                holder = 1 - player
            elif 0 <= row < 4 and 0 <= column < 5:
                positions[player] = (row, column)
        return (tuple(positions), holder), (0.0, 0.0)


class GridGame(MarkovGame):
    """Hu and Wellman's grid game 1. It terminates when either player reaches its goal."""

    MOVES = Soccer.MOVES[:4]
    START, GOALS = ((2, 0), (2, 2)), ((0, 2), (0, 0))

    def __init__(self):
        super().__init__(itertools.permutations(itertools.product(range(3), repeat=2), 2), (4, 4))

    def sample_initial_state(self):
        return self.START

    def get_transitions(self, state, actions):
        positions = tuple(
            (min(max(row + row_step, 0), 2), min(max(column + column_step, 0), 2))
            for (row, column), (row_step, column_step) in zip(
                state, (self.MOVES[a] for a in actions), strict=True
            )
        )
        arrived = [position == goal for position, goal in zip(positions, self.GOALS, strict=True)]
        if any(arrived):
            return [(1.0, None, [100.0 * at_goal for at_goal in arrived])]
        return [
            (1.0, state, (-1.0, -1.0))
            if positions[0] == positions[1]
            else (1.0, positions, (0.0, 0.0))
        ]


class GaussianSqueeze(MarkovGame):
    def __init__(self, agents):
        super().__init__([0], [10] * agents)

    @staticmethod
    def compute_reward(total):
        return total * np.exp(-(((total - 400) / 200) ** 2))

    def get_transitions(self, state, actions):
        return [(1.0, None, [self.compute_reward(sum(actions))] * len(actions))]


def solve_matrix_games(matrices):
    """Return each game's value and column strategy, from one block-diagonal linear program."""
    count, rows, _ = matrices.shape
    shifts = 1 - matrices.min(axis=(1, 2))
    constraints = block_diag(list(matrices + shifts[:, None, None]))
    weights = linprog(-np.ones(constraints.shape[1]), constraints, np.ones(count * rows)).x
    weights = weights.reshape(count, -1)
    return 1 / weights.sum(axis=1) - shifts, weights / weights.sum(axis=1, keepdims=True)


def compute_shapley_values(game, gamma, tolerance=1e-4):
    """Return player 0's value of every state of a zero-sum game, within `tolerance`."""
    entries = [
        (index, probability, game.state_indices.get(next_state, -1), rewards[0])
        for index, (state, *actions) in enumerate(
            itertools.product(game.states, *map(range, game.sizes))
        )
        for probability, next_state, rewards in game.get_transitions(state, tuple(actions))
    ]
    indices, probabilities, next_state, rewards = map(np.array, zip(*entries, strict=True))

    def compute_q_values(values):
        returns = probabilities * (rewards + gamma * np.append(values, 0.0)[next_state])
        return np.bincount(indices, returns).reshape(-1, *game.sizes)

    values = np.zeros(len(game.states))
    while True:
        updated, column_strategies = solve_matrix_games(compute_q_values(values))
        if np.abs(updated - values).max() * gamma / (1 - gamma) < tolerance:
            return updated
        # Hoffman-Karp acceleration. The Bellman residual above bounds the error regardless.
        values = updated
        for _ in range(100):
            values = np.einsum("src,sc->sr", compute_q_values(values), column_strategies).max(1)
