"""The grouping of agents into players. A player is one agent, or a team that acts jointly."""

import math
from collections.abc import Sequence

import numpy as np

from gfnoma_baselines.tabular.kernels import FloatArray, IntArray, jit
from gfnoma_env import InputError, validation

Teams = Sequence[Sequence[int]]
"""The agent indices of each team."""


class Game:
    """The players of a game. A player's action is its team's joint action, in row-major order.

    Attributes:
        agents: The agents' names.
        num_actions: The number of actions of each agent.
        teams: The agent indices of each player.
        team_shapes: For each player, the number of actions of each member.
        sizes: The number of actions of each player.
        player_indices: The player index of each agent index.
    """

    def __init__(self, agents: Sequence[str], num_actions: Sequence[int], teams: Teams) -> None:
        self.agents, self.num_actions = list(agents), list(num_actions)
        self.teams = [list(team) for team in teams]
        self.team_shapes = [[num_actions[agent] for agent in team] for team in teams]
        self.sizes = [math.prod(shape) for shape in self.team_shapes]
        self.player_indices = {agent: i for i, team in enumerate(self.teams) for agent in team}
        self._agents_are_players = self.teams == [[agent] for agent in range(len(agents))]

    def to_agent_actions(self, player_actions: IntArray) -> IntArray:
        """Convert actions from `[cells, players]` to `[cells, agents]`."""
        if self._agents_are_players:
            return player_actions
        actions = np.empty((len(player_actions), len(self.agents)), np.int64)
        for player, team in enumerate(self.teams):
            actions.T[team] = np.unravel_index(player_actions[:, player], self.team_shapes[player])
        return actions

    def to_player_rewards(self, rewards: FloatArray) -> FloatArray:
        """Average rewards `[cells, agents]` over each team, to `[cells, players]`."""
        if self._agents_are_players:
            return rewards
        means = np.empty((len(rewards), len(self.teams)))
        for player, team in enumerate(self.teams):
            means[:, player] = rewards[:, team].sum(axis=1) / len(team)
        return means


def get_agent_index(agent: str, agents: Sequence[str]) -> int:
    """Return the index of `agent` in `agents`, or raise an `InputError` that lists them."""
    if agent not in agents:
        raise validation.make_unknown_name_error("agent", agent, [str(name) for name in agents])
    return agents.index(agent)


def split_into_teams(agents: Sequence[str], foes: Sequence[str]) -> Teams:
    """Return two teams, `foes` and the other agents. The team of agent 0 is first."""
    foe_indices = {get_agent_index(foe, agents) for foe in foes}
    if len(foe_indices) == len(agents):
        raise InputError("foes lists every agent, but must list only one of the two teams.")
    return sorted([sorted(foe_indices), sorted(set(range(len(agents))) - foe_indices)])


def compute_strides(shape: Sequence[int]) -> IntArray:
    """Return the row-major strides of `shape`, in elements."""
    return np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], np.int64)


@jit
def is_zero_sum(rewards: FloatArray) -> bool:
    """Return True if every row of `rewards` sums to zero, within single precision."""
    for row in rewards:
        total = magnitude = 0.0
        for reward in row:
            total, magnitude = total + reward, magnitude + abs(reward)
        if abs(total) > 1e-5 * magnitude:
            return False
    return True
