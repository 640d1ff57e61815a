"""The receiver: SINRs, rates, and the packets that are decoded."""

import math

import numpy as np
from numpy import float32, int32, uint32, uint64

from gfnoma_env.simulator.buffers import Workspace
from gfnoma_env.simulator.jit.compiler import stage
from gfnoma_env.simulator.jit.float_math import LOG2_E, ONE, ZERO, log2_1p
from gfnoma_env.simulator.jit.loops import parallel_range
from gfnoma_env.simulator.outcome import Outcome
from gfnoma_env.simulator.parameters import (
    COLLISION,
    FIRST_BAND,
    NOMA,
    OMA,
    OUTAGE,
    PACKET_COLLISION,
    POWER_CONSTRAINT,
    Parameters,
    Tables,
)
from gfnoma_env.simulator.stages import roles
from gfnoma_env.spaces.actions import SILENT

# Ranks are floats here, because LLVM compiles an integer minimum to an often mispredicted branch.
NONE_TRIED, _NO_SIGNAL = float32(-1), float32(2**30)
MAX_SINR = float32(1e30)  # Keeps every later product finite.


@stage
def compute_noise(
    params: Parameters, noise_w: np.ndarray, num_cells: int, work: Workspace, outcome: Outcome
) -> None:
    """Compute each signal's noise plus jamming, which SIC cannot cancel."""
    if params.has_uniform_noise and not params.num_jammers:
        level_w = noise_w[0]
        for i in parallel_range(len(outcome.sinr)):
            work.noise_plus_jamming_w[i] = level_w
        return
    band_noise_w = work.other_temp_floats
    for cell in parallel_range(num_cells):
        for subchannel in range(len(noise_w)):
            band_noise_w[cell * len(noise_w) + subchannel] = noise_w[subchannel]
    if params.num_jammers:
        roles.add_jamming(params, work, outcome, band_noise_w)
    for i in parallel_range(len(outcome.sinr)):
        work.noise_plus_jamming_w[i] = band_noise_w[max(work.band[i], 0)]


@stage
def compute_sinr(params: Parameters, work: Workspace, outcome: Outcome) -> None:
    """Compute the SINR that each signal has if SIC reaches it.

    NOMA: its power / (weaker signals + residual × stronger signals + noise), eq. 6 and 7.
    OMA: k signals split the band and the noise with it, so k × SNR. Collision: the SNR.
    """
    is_noma, is_oma, residual = params.access == NOMA, params.access == OMA, params.sic_residual
    for i in parallel_range(len(outcome.sinr)):
        interference_w = work.weaker_w[i] + residual * work.stronger_w[i]
        user_count = float32(work.band_user_count[i])
        denominator_w = work.noise_plus_jamming_w[i] + (interference_w if is_noma else ZERO)
        sinr = outcome.received_power_w[i] / denominator_w * (user_count if is_oma else ONE)
        outcome.sinr[i] = min(sinr, MAX_SINR)


@stage
def compute_rates(params: Parameters, work: Workspace, outcome: Outcome) -> None:
    """Compute each signal's rate in bit/s per hertz of sub-channel bandwidth.

    The rate is log₂(1 + SINR), eq. 9. Short packets lose √(V/n)·Q⁻¹(ε) of that, with the dispersion
    V = (1 − (1 + SINR)⁻²)·(log₂e)². Under OMA a signal has 1/k of the band, and so n/k
    channel uses.
    """
    rate = work.rate_bps_hz
    for i in parallel_range(len(outcome.sinr)):
        rate[i] = log2_1p(outcome.sinr[i])
    backoff, is_oma = params.blocklength_backoff * LOG2_E, params.access == OMA
    if backoff > 0:
        for i in parallel_range(len(outcome.sinr)):
            ratio = outcome.sinr[i] / (ONE + outcome.sinr[i])
            dispersion = ratio * (float32(2) - ratio)  # 1 − (1 + SINR)⁻², without cancellation
            dispersion *= float32(work.band_user_count[i]) if is_oma else ONE
            rate[i] = max(rate[i] - backoff * math.sqrt(dispersion), ZERO)
    if is_oma:
        for i in parallel_range(len(outcome.sinr)):
            rate[i] /= float32(work.band_user_count[i])

    # Under every access the rate falls with the rank, or SIC stops, so the decoded come first.
    is_collision, min_rate = params.access == COLLISION, params.rate_threshold_bps_hz
    for i in parallel_range(len(outcome.sinr)):
        rank, user_count = float32(work.rank[i]), float32(work.band_user_count[i])
        stop = rank if rate[i] < min_rate else user_count
        work.first_failed_rank[i] = NONE_TRIED if is_collision & (user_count > ONE) else stop


