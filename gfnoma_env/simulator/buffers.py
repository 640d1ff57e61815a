"""The simulator's arrays, declared by name. Row indices, shapes and memory use follow from these.

To add a per-agent value that persists between slots, append a field to `Agents`. To pass a value
from one stage to another, add a field to `Workspace`.
"""

import math
from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple, get_type_hints

import numpy as np
from numpy import complex128, float32, float64, int32, uint32, uint64
from numpy.typing import NDArray

from gfnoma_env.config.hooks import Sampler
from gfnoma_env.config.schema import Config
from gfnoma_env.simulator.jit.rows import RowLayout
from gfnoma_env.simulator.outcome import Outcome
from gfnoma_env.simulator.parameters import (
    CHUNK,
    Tiling,
    count_factor_entries,
    has_supplied_positions,
    uses_combiner,
)
from gfnoma_env.spaces.features import list_feature_names

LINK_GAIN, LINK_REAL, LINK_IMAGINARY, LINK_FEATURE = _LINK_ROWS = range(4)
RADIX_BINS = 256

OBSERVATION_BLOCK_ROWS = 256
"""The number of observations that stay in the L1 cache while their columns are filled."""

CACHE_LINE_BYTES = 64


class ArraySpec(NamedTuple):
    """The arguments of `np.empty`."""

    shape: tuple[int, ...]
    dtype: Any


def count_bytes(specs: Iterable[ArraySpec]) -> int:
    """Return the total size of arrays with these specs."""
    return sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in specs)


def allocate_aligned(spec: ArraySpec) -> np.ndarray:
    """Return an uninitialised array that begins on a cache line, so that no vector spans two."""
    byte_count = count_bytes([spec])
    padded = np.empty(byte_count + CACHE_LINE_BYTES, np.uint8)
    start = -padded.ctypes.data % CACHE_LINE_BYTES
    return padded[start : start + byte_count].view(spec.dtype).reshape(spec.shape)


class Agents(NamedTuple):
    """A tile's agents at the start of the next slot. Checkpoints store the rows in this order."""

    distance_m: NDArray[float32]
    path_gain: NDArray[float32]
    layer: NDArray[int32]
    arrived: NDArray[int32]
    overflowed: NDArray[int32]
    queue_length: NDArray[int32]
    queue_head: NDArray[int32]
    oldest_age_slots: NDArray[int32]
    information_age_slots: NDArray[int32]


class SuppliedPositions(NamedTuple):
    """The next positions, where `distances_m` or a `Sampler` provides them."""

    distance_m: NDArray[float32]
    path_gain: NDArray[float32]
    layer: NDArray[float32]


class SuppliedPackets(NamedTuple):
    """The results of a user's traffic and receiver. These rows follow `SuppliedPositions`."""

    arrived: NDArray[float32]
    sinr: NDArray[float32]
    failure: NDArray[float32]


POSITION_ROW_COUNT = len(SuppliedPositions._fields)
SUPPLIED_CHANNEL_ROW = POSITION_ROW_COUNT + len(SuppliedPackets._fields)
"""From this row on, the kernel exports each antenna's real and imaginary channel to a receiver."""


class Workspace(NamedTuple):
    """Intermediate values of one slot. Rows can be longer than the tile."""

    # Per agent
    noise_plus_jamming_w: NDArray[float32]
    weaker_w: NDArray[float32]  # The sum of the signals that SIC decodes later,
    stronger_w: NDArray[float32]  # and of those that it decodes earlier.
    estimated_power_w: NDArray[float32]  # ‖h‖² as the receiver knows it.
    rate_bps_hz: NDArray[float32]
    first_failed_rank: NDArray[float32]  # As limited by this signal, and then by its whole band.
    band: NDArray[int32]  # SILENT if the receiver does not try to decode the agent.
    rank: NDArray[int32]  # The position in the SIC order, from 0.
    band_user_count: NDArray[int32]  # The signals on its band, its own included.
    safe_band: NDArray[uint32]  # `band`, with the cell's first band in place of SILENT.
    level: NDArray[uint32]  # An index into `Tables.powers_w`.
    # Per received signal
    senders: NDArray[uint32]  # Agent indices.
    sender_count: NDArray[uint32]  # One entry.
    # Per band
    band_first_failed_rank: NDArray[float32]
    band_decoded_count: NDArray[int32]
    # Temporaries, which hold nothing from one stage to the next
    temp_floats: NDArray[float32]
    other_temp_floats: NDArray[float32]
    temp_ints: NDArray[int32]
    temp_indices: NDArray[uint32]
    other_temp_indices: NDArray[uint32]
    temp_doubles: NDArray[float64]


AGENT_ROWS, WORKSPACE_ROWS = RowLayout(Agents), RowLayout(Workspace)
OUTCOME_ROWS = RowLayout(Outcome)
view_agents, view_workspace, view_outcome = AGENT_ROWS.view, WORKSPACE_ROWS.view, OUTCOME_ROWS.view
view_supplied_positions = RowLayout(SuppliedPositions).view
view_supplied_packets = RowLayout(SuppliedPackets, first_row=POSITION_ROW_COUNT).view


