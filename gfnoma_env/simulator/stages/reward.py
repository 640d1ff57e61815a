"""Rewards: each device's term of the team value, and its distribution to the agents."""

import numpy as np
from numpy import float32, float64

from gfnoma_env.simulator.buffers import Workspace
from gfnoma_env.simulator.jit.compiler import game_stage, jit_entry, stage
from gfnoma_env.simulator.jit.float_math import LN_2, ONE, ZERO, log2_1p
from gfnoma_env.simulator.jit.loops import parallel_range, serial_range
from gfnoma_env.simulator.outcome import Outcome
from gfnoma_env.simulator.parameters import ENERGY_EFFICIENCY, FAIR, PACKETS, PAPER, Parameters

_MBPS_PER_BPS = float32(1e-6)


@stage
def compute_reward_terms(
    params: Parameters,
    last_sum_mbps: np.ndarray,
    work: Workspace,
    outcome: Outcome,
    terms: np.ndarray,
) -> None:
    """Compute each device's reward term. The terms of a cell sum to its team value."""
    if params.reward == PACKETS:
        per_packet = ONE / float32(params.num_subchannels)
        for i in parallel_range(len(terms)):
            terms[i] = float32(outcome.decoded[i]) * per_packet
    elif params.reward == ENERGY_EFFICIENCY:
        circuit_w = float32(params.circuit_power_w)
        scale = _MBPS_PER_BPS / float32(params.num_devices)
        for i in parallel_range(len(terms)):
            terms[i] = (
                scale * outcome.rate_bps[i] / (outcome.power_w[i] + circuit_w)
                if outcome.decoded[i]
                else ZERO
            )
    elif params.reward == FAIR:
        _compute_fair_terms(params, outcome, terms)
    else:
        for i in parallel_range(len(terms)):
            terms[i] = outcome.rate_bps[i] * _MBPS_PER_BPS  # eq. 14
    if params.reward == PAPER:
        _apply_paper_gate(params, last_sum_mbps, work, outcome, terms)


@game_stage
def _compute_fair_terms(params: Parameters, outcome: Outcome, terms: np.ndarray) -> None:
    """Compute ln(1 + rate/B), divided by the number of devices that have a packet."""
    bandwidth_hz = params.subchannel_bandwidth_hz
    for i in parallel_range(len(terms)):
        terms[i] = LN_2 * log2_1p(outcome.rate_bps[i] / bandwidth_hz)
    for cell in parallel_range(len(terms) // params.num_agents):
        first = cell * params.num_agents
        devices, backlogged_count = serial_range(first + params.num_primary, params.num_devices), 0
        for i in devices:
            backlogged_count += outcome.has_packet[i]
        for i in devices:
            terms[i] /= float32(max(backlogged_count, 1))


@game_stage
def _apply_paper_gate(
    params: Parameters,
    last_sum_mbps: np.ndarray,
    work: Workspace,
    outcome: Outcome,
    terms: np.ndarray,
) -> None:
    """Apply eq. 15: zero unless the sum did not fall, all senders were decoded, and (10d) holds.

    (10d), two or more devices on every sub-channel, applies from 2M senders.
    """
    subchannels = params.num_subchannels
    for cell in parallel_range(len(last_sum_mbps)):
        devices = serial_range(cell * params.num_agents, params.num_devices)
        sum_mbps, senders, decoded, paired = 0.0, 0, 0, 0
        for i in devices:
            sum_mbps += float64(terms[i])
            senders += outcome.transmitted[i]
            decoded += outcome.decoded[i]
        # Where this count matters, every sender was decoded.
        for band in serial_range(cell * subchannels, subchannels):
            paired += work.band_decoded_count[band] >= 2
        clustered = (senders < 2 * subchannels) | (paired == subchannels)
        passes = (sum_mbps >= last_sum_mbps[cell]) & (decoded == senders) & clustered
        last_sum_mbps[cell] = sum_mbps
        for i in devices:
            terms[i] *= float32(passes)


@stage
def distribute_rewards(
    params: Parameters, rate_bps: np.ndarray, power_w: np.ndarray, rewards: np.ndarray
) -> None:
    """Turn the devices' terms in `rewards` into every agent's reward, net of the energy price.

    A primary user gets its own Mbit/s less its energy, and a jammer minus the team value.
    """
    price, num_primary, shared = params.energy_price, params.num_primary, params.shared_reward
    agents, devices = params.num_agents, params.num_devices
    if price:
        for i in parallel_range(len(rewards)):
            rewards[i] -= price * power_w[i]
    for cell in parallel_range(len(rewards) // agents):
        first, team_value = cell * agents, 0.0
        for i in serial_range(first + num_primary, devices):
            team_value += float64(rewards[i])
        if shared:
            for i in serial_range(first + num_primary, devices):
                rewards[i] = team_value
        if agents > devices:
            for i in serial_range(first, num_primary):
                rewards[i] = rate_bps[i] * _MBPS_PER_BPS - price * power_w[i]
            for i in serial_range(first + num_primary + devices, agents - num_primary - devices):
                rewards[i] = -team_value


@jit_entry
def distribute_custom_rewards(
    parameters: np.ndarray, rate_bps: np.ndarray, power_w: np.ndarray, rewards: np.ndarray
) -> None:
    """Call `distribute_rewards` on terms that a user's function computed."""
    distribute_rewards(parameters[0], rate_bps, power_w, rewards)
