"""The age of information: the slots since the base station last decoded a device's packet."""

import numpy as np
from numpy import float32

from gfnoma_env.simulator.buffers import Agents
from gfnoma_env.simulator.jit.compiler import extension_stage
from gfnoma_env.simulator.jit.loops import parallel_range
from gfnoma_env.simulator.outcome import Outcome
from gfnoma_env.simulator.parameters import Parameters


@extension_stage
def update_ages(
    params: Parameters, is_reset: bool, agents: Agents, outcome: Outcome, terms: np.ndarray
) -> None:
    """Set each age to 1 after a reset or a delivery, and otherwise add 1.

    The reward terms sum to −(mean age) / N.
    """
    ages, term_per_slot = agents.information_age_slots, float32(-1 / params.num_devices**2)
    for i in parallel_range(len(ages)):
        ages[i] = 1 if is_reset or outcome.decoded[i] else ages[i] + 1
    for i in parallel_range(0 if is_reset else len(ages)):
        terms[i] = float32(ages[i]) * term_per_slot
