"""SINRs after MMSE or maximum ratio combining, with SIC.

The covariance R of noise and interference on a band is held as L·D·Lᴴ. Signals join it from the
weakest to the strongest, each by a rank-one update in O(A²), so the receiver costs
O(senders × A²). The update is that of Fletcher and Powell, which stays accurate where updating
R⁻¹ does not. All of it is float64.

A band's scratch holds a work vector, then the diagonal of D⁻¹, then the columns of L below its
unit diagonal.
"""

import numpy as np
from numpy import float32, float64, uint64

from gfnoma_env.simulator.buffers import Workspace
from gfnoma_env.simulator.jit.compiler import extension_stage, stage
from gfnoma_env.simulator.jit.loops import parallel_range, serial_range
from gfnoma_env.simulator.outcome import Outcome
from gfnoma_env.simulator.parameters import NOMA, OMA, PILOT_COLLISION, Parameters
from gfnoma_env.simulator.stages.receiver import MAX_SINR
from gfnoma_env.spaces.actions import SILENT

_TINY, _MAX_SINR = 1e-300, float(MAX_SINR)


@extension_stage
def compute_combined_sinr(
    params: Parameters, noise_w: np.ndarray, scratch: np.ndarray, work: Workspace, outcome: Outcome
) -> None:
    """Compute the SINR that each signal has if SIC reaches it.

    With unit noise, MMSE gives hᴴR⁻¹h and MRC gives ‖h‖⁴ / hᴴRh. Jammers and senders in a pilot
    collision are never cancelled. They leave the SIC order, so `rank` and `band_user_count` are
    recomputed over the remaining signals.

    `scratch` holds the channel vectors, followed by each band's factorisation.
    """
    size, num_antennas = len(outcome.sinr), params.num_antennas
    num_bands = size // params.num_agents * params.num_subchannels
    signal_count, first_signal, signals = work.temp_ints, work.temp_indices, work.other_temp_indices
    _list_signals(params, size, work.band, work.rank, signal_count, first_signal, signals)

    first_jammer = params.num_primary + params.num_devices
    residual = float64(params.sic_residual) if params.access == NOMA else 0.0
    cancelled = 1 - residual if params.access == NOMA else 0.0
    for band in parallel_range(num_bands):
        count, first = signal_count[band], first_signal[band]
        factor = scratch[size * num_antennas + band * params.factor_size :]
        band_noise_w = float64(noise_w[int(band) % params.num_subchannels])
        for k in serial_range(first, count):
            band_noise_w += work.noise_plus_jamming_w[signals[k]]
        for entry in range(num_antennas, params.factor_size if count else 0):
            factor[entry] = 1 / band_noise_w if entry < 2 * num_antennas else 0.0

        decodable_count = 0
        for k in serial_range(first, count):
            i = signals[k]
            is_jammer = params.num_jammers > 0 and i % params.num_agents >= first_jammer
            is_decodable = not is_jammer and outcome.failure[i] != PILOT_COLLISION
            work.band[i] = SILENT if is_jammer else work.band[i]
            work.rank[i] = decodable_count if is_decodable else count + 1
            decodable_count += is_decodable
            if residual or not is_decodable:
                weight = residual if is_decodable else 1.0
                _add_signal(factor, scratch[i * num_antennas :], num_antennas, weight)

        for k in range(count):
            i = signals[uint64(first + count - 1 - k)]
            work.band_user_count[i] = decodable_count if work.band[i] != SILENT else 1
            if work.rank[i] < count:
                channel = scratch[i * num_antennas :]
                ratio = (
                    _compute_mrc_ratio(factor, channel, num_antennas) if params.uses_mrc else 0.0
                )
                mmse_ratio = _add_signal(factor, channel, num_antennas, cancelled)
                ratio = ratio if params.uses_mrc else mmse_ratio
                sinr = ratio / max(1 - residual * ratio, _TINY)  # R held its own residual.
                sinr *= decodable_count if params.access == OMA else 1
                outcome.sinr[i] = min(sinr, _MAX_SINR)
            else:
                outcome.sinr[i] = 0.0
    for i in parallel_range(size):
        outcome.sinr[i] = outcome.sinr[i] if outcome.transmitted[i] else float32(0)


@stage
def _list_signals(
    params: Parameters,
    size: int,
    bands: np.ndarray,
    ranks: np.ndarray,
    signal_count: np.ndarray,
    first_signal: np.ndarray,
    signals: np.ndarray,
) -> None:
    """List each band's agents in SIC order, from `signals[first_signal[band]]`."""
    for cell in parallel_range(size // params.num_agents):
        agents = serial_range(cell * params.num_agents, params.num_agents)
        cell_bands = serial_range(cell * params.num_subchannels, params.num_subchannels)
        for band in cell_bands:
            signal_count[band] = 0
        for i in agents:
            if bands[i] != SILENT:
                signal_count[uint64(bands[i])] += 1
        first = int(cell) * params.num_agents
        for band in cell_bands:
            first_signal[band] = first
            first += signal_count[band]
    for i in parallel_range(size):
        if bands[i] != SILENT:
            signals[uint64(first_signal[uint64(bands[i])] + ranks[i])] = i


@stage
def _add_signal(factor: np.ndarray, channel: np.ndarray, num_antennas: int, weight: float) -> float:
    """Add `weight`·hhᴴ to R, and return hᴴR⁻¹h from before the update."""
    for row in serial_range(0, num_antennas):
        factor[row] = channel[row]
    ratio, growth, entry = 0.0, 1.0, uint64(2 * num_antennas)
    for column in range(num_antennas):
        pivot, inverse_diagonal = factor[uint64(column)], factor[uint64(num_antennas + column)].real
        ratio += (pivot.real * pivot.real + pivot.imag * pivot.imag) * inverse_diagonal
        next_growth = 1 + weight * ratio
        inverse_growth = 1 / next_growth
        decay, scale = growth * inverse_growth, weight * inverse_diagonal * inverse_growth
        factor[uint64(num_antennas + column)] = inverse_diagonal * decay
        gain, growth = complex(pivot.real * scale, -pivot.imag * scale), next_growth
        for row in serial_range(column + 1, num_antennas - column - 1):
            lower, value = factor[entry], factor[row]
            factor[row] = value - pivot * lower
            factor[entry] = complex(lower.real * decay, lower.imag * decay) + gain * value
            entry += uint64(1)
    return ratio


@stage
def _compute_mrc_ratio(factor: np.ndarray, channel: np.ndarray, num_antennas: int) -> float:
    """Return ‖h‖⁴ / hᴴRh."""
    power, interference, entry = 0.0, _TINY, uint64(2 * num_antennas)
    for column in range(num_antennas):
        value = channel[uint64(column)]
        power += value.real * value.real + value.imag * value.imag
        for row in serial_range(column + 1, num_antennas - column - 1):
            value += factor[entry].conjugate() * channel[row]
            entry += uint64(1)
        inverse_diagonal = factor[uint64(num_antennas + column)].real
        interference += (value.real * value.real + value.imag * value.imag) / inverse_diagonal
    return power * power / interference
