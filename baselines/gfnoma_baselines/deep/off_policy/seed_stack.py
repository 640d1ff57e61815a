"""Batches several seeds of a deep Q-learner into one learner, to use a GPU fully."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from gfnoma_baselines.deep.off_policy.exploration import GumbelNoise
from gfnoma_baselines.learner import Arrays, SeedGroup

if TYPE_CHECKING:
    from gfnoma_baselines.deep.off_policy.learner import ValueLearner


class SeedStack(SeedGroup):
    """Trains seeds in lockstep, each with separate cells, networks, replay and random streams.

    Each seed's result equals that of a single run up to rounding, and so does its checkpoint.

    Args:
        stacked: A learner constructed with `num_seeds` equal to the number of `learners`.
        learners: The single-seed learners, whose states are copied into `stacked`.
    """

    learner: "ValueLearner"

    def __init__(self, stacked: "ValueLearner", learners: Iterable["ValueLearner"]) -> None:
        super().__init__(stacked)
        states, scales, tables, generators = [], [], [], []
        for learner in learners:
            states.append(learner.get_state())
            scales.append(learner.reward_scales)
            tables += [learner.noise.tables] if learner.noise else []
            generators.append(learner.generator)
        self._state_shapes = {name: array.shape for name, array in states[0].items()}
        self._weight_shapes = {name: array.shape for name, array in learner.get_weights().items()}
        stacked.load_state(
            {
                name: _concatenate_seeds([state[name] for state in states], array.shape)
                for name, array in stacked.get_state().items()
            }
        )
        stacked.reward_scales, stacked.generators = torch.cat(scales), generators
        if tables:
            stacked.noise = GumbelNoise(torch.cat(tables), stacked.noise_shape)

    def run_iteration(self) -> list[dict[str, float]]:
        return self.learner.run_stacked_iteration()

    def get_states(self) -> list[Arrays]:
        states = self._split_seeds(self.learner.get_state(), self._state_shapes)
        for state, generator in zip(states, self.learner.generators, strict=True):
            state["generator"] = generator.get_state().numpy()
        return states

    def get_weights(self) -> list[Arrays]:
        return self._split_seeds(self.learner.get_weights(), self._weight_shapes)

    def _split_seeds(self, arrays: Arrays, shapes: dict[str, tuple[int, ...]]) -> list[Arrays]:
        num_seeds = len(self.learner.generators)
        splits = {}
        for name, array in arrays.items():
            axis = _find_seed_axis(array.shape, shapes[name])
            splits[name] = [array] * num_seeds if axis is None else np.split(array, num_seeds, axis)
        return [{name: splits[name][index] for name in splits} for index in range(num_seeds)]


def _concatenate_seeds(arrays: Sequence[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    axis = _find_seed_axis(shape, arrays[0].shape)
    return arrays[0] if axis is None else np.concatenate(arrays, axis)


def _find_seed_axis(stacked: tuple[int, ...], single: tuple[int, ...]) -> int | None:
    """Return the axis on which the shapes differ, or None for an array common to all seeds."""
    return next((axis for axis, size in enumerate(single) if size != stacked[axis]), None)
