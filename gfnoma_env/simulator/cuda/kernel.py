"""The GPU kernels: the stages of `slot.py`, with one thread block per tile.

Each batch has its own kernel, in which the parameters and all shapes are constants. A generic one
would spend most of its instructions on index arithmetic and on branches that are never taken.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda
from numba.cuda.extending import overload
from numpy import float32, float64, int32, uint32, uint64

from gfnoma_env.simulator.buffers import Scratch
from gfnoma_env.simulator.cuda import loops
from gfnoma_env.simulator.cuda.arrays import view_addresses
from gfnoma_env.simulator.cuda.plan import Plan
from gfnoma_env.simulator.jit import float_math
from gfnoma_env.simulator.jit.compiler import stage
from gfnoma_env.simulator.jit.loops import parallel_range, thread_range
from gfnoma_env.simulator.parameters import Parameters
from gfnoma_env.simulator.slot import step_tile

CLOCK_SIZE = 4
_EPISODE, _SLOT, _REQUEST, _REJECTED_REQUEST = range(CLOCK_SIZE)
"""The clock is in device memory, since a CUDA graph would freeze kernel arguments.

Requests are numbered, so a rejection leaves no flag that an interrupted caller must clear.
"""


def _floor(x: float32) -> Any:
    return math.floor(x)  # numba-cuda returns a float32 here, and does not support np.floor.


# The GPU's implementations of the functions that are declared with `cpu_stage`.
overload(float_math.floor, strict=False)(lambda x: _floor)
overload(thread_range, strict=False)(lambda count: loops.thread_range)


def build_step_kernel(plan: Plan, dtypes: Any, shapes: Any) -> Callable[..., None]:
    """Return the kernel that steps the clock's slot, for arrays of these dtypes and shapes."""
    num_tiles, num_blocks, block_threads = plan.num_tiles, plan.num_blocks, plan.block_threads
    uses_shared_memory, staged_shape = plan.uses_shared_memory, plan.staged_shape
    full_tile, last_tile = plan.full_tile_parameters, plan.last_tile_parameters
    is_last_full = full_tile.tolist() == last_tile.tolist()
    strides = (0,) * (len(dtypes[0]) + len(dtypes[1]) + 1) + plan.tile_strides
    float_shape, int_shape, index_shape, double_shape, wide_shape = (
        shape if uses_shared_memory else (1,) * len(shape) for shape in plan.scratch_shapes[:-1]
    )

    def step_tiles(addresses: tuple[int, ...]) -> None:
        block = cuda.blockIdx.x
        _, global_scratch, clock, _, _, _ = view_addresses(addresses, dtypes, shapes, strides, 0)
        if clock[_REJECTED_REQUEST] == clock[_REQUEST]:
            return
        # Never true. It gives the compiler the range of the thread index.
        if cuda.blockDim.x != block_threads or uint32(cuda.threadIdx.x) >= block_threads:
            return
        floats = cuda.shared.array(float_shape, float32)
        ints = cuda.shared.array(int_shape, int32)
        indices = cuda.shared.array(index_shape, uint32)
        doubles = cuda.shared.array(double_shape, float64)
        wide_floats = cuda.shared.array(wide_shape, float32)
        staging = cuda.shared.array(staged_shape, float32)
        if not uses_shared_memory:
            floats, ints = global_scratch.floats[block], global_scratch.ints[block]
            indices, doubles = global_scratch.indices[block], global_scratch.doubles[block]
            wide_floats = global_scratch.wide_floats[block]
        scratch = Scratch(
            floats, ints, indices, doubles, wide_floats, global_scratch.antennas[block]
        )
        for iteration in range(-(-num_tiles // num_blocks)):
            tile = block + iteration * num_blocks
            arrays = view_addresses(addresses, dtypes, shapes, strides, tile)
            if tile < num_tiles - 1 + is_last_full:
                _step_staged(full_tile[0], arrays, scratch, staging)
            elif not is_last_full and tile < num_tiles:
                _step_staged(last_tile[0], arrays, scratch, staging)

    return step_tiles


@stage
def _step_staged(params: Parameters, arrays: Any, scratch: Scratch, staging: np.ndarray) -> None:
    """Stage observations in shared memory, so that writes to global memory coalesce."""
    tables, _, clock, state, actions, outputs = arrays
    size, is_staged = params.num_cells * params.num_agents, staging.size > 1
    rows = staging[:size] if is_staged else outputs[2][:size]
    episode, slot = clock[_EPISODE], clock[_SLOT]
    step_tile(params, tables, state, scratch, 0, episode, slot, actions, outputs, rows)
    source, target = rows.flat, outputs[2].flat
    for i in parallel_range(size * is_staged):
        for iteration in range(staging.shape[1]):
            index = uint64(iteration * size) + i
            target[index] = source[index]


def build_request_kernel() -> Callable[..., None]:
    """Return the kernel that sets the clock, and rejects the request if an action is invalid."""
    dtypes = (np.int64(0),) * 3

    def begin_request(
        addresses: Any, size: int, num_actions: int, episode: int, slot: int, request: int
    ) -> None:
        shapes = (CLOCK_SIZE,), (1,), (size,)
        clock, host_rejection, actions = view_addresses(addresses, dtypes, shapes, (0, 0, 0), 0)
        first = cuda.grid(1)
        if first == 0:
            clock[_EPISODE], clock[_SLOT], clock[_REQUEST] = episode, slot, request
        largest = uint64(0)
        for i in range(first, size, cuda.gridsize(1)):
            largest = max(largest, uint64(actions[i]))  # A negative action wraps to a huge one.
        if largest >= uint64(num_actions):
            clock[_REJECTED_REQUEST] = host_rejection[0] = request

    return begin_request
