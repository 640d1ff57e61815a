"""The base classes of the frameworks, which define the players, the tables and the state value."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from decimal import Decimal
from typing import ClassVar

import numpy as np

from gfnoma_baselines.tabular.frameworks.best_response import update_boltzmann_policy
from gfnoma_baselines.tabular.game import Game, Teams, compute_strides, split_into_teams
from gfnoma_baselines.tabular.kernels import FloatArray, IntArray
from gfnoma_baselines.tabular.settings import Settings
from gfnoma_baselines.tabular.tables import RowLayout, Tables
from gfnoma_env.errors import InputError, NoEffectWarning

_FRAMEWORKS_BY_OPTION = {
    "foes": "minimax_q, friend_or_foe_q, nash_q and stackelberg_q",
    "leader": "stackelberg_q",
    "commitment": "stackelberg_q",
    "temperature": "mean_field_q",
    "neighbours": "mean_field_q",
}


class Framework(ABC):
    """A multi-agent Q-learning rule. By default each agent is a player with a separate table.

    Args:
        agents: The agents' names.
        num_actions: The number of actions of each agent.
        settings: The hyperparameters.
        role_teams: The teams that the environment defines. `settings.foes` overrides them.

    Attributes:
        options: The framework-specific fields of `Settings` that this framework uses.
        reward_forgetting: See `update_q_values`. 1 suits a column whose mean reward is stationary.
        validates_rewards: Whether `validate_random_rewards` can reject a game.
        size_advice: The alternative to suggest when the tables exceed `max_table_bytes`.

    Raises:
        InputError: If the framework does not support the game or one of the `settings`.
    """

    name: ClassVar[str]
    options: ClassVar[tuple[str, ...]] = ()
    default_final_exploration: ClassVar[float] = 0.02
    reward_forgetting: ClassVar[float] = 1.0
    validates_rewards: ClassVar[bool] = False
    size_advice: ClassVar[str] = "independent_q, or mean_field_q for many homogeneous agents"

    def __init__(
        self,
        agents: Sequence[str],
        num_actions: Sequence[int],
        settings: Settings,
        role_teams: Teams = (),
    ) -> None:
        for option, names in _FRAMEWORKS_BY_OPTION.items():
            if getattr(settings, option) is not None and option not in self.options:
                raise InputError(f"{self.name} does not use {option}=, which is for {names}.")
        if settings.foes == () and len(role_teams) > 1:
            message = "foes=[] has no effect: the scenario's roles remain separate teams."
            warnings.warn(message, NoEffectWarning, stacklevel=3)
        self.settings = settings
        self.final_exploration = (
            min(self.default_final_exploration, settings.initial_exploration)
            if settings.final_exploration is None
            else settings.final_exploration
        )
        teams = split_into_teams(agents, settings.foes) if settings.foes else role_teams
        self.game = Game(agents, num_actions, self.select_teams(agents, teams))
        self.layout = self.compute_layout()
        self.validate_size(len(self.observers))
        self.build_indices()

    def select_teams(self, agents: Sequence[str], teams: Teams) -> Teams:
        """Return the agent indices of each player, given the `teams` from `foes` or the roles."""
        return [[agent] for agent in range(len(agents))]

    @property
    def observers(self) -> Teams:
        """For each table, the agents whose observations form its state."""
        return self.game.teams

    @abstractmethod
    def compute_layout(self) -> RowLayout:
        """Return the dimensions of a row, without allocating the tables."""

    @abstractmethod
    def build_indices(self) -> None:
        """Precompute index arrays. This runs after `validate_size`, so they cannot overflow."""

    @abstractmethod
    def record_actions(self, tables: Tables, rows: IntArray, actions: IntArray) -> IntArray:
        """Record `actions[cells, players]`, and return the columns `[cells, tables]` to update."""

    @abstractmethod
    def update_policy(self, tables: Tables, updated_rows: IntArray, progress: float) -> None:
        """Set `tables.values` and `tables.policy` for each (row, table) of `updated_rows`.

        `progress` rises from 0 to 1 over the exploration schedule.
        """

    def validate_random_rewards(self, rewards: FloatArray) -> None:
        """Reject an unsupported game before training, from a random policy's `[steps, agents]`."""
        self.validate_step_rewards(rewards)

    def validate_step_rewards(self, rewards: FloatArray) -> None:  # noqa: B027
        """Reject an unsupported game during training, from one step's `[cells, agents]`."""

    def validate_size(self, num_rows: int, solver_bytes: int = 0) -> None:
        """Raise `InputError` if `num_rows` rows and `solver_bytes` exceed `max_table_bytes`."""
        required_bytes = num_rows * self.layout.row_bytes + solver_bytes
        if required_bytes > self.settings.max_table_bytes:
            raise InputError(
                f"The table of {self.name} is too large: {_format_count(num_rows)} × "
                f"{_format_count(self.layout.num_columns)} entries (states × actions) require "
                f"{_format_count(required_bytes)} bytes, and max_table_bytes is "
                f"{_format_count(self.settings.max_table_bytes)}. Use {self.size_advice}."
            )


