"""Decentralised execution: a permutation that hides which agents share a cell."""

import numpy as np

from gfnoma_env import validation
from gfnoma_env.config.schema import Config
from gfnoma_env.errors import InputError


class RowPermutation:
    """A random permutation of a batch's (cell, agent) rows, fixed for one episode.

    Each agent's rows are permuted across cells. With `observation="feedback"`, which has no device
    index, the rows of all devices are permuted together, so the agent axis is no identity either.
    """

    def __init__(self, config: Config, num_cells: int, rng: np.random.Generator) -> None:
        rows = np.arange(num_cells * config.num_agents).reshape(num_cells, -1)
        self._source_rows = rng.permuted(rows, axis=0)
        if config.observation == "feedback":
            devices = config.roles["device"]
            self._source_rows[:, devices] = rng.permuted(rows[:, devices])
        self._inverse_rows = np.argsort(self._source_rows, axis=None).reshape(rows.shape)

    def permute_observations(self, observations: np.ndarray) -> np.ndarray:
        """Return the observations `[cells, agents, features]` in the policy's order."""
        return observations.reshape(self._source_rows.size, -1).take(self._source_rows, axis=0)

    def restore_actions(self, actions: object) -> np.ndarray:
        """Return the policy's actions `[cells, agents]` in the simulator's order."""
        array, expected_shape = validation.to_array("actions", actions), self._source_rows.shape
        if array.shape != expected_shape:
            raise InputError(
                f"actions have shape {array.shape}, expected [cells, agents] = {expected_shape}."
            )
        return array.take(self._inverse_rows)
