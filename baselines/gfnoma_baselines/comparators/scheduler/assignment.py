"""Local search for the groups and power levels with the highest expected value in one slot.

A schedule is an array `[subchannels, group size, 2]` of (agent, level) pairs. Coordinate ascent
gives each position in turn its best unassigned sender. A restart then rebuilds two random groups
from a random first sender, and is accepted if their value increases.
"""

from typing import NamedTuple

import numpy as np

from gfnoma_baselines.comparators.jit import jit

UNASSIGNED = -1
_MAX_CANDIDATES = 96  # Senders that are tried for one position.


class Model(NamedTuple):
    """The inputs that all cells and slots share.

    Attributes:
        value: `[rows, group size]`, each sender's expected value per unit of weight.
        decode_probability: `[rows, group size]`.
        row_offsets: The result of `compute_row_offsets`.
        power_limit_w: The sum-power constraint.
        primary_count: The number of primary users. Agent i holds position 0 of sub-channel i.
        restart_count: The number of restarts per cell and slot.
    """

    value: np.ndarray
    decode_probability: np.ndarray
    row_offsets: np.ndarray
    power_limit_w: float
    primary_count: int
    restart_count: int


# The last axis of `options[agents, levels, 4]`. An infinite cost excludes an option.
POWER_W, POWER_BINS, WEIGHT, COST = range(4)


@jit
def _get_bin(model: Model, snr_bins: float) -> int:
    return int(min(max(snr_bins + 1.5, 1.0), model.row_offsets.shape[1] - 1.0))


@jit
def _update_position(
    model: Model,
    gain_bins: np.ndarray,
    options: np.ndarray,
    candidates: np.ndarray,
    is_assigned: np.ndarray,
    schedule: np.ndarray,
    subchannel: int,
    position: int,
    scratch: np.ndarray,
) -> float:
    """Give one position its best sender or none, and return the value of the group."""
    size, column = schedule.shape[1], min(subchannel, gain_bins.shape[1] - 1)
    bins, weights, is_primary, others_value, own_value = 0, 1, 2, 3, 4  # Rows of `scratch`.
    count, cost, power_w = 0, 0.0, 0.0
    for other in range(size):
        if other == position:
            continue
        agent, level = schedule[subchannel, other, 0], schedule[subchannel, other, 1]
        snr_bin, weight = 0, 0.0
        if agent != UNASSIGNED:
            snr_bin = _get_bin(model, gain_bins[agent, column] + options[agent, level, POWER_BINS])
            weight = options[agent, level, WEIGHT]
            cost += options[agent, level, COST]
            power_w += options[agent, level, POWER_W]
        index = count  # Insertion sort by bin.
        while index > 0 and scratch[bins, index - 1] > snr_bin:
            for row in range(3):
                scratch[row, index] = scratch[row, index - 1]
            index -= 1
        scratch[bins, index], scratch[weights, index] = snr_bin, weight
        scratch[is_primary, index] = 0 <= agent < model.primary_count
        count += 1

    rank = 0
    for snr_bin in range(model.row_offsets.shape[1]):
        while rank < count and scratch[bins, rank] < snr_bin:
            rank += 1
        row = model.row_offsets[rank, snr_bin]
        for index in range(count):
            row += model.row_offsets[index + (index >= rank), int(scratch[bins, index])]
        total, protection = 0.0, 1.0 * (power_w <= model.power_limit_w)
        for index in range(count):
            total += scratch[weights, index] * model.value[row, index + (index >= rank)]
            if scratch[is_primary, index]:
                protection *= model.decode_probability[row, index + (index >= rank)]
        scratch[others_value, snr_bin] = total * protection
        scratch[own_value, snr_bin] = model.value[row, rank] * protection

    current = schedule[subchannel, position, 0]
    if current != UNASSIGNED:
        is_assigned[current] = False
    best_value, best_agent, best_level, tried_count = scratch[others_value, 0], UNASSIGNED, 0, 0
    for index in range(-1, len(candidates)):
        agent = current if index < 0 else candidates[index]
        if agent == UNASSIGNED or is_assigned[agent]:
            continue
        for level in range(options.shape[1]):
            snr_bin = _get_bin(model, gain_bins[agent, column] + options[agent, level, POWER_BINS])
            value = -options[agent, level, COST]
            if power_w + options[agent, level, POWER_W] <= model.power_limit_w:
                value += scratch[others_value, snr_bin]
                value += options[agent, level, WEIGHT] * scratch[own_value, snr_bin]
            if value > best_value:
                best_value, best_agent, best_level = value, agent, level
        tried_count += 1
        if tried_count == _MAX_CANDIDATES:
            break
    schedule[subchannel, position, 0], schedule[subchannel, position, 1] = best_agent, best_level
    if best_agent != UNASSIGNED:
        is_assigned[best_agent] = True
    return best_value - cost


