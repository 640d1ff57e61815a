"""Agents' positions and path gains."""

import math

import numpy as np
from numpy import float32, int32

from gfnoma_env.simulator.buffers import Agents, Workspace, view_supplied_positions
from gfnoma_env.simulator.jit import rng
from gfnoma_env.simulator.jit.compiler import dynamics_stage, extension_stage, game_stage, stage
from gfnoma_env.simulator.jit.float_math import HALF, ONE, exp2, floor, log2
from gfnoma_env.simulator.jit.loops import parallel_range
from gfnoma_env.simulator.parameters import (
    ANY_LAYER,
    HOME_LAYER,
    INNER_SQUARE,
    LAYER_EDGE_M,
    SQUARE_RANGE,
    Parameters,
    Tables,
)

# With √2, because the real part of a CN(0, 1) draw has variance ½.
_OCTAVES_PER_DB = float32(math.sqrt(2) * math.log2(10) / 10)


@stage
def sample_positions(
    params: Parameters, episode: int, slot: int, streams: np.ndarray, tables: Tables, agents: Agents
) -> None:
    """Draw each agent uniformly by area in its ring, or in the cell (eq. 3).

    With x = r/R, x² is uniform between the squared bounds, and the path gain C·r^−α (eq. 2) is
    the gain at the edge times x^−α. The disc inside the minimum distance is excluded.
    """
    key = rng.derive_slot_key(episode, slot, rng.POSITION)
    num_layers, radius_m = float32(params.num_layers), params.cell_radius_m
    inner_square, square_range = tables.rings[INNER_SQUARE], tables.rings[SQUARE_RANGE]
    home_layer, edge_gain = tables.offsets[HOME_LAYER], params.edge_gain
    exponent = -HALF * params.path_loss_exponent
    # Several short loops, with x² stored in `path_gain`, are much faster than one long loop.
    square = agents.path_gain
    for i in parallel_range(len(square)):
        square[i] = rng.sample_uniform(streams[i] + key, 0)
    for i in parallel_range(len(square)):
        home = home_layer[i]
        square[i] = inner_square[i] + square[i] * square_range[i]
        fraction = min(float32(math.sqrt(square[i])), ONE)
        agents.distance_m[i] = fraction * radius_m
        agents.layer[i] = int32(-floor(-fraction * num_layers) - ONE) if home == ANY_LAYER else home
    for i in parallel_range(len(square)):
        square[i] = exponent * log2(square[i])
    for i in parallel_range(len(square)):
        agents.path_gain[i] = edge_gain * exp2(square[i])


@extension_stage
def apply_layer_edges(params: Parameters, tables: Tables, agents: Agents) -> None:
    """Find the layer of each agent that has no home layer, by binary search in `layer_edges_m`."""
    for i in parallel_range(len(agents.layer)):
        if tables.offsets[HOME_LAYER, i] == ANY_LAYER:
            low, high = 0, params.num_layers - 1
            while low < high:
                middle = (low + high) // 2
                is_outside = agents.distance_m[i] > tables.rings[LAYER_EDGE_M, middle]
                low, high = (middle + 1, high) if is_outside else (low, middle)
            agents.layer[i] = low


@game_stage
def copy_supplied_positions(
    params: Parameters, supplied: np.ndarray, span: slice, agents: Agents
) -> None:
    """Use the positions from `distances_m` or a `Sampler`."""
    positions = view_supplied_positions((supplied,), span)
    for i in parallel_range(len(agents.layer)):
        agents.distance_m[i], agents.path_gain[i] = positions.distance_m[i], positions.path_gain[i]
        agents.layer[i] = positions.layer[i]


@dynamics_stage
def apply_shadowing(
    params: Parameters,
    episode: int,
    slot: int,
    streams: np.ndarray,
    path_gain: np.ndarray,
    work: Workspace,
) -> None:
    """Multiply each path gain by 10^(X/10), with X ~ N(0, `shadowing_db`²)."""
    key = rng.derive_slot_key(episode, slot, rng.SHADOWING)
    octaves = params.shadowing_db * _OCTAVES_PER_DB
    real, imaginary = work.temp_floats, work.other_temp_floats
    rng.fill_complex_normals(streams, key, 0, None, False, real, imaginary)
    for i in parallel_range(len(path_gain)):
        path_gain[i] *= exp2(octaves * real[i])
