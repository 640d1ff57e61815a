"""Training and inference on a `BatchEnv`, whose cells all use one set of tables."""

import numpy as np

from gfnoma_baselines.tabular.discretiser import Discretiser
from gfnoma_baselines.tabular.frameworks import get_framework_class
from gfnoma_baselines.tabular.frameworks.base import Framework
from gfnoma_baselines.tabular.game import Teams, compute_strides
from gfnoma_baselines.tabular.kernels import FloatArray, IntArray
from gfnoma_baselines.tabular.settings import BatchSettings
from gfnoma_baselines.tabular.tables import sample_actions
from gfnoma_env import BatchEnv, Config, InputError


def get_role_teams(config: Config) -> Teams:
    """Return one team per role: primary users, devices and jammers."""
    return [range(span.start, span.stop) for span in config.roles.values()]


def build_framework(name: str, config: Config, settings: BatchSettings) -> Framework:
    """Build the framework `name` for the agents of `config`."""
    num_actions = [config.num_actions] * config.num_agents
    return get_framework_class(name)(
        config.agents, num_actions, settings.to_loop_settings(), get_role_teams(config)
    )


class RowIndexer:
    """Maps observations `[cells, agents, features]` to rows `[cells, tables]`."""

    def __init__(self, framework: Framework, config: Config) -> None:
        self._discretiser = Discretiser(config)
        self._observers = np.array(framework.observers)
        num_tables, num_observers = self._observers.shape
        rows_per_table = self._discretiser.num_states**num_observers
        self.num_rows = num_tables * rows_per_table
        framework.validate_size(self.num_rows)
        self._offsets = rows_per_table * np.arange(num_tables)
        self._strides = compute_strides([self._discretiser.num_states] * num_observers)

    def __call__(self, observations: np.ndarray) -> IntArray:
        states = self._discretiser(observations)
        if states.shape[1:] != (self._observers.size,):
            raise InputError(
                f"observations have shape {np.shape(observations)}, but must have shape "
                f"[cells, {self._observers.size} agents, features]."
            )
        return np.ascontiguousarray(states[:, self._observers] @ self._strides + self._offsets)


class BatchSource:
    """Transitions from a `BatchEnv`, whose episodes truncate and never terminate.

    Attributes:
        rate_sum_bps: An accumulator of the devices' rates over cells and slots.
    """

    def __init__(self, env: BatchEnv, indexer: RowIndexer, seed: int) -> None:
        self.env, self._indexer = env, indexer
        self.num_rows, self.rate_sum_bps = indexer.num_rows, 0.0
        self._devices = env.config.roles["device"]
        self.rows = indexer(env.reset(seed))

    def step(self, actions: IntArray) -> tuple[FloatArray, IntArray]:
        step = self.env.step(actions)
        self.rate_sum_bps += float(step.outcome.rate_bps[:, self._devices].sum())
        rewards, next_rows = step.rewards.astype(np.float64), self._indexer(step.observations)
        self.rows = self._indexer(self.env.reset()) if step.truncated else next_rows
        return rewards, next_rows


class TablePolicy:
    """Samples actions `[cells, agents]` from `strategies`. A team samples one joint action."""

    def __init__(
        self, framework: Framework, config: Config, strategies: FloatArray, seed: int
    ) -> None:
        self._game, self._indexer = framework.game, RowIndexer(framework, config)
        expected = (self._indexer.num_rows, *framework.layout.shapes["policy"])
        if strategies.shape != expected:
            raise InputError(f"strategies have shape {strategies.shape}, but must be {expected}.")
        self._strategies = np.ascontiguousarray(strategies, np.float64)
        self._rng = np.random.default_rng(seed)

    def __call__(self, observations: np.ndarray) -> IntArray:
        rows, sizes = self._indexer(observations), np.array(self._game.sizes)
        uniforms = self._rng.random((len(rows), len(sizes)))
        player_actions = sample_actions(self._strategies, rows, sizes, uniforms, 0.0)
        return self._game.to_agent_actions(player_actions)

    def compute_probabilities(self, observations: np.ndarray) -> FloatArray:
        """Return each agent's marginal action probabilities `[cells, agents, actions]`."""
        game, rows = self._game, self._indexer(observations)
        probabilities = np.empty((len(rows), len(game.agents), game.num_actions[0]))
        for player, team in enumerate(game.teams):
            table, table_player = divmod(player, self._strategies.shape[1])
            joint = self._strategies[rows[:, table], table_player, : game.sizes[player]]
            joint = np.where(joint.any(1, keepdims=True), joint, 1 / game.sizes[player])
            joint = joint.reshape(-1, *game.team_shapes[player])
            for axis, agent in enumerate(team, start=1):
                probabilities[:, agent] = joint.sum(tuple(set(range(1, joint.ndim)) - {axis}))
        return probabilities
