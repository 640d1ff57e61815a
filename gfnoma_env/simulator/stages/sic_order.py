"""The SIC order: strongest received power first, ties to the lower index.

Both methods give each signal its rank, its band's size, and the sums of the stronger and the weaker
signals. Gains span over ten orders of magnitude, so each sum is accumulated from its terms and
never subtracted from a total. The choice depends on the config and the device, so results never
depend on the size of the batch.
"""

from typing import Any

import numpy as np
from numpy import float32, int32, uint8, uint32, uint64

from gfnoma_env.simulator.buffers import RADIX_BINS, Workspace
from gfnoma_env.simulator.jit.compiler import dynamics_stage, stage
from gfnoma_env.simulator.jit.float_math import ZERO
from gfnoma_env.simulator.jit.loops import parallel_range
from gfnoma_env.simulator.parameters import Parameters
from gfnoma_env.spaces.actions import SILENT


@stage
def rank_signals(
    params: Parameters, received_w: np.ndarray, wide_floats: np.ndarray, work: Workspace
) -> None:
    """Fill `rank`, `band_user_count`, `weaker_w` and, with `sic_residual`, `stronger_w`."""
    for i in parallel_range(len(received_w)):
        work.weaker_w[i] = work.stronger_w[i] = ZERO
        work.rank[i], work.band_user_count[i] = 0, 1
    if params.compares_pairs:
        _compare_pairs(params, received_w, wide_floats, work)
    else:
        _rank_by_sorting(params, received_w, work)


@dynamics_stage
def _rank_by_sorting(params: Parameters, received_w: np.ndarray, work: Workspace) -> None:
    num_bands = len(received_w) // params.num_agents * params.num_subchannels
    for _ in parallel_range(1):
        num_senders = _list_senders(work.band[: len(received_w)], work.senders)
        work.sender_count[0] = num_senders
        _sort_senders(received_w, num_senders, work)
        _accumulate_interference(received_w, num_senders, num_bands, work)


@stage
def _compare_pairs(
    params: Parameters, received_w: np.ndarray, wide_floats: np.ndarray, work: Workspace
) -> None:
    """Compare the tile with shifted copies of itself. Agents of other cells never share a band."""
    size, margin, residual = len(received_w), params.num_agents, params.sic_residual > 0
    bands, powers_w = wide_floats, wide_floats[len(wide_floats) // 2 :]
    for i in parallel_range(
        margin
    ):  # Silent agents at both ends, so that shifted reads need no bounds checks.
        bands[i] = bands[uint64(margin + size + i)] = SILENT
        powers_w[i] = powers_w[uint64(margin + size + i)] = ZERO
    for i in parallel_range(size):
        bands[uint64(margin + i)], powers_w[uint64(margin + i)] = work.band[i], received_w[i]
    for shift in range(1, params.num_agents):
        # The uint8 casts tell the GPU's compiler that the slices need no clipping.
        after, before = margin + uint8(shift), uint8(margin - shift)
        later_bands, later_powers_w = bands[after:], powers_w[after:]
        earlier_bands, earlier_powers_w = bands[before:], powers_w[before:]
        for i in parallel_range(size):
            band, power_w = float32(work.band[i]), received_w[i]
            later_w, earlier_w = later_powers_w[i], earlier_powers_w[i]
            later, earlier = later_bands[i] == band, earlier_bands[i] == band
            later_is_stronger, earlier_is_stronger = (
                later & (later_w > power_w),
                earlier & (earlier_w >= power_w),
            )
            weaker_w = work.weaker_w[i] + _mask_value(later ^ later_is_stronger, later_w)
            work.weaker_w[i] = weaker_w + _mask_value(earlier ^ earlier_is_stronger, earlier_w)
            if residual:
                stronger_w = work.stronger_w[i] + _mask_value(later_is_stronger, later_w)
                work.stronger_w[i] = stronger_w + _mask_value(earlier_is_stronger, earlier_w)
            work.rank[i] += int32(later_is_stronger) + int32(earlier_is_stronger)
            work.band_user_count[i] += int32(later) + int32(earlier)


@stage
def _mask_value(condition: bool, value: float32) -> float32:
    """Return `value` or 0 by a bit mask, since a branch around a load prevents vectorisation."""
    return int32(float32(value).view(int32) & -int32(condition)).view(float32)


@stage
def _list_senders(band: np.ndarray, senders: np.ndarray) -> int:
    count = uint32(0)
    for i in range(len(band)):
        senders[count] = i
        count = uint32(count + uint32(band[i] != SILENT))
    return int(count)


@stage
def _sort_senders(received_w: np.ndarray, num_senders: int, work: Workspace) -> None:
    """Sort all the tile's senders, strongest first and stably, in O(senders).

    Non-negative floats order as their bits do. A radix sort on the exponent and the top 8 bits of
    the mantissa leaves few inversions, which an insertion sort removes. If it finds too many, the
    radix sort is repeated on all bits.
    """
    source, target, start = work.senders, work.temp_indices, work.other_temp_indices
    for first_pass in (2, 0):  # An even number of passes ends in `work.senders`.
        for pass_index in range(first_pass, 4):
            shift = max(8 * pass_index - 1, 0)
            for digit in range(RADIX_BINS):
                start[digit] = 0
            for k in range(num_senders):
                start[_extract_digit(received_w[source[k]], shift)] += 1
            total = 0
            for digit in range(RADIX_BINS):
                start[digit], total = total, total + start[digit]
            for k in range(num_senders):
                digit = _extract_digit(received_w[source[k]], shift)
                target[start[digit]] = source[k]
                start[digit] += 1
            source, target = target, source
        if _sort_by_insertion(received_w, source[:num_senders], 2 * num_senders):
            return


@stage
def _sort_by_insertion(received_w: np.ndarray, senders: np.ndarray, max_moves: int) -> bool:
    """Return True if `senders` is sorted, or False after more than `max_moves` moves."""
    for k in range(1, len(senders)):
        sender, index = senders[uint64(k)], k
        while index and received_w[senders[uint64(index - 1)]] < received_w[sender]:
            senders[uint64(index)] = senders[uint64(index - 1)]
            index -= 1
        senders[uint64(index)] = sender
        max_moves -= k - index
        if max_moves < 0:
            return False
    return True


@stage
def _extract_digit(power_w: float32, shift: int) -> Any:
    return uint32((~float32(power_w).view(uint32) >> uint32(shift)) & uint32(RADIX_BINS - 1))


@stage
def _accumulate_interference(
    received_w: np.ndarray, num_senders: int, num_bands: int, work: Workspace
) -> None:
    """Traverse the sorted senders in both directions, with a running sum for each band."""
    sum_w, count = work.temp_doubles, work.temp_ints
    for band in range(num_bands):
        sum_w[band], count[band] = 0.0, 0
    for k in range(num_senders):
        i = work.senders[k]
        sender_band = uint32(work.band[i])
        work.stronger_w[i], work.rank[i] = sum_w[sender_band], count[sender_band]
        sum_w[sender_band] += received_w[i]
        count[sender_band] += 1
    for band in range(num_bands):
        sum_w[band] = 0.0
    for k in range(num_senders - 1, -1, -1):
        i = work.senders[k]
        sender_band = uint32(work.band[i])
        work.weaker_w[i], work.band_user_count[i] = sum_w[sender_band], count[sender_band]
        sum_w[sender_band] += received_w[i]
