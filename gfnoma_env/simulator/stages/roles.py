"""Grant-based primary users, and jammers."""

import numpy as np
from numpy import float32, int32, uint64

from gfnoma_env.simulator.buffers import Workspace
from gfnoma_env.simulator.jit.compiler import game_stage
from gfnoma_env.simulator.jit.loops import parallel_range, serial_range
from gfnoma_env.simulator.outcome import Outcome
from gfnoma_env.simulator.parameters import FIRST_AGENT, Parameters, Tables
from gfnoma_env.spaces.actions import SILENT


@game_stage
def assign_primary_subchannels(params: Parameters, outcome: Outcome) -> None:
    """Put primary user i on sub-channel i, whichever sub-channel its action selects."""
    for primary in range(params.num_primary):
        for cell in parallel_range(len(outcome.subchannel) // params.num_agents):
            i = uint64(cell * params.num_agents + primary)
            outcome.subchannel[i] = (outcome.subchannel[i] != SILENT) * (primary - SILENT) + SILENT


@game_stage
def apply_primary_protection(
    params: Parameters, tables: Tables, work: Workspace, outcome: Outcome, terms: np.ndarray
) -> None:
    """Zero the reward terms on a sub-channel whose primary user was idle or not decoded."""
    num_primary, first_agent, must_decode = (
        params.num_primary,
        tables.offsets[FIRST_AGENT],
        work.temp_indices,
    )
    for i in parallel_range(len(terms)):
        subchannel, first = outcome.subchannel[i], first_agent[i]
        granted = (subchannel != SILENT) & (subchannel < num_primary)
        must_decode[i] = int32(first + subchannel) if granted else int32(i)
    for i in parallel_range(len(terms)):
        terms[i] *= float32(outcome.decoded[must_decode[i]])


@game_stage
def add_jamming(
    params: Parameters, work: Workspace, outcome: Outcome, band_noise_w: np.ndarray
) -> None:
    """Add the jammers' signals to their bands' noise. The receiver never tries to decode them."""
    for cell in parallel_range(len(outcome.subchannel) // params.num_agents):
        first = cell * params.num_agents
        for i in serial_range(first + params.num_primary + params.num_devices, params.num_jammers):
            if work.band[i] != SILENT:
                band_noise_w[work.band[i]] += outcome.received_power_w[i]
                work.band[i] = SILENT


@game_stage
def clear_jammer_packets(params: Parameters, outcome: Outcome) -> None:
    """Clear the jammers' `arrived` and `expired`, since they carry no packets."""
    for jammer in range(params.num_primary + params.num_devices, params.num_agents):
        for cell in parallel_range(len(outcome.arrived) // params.num_agents):
            i = uint64(cell * params.num_agents + jammer)
            outcome.arrived[i] = outcome.expired[i] = False
