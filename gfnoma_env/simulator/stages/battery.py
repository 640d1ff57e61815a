"""Devices' batteries. Primary users and jammers have none, and observe a full one."""

import numpy as np
from numpy import int32

from gfnoma_env.config.constants import TOLERANCE
from gfnoma_env.simulator.buffers import Workspace
from gfnoma_env.simulator.jit.compiler import dynamics_stage
from gfnoma_env.simulator.jit.loops import parallel_range, serial_range
from gfnoma_env.simulator.outcome import Outcome
from gfnoma_env.simulator.parameters import Parameters
from gfnoma_env.spaces.actions import SILENT


@dynamics_stage
def consume_energy(
    params: Parameters,
    powers_w: np.ndarray,
    battery_j: np.ndarray,
    work: Workspace,
    outcome: Outcome,
) -> None:
    """Subtract a transmission's energy from each sender's battery, or silence the sender."""
    cost_j, slot_s = work.temp_doubles, params.slot_s
    for i in parallel_range(len(battery_j)):
        cost_j[i] = (powers_w[work.level[i]] + params.circuit_power_w) * slot_s
    for cell in parallel_range(
        len(battery_j) // params.num_agents * (params.num_agents > params.num_devices)
    ):
        first = cell * params.num_agents
        for i in serial_range(first, params.num_primary):
            cost_j[i] = 0.0
        for i in serial_range(first + params.num_primary + params.num_devices, params.num_jammers):
            cost_j[i] = 0.0
    for i in parallel_range(len(battery_j)):
        subchannel = outcome.subchannel[i]
        transmits = (subchannel != SILENT) & (cost_j[i] <= battery_j[i] * (1 + TOLERANCE))
        battery_j[i] = max(battery_j[i] - cost_j[i] * transmits, 0.0)
        outcome.subchannel[i] = subchannel if transmits else int32(SILENT)


@dynamics_stage
def harvest_energy(params: Parameters, energy_j: float, battery_j: np.ndarray) -> None:
    """Add energy to every battery, up to its capacity."""
    capacity_j = params.battery_capacity_j
    for i in parallel_range(len(battery_j)):
        battery_j[i] = min(battery_j[i] + energy_j, capacity_j)
