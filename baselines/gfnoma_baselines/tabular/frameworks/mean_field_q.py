"""Mean-field Q (Yang, Luo, Li, Zhou, Zhang and Wang, "Mean Field Multi-Agent Reinforcement
Learning"): Q(s, a, ā), where ā is the neighbours' mean one-hot action, and
V(s) = Σₐ π(a|s)·E_ā Q(s, a, ā) under the Boltzmann policy π ∝ exp(+E_ā Q / τ).

A table requires finitely many ā, so ā is rounded to multiples of 1/resolution: exactly for a few
neighbours, coarsely for many. The expectation is over recent ā in that state.
"""

import math

import numpy as np

from gfnoma_baselines.tabular.frameworks.base import BestResponseFramework
from gfnoma_baselines.tabular.frameworks.best_response import count_contexts
from gfnoma_baselines.tabular.game import get_agent_index
from gfnoma_baselines.tabular.kernels import IntArray, jit
from gfnoma_baselines.tabular.tables import NO_ROW, RowLayout, Tables
from gfnoma_env import InputError

_MAX_MEAN_ACTIONS = 64
_FREQUENCY_DECAY = 0.99
_INITIAL_RELATIVE_TAU, _FINAL_RELATIVE_TAU = 1.0, 0.02


class MeanFieldQ(BestResponseFramework):
    name = "mean_field_q"
    options = ("temperature", "neighbours")
    default_final_exploration = 0.0
    # The rounded ā does not determine the other actions, so the mean reward is non-stationary.
    reward_forgetting = 8.0
    size_advice = "independent_q, or on a scenario deep_mean_field_q"

    def compute_layout(self) -> RowLayout:
        sizes = self.game.sizes
        if len(sizes) < 2 or len(set(sizes)) > 1:
            raise InputError(
                "mean_field_q averages actions, so it requires two or more agents with the same "
                f"number of actions, not {len(sizes)} with {sorted(set(sizes))}. Use independent_q."
            )
        self._neighbours = self._build_neighbour_indices()
        max_neighbours = self._neighbours.shape[1] or len(sizes) - 1
        self._resolution = 1
        while (
            self._resolution < max_neighbours
            and self._count_mean_actions(self._resolution + 1) <= _MAX_MEAN_ACTIONS
        ):
            self._resolution += 1
        num_contexts = self._count_mean_actions(self._resolution)
        return RowLayout(1, sizes[0] * num_contexts, sizes[0], num_contexts)

    def build_indices(self) -> None:
        super().build_indices()
        # The combinatorial number system, which indexes non-decreasing sequences without gaps.
        levels, positions = range(self._resolution + 1), range(self.game.sizes[0] - 1)
        ranks = [
            [math.comb(level + position, position + 1) for level in levels]
            for position in positions
        ]
        self._ranks = np.array(ranks, np.int64).reshape(-1, len(levels))

    def record_actions(self, tables: Tables, rows: IntArray, actions: IntArray) -> IntArray:
        contexts = _index_mean_actions(actions, rows, self._neighbours, self._ranks)
        count_contexts(tables.frequencies, rows, contexts, _FREQUENCY_DECAY ** (1 / len(rows)))
        return actions * self.layout.num_contexts + contexts

    def get_temperature(self, progress: float) -> tuple[float, float]:
        if self.settings.temperature is not None:
            return float(self.settings.temperature), 0.0
        return 0.0, _INITIAL_RELATIVE_TAU * (
            _FINAL_RELATIVE_TAU / _INITIAL_RELATIVE_TAU
        ) ** progress

    def _count_mean_actions(self, resolution: int) -> int:
        """Return the number of mean actions whose entries are multiples of 1/`resolution`."""
        return math.comb(resolution + self.game.sizes[0] - 1, resolution)

    def _build_neighbour_indices(self) -> IntArray:
        """Return `[agents, max neighbours]`, padded with −1. Zero columns means all others."""
        game, neighbours = self.game, self.settings.neighbours
        if neighbours is None:
            return np.zeros((len(game.agents), 0), np.int64)
        for agent in game.agents:
            if not neighbours.get(agent):
                raise InputError(
                    f"neighbours must list a neighbour for every agent, but has none for {agent!r}."
                )
        indices = np.full((len(game.agents), max(map(len, neighbours.values()))), -1)
        for agent, others in neighbours.items():
            row = [get_agent_index(other, game.agents) for other in others]
            indices[get_agent_index(agent, game.agents), : len(row)] = row
        return indices


@jit
def _index_mean_actions(
    actions: IntArray, rows: IntArray, neighbours: IntArray, ranks: IntArray
) -> IntArray:
    """Return the index of each agent's rounded ā. Agents that have left are excluded."""
    contexts = np.zeros(actions.shape, np.int64)
    resolution = ranks.shape[1] - 1
    counts = np.zeros(len(ranks) + 1, np.int64)
    for cell in range(len(actions)):
        for agent, agent_action in enumerate(actions[cell]):
            if neighbours.shape[1] or agent == 0:
                counts[:] = 0
                for position in range(neighbours.shape[1] or actions.shape[1]):
                    other = neighbours[agent, position] if neighbours.shape[1] else position
                    if other >= 0 and rows[cell, other] != NO_ROW:
                        counts[actions[cell, other]] += 1
            includes_self = int(neighbours.shape[1] == 0 and rows[cell, agent] != NO_ROW)
            total, cumulative = max(counts.sum() - includes_self, 1), 0
            # Rounding cumulative sums keeps the sum of the rounded fractions at 1.
            for action in range(len(ranks)):
                cumulative += counts[action] - includes_self * (action == agent_action)
                contexts[cell, agent] += ranks[action, int(resolution * cumulative / total + 0.5)]
    return contexts
