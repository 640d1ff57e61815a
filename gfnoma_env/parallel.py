"""The PettingZoo parallel interface to a batch of one cell."""

import copy
import operator
import struct
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

from gfnoma_env import validation
from gfnoma_env.base import METADATA, BatchInterface
from gfnoma_env.batch.env import BatchEnv
from gfnoma_env.batch.results import view_outcome_fields
from gfnoma_env.config import scenarios
from gfnoma_env.config.schema import Config
from gfnoma_env.simulator.buffers import get_output_specs
from gfnoma_env.simulator.outcome import Outcome
from gfnoma_env.spaces.actions import parse_action_dict
from gfnoma_env.spaces.observations import get_layout_width, observation_layout

Infos = dict[str, dict[str, Any]]


class GrantFreeEnv(BatchInterface, ParallelEnv):
    """One cell as a PettingZoo `ParallelEnv`. Build one with `parallel_env`.

    `copy.deepcopy` gives an exact copy. An unpickled copy finishes the current episode
    identically, and its next `reset()` without a seed draws a new seed.

    Args:
        config: The cell's settings.
        render_mode: `"rgb_array"`, `"human"`, `"ansi"` or None.
    """

    metadata: dict[str, Any] = METADATA | {"name": "gfnoma_v0", "is_parallelizable": True}
    _TRANSIENT_ATTRIBUTES = ("_renderer", "_pack_actions", "_info_fields")

    def __init__(self, config: Config, render_mode: str | None = None) -> None:
        super().__init__(BatchEnv(config), render_mode)
        self.possible_agents = config.agents
        self.agents: list[str] = []
        self.observation_spaces = dict.fromkeys(config.agents, self.batch.observation_space)
        self.action_spaces = {agent: Discrete(config.num_actions) for agent in config.agents}
        self.state_space = self.batch.state_space
        self._outcome_blocks: Any = tuple(
            np.empty(*spec) for spec in get_output_specs(config.num_agents, 0)[:3]
        )
        self._build_step_buffers()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # Arrays that cross a process boundary can be read-only.
        self._outcome_blocks = copy.deepcopy(self._outcome_blocks)
        self._build_step_buffers()

    def _build_step_buffers(self) -> None:
        """Build the buffers and array views that `step` reuses. They hold no state."""
        names = self._agent_names = tuple(self.config.agents)
        self._get_actions = operator.itemgetter(*names)
        self._pack_actions = struct.Struct(f"{len(names)}q").pack_into
        self._action_buffer: Any = np.zeros(len(names), np.int64)
        self._reward_buffer = np.zeros(len(names), np.float32)
        self._observation_shape = (len(names), get_layout_width(observation_layout(self.config)))
        self._all_false = dict.fromkeys(names, False)
        outcome = view_outcome_fields(self._outcome_blocks, (len(names),))
        self._info_fields = (outcome.rate_bps, outcome.sinr, outcome.decoded)

    @property
    def outcome(self) -> Outcome | None:
        """A copy of the last slot's `Outcome`, of shape `[1, agents]`; None before the first."""
        if not self.batch.slot:
            return None
        return view_outcome_fields(copy.deepcopy(self._outcome_blocks), (1, len(self._agent_names)))

    def observation_space(self, agent: str) -> Box:
        """Return the flat float32 `Box` that all agents have."""
        return self.observation_spaces[self._validate_agent(agent)]

    def action_space(self, agent: str) -> Discrete:
        """Return the agent's `Discrete` space. `encode_actions` gives its encoding."""
        return self.action_spaces[self._validate_agent(agent)]

    def _validate_agent(self, agent: str) -> str:
        if not isinstance(agent, str) or agent not in self.action_spaces:
            raise validation.make_unknown_name_error("agent", agent, self.action_spaces)
        return agent

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], Infos]:
        """Start an episode.

        Args:
            seed: Restarts from episode 0 of this seed. None starts the next episode.
            options: Ignored, except that the name of a setting raises `InputError`.

        Returns:
            Each agent's float32 observation, and an empty info for each agent.
        """
        seed = self._resolve_seed(seed, options)
        try:
            observations = dict(zip(self._agent_names, self.batch.reset(seed)[0], strict=True))
            self.agents = list(self._agent_names)
        except KeyboardInterrupt:
            self._abort_episode()
            raise
        if self.render_mode == "human":
            self.render()
        return observations, {agent: {} for agent in self._agent_names}

    def step(
        self, actions: dict[str, Any]
    ) -> tuple[dict[str, np.ndarray], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        """Simulate one slot.

        Args:
            actions: An action for every agent. After the last slot an empty dict is accepted,
                and returns five empty dicts.

        Returns:
            Observations, rewards, terminations (always False), truncations and infos, by agent.
            Each info has `rate_bps`, `sinr` (linear) and `decoded`, and in the last slot
            `"TimeLimit.truncated": True`.

        Raises:
            InputError: If an action is missing or invalid. The state is unchanged.
            EpisodeError: If no episode is in progress.
        """
        names, batch = self._agent_names, self.batch
        try:
            if len(actions) != len(names):
                raise KeyError
            self._pack_actions(self._action_buffer, 0, *self._get_actions(actions))
        except (LookupError, TypeError, struct.error):
            if isinstance(actions, dict) and not (actions or self.agents or batch.episode < 0):
                return {}, {}, {}, {}, {}
            batch.require_episode()
            # The slow path accepts other numeric types, such as 3.0, and names an invalid action.
            self._action_buffer[:] = parse_action_dict(actions, self.config)
        outputs = (
            self._outcome_blocks,
            self._reward_buffer,
            np.empty(self._observation_shape, np.float32),
        )
        observation_rows = batch.step_into(self._action_buffer, outputs)

        # A single loop, and zip without `strict`, are measurably faster at eight agents.
        rate_bps, sinr, decoded = self._info_fields
        observations, rewards, infos = {}, {}, {}
        for agent, observation, reward, agent_rate_bps, agent_sinr, is_decoded in zip(  # noqa: B905
            names,
            observation_rows,
            self._reward_buffer.tolist(),
            rate_bps.tolist(),
            sinr.tolist(),
            decoded.tolist(),
        ):
            observations[agent], rewards[agent] = observation, reward
            infos[agent] = {"rate_bps": agent_rate_bps, "sinr": agent_sinr, "decoded": is_decoded}
        truncations = self._all_false.copy()
        if not batch.slots_left:
            self.agents, truncations = [], dict.fromkeys(names, True)
            for info in infos.values():
                info["TimeLimit.truncated"] = True
        if self.render_mode == "human":
            self.render()
        return observations, rewards, self._all_false.copy(), truncations, infos

    def state(self) -> np.ndarray:
        """Return the global state for centralised critics: float32, `[state features]`."""
        return self.batch.state()[0]

    def render(self, *_: Any) -> np.ndarray | str | None:
        """Render the last slot in `render_mode`. RLlib passes an argument, which is ignored."""
        return self._render_cell(self.outcome, 0)


def parallel_env(
    scenario: str | Config = "layered", *, render_mode: str | None = None, **settings: Any
) -> GrantFreeEnv:
    """Build a PettingZoo `ParallelEnv` of one cell.

    Args:
        scenario: A scenario's name, or a `Config`.
        render_mode: `"rgb_array"`, `"human"`, `"ansi"` or None.
        **settings: Fields of `Config` to override.

    Raises:
        InputError: If an argument is unknown or invalid.
    """
    return GrantFreeEnv(scenarios.scenario(scenario, **settings), render_mode)
