"""Assembly of the `"feedback"` observation, in the column order of `spaces.observations`."""

import numpy as np
from numpy import uint64

from gfnoma_env.simulator.buffers import LINK_FEATURE, SimulatorState, Workspace
from gfnoma_env.simulator.jit.compiler import extension_stage
from gfnoma_env.simulator.jit.float_math import ONE, ZERO
from gfnoma_env.simulator.jit.loops import parallel_range, serial_range
from gfnoma_env.simulator.outcome import Outcome
from gfnoma_env.simulator.parameters import FIRST_BAND, Parameters, Tables
from gfnoma_env.simulator.stages.observations import copy_columns, fill_column


@extension_stage
def write_feedback(
    params: Parameters,
    tables: Tables,
    is_reset: bool,
    state: SimulatorState,
    span: slice,
    work: Workspace,
    outcome: Outcome,
    observations: np.ndarray,
) -> None:
    """Write each agent's scalar features, its last resource, and the broadcast feedback."""
    column = 0
    for row in range(len(state.features)):
        if params.feedback_row_mask >> row & 1:
            fill_column(state.features[row, span], observations, column)
            column += 1
    for subchannel in range(params.num_subchannels if params.fading_correlation else 0):
        fill_column(state.links[LINK_FEATURE, subchannel, span], observations, column)
        column += 1

    size, num_resources = len(observations), params.num_resources
    num_cells, pilots = size // params.num_agents, max(params.num_pilots, 1)
    counts, failures, first_resource = work.temp_floats, work.other_temp_floats, work.temp_ints
    for resource in parallel_range(num_cells * num_resources):
        counts[resource] = failures[resource] = ZERO
    for i in parallel_range(size):
        first_resource[i] = tables.offsets[FIRST_BAND, i] * pilots
        for entry in serial_range(column, num_resources):
            observations[i, entry] = ZERO
    for cell in parallel_range(0 if is_reset else num_cells):
        for i in serial_range(cell * params.num_agents, params.num_agents):
            if outcome.transmitted[i]:
                resource = outcome.subchannel[i] * pilots + outcome.pilot[i]
                observations[i, uint64(column + resource)] = ONE
                if outcome.decoded[i]:
                    counts[uint64(first_resource[i] + resource)] += ONE
                else:
                    failures[uint64(first_resource[i] + resource)] = ONE
    for resource in parallel_range(num_cells * num_resources):
        counts[resource] /= counts[resource] + ONE
    copy_columns(counts, first_resource, observations, column + num_resources, num_resources)
    copy_columns(failures, first_resource, observations, column + 2 * num_resources, num_resources)
