"""Assembly of observations, in the column order of `spaces.observations`."""

from typing import Any

import numpy as np
from numpy import float32, uint64

from gfnoma_env.simulator.buffers import (
    LINK_FEATURE,
    OBSERVATION_BLOCK_ROWS,
    SimulatorState,
    Workspace,
)
from gfnoma_env.simulator.jit.compiler import game_stage, stage
from gfnoma_env.simulator.jit.float_math import ONE
from gfnoma_env.simulator.jit.loops import parallel_range
from gfnoma_env.simulator.parameters import (
    CHUNK,
    FIRST_AGENT,
    FIRST_BAND,
    IDENTITY,
    Parameters,
    Tables,
)
from gfnoma_env.spaces.features import FEATURES

_FEATURE_NAMES = [feature.name for feature in FEATURES]
_RATE_ROW = _FEATURE_NAMES.index("last_rate")
_PACKED_COLUMNS = 6  # Every config has at least this many scalar features.


@game_stage
def write_rates(
    params: Parameters,
    tables: Tables,
    state: SimulatorState,
    span: slice,
    work: Workspace,
    observations: np.ndarray,
) -> None:
    """Write eq. 11: every agent observes every device's last rate, from −1 for none to 1.

    The range is shifted because PettingZoo's test kit warns of an all-zero observation.
    """
    rate, shifted = state.features[_RATE_ROW, span], work.temp_floats
    for i in parallel_range(len(rate)):
        shifted[i] = float32(2) * rate[i] - ONE
    offsets = tables.offsets[FIRST_AGENT]
    copy_columns(shifted[params.num_primary :], offsets, observations, 0, params.num_devices)


@stage
def write_local(
    params: Parameters,
    tables: Tables,
    state: SimulatorState,
    span: slice,
    wide_floats: np.ndarray,
    work: Workspace,
    observations: np.ndarray,
) -> None:
    """Write each agent's scalar features, the broadcast counts, and its role and index."""
    features, subchannels, offsets = state.features, params.num_subchannels, tables.offsets
    size, width = observations.shape
    counts_column = params.counts_column
    identity_column = counts_column + subchannels
    counts = work.other_temp_floats[CHUNK:]
    for band in parallel_range(size // params.num_agents * subchannels):
        count = float32(work.band_decoded_count[band])
        counts[band] = count / (count + ONE)

    # One pass writes the packed columns and a chunk on each side of `identity_column`, which covers
    # a narrow row. It writes from right to left, so that a chunk's padding is overwritten.
    bits_end, packed = min(identity_column + CHUNK, width), wide_floats
    first_bits = tables.identity[bits_end - identity_column :]
    last_counts = work.other_temp_floats[subchannels:]
    for first in range(0, size, OBSERVATION_BLOCK_ROWS):
        end = min(first + OBSERVATION_BLOCK_ROWS, size)
        rows, part = observations[first:end], slice(span.start + first, span.start + end)
        identities, bands = offsets[IDENTITY, first:], offsets[FIRST_BAND, first:]
        if subchannels > CHUNK:
            copy_columns(counts, bands, rows, counts_column, max(subchannels - CHUNK, CHUNK))
        _interleave_features(features, part, packed)
        for i in parallel_range(len(rows)):
            row, start = rows[i], _PACKED_COLUMNS * i
            bits, last = _read_chunk(first_bits, identities[i]), _read_chunk(last_counts, bands[i])
            head = _read_chunk(packed, start)
            tail = packed[uint64(start + 4)], packed[uint64(start + 5)]
            _write_chunk(row, bits_end - CHUNK, bits)
            _write_chunk(row, identity_column - CHUNK, last)
            _write_chunk(row, 0, head)
            row[4], row[5] = tail
        if width > bits_end:
            rest = max(width - bits_end, CHUNK)
            last_bits = tables.identity[CHUNK + width - identity_column - rest :]
            copy_columns(last_bits, identities, rows, width - rest, rest)
        for column in range(_PACKED_COLUMNS, counts_column):
            subchannel = column - len(features)
            values = features[column] if subchannel < 0 else state.links[LINK_FEATURE, subchannel]
            fill_column(values[part], rows, column)


@stage
def copy_columns(
    source: np.ndarray, offsets: np.ndarray, rows: np.ndarray, first: int, count: int
) -> None:
    """Copy `source[offsets[i]:]` into `count` columns of row i from `first`, with vector moves."""
    if count < CHUNK:
        for i in parallel_range(len(rows)):
            for column in range(count):
                rows[i, first + column] = source[offsets[i] + column]
    elif count < 4 * CHUNK:
        for step in range(0, count, CHUNK):
            column = min(step, count - CHUNK)
            for i in parallel_range(len(rows)):
                _write_chunk(rows[i], first + column, _read_chunk(source, offsets[i] + column))
    else:
        for i in parallel_range(len(rows)):
            for step in range(0, count, 4 * CHUNK):
                column = min(step, count - 4 * CHUNK)
                row, target, start = rows[i], first + column, offsets[i] + column
                a, b = _read_chunk(source, start), _read_chunk(source, start + CHUNK)
                c = _read_chunk(source, start + 2 * CHUNK)
                d = _read_chunk(source, start + 3 * CHUNK)
                _write_chunk(row, target, a)
                _write_chunk(row, target + CHUNK, b)
                _write_chunk(row, target + 2 * CHUNK, c)
                _write_chunk(row, target + 3 * CHUNK, d)


@stage
def _read_chunk(source: np.ndarray, start: int) -> Any:
    """Read CHUNK adjacent values. LLVM merges loads that precede all stores into one move."""
    return (
        source[uint64(start)],
        source[uint64(start + 1)],
        source[uint64(start + 2)],
        source[uint64(start + 3)],
    )


@stage
def _write_chunk(row: np.ndarray, target: int, chunk: Any) -> None:
    row[uint64(target)], row[uint64(target + 1)] = chunk[0], chunk[1]
    row[uint64(target + 2)], row[uint64(target + 3)] = chunk[2], chunk[3]


@stage
def _interleave_features(features: np.ndarray, span: slice, packed: np.ndarray) -> None:
    """Interleave the packed features. A constant stride lets LLVM transpose in registers."""
    a, b, c = features[0, span], features[1, span], features[2, span]
    d, e, f = features[3, span], features[4, span], features[5, span]
    for i in parallel_range(len(a)):
        start = _PACKED_COLUMNS * i
        _write_chunk(packed, start, (a[i], b[i], c[i], d[i]))
        packed[uint64(start + 4)], packed[uint64(start + 5)] = e[i], f[i]


@stage
def fill_column(values: np.ndarray, rows: np.ndarray, column: int) -> None:
    """Copy `values` into one column of `rows`."""
    for i in parallel_range(len(values)):
        rows[i, uint64(column)] = values[i]
