"""The learned arrays, and the kernels that sample actions and update Q."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gfnoma_baselines.tabular.kernels import FloatArray, IntArray, jit
from gfnoma_env import InputError

NO_ROW = -1
"""The row of a terminal state, and of an agent that has left the episode."""


@dataclass(frozen=True)
class RowLayout:
    """The dimensions of one row, which is one state of one table.

    Attributes:
        num_players: The number of players whose values a table holds: one or all.
        num_columns: The number of Q entries per player.
        num_actions: The largest number of actions of any player.
        num_contexts: The number of contexts (the other players' joint or mean actions) whose
            frequencies are tracked.
    """

    num_players: int
    num_columns: int
    num_actions: int
    num_contexts: int = 0

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of one row of each array of `Tables`."""
        return {
            "q": (self.num_players, self.num_columns),
            "reward_part": (self.num_players, self.num_columns),
            "visits": (self.num_columns,),
            "frequencies": (self.num_contexts,),
            "listed": (),
            "values": (self.num_players,),
            "policy": (self.num_players, self.num_actions),
        }

    @property
    def row_bytes(self) -> int:
        """The size of one row, as a Python integer that cannot overflow."""
        return 8 * sum(math.prod(shape) for shape in self.shapes.values())


class Tables:
    """The rows of all tables. An unvisited row is zero. Attribute names are checkpoint keys."""

    q: FloatArray
    reward_part: FloatArray  # The immediate-reward term of `q`.
    visits: FloatArray
    frequencies: FloatArray
    listed: FloatArray  # Scratch flags with which `update_q_values` deduplicates rows.
    values: FloatArray
    policy: FloatArray

    def __init__(self, layout: RowLayout) -> None:
        self._shapes = layout.shapes
        for name, shape in self._shapes.items():
            setattr(self, name, np.zeros((0, *shape)))

    def get_arrays(self) -> dict[str, FloatArray]:
        """Return the arrays by name, without copying."""
        return {name: getattr(self, name) for name in self._shapes}

    def load_arrays(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Copy a result of `get_arrays`, after validating all its shapes."""
        for name, row_shape in self._shapes.items():
            if arrays[name].shape != (expected := (len(arrays["q"]), *row_shape)):
                raise InputError(f"{name} has shape {arrays[name].shape}, but must be {expected}.")
        for name in self._shapes:
            setattr(self, name, np.array(arrays[name], np.float64))

    def resize(self, num_rows: int) -> None:
        """Append unvisited rows until there are `num_rows`."""
        for name, array in self.get_arrays().items():
            resized = np.zeros((num_rows, *array.shape[1:]))
            resized[: len(array)] = array
            setattr(self, name, resized)


@jit
def sample_actions(
    policy: FloatArray, rows: IntArray, sizes: IntArray, uniforms: FloatArray, epsilon: float
) -> IntArray:
    """Sample actions `[cells, players]`: uniformly with probability `epsilon`, else by `policy`."""
    actions = np.zeros(uniforms.shape, np.int64)
    for cell in range(len(uniforms)):
        for player, size in enumerate(sizes):
            table, table_player = divmod(player, policy.shape[1])
            row, sample = rows[cell, table], uniforms[cell, player]
            if sample < epsilon:
                actions[cell, player] = min(int(sample / epsilon * size), size - 1)
                continue
            # The rescaled sample is uniform again. A row without a policy keeps a uniform action.
            sample = (sample - epsilon) / (1.0 - epsilon)
            actions[cell, player] = min(int(sample * size), size - 1)
            for action in range(0 if row == NO_ROW else size):
                if policy[row, table_player, action] > 0.0:
                    actions[cell, player] = action
                    sample -= policy[row, table_player, action]
                    if sample < 0.0:
                        break
    return actions


@jit
def update_q_values(
    q: FloatArray,
    reward_part: FloatArray,
    visits: FloatArray,
    values: FloatArray,
    listed: FloatArray,
    rows: IntArray,
    columns: IntArray,
    rewards: FloatArray,
    next_rows: IntArray,
    gamma: float,
    learning_rate: float,
    reward_forgetting: float,
    value_forgetting: float,
) -> IntArray:
    """Apply Q ← (1 − α)·Q + α·(r + γ·V(s′)) for every cell and table.

    If `learning_rate` is 0, α = c / (c + n − 1) at an entry's n-th visit, where c is
    `reward_forgetting` for r and `value_forgetting` for γ·V. c = 1 gives the sample mean, and a
    larger c averages over about the last n/c visits.

    Returns:
        `[updated rows, 2]`: the row and table index of each distinct updated row.
    """
    updated_rows = np.empty((rows.size, 2), np.int64)
    row_count = 0
    for cell in range(len(rows)):
        for table in range(rows.shape[1]):
            row, column, next_row = rows[cell, table], columns[cell, table], next_rows[cell, table]
            if row == NO_ROW:
                continue
            visit_count = visits[row, column]
            visits[row, column] += 1.0
            reward_rate = learning_rate or reward_forgetting / (reward_forgetting + visit_count)
            value_rate = learning_rate or value_forgetting / (value_forgetting + visit_count)
            for player in range(q.shape[1]):
                reward = rewards[cell, table * q.shape[1] + player]
                if not np.isfinite(reward):
                    raise InputError("env returned a reward that is not finite.")
                immediate = reward_part[row, player, column]
                future = q[row, player, column] - immediate
                target = 0.0 if next_row == NO_ROW else gamma * values[next_row, player]
                immediate += reward_rate * (reward - immediate)
                reward_part[row, player, column] = immediate
                q[row, player, column] = immediate + future + value_rate * (target - future)
            if not listed[row]:
                listed[row] = 1.0
                updated_rows[row_count, 0], updated_rows[row_count, 1] = row, table
                row_count += 1
    for index in range(row_count):
        listed[updated_rows[index, 0]] = 0.0
    return updated_rows[:row_count]
