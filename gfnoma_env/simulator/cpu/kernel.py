"""The CPU kernel, which steps the tiles of a batch on one thread or several."""

import numpy as np

from gfnoma_env.simulator.buffers import Outputs, Scratch, SimulatorState
from gfnoma_env.simulator.cpu import atomics
from gfnoma_env.simulator.jit.compiler import jit_entry
from gfnoma_env.simulator.parameters import Tables
from gfnoma_env.simulator.slot import get_tile_span, step_tile

COUNTER_STRIDE = 16
"""The distance between two atomic counters, so that each has its own cache line."""

# Waking a thread takes as long as a slot of 500 cells, so threads first poll for about 0.1 ms:
# a worker for the next step, and the caller for the workers' last tiles.
_MAX_POLLS = 300_000

Schedule = tuple[np.ndarray, np.ndarray, int, int]
"""A step's counters (completed tiles, then claimed tiles of each partition), the process's latest
step number, this step's number, and the current thread's partition."""

SINGLE_THREAD: Schedule = (np.zeros(0, np.int64), np.zeros(0, np.int64), 0, 0)


@jit_entry
def are_actions_valid(actions: np.ndarray, num_actions: int) -> bool:
    """Return True if every action is from 0 to `num_actions` − 1."""
    signs = 0
    for i in range(len(actions)):
        signs |= actions[i] | (num_actions - 1 - actions[i])
    return bool(signs >= 0)


@jit_entry
def step_tiles(
    parameters: np.ndarray,
    tables: Tables,
    state: SimulatorState,
    scratch: Scratch,
    schedule: Schedule,
    episode: int,
    slot: int,
    actions: np.ndarray,
    outputs: Outputs,
) -> bool:
    """Step the unclaimed tiles, and return True if all tiles are complete.

    A thread begins with its own partition and then steals tiles from the others, so a worker that
    starts late delays nothing.
    """
    params = parameters[0]
    counters, latest_step, step, thread = schedule
    is_threaded = len(counters) > 0
    num_partitions = max(len(counters) // COUNTER_STRIDE - 1, 1)
    num_tiles = -(-params.num_cells // params.tile_cells)
    if is_threaded and thread == 0:
        atomics.fetch_add(latest_step, 0, max(step - atomics.load_counter(latest_step, 0), 0))
    completed = 0
    for offset in range(num_partitions):
        partition = (thread + offset) % num_partitions
        first = partition * num_tiles // num_partitions
        end = (partition + 1) * num_tiles // num_partitions
        counter = (partition + 1) * COUNTER_STRIDE
        while True:
            tile = first + (atomics.fetch_add(counters, counter, 1) if is_threaded else completed)
            if tile >= end:
                break
            rows = outputs[2][get_tile_span(params, tile)]
            step_tile(params, tables, state, scratch, tile, episode, slot, actions, outputs, rows)
            completed += 1
    if not is_threaded:
        return True
    atomics.fetch_add(counters, 0, completed)
    # A worker polls here, so that it requests the GIL only after the caller has released it.
    polled, target = (latest_step, step + 1) if thread else (counters, num_tiles)
    poll_count = 0
    while poll_count < _MAX_POLLS and atomics.load_counter(polled, 0) < target:
        poll_count += 1
    return poll_count < _MAX_POLLS
