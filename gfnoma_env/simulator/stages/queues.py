"""First-in, first-out queues with deadlines.

With a deadline of one slot no packet ever waits, and the ring buffers are unused.
"""

import numpy as np
from numpy import uint64

from gfnoma_env.simulator.buffers import Agents
from gfnoma_env.simulator.jit.compiler import dynamics_stage, stage
from gfnoma_env.simulator.jit.loops import parallel_range, serial_range
from gfnoma_env.simulator.outcome import Outcome
from gfnoma_env.simulator.parameters import Parameters


@stage
def hold_packets_for_one_slot(agents: Agents) -> None:
    """Replace each queue's content with the arrival, for `deadline_slots=1`."""
    for i in parallel_range(len(agents.arrived)):
        agents.queue_length[i] = agents.arrived[i]


@dynamics_stage
def enqueue_packets(
    params: Parameters, slot: int, agents: Agents, arrival_slots: np.ndarray
) -> None:
    """Queue the packets that arrive for `slot`. One that finds the queue full is dropped."""
    length = agents.queue_length
    size, head = params.queue_size, agents.queue_head
    # Only devices keep packets, and only within an episode.
    for i in parallel_range(len(length) * (slot == 0)):
        length[i] = 0
    for cell in parallel_range(
        len(length) // params.num_agents * (params.num_agents > params.num_devices)
    ):
        first = cell * params.num_agents
        for i in serial_range(first, params.num_primary):
            length[i] = 0
        for i in serial_range(first + params.num_primary + params.num_devices, params.num_jammers):
            length[i] = 0
    for i in parallel_range(len(length)):
        # The ring buffer's extra entry makes this write safe whether or not a packet arrived.
        tail = head[i] + length[i]
        arrival_slots[i, uint64(tail - (size + 1) * (tail > size))] = slot
        agents.oldest_age_slots[i] = slot - arrival_slots[i, uint64(head[i])]
    for i in parallel_range(len(length)):
        overflowed = agents.arrived[i] & (length[i] == size)
        agents.overflowed[i] = overflowed
        length[i] += agents.arrived[i] - overflowed


@stage
def mark_undecoded_as_expired(outcome: Outcome) -> None:
    """Apply a deadline of one slot. `dequeue_packets` revises this for longer ones."""
    for i in parallel_range(len(outcome.expired)):
        outcome.expired[i] = outcome.has_packet[i] & ~outcome.decoded[i]


@dynamics_stage
def dequeue_packets(params: Parameters, agents: Agents, outcome: Outcome) -> None:
    """Remove each oldest packet that was decoded or reached its deadline.

    A device gets at most one packet a slot, so no newer packet can have reached it.
    """
    max_age_slots, size = params.deadline_slots - 1, params.queue_size
    for i in parallel_range(len(outcome.expired)):
        outcome.expired[i] &= outcome.age_slots[i] >= max_age_slots
        departs = outcome.decoded[i] | outcome.expired[i]
        head = agents.queue_head[i] + departs
        agents.queue_head[i] = 0 if head > size else head
        agents.queue_length[i] -= departs
