"""Packet arrivals."""

import numpy as np
from numpy import float64

from gfnoma_env.simulator.buffers import view_supplied_packets
from gfnoma_env.simulator.jit import rng
from gfnoma_env.simulator.jit.compiler import dynamics_stage, extension_stage, stage
from gfnoma_env.simulator.jit.loops import parallel_range, serial_range
from gfnoma_env.simulator.parameters import BURST, PERIODIC, Parameters


@stage
def _compute_burst_cdf(progress: float) -> float:
    """Return the CDF of Beta(3, 4), the shape of a burst."""
    x = min(progress, 1.0)
    return x * x * x * (20 + x * (-45 + x * (36 - 10 * x)))


@stage
def _compute_mean_arrivals(params: Parameters, slot: int) -> float:
    """Return the mean number of packets that arrive in the cell for this slot."""
    if params.traffic != BURST:
        return params.arrival_rate
    start, end = slot / params.max_cycles, (slot + 1) / params.max_cycles
    fraction = _compute_burst_cdf(end) - _compute_burst_cdf(start)
    return params.arrival_rate * params.max_cycles * fraction


@stage
def saturate_agents(arrived: np.ndarray) -> None:
    """Give every agent a packet. Other traffic then clears devices' arrivals."""
    for i in parallel_range(len(arrived)):
        arrived[i] = 1


@dynamics_stage
def sample_arrivals(
    params: Parameters, episode: int, slot: int, streams: np.ndarray, arrived: np.ndarray
) -> None:
    """Give a packet to n ~ Poisson distinct devices (eq. 1), with n at most N."""
    mean, num_devices = _compute_mean_arrivals(params, slot), params.num_devices
    count_key = rng.derive_slot_key(episode, slot, rng.ARRIVAL_COUNT)
    device_key = rng.derive_slot_key(episode, slot, rng.ARRIVAL_DEVICE)
    for cell in parallel_range(len(arrived) // params.num_agents):
        first = cell * params.num_agents + params.num_primary
        stream = streams[first]
        selected = arrived[first : first + num_devices]
        for i in range(len(selected)):
            selected[i] = 0

        # Count the events of a unit-rate process before `mean`, which avoids underflow of e^−λ.
        count, time = 0, 0.0
        while count < num_devices:
            time += float64(rng.sample_exponential(stream + count_key, count))
            if time > mean:
                break
            count += 1

        # Floyd's algorithm picks a uniform subset in `count` steps.
        for last in range(num_devices - count, num_devices):
            index = rng.sample_integer(stream + device_key, last, last + 1)
            selected[last] = selected[index]
            selected[index] = 1


@extension_stage
def schedule_arrivals(
    params: Parameters,
    episode: int,
    slot: int,
    streams: np.ndarray,
    supplied: np.ndarray,
    span: slice,
    arrived: np.ndarray,
) -> None:
    """Mark the devices that get a packet under periodic or user-defined traffic."""
    key, period = rng.derive_slot_key(episode, 0, rng.ARRIVAL_PHASE), params.period_slots
    num_cells = len(arrived) // params.num_agents
    if params.traffic == PERIODIC:
        phase = slot % period
        for cell in parallel_range(num_cells):
            for i in serial_range(
                cell * params.num_agents + params.num_primary, params.num_devices
            ):
                arrived[i] = rng.sample_integer(streams[i] + key, 0, period) == phase
    else:
        supplied_arrivals = view_supplied_packets((supplied,), span).arrived
        for i in parallel_range(len(arrived)):
            arrived[i] = supplied_arrivals[i] > 0
