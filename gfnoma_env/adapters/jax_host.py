"""The NumPy side of the JAX adapter: it runs a batch in place on buffers that XLA owns.

Every argument has a leading axis of replicas, which `jax.vmap` makes longer than 1.
"""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gfnoma_env.batch.env import BatchEnv
from gfnoma_env.config.hooks import Observer
from gfnoma_env.config.schema import Config
from gfnoma_env.simulator import buffers
from gfnoma_env.simulator.buffers import SimulatorState
from gfnoma_env.spaces.observations import get_layout_width, observation_layout


class HostSimulator:
    """Steps states that are stored elsewhere. It keeps nothing from one call to the next.

    Attributes:
        batch: The batch of one replica.
        initial_buffers: The non-empty fields of `SimulatorState` before the first reset.
    """

    def __init__(self, config: Config, num_cells: int, num_threads: int | None) -> None:
        self.batch = BatchEnv(config, num_cells, num_threads=num_threads, copy=False)
        self._batches, self._num_threads = {1: self.batch}, num_threads
        self._lock = threading.Lock()  # XLA runs independent callbacks concurrently.
        snapshot = self.batch.snapshot()
        self.initial_buffers = {
            name: snapshot[name] for name in SimulatorState._fields if snapshot[name].size
        }
        self._cell_axes = [buffers.find_cell_axis(config, name) for name in self.initial_buffers]
        self._has_observer = isinstance(config.observation, Observer)
        self._local_width = get_layout_width(observation_layout(config))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.batch.config, self.batch.num_cells, self._num_threads)

    def reset(self, seed: int, state: Sequence[np.ndarray], observations: np.ndarray) -> None:
        """Write the start of episode 0 of `seed` into one replica's `state` and `observations`."""
        for buffer, initial in zip(state, self.initial_buffers.values(), strict=True):
            buffer[0] = initial
        with self._attach_state(state, 0, 0) as batch:
            observations[0] = batch.reset(seed)

    def step(
        self,
        clocks: np.ndarray,
        state: Sequence[np.ndarray],
        actions: np.ndarray,
        results: Sequence[np.ndarray],
    ) -> None:
        """Simulate one slot, and begin the next episode after the last slot.

        Args:
            clocks: Each replica's episode and slot, `[replicas, 2]`, updated in place.
            state: The non-empty fields of `SimulatorState`, updated in place.
            actions: `[replicas, cells, agents]`.
            results: The outcome's blocks, the rewards, the observations, and the final
                observations, which are written only at the end of an episode.
        """
        for rows in _group_replicas(clocks):
            *blocks, rewards, observations, final = (array[rows] for array in results)
            with (
                self._attach_state([array[rows] for array in state], *clocks[rows][0]) as batch,
                _merge_replicas(blocks, [1] * len(blocks)) as merged_blocks,
            ):
                flat = observations.reshape(rewards.size, -1)
                local = flat
                if self._has_observer:  # It may keep its input, and XLA reuses its buffers.
                    local = np.empty((len(flat), self._local_width), np.float32)
                outputs = tuple(merged_blocks), rewards.reshape(-1), local
                observed = batch.step_into(actions[rows].astype(np.int64).reshape(-1), outputs)
                if self._has_observer:
                    flat[:] = observed
                if not batch.slots_left:
                    final[:] = observations
                    flat[:] = batch.reset().reshape(flat.shape)
                clocks[rows] = batch.episode, batch.slot

    def read_global_state(
        self, clocks: np.ndarray, state: Sequence[np.ndarray], global_state: np.ndarray
    ) -> None:
        """Write `BatchEnv.state()` into `global_state[replicas, cells, features]`."""
        for rows in _group_replicas(clocks):
            selected = [array[rows] for array in state]
            with self._attach_state(selected, *clocks[rows][0]) as batch:
                global_state[rows] = batch.state().reshape(global_state[rows].shape)

    @contextlib.contextmanager
    def _attach_state(
        self, state: Sequence[np.ndarray], episode: int, slot: int
    ) -> Iterator[BatchEnv]:
        """Yield a batch whose cells are those of all replicas in `state`."""
        replica_count = len(state[0])
        with self._lock, _merge_replicas(state, self._cell_axes) as merged:
            if replica_count not in self._batches:
                num_cells = replica_count * self.batch.num_cells
                self._batches[replica_count] = BatchEnv(
                    self.batch.config, num_cells, num_threads=self._num_threads, copy=False
                )
            batch = self._batches[replica_count]
            fields = dict(zip(self.initial_buffers, merged, strict=True))
            batch.attach_state(fields, int(episode), int(slot))
            yield batch


def _group_replicas(clocks: np.ndarray) -> list[slice]:
    """Return all replicas as one group if they are in the same slot, and otherwise one each."""
    if len(clocks) == 1 or (clocks == clocks[0]).all():
        return [slice(None)]
    return [slice(index, index + 1) for index in range(len(clocks))]


@contextlib.contextmanager
def _merge_replicas(arrays: Sequence[np.ndarray], axes: Sequence[int]) -> Iterator[list[Any]]:
    """Yield each array with its replicas concatenated along its entry of `axes`; write it back."""
    if len(arrays[0]) == 1:
        yield [array[0] for array in arrays]
        return
    views = [np.moveaxis(array, 0, axis) for array, axis in zip(arrays, axes, strict=True)]
    copies = [view.copy() for view in views]
    yield [
        copy.reshape(*copy.shape[:axis], -1, *copy.shape[axis + 2 :])
        for copy, axis in zip(copies, axes, strict=True)
    ]
    for view, copy in zip(views, copies, strict=True):
        if view.flags.writeable:
            view[...] = copy
