"""Small-scale fading, and the power that reaches the base station."""

import numpy as np
from numpy import uint64

from gfnoma_env.simulator.buffers import LINK_GAIN, LINK_IMAGINARY, LINK_REAL, Agents, Workspace
from gfnoma_env.simulator.jit import rng
from gfnoma_env.simulator.jit.compiler import dynamics_stage, stage
from gfnoma_env.simulator.jit.float_math import ONE, ZERO
from gfnoma_env.simulator.jit.loops import parallel_range
from gfnoma_env.simulator.outcome import Outcome
from gfnoma_env.simulator.parameters import Parameters

_SMOOTHING_CORRELATION = 0.1  # From here on, ρ·h fills the gap around 0 in 23-bit draws of w.


@dynamics_stage
def evolve_fading(
    params: Parameters,
    episode: int,
    slot: int,
    streams: np.ndarray,
    links: np.ndarray,
    span: slice,
    work: Workspace,
) -> None:
    """Take one Gauss-Markov step on every link: h′ = ρ·h + √(1 − ρ²)·w, with w ~ CN(0, 1).

    A reset (slot −1) draws h = w, which is the stationary distribution.
    """
    key = rng.derive_slot_key(episode, slot, rng.FADING)
    correlation = ZERO if slot < 0 else params.fading_correlation
    innovation = ONE if slot < 0 else params.fading_innovation
    resolve_tail = params.fading_correlation < _SMOOTHING_CORRELATION
    for link in range(links.shape[1]):
        gain = links[LINK_GAIN, link, span]
        real = links[LINK_REAL, link, span]
        imaginary = links[LINK_IMAGINARY, link, span]
        w_real, w_imaginary = work.temp_floats, work.other_temp_floats
        rng.fill_complex_normals(streams, key, link, None, resolve_tail, w_real, w_imaginary)
        for i in parallel_range(len(streams)):
            h_real = correlation * real[i] + innovation * w_real[i]
            h_imaginary = correlation * imaginary[i] + innovation * w_imaginary[i]
            real[i], imaginary[i] = h_real, h_imaginary
            gain[i] = h_real * h_real + h_imaginary * h_imaginary


@stage
def apply_path_gain(agents: Agents, outcome: Outcome) -> None:
    """Set the received power to transmit power × path gain."""
    for i in parallel_range(len(outcome.power_w)):
        outcome.received_power_w[i] = outcome.power_w[i] * agents.path_gain[i]


@stage
def apply_fading(
    params: Parameters,
    episode: int,
    slot: int,
    streams: np.ndarray,
    links: np.ndarray,
    span: slice,
    work: Workspace,
    outcome: Outcome,
) -> None:
    """Multiply the received power by |h|² (eq. 5).

    Independent Rayleigh fading, |h|² ~ Exp(1), is drawn only for the selected sub-channel.
    Correlated and user-defined fading are read from `links`.
    """
    received_w = outcome.received_power_w
    if len(links):
        for i in parallel_range(len(received_w)):
            subchannel = uint64(max(outcome.subchannel[i], 0))
            received_w[i] *= links[LINK_GAIN, subchannel, uint64(span.start + i)]
    elif params.rayleigh:
        key, gain = rng.derive_slot_key(episode, slot, rng.FADING), work.temp_floats
        rng.fill_exponentials(streams, key, 0, outcome.subchannel, True, gain)
        for i in parallel_range(len(received_w)):
            received_w[i] *= gain[i]