@stage
def find_first_failures(
    params: Parameters, tables: Tables, size: int, num_bands: int, work: Workspace
) -> None:
    """Find the rank at which decoding stops on each band. Over the limit (10b) nothing is tried."""
    total_power_w, band_stop = work.temp_doubles, work.band_first_failed_rank
    limit_w = params.power_limit_w
    first_band, no_power = tables.offsets[FIRST_BAND], uint32(len(tables.powers_w) - 1)
    for i in parallel_range(size):  # A silent agent adds zero power to its first band.
        band, level, stop = work.band[i], work.level[i], work.first_failed_rank[i]
        work.safe_band[i] = max(band, first_band[i])
        work.level[i] = level if band != SILENT else no_power
        work.first_failed_rank[i] = stop if band != SILENT else _NO_SIGNAL
    for band in parallel_range(num_bands):
        total_power_w[band], band_stop[band] = 0.0, _NO_SIGNAL
    rows = work.safe_band, work.level, work.first_failed_rank, total_power_w, band_stop
    if params.compares_pairs:
        # Cells innermost, so that no update has to wait for the one before.
        agents, cells = params.num_agents, size // params.num_agents
        for agent in range(agents):
            for cell in parallel_range(cells):
                _accumulate_on_band(uint64(cell * agents + agent), tables.powers_w, *rows)
    else:
        for _ in parallel_range(1):
            for k in range(work.sender_count[0]):
                _accumulate_on_band(uint64(work.senders[k]), tables.powers_w, *rows)
    for band in parallel_range(num_bands):
        stop = band_stop[band]
        is_erased = (total_power_w[band] > limit_w) | (stop == _NO_SIGNAL)
        band_stop[band] = NONE_TRIED if is_erased else stop
        work.band_decoded_count[band] = int32(ZERO if is_erased | (stop < ZERO) else stop)


@stage
def _accumulate_on_band(
    i: uint64,
    powers_w: np.ndarray,
    bands: np.ndarray,
    levels: np.ndarray,
    stops: np.ndarray,
    total_power_w: np.ndarray,
    band_stop: np.ndarray,
) -> None:
    band, stop = bands[i], stops[i]
    current = band_stop[band]
    total_power_w[band] += powers_w[levels[i]]
    band_stop[band] = stop if stop < current else current


@stage
def decode_packets(params: Parameters, work: Workspace, outcome: Outcome) -> None:
    """Decode the signals before the first that misses the minimum rate (10e)."""
    bandwidth_hz, is_noma = params.subchannel_bandwidth_hz, params.access == NOMA
    stop = work.first_failed_rank
    for i in parallel_range(len(outcome.sinr)):
        stop[i] = work.band_first_failed_rank[work.safe_band[i]]
    for i in parallel_range(len(outcome.sinr)):
        is_received = (work.band[i] != SILENT) & (stop[i] != NONE_TRIED)
        rank = float32(work.rank[i])
        decoded = is_received & (rank < stop[i])
        outcome.decoded[i] = decoded
        outcome.sinr[i] *= float32(is_received & ((rank <= stop[i]) | ~is_noma))
        outcome.rate_bps[i] = work.rate_bps_hz[i] * bandwidth_hz * float32(decoded)


@stage
def record_failures(params: Parameters, work: Workspace, outcome: Outcome) -> None:
    """Set the cause of each failed transmission."""
    is_collision, has_causes = params.access == COLLISION, params.is_extended
    for i in parallel_range(len(outcome.sinr)):
        has_collided = is_collision & (work.band_user_count[i] > 1)
        erasure = int32(PACKET_COLLISION) if has_collided else int32(POWER_CONSTRAINT)
        cause = outcome.failure[i] if has_causes else int32(OUTAGE)
        cause = erasure if work.first_failed_rank[i] == NONE_TRIED else cause
        outcome.failure[i] = cause if (work.band[i] != SILENT) & ~outcome.decoded[i] else int32(0)
