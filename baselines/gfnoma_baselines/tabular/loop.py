"""The training loop. A `Framework` supplies the state values, and a `Source` the transitions."""

from typing import Protocol

import numpy as np

from gfnoma_baselines.tabular.frameworks.base import Framework
from gfnoma_baselines.tabular.kernels import FloatArray, IntArray
from gfnoma_baselines.tabular.tables import Tables, sample_actions, update_q_values

_EXPLORATION_FRACTION = 0.8
_MAX_SCHEDULE_GAMMA = 0.99


class Source(Protocol):
    """One or more parallel environments (cells) that reset automatically."""

    rows: IntArray
    """`[cells, tables]`: the row of each table's current state."""

    @property
    def num_rows(self) -> int:
        """An exclusive upper bound on the rows returned so far."""

    def step(self, actions: IntArray) -> tuple[FloatArray, IntArray]:
        """Apply `actions[cells, agents]`, and return rewards `[cells, agents]` and the next rows.

        After a truncation, the next rows are those of the final observation, not of the reset.
        """


def validate_game(framework: Framework, source: Source, steps: int) -> None:
    """Pass the rewards of `steps` random steps to `framework.validate_random_rewards`."""
    if framework.validates_rewards:
        rng, num_actions = np.random.default_rng(0), framework.game.num_actions
        shape = (len(source.rows), len(num_actions))
        rewards = [source.step(rng.integers(num_actions, size=shape))[0] for _ in range(steps)]
        framework.validate_random_rewards(np.concatenate(rewards))


class TrainingLoop:
    """ε-greedy Q-learning. Its entire state is `tables`, `steps_done` and `rng`."""

    def __init__(self, framework: Framework, seed: int) -> None:
        self.framework, self.tables, self.steps_done = framework, Tables(framework.layout), 0
        # A child stream, because the environment may call `default_rng` with the same seed.
        self.rng = np.random.default_rng(seed).spawn(1)[0]
        settings, reward_forgetting = framework.settings, framework.reward_forgetting
        # The bias of V decays as n^(−c·(1−γ)), so the forgetting c must grow with the horizon.
        gamma = min(settings.gamma, _MAX_SCHEDULE_GAMMA)
        value_forgetting = max(reward_forgetting, (1 + gamma) / (1 - gamma))
        learning_rate = settings.learning_rate or 0.0
        self._schedule = (settings.gamma, learning_rate, reward_forgetting, value_forgetting)

    def run_steps(self, source: Source, steps: int) -> FloatArray:
        """Train for `steps` more steps, and return each agent's mean reward over them."""
        framework, game, tables = self.framework, self.framework.game, self.tables
        initial, final = framework.settings.initial_exploration, framework.final_exploration
        decay_steps = _EXPLORATION_FRACTION * framework.settings.steps
        uniforms, sizes = np.empty((len(source.rows), len(game.teams))), np.array(game.sizes)
        reward_sums = np.zeros((len(source.rows), len(game.agents)))
        self._reserve_rows(source.num_rows)
        for _ in range(steps):
            progress = min(self.steps_done / decay_steps, 1.0)
            rows = source.rows
            self.rng.random(out=uniforms)
            epsilon = initial + (final - initial) * progress
            player_actions = sample_actions(tables.policy, rows, sizes, uniforms, epsilon)
            rewards, next_rows = source.step(game.to_agent_actions(player_actions))
            framework.validate_step_rewards(rewards)
            self._reserve_rows(source.num_rows)
            updated_rows = update_q_values(
                tables.q,
                tables.reward_part,
                tables.visits,
                tables.values,
                tables.listed,
                rows,
                framework.record_actions(tables, rows, player_actions),
                game.to_player_rewards(rewards),
                next_rows,
                *self._schedule,
            )
            framework.update_policy(tables, updated_rows, progress)
            reward_sums += rewards
            self.steps_done += 1
        return reward_sums.mean(axis=0) / max(steps, 1)

    def _reserve_rows(self, num_rows: int) -> None:
        """Grow the tables geometrically, up to `max_table_bytes`."""
        if num_rows > len(self.tables.q):
            self.framework.validate_size(num_rows)
            max_rows = self.framework.settings.max_table_bytes // self.framework.layout.row_bytes
            self.tables.resize(max(num_rows, min(2 * len(self.tables.q), max_rows)))
