"""Transitions from any PettingZoo `ParallelEnv`."""

import enum
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from gfnoma_baselines.tabular.kernels import FloatArray, IntArray
from gfnoma_baselines.tabular.spaces import ActionDecoder, KeyFunction, make_mask_error
from gfnoma_baselines.tabular.tables import NO_ROW
from gfnoma_env import validation


class _Sentinel(enum.Enum):
    """Unlike `object()`, an enum member keeps its identity under deepcopy and pickle."""

    ABSENT = enum.auto()


class StateIndex:
    """Assigns a row to each state of each table on its first visit."""

    def __init__(
        self, key_functions: Mapping[str, KeyFunction], observers: Sequence[Sequence[str]]
    ) -> None:
        self.key_functions, self.num_rows = key_functions, 0
        self._tables: list[tuple[Sequence[str], dict[tuple[Hashable, ...], int]]] = [
            (agents, {(_Sentinel.ABSENT,) * len(agents): NO_ROW}) for agents in observers
        ]

    def get_rows(
        self, observations: Mapping[str, Any], live_agents: Collection[str], insert: bool
    ) -> IntArray:
        """Return rows `[1, tables]`. An unvisited state gets a new row only if `insert` is set."""
        keys, absent, rows = self.key_functions, _Sentinel.ABSENT, []
        for agents, state_rows in self._tables:
            state = tuple(
                [keys[a](observations[a]) if a in live_agents else absent for a in agents]
            )
            try:
                row = state_rows.get(state)
            except TypeError:
                allowed = "hashable, such as an integer or a tuple"
                raise validation.make_value_error(
                    "The result of discretise", state[0], allowed
                ) from None
            if row is None and insert:
                row = state_rows[state] = self.num_rows
                self.num_rows += 1
            rows.append(NO_ROW if row is None else row)
        return np.array([rows])

    def group_rows_by_key(self, table: int, agent: str) -> dict[Hashable, list[int]]:
        """Return the rows of `table`, grouped by the observation key of `agent`."""
        agents, state_rows = self._tables[table]
        index = agents.index(agent)
        groups: dict[Hashable, list[int]] = {}
        for state, row in state_rows.items():
            groups.setdefault(state[index], []).append(row)
        return groups


class ParallelSource:
    """Transitions from one environment. An agent that has left the episode has reward 0."""

    def __init__(
        self, env: ParallelEnv, states: StateIndex, decoders: Mapping[str, ActionDecoder], seed: int
    ) -> None:
        self._env, self._states, self._decoders = env, states, decoders
        self._reset_env(seed)

    @property
    def num_rows(self) -> int:
        return self._states.num_rows

    def step(self, actions: IntArray) -> tuple[FloatArray, IntArray]:
        env, indices = self._env, zip(self._decoders.items(), actions[0].tolist(), strict=True)
        observations, rewards, terminated, truncated, infos = env.step(
            {agent: decode(i) for (agent, decode), i in indices if agent in self._live_agents}
        )
        reward_row = np.array([[rewards.get(agent, 0.0) for agent in self._decoders]], np.float64)
        if not (any(terminated.values()) or any(truncated.values())):
            self._set_observations(observations, infos, env.agents)
            return reward_row, self.rows
        # A truncated agent bootstraps from its final observation, and a terminated one does not.
        bootstrapped = {agent for agent in observations if not terminated.get(agent)}
        next_rows = self._states.get_rows(observations, bootstrapped, insert=True)
        if live_agents := [a for a in env.agents if not (terminated.get(a) or truncated.get(a))]:
            self._set_observations(observations, infos, live_agents)
        else:
            self._reset_env()
        return reward_row, next_rows

    def _reset_env(self, seed: int | None = None) -> None:
        observations, infos = self._env.reset(seed=seed)
        self._set_observations(observations, infos, self._env.agents)

    def _set_observations(
        self, observations: Mapping[str, Any], infos: Mapping[str, Any], live_agents: Sequence[str]
    ) -> None:
        for agent in live_agents if infos else ():
            if "action_mask" in (info := infos.get(agent) or {}) and not np.all(
                info["action_mask"]
            ):
                raise make_mask_error(agent)
        self._live_agents = set(live_agents)
        self.rows = self._states.get_rows(observations, self._live_agents, insert=True)
