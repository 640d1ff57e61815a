"""Decoding decisions beyond the rate threshold: block errors, SIC depth and a user's receiver.

Until `receiver.record_failures`, `outcome.failure` holds the cause that applies if a packet fails.
"""

import math

import numpy as np
from numpy import float32, float64, int32

from gfnoma_env.simulator.buffers import Workspace, view_supplied_packets
from gfnoma_env.simulator.jit import rng
from gfnoma_env.simulator.jit.compiler import extension_stage, stage
from gfnoma_env.simulator.jit.float_math import ONE, ZERO
from gfnoma_env.simulator.jit.loops import parallel_range, serial_range
from gfnoma_env.simulator.outcome import Outcome
from gfnoma_env.simulator.parameters import (
    BLOCK_ERROR,
    NOMA,
    OMA,
    OUTAGE,
    PILOT_COLLISION,
    SIC_DEPTH,
    Parameters,
)
from gfnoma_env.simulator.stages.receiver import NONE_TRIED
from gfnoma_env.spaces.actions import SILENT


@extension_stage
def copy_supplied_sinr(
    params: Parameters, supplied: np.ndarray, span: slice, outcome: Outcome
) -> None:
    """Use the SINRs and failure causes of a user's receiver."""
    rows = view_supplied_packets((supplied,), span)
    for i in parallel_range(len(outcome.sinr)):
        outcome.sinr[i], outcome.failure[i] = rows.sinr[i], int32(rows.failure[i])


@extension_stage
def decide_packets(
    params: Parameters,
    episode: int,
    slot: int,
    streams: np.ndarray,
    work: Workspace,
    outcome: Outcome,
) -> None:
    """Revise `first_failed_rank` and the rates that `receiver.compute_rates` has set."""
    size, stop = len(outcome.sinr), work.first_failed_rank
    if params.has_custom_receiver:
        for i in parallel_range(size):  # Rank 0 is decoded, and rank 1 is not.
            work.rank[i], stop[i] = int32(outcome.failure[i] != 0), ONE
    elif params.has_block_errors:
        _sample_block_errors(params, episode, slot, streams, work, outcome)
    if params.has_fixed_rate:
        rate_bps_hz = params.min_rate_bps_hz
        for i in parallel_range(size):
            work.rate_bps_hz[i] = rate_bps_hz
    max_depth = float32(params.max_sic_depth if params.max_sic_depth else params.num_agents)
    for i in parallel_range(size):
        stop[i] = min(stop[i], min(float32(work.band_user_count[i]), max_depth))


@stage
def _sample_block_errors(
    params: Parameters,
    episode: int,
    slot: int,
    streams: np.ndarray,
    work: Workspace,
    outcome: Outcome,
) -> None:
    """Fail each packet with probability Q((log₂(1 + SINR) − R)·√(n/V)).

    Under OMA a packet has n/k channel uses at the rate k·R, and fails independently of the rest.
    """
    key, stop = rng.derive_slot_key(episode, slot, rng.BLOCK_ERROR), work.first_failed_rank
    for i in parallel_range(len(outcome.sinr)):
        is_tried = work.band[i] != SILENT and stop[i] != NONE_TRIED
        if is_tried and outcome.failure[i] != PILOT_COLLISION:
            user_count = work.band_user_count[i] if params.access == OMA else 1
            margin_nats = (float64(work.rate_bps_hz[i]) - params.min_rate_bps_hz) * math.log(2)
            ratio = outcome.sinr[i] / (1 + float64(outcome.sinr[i]))
            dispersion = max(ratio * (2 - ratio), 1e-200)
            z = margin_nats * math.sqrt(params.blocklength * user_count / dispersion)
            fails = rng.sample_uniform_64(streams[i] + key, 0) < math.erfc(z / math.sqrt(2)) / 2
            outcome.failure[i] = OUTAGE if margin_nats < 0 else BLOCK_ERROR
            if params.access == NOMA:
                stop[i] = work.rank[i] if fails else work.band_user_count[i]
            else:
                work.rank[i], stop[i] = int32(fails), ONE


@extension_stage
def propagate_failure_causes(params: Parameters, work: Workspace, outcome: Outcome) -> None:
    """Give each signal that SIC did not reach the cause that stopped SIC on its band."""
    size, stop, band_cause = len(outcome.sinr), work.first_failed_rank, work.temp_ints
    has_other_causes = params.max_sic_depth > 0 or params.has_block_errors
    if params.access != NOMA or params.has_custom_receiver or not has_other_causes:
        return
    max_depth = params.max_sic_depth if params.max_sic_depth else params.num_agents + 2
    for i in parallel_range(size):
        if work.band[i] != SILENT and work.rank[i] == stop[i]:
            band_cause[work.band[i]] = SIC_DEPTH if stop[i] == max_depth else outcome.failure[i]
            outcome.sinr[i] = ZERO if stop[i] == max_depth else outcome.sinr[i]
    for i in parallel_range(size):
        is_blocked = work.band[i] != SILENT and stop[i] != NONE_TRIED and work.rank[i] >= stop[i]
        if is_blocked and outcome.failure[i] != PILOT_COLLISION:
            outcome.failure[i] = band_cause[work.band[i]]


@extension_stage
def recount_decoded_packets(params: Parameters, work: Workspace, outcome: Outcome) -> None:
    """Count each band's decoded packets, where they are not the first of the SIC order."""
    if not (params.has_custom_receiver or (params.has_block_errors and params.access != NOMA)):
        return
    for cell in parallel_range(len(outcome.sinr) // params.num_agents):
        for band in serial_range(cell * params.num_subchannels, params.num_subchannels):
            work.band_decoded_count[band] = 0
        for i in serial_range(cell * params.num_agents, params.num_agents):
            work.band_decoded_count[work.safe_band[i]] += outcome.decoded[i]
