"""Channel vectors for several receive antennas, pilot collisions, and channel estimation."""

import math

import numpy as np
from numpy import float64, uint64

from gfnoma_env.simulator.buffers import (
    LINK_GAIN,
    LINK_IMAGINARY,
    LINK_REAL,
    SUPPLIED_CHANNEL_ROW,
    Workspace,
)
from gfnoma_env.simulator.jit import rng
from gfnoma_env.simulator.jit.compiler import extension_stage
from gfnoma_env.simulator.jit.float_math import ZERO
from gfnoma_env.simulator.jit.loops import parallel_range, serial_range
from gfnoma_env.simulator.outcome import Outcome
from gfnoma_env.simulator.parameters import PILOT_COLLISION, Parameters


@extension_stage
def sum_antenna_gains(params: Parameters, links: np.ndarray, span: slice) -> None:
    """Replace the first antenna's correlated |h|² on each sub-channel with ‖h‖²."""
    for link in range(params.num_subchannels, links.shape[1]):
        total = links[LINK_GAIN, link % params.num_subchannels, span]
        gain = links[LINK_GAIN, link, span]
        for i in parallel_range(len(gain)):
            total[i] += gain[i]


@extension_stage
def sample_channels(
    params: Parameters,
    episode: int,
    slot: int,
    streams: np.ndarray,
    links: np.ndarray,
    span: slice,
    channels: np.ndarray,
    work: Workspace,
    outcome: Outcome,
) -> None:
    """Draw h ~ CN(0, I) on each agent's sub-channel, and multiply the received power by ‖h‖².

    Agent i's vector, scaled to √W, is `channels[i·A : (i + 1)·A]`.
    """
    num_antennas, received_w = params.num_antennas, outcome.received_power_w
    key = rng.derive_slot_key(episode, slot, rng.FADING)
    real, imaginary, amplitude = work.temp_floats, work.other_temp_floats, work.estimated_power_w
    for i in parallel_range(len(streams)):
        amplitude[i], received_w[i] = math.sqrt(received_w[i]), ZERO
    for antenna in range(num_antennas):
        first_link = antenna * params.num_subchannels
        if params.fading_correlation:
            for i in parallel_range(len(streams)):
                link, agent = first_link + max(outcome.subchannel[i], 0), uint64(span.start + i)
                real[i] = links[LINK_REAL, link, agent]
                imaginary[i] = links[LINK_IMAGINARY, link, agent]
        else:
            subchannel = outcome.subchannel
            rng.fill_complex_normals(streams, key, first_link, subchannel, True, real, imaginary)
        for i in parallel_range(len(streams)):
            real[i], imaginary[i] = amplitude[i] * real[i], amplitude[i] * imaginary[i]
            received_w[i] += real[i] * real[i] + imaginary[i] * imaginary[i]
        for i in parallel_range(len(streams)):
            value = complex(float64(real[i]), float64(imaginary[i]))
            channels[uint64(i * num_antennas + antenna)] = value


@extension_stage
def store_scalar_channels(params: Parameters, channels: np.ndarray, outcome: Outcome) -> None:
    """Store one antenna's channel as a real amplitude, since its phase has no effect."""
    for i in parallel_range(len(outcome.sinr)):
        channels[i] = math.sqrt(float64(outcome.received_power_w[i]))


@extension_stage
def export_channels(
    params: Parameters, channels: np.ndarray, supplied: np.ndarray, span: slice
) -> None:
    """Copy the channel vectors to where a user's receiver reads them."""
    for antenna in range(params.num_antennas):
        real = supplied[SUPPLIED_CHANNEL_ROW + 2 * antenna, span]
        imaginary = supplied[SUPPLIED_CHANNEL_ROW + 2 * antenna + 1, span]
        for i in parallel_range(len(real)):
            value = channels[uint64(i * params.num_antennas + antenna)]
            real[i], imaginary[i] = value.real, value.imag


@extension_stage
def estimate_channels(
    params: Parameters,
    noise_w: np.ndarray,
    path_gain: np.ndarray,
    channels: np.ndarray,
    work: Workspace,
    outcome: Outcome,
) -> None:
    """Replace each sender's channel with its MMSE estimate from τ pilot symbols.

    With a mean SNR of β per antenna, the estimate has variance τβ²/(1 + τβ) and the error
    β/(1 + τβ), relative to the noise. The error is stored in `noise_plus_jamming_w`.
    """
    for i in parallel_range(len(outcome.sinr)):
        work.estimated_power_w[i], work.noise_plus_jamming_w[i] = outcome.received_power_w[i], ZERO
    if not params.pilot_length:
        return
    first_jammer = params.num_primary + params.num_devices
    for i in parallel_range(len(outcome.sinr)):
        if outcome.transmitted[i] and int(i) % params.num_agents < first_jammer:
            mean_power_w = float64(outcome.power_w[i]) * path_gain[i]
            pilot_snr = params.pilot_length * mean_power_w / noise_w[outcome.subchannel[i]]
            estimated_fraction = pilot_snr / (1 + pilot_snr)
            work.noise_plus_jamming_w[i] = mean_power_w / (1 + pilot_snr)
            work.estimated_power_w[i] *= estimated_fraction
            for entry in serial_range(i * params.num_antennas, params.num_antennas):
                channels[entry] *= math.sqrt(estimated_fraction)


@extension_stage
def detect_pilot_collisions(params: Parameters, work: Workspace, outcome: Outcome) -> None:
    """Mark the senders that share a pilot on a sub-channel. Jammers send no pilot."""
    num_resources, sender_count = params.num_resources, work.temp_ints
    num_cells = len(outcome.sinr) // params.num_agents
    for resource in parallel_range(num_cells * num_resources):
        sender_count[resource] = 0
    for cell in parallel_range(num_cells):
        senders = serial_range(cell * params.num_agents, params.num_primary + params.num_devices)
        counts = sender_count[cell * num_resources :]
        for i in senders:
            if outcome.transmitted[i]:
                counts[outcome.subchannel[i] * params.num_pilots + outcome.pilot[i]] += 1
        for i in senders:
            if outcome.transmitted[i]:
                count = counts[outcome.subchannel[i] * params.num_pilots + outcome.pilot[i]]
                outcome.failure[i] = PILOT_COLLISION if count > 1 else outcome.failure[i]