@jit
def _ascend_groups(
    model: Model,
    gain_bins: np.ndarray,
    options: np.ndarray,
    candidates: np.ndarray,
    is_assigned: np.ndarray,
    schedule: np.ndarray,
    subchannels: np.ndarray,
    values: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Fill the empty positions of `subchannels`, then revise all. Store each group's value."""
    for is_revision in (False, True):
        for position in range(schedule.shape[1]):
            for subchannel in subchannels:
                is_empty = schedule[subchannel, position, 0] == UNASSIGNED
                if position == 0 and subchannel < model.primary_count:
                    continue
                if is_revision == is_empty:
                    continue
                values[subchannel] = _update_position(
                    model,
                    gain_bins,
                    options,
                    candidates,
                    is_assigned,
                    schedule,
                    subchannel,
                    position,
                    scratch,
                )


@jit
def _mark_groups(
    schedule: np.ndarray, subchannels: np.ndarray, is_assigned: np.ndarray, value: bool
) -> None:
    for subchannel in subchannels:
        for position in range(schedule.shape[1]):
            if schedule[subchannel, position, 0] != UNASSIGNED:
                is_assigned[schedule[subchannel, position, 0]] = value


@jit
def _copy_groups(source: np.ndarray, target: np.ndarray, subchannels: np.ndarray) -> None:
    for subchannel in subchannels:
        for position in range(source.shape[1]):
            for field in range(2):
                target[subchannel, position, field] = source[subchannel, position, field]


@jit
def search_schedules(
    model: Model,
    gain_bins: np.ndarray,
    options: np.ndarray,
    candidates: np.ndarray,
    candidate_counts: np.ndarray,
    initial_schedule: np.ndarray,
    uniforms: np.ndarray,
    schedules: np.ndarray,
) -> None:
    """Write each cell's schedule into `schedules`.

    Args:
        model: The group table and the search settings.
        gain_bins: `[cells, agents, subchannels or 1]`, the mean SNR at 1 W, in bins from bin 1.
        options: `[cells, agents, levels, 4]`.
        candidates: `[cells, devices]`, the devices in order of priority.
        candidate_counts: `[cells]`, the number of leading `candidates` that can transmit.
        initial_schedule: A schedule that holds only the primary users.
        uniforms: `[restarts, 4]` random numbers, which all cells use.
        schedules: `[cells, subchannels, group size, 2]`.
    """
    subchannel_count, size = initial_schedule.shape[:2]
    all_subchannels, pair = np.arange(subchannel_count), np.arange(min(subchannel_count, 2))
    scratch = np.zeros((5, max(model.row_offsets.shape[1], size)))
    values, trial_values = np.zeros(subchannel_count), np.zeros(subchannel_count)
    trial = initial_schedule.copy()
    for cell in range(len(schedules)):
        schedule, senders = schedules[cell], candidates[cell, : candidate_counts[cell]]
        is_assigned = np.zeros(options.shape[1], np.bool_)
        inputs = (model, gain_bins[cell], options[cell], senders, is_assigned)
        _copy_groups(initial_schedule, schedule, all_subchannels)
        _ascend_groups(*inputs, schedule, all_subchannels, values, scratch)
        for restart in range(model.restart_count if len(senders) > 1 else 0):
            offset = 1 + int(uniforms[restart, 1] * (subchannel_count - 1))
            pair[0] = int(uniforms[restart, 0] * subchannel_count)
            pair[-1] = (pair[0] + offset) % subchannel_count
            _mark_groups(schedule, pair, is_assigned, False)
            _copy_groups(initial_schedule, trial, pair)
            agent = senders[int(uniforms[restart, 2] * min(len(senders), _MAX_CANDIDATES))]
            level = int(uniforms[restart, 3] * options.shape[2])
            position = int(pair[0] < model.primary_count)
            is_feasible = position < size and options[cell, agent, level, COST] < np.inf
            if is_feasible and not is_assigned[agent]:
                trial[pair[0], position, 0], trial[pair[0], position, 1] = agent, level
                is_assigned[agent] = True
            _ascend_groups(*inputs, trial, pair, trial_values, scratch)
            _mark_groups(trial, pair, is_assigned, False)
            gain = 0.0
            for subchannel in pair:
                gain += trial_values[subchannel] - values[subchannel]
            if gain > 0:
                _copy_groups(trial, schedule, pair)
                for subchannel in pair:
                    values[subchannel] = trial_values[subchannel]
            _mark_groups(schedule, pair, is_assigned, True)
