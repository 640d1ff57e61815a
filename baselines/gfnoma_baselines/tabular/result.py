"""The values and strategies that `tabular.train` returns."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from gfnoma_baselines.tabular.game import Game, get_agent_index
from gfnoma_baselines.tabular.kernels import FloatArray
from gfnoma_baselines.tabular.sources.parallel import StateIndex
from gfnoma_baselines.tabular.spaces import ActionDecoder
from gfnoma_baselines.tabular.tables import Tables, sample_actions


class Result:
    """Learned values and strategies, without exploration, by agent name and observation.

    An unvisited state has value 0 and the uniform strategy. If an agent's observation does not
    determine the state, results are averaged over the matching states, weighted by visit count.
    Every method raises `InputError` for an unknown agent.
    """

    def __init__(
        self, game: Game, tables: Tables, states: StateIndex, decoders: Mapping[str, ActionDecoder]
    ) -> None:
        self.tables, self._game, self._states, self._decoders = tables, game, states, decoders
        self._rows_by_key: dict[str, dict[Hashable, list[int]]] = {}

    def value(self, agent: str, observation: Any) -> float:
        """Return the expected discounted return of `agent`; for a team, the mean over members."""
        value = self._average_over_states(self.tables.values, agent, observation)
        return 0.0 if value is None else float(value)

    def strategy(self, agent: str, observation: Any) -> FloatArray:
        """Return the marginal probabilities `[actions]` of the actions of `agent`."""
        joint, axis = self.team_strategy(agent, observation), self.team(agent).index(agent)
        return np.moveaxis(joint, axis, 0).reshape(joint.shape[axis], -1).sum(axis=1)

    def team(self, agent: str) -> list[str]:
        """Return the agents that act as one player with `agent`, including `agent`."""
        return [self._game.agents[index] for index in self._game.teams[self._get_player(agent)]]

    def team_strategy(self, agent: str, observation: Any) -> FloatArray:
        """Return the team's joint action probabilities, with one axis per agent of `team`."""
        player = self._get_player(agent)
        size = self._game.sizes[player]
        strategy = self._average_over_states(self.tables.policy, agent, observation)
        strategy = np.full(size, 1 / size) if strategy is None else strategy[:size]
        return strategy.reshape(self._game.team_shapes[player])

    def act(self, observations: Mapping[str, Any], rng: np.random.Generator) -> dict[str, Any]:
        """Sample actions from the learned strategies. A team samples one joint action.

        Args:
            observations: The observation of each live agent, by name.
            rng: The generator to sample from.

        Returns:
            An action for each agent in `observations`.
        """
        game = self._game
        indices = {agent: get_agent_index(agent, game.agents) for agent in observations}
        rows = self._states.get_rows(observations, observations, insert=False)
        uniforms = rng.random((1, len(game.teams)))
        sampled = sample_actions(self.tables.policy, rows, np.array(game.sizes), uniforms, 0.0)
        actions = game.to_agent_actions(sampled)[0].tolist()
        return {agent: self._decoders[agent](actions[index]) for agent, index in indices.items()}

    def _get_player(self, agent: str) -> int:
        return self._game.player_indices[get_agent_index(agent, self._game.agents)]

    def _average_over_states(
        self, array: FloatArray, agent: str, observation: Any
    ) -> FloatArray | None:
        table, table_player = divmod(self._get_player(agent), array.shape[1])
        if agent not in self._rows_by_key:
            self._rows_by_key[agent] = self._states.group_rows_by_key(table, agent)
        rows = self._rows_by_key[agent].get(self._states.key_functions[agent](observation), [])
        visits = self.tables.visits[rows].sum(axis=1)
        return (visits / visits.sum()) @ array[rows, table_player] if visits.any() else None
