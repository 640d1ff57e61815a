"""The division of a batch over a GPU's thread blocks. The kernel takes it as constants."""

import math
from typing import NamedTuple

import numpy as np

from gfnoma_env.config.schema import Config
from gfnoma_env.simulator import buffers
from gfnoma_env.simulator.buffers import ArraySpec
from gfnoma_env.simulator.cuda.loops import MAX_BLOCK_THREADS
from gfnoma_env.simulator.parameters import Tiling, choose_tiling, pack_parameters

TILE_SIZE = 256
"""The largest tile that has one thread per agent, and its scratch in shared memory."""

_SHARED_MEMORY_BYTES = 48 << 10
_WARP_SIZE = 32
_MAX_GLOBAL_SCRATCH_BLOCKS = 1024  # No GPU runs many more blocks concurrently.
_MAX_GLOBAL_SCRATCH_BYTES = 1 << 30


class Plan(NamedTuple):
    """The kernel steps each tile as a separate batch, at an offset into the arrays."""

    tiling: Tiling
    num_tiles: int
    num_blocks: int
    block_threads: int
    uses_shared_memory: bool  # For all of the scratch but `antennas`.
    scratch_shapes: tuple[tuple[int, ...], ...]
    staged_shape: tuple[int, int]  # A tile's observations if they fit shared memory, else (1, 1).
    full_tile_parameters: np.ndarray
    last_tile_parameters: np.ndarray  # The last tile can have fewer cells.
    tile_strides: tuple[int, ...]  # Bytes between tiles in the state, actions and outputs.


def make_plan(config: Config, num_cells: int, num_features: int) -> Plan:
    """Choose the largest tiles that fit shared memory, with their observations if possible."""
    staged_size = min(TILE_SIZE, _count_staged_floats(config) // num_features)
    is_staged = config.num_agents <= staged_size
    cells, size = tiling = choose_tiling(config, num_cells, staged_size if is_staged else TILE_SIZE)
    num_tiles, is_shared = -(-num_cells // cells), size <= TILE_SIZE
    last_cells = num_cells - (num_tiles - 1) * cells
    specs = [_list_array_specs(config, count, num_features) for count in (1, 2)]
    scratch_specs = buffers.get_scratch_specs(config, tiling)
    max_blocks = num_tiles
    if global_bytes := buffers.count_bytes(scratch_specs[-1:] if is_shared else scratch_specs):
        max_blocks = min(_MAX_GLOBAL_SCRATCH_BLOCKS, -(-_MAX_GLOBAL_SCRATCH_BYTES // global_bytes))
    return Plan(
        tiling=tiling,
        num_tiles=num_tiles,
        num_blocks=min(num_tiles, max_blocks),
        block_threads=-(-size // _WARP_SIZE) * _WARP_SIZE if is_shared else MAX_BLOCK_THREADS,
        uses_shared_memory=is_shared,
        scratch_shapes=tuple(spec.shape for spec in scratch_specs),
        staged_shape=(cells * config.num_agents, num_features) if is_staged else (1, 1),
        # The sort runs on one thread, so with one thread per agent, comparing pairs is faster.
        full_tile_parameters=pack_parameters(config, cells, cells, compares_pairs=is_shared),
        last_tile_parameters=pack_parameters(config, last_cells, cells, compares_pairs=is_shared),
        tile_strides=tuple(cells * stride for stride in map(_compute_cell_stride, *specs)),
    )


def _count_staged_floats(config: Config) -> int:
    """Return the floats of shared memory that the scratch leaves free for observations."""
    specs = buffers.get_scratch_specs(config, Tiling(0, TILE_SIZE))
    return (_SHARED_MEMORY_BYTES - buffers.count_bytes(specs)) // 4


def _list_array_specs(config: Config, num_cells: int, num_features: int) -> list[ArraySpec]:
    size = num_cells * config.num_agents
    outputs = buffers.get_output_specs(size, num_features)
    return [*buffers.get_state_specs(config, num_cells), ArraySpec((size,), np.int64), *outputs]


def _compute_cell_stride(one_cell: ArraySpec, two_cells: ArraySpec) -> int:
    """Return the bytes between adjacent cells, from an array's shapes for one cell and for two."""
    for axis, length in enumerate(one_cell.shape):
        if length != two_cells.shape[axis]:
            return np.dtype(one_cell.dtype).itemsize * math.prod(one_cell.shape[axis:])
    return 0