def _get_link_shape(config: Config, size: int) -> tuple[int, ...]:
    row_count = len(_LINK_ROWS) if config.fading_correlation else isinstance(config.fading, Sampler)
    return int(row_count), config.num_subchannels * config.num_antennas, size


def _get_supplied_shape(config: Config, size: int) -> tuple[int, ...]:
    if config.receiver or isinstance(config.traffic, Sampler):
        return SUPPLIED_CHANNEL_ROW + 2 * config.num_antennas * bool(config.receiver), size
    return POSITION_ROW_COUNT * has_supplied_positions(config), size


def _get_queue_shape(config: Config, size: int) -> tuple[int, ...]:
    return size, config.queue_size + 1 if config.deadline_slots > 1 else 0


class SimulatorState(NamedTuple):
    """Everything that persists between slots. The field names are keys in checkpoints.

    Each annotation gives the dtype, and the shape as a function of the config `c` and of
    `n` = cells × agents. An unused buffer is empty.
    """

    streams: Annotated[np.ndarray, uint64, lambda c, n: (n,)]
    # The rows of `Agents`.
    floats: Annotated[np.ndarray, float32, lambda c, n: (AGENT_ROWS.row_counts[float32], n)]
    ints: Annotated[np.ndarray, int32, lambda c, n: (AGENT_ROWS.row_counts[int32], n)]
    supplied: Annotated[np.ndarray, float32, _get_supplied_shape]
    features: Annotated[np.ndarray, float32, lambda c, n: (len(list_feature_names(c)), n)]
    # Correlated or user-defined fading, with a `LINK_*` constant as the first index and
    # antenna × sub-channels + sub-channel as the second.
    links: Annotated[np.ndarray, float32, _get_link_shape]
    # float64, so that the rounding errors of many slots stay within the tolerance.
    battery_j: Annotated[np.ndarray, float64, lambda c, n: (n if c.battery_j else 0,)]
    # One ring buffer per agent, with one extra entry.
    arrival_slots: Annotated[np.ndarray, int32, _get_queue_shape]
    # The threshold of `reward="paper"`.
    last_sum_mbps: Annotated[np.ndarray, float64, lambda c, n: (n // c.num_agents,)]


_STATE_DECLARATIONS = [
    hint.__metadata__ for hint in get_type_hints(SimulatorState, include_extras=True).values()
]


def get_state_specs(config: Config, num_cells: int) -> list[ArraySpec]:
    """Return the spec of each field of `SimulatorState`."""
    size = num_cells * config.num_agents
    return [ArraySpec(get_shape(config, size), dtype) for dtype, get_shape in _STATE_DECLARATIONS]


def find_cell_axis(config: Config, name: str) -> int:
    """Return the axis of the `SimulatorState` field `name` that grows with the number of cells."""
    index = SimulatorState._fields.index(name)
    one, two = (get_state_specs(config, num_cells)[index].shape for num_cells in (1, 2))
    return int(np.argmax(np.subtract(two, one)))


OutcomeBlocks = tuple[np.ndarray, ...]
Outputs = tuple[OutcomeBlocks, np.ndarray, np.ndarray]
"""The outcome's blocks, the rewards `[size]` and the observations `[size, features]` of a slot."""


def get_output_specs(size: int, num_features: int) -> list[ArraySpec]:
    """Return the specs of the arrays in `Outputs`, in order, for `size` = cells × agents."""
    blocks = [ArraySpec((rows, size), dtype) for dtype, rows in OUTCOME_ROWS.row_counts.items()]
    return [*blocks, ArraySpec((size,), float32), ArraySpec((size, num_features), float32)]


def group_outputs(arrays: Iterable[Any]) -> Outputs:
    """Nest arrays that follow `get_output_specs` as `Outputs`."""
    *blocks, rewards, observations = arrays
    return tuple(blocks), rewards, observations


class Scratch(NamedTuple):
    """One thread's temporary memory, reused for each tile. It begins with `Workspace`'s blocks."""

    floats: np.ndarray
    ints: np.ndarray
    indices: np.ndarray
    doubles: np.ndarray
    wide_floats: np.ndarray  # A temporary with six entries per agent.
    antennas: np.ndarray  # Each agent's channel vector, and then each band's factorisation.


def get_scratch_specs(config: Config, tiling: Tiling) -> list[ArraySpec]:
    """Return the spec of each field of `Scratch`."""
    tile_size = tiling.size
    # An odd number of cache lines, since rows a power of two apart evict one another.
    line_entries = CACHE_LINE_BYTES // 4
    length = (math.ceil((max(tile_size, RADIX_BINS) + CHUNK) / line_entries) | 1) * line_entries
    blocks = [ArraySpec((rows, length), dtype) for dtype, rows in WORKSPACE_ROWS.row_counts.items()]
    entries_per_cell = 0
    if uses_combiner(config) or config.receiver:
        entries_per_cell = config.num_agents * config.num_antennas
    if uses_combiner(config):
        entries_per_cell += config.num_subchannels * count_factor_entries(config)
    return [
        *blocks,
        ArraySpec((6 * max(tile_size, OBSERVATION_BLOCK_ROWS),), float32),
        ArraySpec((tiling.cells * entries_per_cell,), complex128),
    ]
