"""The engine on the CPU."""

import functools
from typing import Any

import numpy as np

from gfnoma_env.config.schema import Config
from gfnoma_env.simulator import buffers
from gfnoma_env.simulator.buffers import Outputs, Scratch, SimulatorState
from gfnoma_env.simulator.cpu import kernel, thread_pool
from gfnoma_env.simulator.cpu.array_pool import ArrayPool
from gfnoma_env.simulator.engine import Engine
from gfnoma_env.simulator.jit.announcement import announce_compilation
from gfnoma_env.simulator.parameters import build_tables, choose_tiling, pack_parameters
from gfnoma_env.simulator.slot import RESET
from gfnoma_env.spaces.actions import flatten_actions

_TILE_SIZE = 1024  # At about 100 bytes of scratch memory per agent, near the L1 cache's size.
_MAX_AGENTS_FOR_PAIRS = 32  # Up to here, comparing all pairs in vector registers beats sorting.
_MIN_POOLED_AGENTS = 4096
_MIN_AGENTS_PER_THREAD = 8192
_MIN_CELLS_FOR_ROW_ITEMS = 512
_NO_ACTIONS = np.zeros(0, np.int64)
_SAMPLE_OUTPUTS = buffers.group_outputs(np.empty(*spec) for spec in buffers.get_output_specs(0, 0))


class CpuEngine(Engine):
    """Takes and returns NumPy arrays.

    Attributes:
        parameters: The record array that the kernel reads.
    """

    xp = np

    def _initialize_backend(self) -> None:
        is_pooled = self.size >= _MIN_POOLED_AGENTS
        self._allocators = [
            ArrayPool(spec).allocate if is_pooled else functools.partial(np.empty, *spec)
            for spec in buffers.get_output_specs(self.size, self.num_features)
        ]
        self.configure(self.config)

    def configure(self, config: Config) -> None:
        self.config, self._num_actions = config, config.num_actions
        tiling = choose_tiling(config, self.num_cells, _TILE_SIZE)
        compares_pairs = config.num_agents <= _MAX_AGENTS_FOR_PAIRS
        self.parameters = pack_parameters(config, self.num_cells, tiling.cells, compares_pairs)
        self._shared_arguments = self.parameters, build_tables(config, tiling.cells), self.state
        self._scratch_specs = buffers.get_scratch_specs(config, tiling)
        self._max_threads = min(self.num_cells // tiling.cells, self.size // _MIN_AGENTS_PER_THREAD)
        self._thread_arguments: list[tuple[Any, ...]] = []
        self._update_thread_count()
        samples = kernel.SINGLE_THREAD, 0, 0, _NO_ACTIONS, _SAMPLE_OUTPUTS
        with announce_compilation():
            self._step_tiles = kernel.step_tiles(*self._thread_arguments[0], *samples)
        self._are_actions_valid = kernel.are_actions_valid(_NO_ACTIONS, 0)

    def _update_thread_count(self) -> None:
        """Allocate one `Scratch` per thread. The CPU affinity can change between episodes."""
        count = 1
        if self._max_threads > 1:
            count = min(self._max_threads, thread_pool.count_usable_threads(self.num_threads))
        if count != len(self._thread_arguments):
            self._thread_arguments = [
                (*self._shared_arguments, Scratch(*map(buffers.allocate_aligned, specs)))
                for specs in [self._scratch_specs] * count
            ]

    def attach_state(self, state: SimulatorState) -> None:
        """Use `state`'s C-contiguous arrays as the engine's own, without a copy."""
        self.state = state
        self._shared_arguments = *self._shared_arguments[:2], state
        self._thread_arguments = [
            (*self._shared_arguments, arguments[-1]) for arguments in self._thread_arguments
        ]

    def read_state(self) -> SimulatorState:
        return self.state

    def write_state(self, name: str, values: np.ndarray) -> None:
        getattr(self.state, name)[...] = values

    def concatenate_columns(self, blocks: list[np.ndarray]) -> np.ndarray:
        """Copy each row as one opaque item, which is 2.5 times as fast for rows of 8 values."""
        if self.num_cells < _MIN_CELLS_FOR_ROW_ITEMS:
            return super().concatenate_columns(blocks)
        result = np.empty((self.num_cells, sum(block.shape[1] for block in blocks)), np.float32)
        start = 0
        for block in blocks:
            width = block.shape[1]
            item = f"V{block.itemsize * width}"
            result[:, start : start + width].view(item)[:] = np.ascontiguousarray(block).view(item)
            start += width
        return result

    def convert_actions(self, actions: Any) -> np.ndarray:
        return flatten_actions(actions, self.config, self.shape)

    def allocate_outputs(self) -> Outputs:
        flags, floats, ints, rewards, observations = self._allocators
        return (flags(), floats(), ints()), rewards(), observations()

    def reset(self, episode: int, outputs: Outputs) -> None:
        self._update_thread_count()
        self.step(episode, RESET, _NO_ACTIONS, outputs)

    def step(self, episode: int, slot: int, actions: np.ndarray, outputs: Outputs) -> bool:
        if not self._are_actions_valid(actions, self._num_actions):
            return False
        threads = self._thread_arguments
        if len(threads) == 1:
            return self._step_tiles(
                *threads[0], kernel.SINGLE_THREAD, episode, slot, actions, outputs
            )
        thread_pool.run_on_threads(self._step_tiles, threads, episode, slot, actions, outputs)
        return True
