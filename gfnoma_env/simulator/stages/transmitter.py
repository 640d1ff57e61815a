"""From actions to transmissions."""

import numpy as np
from numpy import float32, int32

from gfnoma_env.simulator.buffers import Agents, Workspace
from gfnoma_env.simulator.jit.compiler import extension_stage, stage
from gfnoma_env.simulator.jit.float_math import HALF, ONE
from gfnoma_env.simulator.jit.loops import parallel_range
from gfnoma_env.simulator.outcome import Outcome
from gfnoma_env.simulator.parameters import FIRST_BAND, OUTAGE, Parameters, Tables
from gfnoma_env.spaces.actions import SILENT


@stage
def record_agents(params: Parameters, agents: Agents, outcome: Outcome) -> None:
    """Copy the agents' state at the start of the slot into the outcome."""
    for i in parallel_range(len(outcome.layer)):
        outcome.layer[i] = agents.layer[i]
        outcome.distance_m[i] = agents.distance_m[i]
    for i in parallel_range(len(outcome.layer)):
        outcome.has_packet[i] = outcome.arrived[i] = agents.queue_length[i] > 0
    if params.deadline_slots == 1:  # No packet waits, so the queues' rows need not be read.
        for i in parallel_range(len(outcome.layer)):
            outcome.overflowed[i], outcome.age_slots[i] = False, 0
        return
    for i in parallel_range(len(outcome.layer)):
        outcome.age_slots[i] = agents.oldest_age_slots[i]
        outcome.arrived[i] = agents.arrived[i] > 0
        outcome.overflowed[i] = agents.overflowed[i] > 0


@stage
def decode_actions(
    params: Parameters, actions: np.ndarray, agents: Agents, work: Workspace, outcome: Outcome
) -> None:
    """Invert `spaces.actions.join_actions`. Under a pool, the layer selects the level."""
    num_levels, num_resources, has_pool = (
        int32(params.num_levels),
        int32(params.num_resources),
        params.has_pool,
    )
    inverse_levels = ONE / float32(num_levels)
    for i in parallel_range(len(actions)):
        action = int32(actions[i])
        # Integer division does not vectorise. This is exact for the 2²⁰ actions allowed.
        resource = int32((float32(action) + HALF) * inverse_levels)
        layer = agents.layer[i]
        work.level[i] = layer if has_pool else int32(action - resource * num_levels)
        transmits = (resource < num_resources) & (agents.queue_length[i] > 0)
        outcome.subchannel[i] = resource if transmits else int32(SILENT)
        outcome.pilot[i] = 0


@extension_stage
def split_resources(params: Parameters, outcome: Outcome) -> None:
    """Split the resource that `decode_actions` stored as the sub-channel into its two fields."""
    num_pilots = int32(max(params.num_pilots, 1))
    inverse_pilots = ONE / float32(num_pilots)
    for i in parallel_range(len(outcome.pilot)):
        resource = outcome.subchannel[i]
        subchannel = int32((float32(resource) + HALF) * inverse_pilots)
        outcome.subchannel[i] = subchannel if resource != SILENT else resource
        outcome.pilot[i] = resource - subchannel * num_pilots
        outcome.failure[i] = OUTAGE


@extension_stage
def clear_silent_pilots(params: Parameters, outcome: Outcome) -> None:
    """Set the pilot of each agent that does not transmit to 0."""
    for i in parallel_range(len(outcome.pilot)):
        outcome.pilot[i] *= int32(outcome.transmitted[i])


@stage
def start_transmissions(tables: Tables, work: Workspace, outcome: Outcome) -> None:
    """Set each agent's transmit power and band, after every stage that can silence it."""
    first_band = tables.offsets[FIRST_BAND]
    for i in parallel_range(len(outcome.power_w)):
        outcome.power_w[i] = tables.powers_w[work.level[i]]
    for i in parallel_range(len(outcome.power_w)):
        transmits = outcome.subchannel[i] != SILENT
        band = int32(first_band[i] + outcome.subchannel[i])
        outcome.transmitted[i] = transmits
        outcome.power_w[i] *= float32(transmits)
        work.band[i] = band if transmits else int32(SILENT)