class BestResponseFramework(Framework):
    """Each agent best-responds to the empirical distribution of the other agents' actions."""

    def build_indices(self) -> None:
        self._sizes = np.array(self.game.sizes)

    def get_temperature(self, progress: float) -> tuple[float, float]:
        """Return the terms of τ: in reward units, and as a fraction of Q's range. 0 is greedy."""
        return 0.0, 0.0

    def update_policy(self, tables: Tables, updated_rows: IntArray, progress: float) -> None:
        update_boltzmann_policy(
            tables.q,
            tables.visits,
            tables.frequencies,
            tables.values,
            tables.policy,
            updated_rows,
            self._sizes,
            *self.get_temperature(progress),
        )


class StageGameFramework(Framework):
    """One table holds every player's Q over joint actions, so each state is a normal-form game."""

    options: ClassVar[tuple[str, ...]] = ("foes",)
    # A solution also depends on off-equilibrium payoffs, and exploration does not bias joint Q.
    default_final_exploration = 0.3

    def select_teams(self, agents: Sequence[str], teams: Teams) -> Teams:
        return teams if len(teams) > 1 else super().select_teams(agents, teams)

    @property
    def observers(self) -> Teams:
        return [range(len(self.game.agents))]

    def compute_layout(self) -> RowLayout:
        sizes = self.game.sizes
        return RowLayout(len(sizes), num_columns=math.prod(sizes), num_actions=max(sizes))

    def build_indices(self) -> None:
        self._strides = compute_strides(self.game.sizes)[:, None]
        self._payoff_shape = (len(self.game.sizes), *self.game.sizes)

    def validate_tableau_size(self) -> None:
        """Validate the size of a square solver tableau with one row per action of any player."""
        self.validate_size(1, solver_bytes=8 * sum(self.game.sizes) ** 2)

    def record_actions(self, tables: Tables, rows: IntArray, actions: IntArray) -> IntArray:
        return np.dot(actions, self._strides)

    def update_policy(self, tables: Tables, updated_rows: IntArray, progress: float) -> None:
        for row, _ in updated_rows.tolist():
            payoffs = tables.q[row].reshape(self._payoff_shape)
            strategies, tables.values[row] = self.solve_stage_game(payoffs)
            for player, strategy in enumerate(strategies):
                tables.policy[row, player, : len(strategy)] = strategy

    @abstractmethod
    def solve_stage_game(self, payoffs: FloatArray) -> tuple[Sequence[FloatArray], FloatArray]:
        """Return each player's strategy and value in the game `payoffs[player, *actions]`."""


def _format_count(count: int) -> str:
    # The joint table of 1,000 agents has more entries than a float can represent.
    return f"{count:,}" if count < 10**15 else f"{Decimal(count):.2e}"
